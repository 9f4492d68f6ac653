"""Models that are imported again for the values of their inputs."""

import numpy as np
import pytest

import kiln
from text_models import model_bytes

SUM_OVER_AXES = model_bytes("""
    (float[rows, columns] x, int64[1] axes) => (float[n] y) {
        y = ReduceSum <keepdims = 0> (x, axes)
    }""")


def check_sum(session, shape, axis):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    (y,) = session.run(None, {"x": x, "axes": np.array([axis])})
    np.testing.assert_array_equal(y, x.sum(axis))


def test_a_signature_holds_the_axes_and_not_the_sizes():
    session = kiln.Session(SUM_OVER_AXES)
    for shape in [(2, 3), (5, 4)]:
        check_sum(session, shape, 0)
        check_sum(session, shape, 1)
    assert session.stats()["signatures"] == 2


def test_a_bad_value_fails_only_its_own_run():
    session = kiln.Session(SUM_OVER_AXES)
    with pytest.raises(kiln.Error, match="ReduceSum"):
        check_sum(session, (2, 3), 7)
    check_sum(session, (2, 3), 1)
    assert session.stats()["signatures"] == 1


def test_the_file_is_not_needed_after_loading(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(SUM_OVER_AXES)
    session = kiln.Session(path)
    path.unlink()
    check_sum(session, (2, 3), 1)


def test_state_is_refused_by_name():
    with pytest.raises(kiln.Error, match="cannot have states"):
        kiln.Session(SUM_OVER_AXES, state={"x": "y"})
