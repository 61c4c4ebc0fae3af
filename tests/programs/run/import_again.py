"""Imports the module `tables` from the working directory again and again, for the seconds in its argument."""

import importlib
import os
import sys
import time

sys.path.insert(0, os.getcwd())
end = time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    importlib.import_module("tables")
    del sys.modules["tables"]
