"""However many sessions and callers there are, the largest thread count sets the pool's size.

The pool never has more threads than there are cores.
"""

from concurrent.futures import ThreadPoolExecutor

import kiln
from process import SOFTMAX, run_softmax, tasks, workers

before = tasks()
sessions = [kiln.Session(SOFTMAX, threads=1 + index % 3) for index in range(12)]
for session in sessions:
    run_softmax(session)
pool = workers()
cores = kiln.Session(SOFTMAX).stats()["threads"]
assert len(pool) == min(3, cores) - 1 and tasks() - before == pool

with ThreadPoolExecutor(4) as callers:
    list(callers.map(run_softmax, sessions * 4))
del sessions, session
run_softmax(kiln.Session(SOFTMAX, threads=3))
assert workers() == pool

for flags in ("", "--replicas=64"):
    run_softmax(kiln.Session(SOFTMAX, threads=4 * cores, flags=flags))
    assert len(workers()) < cores
