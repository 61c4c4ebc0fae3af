"""Calls a constructor until the interpreter has specialised the call, and then sleeps in it."""

import time


class Layer:
    def __init__(self, seconds):
        time.sleep(seconds)


def build():
    for seconds in [0] * 200 + [1]:
        Layer(seconds)


build()
