"""Prints how often the signal in its argument arrives, until half a second after the first time."""

import signal
import sys

wanted = {int(sys.argv[1])}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("waiting", flush=True)
count = 0
while signal.sigtimedwait(wanted, 0.5 if count else 20):
    count += 1
print(count)
