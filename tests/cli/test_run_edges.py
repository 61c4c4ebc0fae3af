"""`run` follows a wait to what it is for. Times are compared with each other, so a busy machine changes nothing."""

import fcntl
import json
import os
import shlex
import signal
import socket
import subprocess
import sys

import pytest

from support.harness import script
from support.starts import profile_of, time_in


@pytest.fixture
def wait(probe):
    """Runs a function of waiters.py, with a module `heavy` that takes 2 s to import."""
    probe.write("site-packages/heavy.py", "import time\nend = time.time() + 2\nwhile time.time() < end: pass\n")
    env = {"PYTHONPATH": probe.folder / "site-packages"}
    return lambda *arguments: probe("run", "--", *script("waiters.py", *arguments), env=env)


def waits(result, kind):
    return [wait for wait in profile_of(result)["waits"] if wait["kind"] == kind]


def time_waited(causes, kind):
    return sum(share["time_ms"] for cause in causes for share in cause["waited"] if share["kind"] == kind)


def test_an_idle_connection_does_not_hide_an_import(wait):
    with socket.create_server(("127.0.0.1", 0)) as database:
        result = wait("beside_an_idle_connection", database.getsockname()[1])
    assert time_in(result, kind="import", name="heavy") > 4 * time_in(result, kind="network") + 1000


@pytest.mark.parametrize("way", ["by_yielding", "by_asking_for_the_child", "by_asking_for_a_file"])
def test_a_parent_that_spins_is_not_blamed(wait, way):
    result = wait(way)
    assert time_in(result, kind="import", name="heavy") > 2 * time_in(result, kind="function") + 500


@pytest.mark.parametrize("channel", ["wait", "pipe", "socket"])
def test_the_child_that_is_waited_for_is_followed_and_not_the_busiest(wait, channel):
    result = wait("for_one_of_two_children", channel)
    assert time_in(result, kind="sleep", name="sleep") > 1000


def test_a_loop_that_retries_a_connection(wait):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        result = wait("for_a_port", port)
    assert f"kept retrying a connection to 127.0.0.1:{port}" in result.finding("network-wait")["summary"]
    assert waits(result, "peer")[0]["rounds"] > 20
    assert time_in(result, kind="sleep") < time_in(result, kind="network") / 4


def test_a_loop_that_retries_a_name(wait):
    assert waits(wait("for_a_name", "node-a"), "name_lookup")[0]["object"] == "node-a"


def test_a_loop_that_retries_a_lock(probe, wait):
    with (probe.folder / "model").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        result = wait("for_a_lock", file.name)
    assert result.finding("lock-wait")["subject"] == file.name
    assert result.finding("lock-wait")["commands"] == []
    assert str(os.getpid()) in waits(result, "lock")[0]["holder"]


def test_brief_loops_as_in_imports_do_not_hide_a_later_one(probe, wait):
    assert waits(wait("after_many_brief_loops", "go"), "path")[0]["object"] == str(probe.folder / "go")


def test_a_shell_loop_waits_for_its_file(probe):
    line = "for round in $(seq 15); do test -e go || sleep 0.1; done"
    assert waits(probe("run", "--", "sh", "-c", line), "path")[0]["object"] == str(probe.folder / "go")


def test_a_sleep_in_a_loop_is_not_to_be_taken_out(wait):
    looping = wait("for_something_unseen")
    assert waits(looping, "sleep")[0]["rounds"] > 10
    assert not any("remove the sleep" in finding["remedy"] for finding in looping.report["findings"])
    assert waits(wait("for_a_fixed_time"), "sleep")[0]["rounds"] <= 2


def test_ranks_that_poll_a_file_name_the_late_rank(wait):
    result = wait("as_ranks", 3)
    lanes = profile_of(result)["lanes"]
    latest = max(lanes, key=lambda lane: lane["late_by_ms"])
    assert (latest["name"], latest["late_in"]) == ("rank 3", "imports (heavy)")
    assert time_in(result, kind="import", name="heavy") > 2 * time_in(result, kind="sleep")


def test_a_fifo_is_not_storage(probe, wait):
    fifo = probe.folder / "fifo"
    os.mkfifo(fifo)
    # The writer opens it only once the program has, and then holds it.
    with subprocess.Popen(["sh", "-c", f"sleep 1.5 > {fifo}"]):
        result = wait("for_a_fifo", fifo)
    assert time_in(result, kind="waiting", name=str(fifo)) > 1000
    assert not any(one["object"] == str(fifo) for one in waits(result, "file"))


def test_ranks_that_read_one_file_do_not_make_it_larger(probe):
    size = 32 << 20
    path = probe.folder / probe.write("model.safetensors", bytes(size))
    rank = shlex.join(script("load_weights.py", path, "pinned"))
    line = f"for rank in 0 1 2; do RANK=$rank {rank} & done; wait"
    (file,) = (one for one in profile_of(probe("run", "--", "sh", "-c", line))["data_files"] if one["weights"])
    assert size / 2 < file["bytes"] <= size
    assert file["gpu_bytes"] <= size


def test_a_function_that_shares_its_core_waits_for_it(probe):
    pin = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    code = "import time\ndef prepare():\n  while time.process_time() < 0.5: pass\nprepare()"
    rivals = [subprocess.Popen([*pin, "sh", "-c", "while :; do :; done"]) for _ in range(3)]
    try:
        result = probe("run", "--", *pin, sys.executable, "-c", code)
    finally:
        for rival in rivals:
            rival.kill()
            rival.wait()
    function = profile_of(result)["functions"][0]
    assert function["function"] == "prepare"
    assert time_waited([function], "core") > function["time_ms"] / 2
    assert "waiting for a core" in result.report["summary"]
    assert "cpu-wait" in result.codes


def test_each_process_has_its_exit_and_place(probe):
    code = """
import subprocess, time
children = [subprocess.Popen(["sh", "-c", f"sleep 1; {end}"]) for end in ("exit 3", "kill -9 $$", "exit 0")]
while None in [child.poll() for child in children]: time.sleep(0.05)
raise SystemExit(5)
"""
    probe.plain("run", "--record", "start.rec", "--", sys.executable, "-c", code)
    recording = json.loads((probe.folder / "start.rec").read_text())
    command, *others = recording["processes"]
    exits = [one["exit"] for one in others if one["parent"] == 0]
    assert command["exit"] == {"status": 5, "signal": None}
    assert {"status": 3, "signal": None} in exits
    assert {"status": 0, "signal": signal.SIGKILL} in exits
    assert "/" in {mount["point"] for mount in recording["places"][command["place"]]["mounts"]}


def test_a_script_that_ends_before_the_first_sample_was_still_traced(probe):
    """It is chance whether the sampler still finds the program of such a process."""
    (probe.folder / probe.write("brief.sh", "#!/bin/sh\nread line </etc/passwd &\n")).chmod(0o755)
    for _ in range(60):
        assert probe("run", "--", "./brief.sh").start["blind_spots"] == []
