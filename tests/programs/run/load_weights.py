"""Loads the file in its first argument, in the way that its second names.

touch    maps it and reads each page
map      maps it and copies the mapping to the GPU
pinned   reads it into pinned memory and copies that to the GPU
"""

import ctypes
import mmap
import os
import sys
import time

PIECE = 4 << 20
path, way = sys.argv[1:]
gpu = ctypes.c_void_p()
ctypes.CDLL("libcudart.so").cudaMalloc(ctypes.byref(gpu), PIECE)
driver = ctypes.CDLL("libcuda.so.1")
size = os.path.getsize(path)
with open(path, "rb", buffering=0) as file:
    if way == "pinned":
        host = ctypes.c_void_p()
        driver.cuMemHostAlloc(ctypes.byref(host), ctypes.c_size_t(PIECE), 0)
        while file.readinto((ctypes.c_char * PIECE).from_address(host.value)):
            driver.cuMemcpyHtoD_v2(gpu, host, ctypes.c_size_t(PIECE))
    else:
        mapping = mmap.mmap(file.fileno(), size, access=mmap.ACCESS_COPY)
        base = ctypes.addressof(ctypes.c_char.from_buffer(mapping))
        for offset in range(0, size, PIECE):
            if way == "map":
                driver.cuMemcpyHtoD_v2(gpu, ctypes.c_void_p(base + offset), ctypes.c_size_t(PIECE))
            else:
                mapping[offset : offset + PIECE]
    # Reads are sampled, so the file stays open for some more samples.
    time.sleep(0.3)
