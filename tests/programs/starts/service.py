"""Loads a model after an early kernel, and says when it is ready by its own clock. With `stay`, it then idles."""

import importlib.util
import os
import pathlib
import sys
import time


def import_by_statement(name, package=None):
    name = importlib.util.resolve_name(name, package)
    __import__(name)
    return sys.modules[name]


# -X importtime does not see import_module, through which transformers loads most of itself.
if "importtime" in sys._xoptions:
    importlib.import_module = import_by_statement

import torch  # noqa: E402
import transformers  # noqa: E402


def milliseconds_alive():
    start_ticks = int(pathlib.Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19])
    return 1000 * (time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK"))


torch.ones(1, device="cuda").item()
model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype=torch.bfloat16).to("cuda")
model.generate(torch.ones(1, 8, dtype=torch.long, device="cuda"), max_new_tokens=4, pad_token_id=0)
print("ready", milliseconds_alive(), flush=True)
if "stay" in sys.argv:
    time.sleep(600)
os._exit(0)
