"""Tensors whose rank depends on data."""

import numpy as np
import pytest

import kiln
from onnx_checks import COMPILED, MODES, expect_like_onnxruntime, normal, parse

INDICES = {"zero": [0], "one": [1], "level": np.float32(0), "yes": True}

# The positions of x's positive elements: a scalar if there is just one.
POSITIONS = """p = Greater(x, level) found = NonZero(p) column = Transpose(found)
               i = Squeeze(column)"""


def with_positive(count, size=2000):
    x = -np.abs(normal(size))
    x[np.random.default_rng(count).permutation(size)[:count]] *= -1
    return {"x": x}


FEEDS = [with_positive(count) for count in (5, 1, 0, 2)] + [with_positive(1, 7)]


@MODES
@pytest.mark.parametrize(
    "rest",
    [
        "y = Gather(x, i)",
        "g = Gather(x, i) y = Mul(g, g)",
        "g = Gather(x, i) u = Unsqueeze(g, one) y = Exp(u)",
        "g = Gather(x, i) y = ReduceSum <keepdims = 0> (g)",
        "s = Shape(i) y = ConstantOfShape(s)",
        "s = Shape(i) t = Concat <axis = 0> (s, one) g = Gather(x, i) y = Reshape(g, t)",
        "s = Shape(i) r = Size(s) y = Cast <to = 1> (r)",
        "g = Gather(x, i) s = Shape(g) r = Shape(s) y = Unsqueeze(g, r)",
        "g = Gather(x, i) e = Exp(x) t = ReduceSum <keepdims = 0> (e) y = Div(g, t)",
    ],
)
def test_the_rest_of_a_graph_follows_a_squeeze_of_found_positions(rest, flags):
    model = parse(f"(float[n] x) => (float[] y) {{ {POSITIONS} {rest} }}", **INDICES)
    feeds = FEEDS[::3] if "Unsqueeze" in rest else FEEDS
    session = expect_like_onnxruntime(model, feeds, flags)
    assert session.stats()["compiled_signatures"] <= 1


@MODES
def test_a_16_bit_output_keeps_its_open_rank(flags):
    rest = "g = Gather(x, i) h = Cast <to = 10> (g) y = Neg(h)"
    model = parse(f"(float[n] x) => (float16[] y) {{ {POSITIONS} {rest} }}", **INDICES)
    expect_like_onnxruntime(model, FEEDS, flags)


def test_an_output_has_a_rank_again_once_all_cases_agree():
    graph = f"(float[n] x) => (int64[] i, int64[] y) {{ {POSITIONS} y = Flatten <axis = 0> (i) }}"
    open_port, closed_port = kiln.Session(parse(graph, **INDICES)).get_outputs()
    assert open_port.shape is None
    assert len(closed_port.shape) == 2


@MODES
def test_a_case_that_does_not_fit_fails_only_the_runs_that_take_it(flags):
    graph = f"(float[n] x) => (int64[] y) {{ {POSITIONS} y = Unsqueeze(i, one) }}"
    session = expect_like_onnxruntime(parse(graph, **INDICES), [with_positive(3)], flags)
    with pytest.raises(kiln.Error, match="axis 1 does not fit rank 1"):
        session.run(None, with_positive(1))
    assert session.run(None, with_positive(2))[0].shape == (2, 1)


def test_a_concat_of_other_ranks_is_one_such_case():
    rest = "g = Gather(rows, i) z = Concat <axis = 0> (g, rows)"
    graph = f"(float[n] x, float[n, 2] rows) => (float[] z) {{ {POSITIONS} {rest} }}"
    feed = {**with_positive(3), "rows": normal(2000, 2)}
    session = expect_like_onnxruntime(parse(graph, **INDICES), [feed], "")
    with pytest.raises(kiln.Error, match="must have rank 2"):
        session.run(None, {**feed, **with_positive(1)})


