"""Why a start died: the first death, its last error, and what is no cause."""

import json
import os
import pathlib
import resource
import signal
import subprocess
import sys

import pytest

from support.conditions import needs_plain_build, needs_to_work_alone
from support.harness import PROGRAM, eventually, script
from support.samples import cubin, fatbin

SECRET = "Zq7sEcretV4l"
CUDA = """
import ctypes as c, sys, time
runtime, driver = c.CDLL("libcudart.so"), c.CDLL("libcuda.so.1")
def malloc(): return runtime.cudaMalloc(c.byref(c.c_void_p()), 8)
def load(): return driver.cuModuleLoadFatBinary(c.byref(c.c_void_p()), open("code.bin", "rb").read())
"""


def run_python(probe, code, *words, **options):
    return probe("run", "--no-redact", *words, "--", sys.executable, probe.write("app.py", code), **options)


def run_job(probe, *steps, words=(), **variables):
    return probe("run", "--no-redact", *words, "--", *script("job.py", *steps), env=variables)


def death(result):
    return result.start["failure"]


def test_an_exception_is_the_first_sentence_and_comes_before_the_table(probe):
    result = run_python(probe, "def configure():\n    {}['learning_rate']\nconfigure()\n", "--html", "r.html")
    assert result.status == 1
    assert result.report["summary"].endswith(
        """the command raised "KeyError: 'learning_rate'" in configure (app.py:2)."""
    )
    assert result.report["findings"][0]["code"] == "process-died"
    assert result.err.index("error[process-died]") < result.err.index("share")
    page = (probe.folder / "r.html").read_text()
    assert page.index("process-died") < page.index("<table")


@pytest.mark.parametrize(
    "way,exception,message",
    [
        ("fprintf", None, "cannot load layer at 3.5"),
        ("cerr", None, "cannot load 7"),
        ("perror", None, "weights: No such file or directory"),
        ("throw", "std::runtime_error", "bad header"),
        ("assert", None, "Assertion `way.empty()' failed."),
    ],
)
@pytest.mark.parametrize("flags", [[], ["-O2", "-D_FORTIFY_SOURCE=2"]], ids=["plain", "fortified"])
def test_the_last_words_of_native_code(probe, way, exception, message, flags):
    program = probe.build("last_words.cpp", "app", *flags)
    alone = subprocess.run([program, way], capture_output=True, text=True)
    result = probe("run", "--no-redact", "--", program, way)
    assert (result.out, result.err[: len(alone.stderr)]) == (alone.stdout, alone.stderr)
    assert death(result)["error"]["exception"] == exception
    assert death(result)["error"]["message"].endswith(message)


def test_gdb_shows_where_an_uncaught_exception_is_thrown_as_the_remedy_says(probe):
    program = probe.build("last_words.cpp", "app", "-g")
    assert "type `backtrace` after the abort" in probe("run", "--", program, "throw").finding("process-died")["remedy"]
    needs_to_work_alone(probe, "gdb", "-batch", "-nx", "-ex", "starti", program)
    gdb = ["gdb", "-batch", "-nx", "-ex", "run", "-ex", "backtrace", "--args", program, "throw"]
    stack = subprocess.run(gdb, capture_output=True, text=True).stdout
    assert "last_words.cpp:" in stack.partition("__cxa_throw")[2]


def test_a_bad_pointer_to_stderr_is_the_kernels_to_refuse(probe):
    result = probe("run", "--", probe.build("last_words.cpp", "app"), "bad-pointer")
    assert (result.status, death(result)["error"]) == (4, None)
    assert "saw no message" in result.finding("process-died")["remedy"]


def test_a_rank_that_raises_behind_a_launcher_that_swallows_its_output(probe):
    result = run_job(probe, "1=1 / 0", STOP=1)
    assert (death(result)["rank"], death(result)["error"]["exception"]) == (1, "ZeroDivisionError")
    assert sorted(death(result)["followers"]) == ["rank 0", "rank 2"]
    assert "rank 1 raised" in result.report["summary"]


@pytest.mark.parametrize("ending", ["STOP", "HANG_UP"])
def test_a_rank_that_is_killed_is_told_from_those_that_follow(probe, ending):
    result = run_job(probe, "2=os.kill(os.getpid(), 9)", **{ending: 1})
    assert (death(result)["rank"], death(result)["signal"], death(result)["signal_sender"]) == (2, 9, "itself")
    assert "rank 2 was killed by SIGKILL" in result.report["summary"]


