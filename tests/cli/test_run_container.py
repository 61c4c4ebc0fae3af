"""`run -- podman run ...` on a real engine: alone, through its service, and from Docker's client."""

import contextlib
import itertools
import json
import os
import platform
import shutil
import signal
import socket
import subprocess

import pytest

from support.engine import BASE, FAKE_DRIVER, engine  # noqa: F401
from support.harness import ROOT, eventually
from support.terminal import on_terminal

PROGRAMS = ["-v", f"{ROOT / 'tests/programs/container'}:/programs:ro"]
SLOW_CUDA = [*FAKE_DRIVER, "-e", "FAKE_CUDA=delay.cuInit=300"]
# The first sleep gives the sampler time to see which Python it is.
ASLEEP = [BASE, "python3", "-c", "import time; time.sleep(0.5); print('asleep', flush=True); time.sleep(600)"]
# gpuprobe's copy is then the first that the kernel kills.
DOOMED = "open('/proc/1/oom_score_adj', 'w').write('1000'); "


@pytest.fixture
def podman(engine, probe):  # noqa: F811
    """No test may leave a container or a temporary file."""
    yield engine
    left = engine.containers()
    if left:
        engine.call("podman", "rm", "-af", "-t0")
    assert (left, list(probe.scratch.glob("gpuprobe-*"))) == ({}, [])


@pytest.fixture(scope="module")
def daemon(engine):  # noqa: F811
    with engine.service() as address:
        yield address


@pytest.fixture(params=["podman", "podman --url", "docker -H"])
def client(request):
    words = request.param.split()
    if not shutil.which(words[0]):
        pytest.skip(f"{words[0]} is not installed")
    return words if len(words) == 1 else [*words, request.getfixturevalue("daemon")]


def follow(probe, podman, *words, own=(), client=("podman",), **options):
    return probe("run", *own, "--", *podman.run_line(*words, client=client), env=podman.env, **options)


def refusal(probe, podman, *command):
    result = probe.plain("run", "--", *command, env=podman.env)
    assert result.status == 2
    return result.err


