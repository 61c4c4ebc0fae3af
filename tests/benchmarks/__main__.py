import importlib
import os
import pathlib
import shutil
import sys
import tempfile

from support.harness import Probe

for name in sys.argv[1:] or sys.exit("name a function in tests/benchmarks, such as host.fleet or gpu.init"):
    group, function = name.split(".")
    print(f"== {name}")
    with tempfile.TemporaryDirectory() as folder:
        try:
            getattr(importlib.import_module(f"benchmarks.{group}"), function)(Probe(pathlib.Path(folder), real=True))
        finally:
            for report in pathlib.Path(folder).glob("*.json") if "KEEP" in os.environ else []:
                shutil.copy(report, os.environ["KEEP"])
