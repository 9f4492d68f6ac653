"""Small runs give back what huge ones took, wherever that is held."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnxruntime

import kiln
import kiln.onnxruntime
from process import footprint

WIDTH, HUGE_ROWS, SMALL_RUNS, MARGIN_KILOBYTES = 256, 1 << 16, 600, 24 << 10
model, host, flags = sys.argv[1:]

if host == "provider":
    kiln.onnxruntime.register()
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = False  # It would keep ONNX Runtime's own buffers.
    session = onnxruntime.InferenceSession(model, options, [kiln.onnxruntime.PROVIDER])
else:
    session = kiln.Session(Path(model), threads=2, flags=flags)


def run(*rows):
    (y,) = session.run(None, {"x": np.ones((*rows, WIDTH), np.float32)})
    assert np.all(y[..., -1] == WIDTH * (WIDTH + 1) / 2)


def run_small():
    for _ in range(SMALL_RUNS):
        run(1)


run_small()
before = footprint()["kilobytes"]
huge_shape = (1, HUGE_ROWS) if host == "any rank" else (HUGE_ROWS,)
with ThreadPoolExecutor(2) as callers:
    list(callers.map(lambda _: run(*huge_shape), range(2)))
assert footprint()["kilobytes"] > before + 2 * MARGIN_KILOBYTES
run_small()
assert footprint()["kilobytes"] < before + MARGIN_KILOBYTES
