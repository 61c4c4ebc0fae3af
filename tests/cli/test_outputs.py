"""Where a report's formats may go, and what becomes of a file that is already there."""

import json
import os
import subprocess

import pytest

from support.harness import PROGRAM
from support.samples import NATIVE, OLD

STRANGER = 12345
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="it needs root")


def scan(probe, *words, library=NATIVE, **options):
    return probe.plain("scan", probe.write("k.so", library), "--arch", "A100", *words, **options)


def command_in(path):
    return json.loads(path.read_text())["command"]


@pytest.mark.parametrize("name", ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_a_name_for_a_piped_standard_output_gets_only_json(probe, name):
    assert json.loads(scan(probe, "--json", name).out)["command"] == "scan"


@pytest.mark.parametrize("name", ["/dev/stdout", "out"])
def test_a_name_for_a_redirected_standard_output_gets_only_json(probe, name):
    with open(probe.folder / "out", "w") as out:
        scan(probe, "--json", name, stdout=out)
    assert command_in(probe.folder / "out") == "scan"


def test_a_format_takes_the_place_of_the_text_of_run(probe):
    assert json.loads(probe.plain("run", "--json", "/dev/stderr", "--", "true").err)["command"] == "run"


@pytest.mark.parametrize("first, second", [("-", "-"), ("-", "/dev/stdout"), ("r", "./r"), ("r", "link")])
@pytest.mark.parametrize("exists", [False, True])
def test_one_file_is_never_two_outputs(probe, first, second, exists):
    if exists:
        probe.write("r", "")
    (probe.folder / "link").symlink_to("r")
    result = scan(probe, "--json", first, "--html", second)
    assert result.status == 2
    assert "two outputs cannot both go to" in result.err


def test_outputs_can_be_thrown_away(probe):
    assert "natively" in scan(probe, "--json", "/dev/null", "--html", "/dev/null").out


def test_only_a_passed_gate_refreshes_its_baseline(probe):
    known = probe.folder / "known.json"
    scan(probe, "--json", known)
    saved = known.read_text()
    failed = scan(probe, "--baseline", known, "--json", "known.json", library=OLD)
    assert failed.status == 1
    assert "is left as it was" in failed.err
    assert known.read_text() == saved

    assert scan(probe, "--baseline", known, "--json", known).status == 0
    assert "--baseline" in json.loads(known.read_text())["arguments"]


@pytest.mark.parametrize("reads, writes", [("--baseline", "--html"), ("--calibration", "--json")])
def test_a_report_that_is_read_is_not_overwritten(probe, reads, writes):
    probe("init", probe.write("old.so", OLD), "--runs", 1, save="known.json")
    result = scan(probe, reads, "known.json", writes, "known.json")
    assert result.status == 2
    assert command_in(probe.folder / "known.json") == "init"


@needs_root
def test_a_replaced_file_keeps_its_owner_and_mode(probe):
    path = probe.folder / probe.write("r.json", "")
    os.chown(path, STRANGER, STRANGER)
    path.chmod(0o600)
    scan(probe, "--json", path)
    assert command_in(path) == "scan"
    assert (path.stat().st_uid, path.stat().st_gid) == (STRANGER, STRANGER)
    assert path.stat().st_mode & 0o777 == 0o600


@needs_root
@pytest.mark.parametrize("folder_mode", [0o755, 0o777, 0o1777])
def test_a_file_of_another_user_is_written_in_place(probe, folder_mode):
    path = probe.folder / probe.write("out/r.json", "longer than the report " * 1000)
    path.chmod(0o666)
    path.parent.chmod(folder_mode)
    result = scan(probe, "--json", path, user=STRANGER)
    assert result.status == 0, result.err
    assert command_in(path) == "scan"
    assert path.stat().st_uid == 0
    assert os.listdir(path.parent) == ["r.json"]


def test_a_mounted_file_can_be_written(probe):
    if subprocess.run(["unshare", "-m", "true"], check=False).returncode != 0:
        pytest.skip("this user cannot make a mount namespace")
    probe.write("host.json", "")
    probe.write("r.json", "")
    script = 'mount --bind host.json r.json && "$0" run --json r.json -- true'
    command = ["unshare", "-m", "sh", "-c", script, PROGRAM]
    subprocess.run(command, cwd=probe.folder, env=probe.environment(), check=True)
    assert command_in(probe.folder / "host.json") == "run"
