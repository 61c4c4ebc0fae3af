import os
import pathlib
import shutil
import tempfile

import pytest
from support.harness import Probe


@pytest.fixture
def folder():
    """Unlike pytest's own, other users can enter it."""
    path = pathlib.Path(tempfile.mkdtemp(prefix="gpuprobe-test-"))
    path.chmod(0o755)
    yield path
    shutil.rmtree(path, ignore_errors=True)


@pytest.fixture
def probe(folder):
    return Probe(folder)


@pytest.fixture
def gpu(folder):
    if not os.path.exists("/dev/nvidiactl"):
        pytest.skip("this machine has no NVIDIA GPU")
    return Probe(folder, real=True)


def pytest_sessionfinish(session, exitstatus):
    """Lets CTest show a file whose tests all skipped as skipped."""
    if exitstatus == 0 and not session.config.pluginmanager.get_plugin("terminalreporter").stats.get("passed"):
        session.exitstatus = 77
