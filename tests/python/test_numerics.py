"""The contract of docs/numerics.md, on models as users write them."""

import ml_dtypes
import numpy as np
import pytest

import kiln
from onnx_checks import MODES, normal, parse

pytestmark = MODES
f16, f32, f64 = np.float16, np.float32, np.float64


def run(text, flags, feed, **weights):
    return kiln.Session(parse(text, **weights).SerializeToString(), flags=flags).run(None, feed)


def expect_equal(result, expected):
    np.testing.assert_array_equal(result, expected, strict=True)


# A value is one number


def test_equal_squares_cancel(flags):
    text = """(float[n] a, float[n] b) => (float[n] y) {
        p = Mul(a, a) q = Mul(b, b) d = Sub(p, q) y = Sqrt(d) }"""
    expect_equal(run(text, flags, {"a": normal(37), "b": normal(37)})[0], np.zeros(37, f32))


def test_a_white_pixel_stays_inside_the_domain_of_a_power(flags):
    text = """(float[n] x) => (float[n] y) <float white = {255}, float one = {1}, float g = {2.2}> {
        s = Div(x, white) d = Sub(one, s) y = Pow(d, g) }"""
    expect_equal(run(text, flags, {"x": f32([255, 0] * 9)})[0], f32([0, 1] * 9))


def test_a_masked_row_with_a_temperature_is_uniform(flags):
    text = "(float[2,n] x) => (float[2,n] y) <float t = {0.7}> { s = Div(x, t) y = Softmax(s) }"
    (y,) = run(text, flags, {"x": np.full((2, 32), -1e12, f32)})
    expect_equal(y, np.full((2, 32), 1 / 32, f32))


@pytest.mark.parametrize("op", ["Sin", "Cos", "Tan"])
def test_an_element_does_not_depend_on_its_neighbours(flags, op):
    x = normal(256)
    beside_large = x.copy()
    beside_large[::4] = 1e30
    text = f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}"
    plain, mixed = (run(text, flags, {"x": each})[0] for each in (x, beside_large))
    expect_equal(mixed[x == beside_large], plain[x == beside_large])


def test_small_results_of_composite_ops_keep_their_digits(flags):
    text = "(float[n] x) => (a, b) { a = LogSoftmax(x) b = com.microsoft.FastGelu(x) }"
    logs, gelu = run(text, flags, {"x": f32([20, -6])})
    np.testing.assert_allclose(logs, [-np.exp(-26), -26], rtol=1e-5)
    np.testing.assert_allclose(gelu, [20, -8.439647e-11], rtol=1e-5)


# Division


@pytest.mark.parametrize(
    ("between", "expected"),
    [("ReduceMax<axes=[1]>(q)", [[1]] * 3), ("CumSum(q, axis)", [[1, 2, 3, 4]] * 3)],
)
def test_a_quotient_is_exact_whatever_reads_it(flags, between, expected):
    text = f"""(float[n,4] x) => (y) <float c = {{41}}, int64 axis = {{1}}> {{
        q = Div(x, c) b = {between} y = Floor(b) }}"""
    session = kiln.Session(parse(text, opset=17).SerializeToString(), flags=flags)
    expect_equal(session.run(None, {"x": np.full((3, 4), 41, f32)})[0], f32(expected))


@pytest.mark.parametrize(("op", "apply"), [("Div", np.divide), ("Mul", np.multiply)])
def test_a_scale_after_a_product_rounds_as_written(flags, op, apply):
    rng = np.random.default_rng(0)
    x, w = f32(rng.integers(-50, 50, (9, 20))), f32(rng.integers(-50, 50, (20, 5)))
    c = f32([41, 49, 97, 0.1, 0.7])
    text = f"(float[n,20] x) => (y) {{ p = MatMul(x, w) y = {op}(p, c) }}"
    expect_equal(run(text, flags, {"x": x}, w=w, c=c)[0], apply(x @ w, c))


def test_a_quantizer_divides_a_sum_of_dequantized_values(flags):
    text = """(uint8[n,1] a, uint8[1,n] b) => (y) <float s = {0.1}, float t = {0.6}> {
        u = DequantizeLinear(a, s) v = DequantizeLinear(b, s) w = Add(u, v)
        y = QuantizeLinear(w, t) }"""
    codes = np.arange(256, dtype=np.uint8)
    a, b = codes[:, None], codes[None, :]
    expected = np.rint((f32(a) * f32(0.1) + f32(b) * f32(0.1)) / f32(0.6)).astype(np.uint8)
    expect_equal(run(text, flags, {"a": a, "b": b})[0], expected)


