"""Ops that have algorithms of their own, at sizes that reach all their paths and threads."""

import numpy as np
import pytest

import kiln
from onnx_checks import COMPILED, expect_like_onnxruntime, normal, one_node, parse

ON_THREADS = pytest.mark.parametrize(
    "flags", [f"{COMPILED} --threads=1", f"{COMPILED} --threads=5", "--auto_jit=-1"]
)


def random_source():
    return np.random.default_rng(0)


def expect_node(flags, op, *inputs, **options):
    model, feed = one_node(op, inputs, **options)
    expect_like_onnxruntime(model, [feed], flags)


def run_node(flags, op, *inputs, **options):
    model, feed = one_node(op, inputs, **options)
    return kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)


@ON_THREADS
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("inverse", [0, 1])
def test_one_session_transforms_signals_of_any_length(flags, parts, inverse):
    text = f"(float[B, T, {parts}] x) => (float[] y) {{ y = DFT<inverse = {inverse}>(x) }}"
    model = parse(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    session = kiln.Session(model.SerializeToString(), flags=flags)
    lengths = [*range(1, 45), 74, 82, 101, 400, 1369, 2048, 4099]
    for lines, length in [*((7, length) for length in lengths), (1, 48_000), (1, 30_011)]:
        x = normal(lines, length, parts)
        signal = x.astype(np.float64) @ np.array([1, 1j][:parts])
        spectrum = np.fft.ifft(signal) if inverse else np.fft.fft(signal)
        expected = np.stack([spectrum.real, spectrum.imag], -1)
        np.testing.assert_allclose(session.run(None, {"x": x})[0], expected, rtol=1e-6, atol=1e-9)


@ON_THREADS
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    ("shape", "count"),
    [((5000, 8), 2), ((40, 3000), 20), ((3, 500), 500), ((1, 90_001), 7), ((1, 90_001), 90_001)],
)
def test_top_k_keeps_ties_in_their_order(flags, largest, dtype, shape, count):
    x = np.round(normal(*shape) * 50).astype(dtype)
    values, positions = run_node(flags, "TopK", x, np.int64([count]), outputs=2, largest=largest)
    expected = np.argsort(-x if largest else x, kind="stable")[:, :count]
    np.testing.assert_array_equal(positions, expected)
    np.testing.assert_array_equal(values, np.take_along_axis(x, expected, 1))


@ON_THREADS
@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("share", [0.002, 0.5, 0.995, 1])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-42, 3.4028235e38, 1.5])
def test_top_k_of_long_rows_with_many_of_one_value(flags, largest, share, special):
    x = normal(4, 5003)
    x[1], x[2], x[3] = np.abs(x[1]), -np.abs(x[2]), np.sort(x[3])
    x[random_source().random(x.shape) < share] = special
    _, positions = run_node(flags, "TopK", x, np.int64([50]), outputs=2, largest=largest)
    keys = np.nan_to_num(x.astype(np.float64), nan=1e301, posinf=1e300, neginf=-1e300)
    expected = np.argsort(-keys if largest else keys, kind="stable")[:, :50]
    np.testing.assert_array_equal(positions, expected)


@ON_THREADS
@pytest.mark.parametrize(
    ("reduction", "combine"),
    [("add", np.logical_or), ("mul", np.logical_and), ("max", np.maximum), ("min", np.minimum)],
)
def test_bools_are_scattered_with_a_reduction(flags, reduction, combine):
    data, updates = normal(9, 4) > 0, normal(7, 4) > 0
    rows = np.int64([3, 0, 3, 8, 3, 1, 0])
    [result] = run_node(flags, "ScatterND", data, rows[:, None], updates, reduction=reduction)
    combine.at(data, rows, updates)
    np.testing.assert_array_equal(result, data, strict=True)


def boxes(count, extent, longest_side):
    corners = random_source().uniform(-extent / 10, extent, (count, 2))
    sides = random_source().uniform(1, longest_side, (2, count)).T
    return np.concatenate([corners, corners + sides], 1).astype(np.float32)


