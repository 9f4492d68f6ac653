"""SavedModels: signatures, variables, queues and the checkpoint."""

import numpy as np
import pytest

import kiln
from tensorflow_files import (
    Raw,
    calling,
    constant,
    field,
    function,
    node,
    placeholder,
    shape,
    signature,
    write_saved_model,
)

f32 = np.float32
X = {"x": [2]}
SHARD = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


@pytest.fixture(params=["--auto_jit=-1", "--enable_lazy_compilation=false"])
def flags(request):
    return request.param


def call(session, name, x=None):
    feed = {} if x is None else {"x": f32(x)}
    return [array.tolist() for array in session.run(None, feed, signature=name)]


@pytest.fixture
def model(tmp_path):
    """`serving_default` scales by a weight and adds a total, to which `add` adds."""
    accumulate = function(
        "accumulate",
        "handle v",
        [
            node("before", "ReadVariableOp", "handle"),
            node("write", "AssignAddVariableOp", "handle", "v", "^before"),
            node("after", "ReadVariableOp", "handle", "^write"),
        ],
        ["after:value:0", "before:value:0"],
    )
    nodes = [
        placeholder("x", [2]),
        node("w", "ReadVariableOp", "weight"),
        node("t", "ReadVariableOp", "total"),
        node("scaled", "Mul", "x", "w"),
        node("y", "AddV2", "scaled", "t"),
        node("added", "StatefulPartitionedCall", "total", "x", f=calling("accumulate")),
        node("unreached", "Cholesky", "x"),
    ]
    signatures = {
        "add": signature(X, {"new": "added:0", "old": "added:1"}),
        "serving_default": signature(X, {"y": "y:0"}),
        "__saved_model_init_op": signature({}, {"init": "unreached"}),
    }
    variables = {"weight": f32([2, 3]), "total": f32([10, 20])}
    return write_saved_model(tmp_path, nodes, signatures, variables, [accumulate])


def test_signatures_share_variables(model, flags):
    session = kiln.Session(model, flags=flags)
    assert session.get_signatures() == ["serving_default", "add"]
    assert call(session, None, [1, 1]) == [[12, 23]]
    assert call(session, "add", [1, 2]) == [[11, 22], [10, 20]]
    assert call(session, None, [1, 1]) == [[13, 25]]


def test_a_variable_that_nothing_writes_is_a_constant_unless_it_is_named(model, flags):
    assert list(kiln.Session(model).variables()) == ["total"]
    session = kiln.Session(model / "saved_model.pb", flags=flags, mutable=["weight"])
    session.assign({"weight": f32([0, -1])})
    assert call(session, None, [1, 1]) == [[10, 19]]
    with pytest.raises(kiln.Error, match='no weight "bias"'):
        kiln.Session(model, mutable=["bias"])


def test_outputs_choose_among_signatures(model):
    session = kiln.Session(model, outputs=["y"])
    assert session.get_signatures() == ["serving_default"]
    assert session.variables() == {}
    with pytest.raises(kiln.Error, match='no signature has an output "z"'):
        kiln.Session(model, outputs=["z"])


@pytest.mark.parametrize(("second_weight", "clusters", "result"), [("u", 1, [2]), ("v", 2, [3])])
def test_signatures_that_do_the_same_are_compiled_once(tmp_path, second_weight, clusters, result):
    body = [node("w", "ReadVariableOp", "handle"), node("y", "Mul", "x", "w:value:0")]
    library = [function("scale", "x handle", body, ["y:z:0"])]
    nodes = [placeholder("x", [1])]
    for name, weight in [("first", "u"), ("second", second_weight)]:
        inner = node("call", "PartitionedCall", "x", "handle", f=calling("scale"))
        library.append(function(name, "x handle", [inner], ["call:output:0"]))
        nodes.append(node(name, "PartitionedCall", "x", weight, f=calling(name)))
    signatures = {name: signature({"x": [1]}, {"y": name}) for name in ("first", "second")}
    variables = {"u": f32(2), "v": f32(3)}
    session = kiln.Session(write_saved_model(tmp_path, nodes, signatures, variables, library))
    assert session.stats()["clusters"] == clusters
    assert session.get_signatures() == ["first", "second"]
    assert call(session, "second", [1]) == [result]


def test_two_signatures_cannot_share_a_name(tmp_path):
    """The last does what the first does, and so is only another name for it."""
    nodes = [placeholder("x", [2]), node("y", "Neg", "x")]
    both = signature(X, {"y": "y", "z": "y"})
    signatures = {"name_0": both, "name_1": signature(X, {"y": "y"}), "name_2": both}
    file = write_saved_model(tmp_path, nodes, signatures, {}) / "saved_model.pb"
    assert sorted(kiln.Session(file).get_signatures()) == list(signatures)
    file.write_bytes(file.read_bytes().replace(b"name_2", b"name_1"))
    with pytest.raises(kiln.Error, match='two signatures are named "name_1"'):
        kiln.Session(file)


def test_two_inputs_cannot_share_a_name(tmp_path):
    nodes = [placeholder("x", [2]), node("y", "Neg", "x")]
    twice = signature(X, {"y": "y"}) + signature(X, {})
    with pytest.raises(kiln.Error, match='two inputs are named "x"') as caught:
        kiln.Session(write_saved_model(tmp_path, nodes, {"main": twice}, {}))
    assert "invalid after" not in str(caught.value)