@contextlib.contextmanager
def following(probe, podman, *words, own=(), client=("podman",)):
    line = podman.run_line(*words, client=client)
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with probe.spawn("run", "--json", "report.json", *own, "--", *line, env=podman.env, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def saved_report(probe):
    return json.loads((probe.folder / "report.json").read_text())


def time_in(start, kind):
    return sum(cause["time_ms"] for cause in start["profile"]["causes"] if cause["kind"] == kind)


def bare_image(probe, podman, name, files):
    """An image that has only these files: no shell, and no libraries of this machine."""
    for path, source in files.items():
        shutil.copy(source, probe.folder / probe.write(f"{name}/{path}", ""))
    subprocess.run(["tar", "-cf", f"{name}.tar", "-C", name, "."], cwd=probe.folder, check=True)
    podman.call("podman", "import", "-q", probe.folder / f"{name}.tar", f"localhost/{name}")
    return f"localhost/{name}"


def free_port():
    with socket.socket() as one:
        one.bind(("127.0.0.1", 0))
        return one.getsockname()[1]


def test_the_start_inside_is_explained(probe, podman, client):
    secrets = ["-e", "TOKEN=hunter2", "--env=A=hunter3", "-eB=hunter4", "--hostname", "hunter5"]
    server = [*PROGRAMS, BASE, "python3", "/programs/serve.py", "0.0.0.0", 8000]
    own = ["--until-port", 8000, "--mark", "up=Listening", "--record", "start.rec"]
    result = follow(probe, podman, *SLOW_CUDA, *secrets, *server, own=own, client=client)
    start = result.start
    assert result.status == 0
    assert time_in(start, "cuda_start") >= 300
    assert time_in(start, "container") == pytest.approx(start["container"]["creation_ms"], abs=0.01)
    assert sum(cause["time_ms"] for cause in start["profile"]["causes"]) == pytest.approx(start["ready_ms"], abs=1)
    assert start["container"]["engine"] == start["limits"]["platform"] == client[0]
    # NVML answers only in the container, and only to a worker.
    assert result.report["driver"]["boards"][0]["name"].startswith("Fake GPU")
    assert result.report["cache"]["ephemeral"]
    assert "/programs/serve.py" in result.report["run"]["command"]
    assert "hunter" not in json.dumps(result.report)
    assert not any(f"hunter{at}" in (probe.folder / "start.rec").read_text() for at in (2, 3, 4))
    assert probe("run", "--replay", "start.rec").report["summary"] == result.report["summary"]


def test_the_program_runs_as_it_does_alone(probe, podman):
    image = "localhost/entry"
    podman.build(
        image,
        f"FROM {BASE}\nUSER app\nWORKDIR /home/app\nENV TMPDIR=/not/yet\n"
        """ENTRYPOINT ["sh", "-c", "echo $0 $* $(id -u) $PWD $TMPDIR; cat; echo bad >&2; exit 3", "entry"]\n"""
        'CMD ["default"]\n',
    )
    confined = ["-i", "--read-only", "--read-only-tmpfs=false", "--cap-drop=ALL", "--security-opt=no-new-privileges"]
    for words in ([*confined, image], ["-iu0", image, "a b", "--rm"], ["--entrypoint", "echo", image]):
        alone = podman.call(*podman.run_line(*words), input="typed\n", check=False)
        result = follow(probe, podman, *words, input=b"typed\n")
        assert (result.status, result.out) == (alone.returncode, alone.stdout)
        assert result.err.startswith(alone.stderr)


def test_an_entry_point_that_changes_user_is_a_blind_spot(probe, podman):
    app = "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)"
    gosu = ["python3", "-c", "import os, sys; os.setuid(1000); os.execvp('python3', sys.argv[1:])"]
    result = follow(probe, podman, *SLOW_CUDA, BASE, *gosu, "python3", "-c", app)
    assert "--user" in result.start["blind_spots"][0]
    assert "no CUDA call" not in result.report["summary"]
    assert follow(probe, podman, *SLOW_CUDA, "--user=app", BASE, *gosu, "python3", "-c", app).start["cuda_seen"]


def test_an_init_system_is_not_blamed_for_its_pid(probe, podman):
    init = ["python3", "-c", "import os, sys; os.getpid() == 1 or sys.exit('fatal: can only run as pid 1')"]
    podman.call(*podman.run_line(BASE, *init))
    result = follow(probe, podman, BASE, *init)
    assert "cannot be under gpuprobe" in result.report["summary"]
    assert "--entrypoint" in result.report["findings"][0]["remedy"]


def test_python_is_read_where_seccomp_forbids_process_vm_readv(probe, podman):
    rule = {"names": ["process_vm_readv"], "action": "SCMP_ACT_ERRNO"}
    profile = probe.write("seccomp.json", json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [rule]}))
    code = "import time\ndef nap(): time.sleep(0.5)\nnap()"
    result = follow(probe, podman, f"--security-opt=seccomp={probe.folder / profile}", BASE, "python3", "-c", code)
    assert any("nap" in cause["name"] for cause in result.start["profile"]["causes"])


def test_a_terminal_and_its_ctrl_c(probe, podman):
    code = "import sys; print('got', input('name?'), sys.stdout.isatty()); input()"
    with on_terminal(probe, *podman.run_line("-it", BASE, "python3", "-c", code), env=podman.env) as terminal:
        terminal.expect("name?")
        terminal.type("this\n")
        terminal.expect("got this True")
        terminal.type("\x03")
        terminal.expect("KeyboardInterrupt")
        terminal.expect("creating the container")
        eventually(lambda: not probe.processes(), 120)


def test_an_image_with_an_older_glibc_and_no_shell(probe, podman):
    system = ROOT / "build/old-glibc/x86_64-conda-linux-gnu/sysroot/lib64"
    if not system.exists() or platform.machine() != "x86_64":
        pytest.skip("scripts/test installs glibc 2.17 only where micromamba is")

    def compiled(name, source, *flags):
        command = ["gcc", "-xc", "-", "-xnone", "-nostdlib", "-fPIC", "-o", name, *flags, system / "libc.so.6"]
        subprocess.run(command, input=source.encode(), cwd=probe.folder, check=True)
        return probe.folder / name

    driver = "int usleep(int); int cuInit(int flags) { return usleep(200000); }"
    app = (
        "int cuInit(int), puts(char*); char* getenv(char*); void exit(int); __attribute__((force_align_arg_pointer))"
        'void _start() { puts(getenv("LD_PRELOAD")); exit(cuInit(0)); }'
    )
    files = {f"lib64/{name}": system / name for name in ("ld-linux-x86-64.so.2", "libc.so.6")}
    files["lib64/libcuda.so.1"] = compiled("libcuda.so.1", driver, "-shared")
    files["app"] = compiled("app", app, "libcuda.so.1")
    image = bare_image(probe, podman, "old", files)
    result = follow(probe, podman, "-e", "LD_LIBRARY_PATH=/lib64", "-e", "LD_PRELOAD=/lib64/libc.so.6", image, "/app")
    assert (result.status, result.out, result.start["blind_spots"]) == (0, "/lib64/libc.so.6\n", [])
    assert result.share("driver_init") >= 200


