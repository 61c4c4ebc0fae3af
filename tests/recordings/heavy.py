"""A module that takes 0.6 s to import."""

import time

end = time.monotonic() + 0.6
while time.monotonic() < end:
    sum(range(100_000))
