"""Imports a slow package, and starts two workers by the method in its argument."""

import multiprocessing
import sys

import heavy

if __name__ == "__main__":
    workers = [multiprocessing.get_context(sys.argv[1]).Process(target=heavy.work) for _ in range(2)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
