"""`run` names imports and functions: in each CPython, in native code, and in a language's own compiler."""

import json
import shutil
import subprocess
import sys

import pytest

from support.conditions import PYTHONS, installed_python
from support.harness import KIT, RUN_PROGRAMS, line_of, script
from support.starts import profile_of, time_in

TABLES = "".join(f"def f{n}(a, b):\n    return [a * x + {n} for x in b if x > a]\n" for n in range(500))


@pytest.fixture(params=PYTHONS)
def python(request):
    return installed_python(request.param)


def needs_native_stacks(result):
    for limitation in profile_of(result)["limitations"]:
        if limitation["kind"] == "native_stacks":
            pytest.skip(f"this machine forbids perf_event_open: {limitation['cause']}")


def site(text):
    return f"phases.py:{line_of('phases.py', text)}"


def test_a_specialised_constructor_adds_no_frame(probe, python):
    probe("run", "--record", "start.rec", "--", *script("construct_often.py", python=python))
    recording = json.loads((probe.folder / "start.rec").read_text())
    frames, stacks = recording["frames"], recording["stacks"]
    callers = {
        frames[stacks[node["caller"]]["frame"]]["function"]
        for node in stacks
        if frames[node["frame"]]["file"].endswith("construct_often.py")
        and frames[node["frame"]]["function"].endswith("__init__")
    }
    assert callers == {"build"}


def test_imports_functions_and_the_first_use_of_cuda(probe, python):
    probe.write("site-packages/outer/__init__.py", "import time\ntime.sleep(0.2)\nimport inner.tables\n")
    probe.write("site-packages/inner/__init__.py", "")
    probe.write("site-packages/inner/tables.py", "import time\ntime.sleep(0.6)\n")
    probe.write("site-packages/latecomer.py", "import time\ntime.sleep(0.3)\n")
    env = {"PYTHONPATH": probe.folder / "site-packages"}
    result = probe("run", "--", *script("phases.py", python=python), env=env, fake="delay.cuInit=200")
    profile = profile_of(result)
    version = subprocess.check_output([python, "-V"], text=True).split()[1]
    assert result.status == 0
    assert version.startswith(profile["software"]["Python"])

    outer, inner, late = (
        {one["package"]: one for one in profile["imports"]}[n] for n in ("outer", "inner", "latecomer")
    )
    assert (outer["importer"], outer["late"]) == ("", False)
    assert outer["site"].endswith(site("import outer"))
    assert outer["total_ms"] == pytest.approx(outer["own_ms"] + inner["total_ms"])
    assert (inner["importer"], inner["module"]) == ("outer", "inner.tables")
    assert inner["site"].endswith("outer/__init__.py:3")
    assert inner["own_ms"] > 400
    assert late["late"]
    assert late["site"].endswith(site("import latecomer"))
    assert "slow-import" in result.codes

    slow = next(one for one in profile["functions"] if one["function"] == "préparer")
    assert (slow["file"], slow["line"]) == (str(RUN_PROGRAMS / "phases.py"), line_of("phases.py", "while time"))
    assert slow["time_ms"] > 500
    assert any(site("time.sleep(0.3)") in wait["site"] for wait in profile["waits"])
    assert profile["first_cuda_site"].endswith(site("cudaMalloc"))


def test_the_line_that_a_second_thread_runs_is_named(probe, python):
    """In a free-threaded build, that thread has its own copy of the bytecode."""
    result = probe("run", "--", *script("busy_thread.py", python=python))
    slow = next(one for one in profile_of(result)["functions"] if one["function"] == "work")
    assert slow["line"] == line_of("busy_thread.py", "while time")


