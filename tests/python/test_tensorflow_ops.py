"""Single TensorFlow ops against NumPy. test_tensorflow_models.py has TensorFlow's own answers."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import kiln
from tensorflow_files import constant, graph, node, placeholder

f32, i32 = np.float32, np.int32
random = np.random.default_rng(0)
X = random.standard_normal((2, 4, 6)).astype(f32)
IMAGE = random.standard_normal((2, 5, 6, 4)).astype(f32)
FILTER = random.standard_normal((2, 3, 4, 2)).astype(f32)
CHANNELS = f32([0.5, 1, 2, 4])
WHOLE = i32([-7, -6, 0, 5])
IDS = i32([[3, 0], [1, 1]])
WINDOWS = sliding_window_view(IMAGE, (2, 3), (1, 2))
CONVOLVED = np.einsum("nhwcij,ijco->nhwo", WINDOWS, FILTER)
STEPS = [1, 1, 1, 1]


def case(op, expected, data, *constants, **attributes):
    """`data` is an input whose first size is symbolic."""
    names = [f"c{i}" for i in range(len(constants))]
    model = graph(
        placeholder("x", [-1, *data.shape[1:]], data.dtype.type),
        *map(constant, names, constants),
        node("y", op, "x", *names, **attributes),
    )
    return pytest.param(model, data, expected, id=op)


def strided(expected, begin, end, strides, /, **masks):
    masks = {f"{name}_mask": bits for name, bits in masks.items()}
    return case("StridedSlice", expected, X, i32(begin), i32(end), i32(strides), **masks)


def channels_first(image):
    return image.transpose(0, 3, 1, 2)


CASES = [
    case("FloorDiv", WHOLE // -3, WHOLE, i32(-3)),
    case("FloorMod", WHOLE % 3, WHOLE, i32(3)),
    case("DivNoNan", f32([0, 0.5, 0, -2]), CHANNELS, f32([0, 2, 0, -2])),
    case("LeftShift", WHOLE << 31, WHOLE, i32(40)),
    case(
        "Select",
        f32([[1, 1], [2, 2]]),
        np.array([True, False]),
        f32([[1, 1]] * 2),
        f32([[2, 2]] * 2),
    ),
    case("Softmax", np.exp(X) / np.exp(X).sum(-1, keepdims=True), X),
    case("Mean", X.mean((0, 2), keepdims=True), X, i32([-1, 0, 2]), keep_dims=True),
    case("ArgMax", X.argmax(1).astype(i32), X, i32(-2), output_type=i32),
    case("Cumsum", f32([7, 6, 4, 0]), CHANNELS, i32(0), exclusive=True, reverse=True),
    case("Reshape", X.reshape(-1, 8), X, i32([-1, 8])),
    case("MirrorPad", np.pad(X, 1, "symmetric"), X, i32([[1, 1]] * 3), mode="SYMMETRIC"),
    case("Roll", np.roll(X, (1, -8), (0, 2)), X, i32([1, -8]), i32([0, 2])),
    case("Slice", X[1:, 1:3], X, i32([1, 1, 0]), i32([-1, 2, -1])),
    strided(X[-1, ::-2], [-1, 0], [0, 0], [1, -2], shrink_axis=1, begin=2, end=2),
    strided(X[..., None, 1:99], [0, 0, 1], [0, 0, 99], [1, 1, 1], ellipsis=1, new_axis=2),
    strided(X[:, 3:1], [0, 3], [0, 1], [1, 1], begin=1, end=1),
    case("GatherV2", np.stack([X[0][:, IDS[0]], X[1][:, IDS[1]]]), X, IDS, i32(2), batch_dims=1),
    case("GatherNd", X[[1, 0], [3, 2]], X, i32([[1, 3], [0, 2]])),
    case("TensorScatterSub", f32([0.5, -2, 2, 4]), CHANNELS, i32([[1], [1]]), f32([1, 2])),
    case("UnsortedSegmentSum", f32([2, 0, 4.5]), CHANNELS, i32([2, -1, 0, 2]), i32(3)),
    case("SegmentMean", f32([0.75, 0, 3]), CHANNELS, i32([0, 0, 2, 2])),
    case("DenseBincount", i32([[1, 0, 0], [0, 2, 0]]), IDS, i32(3), i32([])),
    case(
        "OneHot", f32([[0, 0], [0, 0], [1, 0], [0, 0]]), i32([-1, -2, 0, 2]), i32(2), f32(1), f32(0)
    ),
    case("BatchMatMulV2", X @ X[0].T, X, X[0], adj_y=True),
    case("Einsum", np.einsum("...ij,kj->...ki", X, X[1]), X, X[1], equation="...ij,kj->...ki"),
    case("MatrixBandPart", np.triu(X, -1), X, i32(1), i32(-1)),
    case("Conv2D", CONVOLVED[:, ::2], IMAGE, FILTER, strides=[1, 2, 1, 1], padding="VALID"),
    case(
        "Conv2D",
        channels_first(CONVOLVED[:, :, ::2]),
        channels_first(IMAGE),
        FILTER,
        strides=[1, 1, 1, 2],
        padding="VALID",
        data_format="NCHW",
    ),
    case(
        "DepthwiseConv2dNative",
        np.einsum("nhwcij,ijcm->nhwcm", WINDOWS, FILTER).reshape(2, 4, 4, 8),
        IMAGE,
        FILTER,
        strides=STEPS,
        padding="VALID",
    ),
    case(
        "AvgPool",
        np.concatenate([(IMAGE[:, :-1] + IMAGE[:, 1:]) / 2, IMAGE[:, -1:]], 1),
        IMAGE,
        ksize=[1, 2, 1, 1],
        strides=STEPS,
        padding="SAME",
    ),
    case(
        "BiasAdd",
        channels_first(IMAGE + CHANNELS),
        channels_first(IMAGE),
        CHANNELS,
        data_format="NCHW",
    ),
    case(
        "FusedBatchNormV3",
        (IMAGE + CHANNELS) / np.sqrt(CHANNELS + 1) * 2 + 1,
        IMAGE,
        *(f32([2] * 4), f32([1] * 4), -CHANNELS, CHANNELS),
        epsilon=1.0,
        is_training=False,
    ),
    case(
        "DepthToSpace",
        IMAGE.reshape(2, 5, 6, 2, 2).transpose(0, 1, 3, 2, 4).reshape(2, 10, 12, 1),
        IMAGE,
        block_size=2,
    ),
    case("SpaceToBatchND", np.concatenate([X[:, ::2], X[:, 1::2]]), X, i32([2]), i32([[0, 0]])),
    case(
        "ResizeNearestNeighbor",
        IMAGE[:, [1, 3]][:, :, 1::2],
        IMAGE,
        i32([2, 3]),
        half_pixel_centers=True,
    ),
    case(
        "ResizeBilinear",
        (IMAGE[:, :, ::2] + IMAGE[:, :, 1::2]) / 2,
        IMAGE,
        i32([5, 3]),
        half_pixel_centers=True,
    ),
]


@pytest.mark.parametrize("flags", ["--auto_jit=-1", "--enable_lazy_compilation=false"])
@pytest.mark.parametrize(("model", "data", "expected"), CASES)
def test_op(model, data, expected, flags):
    (actual,) = kiln.Session(model, flags=flags).run(None, {"x": data})
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)
