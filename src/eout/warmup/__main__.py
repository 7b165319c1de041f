"""Run one exercise, and print how many kernels it had to compile."""

import gc
import os
import sys

from numba.core.event import install_recorder

from eout.warmup.exercises import EXERCISES

if __name__ == "__main__":
    gc.set_threshold(50_000)  # Compiling makes many objects and little garbage.
    os.environ["OMP_NUM_THREADS"] = "1"  # The other cores have exercises of their own.
    with install_recorder("numba:compile") as recorder:
        EXERCISES[sys.argv[1]]()
    compiled = [event.data["dispatcher"].py_func for _, event in recorder.buffer if event.is_end]
    print(sum(function.__module__.startswith("eout.") for function in compiled))
