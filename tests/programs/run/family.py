"""Starts descendants that are hard to stop well. Each that may clean up leaves a file NAME.saved."""

import os
import pathlib
import signal
import time


def live(name):
    def clean_up(*_):
        time.sleep(0.3)
        pathlib.Path(name + ".saved").touch()
        os._exit(0)

    signal.signal(signal.SIGTERM, signal.SIG_IGN if name == "deaf" else clean_up)
    os.write(started, b".")
    time.sleep(600)


news, started = os.pipe()
names = ["child", "session", "orphan", "deaf"]
for name in names:
    if os.fork() == 0:
        if name != "child":
            os.setsid()
        if name == "orphan" and os.fork() != 0:
            os._exit(0)
        live(name)
for _ in names:
    os.read(news, 1)
print("all up", flush=True)
time.sleep(600)