def test_a_rank_that_exits_0_while_the_others_need_it(probe):
    result = run_job(probe, "0=sys.exit(0)", HANG_UP=1)
    assert (death(result)["rank"], death(result)["exit_status"]) == (0, 0)


def stop_when(probe, command, line, number):
    """Sends gpuprobe a signal once the command has printed that line and a moment has been sampled."""
    words = ["run", "--no-redact", "--json", "r.json", "--until", "^ready", "--", *command]
    process = probe.spawn(*words, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    assert process.stdout.readline() == line
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)
    process.send_signal(number)
    process.wait(120)
    return json.loads((probe.folder / "r.json").read_text())


def test_a_dead_rank_explains_a_hang(probe):
    report = stop_when(probe, script("job.py", "1=os.abort()"), "stuck\n", signal.SIGINT)
    assert "rank 1 aborted (SIGABRT)" in report["summary"]
    assert sorted(report["run"]["starts"][0]["failure"]["waiting"]) == ["rank 0", "rank 2"]


def test_a_healthy_job_has_no_death_and_keeps_no_words(probe):
    result = run_job(probe, f"0=print('{SECRET[::-1]}'[::-1], file=sys.stderr)", words=["--record", "r.rec"])
    assert (result.status, death(result)) == (0, None)
    assert SECRET not in (probe.folder / "r.rec").read_text()


@pytest.mark.parametrize(
    "child",
    ["['false']", "[sys.executable, '-c', 'import absent']", "['sh', '-c', 'echo no >&2; kill -SEGV $$']"],
    ids=["a status", "an exception", "a crash"],
)
def test_a_child_whose_failure_is_survived_is_no_death(probe, child):
    probing = f"import subprocess, sys\nsubprocess.run({child})\n"
    assert death(run_python(probe, probing)) is None
    result = run_python(probe, probing + "{}['key']")
    assert (death(result)["name"], death(result)["error"]["exception"]) == ("the command", "KeyError")


def test_a_child_whose_failure_is_passed_on(probe):
    probe.write("convert.py", "raise ValueError('bad shape')")
    code = (
        "import subprocess, sys\nsubprocess.run(['false'])\nsubprocess.run([sys.executable, 'convert.py'], check=True)"
    )
    result = probe(
        "run", "--no-redact", "--", "sh", "-c", '"$@" || exit 9', "sh", sys.executable, probe.write("a.py", code)
    )
    assert (result.status, death(result)["error"]["message"]) == (9, "bad shape")


def test_the_last_step_of_a_script_counts(probe):
    """Each step is shorter than a tick, so it is chance which of them a sample sees."""
    for _ in range(10):
        result = probe("run", "--no-redact", "--", "sh", "-c", "ls /absent-one; ls /absent-two")
        assert "absent-two" in death(result)["error"]["message"]


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("line", ["echo MODEL is not set >&2", "printf '%s is not set\\n' MODEL 1>&2"])
def test_the_last_words_of_a_script(probe, shell, line):
    result = probe("run", "--no-redact", "--", shell, "-c", f"echo first; {line}; echo last; exit 1")
    assert death(result)["error"]["message"] == "MODEL is not set"
    assert result.out == "first\nlast\n"
    assert result.err.startswith("MODEL is not set\n")


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    "steps",
    [
        'echo Starting >&2; "$@"; exit $?',
        'absent-tool; "$@"; exit $?',
        '"$@" & echo Started >&2; wait $!',
        '"$@" || { echo The server failed >&2; exit 1; }',
    ],
)
def test_what_a_script_logs_does_not_hide_its_program(probe, shell, steps):
    program = [sys.executable, "-c", "import time; time.sleep(0.3); {}['key']"]
    result = probe("run", "--", shell, "-c", steps, shell, *program)
    assert death(result)["error"]["exception"] == "KeyError"


@pytest.mark.parametrize("message,is_init", [("can only run as pid 1", True), ("the owner is not pid 1234", False)])
def test_only_pid_1_itself_means_an_init_system(probe, message, is_init):
    result = probe("run", "--", "sh", "-c", 'echo "$0" >&2; exit 1', message)
    assert ("must be process 1" in result.report["summary"]) == is_init


