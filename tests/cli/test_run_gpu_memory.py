"""Starts that find the fake GPU's 80 GiB taken, and what `run` knows of the machine."""

import contextlib
import os
import signal
import subprocess

import pytest

from support.conditions import faults
from support.harness import script
from support.limits import run_and_replay

TAKEN = "processes=1;others_mib=61440"
VLLM = "Free memory on device (19.51/80.0 GiB) on startup is less than desired GPU memory utilization (0.9, 72.0 GiB)."


def run(probe, *words, **options):
    return run_and_replay(probe, "--", *script("use_up.py", *words), **options)


@contextlib.contextmanager
def holder(probe, *prefix):
    """The number of a process that has the driver loaded."""
    command = [*prefix, *script("use_up.py", "hold_gpu")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, env=probe.environment(), cwd=probe.folder, **pipes) as process:
        pid = int(process.stdout.readline())
        if prefix:
            process.wait()
        yield pid
        os.kill(pid, signal.SIGKILL)


def test_another_process_holds_the_memory(probe):
    result = run(probe, "gpu", 60, fake=TAKEN)
    assert "ran out of memory on GPU 0; another process holds 60 GiB of 80 GiB" in result.report["summary"]
    finding = result.finding("gpu-out-of-memory")
    assert finding["evidence"][0] == "An allocation of 60 GiB was refused, with 19.5 GiB of 80 GiB free."
    assert "the host's number" in finding["evidence"][1]
    assert finding["commands"] == ["export XLA_PYTHON_CLIENT_PREALLOCATE=false"]
    assert faults(result) == {"gpu-out-of-memory"}
    assert probe("run", "--replay", "start.rec").finding("gpu-out-of-memory") == finding


def test_a_program_that_fits_beside_the_other(probe):
    result = run(probe, "gpu", 10, fake=TAKEN)
    assert (result.status, faults(result)) == (0, set())


@pytest.mark.parametrize("words", [("gpu", 60), ("check_gpu", VLLM)])
def test_a_survived_lack_of_memory(probe, words):
    result = run(probe, "survive", *words, fake=TAKEN)
    assert "gpu-out-of-memory" not in result.codes
    assert "KeyError" in result.report["summary"]


@pytest.mark.parametrize("fake", ["", "processes=1;others_mib=2000"])
def test_the_program_itself_holds_the_memory(probe, fake):
    result = run(probe, "gpu", 40, 30, 20, fake=fake)
    assert "this program itself holds 70.5 GiB of 80 GiB" in result.report["summary"]


def test_a_request_that_no_holder_stands_in_the_way_of(probe):
    assert "it asked for 100 GiB, and the GPU has 80 GiB" in run(probe, "gpu", 100, fake=TAKEN).report["summary"]


def test_only_the_gpu_that_failed_counts(probe):
    result = run(probe, "gpu", 60, 30, fake="gpus=90,90;processes@1=1;others_mib@1=61440")
    assert "this program itself holds" in result.report["summary"]


def test_without_nvml_the_driver_tells_what_was_in_use(probe):
    result = run(probe, "gpu", 60, fake=TAKEN + ";fail.nvmlInit=9")
    assert "60.5 GiB of 80 GiB was in use before this program allocated any" in result.report["summary"]


@pytest.mark.parametrize("message", [VLLM, "need 72 GiB, but too little is free"])
def test_a_program_that_checks_by_itself(probe, message):
    result = run(probe, "check_gpu", message, fake=TAKEN)
    assert "another process holds 60 GiB" in result.report["summary"]
    assert "checked by itself, found 19.5 GiB of 80 GiB free" in result.finding("gpu-out-of-memory")["evidence"][0]


def test_a_holder_on_this_machine_is_named(probe):
    with holder(probe) as pid:
        result = run(probe, "gpu", 60, fake=f"{TAKEN};first_pid={pid}")
    assert f"(pid {pid}), holds 60 GiB" in result.report["summary"]
    assert "orphan" not in result.report["summary"]


def test_an_orphan_of_an_earlier_start(probe):
    with holder(probe, "setsid", "--fork") as pid:
        with open(f"/proc/{pid}/stat") as stat:
            if stat.read().rpartition(")")[2].split()[1] != "1":
                pytest.skip("orphans are adopted by a subreaper here")
        # As with a real driver, the start lasts long enough for a sample to show its directory.
        result = run(probe, "gpu", 60, fake=f"{TAKEN};first_pid={pid};delay.cuInit=300")
    assert "an orphan of an earlier start" in result.report["summary"]
    assert result.finding("gpu-out-of-memory")["commands"] == [f"kill {pid}"]


def test_exclusive_compute_mode(probe):
    refused = "processes=1;others_mib=600;fail.cuDevicePrimaryCtxRetain=46"
    result = run(probe, "gpu", 1, fake=refused + ";compute_mode=3")
    assert "exclusive compute mode, and another process holds it" in result.report["summary"]
    assert result.finding("gpu-exclusive")["commands"] == ["nvidia-smi -i 0000:01:00.0 -c 0"]
    assert faults(result) == {"gpu-exclusive"}
    assert "gpu-exclusive" not in run(probe, "gpu", 1, fake=refused).codes
    assert faults(run(probe, "gpu", 0, fake="compute_mode=3")) == set()


def test_no_room_for_a_context(probe):
    result = run(probe, "gpu", 1, fake="processes=2;others_mib=81500;fail.cuDevicePrimaryCtxRetain=2")
    assert "2 other processes hold 79.6 GiB of 80 GiB" in result.report["summary"]
    assert faults(result) == {"gpu-out-of-memory"}


def test_a_slow_cuinit_without_persistence_mode(probe):
    result = run(probe, "gpu", 0, fake="persistence=0;delay.cuInit=1100")
    assert result.finding("persistence-off")["severity"] == "warning"
    replay = probe("run", "--replay", "start.rec")
    for key in ("summary", "findings", "driver", "host"):
        assert replay.report[key] == result.report[key]
    assert "persistence-off" not in run(probe, "gpu", 0, fake="delay.cuInit=1100").codes


def test_a_broken_nvml_does_not_cost_the_report(probe):
    result = run(probe, "gpu", 0, fake="crash.nvmlInit=1")
    assert (result.status, faults(result)) == (0, set())
    assert "signal 6" in result.report["driver"]["nvml_error"]
