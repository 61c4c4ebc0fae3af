"""Retargeted files on a real GPU. Speeds are shown by `scripts/benchmark retarget.cupy retarget.cublas`.

NEWER_NVCC names an nvcc of the driver's major release whose PTX is too new for it. See also support/old_cuda.py.
"""

import os
import pathlib
import shutil

import pytest

from support.harness import KIT, ROOT
from support.hosts import SOURCES, output_of
from support.old_cuda import (
    CUBLAS,
    CUPY_PYTHON,
    OLD_CUDA,
    copy_cupy,
    first_malloc,
    jit_gemm,
    local_arch,
    retargeted_gemm,
)

PTX_TOO_NEW = 222
OLD_PTX = ["-gencode", "arch=compute_75,code=compute_75"]


def error_code(gpu, program, jit=False):
    return int(output_of(program, env=gpu.environment(env={} if jit else {"CUDA_DISABLE_PTX_JIT": 1})))


def test_every_jit_build_of_the_matrix_runs_without_jit(gpu):
    arch = local_arch(gpu)
    verdicts = gpu("scan", KIT / "matrix", "--exclude", "*.o", "--arch", arch).verdicts
    programs = [pathlib.Path(path) for path, verdict in verdicts.items() if verdict == "jit"]
    programs = [program for program in programs if not program.name.startswith("future-isa")]
    assert gpu("retarget", *programs, "--arch", arch, "--output", "out").status == 0
    assert 0 not in [error_code(gpu, program) for program in programs]
    codes = {program.name: error_code(gpu, gpu.folder / "out" / program.name) for program in programs}
    assert set(codes.values()) == {0}, codes


def test_a_device_link_of_two_files_with_a_static_runtime(gpu):
    nvcc = shutil.which("nvcc", path=os.environ["PATH"] + ":/usr/local/cuda/bin") or pytest.skip("there is no nvcc")
    program = gpu.folder / "linked"
    targets = ["-rdc=true", "-gencode", "arch=compute_75,code=[sm_75,compute_75]"]
    output_of(nvcc, *targets, SOURCES / "caller.cu", SOURCES / "callee.cu", "-o", program)
    assert gpu("retarget", program, "--arch", local_arch(gpu), "--in-place").status == 0
    output_of("strip", program)
    assert error_code(gpu, program) == 0


@pytest.mark.skipif("NEWER_NVCC" not in os.environ, reason="NEWER_NVCC is not set")
def test_ptx_that_is_too_new_for_the_driver(gpu):
    nvcc, program = pathlib.Path(os.environ["NEWER_NVCC"]), gpu.folder / "new"
    output_of(nvcc, *OLD_PTX, f"-L{nvcc.parent.parent}/lib", ROOT / "tests/matrix/kernel.cu", "-o", program)
    assert error_code(gpu, program, jit=True) == PTX_TOO_NEW
    words = ["--arch", local_arch(gpu), "--in-place", "--ptxas", nvcc.with_name("ptxas")]
    assert gpu("retarget", program, *words).status == 0
    assert error_code(gpu, program) == 0


@pytest.mark.skipif(not OLD_CUDA, reason="OLD_CUDA is not set")
def test_a_gemm_is_bit_identical_to_the_jits(gpu):
    assert gpu("retarget", *CUBLAS, "--arch", local_arch(gpu), "--output", "out").status == 0
    assert gpu("warm", *CUBLAS, "--gpu", 0).status == 0
    native, compiled = retargeted_gemm(gpu, gpu.folder / "out"), jit_gemm(gpu)
    assert [result["hash"] for result in native.values()] == [result["hash"] for result in compiled.values()]


@pytest.mark.skipif(not (OLD_CUDA and CUPY_PYTHON), reason="OLD_CUDA or CUPY_PYTHON is not set")
def test_cupy_8_compiles_nothing_in_its_first_malloc(gpu):
    """A CuPy that was retargeted on another machine is left as it is, and needs no ptxas here."""
    assert gpu("retarget", *copy_cupy(gpu), "--arch", local_arch(gpu), "--in-place").status == 0
    result = first_malloc(gpu)
    print("first malloc, seconds:", result["seconds"])
    assert (result["compiled"], result["sorts"], result["sums"]) == (0, True, True)
