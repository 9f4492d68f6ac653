"""Compiled attention against op-by-op execution, and a cache that is written in place."""

import numpy as np
import pytest

import kiln
from onnx_checks import COMPILED, MODES, normal, parse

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


def random_case(seed, mask):
    draw = np.random.default_rng(seed)
    sizes = {
        "m": int(draw.choice([1, 2, 5, 9, 16, 17, 70])),
        "n": int(draw.choice([1, 7, 32, 49, 100, 260])),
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
            y = MatMul(weights, v)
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
@pytest.mark.parametrize("seed", range(12))
def test_attention_agrees_with_its_ops(seed, mask):
    model, feed, low = random_case(100 * seed + len(MASKS[mask]), mask)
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


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize("number", [np.nan, np.inf])
def test_a_bad_key_spoils_what_it_does_op_by_op(rows, number):
    feed = {"q": normal(rows, 16), "k": normal(16, 200), "v": normal(200, 16)}
    feed["k"][3, 70] = number
    (expected,) = kiln.Session(PLAIN, flags="--auto_jit=-1").run(None, feed)
    np.testing.assert_allclose(
        kiln.Session(PLAIN, flags=COMPILED).run(None, feed)[0], expected, atol=2e-5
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


GROUPED = parse("""(float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v,
        float[b, 2, p, d] past_k, float[b, 2, p, d] past_v, int32[b] last, int32 total)
        => (float[b, s, 64] y, float[b, 2, ?, ?] next_k, float[b, 2, ?, ?] next_v) {
    y, next_k, next_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
        (q, k, v, past_k, past_v, last, total)
}""").SerializeToString()


def step_feed(lengths, steps):
    joined = normal(len(lengths), steps, 128 + max(lengths))
    parts = {"q": joined[..., :64], "k": joined[..., 64:96], "v": joined[..., 96:128]}
    return {**parts, "last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


@MODES
@pytest.mark.parametrize("shorter_by", [0, 30])
def test_a_cache_that_is_state_follows_one_that_is_passed(flags, shorter_by):
    session = cached_session(flags)
    plain = kiln.Session(GROUPED, flags="--auto_jit=-1")
    past = dict.fromkeys(["past_k", "past_v"], np.zeros((2, 2, 0, 16), np.float32))
    length = 0
    for steps in [50] + 40 * [1]:
        length += steps
        feed = step_feed([length, length - shorter_by], steps)
        if length == 60:
            with pytest.raises(kiln.Error, match="seqlens_k"):
                session.run(None, {**feed, "last": np.int32([70, 70])})
        expected, past["past_k"], past["past_v"] = plain.run(None, {**feed, **past})
        np.testing.assert_allclose(session.run(["y"], feed)[0], expected, atol=2e-5)


def cached_session(flags=COMPILED):
    return kiln.Session(GROUPED, flags=flags, state={"past_k": "next_k", "past_v": "next_v"})


@MODES
def test_truncating_forgets_the_later_steps(flags):
    session = cached_session(flags)
    session.run(None, step_feed([20], 20))
    earlier = session.clone()
    session.run(None, step_feed([27], 7))
    later = session.clone()
    kept = later.variables()["past_k"]
    session.truncate(20)
    assert session.variables()["past_k"].shape == (1, 2, 20, 16)
    feed = step_feed([22], 2)
    np.testing.assert_array_equal(session.run(None, feed), earlier.run(None, feed))
    np.testing.assert_array_equal(later.variables()["past_k"], kept)


@pytest.mark.parametrize("length", [-1, 6])
def test_a_refused_truncation_changes_nothing(length):
    session = cached_session()
    session.run(None, step_feed([6], 6))
    session.assign({"past_v": normal(1, 2, 5, 16)})
    session.assign({"past_k": normal(1, 2, 9, 16)})
    with pytest.raises(kiln.Error, match="cannot truncate"):
        session.truncate(length)
    assert [value.shape[2] for value in session.variables().values()] == [9, 5]


def test_truncating_needs_a_state_that_grows():
    with pytest.raises(kiln.Error, match="no state that grows"):
        kiln.Session(PLAIN).truncate(0)


def test_a_batch_is_never_taken_for_a_length():
    model = parse("""(float[b, 4] h, float[b, 4] x, int64[k] axes) => (float[b, 4] next, float y) {
        next = Add(h, x)
        y = ReduceSum <keepdims = 0> (next, axes)
    }""")
    model.graph.output[1].type.tensor_type.ClearField("shape")
    session = kiln.Session(model.SerializeToString(), state={"h": "next"})
    session.run(None, {"x": normal(3, 4), "axes": np.int64([0])})
    with pytest.raises(kiln.Error, match="imported for each signature"):
        session.truncate(1)
    assert session.variables()["h"].shape == (3, 4)
