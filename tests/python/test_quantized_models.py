"""Small networks as quantizers write them: their results, and what their products become."""

import re

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnxruntime import quantization

import kiln
from bench.race import difference
from onnx_checks import normal, parse, plain_onnxruntime
from tensorflow_files import constant, graph, node, placeholder

NETWORKS = {
    "vision": parse(
        """(float[n,3,12,12] x) => (float[n,5] y) {
            a = Conv<pads = [1, 1, 1, 1]>(x, stem, bias)
            b = Relu(a)
            c = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(b)
            d = Conv<group = 8, pads = [1, 1, 1, 1]>(c, depthwise)
            e = Clip(d, zero, six)
            f = Conv(e, pointwise, bias)
            g = Add(f, c)
            h = Concat<axis = 1>(g, c)
            i = GlobalAveragePool(h)
            j = Flatten(i)
            y = Gemm<transB = 1>(j, head)
        }""",
        stem=normal(8, 3, 3, 3) / 4,
        bias=normal(8),
        depthwise=normal(8, 1, 3, 3),
        pointwise=normal(8, 8, 1, 1) / 3,
        head=normal(5, 16),
        zero=np.float32(0),
        six=np.float32(6),
    ),
    "attention": parse(
        """(float[n,6,16] x) => (float[n,6,16] y) {
            queries = MatMul(x, first)
            keys = MatMul(x, second)
            columns = Transpose<perm = [0, 2, 1]>(keys)
            scores = MatMul(queries, columns)
            shares = Softmax(scores)
            y = MatMul(shares, x)
        }""",
        first=normal(16, 12) / 9,
        second=normal(12, 16).T / 9,
    ),
}
FEEDS = {"vision": {"x": normal(3, 3, 12, 12)}, "attention": {"x": normal(2, 6, 16)}}
UNSIGNED = quantization.QuantType.QUInt8
SETTINGS = {
    "qdq": {},
    "qdq_per_channel": {"per_channel": True, "activation_type": UNSIGNED},
    "qdq_unsigned": {"activation_type": UNSIGNED, "weight_type": UNSIGNED},
    "operators": {
        "quant_format": quantization.QuantFormat.QOperator,
        "activation_type": UNSIGNED,
        "weight_type": UNSIGNED,
    },
}


class Calibration:
    def __init__(self, feed):
        self.feeds = iter([feed])

    def get_next(self):
        return next(self.feeds, None)


def run_and_dump(model, feed, folder, flags=""):
    """The results, and the graph after the passes."""
    results = kiln.Session(model, flags=f"--dump_to={folder} {flags}").run(None, feed)
    return results, next(folder.glob("*optimized*")).read_text()


def product_types(text):
    return set(re.findall(r"= (?:dot|convolution) .*dtype=(\w+)", text))


def check_on_integers(network, feed, setting, folder):
    """Quantizes a network and checks its results. Returns its graph after the passes."""
    path = folder / "model.onnx"
    onnx.save(network, folder / "float.onnx")
    quantization.quantize_static(
        folder / "float.onnx", path, Calibration(feed), **SETTINGS[setting]
    )
    results, text = run_and_dump(path, feed, folder)
    # One step of the output is at least 1/255 of its largest magnitude.
    assert difference(results, plain_onnxruntime(onnx.load(path)).run(None, feed)) < 1e-2
    assert product_types(text) == {"i32"}
    return text


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("name", NETWORKS)
def test_every_product_runs_on_integers(name, setting, tmp_path):
    text = check_on_integers(NETWORKS[name], FEEDS[name], setting, tmp_path)
    assert text.count("= transpose") == 1
    assert not re.search(r"= (reduce_window .*max|concat).* : f32", text)


@pytest.mark.parametrize("setting", [name for name in SETTINGS if name.startswith("qdq")])
def test_transposed_convolutions_run_on_integers(setting, tmp_path):
    decoder = parse(
        """(float[n,8,5,5] x) => (float[n,4,20,20] y) {
            a = ConvTranspose<strides = [2, 2]>(x, even, bias)
            b = Relu(a)
            y = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1],
                              output_padding = [1, 1]>(b, odd)
        }""",
        even=normal(8, 12, 2, 2) / 3,
        bias=normal(12),
        odd=normal(12, 4, 3, 3) / 5,
    )
    text = check_on_integers(decoder, {"x": normal(2, 8, 5, 5)}, setting, tmp_path)
    assert "transposed_convolution" not in text


