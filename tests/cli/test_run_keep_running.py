"""`run --keep-running` reports at ready, and then stays out of the service's way."""

import contextlib
import json
import pathlib
import signal
import subprocess
import sys

import pytest

from support.conditions import needs_plain_build, needs_to_work_alone
from support.harness import PROGRAM, ROOT, eventually

OBEY = [sys.executable, ROOT / "tests/programs/container/obey.py"]
KEEP = ["run", "--keep-running", "--json", "start.json"]


@contextlib.contextmanager
def service(probe, *until, prefix=()):
    """Gives the process, once its report is there."""
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    command = [*prefix, PROGRAM, *KEEP, *until, "--", *OBEY]
    with subprocess.Popen(command, env=probe.environment(), cwd=probe.folder, **streams) as process:
        try:
            assert process.stdout.readline() == "Listening\n"
            eventually((probe.folder / "start.json").exists, 120)
            yield process
        finally:
            process.kill()


def answer_to(process, line):
    print(line, file=process.stdin, flush=True)
    return process.stdout.readline().split()[-1:]


def report_of(probe):
    return json.loads((probe.folder / "start.json").read_text())


def test_the_service_keeps_its_streams_signals_and_status(probe):
    with service(probe, "--until", "Listening") as process:
        report = report_of(probe)
        assert report["summary"].startswith("Ready after")
        assert report["run"]["starts"][0]["kept_running"]
        assert answer_to(process, "flood") == ["flooded"]
        process.send_signal(signal.SIGUSR1)
        assert process.stdout.readline() == "got USR1\n"
        process.terminate()
        assert process.wait(120) == 7
    assert report_of(probe) == report


@needs_plain_build
def test_gpuprobe_sleeps_once_it_has_reported(probe):
    def wake_ups(pid):
        return [line for line in pathlib.Path(f"/proc/{pid}/status").read_text().splitlines() if "ctxt" in line]

    def is_asleep_for_long(pid):
        before = wake_ups(pid)
        subprocess.run(["sleep", "0.5"], check=True)
        return wake_ups(pid) == before and len(list(pathlib.Path(f"/proc/{pid}/task").iterdir())) == 1

    with service(probe, "--until", "Listening") as process:
        eventually(lambda: is_asleep_for_long(process.pid), 120)
        assert "perf_event" not in subprocess.check_output(["ls", "-l", f"/proc/{process.pid}/fd"], text=True)


def test_the_time_limit_gives_a_report_and_stops_nothing(probe):
    with service(probe, "--until", "never", "--until", "100ms") as process:
        report = report_of(probe)
        assert report["gate"]["exit_status"] == 1
        assert "stopped" not in report["summary"]
        assert "left running" in next(one for one in report["findings"] if one["code"] == "not-ready")["evidence"][0]
        answer_to(process, "0")
        assert process.wait(120) == 0


def test_as_process_1_it_reaps_orphans(probe):
    namespace = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
    needs_to_work_alone(probe, *namespace, "true")
    with service(probe, "--until", "Listening", prefix=namespace) as process:
        assert answer_to(process, "orphan") == ["reaped"]
        answer_to(process, "5")
        assert process.wait(120) == 5


@pytest.mark.parametrize("line, status", [("exit 9", 9), ("exit 0", 0), ("kill -KILL $$", 137), ("kill $$", -15)])
def test_an_end_before_ready_is_reported_and_passed_on(probe, line, status):
    assert probe.plain(*KEEP, "--until", "never", "--", "sh", "-c", line).status == status
    assert not report_of(probe)["run"]["starts"][0]["kept_running"]


def test_a_report_that_cannot_be_written_does_not_cost_the_service(probe):
    (probe.folder / "out").mkdir()
    line = "rmdir out; echo up; until grep -q start.json log; do sleep 0.05; done; exit 4"
    with open(probe.folder / "log", "w") as log:
        words = ["--keep-running", "--json", "out/start.json", "--until", "^up", "--", "sh", "-c", line]
        assert probe.spawn("run", *words, stdout=subprocess.DEVNULL, stderr=log).wait(120) == 4


@pytest.mark.parametrize("words", [[], ["--until", "up", "--repeat", "2"], ["--until", "up", "--what-if"]])
def test_bad_usage_starts_nothing(probe, words):
    result = probe.plain("run", "--keep-running", *words, "--", "touch", "started")
    assert result.status == 2
    assert "--keep-running" in result.err
    assert not (probe.folder / "started").exists()
