"""Strings, hashes, sparse and ragged tensors, and uneven lists, as TensorFlow 2.19 has them."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import kiln
from tensorflow_files import (
    Raw,
    calling,
    constant,
    field,
    function,
    graph,
    node,
    placeholder,
    tensor,
)

f32, f64, i32, i64 = np.float32, np.float64, np.int32, np.int64
TABLE = np.random.default_rng(0).standard_normal((9, 53)).astype(f32)
OP_BY_OP, COMPILED = "--auto_jit=-1", "--enable_lazy_compilation=false"


def text(*texts):
    return np.array(*texts, dtype=str)


def load(nodes, inputs, outputs, flags=COMPILED, library=()):
    """The inputs are x0, x1 and so on. Their first axis is left open, but for `fixed` ones."""
    sources = []
    for i, x in enumerate(inputs):
        sizes = x.shape if isinstance(x, Fixed) or x.ndim == 0 else [-1, *x.shape[1:]]
        sources.append(placeholder(f"x{i}", sizes, x.dtype.type))
    return kiln.Session(graph(*sources, *nodes, library=library), flags=flags, outputs=outputs)


class Fixed(np.ndarray):
    pass


def fixed(*extents):
    return i64(extents).view(Fixed)


def feed(session, inputs):
    return {port.name: np.asarray(inputs[int(port.name[1:])]) for port in session.get_inputs()}


@pytest.fixture(params=[OP_BY_OP, COMPILED], ids=["op_by_op", "compiled"])
def run(request):
    """Runs a list of nodes that ends in y, or one op. Gives `results` outputs, as lists."""

    def run(nodes, *inputs, results=1, library=(), **attributes):
        if isinstance(nodes, str):
            nodes = [node("y", nodes, *(f"x{i}" for i in range(len(inputs))), **attributes)]
        session = load(nodes, inputs, [f"y:{i}" for i in range(results)], request.param, library)
        outputs = [array.tolist() for array in session.run(None, feed(session, inputs))]
        return outputs[0] if results == 1 else outputs

    return run


# Strings

ALL = 2**63 - 1
HASHES = [
    ("StringToHashBucketFast", {}, [0x1AE16A3B2F904050, 0x643FF77A3CF264BC]),
    ("StringToHashBucketStrong", {"key": [3, -5]}, [0x24E566AEB33425C0, 0x49687D673CF147EB]),
    ("StringToHashBucket", {}, [0x01769421199F9E3C, 0x5E93C019FFA42441]),
]
NUMBERS = i64([0, 7, -12345, 2**63 - 1, -(2**63)])


@pytest.mark.parametrize(("op", "key", "buckets"), HASHES, ids=["fast", "strong", "legacy"])
def test_hashes(run, op, key, buckets):
    words = text(["", "Pack"])
    assert run(op, words, num_buckets=ALL, **key) == buckets
    assert run([constant("c", words), node("y", op, "c", num_buckets=ALL, **key)]) == buckets

    expected = run(op, NUMBERS.astype(str), num_buckets=1000, **key)
    digits = node("digits", "AsString", "x0")
    assert run([digits, node("y", op, "digits", num_buckets=1000, **key)], NUMBERS) == expected
    moved = [constant("axis", i32([0])), node("moved", "ReverseV2", "digits", "axis")]
    hashed = node("y", op, "moved", num_buckets=1000, **key)
    assert run([digits, *moved, hashed], NUMBERS) == expected[::-1]


def test_integers_become_strings_that_equal_any_others(run):
    assert run("AsString", NUMBERS) == [str(number) for number in NUMBERS]
    assert run("AsString", np.uint8([255])) == ["255"]
    nodes = [node("digits", "AsString", "x0"), node("y", "NotEqual", "digits", "x1")]
    assert run(nodes, i32([5, 5, -1]), text(["5", "05", "-1"])) == [False, True, False]


def test_replicas_share_the_texts_of_a_run():
    words = np.arange(4096).astype(str)
    nodes = [node("y", "StringToHashBucketStrong", "x0", num_buckets=99, key=[1, 2])]
    results = [
        load(nodes, [words], ["y"], flags).run(None, {"x0": words})[0].tolist()
        for flags in (COMPILED, f"{COMPILED} --replicas=2")
    ]
    assert results[0] == results[1]


def test_constants_of_strings_in_each_encoding(run):
    def value(elements):
        return run([node("y", "Const", value=tensor("str", [3], elements))])

    assert value(field(8, ["a", "é"])) == ["a", "é", "é"]
    assert value(b"") == ["", "", ""]
    assert value(field(4, b"\x01\x00\x02abc")) == ["a", "", "bc"]
    with pytest.raises(kiln.Error, match="cut short"):
        value(field(4, b"\x01\x00\x03abc"))
    with pytest.raises(kiln.Error, match="a string with NUL"):
        value(field(8, ["a\0b"]))


def test_a_model_that_each_rank_imports_again_knows_its_strings():
    nodes = [constant("names", text(["no", "yes"])), node("y", "Gather", "names", "x")]
    session = kiln.Session(graph(placeholder("x", None, i32), *nodes))
    assert session.run(None, {"x": i32([[1, 0]])})[0].tolist() == [["yes", "no"]]


@pytest.mark.parametrize("sizes", [[-1], None])
def test_parsing_examples_is_refused_at_load(sizes):
    nodes = [node("parsed", "ParseExampleV2", "x"), node("y", "Cholesky", "parsed")]
    with pytest.raises(kiln.Error, match=r"parsing tf\.Example is not supported; export a"):
        kiln.Session(graph(placeholder("x", sizes, str), *nodes))


def test_crosses(run):
    options = {"hashed_output": True, "hash_key": 5, "results": 3}
    dense = text([["a", "b"], ["c", ""]]), i64([[7], [-1]])
    assert run("SparseCross", *dense, N=0, num_buckets=1000, **options) == [
        [[0, 0], [0, 1], [1, 0], [1, 1]],
        [799, 367, 396, 22],
        [2, 2],
    ]
    sparse = i64([[0, 0], [0, 1], [2, 0]]), text(["a", "b", "c"]), fixed(3, 2)
    indices, values, shape = run(
        "SparseCross", *sparse, i64([[7, 8], [1, 2], [3, 4]]), N=1, **options
    )
    assert (indices, shape) == ([[0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]], [3, 4])
    assert values[1::4] == [7624008686668342136, 1830695468189040878]


# Groups, and sparse and ragged tensors

INDICES, VALUES, SHAPE = i64([[0, 1], [2, 0], [2, 2]]), i64([5, 6, 7]), fixed(4, 3)
SPLITS = i64([0, 2, 2, 3])


def partitions(*kinds):
    return {"row_partition_types": Raw(field(1, field(2, list(kinds))))}


def case(expected, op, *inputs, **attributes):
    return pytest.param(expected, op, inputs, attributes, id=op)


@pytest.mark.parametrize(
    ("expected", "op", "inputs", "attributes"),
    [
        case([[4, 2, 9], [0, 1, 0, 2]], "Unique", i32([4, 2, 4, 9])),
        case([[], []], "Unique", i64([])),
        case([["b", ""], [0, 1, 0], [2, 1]], "UniqueWithCounts", text(["b", "", "b"])),
        case([[6], [5, 7]], "DynamicPartition", VALUES, i32([1, 0, 1]), num_partitions=2),
        case([[8, 7, 5]], "DynamicStitch", i32([2, 0, 1]), i32(0), VALUES, i64(8)),
        case(
            [[["-", "a", "-"], ["-"] * 3, ["b", "-", "c"], ["-"] * 3]],
            "SparseToDense",
            *(INDICES, SHAPE, text(["a", "b", "c"]), text("-")),
        ),
        case(
            [[1, 0, 1]],
            "SparseToDense",
            i32([2, 0]),
            fixed(3),
            i32(1),
            i32(0),
            validate_indices=False,
        ),
        case([[[0, 1], [1, 0], [1, 2]], [2, 6]], "SparseReshape", INDICES, SHAPE, fixed(2, -1)),
        case([[[0, 5]], [2, 2]], "SparseReshape", i64([[0, 5]]), fixed(2, 2), fixed(2, -1)),
        case([[[2**40 + 3]], [2**41]], "SparseReshape", i64([[1, 3]]), fixed(2, 2**40), fixed(-1)),
        case([INDICES.tolist(), [7, 6, 5]], "SparseReorder", INDICES[::-1], VALUES, SHAPE),
        case(
            [[[1, 1]], [7], [3, 2]], "SparseSlice", INDICES, VALUES, SHAPE, fixed(1, 1), fixed(9, 2)
        ),
        case(
            [[[0, 1], [1, 0], [2, 2], [2, 0], [3, 0]], [7, 9, 5, 6, 9], [0, 1, 0, 1], [2, 3, 0]],
            "SparseFillEmptyRows",
            *(INDICES[::-1], VALUES, SHAPE, i64(9)),
        ),
        case(
            [[0, 1, 1, 1], [9, 5, 6, 7]],
            "RaggedFillEmptyRows",
            i64([1, 1, 1]),
            VALUES,
            i64(2),
            i64(9),
        ),
        case(
            [[[50], [0], [706], [0]]],
            "SparseTensorDenseMatMul",
            *(INDICES, f32(VALUES), SHAPE, f32([[1], [10], [100]])),
        ),
        case(
            [[[0, 1], [0, 0], [2, 0], [0, 0]]],
            "SparseBincount",
            *(INDICES, i64([1, 0, 0]), SHAPE, i64(2), fixed()),
        ),
        case([[[0, 2], [0, 0], [1, 0]]], "RaggedBincount", SPLITS, i64([1, 1, 0]), i64(2), fixed()),
        case(
            [[[0, 1], [0, 4], [1, 0]], [1, 2, 1], [2, 6]],
            "DenseCountSparseOutput",
            *(i64([[4, 1, 4], [6, 0, 9]]), fixed()),
            maxlength=6,
        ),
        case(
            [[[0, 3], [2, 1]], [11, 7], [3, 4]],
            "RaggedCountSparseOutput",
            *(SPLITS, i64([3, 3, 1]), VALUES),
        ),
        case([[5, 0, 13, 0]], "SparseReduceSum", INDICES, VALUES, SHAPE, fixed(-1)),
        case(
            [[[0, 1], [0, 3], [2, 0], [2, 2]], [5, 9, 6, 7], [4, 4]],
            "SparseConcat",
            *(INDICES, i64([[0, 0]]), VALUES, i64([9]), SHAPE, fixed(4, 1)),
            concat_dim=-1,
        ),
        case([[0, 1, 1, 3], [7, 5, 6]], "RaggedGather", SPLITS, VALUES, i32([2, 1, 0])),
        case([[0, 3, 3, 4], [5, 3, 1, 1]], "RaggedRange", i32([5, -4, 1]), i32(0), i32(-2)),
        case([[[0, 0], [0, 1], [2, 0]], [5, 6, 7], [3, 2]], "RaggedTensorToSparse", SPLITS, VALUES),
        case(
            [[[5, 6], [9, 9], [7, 9]]],
            "RaggedTensorToTensor",
            *(i64(-1), VALUES, i64(9), SPLITS),
            **partitions("ROW_SPLITS"),
        ),
        case(
            [[[5], [9], [7], [9]]],
            "RaggedTensorToTensor",
            *(fixed(-1, 1), VALUES, i64(9), i64(4), i64([0, 0, 2])),
            **partitions("FIRST_DIM_SIZE", "VALUE_ROWIDS"),
        ),
    ],
)
def test_values(run, expected, op, inputs, attributes):
    results = run(op, *inputs, results=len(expected), **attributes)
    assert (results if len(expected) > 1 else [results]) == expected


@pytest.mark.parametrize(
    ("message", "op", "inputs", "attributes"),
    [
        case("only integers", "AsString", f32([1])),
        case("plain format", "AsString", i32([1]), width=5),
        case("at least one bucket", "StringToHashBucketFast", text(["a"]), num_buckets=0),
        case("needs strings", "StringToHashBucketFast", i64([1]), num_buckets=3),
        case("must be hashed", "SparseCross", text([["a"]]), N=0),
        case("out of order, or repeated", "SparseToDense", INDICES[::-1], SHAPE, VALUES, i64(0)),
        case("out of range", "SparseToDense", INDICES, fixed(2, 3), VALUES, i64(0)),
        case("does not fit", "SparseReshape", INDICES, SHAPE, fixed(5, -1)),
        case("does not fit", "SparseReshape", INDICES, SHAPE, fixed(-1, -1)),
        case("out of range", "SparseFillEmptyRows", INDICES, VALUES, fixed(2, 3), i64(0)),
        case("parts of a sparse tensor", "SparseReorder", INDICES, VALUES[:2], SHAPE),
        case("a length is negative", "RaggedTensorToSparse", i64([0, 4, 3]), VALUES),
        case("index 9 is out of range", "SparseSegmentSum", TABLE, i32([9]), i32([0])),
        case("index -1 is out of range", "SparseSegmentMean", TABLE, i32([-1]), i32([0])),
        case("negative", "SparseSegmentSum", TABLE, i32([0]), i32([-1])),
        case("not sorted", "SparseSegmentSum", TABLE, i32([0, 0]), i32([1, 0])),
        case("not sorted", "SparseSegmentSum", f64(TABLE), i32([0, 0]), i32([1, 0])),
        case("out of range", "SparseSegmentSumWithNumSegments", TABLE, i32([0]), i32([2]), i32(2)),
    ],
)
def test_failures(run, message, op, inputs, attributes):
    with pytest.raises(kiln.Error, match=message):
        run(op, *inputs, **attributes)


@pytest.mark.parametrize(("least", "shape"), [(4, [4]), (3, [None])])
def test_equal_bounds_fix_the_count_of_bins(least, shape):
    nodes = [
        constant("least", i64(least)),
        constant("most", i64(4)),
        constant("weights", f32([])),
        node("raised", "Maximum", "least", "x1"),
        node("count", "Minimum", "most", "raised"),
        node("y", "DenseBincount", "x0", "count", "weights"),
    ]
    inputs = i64([1, 1, 7]), i64(0)
    session = load(nodes, inputs, ["y"])
    assert [
        size if isinstance(size, int) else None for size in session.get_outputs()[0].shape
    ] == shape
    assert session.run(None, feed(session, inputs))[0].tolist() == [0, 2, 0, 0][:least]


# Pooling

IDS, SEGMENTS = i64([3, 8, 3, 0, 5, 5]), i32([0, 0, 0, 2, 3, 3])
WEIGHTS = f32([[1], [-2], [3], [0.5], [0], [7]])


def segment_sums(rows, count=4):
    return np.array([f64(rows)[i == SEGMENTS].sum(0) for i in range(count)])


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize(("kind", "power"), [("Sum", 0), ("Mean", 1), ("SqrtN", 0.5)])
def test_sparse_segments(run, dtype, kind, power):
    inputs = TABLE.astype(dtype), IDS, SEGMENTS
    expected = segment_sums(TABLE[IDS], 6) / f64([[3], [1], [1], [2], [1], [1]]) ** power
    assert_allclose(run(f"SparseSegment{kind}", *inputs), expected[:4], atol=1e-6)
    assert_allclose(
        run(f"SparseSegment{kind}WithNumSegments", *inputs, i32(6)), expected, atol=1e-6
    )
    assert run(f"SparseSegment{kind}", inputs[0], IDS[:0], SEGMENTS[:0]) == []


def test_rows_cannot_go_to_no_segments(run):
    nodes = [FIRST, node("y", "SparseSegmentSumWithNumSegments", "x0", "x1", "x1", "first")]
    with pytest.raises(kiln.Error, match="out of range"):
        run(nodes, TABLE, i32([0]))


def test_a_long_segment_is_summed_accurately(run):
    picks = np.zeros(1 << 20, i32)
    assert_allclose(run("SparseSegmentMean", f32([[0.1]]), picks, picks), [[0.1]], rtol=4e-6)


def weighted_look_up(weights, groups="distinct:1"):
    """Gives the sums, and the primitives that are left of embedding_lookup_sparse's graph."""
    nodes = [
        constant("table", TABLE),
        node("distinct", "Unique", "x0"),
        node("other", "Unique", "x3"),
        node("once", "Gather", "table", "distinct"),
        node("rows", "Gather", "once", groups),
        node("weighted", "Mul", "rows", "x1"),
        node("y", "SegmentSum", "weighted", "x2"),
    ]
    inputs = IDS, weights, SEGMENTS, IDS % 2
    session = load(nodes, inputs, ["y"], f"{OP_BY_OP} --dump_to=dumps")
    (dump,) = Path("dumps").glob("*optimized*")
    left = {op for op in ("first_equal", "gather", "mul") if f"= {op} " in dump.read_text()}
    return session.run(None, feed(session, inputs))[0], left


