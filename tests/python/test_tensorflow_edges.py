"""TensorFlow's ops on the inputs where a plausible import goes wrong, and their attributes.

The values and the failures are those of TensorFlow 2.19 on a CPU.
"""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kiln
from tensorflow_files import TYPES, Raw, constant, field, graph, node, placeholder, shape

f16, f32, f64, i32, i64, u8 = np.float16, np.float32, np.float64, np.int32, np.int64, np.uint8
NAN, INF = np.nan, np.inf
BF16 = Raw(field(6, TYPES["bfloat16"]))
M = f32([[0, 1, 2], [3, 4, 5]])
ROW = f32([7, 8, 9])
IMAGE = np.arange(8, dtype=f32).reshape(1, 2, 2, 2)
ONE_BY_ONE = {"strides": [1, 1, 1, 1], "padding": "VALID"}
IGNORE = {"bad_indices_policy": "IGNORE"}


class Runner:
    """Runs one op, with its inputs either fed or constant, since those take different paths."""

    def __init__(self, flags, folds):
        self.flags = flags
        self.folds = folds

    def __call__(self, op, *inputs, **attributes):
        return self.nodes([node("y", op, *self.names(inputs), **attributes)], *inputs)

    def names(self, inputs):
        return [f"x{i}" for i in range(len(inputs))]

    def nodes(self, nodes, *inputs):
        """The nodes take x0, x1 and so on, and give y."""
        feed = dict(zip(self.names(inputs), inputs))
        if self.folds:
            sources, feed = [constant(name, x) for name, x in feed.items()], {}
        else:
            sources = [placeholder(name, x.shape, x.dtype.type) for name, x in feed.items()]
        session = kiln.Session(graph(*sources, *nodes), flags=self.flags, outputs=["y"])
        return session.run(None, feed)[0]


@pytest.fixture(
    params=[
        Runner("--auto_jit=-1", folds=False),
        Runner("--enable_lazy_compilation=false", folds=False),
        Runner("--enable_lazy_compilation=false", folds=True),
    ],
    ids=["op_by_op", "compiled", "folded"],
)
def run(request):
    return request.param


def case(expected, op, *inputs, **attributes):
    return pytest.param(expected, op, inputs, attributes, id=op)


@pytest.mark.parametrize(
    ("dtype", "start", "limit", "step", "count"),
    [
        (f32, 0, 1, 0.01, 100),
        (f32, 0, 0.3, 0.1, 3),
        (f32, 0.1, 1000, 0.1, 9999),
        (f32, 1, 0, -0.1, 10),
        (f32, 2, 2, 1, 0),
        (f64, 1, 1.3, 0.1, 4),
        (f16, 0, 1, 0.1, 10),
    ],
)
def test_a_range_counts_in_its_own_type(run, dtype, start, limit, step, count):
    start, limit, step = dtype(start), dtype(limit), dtype(step)
    expected = (f64(start) + np.arange(count) * f64(step)).astype(dtype)
    assert_allclose(run("Range", start, limit, step), expected, rtol=1e-15, strict=True)


@pytest.mark.parametrize(("dtype", "tolerance"), [(f32, 1e-6), (f64, 1e-14)])
def test_erfc_keeps_its_tail(run, dtype, tolerance):
    x = np.arange(-4, 9.25, 0.25, dtype=dtype)
    assert_allclose(run("Erfc", x), [math.erfc(number) for number in x], rtol=tolerance)


@pytest.mark.parametrize(
    ("x", "narrow", "truncated", "rounded"),
    [
        (f32(1.0077), BF16, 1, 1.0078125),
        (f32(-1.0009), f16, -1, -1.0009765625),
        (f32(65535), f16, 65504, INF),
        (f64(1.0009), f16, 1, 1.0009765625),
        (f64(2 - 2**-30), f32, 2 - 2**-23, 2),
        (np.uint32(0x7F800001).view(f32), BF16, NAN, NAN),
        (f64(1.0077), BF16, 1.0078125, 1.0078125),  # TensorFlow does not truncate this pair.
    ],
)
def test_a_cast_truncates_if_asked(run, x, narrow, truncated, rounded):
    for truncates, expected in [(True, truncated), (False, rounded)]:
        cast = node("narrow", "Cast", "x0", DstT=narrow, Truncate=truncates)
        assert_array_equal(run.nodes([cast, node("y", "Cast", "narrow", DstT=f64)], x), expected)


@pytest.mark.parametrize("dtype", [i32, i64])
def test_a_float_that_does_not_fit_is_cast_to_the_lowest_integer(run, dtype):
    whole = run("Cast", f32([np.nan, np.inf, 1e30, -1e30, -2.5, 2**30]), DstT=dtype)
    assert_array_equal(whole, [np.iinfo(dtype).min] * 4 + [-2, 2**30])


