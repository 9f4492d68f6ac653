"""The op that a SavedModel asks to have run once its variables are restored."""

import numpy as np
import pytest

import kiln
from tensorflow_files import (
    calling,
    constant,
    function,
    node,
    placeholder,
    signature,
    variable,
    write_saved_model,
)

f32, i32 = np.float32, np.int32
INIT_SIGNATURE = "__saved_model_init_op"
PLACES = [INIT_SIGNATURE, "saved_model_main_op", "legacy_init_op"]
SCALING = [placeholder("x", [2]), node("w", "ReadVariableOp", "v"), node("y", "Mul", "x", "w")]
TEN = constant("ten", f32([10, 10]))
TABLE = [node("table", "MutableDenseHashTableV2"), node("fill", "LookupTableInsertV2", "table")]


def load(folder, nodes, init_ops=None, library=(), **options):
    """The model gives x * v, where v was saved as [2, 3]. `init_ops` maps PLACES to nodes."""
    init_ops = init_ops or {INIT_SIGNATURE: "init"}
    signatures = {"serving_default": signature({"x": [2]}, {"y": "y"})}
    if INIT_SIGNATURE in init_ops:
        signatures[INIT_SIGNATURE] = signature({}, {INIT_SIGNATURE: init_ops[INIT_SIGNATURE]})
    collections = {place: [op] for place, op in init_ops.items() if place != INIT_SIGNATURE}
    write_saved_model(folder, nodes, signatures, {"v": f32([2, 3])}, library, collections)
    return kiln.Session(folder, **options)


def run(session):
    return session.run(None, {"x": f32([1, 1])})[0].tolist()


@pytest.mark.parametrize("place", PLACES)
def test_it_runs_once_after_the_restore(tmp_path, place):
    nodes = [*SCALING, TEN, node("init", "AssignAddVariableOp", "v", "ten")]
    session = load(tmp_path, nodes, {place: "init"})
    assert [run(session), run(session)] == [[12, 13]] * 2
    assert session.variables() == {}


@pytest.mark.parametrize("first", range(len(PLACES) - 1))
def test_only_the_first_place_that_names_one_counts(tmp_path, first):
    nodes = [
        node("add", "AssignAddVariableOp", "v", "ten"),
        node("subtract", "AssignSubVariableOp", "v", "ten"),
    ]
    init_ops = dict.fromkeys(PLACES[first:], "subtract") | {PLACES[first]: "add"}
    assert run(load(tmp_path, [*SCALING, TEN, *nodes], init_ops)) == [12, 13]


def test_state_starts_from_what_it_leaves(tmp_path):
    nodes = [
        placeholder("x", [2]),
        constant("axis", i32([0])),
        constant("first", f32([20, 10])),
        node("reversed", "ReverseV2", "first", "axis"),
        node("init", "AssignVariableOp", "v", "reversed"),
        node("add", "AssignAddVariableOp", "v", "x"),
        node("y", "ReadVariableOp", "v", "^add"),
    ]
    session = load(tmp_path, nodes)
    assert [run(session), run(session)] == [[11, 21], [12, 22]]


def test_it_fills_a_large_variable_that_was_not_saved(tmp_path):
    nodes = [
        placeholder("x", [2]),
        variable("local", [5000, 2]),
        constant("sizes", i32([5000, 2])),
        constant("one", f32(1)),
        node("ones", "Fill", "sizes", "one"),
        node("saved_value", "ReadVariableOp", "v"),
        node("rows", "Mul", "ones", "saved_value"),
        node("init", "AssignVariableOp", "local", "rows"),
        node("read", "ReadVariableOp", "local"),
        constant("axis", i32(0)),
        node("y", "Sum", "read", "axis"),
    ]
    assert run(load(tmp_path, nodes)) == [10000, 15000]


@pytest.mark.parametrize("rows", [1, 5000])
def test_it_computes_in_16_bits(tmp_path, rows):
    nodes = [
        placeholder("x", [2]),
        variable("local", [rows, 2], np.float16),
        constant("threes", np.full((rows, 2), 3, np.float16)),
        constant("half", np.float16(0.5)),
        node("quarter", "Mul", "half", "half"),
        node("rows", "Mul", "threes", "quarter"),
        node("init", "AssignVariableOp", "local", "rows"),
        node("read", "ReadVariableOp", "local"),
        constant("axis", i32(0)),
        node("y", "Mean", "read", "axis"),
    ]
    assert run(load(tmp_path, nodes)) == [0.75, 0.75]


def test_what_cannot_be_run_is_harmless_if_no_signature_needs_it(tmp_path):
    body = [TEN, node("write", "AssignVariableOp", "handle", "ten:output:0"), *TABLE]
    library = [function("set", "handle", body, [], ["fill", "write"])]
    nodes = [*SCALING, node("init", "StatefulPartitionedCall", "v", f=calling("set"))]
    assert run(load(tmp_path, nodes, library=library)) == [10, 10]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([node("c", "Cholesky", "ten"), node("init", "AssignVariableOp", "v", "c")], "Cholesky"),
        ([node("init", "ResourceApplyGradientDescent", "v", "ten")], "ResourceApply"),
        ([*TABLE, node("init", "AssignVariableOp", "v", "ten", "^fill")], "HashTableV2"),
        ([*TABLE, node("init", "StatefulPartitionedCall", "^fill", f=calling("f"))], "HashTableV2"),
        (
            [
                constant("sizes", i32([2])),
                node("noise", "RandomUniform", "sizes", dtype=f32),
                node("init", "AssignVariableOp", "v", "noise"),
            ],
            "not run at load",
        ),
    ],
    ids=["value", "writer", "control_input", "inside_a_call", "random"],
)
def test_a_variable_that_it_leaves_unknown_is_refused(tmp_path, nodes, cause):
    body = [TEN, variable("v", [2]), node("write", "AssignVariableOp", "v", "ten")]
    library = [function("f", "", body, [], ["write"])]
    with pytest.raises(kiln.Error, match=f'init op may set "v", but cannot be run: .*{cause}'):
        load(tmp_path, [*SCALING, TEN, *nodes], library=library)


def test_a_queue_that_it_fills_is_refused(tmp_path):
    nodes = [
        placeholder("x", [2]),
        node("init", "Stage", "ten", shared_name="queue"),
        node("put", "Stage", "x", shared_name="queue"),
        node("y", "Identity", "x", "^put"),
    ]
    with pytest.raises(kiln.Error, match='init op may set "queue"'):
        load(tmp_path, [TEN, *nodes])
