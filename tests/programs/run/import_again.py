"""Imports the module `tables` from the working directory again and again, for its argument's CPU seconds."""

import importlib
import os
import sys
import time

sys.path.insert(0, os.getcwd())
end = time.process_time() + float(sys.argv[1])
while time.process_time() < end:
    # Reading the CPU clock lets the scheduler switch tasks, which draws the samples of a shared core to that line.
    next_look = time.monotonic() + 0.1
    while time.monotonic() < next_look:
        importlib.import_module("tables")
        del sys.modules["tables"]
