"""Run one exercise, and print how many kernels it had to compile."""

import gc
import sys

from eout.core.context import compile_listeners
from eout.warmup.exercises import EXERCISES

if __name__ == "__main__":
    gc.set_threshold(50_000)  # Compiling makes many objects and little garbage.
    compiled: list[None] = []
    compile_listeners.append(lambda: compiled.append(None))
    EXERCISES[sys.argv[1]]()
    print(len(compiled))
