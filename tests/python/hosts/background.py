"""Once its code is ready, a session that compiled in the background holds its weights once."""

import sys

import numpy as np

import kiln
from process import footprint

model, weight_bytes = sys.argv[1], int(sys.argv[2])
feed = {"x": np.ones((1, 4096), np.float32)}
reference = kiln.Session(model)
(expected,) = reference.run(None, feed)

before = footprint()["kilobytes"]
session = kiln.Session(model, flags="--async_compilation")
while session.stats()["compiled_signatures"] == 0:
    assert np.array_equal(session.run(None, feed)[0], expected)
assert np.array_equal(session.run(None, feed)[0], expected)
assert (footprint()["kilobytes"] - before) * 1024 < 1.5 * weight_bytes