def test_a_write_may_change_a_shape(tmp_path, flags):
    nodes = [
        constant("longer", f32([1, 2, 3])),
        node("write", "AssignVariableOp", "v", "longer"),
        node("done", "Identity", "longer", "^write"),
        node("read", "ReadVariableOp", "v"),
    ]
    signatures = {"get": signature({}, {"v": "read"}), "set": signature({}, {"v": "done"})}
    session = kiln.Session(
        write_saved_model(tmp_path, nodes, signatures, {"v": f32([5])}), flags=flags
    )
    assert call(session, "get") == [[5]]
    call(session, "set")
    assert call(session, "get") == [[1, 2, 3]]


def test_a_write_that_validates_its_shape_may_not_change_it(tmp_path):
    nodes = [
        constant("longer", f32([1, 2, 3])),
        node("write", "AssignVariableOp", "v", "longer", validate_shape=True),
        node("done", "Identity", "longer", "^write"),
    ]
    model = write_saved_model(
        tmp_path, nodes, {"set": signature({}, {"v": "done"})}, {"v": f32([5])}
    )
    with pytest.raises(kiln.Error, match="sizes of a change and its variable"):
        kiln.Session(model)


def test_each_container_has_its_own_variables(tmp_path):
    nodes = [
        placeholder("x", [2]),
        node("other", "VarHandleOp", dtype=f32, shape=shape([2]), shared_name="v", container="c"),
        node("write", "AssignVariableOp", "other", "x"),
        node("read", "ReadVariableOp", "v", "^write"),
    ]
    signatures = {"get": signature(X, {"v": "read"})}
    session = kiln.Session(write_saved_model(tmp_path, nodes, signatures, {"v": f32([5, 6])}))
    assert call(session, None, [1, 2]) == [[5, 6]]
    assert list(session.variables()) == ["c/v"]


def test_a_container_does_not_show_in_a_name_that_is_unique(tmp_path):
    """Saved variables and pickles go by these names."""
    nodes = [
        placeholder("x", [2]),
        node("other", "VarHandleOp", dtype=f32, shape=shape([2]), shared_name="w", container="c"),
        node("write", "AssignVariableOp", "other", "x"),
        node("read", "ReadVariableOp", "other", "^write"),
    ]
    signatures = {"set": signature(X, {"w": "read"})}
    session = kiln.Session(write_saved_model(tmp_path, nodes, signatures, {"v": f32([5, 6])}))
    assert call(session, None, [1, 2]) == [[1, 2]]
    assert list(session.variables()) == ["w"]


def test_a_read_follows_a_write_that_may_be_skipped(tmp_path, flags):
    nodes = [
        placeholder("x", []),
        node("p", "Cast", "x", DstT=np.bool_),
        node("s", "Switch", "x", "p"),
        node("write", "AssignVariableOp", "v", "s:1"),
        node("written", "Identity", "s:1", "^write"),
        node("m", "Merge", "s", "written"),
        node("read", "ReadVariableOp", "v", "^m"),
    ]
    signatures = {"keep": signature({"x": []}, {"v": "read"})}
    session = kiln.Session(
        write_saved_model(tmp_path, nodes, signatures, {"v": f32(5)}), flags=flags
    )
    assert [call(session, None, x) for x in (0, 3, 0)] == [[5], [3], [3]]


def test_one_signature_stages_what_another_unstages(tmp_path, flags):
    nodes = [
        placeholder("x", [2]),
        node("put", "Stage", "x", shared_name="queue", capacity=2),
        node("echo", "Identity", "x", "^put"),
        node("item", "Unstage", shared_name="queue", dtypes=Raw(field(1, field(6, 1)))),
        node("y", "Neg", "item"),
    ]
    signatures = {"get": signature({}, {"y": "y"}), "put": signature(X, {"x": "echo"})}
    session = kiln.Session(write_saved_model(tmp_path, nodes, signatures, {}), flags=flags)
    call(session, "put", [1, 2])
    call(session, "put", [3, 4])
    assert [call(session, "get") for _ in range(2)] == [[[-1, -2]], [[-3, -4]]]


def flip_first_byte(path):
    content = bytearray(path.read_bytes())
    content[0] ^= 1
    path.write_bytes(content)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-3])


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (SHARD, flip_first_byte, '"total/VALUE" does not match its checksum'),
        (SHARD, cut_short, "00001 is cut short"),
        (SHARD, lambda path: path.unlink(), "variables.data-00000-of-00001"),
        (INDEX, flip_first_byte, "variables.index: the file is damaged: a block"),
        (INDEX, cut_short, "does not end as an index does"),
        ("saved_model.pb", cut_short, "cut short"),
        ("saved_model.pb", lambda path: path.unlink(), "a folder without a saved_model.pb"),
    ],
)
def test_a_damaged_file_is_named(model, name, damage, message):
    damage(model / name)
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(model)


def test_the_bytes_of_the_graph_alone_are_not_enough(model):
    with pytest.raises(kiln.Error, match="load the model by its path"):
        kiln.Session((model / "saved_model.pb").read_bytes())