def test_a_size_stays_known_through_a_float():
    nodes = [
        placeholder("x", [-1]),
        node("shape", "Shape", "x"),
        node("real", "Cast", "shape", DstT=f64),
        node("whole", "Cast", "real", DstT=i32),
        constant("filler", f32(2)),
        node("y", "Fill", "whole", "filler"),
    ]
    assert kiln.Session(graph(*nodes), outputs=["y"]).get_outputs()[0].shape == ["x_0"]


def test_batch_normalization_keeps_the_digits_beside_a_large_mean(run):
    x = f32(10000 + np.arange(4) / 64).reshape(1, 2, 2, 1)
    scale, offset, mean, variance = f32([[1.3], [0], [10000], [0.25]])
    y = run("FusedBatchNormV3", x, scale, offset, mean, variance, epsilon=0.0, is_training=False)
    assert_allclose(y.ravel(), np.arange(4) / 64 * 2.6, rtol=1e-6)


EXACT = [
    case(f32([1, 0.75, 0.5, 0.25, 0]), "LinSpace", f32(1), f32(0), i32(5)),
    case(f32([3]), "LinSpace", f32(3), f32(5), i32(1)),
    case(f32([1e10, 0.1]), "LinSpace", f32(1e10), f32(0.1), i32(2)),
    case(u8([255, 255, 0, 44]), "Cast", f32([-1, 255.9, 256, 300]), DstT=u8),
    case(f16([10]), "FloorDiv", f16([6]), f16([0.6])),
    case(i32([]), "FloorDiv", i32([]), i32(0)),
    case(np.False_, "Equal", ROW, f32([7, 8]), incompatible_shape_error=False),
    case(np.True_, "NotEqual", ROW, f32([7, 8]), incompatible_shape_error=False),
    case(f32([0, 4, 0]), "GatherNd", M, i32([[-1, 1], [1, 1], [0, 3]]), **IGNORE),
    case(f32([[0, 0, 0], [3, 4, 5]]), "GatherNd", M, i64([[2], [1]]), **IGNORE),
    case(f32([8, 0]), "ScatterNd", i32([[-1], [0], [2]]), ROW, i32([2]), **IGNORE),
    case(
        f32([[0, 1, 2], [3, 4, 9]]),
        "TensorScatterUpdate",
        *(M, i32([[0, 3], [0, -1], [1, 2]]), ROW),
        **IGNORE,
    ),
    case(f32([[0, 0, 0]]), "UnsortedSegmentSum", M, i32([-1, -5]), i32(1)),
    case(f16([2, -65504]), "UnsortedSegmentMax", f16([1, 2]), i32([0, 0]), i32(2)),
    case(u8([7]), "SegmentMax", np.full(256, 7, u8), np.zeros(256, i32)),
    case(f32([-INF, 0, 1]), "SegmentMax", f32([-INF, 1]), i32([0, 2])),
    case(
        f32([1, 1, 0]),
        "DenseBincount",
        i32([0, 0, 1]),
        i32(3),
        f32([-1, 0.25, 0]),
        binary_output=True,
    ),
    case(i32([[3, 4]]), "UpperBound", f32([[0, 1, 1, 2]]), f32([[1, NAN]])),
    case(i32([1]), "Bucketize", i32([2**24 + 3]), boundaries=Raw(field(1, field(4, 2.0**24 + 4)))),
    case(f32([NAN]), "SoftmaxCrossEntropyWithLogits", f32([[0, -INF]]), f32([[1, 0]])),
    case(f32([0]), "SparseSoftmaxCrossEntropyWithLogits", f32([[0, -INF]]), i32([0])),
    case(
        IMAGE.sum(-1, keepdims=True)[None],
        "Conv",
        *(IMAGE[None], np.ones((1, 1, 2, 1), f32)),
        batch_dims=2,
        **ONE_BY_ONE,
    ),
]


@pytest.mark.parametrize(("expected", "op", "inputs", "attributes"), EXACT)
def test_exact_value(run, expected, op, inputs, attributes):
    assert_array_equal(run(op, *inputs, **attributes), expected, strict=True)


@pytest.mark.parametrize(("op", "expected"), [("ArgMax", [2, 1, 1]), ("ArgMin", [0, 2, 0])])
def test_a_search_passes_over_nan(run, op, expected):
    x = f32([[1, NAN, 3], [NAN, 2, 1], [1, 2, NAN]])
    assert (
        run.nodes([constant("axis", i32(1)), node("y", op, "x0", "axis")], x).tolist() == expected
    )


