"""Means of integers whose sums do not fit in their type, in ONNX and TensorFlow."""

import math
from fractions import Fraction

import numpy as np
import pytest

import kiln
from onnx_checks import MODES, one_node
from tensorflow_files import constant, graph, node, placeholder

TYPES = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def rows_of(dtype):
    """They are longer than an 8-bit type can count."""
    limits = np.iinfo(dtype)
    rows = np.random.default_rng(0).integers(limits.min, limits.max, (8, 512), dtype, endpoint=True)
    rows[0], rows[1], rows[2] = limits.max, limits.min, limits.min
    rows[2, 0] += 1
    return rows


def means(rows, rounding=math.trunc):
    return [rounding(Fraction(sum(row), len(row))) for row in rows.tolist()]


def run_onnx(op, inputs, flags, **options):
    model, feed = one_node(op, inputs, **options)
    return kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)[0]


def run_tensorflow(op, data, parameter, flags):
    model = graph(
        placeholder("x", [-1] * data.ndim, data.dtype.type),
        constant("parameter", parameter),
        node("y", op, "x", "parameter"),
    )
    return kiln.Session(model, flags=flags).run(None, {"x": data})[0]


@MODES
@pytest.mark.parametrize("dtype", TYPES)
def test_reduce_mean_is_exact(dtype, flags):
    rows = rows_of(dtype)
    result = run_onnx("ReduceMean", [rows.T], flags, opset=13, axes=[0], keepdims=0)
    assert (result.dtype, result.tolist()) == (dtype, means(rows))


@MODES
@pytest.mark.parametrize("dtype", [np.uint8, np.int32, np.int64])
def test_tensorflows_means_are_exact(dtype, flags):
    rows = rows_of(dtype)
    assert run_tensorflow("Mean", rows, np.int32(1), flags).tolist() == means(rows)
    segments = np.int32([0, 2]).repeat(rows.shape[1])
    first, second = means(rows[2:4])
    result = run_tensorflow("SegmentMean", rows[2:4].ravel(), segments, flags)
    assert (result.dtype, result.tolist()) == (dtype, [first, 0, second])


@MODES
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64, np.uint64])
def test_a_scattered_mean_is_exact_and_rounds_down(dtype, flags):
    rows = rows_of(dtype)
    inputs = [rows[:, :1], np.zeros(rows[:, 1:].shape, np.int64), rows[:, 1:]]
    result = run_onnx("ScatterElements", inputs, flags, opset=29, axis=1, reduction="mean")
    assert result.ravel().tolist() == means(rows, math.floor)


@MODES
def test_a_segment_of_256_bytes_is_not_taken_for_empty(flags):
    data = np.full(256, 7, np.uint8)
    assert run_tensorflow("SegmentMax", data, np.zeros(256, np.int32), flags).tolist() == [7]


@MODES
def test_norms_of_integers_do_not_overflow(flags):
    sides = np.int32([300_000, 400_000])
    assert run_tensorflow("EuclideanNorm", sides, np.int32(0), flags) == 500_000
    assert run_onnx("ReduceL2", [sides], flags, keepdims=0) == 500_000


@pytest.mark.parametrize(("op", "options"), [("Mean", {}), ("AveragePool", {"kernel_shape": [2]})])
def test_averages_of_floats_refuse_integers(op, options):
    with pytest.raises(kiln.Error, match="expected floats, but got u8"):
        run_onnx(op, [np.uint8([[[200, 250]]])], None, **options)
