"""GraphDefs: their inputs and outputs, control flow, and errors."""

import contextlib

import numpy as np
import pytest
from numpy.testing import assert_array_equal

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
    strings,
    tensor,
    variable,
)

f32, i32 = np.float32, np.int32
X = placeholder("x", [-1])
P = placeholder("p", [], np.bool_)
N = placeholder("n", [], i32)


@pytest.fixture(params=["--auto_jit=-1", "--enable_lazy_compilation=false"])
def flags(request):
    return request.param


def run(session, **feed):
    return [array.tolist() for array in session.run(None, feed)]


def test_what_nothing_uses_is_an_output_and_only_its_placeholders_are_inputs():
    session = kiln.Session(
        graph(P, X, node("y", "Neg", "x"), node("done", "NoOp", "^y", "^p")), outputs=["y"]
    )
    assert [port.name for port in session.get_inputs()] == ["x"]
    session = kiln.Session(graph(node("z", "Abs", "y"), node("y", "Neg", "x"), X, P))
    assert [port.name for port in session.get_outputs()] == ["z"]
    assert_array_equal(session.run(["z:0"], {"x:0": f32([1, -2])})[0], [1, 2])


def test_a_later_output_can_be_fetched():
    model = graph(X, constant("k", i32(1)), node("top", "TopKV2", "x", "k"))
    assert run(kiln.Session(model, outputs=["top:1", "top:0"]), x=f32([1, 3, 2])) == [[1], [3]]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (tensor("float32", [3], field(5, [1.0, 2.0])), [1, 2, 2]),
        (tensor("int32", [500], field(7, -7)), [-7] * 500),
        (tensor("int64", [2], b""), [0, 0]),
        (tensor("float16", [], field(13, 0x3E00)), 1.5),
        (tensor("bool", [2], field(11, [1, 0])), [True, False]),
    ],
)
def test_listed_elements_repeat_to_the_end(value, expected):
    model = graph(node("c", "Const", value=value), node("y", "Identity", "c"))
    assert run(kiln.Session(model)) == [expected]


def test_an_axis_or_a_rank_from_an_input_is_specialized():
    session = kiln.Session(graph(placeholder("x", None), N, node("y", "Sum", "x", "n")))
    assert run(session, x=f32([[1, 2], [3, 4]]), n=i32(0)) == [[4, 6]]
    assert run(session, x=f32([[1, 2], [3, 4]]), n=i32(1)) == [[3, 7]]
    assert run(session, x=f32([1, 2, 3]), n=i32(0)) == [6]


def test_stateful_random_numbers_are_new_in_each_run(flags):
    nodes = [constant("shape", i32([9999])), node("y", "RandomStandardNormal", "shape", dtype=f32)]
    session = kiln.Session(graph(*nodes), flags=flags)
    (first,), (second,) = session.run(None, {}), session.run(None, {})
    assert abs(first.mean()) < 0.1 and abs(first.std() - 1) < 0.1
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.1


def test_marks_and_scopes_reach_clustering():
    def cluster_count(flags, first, second):
        model = graph(X, node("a", "Exp", "x", **first), node("b", "Sin", "a", **second))
        return kiln.Session(model, flags=flags).stats()["clusters"]

    assert cluster_count("", {"_XlaScope": "one"}, {"_XlaScope": "one"}) == 1
    assert cluster_count("", {"_XlaScope": "one"}, {"_XlaScope": "two"}) == 2
    assert cluster_count("", {"_XlaCompile": False}, {"_XlaCompile": False}) == 0
    assert cluster_count("--auto_jit=-1", {"_XlaCompile": True}, {}) == 1


def test_a_function_that_is_called_as_an_op_names_its_results():
    signs = function("signs", "v", [node("n", "Neg", "v")], ["v", "n:y:0"])
    second = function("second", "v", [node("both", "signs", "v")], ["both:result1:0"])
    model = graph(X, node("y", "second", "x"), library=[signs, second])
    assert run(kiln.Session(model), x=f32([1, 2])) == [[-1, -2]]


