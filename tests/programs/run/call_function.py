"""call_function.py LIBRARY FUNCTION NUMBER"""

import ctypes
import os
import sys

library, function, number = sys.argv[1:]
ctypes.CDLL("libcudart.so", os.RTLD_GLOBAL)
getattr(ctypes.CDLL(library), function)(int(number))