NEGATIVE = "index -1 is out of range"
FAILURES = [
    case(NEGATIVE, "Gather", M, i32(-1)),
    case(NEGATIVE, "GatherV2", M, i64([0, -1]), i32(1)),
    case(NEGATIVE, "GatherV2", M, i32([[0], [-1]]), i32(1), batch_dims=1),
    case("batch sizes", "GatherV2", M, i32([[0]]), i32(1), batch_dims=1),
    case(NEGATIVE, "GatherNd", M, i32([[0, -1]])),
    case("index 2 is out of range", "GatherNd", M, i32([[2]]), bad_indices_policy="ERROR"),
    case(NEGATIVE, "ScatterNd", i32([[0], [-1], [1]]), ROW, i32([2]), bad_indices_policy=""),
    *(
        case(NEGATIVE, f"TensorScatter{kind}", M, i32([[-1]]), ROW[None])
        for kind in ["Update", "Add", "Sub", "Min", "Max"]
    ),
    case("out of range", "TensorScatterUpdate", M[:0], i32([[0]]), ROW[None]),
    case(NEGATIVE, "SparseSoftmaxCrossEntropyWithLogits", M, i32([0, -1])),
    case("index 3 is out of range", "SparseSoftmaxCrossEntropyWithLogits", M, i64([3, 0])),
    case(NEGATIVE, "CropAndResize", IMAGE, f32([[0, 0, 1, 1]]), i32([-1]), i32([2, 2])),
    case("number is out of range", "UnsortedSegmentSum", M, i32([0, 2]), i32(2)),
    case("negative, or not sorted", "SegmentSum", ROW, i32([0, 1, 0])),
    case("negative, or not sorted", "SegmentMean", ROW, i32([-1, 0, 0])),
    case("a length is negative", "ReverseSequence", M, i32([1, -1]), seq_dim=1),
    case("longer than the sequence", "ReverseSequence", M, i32([1, 4]), seq_dim=1),
    case("what it mirrors", "MirrorPad", ROW, i32([[3, 0]]), mode="REFLECT"),
    case("what it mirrors", "MirrorPad", ROW, i32([[0, 4]]), mode="SYMMETRIC"),
    *(
        case("divided by zero", op, i32([4, 5]), i32([2, 0]))
        for op in ["Div", "FloorDiv", "TruncateDiv", "Mod", "FloorMod", "TruncateMod"]
    ),
    case("negative power", "Pow", i32([2]), i32([-1])),
    case("does not lead", "Range", i32(5), i32(0), i32(1)),
    case("does not lead", "Range", i32(0), i32(5), i32(0)),
    case("does not lead", "Range", f32(0), f32(1), f32(-1)),
    case("does not lead", "Range", f32(0), f32(NAN), f32(1)),
    case("NaN cannot be quantized", "FakeQuantWithMinMaxArgs", f32([1, NAN])),
    case("minimum is not below", "FakeQuantWithMinMaxVars", ROW, f32(2), f32(1)),
    case(
        "channels of the result",
        "Conv2DBackpropInput",
        *(i32([1, 2, 2, 2]), np.ones((1, 1, 1, 2), f32), IMAGE),
        **ONE_BY_ONE,
    ),
]


@pytest.mark.parametrize(("message", "op", "inputs", "attributes"), FAILURES)
def test_failure(run, message, op, inputs, attributes):
    with pytest.raises(kiln.Error, match=message):
        run(op, *inputs, **attributes)


def test_fake_quantization_to_many_bits_keeps_nan(run):
    result = run("FakeQuantWithMinMaxArgs", f32([1.2, NAN, INF]), min=0.0, max=511.0, num_bits=9)
    assert_array_equal(result, [1, NAN, 511])


def test_a_nan_between_two_fake_quantizations_is_found(run):
    nodes = [
        node("levels", "FakeQuantWithMinMaxArgs", "x0"),
        node("root", "Sqrt", "levels"),
        node("y", "FakeQuantWithMinMaxArgs", "root"),
    ]
    with pytest.raises(kiln.Error, match="NaN cannot be quantized"):
        run.nodes(nodes, f32([4, -4]))


def on_list(*nodes):
    """The list holds the rows of x0."""
    rows = node("list", "TensorListFromTensor", "x0", "any", element_dtype=f32)
    return [constant("any", i32(-1)), constant("row", ROW), rows, *nodes]


def on_variable(*nodes):
    """The variable `v` holds x0 once `set` has run."""
    handle = node("v", "VarHandleOp", dtype=f32, shape=shape([2, 3]))
    return [constant("row", ROW), handle, node("set", "AssignVariableOp", "v", "x0"), *nodes]


READ_BACK = node("y", "ReadVariableOp", "v", "^write")


