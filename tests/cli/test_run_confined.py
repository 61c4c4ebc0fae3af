"""`run` under gVisor and resource limits, and with commands that change their user or PID namespace."""

import json
import shutil
import subprocess
import sys

import pytest

from support.conditions import needs_plain_build, needs_root, needs_to_work_alone
from support.harness import KIT, PROGRAM, Result, script
from support.starts import profile_of

BARE = KIT / "bare"
AS_USER = ["setpriv", "--reuid", "1234", "--regid", "1234", "--clear-groups"]
IN_NAMESPACE = ["unshare", "--pid", "--fork"]


def run_within(probe, wrapper, *words, fake=""):
    """Runs gpuprobe itself under `wrapper`. The report comes on stdout, since a sandbox keeps what is written."""
    command = [*wrapper, PROGRAM, "run", "--no-redact", "--json", "-", *words]
    options = {"env": probe.environment(fake), "cwd": probe.folder, "input": "", "text": True, "timeout": 600}
    done = subprocess.run(list(map(str, command)), capture_output=True, **options)
    assert "{" in done.stdout, done.stderr
    out, brace, report = done.stdout.partition("{")
    return Result(done.returncode, out, done.stderr, json.loads(brace + report), 0)


@needs_plain_build
def test_under_gvisor_a_command_is_traced_and_sampled(probe):
    sandbox = ["runsc", "--root", probe.folder / "state", "--network=none", "--ignore-cgroups", "do"]
    needs_to_work_alone(probe, *sandbox, "/bin/true")
    line = f'{BARE} launch 20 >/dev/null && "$@"; exit $?'
    command = ["sh", "-c", line, "sh", *script("busy_thread.py")]
    result = run_within(probe, sandbox, "--", *command, fake="delay.cuInit=100")
    assert result.status == 0, result.err
    assert result.share("driver_init") >= 100
    assert result.start["launches"]["count"] == 20
    assert result.start["blind_spots"] == []
    assert "work" in {one["function"] for one in profile_of(result)["functions"]}
    assert "SYS_PTRACE" not in result.err


def test_the_tracer_takes_little_address_space(probe):
    program = probe.build("footprint.cpp", "app", KIT / "fakes/libcuda.so.1")
    needs_to_work_alone(probe, program)
    alone = int(subprocess.check_output(program, env=probe.environment()))
    limit = (alone + 2048) * 1024
    result = probe("run", "--", "prlimit", f"--as={limit}", program, fake="delay.cuInit=50")
    assert (result.status, result.start["blind_spots"]) == (0, []), result.err
    assert result.share("driver_init") >= 50


@needs_plain_build
def test_gpuprobe_fits_beside_a_command_under_ulimit_v(probe):
    result = run_within(probe, ["prlimit", f"--as={128 << 20}"], "--", sys.executable, "-c", "bytearray(80 << 20)")
    assert (result.status, result.start["blind_spots"]) == (0, []), result.err


@needs_root
def test_tracing_goes_on_after_setuid(probe):
    """The process then needs more of the log, and may no longer open it."""
    code = "import ctypes, os; nvrtc = ctypes.CDLL('libnvrtc.so'); os.setuid(1234)\n"
    code += "for _ in range(2000): nvrtc.nvrtcCompileProgram(0, 0, 0)"
    result = probe("run", "--", sys.executable, "-c", code)
    assert (result.start["compilations"][0]["count"], result.start["blind_spots"]) == (2000, [])


@needs_root
@pytest.mark.parametrize("tool", ["setpriv", "static"])
def test_another_user_gets_no_loader_error(probe, tool):
    become = AS_USER if tool == "setpriv" else [probe.build("become_user.cpp", "become", "-static")]
    result = probe("run", "--", "sh", "-c", '"$@" 2>&1', "sh", *become, "sh", "-c", "/bin/true; id -u")
    assert (result.status, result.out) == (0, "1234\n")


@needs_root
def test_a_user_with_the_right_to_change_user_gets_no_loader_error(probe):
    """For them the tracer is a memory file, which the next user cannot open."""
    rights = "+setuid,+setgid,+sys_ptrace,+dac_override"
    holder = ["setpriv", "--reuid", "4321", "--inh-caps", rights, "--ambient-caps", rights]
    needs_to_work_alone(probe, *holder, *AS_USER, "true")
    probe.scratch.chmod(0o777)
    command = [*holder, shutil.copy(PROGRAM, probe.folder), "run", "--", *AS_USER]
    command += ["--inh-caps", "-all", "--ambient-caps", "-all", "id", "-u"]
    done = subprocess.run(command, env=probe.environment(), capture_output=True, text=True)
    assert done.stdout == "1234\n"
    assert "ld.so" not in done.stderr


def test_a_process_in_a_pid_namespace_is_known_by_its_outer_number(probe):
    outer = [*IN_NAMESPACE, "--mount-proc"]
    needs_to_work_alone(probe, *outer, "true")
    # Inside, the command is number 1. Outside, that is the shell, whose other child is a stranger.
    beside_stranger = [*outer, "sh", "-c", 'tail -f /dev/null >&- 2>&- & "$@"; exit $?', "sh"]
    code = "import ctypes, os; ctypes.CDLL('libcudart.so').cudaMalloc(ctypes.byref(ctypes.c_void_p()), 8)\n"
    code += "print(os.getpid(), os.readlink('/proc/self'))"
    command = [*IN_NAMESPACE, sys.executable, "-c", code]
    result = run_within(probe, beside_stranger, "--", *command, fake="delay.cuInit=200")
    inner_pid, outer_pid = map(int, result.out.split())
    assert inner_pid == 1
    assert [context["pid"] for context in result.start["contexts"]] == [outer_pid]
    assert result.start["blind_spots"] == []
    assert "tail" not in json.dumps(profile_of(result)["lanes"])


def test_the_proc_of_another_namespace_is_refused(probe):
    needs_to_work_alone(probe, *IN_NAMESPACE, "true")
    command = [*IN_NAMESPACE, PROGRAM, "run", "--", "touch", "ran"]
    done = subprocess.run(command, env=probe.environment(), cwd=probe.folder, capture_output=True, text=True)
    assert done.returncode == 2
    assert "another PID namespace" in done.stderr
    assert not (probe.folder / "ran").exists()
