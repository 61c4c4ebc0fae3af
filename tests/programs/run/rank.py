"""Works on the GPU of its RANK. With `stray`, it first puts a few bytes on GPU 0."""

import ctypes
import os
import sys

runtime = ctypes.CDLL("libcudart.so")
memory = ctypes.c_void_p()
if "stray" in sys.argv:
    runtime.cudaMalloc(ctypes.byref(memory), 16)
runtime.cudaSetDevice(int(os.environ["RANK"]))
runtime.cudaMalloc(ctypes.byref(memory), 200 << 20)