@pytest.mark.usefixtures("in_empty_folder")
def test_a_look_up_and_its_pooling_are_one_pass():
    sums, left = weighted_look_up(WEIGHTS)
    assert_allclose(sums, segment_sums(TABLE[IDS] * WEIGHTS), atol=1e-5)
    assert left == set()


@pytest.mark.usefixtures("in_empty_folder")
def test_weights_for_each_column_are_multiplied_first():
    sums, left = weighted_look_up(TABLE[:6])
    assert_allclose(sums, segment_sums(TABLE[IDS] * TABLE[:6]), atol=1e-5)
    assert "mul" in left


@pytest.mark.usefixtures("in_empty_folder")
def test_the_groups_of_another_unique_stay():
    sums, left = weighted_look_up(WEIGHTS, "other:1")
    assert_allclose(sums, segment_sums(TABLE[[3, 8, 3, 8, 3, 3]] * WEIGHTS), atol=1e-5)
    assert left == {"first_equal", "gather"}


# Uneven lists

ROWS = np.arange(8, dtype=f32).reshape(4, 2)
ANY = constant("any", i32(-1))
FIRST, SECOND = constant("first", i32(0)), constant("second", i32(1))


def prefix(name, rows, length):
    return [
        node(f"{name}/end", "Pack", length),
        constant(f"{name}/zero", i32([0])),
        constant(f"{name}/one", i32([1])),
        node(name, "StridedSlice", rows, f"{name}/zero", f"{name}/end", f"{name}/one"),
    ]