def test_source_that_is_compiled_for_want_of_bytecode(probe, python):
    probe.write("tables.py", TABLES)
    env = {"PYTHONDONTWRITEBYTECODE": 1}
    cold = probe("run", "--", *script("import_again.py", 1.2, python=python), env=env)
    assert profile_of(cold)["source_compilation_ms"] > time_in(cold, kind="import") / 2
    assert "PYTHONDONTWRITEBYTECODE is set" in cold.finding("no-bytecode")["evidence"][1]
    subprocess.run([python, "-m", "py_compile", "tables.py"], cwd=probe.folder, env=probe.environment(), check=True)
    warm = probe("run", "--", *script("import_again.py", 0.7, python=python), env=env)
    assert time_in(warm, kind="import", name="tables") > 300
    assert "no-bytecode" not in warm.codes


def test_bytecode_can_be_kept_apart_from_the_sources(probe):
    def start(**env):
        return probe("run", "--", *script("import_again.py", 1.2), env=env)

    probe.write("tables.py", TABLES)
    advice = "set PYTHONPYCACHEPREFIX=/cache/bytecode on a volume, without PYTHONDONTWRITEBYTECODE"
    assert advice in start(PYTHONDONTWRITEBYTECODE=1).finding("no-bytecode")["remedy"]
    volume = probe.folder / "volume"
    assert advice not in start(PYTHONDONTWRITEBYTECODE=1, PYTHONPYCACHEPREFIX=volume).finding("no-bytecode")["remedy"]
    start(PYTHONDONTWRITEBYTECODE=None, PYTHONPYCACHEPREFIX=volume)
    assert "no-bytecode" not in start(PYTHONDONTWRITEBYTECODE=None, PYTHONPYCACHEPREFIX=volume).codes
    assert not (probe.folder / "__pycache__").exists()


def test_an_unknown_python_falls_back_to_objects(probe):
    flags = ["-rdynamic", "-Wl,--defsym=Py_GetVersion=main"]
    result = probe("run", "--", probe.build("spin.cpp", "python3.5", *flags))
    assert "unknown_python" in {limitation["kind"] for limitation in profile_of(result)["limitations"]}
    assert any("this Python is unknown" in finding["summary"] for finding in result.report["findings"])
    assert result.start["host_objects"][0]["path"].endswith("python3.5")


def test_a_native_function_is_named(probe):
    program = probe.build("spin.cpp", "app")
    result = probe("run", "--", program)
    needs_native_stacks(result)
    function = profile_of(result)["functions"][0]
    assert function["function"].startswith("build_tables")
    assert function["file"] == str(program)
    assert "build_tables" in result.report["summary"]


def test_without_symbols_the_file_is_named(probe):
    program = probe.build("spin.cpp", "app", "-s")
    result = probe("run", "--", program)
    needs_native_stacks(result)
    function = profile_of(result)["functions"][0]
    assert (function["function"], function["file"]) == ("", str(program))


def test_a_language_s_own_compiler_is_named(probe):
    shutil.copy(KIT / "libgreedy.so", probe.folder / "libjulia-codegen.so.1")
    result = probe("run", "--", *script("call_function.py", "./libjulia-codegen.so.1", "greedy_burn", 600))
    needs_native_stacks(result)
    assert result.finding("runtime-compile")["summary"].startswith("Julia compiled for")
    assert "PrecompileTools" in result.finding("runtime-compile")["remedy"]


def test_no_sampling_says_what_is_missing(probe):
    result = probe("run", "--no-sampling", "--", sys.executable, "-c", "import json")
    assert profile_of(result)["imports"] == []
    assert "--no-sampling" in result.finding("sampling-limited")["remedy"]


def test_garbage_collection_has_its_own_name(probe, python):
    result = probe("run", "--", *script("make_garbage.py", python=python))
    collecting = [cause for cause in profile_of(result)["causes"] if cause["kind"] == "garbage_collection"]
    assert collecting[0]["name"] == f"make_garbage.py:{line_of('make_garbage.py', 'gc.collect()')}"
    assert collecting[0]["time_ms"] > 700
    assert not any(cause["name"].startswith("count") for cause in collecting)
