"""What must hold on any real GPU. Speed and accuracy are shown by scripts/benchmark."""
import importlib.util
import json
import os
import subprocess
import sys

import pytest
from support.harness import KIT, PROGRAM

PROGRAMS = {
    "torch": "import torch; print((torch.ones(9, device='cuda') * 2).sum().item())",
    "jax": "import jax.numpy as j; print((j.ones(9) * 2).sum())",
    "triton": "import torch, triton, triton.language as tl\n@triton.jit\ndef k(p): tl.store(p, 18.0)\n"
    "x = torch.empty(1, device='cuda'); k[(1,)](x); print(x.item())",
}


def test_a_healthy_machine_gets_no_warning(gpu):
    result = gpu("init", "--runs", 2)
    assert (result.status, result.problems) == (0, set()) and not any(phase["skipped"] for phase in result.phases().values())


def test_each_verdict_is_what_the_driver_does(gpu):
    verdicts = gpu("scan", KIT / "matrix", "--exclude", "*.o").verdicts
    happened = {}
    for path in verdicts:
        cache = gpu.folder / os.path.basename(path)
        code = subprocess.check_output([path], env={**os.environ, "CUDA_CACHE_PATH": str(cache)})
        happened[path] = "unsupported" if int(code) else "jit" if list(cache.glob("*/*/*")) else "native"
    assert len(verdicts) == 30 and verdicts == happened


@pytest.mark.parametrize("build", ["old-ptx", "rdc-old-both"])
def test_another_user_hits_a_shared_cache(gpu, build):
    program, cache = KIT / "matrix" / build, {"CUDA_CACHE_PATH": gpu.folder / "cache"}
    if gpu("scan", program).verdicts[str(program)] != "jit" or os.getuid() != 0:
        pytest.skip("this needs root, and a GPU from sm_90 on")
    assert gpu("warm", program, "--check", env=cache).status == 1
    assert gpu("warm", program, "--shared", env=cache).status == 0
    assert {module["state"] for module in gpu("warm", program, env=cache).report["warm"]["modules"]} == {"cached"}
    other = {"env": {**cache, "TMPDIR": None}, "user": 1234, "group": 1234}
    assert gpu.plain("warm", program, "--check", **other).status == 0
    assert gpu.plain("warm", KIT / "matrix/debug", "--check", **other).status == 1
    start = json.loads(gpu.plain("run", "--json", "-", "--", program, **other).out.split("\n", 1)[1])["run"]["starts"][0]
    assert start["cache_hits"] > 0 and not start["compilations"]


def test_an_unused_context_and_its_memory(gpu):
    process = subprocess.Popen([PROGRAM, "run", "--json", gpu.folder / "r.json", "--", KIT / "bare", "idle", "2"])
    used = ""
    while not used.strip() and process.poll() is None:
        used = subprocess.getoutput("sleep 1; nvidia-smi --query-compute-apps=used_memory --format=csv,noheader,nounits")
    process.wait()
    (context,) = json.loads((gpu.folder / "r.json").read_text())["run"]["starts"][0]["contexts"]
    print("context MiB", context["memory_bytes"] >> 20, "NVML", used)
    assert not context["used"] and context["memory_bytes"] >> 20 == pytest.approx(int(used), rel=0.1)


@pytest.mark.parametrize("framework", PROGRAMS)
def test_frameworks_run_unchanged_and_are_explained(gpu, framework):
    if not importlib.util.find_spec(framework):
        pytest.skip(f"{framework} is not installed")
    result = gpu("run", "--cold", "--", sys.executable, gpu.write("app.py", PROGRAMS[framework]))
    attributed = 1 - result.share("unattributed", part="startup_ms") / result.start["first_kernel_ms"]
    print(framework, "attributed", round(attributed, 3))
    assert (result.status, result.out, result.start["blind_spots"]) == (0, "18.0\n", []) and attributed >= 0.95


def test_a_cold_cupy_norm_is_put_down_to_nvrtc(gpu):
    if not importlib.util.find_spec("cupy"):
        pytest.skip("cupy is not installed")
    result = gpu("run", "--cold", "--", sys.executable, "-c", "import cupy; print(cupy.linalg.norm(cupy.ones(9)))")
    print(result.report["summary"])
    assert result.out == "3.0\n" and result.finding("runtime-compile")["subject"] == "NVRTC" and "runtime-compile" in result.problems


def test_every_method_delivers_its_bytes(gpu):
    result = gpu("copy", "--sizes", "1,17,4097,1MiB")
    curves = result.report["copy"]["gpus"][0]["curves"]
    assert result.status == 0 and {"pageable", "pinned", "registered", "mapped"} <= {curve["method"] for curve in curves if len(curve["points"]) == 4}
