"""Replicas on ONNX models, as exporters write them."""

import numpy as np
import onnx
import pytest

import kiln
from command_line import command
from text_models import model_bytes

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype("f4")


ATTENTION = model_bytes(
    """(float[b, s, 16] x, float[?, 1, 1, ?] mask) => (float[b, 16] y) {
        size = Shape<end=2>(x)
        heads_shape = Concat<axis=0>(size, heads)
        projected = MatMul(x, w)
        split = Reshape(projected, heads_shape)
        queries = Transpose<perm=[0, 2, 1, 3]>(split)
        keys = Transpose<perm=[0, 2, 3, 1]>(split)
        scores = MatMul(queries, keys)
        masked = Add(scores, mask)
        weights = Softmax(masked)
        mixed = MatMul(weights, queries)
        pooled = ReduceMean(mixed, sequence)
        y = Reshape(pooled, rows)
    }""",
    w=floats(16, 16),
    heads=np.array([2, 8]),
    sequence=np.array([2]),
    rows=np.array([-1, 16]),
)
IMAGES = model_bytes(
    """(float[b, 3, 8, 8] x) => (float[b, 64] y) {
        features = Conv<pads=[1, 1, 1, 1]>(x, w)
        pooled = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(features)
        y = Flatten(pooled)
    }""",
    w=floats(4, 3, 3, 3),
)
RECURRENT = model_bytes(
    """(float[t, b, 4] x) => (float[t, 1, b, 8] y, float[1, b, 8] h) {
        y, h = LSTM<hidden_size=8>(x, w, r)
    }""",
    w=floats(1, 32, 4),
    r=floats(1, 32, 8),
)
PICKS = model_bytes(
    """(float[b, 6] x) => (float[b, 1] y) {
        best = ArgMax<axis=1>(x)
        y = GatherElements<axis=1>(x, best)
    }"""
)
QUANTIZED = model_bytes(
    """(float[b, 6] x) => (uint8[b, 6] y) {
        [quantize] y, scale, zero = DynamicQuantizeLinear(x)
    }"""
)


@pytest.mark.parametrize(
    ("model", "shapes", "is_split"),
    [
        (ATTENTION, lambda rows: {"x": (rows, 5, 16), "mask": (rows, 1, 1, 5)}, True),
        (IMAGES, lambda rows: {"x": (rows, 3, 8, 8)}, True),
        (RECURRENT, lambda rows: {"x": (3, rows, 4)}, True),
        (PICKS, lambda rows: {"x": (rows, 6)}, True),
        (QUANTIZED, lambda rows: {"x": (rows, 6)}, False),
    ],
    ids=["attention", "images", "recurrent", "picks", "quantized"],
)
def test_replicated_results_equal_whole_ones(model, shapes, is_split):
    whole = kiln.Session(model, threads=1)
    replicated = kiln.Session(model, threads=3, flags="--replicas=3")
    for rows in [1, 2, 7, 9]:
        inputs = {name: floats(*shape) for name, shape in shapes(rows).items()}
        for expected, found in zip(
            whole.run(None, inputs), replicated.run(None, inputs), strict=True
        ):
            np.testing.assert_array_equal(found, expected, strict=True)
    assert replicated.stats()["replicated_runs"] == (3 if is_split else 0)


@pytest.mark.parametrize(
    ("model", "shapes"),
    [
        (ATTENTION, {"x": (7, 5, 16), "mask": (7, 1, 1, 5)}),
        (IMAGES, {"x": (7, 3, 8, 8)}),
        (RECURRENT, {"x": (3, 7, 4)}),
    ],
    ids=["attention", "images", "recurrent"],
)
def test_a_fixed_batch_is_split_and_stays_fixed(model, shapes):
    fixed = onnx.load_from_string(model)
    for declared in fixed.graph.input:
        sizes = declared.type.tensor_type.shape.dim
        for size, extent in zip(sizes, shapes[declared.name], strict=True):
            size.dim_value = extent
    replicated = kiln.Session(fixed.SerializeToString(), threads=3, flags="--replicas=3")
    inputs = {name: floats(*shape) for name, shape in shapes.items()}
    expected = kiln.Session(model, threads=1).run(None, inputs)
    for wanted, found in zip(expected, replicated.run(None, inputs), strict=True):
        np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-5, strict=True)
    assert replicated.stats()["replicated_runs"] == 1

    assert replicated.get_inputs()[0].shape == list(shapes["x"])
    fewer = {name: np.delete(x, 0, axis=x.shape.index(7)) for name, x in inputs.items()}
    with pytest.raises(kiln.Error, match=r'input "x": expected f32\[.*7.*\], got'):
        replicated.run(None, fewer)


@pytest.mark.parametrize(
    ("model", "threads", "line"),
    [
        (IMAGES, 2, "Up to 2 replicas split the size b"),
        (IMAGES, 1, "No replicas, because there is only one thread"),
        (QUANTIZED, 2, 'because DynamicQuantizeLinear "quantize" mixes the rows of the batch'),
    ],
    ids=["split", "one thread", "mixed"],
)
def test_explain_says_whether_a_model_is_split(model, threads, line, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = [f"--threads={threads}", "--always_defer_compilation"]
    assert line in command("explain", "--replicas=4", *flags, model=model)
    assert "replicas" not in command("explain", *flags, model=model)
