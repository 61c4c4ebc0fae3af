"""Inference servers in their own terms: real starts of vLLM and cuDNN replayed, and the printed lines at work."""

import gzip
import os
import pathlib
import subprocess
import sys

import pytest

from support.harness import ROOT, script
from support.starts import cache_outcomes, exported_by, profile_of, stage_seconds, time_in

# What vLLM's log gave for those starts, in seconds.
LOGGED = {"torch.compile": 12.7, "Dynamo": 3.4, "memory profiling": 2, "warm capture": 3.4}


EXECUTOR = """
import multiprocessing, os, time
from vllm.v1.worker.gpu_worker import capture_model

class WorkerProc:
    def __init__(self, vllm_config, local_rank, rank):
        for _ in range(5):
            capture_model()

    @staticmethod
    def worker_main(**kwargs):
        WorkerProc(**kwargs)

def start_workers():
    context = multiprocessing.get_context(os.environ.get("VLLM_WORKER_MULTIPROC_METHOD", "spawn"))
    ranks = [{"vllm_config": None, "local_rank": rank, "rank": rank} for rank in range(2)]
    workers = [context.Process(target=WorkerProc.worker_main, kwargs=rank) for rank in ranks]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
"""
LAUNCHER = """
import ctypes, sys
from vllm.v1.executor.multiproc_executor import start_workers
if __name__ == "__main__":
    if "--use-cuda" in sys.argv:
        ctypes.CDLL("libcuda.so.1").cuInit(0)
    start_workers()
"""


def replay(probe, name):
    probe.write("start.rec", gzip.decompress((ROOT / f"tests/recordings/servers/{name}.json.gz").read_bytes()))
    return probe("run", "--replay", "start.rec", save=f"{name}.json")


def test_vllm_cold_and_warm(probe):
    cold, warm = replay(probe, "vllm-cold"), replay(probe, "vllm-warm")
    measured = {
        "torch.compile": stage_seconds(cold, "torch.compile"),
        "Dynamo": time_in(cold, name="Dynamo") / 1000,
        "memory profiling": stage_seconds(cold, "memory profiling"),
        "warm capture": stage_seconds(warm, "CUDA graph capture"),
    }
    assert measured == pytest.approx(LOGGED, rel=0.15)
    assert {"model registry", "EngineCore"} <= {lane["name"] for lane in profile_of(cold)["lanes"]}
    for result in (cold, warm):
        assert time_in(result, kind="function") < 0.1 * time_in(result)

    assert cache_outcomes(cold) == {"vLLM": "miss", "Triton": "miss"}
    # vLLM rewrote 12 of its files.
    assert cache_outcomes(warm) == {"vLLM": "hit", "Triton": "hit"}
    not_caches = {"VLLM_WORKER_MULTIPROC_METHOD"}
    assert exported_by(cold).keys() == {"VLLM_CACHE_ROOT", "TRITON_CACHE_DIR"} | not_caches
    assert exported_by(warm).keys() == not_caches

    gone = probe("diff", "vllm-cold.json", "vllm-warm.json").report["summary"]
    assert 'The subprocess "model registry", which took 17.5 s, has gone.' in gone
    assert "VLLM_CACHE_ROOT" in gone.partition("The setup differs in")[2]
    assert '"model registry" is new' in probe("diff", "vllm-warm.json", "vllm-cold.json").report["summary"]
    assert "subprocess" not in probe("diff", "vllm-cold.json", "vllm-cold.json").report["summary"]


def test_diff_names_the_remedies_that_one_start_had(probe):
    def changes(before, after):
        return {
            one["name"]: (one["before"], one["after"]) for one in probe("diff", before, after).report["diff"]["setup"]
        }

    lines = {"TRITON_CACHE_DIR": probe.home / "triton", "VLLM_WORKER_MULTIPROC_METHOD": "fork"}
    others = {"TMPDIR": probe.folder, "VLLM_API_KEY": "secret"}
    # The private caches of --cold have other paths each time.
    probe("run", "--cold", "--", "true", save="without")
    probe("run", "--cold", "--", "true", env=lines | others, save="with")
    assert changes("without", "with") == {
        "TRITON_CACHE_DIR": (None, "~/triton"),
        "VLLM_WORKER_MULTIPROC_METHOD": (None, "fork"),
    }
    older = ROOT / "tests/reports/1.2/run-died.json"
    assert not lines.keys() & (changes(older, "with") | changes("with", older)).keys()


