"""Locks the file in its first argument with flock or lockf, as its second says. With `hold`, it keeps the lock."""

import fcntl
import sys

with open(sys.argv[1], "w") as file:
    print("asking", flush=True)
    getattr(fcntl, sys.argv[2])(file, fcntl.LOCK_EX)
    print("locked", flush=True)
    if "hold" in sys.argv[3:]:
        sys.stdin.read()
