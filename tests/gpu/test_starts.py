"""What `run` must name in real frameworks' starts. How close its times are is shown by scripts/benchmark."""

import importlib.util
import subprocess
import sys

import pytest

from support import starts


def need(package):
    if not importlib.util.find_spec(package):
        pytest.skip(f"{package} is not installed")


def test_a_service_is_followed_past_its_first_kernel(gpu):
    need("transformers")
    model, parameters = starts.make_model(gpu)
    result = starts.run_service(gpu, model)
    profile = starts.profile_of(result)
    weights = [file for file in profile["data_files"] if file["weights"]]
    assert result.start["first_kernel_ms"] < result.start["ready_ms"]
    assert [file["gpu_bytes"] for file in weights] == [2 * parameters]
    assert {"torch", "transformers"} <= {one["package"] for one in profile["imports"]}
    assert "service.py" in profile["first_cuda_site"]
    assert starts.named_share(result) >= 0.9
    assert not gpu.processes()


@pytest.mark.parametrize("framework, cache", [("torch", "Inductor"), ("jax", "JAX")])
def test_a_cache_is_missed_and_then_hit(gpu, framework, cache):
    need(framework)
    result = starts.run_cold_and_warm(gpu, framework)
    assert [starts.cache_outcomes(result, start)[cache] for start in (0, 1)] == ["miss", "hit"]
    assert starts.named_share(result) >= 0.9


@pytest.mark.parametrize(
    "package, program, speed_up", [("torch", "compile_torch.py", 2), ("jax", "transformer_jax.py", 3)]
)
def test_the_lines_of_what_if_keep_their_promise(gpu, package, program, speed_up):
    need(package)
    # An empty prefix hides whatever bytecode is installed.
    env = {"PYTHONPYCACHEPREFIX": gpu.folder / "none", "PYTHONDONTWRITEBYTECODE": 1} if package == "torch" else {}
    command = [sys.executable, starts.PROGRAMS / program]
    result = gpu("run", "--what-if", "--time-limit", "8m", "--until", "^compiled", "--", *command, env=env)
    print(result.err)
    best = result.report["run"]["what_if"]["best"]
    assert not list(gpu.home.iterdir())
    assert best["time"]["before_ms"] >= speed_up * best["time"]["after_ms"]
    by_hand = starts.time_with_lines(gpu, starts.printed_shell_lines(result.err), command, "compiled", env)
    print("promised ms", best["time"], "by hand", by_hand)
    assert by_hand == pytest.approx(best["time"]["after_ms"], rel=0.2)


def test_the_rank_that_sleeps_is_named(gpu):
    need("torch")
    result = starts.run_ranks(gpu)
    assert "rank 2" in result.finding("late-rank")["summary"]
    assert starts.named_share(result) >= 0.9


def test_a_cuda_graph_and_a_green_context_are_work(gpu):
    need("torch")
    code = """
import torch
batch = torch.ones(9, device="cuda")
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    for _ in range(20000):
        batch += 1
green = torch.cuda.GreenContext.create(num_sms=16, device_id=0)
green.set_context()
print((batch * 2).sum().item())
"""
    result = gpu("run", "--", sys.executable, "-c", code)
    assert result.status == 0, result.err
    assert starts.time_in(result, group="CUDA graphs") > 0
    assert "stray-context" not in result.codes


def test_a_process_that_is_compiling_ptx_now_is_explained(gpu):
    steps = "".join(f"fma.rn.f32 %f, %f, %f, {step}.0; sin.approx.f32 %f, %f;\n" for step in range(400))
    kernels = "".join(
        f".visible .entry k{number}(.param .u64 p) {{ .reg .f32 %f; .reg .u64 %p; ld.param.u64 %p, [p];"
        f"ld.global.f32 %f, [%p];\n{steps} st.global.f32 [%p], %f; ret; }}\n"
        for number in range(1000)
    )
    gpu.write("slow.ptx", ".version 7.0\n.target sm_70\n.address_size 64\n" + kernels)
    code = """
import ctypes
cuda, context, module = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
print(flush=True)
cuda.cuModuleLoad(ctypes.byref(module), b"slow.ptx")
"""
    options = {"cwd": gpu.folder, "env": gpu.environment(), "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **options) as process:
        process.stdout.readline()
        result = gpu("run", "--pid", process.pid, "--until", "2s")
        process.kill()
    print(result.report["summary"])
    assert starts.time_in(result, kind="ptx_jit") > starts.time_in(result) / 2
    assert "ptx-jit" in result.codes


def test_nccl_set_up_has_its_own_line(gpu):
    need("torch")
    code = """
import torch, torch.distributed as dist
dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(9, device="cuda"))
dist.destroy_process_group()
"""
    result = gpu("run", "--", sys.executable, "-c", code)
    print(result.err)
    assert result.status == 0
    assert starts.time_in(result, kind="nccl") > 0
    assert "no-kernel-image" not in result.codes
