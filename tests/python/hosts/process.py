"""What the programs in this folder, which play Kiln's host, can see of their own process."""

import os
from pathlib import Path

import numpy as np

# Large enough that a run uses every thread that it may.
SOFTMAX = b"""
    %x = input f32[rows,512]
    %e = exp %x
    %sum = reduce %e combiner=add axes=[1]
    %y = div %e, %sum
    return %y"""
FEED = {"x": np.zeros((512, 512), np.float32)}


def run_softmax(session):
    assert np.all(session.run(None, FEED)[0] == 1 / 512)


def status(task="/proc/self"):
    lines = Path(task, "status").read_text().splitlines()
    return {name: value.strip() for name, value in (line.split(":", 1) for line in lines)}


def tasks():
    return set(Path("/proc/self/task").iterdir())


def workers():
    return {task for task in tasks() if status(task)["Name"] == "kiln"}


def footprint():
    return {
        "kilobytes": int(status()["VmRSS"].split()[0]),
        "mappings": len(Path("/proc/self/maps").read_text().splitlines()),
        "files": len(os.listdir("/proc/self/fd")),
        "threads": len(tasks()),
    }
