"""Replays what TensorFlow computed for the models that tests/tensorflow/export.py writes.

Set KILN_TENSORFLOW_MODELS to the folder that it wrote, and run pytest with `-m large`.
"""

import json
import os
from pathlib import Path

import numpy as np
import pytest

import kiln

ROOTS = os.environ.get("KILN_TENSORFLOW_MODELS", "").split(os.pathsep)
RECORDINGS = [path for root in ROOTS if root for path in sorted(Path(root).glob("*/calls.json"))]


def assert_close(actual, expected, name):
    if expected.dtype.kind == "U":
        expected = expected.astype(object)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if expected.dtype.kind != "f":
        np.testing.assert_array_equal(actual, expected, name)
        return
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-4 * largest, err_msg=name)


@pytest.mark.large
@pytest.mark.parametrize(
    "flags", ["--auto_jit=-1", "--enable_lazy_compilation=false"], ids=["op_by_op", "compiled"]
)
@pytest.mark.parametrize("recording", RECORDINGS, ids=lambda path: path.parent.name)
def test_replay(recording, flags):
    folder = recording.parent
    calls = json.loads(recording.read_text())
    (model,) = folder.glob("model*")
    session = kiln.Session(model, flags=flags, outputs=calls[0].get("fetch"))
    for call in calls:
        expected = dict(np.load(folder / call["expected"]))
        feed = dict(np.load(folder / call["inputs"]))
        results = session.run(list(expected), feed, signature=call.get("signature"))
        for name, actual in zip(expected, results):
            assert_close(actual, expected[name], name)
