"""A warm process forks during compilations. Each child gets compiled code and its own workers."""

import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np

import kiln
from process import SOFTMAX, run_softmax, workers

CHILD_SECONDS = 30
FORK_COUNT = 5


def in_a_child(work):
    if os.fork() == 0:
        signal.alarm(CHILD_SECONDS)
        try:
            work()
        except BaseException as error:
            sys.excepthook(type(error), error, error.__traceback__)
            os._exit(1)
        os._exit(0)
    assert os.wait()[1] == 0


def ticks_of(task):
    user_time, system_time = Path(task, "stat").read_text().split()[13:15]
    return int(user_time) + int(system_time)


def work_on_two_threads(session):
    """Workers do not spin here, so one gathers time only by running tasks."""
    assert not workers()
    fallbacks = session.stats()["fallbacks"]
    run_softmax(session)
    (worker,) = workers()
    while ticks_of(worker) < 2:
        run_softmax(session)
    assert session.stats()["fallbacks"] == fallbacks


def variant(number):
    """A model that no other shares a kernel with."""
    return SOFTMAX.replace(b"rows", b"%d" % number)


def use_onednn(side):
    """Its cache of primitives serves the whole process."""
    model = b"%x = input f32[n,n]; %y = dot %x, %x dtype=f32; return %y"
    session = kiln.Session(model, flags="--contractions=onednn")
    assert np.all(session.run(None, {"x": np.ones((side, side), np.float32)})[0] == side)


def use_everything(*sessions):
    work_on_two_threads(sessions[0])
    for session in [*sessions, kiln.Session(SOFTMAX.replace(b"exp", b"cos"))]:
        run_softmax(session)
    use_onednn(3)


def compile_and_run_until(stop):
    number = 1000
    while not stop.is_set():
        number += 1
        kiln.Session(variant(number), threads=2)
        use_onednn(number % 100 + 1)
        run_softmax(kiln.Session(SOFTMAX, threads=2))


def main():
    warm = kiln.Session(SOFTMAX, threads=2)
    run_softmax(warm)
    assert workers()
    flags = "--async_compilation --spin_microseconds=0"
    compiling = kiln.Session(variant(512), threads=2, flags=flags)
    in_a_child(lambda: use_everything(compiling, warm))

    stop = threading.Event()
    other = threading.Thread(target=compile_and_run_until, args=[stop], daemon=True)
    other.start()
    for _ in range(FORK_COUNT):
        in_a_child(lambda: use_everything(compiling, warm))
    stop.set()
    other.join()
    run_softmax(warm)


main()
