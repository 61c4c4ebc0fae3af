"""Imports, compiles PTX, launches a kernel and sleeps, on the fake driver. With --parent it starts itself."""

import ctypes
import subprocess
import sys
import time


def start_cuda():
    cuda = ctypes.CDLL("libcuda.so.1")
    context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    cuda.cuModuleLoadData(ctypes.byref(module), b"ptx " * 1000)
    cuda.cuModuleGetFunction(ctypes.byref(kernel), module, b"kernel")
    cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, None, None, None)
    cuda.cuCtxSynchronize()


def settle():
    time.sleep(0.7)


if "--parent" in sys.argv:
    sys.exit(subprocess.call([sys.executable, __file__]))
__import__("heavy")
start_cuda()
settle()
print("Listening", flush=True)
time.sleep(0.2)