def test_the_nodes_after_an_open_rank_fuse():
    def cluster_count(length):
        chain = " ".join(f"v{k + 1} = Tanh(v{k})" for k in range(length))
        terms = ", ".join(f"v{k + 1}" for k in range(length))
        rest = f"v0 = Gather(x, i) {chain} y = Sum({terms})"
        graph = f"(float[n] x) => (float[] y) {{ {POSITIONS} {rest} }}"
        return expect_like_onnxruntime(parse(graph, **INDICES), FEEDS, COMPILED).stats()["clusters"]

    assert cluster_count(14) == cluster_count(2)


@MODES
def test_a_node_takes_two_unrelated_open_ranks(flags):
    rest = "g = Gather(x, i) h = Squeeze(z2) y = Mul(g, h)"
    select = "q = Greater(z, level) z1 = Compress(z, q) z2 = Unsqueeze(z1, one)"
    model = parse(
        f"(float[n] x, float[m] z) => (float[] y) {{ {POSITIONS} {select} {rest} }}", **INDICES
    )
    feeds = [{**with_positive(a), "z": with_positive(b, 9)["x"]} for a in (1, 3) for b in (1, 3)]
    expect_like_onnxruntime(model, feeds, flags)


def test_a_small_input_is_fixed_where_an_open_rank_is_of_no_use():
    branch = BRANCH.format(name="item", value="x")
    graph = f"""(float[3] x) => (float[] y) {{
        y = Loop(two, yes) <body = l (int64 k, bool on) => (bool more, float[] item) {{
            {branch} more = Identity(on)
        }}>
    }}"""
    feeds = [{"x": sign * np.abs(normal(3))} for sign in (1, -1)]
    expect_like_onnxruntime(parse(graph, two=2, **INDICES), feeds, "")


def test_a_node_that_fits_no_case_is_refused_at_load():
    graph = f"(float[n] x) => (int64[] y) {{ {POSITIONS} y = Flatten <axis = 5> (i) }}"
    with pytest.raises(kiln.Error, match="axis 5 does not fit"):
        kiln.Session(parse(graph, **INDICES))


BRANCH = """top = ReduceMax <keepdims = 0> (x) c = Greater(top, level)
    {name} = If(c) <then_branch = a () => (float[] r) {{ r = ReduceSum <keepdims = 0> ({value}) }},
                    else_branch = b () => (float[] s) {{ s = Neg({value}) }}>"""


@MODES
def test_branches_on_data_differ_in_rank(flags):
    branch = BRANCH.format(name="v", value="x")
    model = parse(
        f"(float[n, 3] x) => (float[] v, float[] y) {{ {branch} y = Add(v, x) }}", **INDICES
    )
    feeds = [{"x": sign * np.abs(normal(n, 3))} for n in (1, 900) for sign in (1, -1)]
    expect_like_onnxruntime(model, feeds, flags)


def test_many_open_ranks_in_a_row_do_not_multiply():
    _, _, first = BRANCH.partition("\n")
    chain = "".join(first.format(name=f"v{i + 1}", value=f"v{i}") for i in range(40))
    graph = f"""(float[n] v0) => (float[] v40) {{
        top = ReduceMax <keepdims = 0> (v0) c = Greater(top, level) {chain} }}"""
    feeds = [{"v0": sign * np.abs(normal(9))} for sign in (1, -1)]
    expect_like_onnxruntime(parse(graph, **INDICES), feeds, "--auto_jit=-1")


@MODES
@pytest.mark.parametrize(
    "step", ["row = Gather(x, trip) next = Add(total, row)", "next = Unsqueeze(total, zero)"]
)
def test_a_carried_value_changes_its_rank(step, flags):
    model = parse(
        f"""(float[4, 3, 2] x, int64 count) => (float[] y) {{
            last = Loop(count, yes, start) <body = b (int64 trip, bool c, float[] total)
                => (bool d, float[] next) {{ {step} d = Identity(c) }}>
            y = Neg(last)
        }}""",
        start=np.ones(1, np.float32),
        **INDICES,
    )
    session = kiln.Session(model, flags=flags)
    x = normal(4, 3, 2)
    expected = np.ones(1, np.float32)
    for count in range(4):
        (y,) = session.run(None, {"x": x, "count": count})
        np.testing.assert_allclose(y, -expected, rtol=1e-6, strict=True)
        expected = expected + x[count] if "Gather" in step else expected[None]
