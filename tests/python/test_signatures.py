"""Models that are imported again for the values of their inputs."""

import numpy as np
import pytest

import kiln
from text_models import make_model, model_bytes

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
    path.write_bytes(b"")
    check_sum(session, (2, 3), 1)


# The state comes first, and `axes` defers the import.
GROWING = model_bytes(
    """
    (float[batch, old] past, float[batch, new] x, int64[1] axes)
        => (float[batch, all] present, float[n] y) {
        scaled = Mul(x, scale)
        present = Concat <axis = 1> (past, scaled)
        y = ReduceSum <keepdims = 0> (present, axes)
    }""",
    scale=np.array([2], np.float32),
)


@pytest.mark.parametrize("flags", ["", "--auto_jit=-1", "--enable_lazy_compilation=false"])
def test_signatures_share_states_and_mutable_weights(flags):
    session = kiln.Session(GROWING, flags=flags, state={"past": "present"}, mutable=["scale"])
    assert [port.name for port in session.get_inputs()] == ["x", "axes"]
    assert [port.name for port in session.get_outputs()] == ["y"]
    x = np.arange(6, dtype=np.float32).reshape(3, 2)
    expected = np.empty((3, 0), np.float32)
    for axis, scale in [(0, 2), (1, 3), (1, 4), (0, 5)]:
        expected = np.concatenate([expected, x * scale], axis=1)
        (y,) = session.run(None, {"x": x, "axes": np.array([axis])})
        np.testing.assert_array_equal(y, expected.sum(axis))
        session.assign({"scale": np.array([scale + 1], np.float32)})
    np.testing.assert_array_equal(session.clone().variables()["past"], expected)
    session.reset()
    (y,) = session.run(None, {"x": x[:1], "axes": np.array([0])})
    np.testing.assert_array_equal(y, x[0] * 6)


def test_a_state_of_a_model_that_is_imported_by_shape():
    model = make_model("(float[n] x, float[n] total) => (float[n] next) { next = Add(x, total) }")
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = kiln.Session(model.SerializeToString(), state={"total": "next"}, outputs=["next"])
    for count in (1, 2, 3):
        (total,) = session.run(None, {"x": np.ones(4, np.float32)})
        np.testing.assert_array_equal(total, np.full(4, count))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"state": {"passed": "present"}}, 'unknown input "passed"'),
        ({"state": {"past": "future"}}, 'unknown output "future"'),
        ({"mutable": ["offset"]}, 'no initializer "offset"'),
    ],
)
def test_wrong_names_are_refused_at_load(options, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(GROWING, **options)


def test_a_state_cannot_decide_a_rank():
    model = model_bytes("""
        (float[2, 3] x, int64[1] axes) => (float[n] y, int64[1] next) {
            y = ReduceSum <keepdims = 0> (x, axes)
            next = Identity(axes)
        }""")
    session = kiln.Session(model, state={"axes": "next"})
    with pytest.raises(kiln.Error, match='"axes" cannot be a state'):
        session.run(None, {"x": np.ones((2, 3), np.float32)})