def test_the_pull_and_a_hook_are_causes_of_their_own(probe, podman):
    image = bare_image(probe, podman, "small", {"sleep": shutil.which("busybox")})
    podman.call("podman", "save", "-q", "--format=oci-archive", "-o", probe.folder / "small.oci", image)
    podman.call("podman", "rmi", image)
    words = ["--pull=missing", "oci-archive:small.oci", "/sleep", "0.1"]
    result = follow(probe, podman, *words, own=["--repeat", 2], client=hooked(probe, "sleep", "0.5"))
    first, second = result.report["run"]["starts"]
    assert (result.status, result.out) == (0, "")
    assert time_in(first, "image_pull") > time_in(second, "image_pull") == 0
    assert min(time_in(first, "container"), time_in(second, "container")) >= 500
    # The program is static, so nothing shows that it made no CUDA call.
    assert "no-cuda-activity" not in result.codes


@pytest.mark.parametrize("condition", ["--until-port={}", "--until-http=http://127.0.0.1:{}/health"])
def test_a_published_port_is_ready_only_with_its_server(probe, podman, condition):
    port = free_port()
    words = [*published(podman, port), *SLOW_CUDA, *PROGRAMS, BASE, "python3", "/programs/serve.py", "0.0.0.0", 8000]
    result = follow(probe, podman, *words, own=[condition.format(port)])
    assert result.status == 0
    assert time_in(result.start, "cuda_start") >= 300


def published(podman, port):
    if not shutil.which("slirp4netns") or not os.path.exists("/dev/net/tun"):
        pytest.skip("a private network needs slirp4netns and /dev/net/tun")
    return ["--network=slirp4netns", "-p", f"127.0.0.1:{port}:8000"]