def test_vllm_with_the_lines_and_another_home(probe):
    """The lines of --what-if were in force, but each start that had filled the cache had a HOME of its own."""
    result = replay(probe, "vllm-other-home")
    assert cache_outcomes(result) == {"vLLM": "miss", "Triton": "hit"}
    assert "the path of HOME" in " ".join(result.finding("framework-cache")["evidence"])
    assert not exported_by(result)
    assert not {"no-bytecode", "repeated-imports"} & result.codes


def test_workers_have_ranks_and_are_forked_only_before_cuda_starts(probe):
    probe.write("site-packages/vllm/__init__.py", "import time\ntime.sleep(1)\n")
    probe.write(
        "site-packages/vllm/v1/worker/gpu_worker.py", "import time\ndef capture_model():\n    time.sleep(0.5)\n"
    )
    probe.write("site-packages/vllm/v1/executor/multiproc_executor.py", EXECUTOR)
    probe.write("serve.py", LAUNCHER)

    def start(*arguments, **env):
        env["PYTHONPATH"] = probe.folder / "site-packages"
        result = probe("run", "--", sys.executable, "serve.py", *arguments, env=env)
        assert {"Worker rank 0", "Worker rank 1"} <= {lane["name"] for lane in profile_of(result)["lanes"]}
        return result

    advice = exported_by(start())
    assert advice == {"VLLM_WORKER_MULTIPROC_METHOD": "fork"}
    assert not exported_by(start(**advice))
    unsafe = start("--use-cuda")
    assert not exported_by(unsafe)
    assert "the parent used CUDA" in unsafe.finding("repeated-imports")["remedy"]


def test_the_drivers_cache_keeps_what_cudnn_compiles(probe):
    result = replay(probe, "cudnn-benchmark")
    assert time_in(result, group="cuDNN autotuning") == pytest.approx(19100, rel=0.02)
    assert exported_by(result) == {"CUDA_CACHE_PATH": "/cache/cuda"}


def test_a_cache_is_found_where_xdg_cache_home_puts_it(probe):
    probe.write("site-packages/warp/build.py", "import time\ndef build_cuda():\n    time.sleep(1)\n")
    probe.write("xdg/warp/kernel", "")
    env = {"PYTHONPATH": probe.folder / "site-packages", "XDG_CACHE_HOME": probe.folder / "xdg"}
    result = probe(
        "run", "--no-redact", "--", sys.executable, "-c", "from warp import build; build.build_cuda()", env=env
    )
    (cache,) = profile_of(result)["caches"]
    assert (cache["directory"], cache["placed"]) == (str(probe.folder / "xdg/warp"), False)


def test_the_line_for_bytecode_reaches_every_folder_that_python_imports_from(probe):
    probe.write("tables.py", "".join(f"def f{number}(x):\n    return x + {number}\n" for number in range(3000)))
    result = probe("run", "--", *script("import_again.py", 1.5), env={"PYTHONDONTWRITEBYTECODE": 1})
    (line,) = result.finding("no-bytecode")["commands"]
    # This Python has no other folders, so that the line leaves the machine's own alone.
    probe.write("site/sitecustomize.py", "import sys\nif sys.argv == ['-c']:\n    sys.path[2:] = []\n")
    (probe.folder / "bin").mkdir()
    os.symlink(sys.executable, probe.folder / "bin/python")
    probe.write("site/package/module.py", "")
    env = {"PATH": probe.folder / "bin", "PYTHONPATH": probe.folder / "site", "PYTHONDONTWRITEBYTECODE": 1}
    subprocess.run(["/bin/sh", "-ec", line], env=probe.environment(env=env), cwd=probe.folder, check=True)
    assert list(pathlib.Path(probe.folder, "site/package/__pycache__").glob("module.*.pyc"))