def test_a_traceback_that_goes_through_a_file(probe):
    """As torch.multiprocessing.spawn passes it."""
    code = """import multiprocessing, pickle, sys, time, traceback
def work():
    try:
        time.sleep(0.2); [][4]
    except Exception:
        with open("error", "wb") as file: pickle.dump(traceback.format_exc(), file)
        sys.exit(1)
child = multiprocessing.get_context("fork").Process(target=work)
child.start(); child.join()
sys.exit(child.exitcode)"""
    failure = death(run_python(probe, code))
    assert (failure["error"]["exception"], failure["error"]["place"]) == ("IndexError", "work (app.py:4)")
    assert failure["name"] != "the command"


def test_an_exception_that_was_logged_and_survived_is_not_the_last_error(probe):
    code = """import os, time, traceback
try: raise RuntimeError("CUDA out of memory")
except RuntimeError: traceback.print_exc()
time.sleep(3)
os.abort()"""
    assert death(run_python(probe, code))["error"] is None


def test_a_retry_loop_survives_what_it_logs_though_each_sample_shows_the_same_sleep(probe):
    code = """import os, time
for pause in (0.5, 3):
    os.write(2, b"CUDA out of memory, trying again\\n"); time.sleep(pause)
os.abort()"""
    result = run_python(probe, code)
    assert death(result)["error"] is None
    assert "gpu-out-of-memory" not in result.problems


@pytest.mark.parametrize("thread", ["crash()", "threading.Thread(target=crash).start(); time.sleep(60)"])
def test_a_slow_core_dump_is_no_sign_that_the_process_survived_its_error(probe, thread):
    if pathlib.Path("/proc/sys/kernel/core_pattern").read_text().startswith(("|", "/", "@")):
        pytest.skip("core dumps go outside the test's folder")
    if resource.getrlimit(resource.RLIMIT_CORE)[1] != resource.RLIM_INFINITY:
        pytest.skip("core dumps are limited")
    # The kernel takes seconds to walk these 100 GiB, and writes only the few pages that were touched.
    code = f"""import mmap, os, resource, threading, time
resource.setrlimit(resource.RLIMIT_CORE, (64 << 20, -1))
regions = [mmap.mmap(-1, 1 << 30, flags=mmap.MAP_PRIVATE) for _ in range(100)]
for region in regions: region[0] = 1
def crash():
    os.write(2, b"CUDA error: an illegal memory access was encountered\\n")
    os.abort()
{thread}"""
    failure = death(run_python(probe, code))
    for core in probe.folder.glob("core*"):
        core.unlink()
    assert "illegal memory access" in failure["error"]["message"]


@pytest.mark.parametrize(
    "rest,blamed",
    [
        ("malloc(); {}['learning_rate']", False),
        ("{}['learning_rate']", False),
        ("malloc(); sys.exit(1)", False),
        ("malloc(); raise RuntimeError('NCCL error: Duplicate GPU detected')", False),
        ("sys.exit(1)", True),
        ("malloc(); raise RuntimeError('no kernel image is available for execution on the device')", True),
    ],
)
def test_a_failed_call_is_blamed_only_with_evidence(probe, rest, blamed):
    probe.write("code.bin", fatbin(cubin(70)))
    result = run_python(probe, CUDA + f"malloc(); assert load() == 209\n{rest}")
    assert (result.finding("no-kernel-image")["severity"] == "error") == blamed
    assert ("no code that loads" in result.report["summary"]) == blamed


@pytest.mark.parametrize("rest,blamed", [("pass\n{}['key']", False), ("raise", True)])
def test_a_missing_library_is_blamed_only_with_evidence(probe, rest, blamed):
    result = run_python(probe, CUDA + f"malloc()\ntry: c.CDLL('libcudnn.so.77')\nexcept OSError: {rest}")
    assert ("libcudnn.so.77" in result.report["summary"]) == blamed
    assert (result.finding("library-missing")["severity"] == "error") == blamed


def test_another_library_than_the_one_that_was_probed_for(probe):
    result = run_python(
        probe, CUDA + "malloc()\ntry: c.CDLL('libcudnn.so.77')\nexcept OSError: pass\nc.CDLL('libGL.so.77')"
    )
    assert "libGL.so.77: cannot open shared object file" in result.report["summary"]


