"""However many sessions and callers there are, the largest thread count sets the pool's size."""

from concurrent.futures import ThreadPoolExecutor

import kiln
from process import SOFTMAX, run_softmax, tasks, workers

before = tasks()
sessions = [kiln.Session(SOFTMAX, threads=1 + index % 3) for index in range(12)]
for session in sessions:
    run_softmax(session)
pool = workers()
assert len(pool) == 2 and tasks() - before == pool

with ThreadPoolExecutor(4) as callers:
    list(callers.map(run_softmax, sessions * 4))
del sessions, session
run_softmax(kiln.Session(SOFTMAX, threads=3))
assert workers() == pool
