"""Starts CUDA, and calls work() in the library that its argument names."""

import ctypes
import sys

ctypes.CDLL("libcudart.so").cudaMalloc(ctypes.byref(ctypes.c_void_p()), 8)
sys.exit(ctypes.CDLL(sys.argv[1]).work())
