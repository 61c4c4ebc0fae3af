import json
import os
import random
import resource
import signal
import time

from support.harness import eventually
from support.samples import OLD


def test_killing_at_random_moments(probe):
    probe.write("old", OLD)
    commands = [["init", "--runs", 1, "old"], ["warm", "old"], ["copy", "--sizes", 64], ["scan", "old", "--arch", 80]]
    script = "jit_ms_per_mb=10;rate.pinned=100"
    lengths = [probe(*words, fake=script).seconds for words in commands]
    chance = random.Random(1)
    for round in range(200):
        words = commands[round % 4]
        process = probe.spawn(*words, "--json", "report.json", fake=script, stdout=-3, stderr=-3)
        time.sleep(chance.uniform(0, 1.1 * min(lengths[round % 4], 0.5)))
        process.send_signal(chance.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
        process.wait(30)
        eventually(lambda: not probe.processes())
        assert all(json.loads(path.read_text())["findings"] is not None for path in [probe.folder / "report.json", *probe.folder.glob(".gpuprobe-*")])


def test_a_full_disk_keeps_the_earlier_report(probe):
    earlier = probe("init", "--runs", 1).report
    result = probe.plain("init", "--runs", 1, "--json", "report.json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)))
    assert result.status == 2 and "cannot write report.json" in result.err and "Cold start" in result.out
    assert json.loads((probe.folder / "report.json").read_text()) == earlier and not list(probe.folder.glob(".gpuprobe-*"))
    with open("/dev/full", "w") as full:
        assert "No space left" in probe.plain("show", "report.json", stdout=full).err


def test_a_closed_pipe_keeps_the_report_and_the_status(probe):
    reader, writer = os.pipe()
    os.close(reader)
    assert probe("scan", probe.write("old", OLD), "--arch", 80, stdout=writer).status == 1
    assert probe("init", "--runs", 1, stdout=writer).status == 0 and not probe.processes()


def test_an_input_is_never_overwritten(probe):
    assert probe.plain("scan", probe.write("old", OLD), "--json", "./old").status == 2
    assert (probe.folder / "old").read_bytes() == OLD