@ON_THREADS
@pytest.mark.parametrize("most", [1, 40, 10_000])
def test_suppression_of_crowded_boxes(flags, most):
    scores = random_source().permutation(9 * 2000).reshape(1, 9, 2000).astype(np.float32)
    limits = [np.int64([most]), np.float32([0.1]), np.float32([3000])]
    expect_node(flags, "NonMaxSuppression", boxes(2000, 200, 120)[None], scores, *limits)


@ON_THREADS
@pytest.mark.parametrize("channels", [3, 39])
@pytest.mark.parametrize("samples", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_boxes_of_any_size_are_pooled(flags, channels, samples, mode):
    inputs = [normal(2, channels, 70, 90), boxes(30, 80, 100), np.arange(30) % 2]
    sizes = {"output_height": 2, "output_width": 3}
    expect_node(flags, "RoiAlign", *inputs, mode=mode, sampling_ratio=samples, **sizes)


@ON_THREADS
@pytest.mark.parametrize("box_count", [1, 60])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_planes_are_pooled_in_place_or_transposed(flags, box_count, mode):
    inputs = [normal(2, 39, 20, 30), boxes(box_count, 20, 15), np.arange(box_count) % 2]
    expect_node(flags, "RoiAlign", *inputs, mode=mode, output_height=3, output_width=3)


@pytest.mark.parametrize(
    ("image", "samples", "cause"), [(-1, 2, "out of range"), (0, 10**8, "65536 samples")]
)
def test_a_bad_box_is_refused(image, samples, cause):
    inputs = [normal(1, 2, 4, 4), boxes(1, 2, 2), np.int64([image])]
    model, feed = one_node("RoiAlign", inputs, sampling_ratio=samples)
    with pytest.raises(kiln.Error, match=cause):
        kiln.Session(model.SerializeToString()).run(None, feed)


@ON_THREADS
def test_many_overlapping_columns_are_summed_accurately(flags):
    columns = np.full((1, 4096, 4096), 0.1, np.float32)
    inputs = [columns, np.int64([8191]), np.int64([4096])]
    model, feed = one_node("Col2Im", inputs, constants=(1, 2))
    (image,) = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
    np.testing.assert_allclose(image[0, 0, 4095], 4096 * float(np.float32(0.1)), rtol=1e-6)


@ON_THREADS
@pytest.mark.parametrize("op", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("window", [[9, 50], [9, 49]])
def test_a_window_may_be_the_whole_image(flags, op, window):
    expect_node(flags, op, normal(2, 5, 9, 50), kernel_shape=window)


@ON_THREADS
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("reduction", ["none", "add", "max"])
def test_a_scatter_applies_repeated_indices_in_order(flags, axis, reduction):
    indices = random_source().integers(-300, 300, (300, 300))
    inputs = [normal(300, 300), indices, normal(1, 300, 300)[0]]
    expect_node(flags, "ScatterElements", *inputs, axis=axis, reduction=reduction)


@ON_THREADS
@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("shape", [(9000, 3, 1), (2, 300, 5), (1, 100, 700), (4, 9000, 1)])
def test_running_sums_along_any_axis(flags, reverse, shape):
    x = np.round(normal(*shape) * 9)
    expect_node(flags, "CumSum", x, np.int64(1), constants=(1,), reverse=reverse)


@ON_THREADS
@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
@pytest.mark.parametrize("width", [5, 8, 17, 130])
def test_padding_from_inside_a_row(flags, mode, width):
    pads = np.int64([0, 2, 3, 0, 1, 4])
    expect_node(flags, "Pad", normal(3, 6, width), pads, constants=(1,), mode=mode)


@ON_THREADS
@pytest.mark.parametrize(
    ("taps", "strides", "dilations", "pads"),
    [
        ([3, 3], [1, 1], [1, 1], [1, 1, 1, 1]),
        ([4, 4], [4, 4], [1, 1], [0, 0, 0, 0]),
        ([1, 7], [1, 3], [1, 1], [0, 2, 0, 0]),
        ([1, 20], [5, 1], [1, 1], [0, 2, 0, 1]),
        ([2, 3], [3, 2], [2, 3], [1, 0, 2, 5]),
    ],
)
def test_columns_are_added_back_into_an_image(flags, taps, strides, dilations, pads):
    image = np.int64([13, 22])
    reach = (np.int64(taps) - 1) * dilations + 1
    windows = (image + pads[:2] + pads[2:] - reach) // strides + 1
    inputs = [normal(2, 3 * np.prod(taps), np.prod(windows)), image, np.int64(taps)]
    options = {"strides": strides, "dilations": dilations, "pads": pads}
    expect_node(flags, "Col2Im", *inputs, constants=(1, 2), **options)
    expect_node(flags, "Col2Im", *inputs, constants=(2,), **options)


@ON_THREADS
@pytest.mark.parametrize(("taps", "strides"), [((1, 1), [2, 2]), ((2, 5), [3, 2])])
def test_a_transposed_convolution_may_skip_positions(flags, taps, strides):
    inputs = [normal(2, 5, 6, 7), normal(5, 4, *taps), normal(4)]
    expect_node(flags, "ConvTranspose", *inputs, constants=(1, 2), strides=strides)


@ON_THREADS
def test_a_volume_compiles_though_some_nests_are_too_complex(flags):
    model = parse(
        """(float[n,2,d,h,w] x) => (float[n,2,?,?,?] y) {
            y = ConvTranspose<strides = [1, 2, 3], output_padding = [0, 0, 2]>(x, filter)
        }""",
        filter=normal(2, 2, 5, 5, 5) / 4,
    )
    expect_like_onnxruntime(model, [{"x": normal(2, 2, 5, 5, 2)}], flags)


@ON_THREADS
@pytest.mark.parametrize("channels", [3, 20])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
@pytest.mark.parametrize("corners", [0, 1])
def test_a_grid_samples_few_or_many_channels(flags, channels, mode, corners):
    """The grid's points lie half way between pixels, give or take their rounding."""
    points = np.arange(-2, 31) / 28 if corners else np.arange(-2, 31) / 15
    grid = np.stack(np.meshgrid(points - 1, points[::-1] - 1), -1)[None].astype(np.float32)
    x = normal(1, channels, 29 if corners else 30, 29 if corners else 30)
    expect_node(flags, "GridSample", x, grid, opset=20, mode=mode, align_corners=corners)


@ON_THREADS
def test_a_deformable_convolution_of_many_channels(flags):
    inputs = [normal(2, 16, 7, 8), normal(6, 16, 3, 3), normal(2, 36, 5, 6), None]
    expect_node(flags, "DeformConv", *inputs, normal(2, 18, 5, 6), opset=22, offset_group=2)


@ON_THREADS
def test_a_concat_of_many_lengths_from_data(flags):
    count = 300
    nodes = " ".join(f"c{i} = Greater(x, t{i})  p{i} = Compress(x, c{i})" for i in range(count))
    parts = ", ".join(f"p{i}" for i in range(count))
    text = f"(float[50] x) => (float[N] y) {{ {nodes} y = Concat<axis = 0>({parts}) }}"
    model = parse(text, **{f"t{i}": np.float32(i / 100) for i in range(count)})
    expect_like_onnxruntime(model, [{"x": normal(50)}], flags)


COLLECTING_LOOP = """(float[3] x, int64 n) => (float[N, 3] rows, float[M] all, float[K] before) {
    all, before, rows = Loop(n, yes, x, x) <body = trip (int64 i, bool c, float[] a, float[] b)
        => (bool more, float[] longer, float[] forked, float[3] row) {
      f = Cast<to = 1>(i)  row = Mul(x, f)  negated = Neg(row)
      longer = Concat<axis = 0>(a, row)  forked = Concat<axis = 0>(a, negated)
      j = Add(i, one)  more = Less(j, n) }> }"""


@ON_THREADS
def test_values_that_a_loop_lengthens_keep_their_own_ends(flags):
    model = parse(COLLECTING_LOOP, yes=True, one=np.int64(1))
    feeds = [{"x": normal(3), "n": np.array(trips)} for trips in (1, 2, 300, 5)]
    expect_like_onnxruntime(model, feeds, flags)
