"""Quantized ONNX ops, one at a time: integers against NumPy, the rest against ONNX Runtime."""

import itertools

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx.helper import make_attribute

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, one_node, parse, plain_onnxruntime

SIGNS = list(itertools.product([np.uint8, np.int8], repeat=2))
ALL_MODES = pytest.mark.parametrize(
    "flags",
    ["--enable_lazy_compilation=false", "--auto_jit=-1", "--contractions=onednn"],
    ids=["compiled", "op_by_op", "onednn"],
)


def codes(dtype, *shape):
    """Over the type's whole range, so that pairs of products would saturate in 16 bits."""
    limits = ml_dtypes.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def scales(*shape):
    return np.asarray(abs(normal(*shape)) / 50 + np.float32(0.01))


def run(model, feed, flags):
    return kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)[0]


@ALL_MODES
@pytest.mark.parametrize(("left_type", "right_type"), SIGNS)
@pytest.mark.parametrize("constants", [(), (1, 2, 3)], ids=["computed", "constant"])
def test_integer_products_are_exact(left_type, right_type, constants, flags):
    left, right = codes(left_type, 2, 7, 68), codes(right_type, 68, 37)
    zeros = codes(left_type), codes(right_type, 37)
    model, feed = one_node("MatMulInteger", [left, right, *zeros], constants=constants)
    expected = (left.astype(np.int32) - zeros[0]) @ (right.astype(np.int32) - zeros[1])
    np.testing.assert_array_equal(run(model, feed, flags), expected, strict=True)


