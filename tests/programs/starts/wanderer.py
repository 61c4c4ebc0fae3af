"""Keeps four threads moving among thousands of stacks for as many seconds as given."""

import random
import sys
import threading
import time

end = time.monotonic() + float(sys.argv[1])


def left(depth):
    return descend(depth - 1)


def right(depth):
    return descend(depth - 1)


def descend(depth):
    if depth == 0:
        return time.sleep(random.uniform(0.005, 0.03))
    return random.choice((left, right))(depth)


def wander():
    while time.monotonic() < end:
        descend(random.randrange(4, 12))


for _ in range(3):
    threading.Thread(target=wander).start()
wander()
