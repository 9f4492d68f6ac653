"""Forms of ops that ONNX's node tests leave out, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, one_node, parse

CASES = {}


def case(name, op, *inputs, **options):
    CASES[f"{op.rpartition('.')[2]}-{name}"] = (op, inputs, options)


def recurrent_inputs(gates, directions, steps):
    """With a batch of 3, 4 features and 5 hidden units."""
    weights = [normal(directions, gates * 5, size) / 2 for size in (4, 5)]
    lengths = np.int32([steps, 1, max(steps - 1, 1)])
    bias = normal(directions, gates * 10)
    return [normal(steps, 3, 4), *weights, bias, lengths, normal(directions, 3, 5)]


for direction, steps in [("forward", 1), ("reverse", 4), ("bidirectional", 4)]:
    count = 2 if direction == "bidirectional" else 1
    layer = {"direction": direction, "hidden_size": 5, "constants": (1, 2, 3)}
    case(direction, "RNN", *recurrent_inputs(1, count, steps), outputs=2, **layer)
    for late in (0, 1):
        operands = recurrent_inputs(3, count, steps)
        case(f"{direction}{late}", "GRU", *operands, outputs=2, linear_before_reset=late, **layer)
    operands = [*recurrent_inputs(4, count, steps), normal(count, 3, 5) / 2, normal(count, 15)]
    case(direction, "LSTM", *operands, outputs=3, **layer)
case(
    "coupled",
    "LSTM",
    *recurrent_inputs(4, 1, 3)[:4],
    outputs=3,
    hidden_size=5,
    clip=0.7,
    input_forget=1,
    activations=["HardSigmoid", "LeakyRelu", "Softsign"],
    activation_alpha=[0.3, 0.1],
    activation_beta=[0.4],
)

operands = [*recurrent_inputs(4, 1, 2), normal(1, 3, 5)]
operands[4] = np.int32([2, 0, 1])
case("no_steps", "LSTM", *operands, outputs=3, hidden_size=5)

IMAGE = normal(2, 4, 7, 6)
ALIGNMENTS = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
for alignment, mode, scales in itertools.product(
    ALIGNMENTS, ["nearest", "linear", "cubic"], [(2, 3), (0.6, 1.7)]
):
    options = {"mode": mode, "coordinate_transformation_mode": alignment, "constants": (2,)}
    case(
        f"{alignment}-{mode}-{scales}",
        "Resize",
        IMAGE,
        None,
        np.float32([1, 1, *scales]),
        opset=13,
        **options,
    )
case("opset10", "Resize", IMAGE, np.float32([1, 1, 2.5, 2]), opset=10)
case("shrinking10", "Resize", IMAGE, np.float32([1, 1, 0.6, 0.4]), opset=10)
case("linear", "Upsample", IMAGE, opset=7, scales=[1.0, 1.0, 2.0, 1.5], mode="linear")
for mode, padding, corners in itertools.product(
    ["bilinear", "nearest"], ["zeros", "border", "reflection"], [0, 1]
):
    options = {"mode": mode, "padding_mode": padding, "align_corners": corners}
    case(f"{mode}-{padding}-{corners}", "GridSample", IMAGE, normal(2, 3, 5, 2) * 2, **options)
REGIONS = np.float32([[0, 0, 5, 6], [1.5, 2, 2, 9], [-3, -3, 1, 1]])
case("adaptive", "RoiAlign", IMAGE, REGIONS, np.int64([1, 0, 1]), output_height=2, output_width=3)
for scale in (1.0, 0.5):
    regions = np.float32(
        [[1, 0, 0, 5, 6], [0, 1.5, 2.5, 2, 19], [1, -3, -2.5, 1, 1], [0, 40, 0, 50, 3]]
    )
    case(scale, "MaxRoiPool", IMAGE, regions, pooled_shape=[3, 2], spatial_scale=scale)

for reverse in (0, 1):
    case(reverse, "CumSum", normal(2, 5, 300), np.int64(1), constants=(1,), reverse=reverse)

case("old", "ImageScaler", IMAGE, opset=7, scale=0.5, bias=[1.0, 2.0, 3.0, 4.0])
case("old", "Scale", IMAGE, opset=7, scale=0.5)
case("border", "Crop", IMAGE, opset=7, border=[1, 2, 0, 3])
case("scale", "Crop", IMAGE, opset=7, border=[1, 2, 0, 0], scale=[2, 4])
case("old", "DynamicSlice", IMAGE, *np.int64([[1, -4], [9, -1], [1, 3]]), opset=9)
for op in ["Affine", "ParametricSoftplus", "ScaledTanh"]:
    case("old", op, IMAGE, opset=7, alpha=0.5, beta=3.0)

for name, listed in {
    "Relu": [],
    "LeakyRelu": [0.3],
    "Clip": [-1.0, 2.0],
    "HardSigmoid": [0.1, 0.3],
}.items():
    options = {"activation": name, **({"activation_params": listed} if listed else {})}
    operands = [IMAGE, normal(3, 4, 3, 3), normal(3), normal(2, 3, 3, 2)]
    case(name, "com.microsoft.FusedConv", *operands, strides=[2, 2], **options)
for name, named in {
    "Tanh": [],
    "Elu": ["alpha"],
    "Selu": ["alpha", "gamma"],
    "ScaledTanh": ["alpha", "beta"],
}.items():
    options = {f"activation_{parameter}": 0.5 + i for i, parameter in enumerate(named)}
    operands = [normal(3, 4), normal(5, 4), normal(5)]
    case(
        name, "com.microsoft.FusedGemm", *operands, activation=name, transB=1, alpha=2.0, **options
    )

for padding in ["SAME_UPPER", "SAME_LOWER", "VALID"]:
    window = {"auto_pad": padding, "strides": [2, 3]}
    case(padding, "Conv", IMAGE, normal(6, 2, 2, 4), normal(6), group=2, constants=(1, 2), **window)
    case(padding, "ConvTranspose", IMAGE, normal(4, 3, 3, 4), group=2, constants=(1,), **window)
    case(padding, "AveragePool", IMAGE, kernel_shape=[2, 4], **window)
CEILED = {"kernel_shape": [3, 2], "strides": [2, 3], "pads": [1, 0, 1, 1], "ceil_mode": 1}
case("ceil", "AveragePool", IMAGE, **CEILED)
case("indices", "MaxPool", IMAGE, outputs=2, **CEILED)
case(
    "column-major",
    "MaxPool",
    IMAGE,
    outputs=2,
    storage_order=1,
    kernel_shape=[2, 2],
    dilations=[2, 1],
)
case("three", "GlobalLpPool", IMAGE, p=3)

for mode in ["constant", "reflect", "edge", "wrap"]:
    case(mode, "Pad", IMAGE, np.int64([0, 0, 2, 3, 0, 0, 1, 0]), mode=mode, constants=(1,))
case("cropping", "Pad", IMAGE, np.int64([-1, 1, 0, -2, 2, -3, 0, 1]), np.float32(7), constants=(1,))
case("run-time", "Pad", IMAGE, np.int64([-1, 1, 0, -2, 2, -3, 0, 1]), np.float32(7))
case("attributes", "Pad", IMAGE, opset=7, pads=[0, 0, 1, 1, 0, 0, 1, 1], value=2.0)
case("attributes", "Slice", IMAGE, opset=9, starts=[1, -4], ends=[100, -1], axes=[0, 3])
case("attributes", "Clip", IMAGE, opset=7, min=-0.5, max=0.25)
case("attributes", "Split", IMAGE, outputs=2, opset=11, split=[1, 3], axis=1)
case("attribute", "TopK", IMAGE, outputs=2, opset=9, k=2, axis=2)
case("flattening", "Softmax", IMAGE, opset=11, axis=2)
case("flattening", "Hardmax", IMAGE, opset=11)
case("run-time", "Reshape", IMAGE, np.int64([0, -1, 3]))
case("integers", "Pow", np.int64([3, -1, 2, 0]), np.int64([30, -3, -1, 0]))
case("integers", "ReduceL2", np.int32([[3, 4], [6, 8]]), opset=13, axes=[1])
case("pivots", "Det", np.float32([[[0, 2], [3, 1]], [[1, 2], [2, 4]]]))
case("rows", "Unique", np.float32([[2, 1], [1, 3], [2, 1], [1, 2]]), outputs=4, axis=0, sorted=0)
case("large", "Det", normal(3, 12, 12) / 2)
case("singular", "Det", np.float32([[[0, 0], [0, 1]], [[-1, 5], [0, 3]]]))
case("zeros", "Unique", np.float32([0, 2, -0.0, 2, 7]), outputs=4, sorted=0)
case("many", "Unique", (normal(3000) * 300).astype(np.int64) << 32, outputs=4)
case("sorted rows", "Unique", normal(200, 3).astype(np.int8), outputs=4, axis=0)
case("sub-block", "GatherElements", IMAGE, np.int64([[[[1, -1]], [[0, 2]]]]), axis=2)
for equation, shapes in {
    "ij,jk,kl->il": [(2, 3), (3, 4), (4, 2)],
    "bhqd,bhkd": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "a...ii,...j->aj...": [(2, 4, 3, 3), (4, 5)],
    "ab,cb,ab->c": [(2, 3), (4, 3), (2, 3)],
}.items():
    case(equation, "Einsum", *(normal(*shape) for shape in shapes), equation=equation)


def fused(name, op, *inputs, **options):
    case(f"fused-{name}", f"com.microsoft.{op}", *inputs, **options)


TOKENS = normal(2, 3, 32)
for activation in ["Gelu", "QuickGelu", "FastGelu"]:
    fused("plain", activation, TOKENS)
for activation in ["BiasGelu", "FastGelu"]:
    fused("biased", activation, TOKENS, normal(32))
fused("all", "SkipLayerNormalization", TOKENS, TOKENS[::-1], *normal(3, 32), epsilon=1e-5)
fused("all", "SkipSimplifiedLayerNormalization", TOKENS, TOKENS[::-1], *normal(2, 32), epsilon=1e-5)
case("last", "SimplifiedLayerNormalization", TOKENS, normal(32), opset=14, axis=-1)
IDS = np.int32([[4, 0, 2], [1, 1, 3]])
MASK = np.int32([[1, 1, 1], [1, 1, 0]])
TABLES = [normal(rows, 32) for rows in (5, 4, 2)]
fused("all", "EmbedLayerNormalization", IDS, IDS % 2, *TABLES, *normal(2, 32), MASK, outputs=2)
fused(
    "swapped",
    "FusedMatMul",
    normal(3, 2, 4),
    normal(2, 5, 3),
    alpha=0.5,
    transA=1,
    transB=1,
    transBatchA=1,
)
BYTES = (normal(32, 6) * 20).astype(np.int8)
fused("columns", "DynamicQuantizeMatMul", TOKENS, BYTES, abs(normal(6)) / 99, None, normal(6))
fused(
    "zero",
    "MatMulIntegerToFloat",
    abs(BYTES.T).astype(np.uint8),
    BYTES,
    np.float32(0.1),
    abs(normal(6)),
    np.uint8(9),
)

PACKED = [TOKENS, normal(32, 96) / 6, normal(96)]
fused("mask", "Attention", *PACKED, MASK, None, normal(1, 2, 3, 3), num_heads=2)
fused("lengths", "Attention", *PACKED, np.int32([3, 2]), num_heads=2)
fused("starts", "Attention", *PACKED, np.int32([3, 2, 1, 0]), num_heads=2)
fused(
    "past",
    "Attention",
    *PACKED,
    None,
    normal(2, 2, 2, 4, 16),
    outputs=2,
    num_heads=2,
    unidirectional=1,
)
fused("uneven", "Attention", *PACKED, num_heads=2, qkv_hidden_sizes=[24, 24, 48])
fused("mask", "MultiHeadAttention", *normal(3, 2, 3, 32), normal(96), MASK, num_heads=2)
fused("cross", "MultiHeadAttention", TOKENS, *normal(2, 2, 2, 5, 16), num_heads=2, scale=0.3)
CACHES = normal(2, 2, 2, 4, 16)
fused(
    "past",
    "MultiHeadAttention",
    *normal(3, 2, 3, 32),
    None,
    None,
    None,
    *CACHES,
    outputs=3,
    num_heads=2,
    unidirectional=1,
)
ANGLES = [np.cos(normal(9, 8)), np.sin(normal(9, 8))]
fused("each", "RotaryEmbedding", TOKENS, IDS.astype(np.int64), *ANGLES, interleaved=1)
fused(
    "start",
    "RotaryEmbedding",
    normal(2, 2, 3, 32),
    np.int64([4]),
    *ANGLES,
    num_heads=2,
    rotary_embedding_dim=16,
)
GROUPS = {"outputs": 3, "num_heads": 4, "kv_num_heads": 2}
fused(
    "prompt",
    "GroupQueryAttention",
    normal(2, 3, 64),
    *normal(2, 2, 3, 32),
    *CACHES[:, :, :, :0],
    np.int32([2, 2]),
    np.int32(3),
    *ANGLES,
    do_rotary=1,
    **GROUPS,
)
fused(
    "step",
    "GroupQueryAttention",
    normal(2, 1, 128),
    None,
    None,
    *CACHES,
    np.int32([4, 4]),
    np.int32(5),
    *ANGLES,
    do_rotary=1,
    local_window_size=3,
    softcap=2.0,
    **GROUPS,
)

STATISTICS = [*normal(3, 4), abs(normal(4))]
for opset in (7, 9, 13):
    case(
        f"training-{opset}",
        "BatchNormalization",
        normal(5, 4, 3),
        *STATISTICS,
        outputs=5,
        opset=opset,
        momentum=0.7,
    )
for across, scaled in itertools.product([0, 1], repeat=2):
    flags = {"across_channels": across, "normalize_variance": scaled}
    case(
        f"early-{across}-{scaled}",
        "MeanVarianceNormalization",
        normal(2, 3, 4, 5),
        opset=8,
        **flags,
    )


@MODES
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_onnxruntime(name, flags):
    op, inputs, options = CASES[name]
    model, feed = one_node(op, inputs, **options)
    expect_like_onnxruntime(model, [feed], flags)


@MODES
@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_slices_clamp_any_bounds_at_any_size(step, flags):
    model = parse(
        """(float[n] x, int64[1] start, int64[1] end) => (float[m] y) {
            y = Slice(x, start, end, axes, step)
        }""",
        axes=[0],
        step=[step],
    )
    bounds = [-(2**63), -7, -2, 0, 1, 4, 5, 2**40]
    feeds = [
        {"x": normal(size), "start": np.int64([start]), "end": np.int64([end])}
        for size, start, end in itertools.product([0, 1, 5], bounds, bounds)
    ]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
def test_windows_and_resizing_follow_symbolic_sizes(flags):
    model = parse(
        """(float[1, 2, h, w] x) => (float[1, 2, a, b] y) {
            c = Conv <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, filter)
            p = AveragePool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]> (c)
            doubled = Resize(p, , twice)
            odd = Resize <mode = "linear"> (doubled, , scales)
            sizes = Shape(x)
            y = Resize(odd, , , sizes)
        }""",
        filter=normal(2, 2, 3, 3),
        twice=np.float32([1, 1, 2, 2]),
        scales=np.float32([1, 1, 0.7, 1.5]),
    )
    feeds = [{"x": normal(1, 2, *size)} for size in [(8, 8), (19, 5), (3, 41)]]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
@pytest.mark.parametrize("shape", [(0, 3, -1), (0, 6, -1), (0, 4, -1), (0, 12, -1), (-1, 3, 8)])
def test_instances_of_a_reshaped_image(shape, flags):
    """Only the first two are groups of whole channels."""
    model = parse(
        """(float[n, 6, h, 4] x) => (float[?, ?, ?] y) {
            grouped = Reshape(x, shape)
            y = InstanceNormalization(grouped, scale, bias)
        }""",
        shape=np.int64(shape),
        scale=normal(shape[1]),
        bias=normal(shape[1]) + 1,
    )
    expect_like_onnxruntime(model, [{"x": normal(2, 6, 5, 4)}, {"x": normal(1, 6, 1, 4)}], flags)


@MODES
@pytest.mark.parametrize(("size", "length"), [(2048, 2048), (300, 400), (999, 17 * 19), (67, 67)])
@pytest.mark.parametrize("parts", [1, 2])
def test_long_transforms_are_exact(size, length, parts, flags):
    x = normal(2, size, parts).astype(float)
    options = {"inverse": 1} if parts == 2 else {"onesided": 1}
    model, feed = one_node("DFT", [x, np.int64(length)], constants=(1,), **options)
    (result,) = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
    transform = np.fft.ifft if parts == 2 else np.fft.rfft
    np.testing.assert_allclose(result @ [1, 1j], transform(x @ [1, 1j][:parts], length), atol=1e-12)


@MODES
def test_a_steady_signal_has_a_phase_as_exporters_write_it(flags):
    model = parse(
        """(float[1, n] x) => (float[1, ?, ?, 1] phase) {
            spectrum = STFT(x, step, window)
            real, imaginary = Split <axis = -1, num_outputs = 2> (spectrum)
            slope = Div(imaginary, real)
            phase = Atan(slope)
        }""",
        step=2,
        window=np.float32([0, 0.5, 1, 0.5]),
    )
    session = kiln.Session(model.SerializeToString(), flags=flags)
    assert np.isfinite(session.run(None, {"x": np.full((1, 8), 0.25, np.float32)})).all()


@MODES
@pytest.mark.parametrize("length", [20, 64, 400])
def test_only_silence_has_a_spectrum_with_zeros(length, flags):
    signals = np.float32([np.ones((length, 1)), np.zeros((length, 1))])
    model, feed = one_node("DFT", [signals, np.int64(length)], onesided=1)
    steady, silent = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)[0]
    assert steady.any(axis=-1).all()
    np.testing.assert_allclose(steady[1:], 0, atol=1e-12)
    assert not silent.any()


@MODES
def test_a_mask_is_searched_once_for_all_that_it_indexes(flags):
    model = parse(
        """(bool[n] mask, bool[n] other) => (int64[1, ?] sum, int64[1, ?] third) {
            first = NonZero(mask)
            second = NonZero(mask)
            sum = Add(first, second)
            third = NonZero(other)
        }"""
    )
    feed = {"mask": np.bool_([1, 0, 1]), "other": np.bool_([0, 1, 0])}
    report = expect_like_onnxruntime(model, [feed], flags).explain()
    assert [op["primitive"] for op in report["outside"]].count("nonzero") == 2


@pytest.mark.parametrize("largest", [0, 1])
def test_top_k_of_long_lines_keeps_ties_in_order_and_nan_greatest(largest):
    x = np.round(normal(3000, 2) * 2)
    x[[700, 2900], 1] = np.nan
    model = parse(
        f"""(float[3000,2] x) => (float[40,2] values, int64[40,2] positions) {{
            values, positions = TopK<axis = 0, largest = {largest}>(x, k)
        }}""",
        k=np.array([40]),
    )
    _, positions = kiln.Session(model.SerializeToString()).run(None, {"x": x})
    keys = np.nan_to_num(x, nan=np.inf) * (-1 if largest else 1)
    np.testing.assert_array_equal(positions, np.argsort(keys, axis=0, kind="stable")[:40])


@pytest.mark.parametrize("threads", [1, 2])
def test_both_directions_of_a_long_layer_finish(threads):
    """Its two loops run side by side, and pause several times."""
    weights = [normal(2, 4 * 128, size) / 16 for size in (4, 128)]
    model, feed = one_node(
        "LSTM",
        [normal(2000, 1, 4), *weights],
        outputs=3,
        constants=(1, 2),
        hidden_size=128,
        direction="bidirectional",
    )
    expect_like_onnxruntime(model, [feed], f"--threads={threads}")