# Convolutions


def convolve(x, w, pads, flags):
    sizes = ",".join(map(str, x.shape))
    text = f"(float[{sizes}] x) => (y) {{ y = Conv<pads={pads}>(x, w) }}"
    return run(text, flags, {"x": x}, w=w)[0]


def windows_of(x):
    padded = np.pad(f64(x), [(0, 0), (0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))


def test_a_filter_of_ones_counts_exactly(flags):
    mask = np.repeat(f32(normal(1, 1, 24, 24) > 1), 32, 1)
    counts = convolve(mask, np.ones((32, 32, 3, 3), f32), [1] * 4, flags)
    expect_equal(counts, np.repeat(f32(windows_of(mask).sum((1, 4, 5)))[:, None], 32, 1))


def test_a_window_of_zeros_gives_zero(flags):
    x = normal(1, 32, 24, 24) * f32(normal(1, 1, 24, 24) > 1.3)
    y = convolve(x, normal(32, 32, 3, 3), [1] * 4, flags)
    is_hole = (windows_of(x) == 0).all((1, 4, 5))[:, None]
    expect_equal(y == 0, np.repeat(is_hole, 32, 1))


def test_a_large_pixel_spoils_no_other_result(flags):
    x, w = np.abs(normal(1, 32, 24, 24)), np.abs(normal(32, 32, 3, 3))
    x[0, 5, 9, 14] = 1e10
    expected = np.einsum("nchwij,ocij->nohw", windows_of(x), f64(w))
    np.testing.assert_allclose(convolve(x, w, [1] * 4, flags), expected, rtol=1e-5)


@pytest.mark.parametrize("future", [1e8, np.inf, np.nan])
def test_a_causal_convolution_does_not_read_the_future(flags, future):
    x, w = np.abs(normal(1, 64, 200)), np.abs(normal(64, 64, 7))
    before = convolve(x, w, [6, 0], flags)
    x[..., 101:] = future
    after = convolve(x, w, [6, 0], flags)
    np.testing.assert_allclose(after[..., :101], before[..., :101], rtol=1e-5)


def test_an_infinite_weight_gives_infinities(flags):
    w = normal(32, 32, 3, 3)
    w[3, 0, 1, 1] = np.inf
    y = convolve(np.abs(normal(1, 32, 24, 24)), w, [0] * 4, flags)
    assert (y[0, 3] == np.inf).all() and np.isfinite(np.delete(y, 3, 1)).all()


# 16-bit floats


@pytest.mark.parametrize("outputs", ["y", "y, squares, variance"])
def test_a_layer_norm_in_pieces_does_not_overflow(flags, outputs):
    text = f"""(float16[n,64] x) => ({outputs}) <int64[1] last = {{-1}}> {{
        mean = ReduceMean(x, last) centred = Sub(x, mean) squares = Mul(centred, centred)
        variance = ReduceMean(squares, last) deviation = Sqrt(variance)
        y = Div(centred, deviation) }}"""
    signs = np.tile(f16([1, -1]), (3, 32))
    y, *others = run(text, flags, {"x": 800 * signs})
    expect_equal(y, signs)
    assert all(np.isinf(other).all() for other in others)


@pytest.mark.parametrize(
    "product", ["MatMul(x, w)", "Gemm(x, w)", "Einsum<equation='ij,jk->ik'>(x, w)"]
)
def test_a_product_can_be_scaled_back(flags, product):
    product = product.replace("'", '"')
    text = f"(float16[n,16] x) => (y) {{ p = {product} t = Transpose(p) y = Mul(t, s) }}"
    feed = {"x": np.full((2, 16), 100, f16)}
    (y,) = run(text, flags, feed, w=np.full((16, 8), 64, f16), s=f16(0.125))
    expect_equal(y, np.full((8, 2), 12800, f16))


def test_bfloat16_keeps_a_small_addend(flags):
    text = "(bfloat16[n] a, bfloat16[n] b) => (y) { s = Add(a, b) y = Sub(s, a) }"
    a, b = np.full(9, 4096, ml_dtypes.bfloat16), np.ones(9, ml_dtypes.bfloat16)
    expect_equal(run(text, flags, {"a": a, "b": b})[0], b)


def test_a_cast_to_16_bits_rounds_and_one_to_f32_does_not(flags):
    text = """(float16[n] x) => (wide, rounded) {
        p = Mul(x, x) wide = Cast<to=1>(p) h = Cast<to=10>(wide) rounded = Cast<to=1>(h) }"""
    wide, rounded = run(text, flags, {"x": f16([300, 47])})
    expect_equal(wide, f32([90000, 2209]))
    expect_equal(rounded, f32([np.inf, 2208]))


@pytest.mark.parametrize("is_constant", [False, True])
def test_decisions_see_16_bit_floats_rounded(flags, is_constant):
    """0.9 is 0.8999 in f16, and ten times that rounds to 9."""
    text = f"""({"" if is_constant else "float16[3] x"}) => (whole, code, nine, overflows, best) {{
        p = Mul(x, ten) whole = Floor(p) code = Cast<to=6>(p) nine = Equal(p, exact)
        overflows = IsInf(p) s = Div(ten, x) t = Add(s, large) best = ArgMin(t) }}"""
    given = {"x": f16([0.9, 0.95, 9000])}
    constants = {"ten": f16(10), "exact": f16(9), "large": f16(60000)}
    feed, constants = ({}, constants | given) if is_constant else (given, constants)
    found = [result.tolist() for result in run(text, flags, feed, **constants)]
    assert found[:2] == [[9, 9, np.inf], [9, 9, 2**31 - 1]]
    assert found[2:] == [[True, False, False], [False, False, True], [0]]


def test_a_guard_and_what_it_guards_see_one_16_bit_float(flags):
    text = """(float16[n] x) => (y) {
        p = Mul(x, ten) holds = GreaterOrEqual(p, nine) d = Sub(p, nine) r = Sqrt(d)
        y = Where(holds, r, ten) }"""
    (y,) = run(text, flags, {"x": f16([0.9, 0.5])}, ten=f16(10), nine=f16(9))
    expect_equal(y, f16([0, 10]))


def test_arithmetic_on_16_bit_constants_is_known_at_load_and_unrounded(flags):
    text = """(float[2,3] x) => (y) {
        p = Mul(c, c) r = Reshape(p, one) q = Div(r, c) d = Div(q, c) axes = Cast<to=7>(d)
        y = ReduceSum<keepdims=0>(x, axes) }"""
    (y,) = run(text, flags, {"x": np.ones((2, 3), f32)}, c=f16(300), one=[1])
    expect_equal(y, f32([3, 3]))


def test_an_attribute_is_not_rounded_to_16_bits(flags):
    text = "(float16[n] x) => (y) { y = ThresholdedRelu<alpha=0.9999>(x) }"
    expect_equal(run(text, flags, {"x": f16([0.5, 1])})[0], f16([0, 1]))


@pytest.mark.parametrize("pool", ["MaxPool", "AveragePool"])
def test_pooling_of_16_bit_floats(flags, pool):
    text = f"(float16[n,19,6,8] x) => (y) {{ y = {pool}<kernel_shape=[2,2], strides=[2,2]>(x) }}"
    x = f16(np.rint(normal(2, 19, 6, 8) * 16))
    fold = np.max if pool == "MaxPool" else np.mean
    expect_equal(run(text, flags, {"x": x})[0], fold(x.reshape(2, 19, 3, 2, 4, 2), (3, 5)))


# Long sums

LONG = 1_000_000
PLAIN = 2e-5  # What a block of 1,024 equal products may lose in f32, as oneDNN adds them.
TERMS = f32([0.6931, 0.4791, 0.5077])


@pytest.mark.parametrize("is_symbolic", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(f32, 4e-6), (f64, 1e-14)])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_mean_of_many_equal_numbers(flags, axis, dtype, tolerance, is_symbolic):
    terms = dtype([0.6931, 0.4791, 0.5077])
    x = np.ascontiguousarray(np.moveaxis(np.tile(terms, (LONG, 1)), 0, axis))
    sizes = "a,b" if is_symbolic else ",".join(map(str, x.shape))
    text = f"""({"float" if dtype is f32 else "double"}[{sizes}] x) => (y)
        <int64[1] axes = {{{axis}}}> {{ y = ReduceMean<keepdims=0>(x, axes) }}"""
    np.testing.assert_allclose(run(text, flags, {"x": x})[0], terms, rtol=tolerance)