def test_a_server_on_loopback_is_not_behind_a_published_port(probe, podman):
    port = free_port()
    line = podman.run_line(
        *published(podman, port), *FAKE_DRIVER, *PROGRAMS, BASE, "python3", "/programs/serve.py", "127.0.0.1", 8000
    )
    words = ["run", "--json", "report.json", "--until-port", port, "--", *line]
    with probe.spawn(*words, env=podman.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        assert "listens only on 127.0.0.1" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        process.stderr.read()
    finding = next(one for one in saved_report(probe)["findings"] if one["code"] == "not-ready")
    assert "0.0.0.0" in finding["remedy"]


def test_cold_caches_last_over_new_containers(probe, podman):
    folders = "/tmp $CUDA_CACHE_PATH $JAX_COMPILATION_CACHE_DIR"
    line = f"ls {folders} | grep -c entry; for folder in {folders}; do touch $folder/entry; done"
    words = ["--name=mine", "-u", "app", "-e", "JAX_COMPILATION_CACHE_DIR=/jax", BASE, "sh", "-c", line]
    result = follow(probe, podman, *words, own=["--cold", "--repeat", 2])
    assert (result.status, result.out) == (0, "0\n2\n")
    assert result.report["cache"]["path"].endswith("/.nv/ComputeCache")
    assert result.report["run"]["settings"] == {"JAX_COMPILATION_CACHE_DIR": "/jax"}


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_the_container_and_leaves_a_report(probe, podman, client, send, number):
    with following(probe, podman, *ASLEEP, own=["--until", "never"], client=client) as process:
        assert process.stdout.readline() == "asleep\n"
        send(process.pid, number)
        process.wait(120)
    start = saved_report(probe)["run"]["starts"][0]
    assert (start["signal"], start["profile"]["software"]["Python"][0]) == (number, "3")


def hooked(probe, *command):
    """A podman that runs this command while it creates each container."""
    hook = {"path": shutil.which(command[0]), "args": command}
    settings = {"version": "1.0.0", "hook": hook, "when": {"always": True}, "stages": ["prestart"]}
    probe.write("hooks/hook.json", json.dumps(settings))
    return ["podman", "--hooks-dir", probe.folder / "hooks"]


def test_the_time_limit_ends_the_container(probe, podman):
    line = podman.run_line(*ASLEEP)
    for limit in itertools.count(2, 8):
        result = probe.plain("run", "--until=never", f"--until={limit}s", "--", *line, env=podman.env)
        if result.out == "asleep\n":
            break
    assert (result.status, result.err.split()[:3]) == (1, ["Not", "ready", "after"])


def test_an_interrupt_while_a_hook_hangs(probe, podman):
    hanging = probe.folder / "hanging"
    client = hooked(probe, "sh", "-c", f"touch {hanging}; while [ -e {hanging} ]; do /bin/sleep 0.1; done")
    with following(probe, podman, *ASLEEP, client=client) as process:
        eventually(hanging.exists, 120)
        os.killpg(process.pid, signal.SIGINT)
        process.wait(120)
        hanging.unlink()
    assert "during the creation of the container" in saved_report(probe)["summary"]
    assert "no CUDA call" not in saved_report(probe)["summary"]


def test_a_container_of_the_user_is_not_touched(probe, podman):
    podman.call("podman", "create", "--name=theirs", *podman.isolation, BASE, "true")
    assert "already in use" in refusal(probe, podman, *podman.run_line("--name", "theirs", BASE, "true"))
    assert list(podman.containers()) == ["theirs"]
    podman.call("podman", "rm", "theirs")


def test_without_rm_the_stopped_container_stays(probe, podman):
    result = follow(probe, podman, "--rm=false", "--restart=always", "--name=kept", *ASLEEP, own=["--until=asleep"])
    assert (result.status, podman.containers()) == (0, {"kept": "exited"})
    assert "asleep" in podman.call("podman", "logs", "kept").stdout
    podman.call("podman", "cp", "kept:/etc/passwd", probe.folder)
    podman.call("podman", "rm", "kept")


@pytest.mark.parametrize("prelude", ["", DOOMED])
def test_an_oom_kill_with_and_without_gpuprobe(probe, podman, prelude):
    words = ["--memory=100m", "--memory-swap=100m", BASE, "python3", "-c", prelude + "b'x' * (1 << 30)"]
    result = follow(probe, podman, *words)
    finding = result.finding("memory-limit")
    assert (result.status, finding["commands"]) == (137, ["podman run --memory 200m ..."])
    assert "no-cuda-activity" not in result.codes or not prelude
    assert not (probe.folder / "oom").exists()


def test_a_kill_from_outside_is_no_oom_kill(probe, podman):
    with following(probe, podman, "--name=victim", "--memory=500m", *ASLEEP) as process:
        process.stdout.readline()
        podman.call("podman", "kill", "victim")
        assert process.wait(120) == 137
    codes = {finding["code"] for finding in saved_report(probe)["findings"]}
    assert codes & {"memory-limit", "no-cuda-activity", "process-died"} == {"process-died"}


def test_keep_running_in_a_container(probe, podman, client):
    words = ["-i", *PROGRAMS, BASE, "python3", "/programs/obey.py"]
    with following(probe, podman, *words, own=["--keep-running", "--until=Listening"], client=client) as process:
        eventually((probe.folder / "report.json").exists, 120)
        print("orphan", file=process.stdin, flush=True)
        assert [process.stdout.readline(), process.stdout.readline()] == ["Listening\n", "reaped\n"]
        process.terminate()
        assert process.wait(120) == 7


def test_every_call_goes_through_sudo(probe, podman):
    # This sudo alone knows where the private storage is.
    settings = " ".join(f"{name}={value}" for name, value in podman.env.items())
    sudo = probe.folder / probe.write("bin/sudo", f'#!/bin/sh\nshift 2\necho "$2" >>calls\nexec env {settings} "$@"\n')
    sudo.chmod(0o755)
    result = probe("run", "--", *podman.run_line(BASE, "echo", "hello", client=[sudo, "-u", "root", "podman"]))
    assert (result.status, result.out) == (0, "hello\n")
    assert {"image", "run", "rm"} <= set((probe.folder / "calls").read_text().split())


def test_what_fails_before_the_program_is_said(probe, podman):
    assert "Leave out -d" in refusal(probe, podman, *podman.run_line("-dt", BASE, "true"))
    assert "could not inspect the image" in refusal(probe, podman, *podman.run_line("localhost/none", "true"))
    assert "in the container: cannot run nothing" in refusal(probe, podman, *podman.run_line(BASE, "nothing"))
    assert "did not start the container" in refusal(probe, podman, *podman.run_line("--cpus=many", BASE, "true"))


def test_an_engine_in_a_script_is_a_blind_spot(probe, podman, daemon):
    line = podman.run_line(BASE, "true", client=["podman", "--url", daemon])
    result = probe("run", "--", "sh", "-c", '"$@"; true', "sh", *line, env=podman.env)
    assert "no-cuda-activity" not in result.codes
    assert any("directly before `podman run`" in spot for spot in result.start["blind_spots"])
