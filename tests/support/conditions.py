"""What tests of `run` use so that the machine's speed and abilities do not decide them."""

import os
import pathlib
import shutil
import subprocess
import sys

import pytest

from support.harness import PROGRAM, ROOT

# GPUPROBE_PYTHONS adds further interpreters, separated by colons.
PYTHONS = {
    "system": sys.executable,
    **{name: ROOT / f"build/python-{name}/bin/python" for name in ("3.8", "3.14", "3.14t", "3.15")},
    **{path: path for path in os.environ.get("GPUPROBE_PYTHONS", "").split(":") if path},
}
# On a busy machine any start may earn these.
SLOWNESS = {"slow-import", "slow-function", "slow-storage", "no-bytecode", "host-startup", "runtime-compile"}

needs_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can become another user")
needs_plain_build = pytest.mark.skipif(
    b"san_init" in PROGRAM.read_bytes(), reason="a sanitizer adds memory, address space and a thread"
)


def installed_python(name):
    if not os.path.exists(PYTHONS[name]):
        pytest.skip(f"scripts/test installs Python {name} only where micromamba is")
    return PYTHONS[name]


def faults(result):
    """The warnings and errors that do not rest on how long something took."""
    return result.problems - SLOWNESS


def needs_to_work_alone(probe, *command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(command, env=probe.environment(), cwd=probe.folder, capture_output=True, input=b"")
    if done.returncode != 0:
        pytest.skip(f"{command[0]} does not work on this machine: {done.stderr.decode()[-200:]}")


def is_asleep(pid):
    """Neither running, nor waiting for a processor or the disk."""
    return pathlib.Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "S"
