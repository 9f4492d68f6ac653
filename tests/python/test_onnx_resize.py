"""Resize, against coordinates that are worked out in exact fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, one_node, parse

HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda x, old, new: (x + HALF) * old / new - HALF,
    "half_pixel_symmetric": lambda x, old, new: (x + HALF) * old / new - HALF,
    "pytorch_half_pixel": lambda x, old, new: (x + HALF) * old / new - HALF if new > 1 else 0,
    "tf_half_pixel_for_nn": lambda x, old, new: (x + HALF) * old / new,
    "align_corners": lambda x, old, new: Fraction(x * (old - 1), max(new - 1, 1)),
    "asymmetric": lambda x, old, new: Fraction(x * old, new),
    "tf_crop_and_resize": lambda x, old, new: (
        (old - 1) * (Fraction(1, 4) + Fraction(3, 4) * (Fraction(x, new - 1) if new > 1 else HALF))
    ),
}
ROUNDINGS = {
    "round_prefer_floor": lambda place: math.ceil(place - HALF),
    "round_prefer_ceil": lambda place: math.floor(place + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


def resizer(flags, **attributes):
    """A function that resizes 0, 1, .. from any length to any other."""
    model = parse(
        """(float[n] x, int64[1] size) => (float[m] y) { y = Resize(x, region, "", size) }""",
        region=np.float32([0.25, 1]),
    )
    one, _ = one_node("Resize", [], **attributes)
    model.graph.node[0].attribute.extend(one.graph.node[0].attribute)
    session = kiln.Session(model.SerializeToString(), flags=flags)
    return lambda old, new: session.run(None, {"x": ramp(old), "size": np.int64([new])})[0]


def ramp(length):
    return np.arange(length, dtype=np.float32)


def run(inputs, flags, **options):
    constants = [i for i, array in enumerate(inputs) if i > 0 and array is not None]
    model, feed = one_node("Resize", inputs, constants=constants, **options)
    return kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)[0]


@MODES
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("alignment", COORDINATES)
def test_nearest_settles_ties_exactly(alignment, rounding, flags):
    resize = resizer(flags, coordinate_transformation_mode=alignment, nearest_mode=rounding)
    for old, new in itertools.product([1, 2, 7, 14, 20, 26, 49], [1, 2, 6, 9, 14, 41, 46, 64]):
        places = [COORDINATES[alignment](x, old, new) for x in range(new)]
        expected = np.clip([ROUNDINGS[rounding](place) for place in places], 0, old - 1)
        np.testing.assert_array_equal(resize(old, new), expected, f"from {old} to {new}")


@MODES
@pytest.mark.parametrize("alignment", COORDINATES)
def test_linear_follows_the_same_coordinates(alignment, flags):
    resize = resizer(flags, mode="linear", coordinate_transformation_mode=alignment)
    for old, new in itertools.product([1, 7, 20], [1, 6, 41]):
        places = [float(COORDINATES[alignment](x, old, new)) for x in range(new)]
        np.testing.assert_allclose(resize(old, new), np.clip(places, 0, old - 1), 1e-6, 1e-6)


@MODES
def test_constant_sizes_settle_ties_the_same(flags):
    inputs = [ramp(20), None, None, np.int64([6])]
    assert run(inputs, flags, nearest_mode="round_prefer_ceil").tolist() == [1, 5, 8, 11, 15, 18]


@MODES
@pytest.mark.parametrize("opset", [11, 18, 19])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_corners_align_to_the_whole_length(mode, opset, flags):
    inputs = [ramp(7), np.float32([]), np.float32([0.5])]
    options = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    np.testing.assert_allclose(run(inputs, flags, opset=opset, **options), [0, 3, 6], atol=1e-6)


@MODES
def test_a_crop_spans_the_whole_length(flags):
    inputs = [ramp(7), np.float32([0, 1]), np.float32([0.5])]
    options = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
    assert run(inputs, flags, **options).tolist() == [0, 3, 6]


@MODES
@pytest.mark.parametrize("scale", [1 / 3, 0.3, 0.6, 0.7, 1.2, 2.5])
@pytest.mark.parametrize("alignment", ["asymmetric", "half_pixel", "tf_crop_and_resize"])
@pytest.mark.parametrize("rounding", ["floor", "ceil"])
def test_a_scale_that_f32_cannot_hold_picks_as_onnxruntime(scale, alignment, rounding, flags):
    model, feed = one_node(
        "Resize",
        [ramp(41), np.float32([0.1, 0.9]), np.float32([scale])],
        constants=[1, 2],
        coordinate_transformation_mode=alignment,
        nearest_mode=rounding,
    )
    expect_like_onnxruntime(model, [feed], flags)


@MODES
@pytest.mark.parametrize(("policy", "shape"), [("not_larger", (7, 4)), ("not_smaller", (18, 9))])
def test_a_kept_aspect_ratio_rounds_halves_up(policy, shape, flags):
    inputs = [np.zeros((82, 41), np.float32), None, None, np.int64([7, 9])]
    assert run(inputs, flags, keep_aspect_ratio_policy=policy).shape == shape


@MODES
def test_a_long_axis_loses_no_accuracy(flags):
    signal = np.float32(np.arange(300_000) % 2)
    places = (np.arange(70_001) + 0.5) * 300_000 / 70_001 - 0.5
    result = run([signal, None, None, np.int64([70_001])], flags, mode="linear")
    np.testing.assert_allclose(result, np.interp(places, np.arange(300_000), signal), atol=1e-6)


@MODES
def test_large_integers_keep_their_digits(flags):
    inputs = [np.int32([2**30 + 1, 2**30 + 5]), None, None, np.int64([3])]
    assert (run(inputs, flags, mode="linear") - 2**30).tolist() == [1, 3, 5]
