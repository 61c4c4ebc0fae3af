"""Reads a key through its standard error, as `more` does."""

import os
import tty

tty.setcbreak(2)
os.write(1, b"more?")
os.write(1, b"got " + os.read(2, 1) + b"\n")