@ALL_MODES
@pytest.mark.parametrize(("input_type", "filter_type"), SIGNS[1:3])
@pytest.mark.parametrize("groups", [1, 2, 8])
@pytest.mark.parametrize("is_symmetric", [False, True])
def test_integer_convolutions_are_exact(input_type, filter_type, groups, is_symmetric, flags):
    x, weights = codes(input_type, 2, 8, 9, 6), codes(filter_type, 8, 8 // groups, 3, 2)
    zeros = codes(input_type), codes(filter_type, 8)
    if is_symmetric:
        zeros[1].fill(128 if filter_type == np.uint8 else 0)
    window = {"pads": [2, 0, 1, 1], "strides": [2, 1], "dilations": [1, 2], "group": groups}
    model, feed = one_node("ConvInteger", [x, weights, *zeros], constants=(1, 2, 3), **window)
    centred = [np.float32(x) - zeros[0], np.float32(weights) - zeros[1].reshape(8, 1, 1, 1)]
    in_floats, float_feed = one_node("Conv", centred, **window)
    (expected,) = plain_onnxruntime(in_floats).run(None, float_feed)
    np.testing.assert_array_equal(run(model, feed, flags), expected.astype(np.int32), strict=True)


@ALL_MODES
@pytest.mark.parametrize("op", ["MatMulInteger", "ConvInteger"])
@pytest.mark.parametrize(("weight", "depth"), [(63, 1101), (-127, 9001)])
def test_sums_that_no_float_holds_are_exact(op, weight, depth, flags):
    shapes = [(2, depth), (depth, 16)] if op == "MatMulInteger" else [(2, depth, 1), (16, depth, 1)]
    operands = np.full(shapes[0], 255, np.uint8), np.full(shapes[1], weight, np.int8)
    model, feed = one_node(op, operands, constants=[1])
    assert set(run(model, feed, flags).flat) == {255 * weight * depth}


# Layers that give codes. Two correct results may round a near tie in different ways.

LAYERS = {}


def layer(op, *inputs, variant="", **attributes):
    first = 2 if op == "QLinearConcat" else 0
    constants = [i for i, array in enumerate(inputs) if i != first and array is not None]
    model, feed = one_node(f"com.microsoft.{op}", inputs, constants=constants)
    model.graph.node[0].attribute.extend(itertools.starmap(make_attribute, attributes.items()))
    LAYERS[op + variant] = model, feed


def operand(dtype, *shape):
    return codes(dtype, *shape), np.float32(0.02 + len(shape) / 99), dtype(len(shape) + 100)


# ONNX Runtime's own products saturate with weights of more than 7 bits.
NARROW = codes(np.int8, 6, 20) // 2
for sign in (np.uint8, np.int8):
    IMAGE, RESULT = operand(sign, 2, 4, 5, 6), (np.float32(0.05), sign(90))
    SIGN = f"_{sign.__name__}"
    for arithmetic in ("QLinearAdd", "QLinearMul"):
        layer(arithmetic, *IMAGE, *operand(sign, 5, 1), *RESULT, variant=SIGN)
    layer("QLinearSigmoid", *IMAGE, np.float32(1 / 256), None, variant=SIGN)
    layer("QLinearLeakyRelu", *IMAGE, *RESULT, alpha=0.2, variant=SIGN)
    layer("QLinearConcat", *RESULT, *IMAGE, *operand(sign, 2, 3, 5, 6), axis=1, variant=SIGN)
    for last in (0, 1):
        options = {"channels_last": last, "variant": f"{SIGN}_{last}"}
        layer("QLinearGlobalAveragePool", *IMAGE, *RESULT, **options)
        layer("QLinearAveragePool", *IMAGE, *RESULT, kernel_shape=[3, 2], pads=[1] * 4, **options)
    layer("NhwcMaxPool", IMAGE[0], kernel_shape=[2, 2], variant=SIGN)
    for opset in (12, 13):
        unit = np.float32(1 / 256), sign(np.iinfo(sign).min)
        layer("QLinearSoftmax", *IMAGE, *unit, axis=2, opset=opset, variant=f"{SIGN}_{opset}")

BYTES = operand(np.uint8, 2, 4, 5, 6)
FILTER = codes(np.int8, 3, 6, 2, 2) // 2, scales(3), np.zeros(3, np.int8)
WIDE = np.float32(0.4), np.uint8(120)
layer("QLinearConv", *BYTES, *FILTER, *WIDE, np.int32([900, -50, 3]), channels_last=1)
layer("QLinearWhere", normal(4, 6) > 0, *operand(np.uint8, 4, 6), *operand(np.uint8, 6), *WIDE)
layer("QuantizeLinear", normal(3, 4), scales(4), codes(np.uint8, 4), axis=1)
GEMM = *operand(np.uint8, 3, 20), NARROW, scales(6), np.zeros(6, np.int8), np.int32(NARROW[:, 0])
layer("QGemm", *GEMM, *WIDE, transB=1, alpha=0.5)


@MODES
@pytest.mark.parametrize("name", LAYERS)
def test_layers_round_as_onnxruntime_does(name, flags):
    model, feed = LAYERS[name]
    (expected,) = plain_onnxruntime(model).run(None, feed)
    result = run(model, feed, flags)
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    errors = abs(result.astype(int) - expected)
    assert errors.max() <= 1
    assert errors.mean() < 0.05


# Ops that give floats

FLOATS = {}


def to_floats(name, op, *inputs, fed=0, outputs=1, **attributes):
    constants = [i for i, array in enumerate(inputs) if i != fed and array is not None]
    FLOATS[name] = one_node(op, inputs, outputs, 21, constants, **attributes)


def nbits(name, bits, depth, *optional, block_size=16, **attributes):
    blocks = -(-depth // block_size)
    packed = codes(np.uint8, 19, blocks, block_size * bits // 8)
    sizes = {"K": depth, "N": 19, "bits": bits, "block_size": block_size}
    inputs = normal(2, 3, depth), packed, scales(19 * blocks), *optional
    to_floats(f"nbits_{name}", "com.microsoft.MatMulNBits", *inputs, **sizes, **attributes)


nbits("plain", 4, 64, block_size=32)
nbits("ragged", 4, 41, codes(np.uint8, 19, 2), None, normal(19))
nbits("float_zero_points", 4, 48, normal(19, 3) + 8)
nbits("groups", 4, 48, None, np.int32(np.arange(48) % 3))
nbits("bytes", 8, 48, codes(np.uint8, 19, 3))
nbits("pairs", 2, 64)
nbits("rounded", 4, 75, codes(np.uint8, 19, 2), block_size=32, accuracy_level=4)

ROWS = np.int64([[4, 0], [-1, 2]])
GATHER = "com.microsoft.GatherBlockQuantized"
for bits in (4, 8):
    table = codes(np.uint8, 5, 6 * bits), ROWS, scales(5, 3)
    options = {"fed": 1, "bits": bits, "block_size": 16}
    to_floats(f"gather_{bits}", GATHER, *table, **options)
    to_floats(f"gather_{bits}_zero", GATHER, *table, codes(np.uint8, 5, bits // 4 + 1), **options)
for nibble in (ml_dtypes.int4, ml_dtypes.uint4):
    for width, axis in [(48, 0), (35, 0), (48, 1)]:
        table = codes(nibble, 5, width), ROWS, scales(5, 3), codes(nibble, 5, 3)
        name = f"gather_{nibble.__name__}_{width}_{axis}"
        to_floats(name, GATHER, *table, fed=1, block_size=16, gather_axis=axis)

to_floats("gemm", "com.microsoft.QGemm", *GEMM, transB=1)
to_floats("dequantize", "com.microsoft.DequantizeLinear", *operand(np.uint8, 3, 4))
TOKENS = operand(np.uint8, 2, 3, 16)
to_floats(
    "attention",
    "com.microsoft.QAttention",
    *(TOKENS[0], codes(np.int8, 16, 48) // 2, normal(48), TOKENS[1] / 9, scales(48)),
    *(np.int32([3, 2]), TOKENS[2], np.zeros(48, np.int8), normal(2, 2, 2, 4, 8)),
    outputs=2,
    num_heads=2,
)


@MODES
@pytest.mark.parametrize("name", FLOATS)
def test_floats_are_onnxruntimes(name, flags):
    model, feed = FLOATS[name]
    expect_like_onnxruntime(model, [feed], flags)


@MODES
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("product", "shape", "parameters", "attributes"),
    [
        ("MatMul", (41, 19), (3, 19), "axis = 0, block_size = 16"),
        ("Gemm<transB = 1>", (19, 41), (19, 3), "axis = 1, block_size = 16"),
        ("MatMul", (41, 19), (41, 7), "axis = 1, block_size = 3"),
        ("MatMul", (41, 19), (19,), "axis = 1"),
        ("MatMul", (41, 19), (41,), "axis = 0"),
        ("Gemm<transB = 1>", (19, 41), (), "axis = 0"),
    ],
)
def test_weights_alone_are_quantized(dtype, product, shape, parameters, attributes, flags):
    model = parse(
        f"""(float[n,41] x) => (float[n,19] y) {{
            w = DequantizeLinear<{attributes}>(codes, scale, zero)
            y = {product}(x, w)
        }}""",
        21,
        codes=codes(dtype, *shape),
        scale=scales(*parameters) / 9,
        zero=codes(dtype, *parameters),
    )
    expect_like_onnxruntime(model, [{"x": normal(5, 41)}], flags)


@MODES
def test_quantizing_to_four_bits_saturates(flags):
    model = parse(
        """(float[n] x) => (float[n] y) {
            codes = QuantizeLinear(x, scale, zero)
            y = DequantizeLinear(codes, scale, zero)
        }""",
        21,
        scale=np.float32(0.5),
        zero=np.array(-2, ml_dtypes.int4),
    )
    assert run(model, {"x": np.float32([-9, 0.75, 9])}, flags).tolist() == [-3, 1, 4.5]


def test_a_quantized_lstm_is_the_float_one_with_those_weights():
    x, bias = normal(4, 2, 5), normal(2, 24)
    weights = [codes(np.uint8, 2, 5, 12) // 12, codes(np.uint8, 2, 3, 12)]
    parameters = [scales(2, 12), np.full((2, 12), 9, np.uint8), scales(2), np.uint8([120, 131])]
    attributes = {"hidden_size": 3, "direction": "bidirectional"}
    inputs = [x, *weights, bias, None, None, None, None, *parameters]
    op = "com.microsoft.DynamicQuantizeLSTM"
    model, feed = one_node(op, inputs, 1, 19, (1, 2, 3, 8, 9, 10, 11), **attributes)
    floats = [
        ((np.float32(matrix) - zero.reshape(2, 1, -1)) * scale.reshape(2, 1, -1)).transpose(0, 2, 1)
        for matrix, scale, zero in zip(weights, parameters[::2], parameters[1::2], strict=True)
    ]
    in_floats, float_feed = one_node("LSTM", [x, *floats, bias], **attributes)
    result = run(model, feed, None)
    np.testing.assert_allclose(result, run(in_floats, float_feed, None), atol=1e-5)
    np.testing.assert_allclose(result, plain_onnxruntime(model).run(None, feed)[0], atol=0.05)


@pytest.mark.parametrize("is_attribute", [False, True], ids=["initializer", "attribute"])
@pytest.mark.parametrize("indices", [[1, 4], [[0, 1], [2, 0]]], ids=["positions", "coordinates"])
def test_sparse_weights_are_densified(indices, is_attribute):
    model = parse("(float[n,3] x) => (float[n,2] y) { y = MatMul(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
    places = onnx.numpy_helper.from_array(np.int64(indices))
    sparse = onnx.helper.make_sparse_tensor(values, places, [3, 2])
    if is_attribute:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], ["w"], sparse_value=sparse)
        )
    else:
        model.graph.sparse_initializer.append(sparse)
    assert run(model, {"x": np.float32([[1, 2, 3]])}, None).tolist() == [[21, 5]]


def test_other_widths_are_refused_by_name():
    inputs = normal(1, 16), codes(np.uint8, 2, 1, 6), scales(2)
    model, feed = one_node("com.microsoft.MatMulNBits", inputs, K=16, N=2, bits=3, block_size=16)
    with pytest.raises(kiln.Error, match="codes of 3 bits are not supported"):
        run(model, feed, None)
