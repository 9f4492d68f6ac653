"""Loads and runs a model in children that have ever more address space to spare, until one can.

Each must succeed or get an error, also when it is LLVM or oneDNN that would run short.
"""

import os
import resource
import sys
from pathlib import Path

import numpy as np

import kiln

REFUSED = 3
STEP_BYTES = 1 << 17
MODEL = Path(sys.argv[1]).read_bytes()
FEED = {"x": np.ones((1, 8, 8, 4), np.float32)}


def live_with(spare_bytes):
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + spare_bytes, resource.RLIM_INFINITY))
    try:
        kiln.Session(MODEL, threads=1, flags=sys.argv[2]).run(None, FEED)
    except (kiln.Error, MemoryError) as error:
        return REFUSED if "memory" in repr(error).lower() or "allocate" in str(error) else 1
    return 0


spare_bytes, outcome = 0, REFUSED
while outcome == REFUSED:
    if os.fork() == 0:
        os._exit(live_with(spare_bytes))
    outcome = os.waitstatus_to_exitcode(os.wait()[1])
    spare_bytes += max(STEP_BYTES, spare_bytes // 8)
assert outcome == 0, f"ended with {outcome} near {spare_bytes} spare bytes"