@pytest.mark.parametrize("name", ["float", "double"])
def test_a_long_sum_keeps_infinities(flags, name):
    x = np.ones((3, 5000), f32 if name == "float" else f64)
    x[0, 7], x[1, 7], x[2, 7], x[2, 4000] = np.inf, -np.inf, np.inf, -np.inf
    text = f"({name}[3,n] x) => (y) <int64[1] axes = {{1}}> {{ y = ReduceSum(x, axes) }}"
    np.testing.assert_array_equal(run(text, flags, {"x": x})[0], [[np.inf], [-np.inf], [np.nan]])


def test_an_instance_norm_of_a_large_volume(flags):
    x = np.tile(f32([10.1, 10.9]), (1, 1, 64, 16384, 1))
    text = "(float[n,1,d,h,w] x) => (y) { y = InstanceNormalization<epsilon=0.0>(x, one, zero) }"
    (y,) = run(text, flags, {"x": x}, one=f32([1]), zero=f32([0]))
    np.testing.assert_allclose(y, np.sign(x - 10.5), rtol=1e-5)


@pytest.mark.parametrize("rows", [1, 7])
@pytest.mark.parametrize(("depth", "tolerance"), [(3000, PLAIN), (30_000, 1e-5), (LONG, 1e-5)])
@pytest.mark.parametrize("is_symbolic", [False, True])
def test_a_deep_product(flags, rows, depth, tolerance, is_symbolic):
    size = "k" if is_symbolic else depth
    text = f"(float[{rows},{size}] a, float[{size},3] b) => (y) {{ y = MatMul(a, b) }}"
    feed = {"a": np.ones((rows, depth), f32), "b": np.tile(TERMS, (depth, 1))}
    expected = np.tile(f64(TERMS) * depth, (rows, 1))
    np.testing.assert_allclose(run(text, flags, feed)[0], expected, rtol=tolerance)