def test_a_branch_runs_one_of_two_functions(flags):
    library = [
        function("negate", "v", [node("n", "Neg", "v")], ["n:y:0"]),
        function(
            "twice",
            "v",
            [constant("a", i32(0)), node("c", "ConcatV2", "v", "v", "a:output:0")],
            ["c:output:0"],
        ),
    ]
    branch = node("y", "If", "p", "x", then_branch=calling("negate"), else_branch=calling("twice"))
    session = kiln.Session(graph(X, P, branch, library=library), flags=flags)
    assert run(session, x=f32([1, 2]), p=np.True_) == [[-1, -2]]
    assert run(session, x=f32([1, 2]), p=np.False_) == [[1, 2, 1, 2]]


SQUARING = graph(
    X,
    constant("zero", i32(0)),
    constant("unknown", i32(-1)),
    node("list", "TensorListReserve", "unknown", "n", element_dtype=f32),
    node("loop", "While", "zero", "n", "x", "list", cond=calling("more"), body=calling("step")),
    node("y", "TensorListStack", "loop:3", "unknown"),
    library=[
        function("more", "i n v list", [node("less", "Less", "i", "n")], ["less:z:0"]),
        function(
            "step",
            "i n v list",
            [
                constant("one", i32(1)),
                node("next", "AddV2", "i", "one:output:0"),
                node("square", "Square", "v"),
                node("set", "TensorListSetItem", "list", "i", "square:y:0"),
            ],
            ["next:z:0", "n", "square:y:0", "set:output_handle:0"],
        ),
    ],
)
SQUARES = graph(N) + SQUARING  # Messages that follow each other are merged.


def test_a_loop_fills_a_list_whose_item_shape_it_alone_knows(flags):
    session = kiln.Session(SQUARES, flags=flags)
    assert run(session, x=f32([2, 3]), n=i32(2)) == [[[4, 9], [16, 81]]]
    assert session.run(None, {"x": f32([2, 3]), "n": i32(0)})[0].shape == (0, 2)


def ring(name, initial, following):
    """The nodes of one variable of a TensorFlow 1 loop."""
    return [
        node(f"{name}/enter", "Enter", initial, frame_name="frame"),
        node(f"{name}/merge", "Merge", f"{name}/enter", f"{name}/next"),
        node(f"{name}/switch", "Switch", f"{name}/merge", "condition"),
        node(name, "Identity", f"{name}/switch:1"),
        node(f"{name}/next", "NextIteration", following),
        node(f"{name}/exit", "Exit", f"{name}/switch"),
    ]


DOUBLING = graph(
    X,
    N,
    constant("zero", i32(0)),
    *ring("i", "zero", "incremented"),
    *ring("v", "x", "doubled"),
    node("limit", "Enter", "n", frame_name="frame", is_constant=True),
    node("less", "Less", "i/merge", "limit"),
    node("condition", "LoopCond", "less"),
    constant("one", i32(1), "^i"),
    node("incremented", "Add", "i", "one"),
    node("doubled", "Add", "v", "v"),
    node("y", "Identity", "v/exit"),
)


def test_a_frame_becomes_a_loop(flags):
    session = kiln.Session(DOUBLING, flags=flags)
    assert run(session, x=f32([1, 3]), n=i32(4)) == [[16, 48]]
    assert run(session, x=f32([1, 3]), n=i32(0)) == [[1, 3]]


CHOICE = [
    node("s", "Switch", "x", "p"),
    node("pivot", "Identity", "s"),
    constant("fallback", f32([7]), "^pivot"),
    node("negated", "Neg", "s:1"),
    node("m", "Merge", "fallback", "negated"),
]


def test_a_constant_behind_a_switch_is_dead_with_it(flags):
    session = kiln.Session(graph(X, P, *CHOICE), flags=flags, outputs=["m", "m:1"])
    assert run(session, x=f32([1, 2]), p=np.True_) == [[-1, -2], 1]
    assert run(session, x=f32([1, 2]), p=np.False_) == [[7], 0]


