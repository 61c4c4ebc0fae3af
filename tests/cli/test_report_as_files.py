"""`warm`, `retarget` and `diff` take from a report of `run` the files that its start compiled."""

import subprocess
import sys

import pytest

from support.harness import KIT, ROOT
from support.samples import MB, fatbin, ptx

COMMANDS = [("warm", "--dry-run"), ("retarget", "--dry-run")]


def calling_library(probe, name):
    """Builds a library that has only PTX, and returns the command that calls it."""
    probe.write("blob", fatbin(ptx(75, MB, name)))
    sources = [ROOT / "tests/programs/private_load.cpp", KIT / "fakes/libcuda.so.1"]
    subprocess.run(["g++", "-shared", "-fPIC", "-o", name, *sources], cwd=probe.folder, check=True)
    return [sys.executable, str(ROOT / "tests/programs/call_library.py"), f"./{name}"]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_start_on_a_warm_jit_cache_is_not_taken_for_one_without_ptx(probe, command):
    program = calling_library(probe, "libk.so")
    probe("run", "--", *program)
    assert probe("run", "--", *program, save="run.json").start["cache_hits"] == 1
    refused = probe.plain(*command, "run.json")
    assert refused.status == 2
    assert "found 1 module in the JIT cache; make the report again with `gpuprobe run --cold`" in refused.err

    probe("run", "--cold", "--", *program, save="run.json")
    followed = probe(*command, "run.json")
    assert [file["path"].rsplit("/", 1)[1] for file in followed.report["files"]] == ["libk.so"]
    assert "--cold" not in followed.err


def test_a_start_that_compiled_only_some_files_says_so(probe):
    cached, new = calling_library(probe, "libcached.so"), calling_library(probe, "libnew.so")
    probe("run", "--", *cached)
    probe("run", "--", "sh", "-c", f"{' '.join(cached)} && {' '.join(new)}", save="run.json")
    result = probe("warm", "run.json")
    assert [module["file"].rsplit("/", 1)[1] for module in result.report["warm"]["modules"]] == ["libnew.so"]
    assert "run.json may lack files" in result.err


@pytest.mark.parametrize("command", COMMANDS)
def test_a_start_without_ptx_leaves_nothing_to_do(probe, command):
    probe("run", "--", KIT / "bare", save="run.json")
    assert probe(*command, "run.json").status == 0


def test_diff_does_not_take_a_cached_file_for_a_cured_or_a_new_one(probe):
    program = calling_library(probe, "libk.so")
    probe("run", "--", *program, save="compiled.json")
    probe("run", "--", *program, save="cached.json")
    probe("run", "--", KIT / "bare", save="cured.json")

    def file_change(before, after):
        (change,) = probe("diff", before, after).report["diff"]["files"]
        assert "libk.so" in change["name"]
        return change

    assert file_change("compiled.json", "cached.json")["after"] == "unknown: warm JIT cache"
    assert file_change("cached.json", "compiled.json")["before"] == "unknown: warm JIT cache"
    assert file_change("compiled.json", "cured.json")["after"] is None