def collect_prefixes(run, lengths, *reading, skips_empty=False):
    """A loop writes the first x1[i] rows of x0 as item i of `done:1`."""
    write = [
        *prefix("item", "rows", "length"),
        node("new", "TensorListSetItem", "list", "i", "item"),
    ]
    passed = "list", "i", "rows", "length"
    branches = {"then_branch": calling("write"), "else_branch": calling("keep")}
    step = node("new", "If", "length", *passed, **branches)
    if not skips_empty:
        step = node("new", "PartitionedCall", *passed, f=calling("write"))
    body = [
        SECOND,
        node("length", "Gather", "lengths", "i"),
        step,
        node("next", "Add", "i", "second"),
    ]
    test = [node("count", "Size", "lengths"), node("more", "Less", "i", "count")]
    library = [
        function("write", " ".join(passed), write, ["new"]),
        function("keep", " ".join(passed), [], ["list"]),
        function("body", "i list rows lengths", body, ["next", "new", "rows", "lengths"]),
        function("test", "i list rows lengths", test, ["more"]),
    ]
    nodes = [
        node("count", "Size", "x1"),
        node("empty", "TensorListReserve", "any", "count", element_dtype=f32),
        node(
            "done",
            "While",
            "first",
            "empty",
            "x0",
            "x1",
            cond=calling("test"),
            body=calling("body"),
        ),
    ]
    return run([ANY, FIRST, SECOND, *nodes, *reading], ROWS, i32(lengths), library=library)


