"""Creating, running and destroying sessions leaves the process the same size.

Usage: cycles.py CYCLES DISTINCT_MODELS FLAGS
"""

import sys

import numpy as np

import kiln
from process import footprint

# A page that stayed behind from each of 300 cycles would pass this, as would 64 bytes from 10,000.
MOST_GROWTH = {"kilobytes": 512, "mappings": 8, "files": 0, "threads": 0}
MODEL = b"%%x = input f32[8]; %%k = constant f32[]{%d}; %%y = add %%x, %%k; return %%y"
FEED = {"x": np.ones(8, np.float32)}


def cycle(number, flags):
    session = kiln.Session(MODEL % number, threads=2, flags=flags)
    assert session.run(None, FEED)[0][0] == 1 + number
    stats = session.stats()
    # Code that had outlived its session would be found in the process.
    assert stats["compilations"] + stats["cache_loads"] == stats["kernels"] > 0


def main(cycle_count, model_count, flags):
    warm_up_count = min(cycle_count // 2, 1000)
    for index in range(warm_up_count):
        cycle(1 + index % model_count, flags)
    before = footprint()
    for index in range(warm_up_count, warm_up_count + cycle_count):
        cycle(1 + index % model_count, flags)
    growth = {name: size - before[name] for name, size in footprint().items()}
    print(growth)
    assert all(growth[name] <= most for name, most in MOST_GROWTH.items())


main(int(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
