"""Runs its arguments from a thread, with none of the environment but what the fake driver needs."""

import os
import subprocess
import sys
import threading

environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "FAKE_CUDA")}
threading.Thread(target=subprocess.run, args=[sys.argv[1:]], kwargs={"env": environment}).start()
