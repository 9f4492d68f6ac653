"""Sequences of uneven items, inside a model and as its inputs and outputs."""

import pickle

import numpy as np
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, parse

CONSTANTS = {"zero": [0], "one": [1], "yes": True, "last": -1, "first": 0}


@MODES
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_a_loop_collects_growing_prefixes(axis, flags):
    model = parse(
        f"""(float[a, b, c] x, int64 count) => (float[d, e, f] y, float[g, h, i] z) {{
            none = SequenceEmpty()
            all = Loop(count, yes, none) <body = b (int64 trip, bool on, seq(float[]) some)
                    => (bool more, seq(float[]) next) {{
                end = Unsqueeze(trip, zero)
                prefix = Slice(x, zero, end, axes)
                next = SequenceInsert(some, prefix)
                more = Identity(on)
            }}>
            y = ConcatFromSequence <axis = {axis}> (all)
            z = SequenceAt(all, last)
        }}""",
        axes=[axis],
        **CONSTANTS,
    )
    feeds = [{"x": normal(3, 4, 5), "count": np.array(count)} for count in (1, 2, 7)]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
@pytest.mark.parametrize("axis", [0, 1, 2])
def test_parts_of_given_lengths_are_read_and_edited_by_position(axis, flags):
    model = parse(
        f"""(float[a, b, c] x, int64[k] lengths, int64 i) => (float[d, e, f] y, float[g, h, j] z) {{
            parts = SplitToSequence <axis = {axis}> (x, lengths)
            y = SequenceAt(parts, i)
            fewer = SequenceErase(parts, i)
            more = SequenceInsert(fewer, x, i)
            z = ConcatFromSequence <axis = {axis}> (more)
        }}"""
    )
    feeds = [
        {"x": normal(6, 6, 6), "lengths": np.array(lengths), "i": np.array(i)}
        for lengths in ([1, 0, 3, 2], [0, 6, 0], [2, 2, 2])
        for i in (0, 1, -2)
    ]
    session = expect_like_onnxruntime(model, feeds, flags)
    assert session.stats()["compiled_signatures"] <= 1
    with pytest.raises(kiln.Error):
        session.run(None, {**feeds[0], "lengths": [2, 2]})


@MODES
def test_found_rows_are_split_into_chunks(flags):
    model = parse(
        """(bool[n] mask) => (int64[1, m] y, int64 count) {
            found = NonZero(mask)
            parts = SplitToSequence <axis = 1> (found, three)
            y = SequenceAt(parts, last)
            count = SequenceLength(parts)
        }""",
        three=3,
        **CONSTANTS,
    )
    expect_like_onnxruntime(model, [{"mask": np.arange(50) < n} for n in (1, 6, 41)], flags)


@MODES
@pytest.mark.parametrize("keepdims", [0, 1])
def test_an_unbind_drops_its_axis(keepdims, flags):
    model = parse(
        f"""(float[n, 3] x) => (float[] y) {{
            parts = SplitToSequence <keepdims = {keepdims}> (x, each)
            y = SequenceAt(parts, last)
        }}""",
        each=1,
        **CONSTANTS,
    )
    expect_like_onnxruntime(model, [{"x": normal(4, 3)}], flags)


@MODES
@pytest.mark.parametrize(
    "lengths",
    ["ConstantOfShape <value = int64[1] {1}> (length)", "Sign(counts)"],
    ids=["ones", "computed"],
)
def test_rows_are_repeated_as_pytorch_writes_it(lengths, flags):
    model = parse(
        f"""(float[n, 2] x, int64[n] counts) => (float[m, 2] y) {{
            length = Shape(counts) trips = Size(counts) ones = {lengths}
            rows = SplitToSequence(x, ones) repeats = SplitToSequence(counts, ones)
            none = SequenceEmpty()
            all = Loop(trips, yes, none) <body = b (int64 i, bool on, seq(float[]) some)
                    => (bool more, seq(float[]) next) {{
                row = SequenceAt(rows, i) count = SequenceAt(repeats, i)
                shape = Concat <axis = 0> (count, one) block = Expand(row, shape)
                next = SequenceInsert(some, block) more = Identity(on)
            }}>
            y = ConcatFromSequence <axis = 0> (all)
        }}""",
        **CONSTANTS,
    )
    feeds = [{"x": normal(n, 2), "counts": np.arange(n) % 3 + 1} for n in (1, 5, 2000)]
    assert expect_like_onnxruntime(model, feeds, flags).stats()["compiled_signatures"] <= 1


@MODES
def test_branches_give_lists_of_uneven_items(flags):
    model = parse(
        """(float[n] x, float[m] z, float c) => (float[k] y) {
            p = Cast <to = 9> (c)
            s = If(p) <then_branch = a () => (seq(float[]) r) { r = SequenceConstruct(x, z) },
                       else_branch = b () => (seq(float[]) e) { e = SequenceEmpty() }>
            t = SequenceInsert(s, z, first)
            y = ConcatFromSequence <axis = 0> (t)
        }""",
        **CONSTANTS,
    )
    feeds = [{"x": normal(2), "z": normal(5), "c": np.array(c, np.float32)} for c in (0, 1)]
    expect_like_onnxruntime(model, feeds, flags)


MAP = """(seq(float[n, 2]) s, float[2] bias) => (seq(float[n, 2]) t, seq(float) sums) {
    t, sums = SequenceMap(s, bias) <body = b (float[n, 2] item, float[2] v)
            => (float[n, 2] y, float total) {
        y = Add(item, v)
        total = ReduceSum <keepdims = 0> (item)
    }>
}"""


@MODES
@pytest.mark.parametrize("rows", [[], [3], [2, 0, 5]])
def test_sequences_are_lists_as_inputs_and_outputs(rows, flags):
    session = kiln.Session(parse(MAP), flags=flags)
    items, bias = [normal(n, 2) for n in rows], normal(2)
    shifted, sums = session.run(None, {"s": items, "bias": bias})
    for item, result, total in zip(items, shifted, sums, strict=True):
        np.testing.assert_array_equal(result, item + bias, strict=True)
        np.testing.assert_allclose(total, item.sum(), rtol=1e-5, strict=True)


def test_a_sequence_is_one_port_in_python():
    session = pickle.loads(pickle.dumps(kiln.Session(parse(MAP))))
    assert [(port.name, port.type) for port in session.get_inputs()] == [
        ("s", "seq(tensor(float))"),
        ("bias", "tensor(float)"),
    ]
    assert [port.name for port in session.get_outputs()] == ["t", "sums"]
    assert session.run(["sums"], {"s": [[[1, 2]], [[3, 4], [5, 6]]], "bias": [0, 0]}) == [[3, 18]]


@pytest.mark.parametrize(
    ("items", "message"),
    [
        (normal(2, 2), "expected a list of arrays"),
        ([normal(2)], "expected items of one rank"),
        ([normal(2, 3)], "lacks a size that the model declares"),
    ],
)
def test_a_wrong_sequence_is_refused(items, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(parse(MAP)).run(None, {"s": items, "bias": normal(2)})


@MODES
def test_items_that_differ_beside_the_axis_cannot_be_joined(flags):
    graph = "(seq(float[a, b]) s) => (float[c, d] y) { y = ConcatFromSequence <axis = 0> (s) }"
    session = kiln.Session(parse(graph), flags=flags)
    assert session.run(None, {"s": [normal(1, 4), normal(2, 4)]})[0].shape == (3, 4)
    with pytest.raises(kiln.Error):
        session.run(None, {"s": [normal(1, 4), normal(2, 2)]})