@pytest.mark.parametrize("size", ["k", 80_000])
def test_a_deep_product_of_quantized_values_does_not_overflow(flags, size):
    text = f"""(uint8[1,{size}] a, int8[{size},2] b) => (y) <float s = {{0.5}}> {{
        u = DequantizeLinear(a, s) v = DequantizeLinear(b, s) y = MatMul(u, v) }}"""
    feed = {"a": np.full((1, 80_000), 255, np.uint8), "b": np.full((80_000, 2), 127, np.int8)}
    np.testing.assert_allclose(run(text, flags, feed)[0], 80_000 * 255 * 127 / 4, rtol=1e-5)


@pytest.mark.parametrize(
    "window",
    [
        "AveragePool<kernel_shape=[400,500]>(x)",
        "Conv<group=3>(x, each)",
        "Conv(x, diagonal)",
    ],
)
def test_a_large_window(flags, window):
    x = np.broadcast_to(TERMS[:, None, None], (1, 3, 400, 500))
    each = np.full((3, 1, 400, 500), 1 / 200_000, f32)
    diagonal = each * np.eye(3, dtype=f32)[:, :, None, None]
    text = f"(float[1,3,400,500] x) => (y) {{ y = {window} }}"
    (y,) = run(text, flags, {"x": x}, each=each, diagonal=diagonal)
    np.testing.assert_allclose(y.ravel(), TERMS, rtol=1e-5)


@pytest.mark.parametrize("bins", [3, 2 * LONG])
def test_many_updates_of_one_element(flags, bins):
    text = """(float[b] x, int64[n] i, float[n] u) => (y) {
        y = ScatterElements<reduction="add">(x, i, u) }"""
    count = LONG // 3
    feed = {"x": np.ones(bins, f32), "i": np.tile([0, 1, -1], count), "u": np.tile(TERMS, count)}
    expected = np.ones(bins)
    expected[[0, 1, -1]] += f64(TERMS) * count
    np.testing.assert_allclose(run(text, flags, feed)[0], expected, rtol=1e-6)