@pytest.mark.parametrize(
    ("nodes", "index"),
    [
        (on_list(node("y", "TensorListGetItem", "list", "x1", "any")), -1),
        (on_list(node("y", "TensorListGather", "list", "x1", "any")), [-1]),
        (
            on_list(
                node("new", "TensorListSetItem", "list", "x1", "row"),
                node("y", "TensorListStack", "new", "any"),
            ),
            -1,
        ),
        (on_variable(node("y", "ResourceGather", "v", "x1", "^set")), [-1]),
        (on_variable(node("y", "ResourceGatherNd", "v", "x1", "^set")), [-1]),
        (on_variable(node("write", "ResourceScatterAdd", "v", "x1", "row", "^set"), READ_BACK), -1),
        (
            on_variable(node("write", "ResourceScatterNdSub", "v", "x1", "row", "^set"), READ_BACK),
            [-1],
        ),
    ],
)
def test_lists_and_variables_take_no_negative_index(run, nodes, index):
    assert run.nodes(nodes, M, i32(index) + 1).size in (3, 6)
    with pytest.raises(kiln.Error, match=NEGATIVE):
        run.nodes(nodes, M, i32(index))


def test_a_scatter_lengthens_a_list(run):
    nodes = on_list(
        node("new", "TensorListScatterIntoExistingList", "list", "x1", "x2"),
        node("y", "TensorListStack", "new", "any"),
    )
    assert_array_equal(run.nodes(nodes, M, ROW[None], i32([3])), [*M, [0, 0, 0], ROW])


def test_an_item_whose_size_depends_on_the_data_must_fit_its_list(run):
    nodes = on_list(
        constant("zero", i32([0])),
        constant("one", i32([1])),
        constant("first", i32(0)),
        node("item", "StridedSlice", "row", "zero", "x1", "one"),
        node("new", "TensorListSetItem", "list", "first", "item"),
        node("y", "TensorListStack", "new", "any"),
    )
    assert_array_equal(run.nodes(nodes, M, i32([3])), [ROW, M[1]])
    with pytest.raises(kiln.Error, match="sizes of a scatter's updates|items differ in shape"):
        run.nodes(nodes, M, i32([2]))


@pytest.mark.parametrize("flags", ["--auto_jit=-1", "--enable_lazy_compilation=false"])
def test_a_list_that_turns_out_empty_takes_no_item(flags):
    write = node("new", "TensorListSetItem", "list", "first", "row")
    nodes = on_list(constant("first", i32(0)), write, node("y", "TensorListStack", "new", "any"))
    session = kiln.Session(graph(placeholder("x0", [-1, 3]), *nodes), flags=flags)
    with pytest.raises(kiln.Error, match="out of range"):
        session.run(None, {"x0": M[:0]})


def test_a_stack_has_the_stated_length(run):
    with pytest.raises(kiln.Error, match="num_elements"):
        run.nodes(on_list(node("y", "TensorListStack", "list", "any", num_elements=3)), M)


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        case('Neg "y": the attribute "mood" is not supported', "Neg", M, mood=False),
        case('"align" is not supported', "Softmax", M, align="LEFT_LEFT"),
        case('"bad_indices_policy" is "WRAP"', "GatherNd", M, i32([0]), bad_indices_policy="WRAP"),
        case('"data_format" is "NCHW_VECT_C"', "SpaceToDepth", IMAGE, data_format="NCHW_VECT_C"),
        case('"padding" is "FULL"', "MaxPool", IMAGE, padding="FULL"),
        case(
            '"explicit_paddings" has 8', "MaxPool", IMAGE, explicit_paddings=[1] * 8, **ONE_BY_ONE
        ),
        case('"mode" is "WRAP"', "MirrorPad", ROW, i32([[1, 1]]), mode="WRAP"),
        case('"alpha" is left to the function', "LeakyRelu", M, alpha=Raw(field(9, "slope"))),
    ],
)
def test_an_attribute_that_is_not_understood_is_named(message, op, inputs, attributes):
    with pytest.raises(kiln.Error, match=message):
        Runner("", folds=True)(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("expected", "op", "inputs", "attributes"),
    [
        case(M @ M.T, "MatMul", M, M, transpose_b=True, T=f32, grad_a=True, _class="loc:@x0"),
        case(M[1], "Gather", M, i32(1), validate_indices=False, Tparams=f32, Tindices=i32),
        case(M, "StridedSlice", M, i32([]), i32([]), i32([]), begin_mask=0, Index=i32),
        case(f32([9]), "TopKV2", ROW, i32(1), sorted=False),
        case(IMAGE, "MaxPool", IMAGE, explicit_paddings=[], data_format="NHWC", **ONE_BY_ONE),
    ],
)
def test_a_harmless_attribute_is_accepted(expected, op, inputs, attributes):
    assert_array_equal(Runner("", folds=True)(op, *inputs, **attributes), expected)
