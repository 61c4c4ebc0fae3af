"""slow_mount.py DIRECTORY DELAY COMMAND...

Runs the command while DIRECTORY is a FUSE mount, in which every name is a file of zeros whose reads take DELAY
seconds each. Start it in a mount namespace of its own. It ends with status 77 if it may not mount.
"""

import contextlib
import ctypes
import errno
import os
import stat
import struct
import subprocess
import sys
import threading
import time

# From linux/fuse.h.
LOOKUP, FORGET, GETATTR, OPEN, READ, INIT, INTERRUPT, BATCH_FORGET = 1, 2, 3, 14, 15, 26, 36, 42
REQUEST = struct.Struct("IIQQ16x")
ANSWER = struct.Struct("IiQ")
ROOT_NODE, FILE_NODE = 1, 2
FILE_SIZE = 32 << 20
READ_AHEAD = 128 << 10
VALID_SECONDS = 600


def attributes(node):
    mode = stat.S_IFDIR if node == ROOT_NODE else stat.S_IFREG
    return struct.pack("QQ44xII20x", node, FILE_SIZE, mode | 0o555, 1)


def answer(operation, node, body):
    if operation == INIT:
        return struct.pack("III8xI", 7, 22, READ_AHEAD, 4096)
    if operation == LOOKUP:
        return struct.pack("QQQQ8x", FILE_NODE, 0, VALID_SECONDS, VALID_SECONDS) + attributes(FILE_NODE)
    if operation == GETATTR:
        return struct.pack("Q8x", VALID_SECONDS) + attributes(node)
    if operation == OPEN:
        return bytes(16)
    if operation == READ:
        time.sleep(float(delay))
        (size,) = struct.unpack_from("16xI", body)
        return bytes(size)
    return None


def serve():
    while True:
        request = os.read(device, 1 << 20)
        _, operation, unique, node = REQUEST.unpack_from(request)
        if operation in (FORGET, BATCH_FORGET, INTERRUPT):
            continue
        body = answer(operation, node, request[REQUEST.size :])
        error = -errno.ENOSYS if body is None else 0
        body = body or b""
        with contextlib.suppress(FileNotFoundError):  # The request was withdrawn.
            os.write(device, ANSWER.pack(ANSWER.size + len(body), error, unique) + body)


directory, delay, *command = sys.argv[1:]
try:
    device = os.open("/dev/fuse", os.O_RDWR)
except OSError:
    sys.exit(77)
options = f"fd={device},rootmode={stat.S_IFDIR:o},user_id={os.getuid()},group_id={os.getgid()}"
if ctypes.CDLL(None).mount(b"slow", directory.encode(), b"fuse.sshfs", ctypes.c_ulong(0), options.encode()) != 0:
    sys.exit(77)
threading.Thread(target=serve, daemon=True).start()
os._exit(subprocess.call(command))
