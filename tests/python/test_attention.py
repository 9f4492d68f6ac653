"""Compiled attention against op-by-op execution."""

import numpy as np
import pytest

import kiln
from onnx_checks import COMPILED, normal, parse

LOWEST = np.finfo(np.float32).min

# Each makes `masked` from `scores`, the positions of queries and keys, and the inputs.
MASKS = {
    "none": "masked = Identity(scores)",
    "causal": "seen = LessOrEqual(keys, queries) masked = Where(seen, scores, low)",
    "sliding": """lag = Sub(queries, keys) far = Abs(lag) seen = Less(far, window)
        bias = Where(seen, zero, low) masked = Add(bias, scores)""",
    "padding": """seen = Less(keys, lengths) bias = Where(seen, zero, low)
        masked = Add(scores, bias)""",
    "stored": "masked = Add(scores, stored)",
    "capped": """capped = Tanh(scores) seen = LessOrEqual(keys, queries)
        masked = Where(seen, capped, low)""",
    "capped last": """seen = LessOrEqual(keys, queries) hidden = Where(seen, scores, low)
        masked = Tanh(hidden)""",
}


def random_case(seed, mask, clears_nan):
    draw = np.random.default_rng(seed)
    sizes = {
        "m": int(draw.choice([1, 2, 5, 9, 16, 17, 70])),
        "n": int(draw.choice([1, 7, 32, 49, 100, 260, 530])),
        "g": int(draw.choice([1, 3, 19])),
    }
    m, n, g = sizes.values()
    depth, width = draw.choice([16, 20, 64, 81], 2)
    named = {name: name if draw.random() < 0.6 else size for name, size in sizes.items()}
    rows, count, group = named.values()
    is_transposed = draw.random() < 0.3
    key_shape = f"{depth}, {count}" if is_transposed else f"{count}, {depth}"
    low = np.float32(draw.choice([-np.inf, LOWEST, -10000]))
    model = parse(
        f"""(float[2, {group}, {rows}, {depth}] q, float[2, 1, {key_shape}] k,
             float[2, 1, {count}, {width}] v, int64[{rows}, 1] queries, int64[{count}] keys,
             int64[2, 1, 1, 1] lengths, float[2, 1, {rows}, {count}] stored)
             => (float[2, {group}, {rows}, {width}] y) {{
            columns = Transpose <perm = [0, 1, {"2, 3" if is_transposed else "3, 2"}]> (k)
            products = MatMul(q, columns)
            scores = Mul(products, scale)
            {MASKS[mask]}
            weights = Softmax(masked)
            is_nan = IsNaN(weights)
            cleared = Where(is_nan, zero, weights)
            y = MatMul({"cleared" if clears_nan else "weights"}, v)
        }}""",
        scale=np.float32(draw.choice([0.125, 1])),
        zero=np.float32(0),
        low=low,
        window=np.int64(20),
    )
    k = normal(2, 1, n, depth)
    # With no length, or more queries than keys, some rows are masked throughout.
    feed = {
        "q": normal(2, g, m, depth),
        "k": k.swapaxes(2, 3) if is_transposed else k,
        "v": normal(2, 1, n, width) + 1,
        "queries": np.arange(n - m, n)[:, None],
        "keys": np.arange(n),
        "lengths": draw.choice([0, 1, n // 3, n], (2, 1, 1, 1)),
        "stored": np.where(
            np.arange(n) < draw.integers(0, n + 1, (2, 1, m, 1)), np.float32(0), low
        ),
    }
    return model.SerializeToString(), feed, low


@pytest.mark.parametrize("mask", MASKS)
@pytest.mark.parametrize("seed", range(18))
def test_attention_agrees_with_its_ops(seed, mask):
    model, feed, low = random_case(100 * seed + len(MASKS[mask]), mask, clears_nan=seed >= 12)
    (expected,) = kiln.Session(model, flags="--auto_jit=-1").run(None, feed)
    target = ["avx2", "avx512", "generic"][seed % 3]
    session = kiln.Session(model, flags=f"{COMPILED} --target_cpu={target}")
    # A score that is added to -10000 keeps only three decimals.
    tolerance = 2e-3 if low == -10000 else 2e-5
    np.testing.assert_allclose(session.run(None, feed)[0], expected, rtol=0, atol=tolerance)


PLAIN = parse("""(float[m, 16] q, float[16, n] k, float[n, 16] v) => (float[m, 16] y) {
    scores = MatMul(q, k)
    weights = Softmax(scores)
    y = MatMul(weights, v)
}""").SerializeToString()

CLEARED = parse(
    """(float[m, 16] q, float[16, n] k, float[n, 16] v) => (float[m, 16] y) {
    scores = MatMul(q, k)
    weights = Softmax(scores)
    is_nan = IsNaN(weights)
    cleared = Where(is_nan, zero, weights)
    y = MatMul(cleared, v)
}""",
    zero=np.float32(0),
).SerializeToString()


@pytest.mark.parametrize("rows", [1, 20])
def test_a_row_without_a_visible_key_is_cleared(rows):
    feed = {"q": normal(rows, 16), "k": np.abs(normal(16, 300)) + 1, "v": normal(300, 16)}
    feed["q"][0] = -np.inf
    session = kiln.Session(CLEARED, flags=COMPILED)
    (result,) = session.run(None, feed)
    assert "attention" in str(session.explain())
    assert not result[0].any()
    assert result[1:].all()


@pytest.mark.parametrize("model", [PLAIN, CLEARED], ids=["plain", "cleared"])
@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_bad_key_spoils_what_it_does_op_by_op(model, rows, number):
    feed = {"q": normal(rows, 16), "k": normal(16, 200), "v": normal(200, 16)}
    feed["k"][3, 70] = number
    (expected,) = kiln.Session(model, flags="--auto_jit=-1").run(None, feed)
    np.testing.assert_allclose(
        kiln.Session(model, flags=COMPILED).run(None, feed)[0], expected, atol=2e-5
    )


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("count", "mean"), [(0, 0), (1_000_000, 0.1)])
def test_a_mean_of_any_number_of_values(rows, count, mean):
    feed = {
        "q": np.zeros((rows, 16), np.float32),
        "k": np.zeros((16, count), np.float32),
        "v": np.full((count, 16), 0.1, np.float32),
    }
    (result,) = kiln.Session(PLAIN, flags=COMPILED).run(None, feed)
    np.testing.assert_allclose(result, np.full((rows, 16), mean), rtol=2e-6)


def exported_attention(key_scale, value_repeats):
    """As PyTorch writes scaled_dot_product_attention. The mask's size has its own name."""
    return parse(
        """(float[1, 6, m, 16] q, float[1, 2, n, 16] k, float[1, heads, count, 16] v,
            float[1, 6, m, width] mask) => (float[1, 6, m, 16] y) {
        k_apart = Unsqueeze(k, two) k_copies = Expand(k_apart, thrice)
        keys = Reshape(k_copies, all)
        v_apart = Unsqueeze(v, two) v_copies = Expand(v_apart, often)
        values = Reshape(v_copies, all)
        columns = Transpose <perm = [0, 1, 3, 2]> (keys)
        left = Mul(q, half) right = Mul(columns, scale) scores = MatMul(left, right)
        masked = Add(scores, mask) weights = Softmax(masked) y = MatMul(weights, values)
    }""".replace("heads", str(6 // value_repeats)),
        two=np.int64([2]),
        thrice=np.int64([1, 1, 3, 1, 1]),
        often=np.int64([1, 1, value_repeats, 1, 1]),
        all=np.int64([1, 6, -1, 16]),
        half=np.float32(0.5),
        scale=np.float32(key_scale),
    ).SerializeToString()


@pytest.mark.parametrize("rows", [1, 6, 40])
@pytest.mark.parametrize(
    ("key_scale", "value_repeats", "copies_keys"), [(0.3, 3, False), (3, 3, True), (0.3, 2, True)]
)
def test_scaled_and_repeated_keys_are_not_copied(rows, key_scale, value_repeats, copies_keys):
    model = exported_attention(key_scale, value_repeats)
    session = kiln.Session(model, flags=COMPILED)
    for count, width in [(300, 300), (300, 1), (2000, 2000)]:
        feed = {
            "q": normal(1, 6, rows, 16),
            "k": normal(1, 2, count, 16),
            "v": normal(1, 6 // value_repeats, count, 16),
            "mask": normal(1, 6, rows, width),
        }
        expected = kiln.Session(model, flags="--auto_jit=-1").run(None, feed)
        np.testing.assert_allclose(session.run(None, feed), expected, atol=2e-5)
    limited = kiln.Session(model, flags=f"{COMPILED} --memory_limit=500000")
    if copies_keys:
        with pytest.raises(kiln.Error, match="memory_limit"):
            limited.run(None, feed)
    else:
        limited.run(None, feed)
