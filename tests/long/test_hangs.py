"""Hangs of real jobs on one node: torchrun and Gloo, multiprocessing and Open MPI. Each has its own network.

GPUPROBE_TORCH names a Python that has PyTorch.
"""

import os
import shutil
import subprocess
import sys
import time

import pytest

from support.hangs import HANG_CODES, HANG_SECONDS, PROGRAMS, Start, program, site_of, watched
from support.nodes import need

PYTHON = os.environ.get("GPUPROBE_TORCH", sys.executable)
TORCHRUN = [PYTHON, "-m", "torch.distributed.run"]
TRAIN = PROGRAMS / "train.py"
ALL_REDUCE = "in all_reduce at " + site_of("train.py", "dist.all_reduce")


def private_network(setup="true"):
    script = f'ip link set lo up; mount --bind resolv.conf /etc/resolv.conf; {setup}; exec "$@"'
    return ["unshare", "--net", "--mount", "sh", "-ec", script, "sh"]


@pytest.fixture
def node(probe):
    need("unshare", "ip")
    os.mkfifo(probe.folder / "shard.idx")
    probe.write("resolv.conf", "nameserver 127.0.0.1\n")
    return probe


@pytest.fixture
def torch(node):
    if subprocess.run(
        [PYTHON, "-c", "import importlib.util as u; assert u.find_spec('torch')"], check=False
    ).returncode:
        pytest.skip("GPUPROBE_TORCH names no Python with PyTorch")
    return node


def start(probe, command, setup="true", **settings):
    return Start(probe, "report", command, prefix=private_network(setup), **settings)


def first_finding(result):
    finding = result.report["findings"][0]
    return finding["code"], finding["summary"]


def test_a_rank_on_a_file_gets_one_notice_and_an_early_report(torch):
    job = start(torch, [*TORCHRUN, "--nproc-per-node", 2, TRAIN, "file"])
    job.await_output("no progress for")
    # The watch looks again every 10 s.
    time.sleep(12)
    assert "rank-missing" in job.path.read_text()
    result = job.stop()
    verdict = f"rank 0 {ALL_REDUCE}; rank 1 reading shard.idx at " + site_of(
        "train.py", '            pathlib.Path("shard'
    )
    assert first_finding(result) == ("rank-missing", verdict)
    (notice,) = (line for line in result.err.splitlines() if line.startswith("gpuprobe: no progress for"))
    assert notice.endswith(verdict)
    waiting, stuck = result.start["distributed"]["ranks"]
    assert waiting["arrived_ms"] > waiting["started_ms"]
    # If it was the last to join, it never waited for a rank.
    assert stuck["arrived_ms"] is None or stuck["arrived_ms"] > stuck["started_ms"]


def test_a_slow_rank_is_progress(torch):
    result = start(torch, [*TORCHRUN, "--nproc-per-node", 2, TRAIN, "slow"]).left_to_hang(2)
    assert not result.codes & HANG_CODES
    assert f"still making progress: rank 0 {ALL_REDUCE}; rank 1 running" in result.report["summary"]


def test_a_healthy_job(torch):
    result = start(torch, [*TORCHRUN, "--nproc-per-node", 2, TRAIN, "none"]).result()
    job = result.start["distributed"]
    assert (job["nodes"], job["world_size"], [rank["rank"] for rank in job["ranks"]]) == (1, 2, [0, 1])
    assert result.start["hang"] is None


@pytest.mark.parametrize(
    ("trouble", "code", "words"),
    [
        ("stop", "rank-missing", f"ranks 0 and 1 {ALL_REDUCE}; rank 2 stopped by a signal"),
        ("elsewhere", "collective-stuck", f"ranks 0 and 1 {ALL_REDUCE}; rank 2 in recv"),
        ("early", "rank-missing", "; rank 2 reading shard.idx"),
    ],
)
def test_ranks_that_multiprocessing_numbered(torch, trouble, code, words):
    result = start(torch, program("train.py", trouble, 29500, python=PYTHON)).left_to_hang(3)
    assert first_finding(result)[0] == code
    assert words in first_finding(result)[1]


def lone_rank(probe, rank, address, setup="true"):
    env = {"RANK": rank, "WORLD_SIZE": 2, "MASTER_ADDR": address, "MASTER_PORT": 29500}
    job = start(probe, program("train.py", "none", python=PYTHON), setup, env=env)
    job.await_output("joining")
    time.sleep(HANG_SECONDS + 4)
    return job.stop()


def test_a_lone_host_counts_who_has_joined(torch):
    code, summary = first_finding(lone_rank(torch, 0, "127.0.0.1"))
    assert code == "rank-missing"
    assert summary.endswith("1 of 2 ranks has joined")


BRIDGE = (
    "ip link add docker0 type veth peer far; ip address add 172.17.0.1/16 dev docker0; "
    "ip link set docker0 up; ip link set far up"
)


@pytest.mark.parametrize(
    ("address", "fault", "scope"),
    [
        ("127.0.0.1", "nobody_hosts", "loopback"),
        ("node-x", "unresolved", "remote"),
        ("172.17.0.1", "refused", "local_bridge"),
    ],
)
def test_a_lone_rank_that_does_not_reach_the_host(torch, address, fault, scope):
    result = lone_rank(torch, 1, address, BRIDGE)
    assert first_finding(result)[0] == "peer-unreachable"
    peer = result.start["distributed"]["rendezvous"]["unreached"]
    assert (peer["fault"], peer["scope"]) == (fault, scope)
    assert "node-x" not in str(result.report)


def test_a_taken_port(torch):
    listen = 'import os, socket, time; s = socket.create_server(("", 29500)); os.fork() or time.sleep(3600)'
    holder = f"{sys.executable} -c '{listen}'"
    try:
        result = start(torch, [*TORCHRUN, "--nnodes", 2, "--master-port", 29500, TRAIN, "none"], holder).result()
    finally:
        for pid in torch.processes():
            os.kill(pid, 9)
    code, summary = first_finding(result)
    assert code == "peer-unreachable"
    assert summary.startswith("port 29500 of the rendezvous is taken by python")


def test_a_running_job_gets_the_same_verdict(torch):
    command = [*private_network(), *program("train.py", "file", 29500, python=PYTHON)]
    result = watched(torch, "report", command, 3)
    assert first_finding(result)[1].startswith(f"ranks 0 and 1 {ALL_REDUCE}; rank 2 reading shard.idx")
    assert [thread["name"] for thread in result.start["threads"]][:2] == ["ranks 0 and 1", "rank 2"]


@pytest.mark.parametrize("trouble", ["shard.idx", "slow"])
def test_open_mpi(node, trouble):
    if (
        not shutil.which("mpicc")
        or subprocess.run(["mpicc", "-E", PROGRAMS / "allreduce.c"], capture_output=True, check=False).returncode
    ):
        pytest.skip("Open MPI and its headers are not installed")
    subprocess.run(["mpicc", PROGRAMS / "allreduce.c", "-o", node.folder / "allreduce"], check=True)
    command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", 4, "./allreduce", trouble]
    result = start(node, command).left_to_hang(4)
    if trouble == "slow":
        assert not result.codes & HANG_CODES
    else:
        code, summary = first_finding(result)
        assert code == "rank-missing"
        assert summary.startswith("3 ranks in MPI_Allreduce")
        assert "; rank 3 reading shard.idx" in summary
