"""Starts under real limits. Each that dies has a twin that fits, and one that survives the error."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys

import pytest

from support.conditions import faults, needs_plain_build, needs_root
from support.harness import eventually, script
from support.limits import cgroup, memory_cgroup, run_and_replay, small_mount

CODES = {"memory-limit", "shm-full", "disk-full", "limit-reached"}
DOCKER = {"/.dockerenv": ""}
# An account that nothing else runs under, since RLIMIT_NPROC counts all of a user's threads.
UNUSED_UID = 54321


def run(probe, *words, **options):
    return run_and_replay(probe, "--", *script("use_up.py", *words), **options)


def assert_fits(result):
    assert (result.status, faults(result)) == (0, set())
    assert "near the limit" not in result.err


def assert_not_blamed(result):
    assert not result.codes & CODES
    assert "KeyError" in result.report["summary"]


def rlimit(which, soft, hard=None):
    return lambda: resource.setrlimit(which, (soft, hard or soft))


@needs_plain_build
@pytest.mark.parametrize("launcher", [[], ["child"]])
def test_a_kill_at_the_memory_limit(probe, launcher):
    with memory_cgroup(200) as enter:
        result = run(probe, *launcher, "memory", 400, preexec_fn=enter, machine=DOCKER)
    assert result.status == (1 if launcher else 137)
    assert "was killed for exceeding the container's memory limit of 200 MiB" in result.report["summary"]
    assert result.finding("memory-limit")["commands"] == ["docker run --memory 400m ..."]


@needs_plain_build
def test_a_program_within_the_memory_limit(probe):
    with memory_cgroup(200) as enter:
        assert_fits(run(probe, "memory", 60, preexec_fn=enter))


@needs_plain_build
def test_the_memory_limit_of_an_ancestor(probe):
    with memory_cgroup(200, nested=True) as enter:
        result = run(probe, "memory", 400, preexec_fn=enter)
    assert "above the command's own cgroup" in result.finding("memory-limit")["evidence"][0]


@needs_plain_build
def test_an_oom_kill_that_was_survived_is_only_a_warning(probe):
    with memory_cgroup(200) as enter:
        result = run(probe, "survive", "optional_child", "memory", 400, preexec_fn=enter)
    assert "KeyError" in result.report["summary"]
    assert result.finding("memory-limit")["severity"] == "warning"


@needs_plain_build
def test_parallel_compilers_get_max_jobs(probe):
    shutil.copy(os.path.realpath(sys.executable), probe.folder / "cc1plus")
    with memory_cgroup(250) as enter:
        result = run(probe, "compilers", "./cc1plus", 4, preexec_fn=enter, env={"PYTHONHOME": sys.base_prefix})
    assert result.finding("memory-limit")["commands"][0] == "export MAX_JOBS=2"


def version_2(limit, available_kib=60 << 20):
    return {
        "/proc/self/cgroup": "0::/pod/app\n",
        "/proc/meminfo": f"MemTotal: {64 << 20} kB\nMemAvailable: {available_kib} kB\n",
        "/sys/fs/cgroup/pod/app/memory.max": f"{limit}\n",
        "/sys/fs/cgroup/pod/app/memory.events": "max 0\noom 0\noom_kill 0\n",
    }


def die_in_version_2(probe, events, machine, **options):
    file = probe.folder / "machine/sys/fs/cgroup/pod/app/memory.events"
    return run(probe, "die_as_if_killed", file, events, machine=machine, **options)


def test_version_2_under_kubernetes(probe):
    machine = {**version_2(32 << 30), "/dev/termination-log": "the program's own words\n"}
    result = die_in_version_2(probe, "max 9\noom 1\noom_kill 1\n", machine, env={"KUBERNETES_SERVICE_HOST": "k"})
    assert result.finding("memory-limit")["commands"] == ["kubectl set resources deployment/NAME --limits=memory=64Gi"]
    log = (probe.folder / "machine/dev/termination-log").read_text().splitlines()
    assert log[:2] == ["the program's own words", "gpuprobe: " + result.report["summary"]]
    assert "--limits=memory=64Gi" in log[2]


def test_the_termination_log_stays_within_its_size(probe):
    run(probe, "survive", "memory", 1, machine={"/dev/termination-log": "x" * 4000 + "\n"})
    log = (probe.folder / "machine/dev/termination-log").read_bytes()
    assert 4050 < len(log) <= 4096
    assert log.decode().startswith("x" * 4000 + "\ngpuprobe: The start failed")


def test_the_machine_runs_out_of_memory(probe):
    result = die_in_version_2(probe, "max 0\noom 0\noom_kill 1\n", version_2("max", available_kib=1000))
    assert "because the machine ran out of memory" in result.report["summary"]


def test_sigkill_without_an_oom_kill_is_no_memory_limit(probe):
    assert "memory-limit" not in die_in_version_2(probe, "max 9\noom 0\noom_kill 0\n", version_2(32 << 30)).codes


def test_memory_near_the_limit_is_told_at_once(probe):
    machine = {
        **version_2(32 << 30),
        "/sys/fs/cgroup/pod/app/memory.current": str(31 << 30),
        "/sys/fs/cgroup/pod/app/memory.stat": f"anon {29 << 30}\nfile {2 << 30}\nshmem {1 << 30}\n",
        "/dev/termination-log": "",
    }
    env = {name: probe.environment(machine=machine)[name] for name in ("LD_PRELOAD", "FAKE_ROOT")}
    report, log = probe.folder / "report.json", probe.folder / "machine/dev/termination-log"
    command = script("use_up.py", "hold_memory", 1, "done")
    with probe.spawn("run", "--json", report, "--", *command, env=env, stderr=subprocess.PIPE) as process:
        try:
            assert "memory use is 30 GiB, near the limit of 32 GiB" in process.stderr.readline().decode()
            eventually(report.exists)
            early = json.loads(report.read_text())
            assert "near the limit" in log.read_text()
        finally:
            probe.write("done", "")
            process.communicate()
    assert early["summary"].startswith("The command was still running")
    assert early["findings"][0]["code"] == "memory-limit"
    assert process.returncode == 0
    assert "near the limit" not in report.read_text() + log.read_text()


def test_sigterm_leaves_a_report_before_sigkill_comes(probe):
    report = probe.folder / "report.json"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = ["run", "--json", report, "--record", "start.rec", "--", *script("use_up.py", "ignore_sigterm")]
    with probe.spawn(*words, **pipes) as process:
        try:
            assert process.stdout.readline() == b"loading\n"
            process.send_signal(signal.SIGTERM)
            assert process.stderr.readline().startswith(b"gpuprobe: SIGTERM arrived after")
            eventually((probe.folder / "start.rec").exists)
        finally:
            process.kill()
    early = json.loads(report.read_text())
    assert [finding["code"] for finding in early["findings"] if finding["severity"] == "error"] == [
        "stopped-from-outside"
    ]
    assert early["run"]["starts"][0]["contexts"]
    assert probe("run", "--replay", "start.rec").report["summary"] == early["summary"]


@pytest.mark.parametrize("use", ["reserve", "reserve_like_nccl", "map_sparse"])
def test_a_full_dev_shm(probe, use):
    small = small_mount("/dev/shm", "16m")
    result = run(probe, use, "/dev/shm", 32, preexec_fn=small, machine=DOCKER)
    assert "/dev/shm (16 MiB) filled up" in result.report["summary"]
    assert result.finding("shm-full")["commands"] == ["docker run --shm-size=1g ..."]
    assert "32 MiB" in result.finding("shm-full")["evidence"][0]
    assert_fits(run(probe, use, "/dev/shm", 8, preexec_fn=small))


def test_a_survived_lack_of_shm(probe):
    assert_not_blamed(run(probe, "survive", "reserve", "/dev/shm", 32, preexec_fn=small_mount("/dev/shm", "16m")))


def test_a_full_disk(probe):
    cache = probe.folder / "cache"
    cache.mkdir()
    options = {"preexec_fn": small_mount(cache, "4m"), "env": {"TRITON_CACHE_DIR": cache}}
    finding = run(probe, "write", cache, 8, **options).finding("disk-full")
    assert finding["summary"].endswith("/cache (4 MiB) filled up")
    assert finding["commands"] == ["export TRITON_CACHE_DIR=DIRECTORY"]
    assert_fits(run(probe, "write", cache, 1, **options))
    assert_not_blamed(run(probe, "survive", "write", cache, 8, **options))


def test_the_limit_on_tasks_of_a_cgroup(probe):
    with cgroup("pids", {"pids.max": 24}) as enter:
        result = run(probe, "threads", 40, preexec_fn=enter, machine=DOCKER)
        assert_fits(run(probe, "threads", 4, preexec_fn=enter))
        assert_not_blamed(run(probe, "survive", "threads", 40, preexec_fn=enter))
    assert "reached the limit of 24 threads and processes" in result.report["summary"]
    assert result.finding("limit-reached")["commands"] == ["docker run --pids-limit 96 ..."]


@needs_root
def test_the_limit_on_threads_of_a_user(probe):
    limited = rlimit(resource.RLIMIT_NPROC, 12)
    result = run(probe, "as_user", UNUSED_UID, "threads", 40, preexec_fn=limited, machine=DOCKER)
    assert "reached the limit of 12 threads and processes" in result.report["summary"]
    assert result.finding("limit-reached")["commands"] == ["docker run --ulimit nproc=4096 ..."]
    assert_fits(run(probe, "as_user", UNUSED_UID, "threads", 4, preexec_fn=limited))


def test_the_limit_on_open_files(probe):
    def under_limit(*words):
        return probe("run", "--", "sh", "-c", 'ulimit -Sn 50; exec "$@"', "sh", *script("use_up.py", *words))

    result = under_limit("files", 100)
    assert "reached the limit of 50 open files" in result.report["summary"]
    assert result.finding("limit-reached")["commands"][0].startswith("ulimit -n ")
    assert_fits(under_limit("files", 10))
    assert_not_blamed(under_limit("survive", "files", 100))


def test_the_limit_on_locked_memory(probe):
    user = ["as_user", UNUSED_UID] if os.getuid() == 0 else []
    if resource.getrlimit(resource.RLIMIT_MEMLOCK)[1] in range(2 << 20):
        pytest.skip("the hard limit on locked memory is below 2 MiB")
    limited = rlimit(resource.RLIMIT_MEMLOCK, 2 << 20)
    result = run(probe, *user, "lock", 4, preexec_fn=limited, machine=DOCKER)
    assert "reached the limit of 2 MiB of locked memory" in result.report["summary"]
    assert result.finding("limit-reached")["commands"] == ["docker run --ulimit memlock=-1 ..."]
    assert_fits(run(probe, *user, "lock", 1, preexec_fn=limited))
    assert_not_blamed(run(probe, *user, "survive", "lock", 4, preexec_fn=limited))


def test_a_thread_pool_under_a_cpu_quota(probe):
    # A quota this small is used up even on a machine that is busy with other work.
    program = probe.build("thread_pool.cpp", "app", "-fopenmp")
    with cgroup("cpu", {"cpu.cfs_quota_us": 10000, "cpu.max": "10000 100000"}) as enter:
        command = ["sh", "-c", f'echo 0 > {enter.file}; exec "$0"', program]
        result = probe("run", "--", *command)
        trials = probe("run", "--what-if", "--", *command).report["run"]["what_if"]
        fitting = probe("run", "--", *command, env={"OMP_NUM_THREADS": 1})
    finding = result.finding("cpu-throttled")
    assert finding["summary"].startswith("a quota of 0.1 CPU throttled 8 threads")
    assert (finding["severity"], finding["commands"][0]) == ("warning", "export OMP_NUM_THREADS=1")
    assert "A quota of 0.1 CPU" in result.report["summary"]
    assert not result.codes & {"cpu-wait", "host-startup"}
    (trial,) = (one for one in trials["trials"] if one["name"] == "thread_pools")
    assert trial["samples_ms"]
    assert trial["outcome"] in ("saves", "no_effect")
    assert faults(fitting) == set()