def test_a_transposed_convolution_with_groups_runs_on_integers(tmp_path):
    decoder = parse(
        """(float[n,8,5,5] x) => (float[n,12,12,12] y) {
            y = ConvTranspose<strides = [2, 2], group = 2>(x, filter)
        }""",
        filter=normal(8, 6, 4, 4) / 3,
    )
    text = check_on_integers(decoder, {"x": normal(2, 8, 5, 5)}, "qdq", tmp_path)
    assert "transposed_convolution" not in text


@pytest.mark.parametrize("setting", SETTINGS)
def test_an_activation_becomes_one_table(setting, tmp_path):
    swish = parse(
        """(float[n,8,9,9] x) => (float[n,8,9,9] y) {
            a = Conv(x, first)
            b = Sigmoid(a)
            c = Mul(a, b)
            y = Conv(c, second)
        }""",
        first=normal(8, 8, 1, 1),
        second=normal(8, 8, 1, 1) / 3,
    )
    text = check_on_integers(swish, {"x": normal(2, 8, 9, 9)}, setting, tmp_path)
    assert (text.count("= gather"), text.count("= logistic")) == (1, 0)


def fake_quantize(x, low, high, steps):
    step = (high - low) / steps
    depth = np.floor(-low / step + 0.5)
    return (np.clip(np.floor(x / step + 0.5) + depth, 0, steps) - depth) * step