def test_sizes_are_checked_only_on_the_side_that_runs(flags):
    nodes = [
        placeholder("x", [-1]),
        constant("square", np.array([2, 2], np.int32)),
        constant("row", np.array([1, -1], np.int32)),
        node("s", "Switch", "x", "p"),
        node("as_row", "Reshape", "s", "row"),
        node("as_square", "Reshape", "s:1", "square"),
        node("y", "Merge", "as_row", "as_square"),
    ]
    session = kiln.Session(graph(P, *nodes), flags=flags, outputs=["y"])
    assert run(session, x=f32([1, 2, 3]), p=np.False_) == [[[1, 2, 3]]]
    assert run(session, x=f32([1, 2, 3, 4]), p=np.True_) == [[[1, 2], [3, 4]]]
    with pytest.raises(kiln.Error, match="as_square"):
        run(session, x=f32([1, 2, 3]), p=np.True_)


def test_a_side_that_never_runs_may_hold_anything():
    sides = [node("s", "Switch", "x", "p"), node("exotic", "Cholesky", "s:1")]
    model = graph(X, constant("p", np.False_), *sides, node("y", "Merge", "s", "exotic"))
    assert run(kiln.Session(model), x=f32([1])) == [[1]]


def test_an_assertion_fails_the_run_with_its_text(flags):
    check = [strings("text", "p must hold"), node("check", "Assert", "p", "text")]
    session = kiln.Session(graph(X, P, *check, node("y", "Neg", "x", "^check")), flags=flags)
    assert run(session, x=f32([1]), p=np.True_) == [[-1]]
    with pytest.raises(kiln.Error, match="p must hold"):
        run(session, x=f32([1]), p=np.False_)


def call_chain(length, calls_per_link=1):
    def link(i):
        calls = [
            node(f"c{j}", "PartitionedCall", "v", f=calling(f"f{i + 1}"))
            for j in range(calls_per_link)
        ]
        return function(f"f{i}", "v", calls, ["v"], [f"c{j}" for j in range(calls_per_link)])

    library = [*map(link, range(length)), function(f"f{length}", "v", [], ["v"])]
    return graph(X, node("y", "f0", "x"), library=library)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            graph(
                X,
                node("a", "Cholesky", "x"),
                node("y", "PartitionedCall", "a", f=calling("f")),
                library=[function("f", "v", [node("b", "FFT", "v")], ["b:output:0"])],
            ),
            r'unsupported TensorFlow ops: Cholesky \(node "a"\), FFT \(node "b"\)',
        ),
        (graph(X, node("y", "MatMul", "x", "x")), 'MatMul "y": input 0 must hold matrices'),
        (graph(X, node("y", "Add", "x")), 'Add "y": it needs more than its 1 inputs'),
        (graph(X, node("y", "Neg", "w")), '"y" needs "w", which no node gives'),
        (graph(X, node("y", "Neg", "x:1")), 'output 1 of Placeholder "x"'),
        (graph(X, X), 'two nodes are named "x"'),
        (
            graph(node("a", "Neg", "b"), node("b", "Neg", "a"), node("y", "Neg", "a")),
            'cycle that is not a loop: "a" -> "b" -> "a"',
        ),
        (
            graph(
                X,
                node("y", "f", "x"),
                library=[function("f", "v", [node("g", "f", "v")], ["g:y:0"])],
            ),
            'the function "f" is recursive',
        ),
        (call_chain(100), "nest more than 64 deep"),
        (call_chain(40, calls_per_link=2), "once its calls are inlined"),
        (
            graph(node("x", "Placeholder", dtype=Raw(field(6, 8))), node("y", "Identity", "x")),
            '"x": tensors of type complex64 are not supported',
        ),
        (graph(variable("w", [2]), node("y", "ReadVariableOp", "w")), "freeze the graph"),
        (b'node {\n  name: "x"\n}', "GraphDef in text form"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_graph_is_refused_with_its_cause(model, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(model)


@pytest.mark.parametrize(
    "model", [SQUARES, DOUBLING, graph(X, P, *CHOICE)], ids=["while", "frame", "switch"]
)
def test_damage_anywhere_gives_a_session_or_an_error(model):
    loaded = 0
    for position in range(len(model)):
        flipped = bytearray(model)
        flipped[position] ^= 1 << position % 8
        for damaged in (model[:position], flipped):
            with contextlib.suppress(kiln.Error):
                kiln.Session(damaged, flags="--auto_jit=-1")
                loaded += 1
    assert 0 < loaded < len(model)
