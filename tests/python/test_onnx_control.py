"""Branches, loops, sequences and functions."""

import numpy as np
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, parse

ONE = {"one": np.float32(1)}


@MODES
def test_branches_capture_values_and_differ_in_size(flags):
    model = parse(
        """(bool c, float[n] x, float[n] z) => (float[m] y) {
            y = If(c) <
                then_branch = a () => (float[m] r) { r = Concat <axis = 0> (z, x) },
                else_branch = b () => (float[m] r) { r = Add(x, one) }>
        }""",
        **ONE,
    )
    feeds = [
        {"c": np.array(c), "x": normal(n), "z": -normal(n)} for c in (True, False) for n in (0, 3)
    ]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
def test_branches_of_different_rank_are_imported_by_shape(flags):
    model = parse(
        """(float[n, 3] x) => (float[] y) {
            rows = Shape <end = 1> (x)
            is_single = Equal(rows, single)
            y = If(is_single) <
                then_branch = a () => (float[] r) { r = Squeeze(x, first) },
                else_branch = b () => (float[] r) { r = Identity(x) }>
        }""",
        single=[1],
        first=[0],
    )
    expect_like_onnxruntime(model, [{"x": normal(n, 3)} for n in (1, 2, 1, 4)], flags)


@MODES
def test_counted_loop_collects_its_items(flags):
    model = parse(
        """(int64 n, bool c, float[2] x) => (float[2] y, float[k, 2] items) {
            y, items = Loop(n, c, x) <body = b (int64 i, bool go, float[2] old)
                    => (bool still, float[2] new, float[2] item) {
                still = Identity(go)
                new = Mul(old, x)
                item = Add(old, one)
            }>
        }""",
        **ONE,
    )
    counts = [(5, True), (0, True), (-2, True), (3, False), (1, True)]
    feeds = [{"n": np.array(n), "c": np.array(c), "x": normal(2)} for n, c in counts]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
def test_loop_ends_early_while_its_state_grows(flags):
    model = parse(
        """(float limit, float[1] x) => (float[m] y, float[k] sums) {
            y, sums = Loop(endless, yes, x) <body = b (int64 i, bool go, float[a] old)
                    => (bool still, float[b] new, float sum) {
                new = Concat <axis = 0> (old, x)
                sum = ReduceSum <keepdims = 0> (new)
                still = Less(sum, limit)
            }>
        }""",
        endless=2**63 - 1,
        yes=True,
    )
    feeds = [{"limit": np.array(limit, np.float32), "x": np.float32([2])} for limit in (0, 11)]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
def test_nested_loops_collect_items_whose_size_a_run_decides(flags):
    model = parse(
        """(int64 n, float[4] x) => (float[a, b, c] y) {
            y = Loop(n, yes) <body = outer (int64 i, bool go) => (bool still, float[b, c] rows) {
                still = Identity(go)
                rows = Loop(n, yes) <body = inner (int64 j, bool on) => (bool more, float[c] row) {
                    more = Identity(on)
                    number = Cast <to = 1> (i)
                    is_large = Greater(x, one)
                    large = Compress(x, is_large)
                    row = Add(large, number)
                }>
            }>
        }""",
        yes=True,
        **ONE,
    )
    expect_like_onnxruntime(model, [{"n": np.array(3), "x": np.float32([2, 0, 5, 1])}], flags)


@MODES
def test_scan_follows_axes_and_directions(flags):
    model = parse("""(float[2] start, float[2, t] x) => (float[2] y, float[2, t] sums) {
        y, sums = Scan(start, x) <
            num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [-1], scan_output_directions = [1],
            body = b (float[2] old, float[2] item) => (float[2] new, float[2] copy) {
                new = Add(old, item)
                copy = Identity(new)
            }>
    }""")
    expect_like_onnxruntime(model, [{"start": normal(2), "x": normal(2, t)} for t in (1, 5)], flags)


@MODES
def test_loop_reads_one_sequence_and_fills_another(flags):
    model = parse(
        """(float[n, 3] x) => (float[m] y) {
            rows = SplitToSequence <keepdims = 0> (x)
            count = SequenceLength(rows)
            empty = SequenceEmpty()
            filled = Loop(count, yes, empty) <body = b (int64 i, bool go, seq(float[3]) old)
                    => (bool still, seq(float[3]) new) {
                still = Identity(go)
                row = SequenceAt(rows, i)
                new = SequenceInsert(old, row, front)
            }>
            shorter = SequenceErase(filled)
            y = ConcatFromSequence <axis = 0> (shorter)
        }""",
        yes=True,
        front=0,
    )
    expect_like_onnxruntime(model, [{"x": normal(n, 3)} for n in (2, 5)], flags)


@MODES
def test_items_of_a_known_sequence_may_differ_in_shape(flags):
    model = parse(
        """(float[n, 5] x) => (float[n, 6] y, float[n, 1] z) {
            parts = SplitToSequence <axis = 1> (x, two)
            mapped = SequenceMap(parts, one) <body = b (float[n, k] part, float step)
                    => (float[n, k] r) {
                r = Add(part, step)
            }>
            z = SequenceAt(parts, last)
            longer = SequenceInsert(mapped, z, last)
            y = ConcatFromSequence <axis = 1> (longer)
        }""",
        two=2,
        last=-1,
        **ONE,
    )
    expect_like_onnxruntime(model, [{"x": normal(3, 5)}], flags)


FUNCTION = '<domain: "local", opset_import: ["": 19, "local": 1]>'