@pytest.mark.parametrize("is_narrow", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
def test_fake_quantization_runs_on_integers(bits, is_narrow, tmp_path):
    x, weights = normal(5, 24), normal(24, 7)
    low, high = -1 - abs(normal(7)), 1.5 + abs(normal(1, 7)[0])
    levels = {"num_bits": bits, "narrow_range": is_narrow}
    model = graph(
        placeholder("x", [-1, 24]),
        *map(constant, ["w", "low", "high"], [weights, low, high]),
        node("a", "FakeQuantWithMinMaxArgs", "x", min=-1.0, max=2.0, **levels),
        node("b", "FakeQuantWithMinMaxVarsPerChannel", "w", "low", "high", **levels),
        node("product", "MatMul", "a", "b"),
        node("positive", "Relu", "product"),
        node("y", "FakeQuantWithMinMaxArgs", "positive", min=0.0, max=7.0, **levels),
    )
    (result,), text = run_and_dump(model, {"x": x}, tmp_path)
    steps = 2**bits - 1 - is_narrow
    product = fake_quantize(x, -1, 2, steps) @ fake_quantize(weights, low, high, steps)
    np.testing.assert_allclose(result, fake_quantize(product, 0, 7, steps), atol=1e-5)
    assert product_types(text) == {"i32"}
    assert text.count("a NaN cannot be quantized") == 1  # Only the input can hold one.


@pytest.mark.parametrize(("weights", "bound"), [("f16", 5e-4), ("int8", 1e-2), ("int4", 0.15)])
@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("mode", ["", "--auto_jit=-1"])
def test_converted_weights_are_close(weights, bound, is_transposed, mode, tmp_path):
    # Columns differ greatly in size, so a scale in the wrong place would show.
    sizes = np.float32(10) ** np.linspace(-3, 3, 45, dtype=np.float32)
    matrix = normal(75, 45) * sizes
    model = parse(
        f"(float[n,75] x) => (float[n,45] y) {{ y = Gemm<transB = {is_transposed:d}>(x, w) }}",
        w=matrix.T if is_transposed else matrix,
    )
    x = normal(9, 75)
    flags = f"--weights={weights} {mode}"
    (result,), text = run_and_dump(model.SerializeToString(), {"x": x}, tmp_path, flags)
    assert bound / 30 < difference([result / sizes], [x @ matrix / sizes]) < bound
    assert "constant f32[75,45]" not in text


@pytest.mark.parametrize(("dtype", "step"), [(np.float16, 2**-10), (ml_dtypes.bfloat16, 2**-7)])
def test_a_model_of_half_floats_keeps_its_weights_narrow(dtype, step, tmp_path):
    table, scales = normal(40, 64).astype(dtype), (abs(normal(48)) / 30).astype(dtype)
    codes, rows = (normal(64, 48) * 30).astype(np.int8), np.int64([[1, 5, 39]])
    model = parse(
        """(int64[b,n] rows) => (float[b,n,48] y) {
            x = Gather(table, rows)
            weights = DequantizeLinear(codes, scales)
            product = MatMul(x, weights)
            y = Cast<to = 1>(product)
        }""",
        table=table,
        codes=codes,
        scales=scales,
    )
    results, text = run_and_dump(model.SerializeToString(), {"rows": rows}, tmp_path)
    assert difference(results, [np.float32(table)[rows] @ (codes * np.float32(scales))]) < step
    assert re.search(r"= cast .* f32\[1,64,48\]\n.* = dot", text)


def test_f16_weights_are_rounded_as_numpy_rounds_them():
    halves = np.arange(0x7BFF, dtype=np.uint16).view(np.float16)
    ties = np.float32(halves) + np.float32(np.spacing(halves)) / 2
    row = np.concatenate([ties, -np.nextafter(ties, 0), np.nextafter(ties, np.inf)])[None]
    model = parse("(float[n,1] x) => (float[n,?] y) { y = MatMul(x, w) }", w=row)
    session = kiln.Session(model.SerializeToString(), flags="--weights=f16")
    (result,) = session.run(None, {"x": np.float32([[1]])})
    np.testing.assert_array_equal(result, np.float16(row))


@pytest.mark.parametrize(
    "mode", ["", "--verify_clusters", "--async_compilation", "--contractions=onednn"]
)
def test_converted_weights_outlast_their_staging(mode):
    """They span many pages, which are given back once no run can read them."""
    matrix, x = np.round(normal(256, 256) * 9), np.round(normal(3, 256))
    model = parse("(float[n,256] x) => (float[n,256] y) { y = MatMul(x, w) }", w=matrix)
    session = kiln.Session(model.SerializeToString(), flags=f"--weights=f16 {mode}")
    for rows in (3, 1, 2):
        np.testing.assert_array_equal(session.run(None, {"x": x[:rows]})[0], x[:rows] @ matrix)


@pytest.mark.parametrize(
    "product",
    [
        "y = com.microsoft.MatMulNBits<K = 64, N = 4096, block_size = 16>(x, bytes, scales, pairs)",
        "w = DequantizeLinear<block_size = 16>(codes, scales, zeros)  y = Gemm<transB = 1>(x, w)",
    ],
)
def test_the_zero_points_of_a_large_matrix_are_unpacked_at_load(product, tmp_path):
    random = np.random.default_rng(0)
    model = parse(
        f"(float[n,64] x) => (float[n,4096] y) {{ {product} }}",
        21,
        scales=normal(4096, 4) / 50,
        bytes=random.integers(256, size=(4096, 4, 8), dtype=np.uint8),
        pairs=random.integers(256, size=(4096, 2), dtype=np.uint8),
        codes=random.integers(-8, 8, (4096, 64)).astype(ml_dtypes.int4),
        zeros=random.integers(-8, 8, (4096, 4)).astype(ml_dtypes.int4),
    )
    feed = {"x": normal(2, 64)}
    results, text = run_and_dump(model.SerializeToString(), feed, tmp_path)
    assert difference(results, plain_onnxruntime(model).run(None, feed)) < 1e-5
    assert set(re.findall(r"%\w+ = (\w+)", text)) == {
        "input",
        "constant",
        "dequantize_blocks",
        "dot",
    }


@pytest.mark.parametrize("rows", ["n", "n,s", "1,1"])
def test_int4_weights_meet_rounded_rows_as_integers(rows, tmp_path):
    model = parse(
        f"(float[{rows},128] x) => (float[{rows},64] y) {{ y = MatMul(x, w) }}", w=normal(128, 64)
    )
    flags = f"--weights=int4 --dump_to={tmp_path} --enable_lazy_compilation=false"
    kiln.Session(model.SerializeToString(), flags=flags)
    assert any("lane_dot" in kernel.read_text() for kernel in tmp_path.glob("*.loop"))
