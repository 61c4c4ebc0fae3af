"""Runs SGEMM and DGEMM with the cuBLAS 10.2 that the loader finds, and prints each one's hash and time as JSON."""

import array
import ctypes
import hashlib
import json
import random
import statistics
import time
from ctypes import byref, c_size_t, c_void_p

SIZE = 2048
TO_DEVICE, TO_HOST = 1, 2
runtime = ctypes.CDLL("libcudart.so.10.2")
cublas = ctypes.CDLL("libcublas.so.10")


def call(function, *arguments):
    status = function(*arguments)
    if status != 0:
        raise SystemExit(f"{function.__name__} failed with {status}")


def random_matrix(typecode, seed):
    chance = random.Random(seed)
    # One value more than a column holds, so that the columns differ.
    pattern = array.array(typecode, (chance.uniform(-1, 1) for _ in range(SIZE + 1)))
    values = (pattern * SIZE)[: SIZE * SIZE].tobytes()
    pointer = c_void_p()
    call(runtime.cudaMalloc, byref(pointer), c_size_t(len(values)))
    call(runtime.cudaMemcpy, pointer, values, c_size_t(len(values)), TO_DEVICE)
    return pointer


def measure(handle, gemm, number):
    a, b, c = (random_matrix(number._type_, seed) for seed in range(3))
    times = []
    for _ in range(200):
        begun = time.perf_counter()
        call(gemm, handle, 0, 0, SIZE, SIZE, SIZE, byref(number(1)), a, SIZE, b, SIZE, byref(number(0)), c, SIZE)
        call(runtime.cudaDeviceSynchronize)
        times.append(time.perf_counter() - begun)
    product = ctypes.create_string_buffer(SIZE * SIZE * ctypes.sizeof(number))
    call(runtime.cudaMemcpy, product, c, c_size_t(len(product)), TO_HOST)
    return {"hash": hashlib.sha256(product.raw).hexdigest(), "ms": statistics.median(times) * 1000}


handle = c_void_p()
call(cublas.cublasCreate_v2, byref(handle))
kinds = {"sgemm": (cublas.cublasSgemm_v2, ctypes.c_float), "dgemm": (cublas.cublasDgemm_v2, ctypes.c_double)}
print(json.dumps({name: measure(handle, *kind) for name, kind in kinds.items()}))