@MODES
def test_functions_take_attributes_and_defaults(flags):
    model = parse(f"""(float[2] x) => (float[2] y, float[2] z) {{
            y = local.twice <slope = 0.5> (x)
            z = local.leak(x)
        }}
        {FUNCTION} leak <alpha: float = 0.25> (a) => (b) {{
            b = LeakyRelu <alpha: float = @alpha> (a)
        }}
        {FUNCTION} twice <slope> (a) => (b) {{
            x = local.leak <alpha: float = @slope> (a)
            b = local.leak <alpha: float = @slope> (x)
        }}""")
    session = kiln.Session(model.SerializeToString(), flags=flags)
    y, z = session.run(None, {"x": np.float32([-8, 3])})
    assert (y.tolist(), z.tolist()) == ([-2, 3], [-2, 3])


def calling(*bodies):
    """A model that calls the first of functions f0, f1.. from `a` to `b`."""
    functions = [f"{FUNCTION} f{i} (a) => (b) {{ {body} }}" for i, body in enumerate(bodies)]
    graph = "(float[2] x) => (float[2] y) { y = local.f0(x) }"
    return parse("\n".join([graph, *functions])).SerializeToString()


def test_recursion_is_an_error():
    with pytest.raises(kiln.Error, match='the function "f0" calls itself'):
        kiln.Session(calling("b = local.f1(a)", "b = local.f0(a)"))


def test_nesting_and_expansion_are_bounded():
    with pytest.raises(kiln.Error, match="nest more than 64 deep"):
        kiln.Session(calling(*(f"b = local.f{i + 1}(a)" for i in range(70)), "b = Neg(a)"))
    doubling = (f"c = local.f{i + 1}(a) b = local.f{i + 1}(c)" for i in range(40))
    with pytest.raises(kiln.Error, match="expands to more than"):
        kiln.Session(calling(*doubling, "b = Identity(a)"))


@MODES
def test_a_counter_and_a_condition_keep_their_declared_axis(flags):
    model = parse(
        """(float[n, 4] x, int64[1] trips) => (float[k, 1, 4] rows, bool[k, 1] conditions) {
            rows, conditions = Loop(trips, yes) <body = b (int64[1] i, bool[1] go)
                    => (bool[1] still, float[1, 4] row, bool[1] seen) {
                row = Gather(x, i)
                still = Identity(go)
                seen = Identity(go)
            }>
        }""",
        yes=[True],
    )
    feeds = [{"x": normal(5, 4), "trips": np.int64([trips])} for trips in (5, 1, 0)]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
@pytest.mark.parametrize("declared", ["float[4]", "float[?]", "float[]"])
def test_a_loop_of_no_trips_keeps_the_sizes_of_its_items(declared, flags):
    model = parse(
        f"""(float[m] x, float[k] step, int64 n) => (float[t, 4] items) {{
            last, items = Loop(n, "", x) <body = b (int64 i, bool go, float[4] old)
                    => (bool still, float[4] new, {declared} item) {{
                new = Add(old, step)
                item = Identity(new)
                still = Identity(go)
            }}>
        }}"""
    )
    feeds = [{"x": normal(4), "step": normal(4), "n": np.array(n)} for n in (0, 2)]
    expect_like_onnxruntime(model, feeds, flags)


@MODES
def test_sizes_that_only_a_trip_would_give_are_the_declared_ones(flags):
    model = parse(
        """(float[n, 5] x) => (int64[n, 1, 2] items) {
            items = Scan <num_scan_inputs = 1, body = b (float[5] row) => (int64[1, 2] item) {
                item = NonZero(row)
            }> (x)
        }"""
    )
    session = kiln.Session(model.SerializeToString(), flags=flags)
    assert session.run(None, {"x": np.zeros((0, 5), np.float32)})[0].shape == (0, 1, 2)
    assert session.run(None, {"x": np.float32([[0, 1, 0, 1, 0]])})[0].tolist() == [[[1, 3]]]


@MODES
def test_items_that_differ_in_size_are_an_error_even_if_they_would_fill_a_stack(flags):
    model = parse(
        """(float[n, 3] x) => (int64[n, 1, ?] items) {
            items = Scan <num_scan_inputs = 1, body = b (float[3] row) => (int64[1, ?] item) {
                item = NonZero(row)
            }> (x)
        }"""
    )
    session = kiln.Session(model.SerializeToString(), flags=flags)
    with pytest.raises(kiln.Error, match="the items of a scan output must have one shape"):
        session.run(None, {"x": np.float32([[1, 0, 0], [1, 1, 1], [1, 1, 0]])})


@MODES
def test_a_loop_slices_by_bounds_that_it_has_sliced(flags):
    """As in tf2onnx's CropAndResize, only a run can tell that `row` has one element."""
    model = parse(
        """(int64 count, int64[n] rows, float[3,2] x) => (float[m,2] y) {
            y = Loop(count, "") <body = pick (int64[1] i, bool go) => (bool on, float[2] item) {
                on = Identity(go)
                after = Add(i, one)
                row = Slice(rows, i, after)
                end = Add(row, one)
                part = Slice(x, row, end, zero)
                item = Squeeze(part, zero)
            }>
        }""",
        zero=[0],
        one=[1],
    )
    session = kiln.Session(model.SerializeToString(), flags=flags)
    feed = {"count": np.array(2), "rows": np.int64([2, 0]), "x": normal(3, 2)}
    np.testing.assert_array_equal(session.run(None, feed)[0], feed["x"][[2, 0]])
    with pytest.raises(kiln.Error, match="Slice"):
        session.run(None, {**feed, "count": np.array(3)})