CONCAT = node("y", "TensorListConcatV2", "done:1", "any", "any")
STACK = node("y", "TensorListStack", "done:1", "any")
GET = node("y", "TensorListGetItem", "done:1", "second", "any")


def test_a_loop_collects_uneven_items(run):
    assert collect_prefixes(run, [2, 0, 3], CONCAT) == ROWS[[0, 1, 0, 1, 2]].tolist()
    assert collect_prefixes(run, [1, 3, 2], GET) == ROWS[:3].tolist()
    assert collect_prefixes(run, [2, 2], STACK) == [ROWS[:2].tolist()] * 2
    with pytest.raises(kiln.Error, match="the items differ in shape"):
        collect_prefixes(run, [2, 1], STACK)


def test_an_item_that_a_branch_leaves_unwritten_is_stacked_as_zeros(run):
    assert collect_prefixes(run, [0, 1], STACK, skips_empty=True) == [[[0, 0]], [[0, 1]]]
    for reading in GET, CONCAT:
        with pytest.raises(kiln.Error, match="has not been written"):
            collect_prefixes(run, [1, 0], reading, skips_empty=True)


def test_items_of_open_sizes_may_differ(run):
    nodes = [
        node("empty", "EmptyTensorList", "any", "any", element_dtype=str),
        node("one", "TensorListPushBack", "empty", "x0"),
        node("two", "TensorListPushBack", "one", "x1"),
        node("popped", "TensorListPopBack", "two", "any"),
        node("three", "TensorListPushBack", "two", "popped:1"),
        node("y", "TensorListConcatV2", "three", "any", "any"),
    ]
    assert run([ANY, *nodes], text(["a"]), text(["b", "c"]), results=2) == [[*"abcbc"], [1, 2, 2]]