def test_exports_keep_only_what_is_known_to_be_harmless(probe):
    probe.write("app.py", "import os\nraise RuntimeError(os.environ['TEXT'])")
    text = f"user {SECRET}: Connection reset by peer \x1b[31m<b>\n{SECRET[::-1]} again"
    outputs = {name: f"r.{name}" for name in ("html", "markdown", "junit", "csv", "prometheus", "trace", "record")}
    words = [word for name, path in outputs.items() for word in (f"--{name}", path)]
    result = probe("run", *words, "--", sys.executable, "app.py", env={"TEXT": text})
    shown = result.err[result.err.index("The start failed") :]
    assert (SECRET in shown, SECRET[::-1] in shown, "\x1b" in shown) == (True, True, False)
    for name in [*outputs.values(), "report.json"]:
        exported = (probe.folder / name).read_text()
        assert (SECRET in exported, SECRET[::-1] in exported) == (False, False), name
    assert """raised "RuntimeError: Connection reset by peer" in app.py:2""" in result.report["summary"]
    assert probe("run", "--replay", "r.record").report["summary"] == result.report["summary"]

    probe("run", "--no-redact", "--", sys.executable, "app.py", env={"TEXT": text}, save="whole.json")
    assert SECRET in (probe.folder / "whole.json").read_text()
    assert SECRET not in probe.plain("show", "whole.json", "--markdown", "-").out


def test_quoted_text_is_bounded(probe):
    result = run_python(probe, "import sys\nfor _ in range(300): print('x' * 5000, file=sys.stderr)\nsys.exit(2)")
    assert len(json.dumps(death(result))) < 4000


@pytest.mark.parametrize(
    "step,progressing", [("while True: pass", True), ("time.sleep(600)", False)], ids=["working", "asleep"]
)
def test_a_signal_from_outside(probe, step, progressing):
    code = f"import time\ndef prepare():\n    time.sleep(2); print('begun', flush=True)\n    {step}\nprepare()"
    report = stop_when(probe, [sys.executable, probe.write("app.py", code)], "begun\n", signal.SIGTERM)
    assert report["findings"][0]["code"] == "stopped-from-outside"
    assert ("still making progress" in report["summary"]) == progressing
    assert "prepare" in report["summary"]


def test_a_signal_to_one_process_is_from_outside_unless_the_command_sent_it(probe):
    code = """import os, time
time.sleep(0.3)
with open("pid.new", "w") as file: file.write(str(os.getpid()))
os.rename("pid.new", "pid")
time.sleep(600)"""
    process = probe.spawn("run", "--json", "r.json", "--", sys.executable, probe.write("app.py", code))
    eventually((probe.folder / "pid").exists, seconds=120)
    os.kill(int((probe.folder / "pid").read_text()), signal.SIGTERM)
    assert process.wait(120) == 128 + signal.SIGTERM
    assert json.loads((probe.folder / "r.json").read_text())["findings"][0]["code"] == "stopped-from-outside"

    timed_out = probe("run", "--", "timeout", 1, sys.executable, "app.py")
    assert "stopped-from-outside" not in timed_out.codes
    assert death(timed_out)["signal_sender"] == "timeout"


def test_ctrl_c_is_no_failure(probe):
    code = "import time\nprint('begun', flush=True)\ntime.sleep(600)"
    report = stop_when(probe, [sys.executable, probe.write("app.py", code)], "begun\n", signal.SIGINT)
    assert report["run"]["starts"][0]["failure"] is None


@pytest.mark.parametrize(
    "code,says",
    [
        ("raise RuntimeError('Failed to find C compiler. Please specify via CC.')", "apt-get install gcc"),
        (
            "import subprocess\nsubprocess.check_call(['gcc', '-nostdinc', '-I.', '-c', 'module.c'])",
            "apt-get install python3.",
        ),
    ],
    ids=["compiler", "header"],
)
def test_what_triton_builds_with(probe, code, says):
    probe.write("module.c", "#include <Python.h>\n")
    assert run_python(probe, code).finding("build-tools-missing")["commands"][0].startswith(says)


@needs_plain_build
def test_a_childs_signal_is_known_where_the_kernel_forgets_it(probe):
    """gVisor, like Linux before 6.15, tells only the parent."""
    sandbox = ["runsc", "--root", probe.folder / "state", "--network=none", "--ignore-cgroups", "do"]
    needs_to_work_alone(probe, *sandbox, "/bin/true")
    code = "import subprocess, sys; sys.exit(subprocess.call(['sh', '-c', 'sleep 0.5; kill -BUS $$']) != 0)"
    words = [*sandbox, PROGRAM, "run", "--json", "-", "--", sys.executable, "-c", code]
    done = subprocess.run(words, env=probe.environment(), capture_output=True, input=b"")
    assert json.loads(done.stdout)["run"]["starts"][0]["failure"]["signal"] == signal.SIGBUS