def test_a_list_that_turns_uneven_knows_its_unwritten_items(run):
    def write_two_of(length, reading):
        nodes = [
            constant("length", i32(length)),
            node("empty", "TensorListReserve", "any", "length", element_dtype=f32),
            node("one", "TensorListSetItem", "empty", "first", "x0"),
            node("two", "TensorListSetItem", "one", "second", "x1"),
        ]
        return run([ANY, FIRST, SECOND, *nodes, reading], f32([1, 2]), f32([3, 4, 5]))

    concat = node("y", "TensorListConcatV2", "two", "any", "any")
    assert write_two_of(2, concat) == [1, 2, 3, 4, 5]
    with pytest.raises(kiln.Error, match="has not been written"):
        write_two_of(4, concat)


def test_weights_may_turn_out_empty(run):
    nodes = [constant("count", i64(3)), node("y", "DenseBincount", "x0", "count", "x1")]
    assert run(nodes, i64([1, 1, 2]), f32([])) == [0, 2, 1]
    assert run(nodes, i64([1, 1, 2]), f32([3, 4, 5])) == [0, 7, 5]
    with pytest.raises(kiln.Error, match="a weight for each number"):
        run(nodes, i64([1, 1, 2]), f32([3, 4]))


@pytest.mark.parametrize("taken", [False, True])
def test_a_split_array_passes_through_switch_and_merge(run, taken):
    nodes = [
        node("count", "Size", "x1"),
        node("array", "TensorArrayV3", "count", dtype=f32),
        node("parts", "TensorArraySplitV3", "array", "x0", "x1", "array:1"),
        node("sides", "Switch", "parts", "x2"),
        node("written", "TensorArrayWriteV3", "array", "second", "x0", "sides:1"),
        node("flow", "Merge", "sides", "written"),
        node("y", "TensorArrayReadV3", "array", "second", "flow"),
    ]
    item = run([SECOND, *nodes], ROWS, i64([1, 3, 0]), np.bool_(taken))
    assert item == (ROWS if taken else ROWS[1:]).tolist()
