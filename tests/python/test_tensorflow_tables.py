"""Hash tables, and the constants, assets and checkpoints that fill them."""

import pickle
import subprocess

import numpy as np
import pytest

import kiln
from command_line import COMMAND
from tensorflow_files import (
    calling,
    constant,
    function,
    graph,
    node,
    placeholder,
    shape,
    signature,
    variable,
    write_saved_model,
)

f32, i32, i64 = np.float32, np.int32, np.int64
INIT = "__saved_model_init_op"
WORDS = np.array(["b", "unknown", "a", ""])
FLAGS = ["--auto_jit=-1", "--enable_lazy_compilation=false"]


def table(keys, values, op="HashTableV2", name="table", **attributes):
    return node(name, op, key_dtype=keys, value_dtype=values, **attributes)


def finding(fallback):
    return [
        constant("fallback", fallback),
        node("y", "LookupTableFindV2", "table", "x", "fallback"),
    ]


def frozen(keys, values, fallback, flags=None, init="init_all_tables"):
    nodes = [
        placeholder("x", [-1], keys.dtype.type),
        table(keys.dtype.type, values.dtype.type),
        constant("keys", keys),
        constant("values", values),
        node("fill", "LookupTableImportV2", "table", "keys", "values"),
        node(init, "NoOp", "^fill"),
        node("size", "LookupTableSizeV2", "table"),
    ]
    return kiln.Session(graph(*nodes, *finding(fallback)), flags=flags, outputs=["y", "size"])


def run(session, x=WORDS):
    return [output.tolist() for output in session.run(None, {"x": x})]


@pytest.mark.parametrize("flags", FLAGS)
def test_strings_as_keys_and_as_values(flags):
    keys = np.array(["a", "b", "", "a"])
    assert run(frozen(keys, f32([1, 2, 3, 1]), f32(-1), flags)) == [[2, -1, 1, 3], 3]
    labels = frozen(i64([5, 0]), keys[:2], np.array("?"), flags)
    assert run(labels, i64([0, 1, 5])) == [["b", "?", "a"], 2]
    assert run(frozen(keys[:0], i64([]), i64(7), flags)) == [[7] * 4, 0]


@pytest.mark.parametrize("flags", FLAGS)
@pytest.mark.parametrize(
    ("count", "step"), [(1, 1), (3, -1), (3276, 1 << 50), (50000, 1), (999, 1 << 32)]
)
def test_every_key_is_found_and_nothing_else(flags, count, step):
    numbers = np.arange(1, 2 * count + 1) * step
    session = frozen(numbers[:count], np.arange(count), i64(-1), flags)
    assert run(session, np.append(numbers, 0))[0] == [*range(count), *[-1] * (count + 1)]


def test_a_table_that_cannot_be_filled_is_refused_with_the_cause():
    with pytest.raises(kiln.Error, match="two values for one key"):
        frozen(i64([1, 1]), i64([2, 3]), i64(0))
    with pytest.raises(kiln.Error, match="a value for each"):
        frozen(i64([1, 2]), i64([2]), i64(0))
    with pytest.raises(kiln.Error, match='no init op that fills the table "table"'):
        frozen(i64([1]), i64([2]), i64(0), init="other")


def test_a_run_cannot_change_a_table():
    nodes = [placeholder("x", [-1], i64), table(i64, i64, "MutableHashTableV2")]
    for op, message in [("Import", "only the model's init op"), ("Insert", "unsupported .*Insert")]:
        write = node("write", f"LookupTable{op}V2", "table", "x", "x")
        with pytest.raises(kiln.Error, match=message):
            kiln.Session(graph(*nodes, write, node("y", "Identity", "x", "^write")))


def save(folder, nodes, variables=None, key_type=str, sizes=(-1,), **parts):
    signatures = {
        "serving_default": signature({"x": sizes}, {"y": "y"}, key_type),
        INIT: signature({}, {INIT: "init"}),
    }
    nodes = [placeholder("x", sizes, key_type), *nodes]
    return write_saved_model(folder, nodes, signatures, variables or {"unused": f32(0)}, **parts)


def test_tables_are_shared_by_name_and_not_by_their_nodes(tmp_path):
    def filling(name, value, **attributes):
        nodes = [
            table(str, i64, **attributes),
            constant("keys", np.array(["a"])),
            constant("values", i64([value])),
            node("fill", "InitializeTableV2", "table", "keys", "values"),
        ]
        return function(name, "", nodes, [], ["fill"])

    library = [filling("private", 1), filling("shared", 2, shared_name="words")]
    nodes = [
        node("first", "StatefulPartitionedCall", f=calling("private")),
        node("init", "StatefulPartitionedCall", "^first", f=calling("shared")),
        table(str, i64, shared_name="words"),
    ]
    save(tmp_path, [*nodes, *finding(i64(0))], library=library)
    assert run(kiln.Session(tmp_path)) == [[0, 0, 2, 0]]


# Checkpoints


@pytest.mark.parametrize("sizes", [[-1], None], ids=["ranked", "unranked"])
def test_a_mutable_table_and_a_variable_of_strings_are_restored(tmp_path, sizes):
    nodes = [
        table(str, i32, "MutableHashTableOfTensorsV2", value_shape=shape([2])),
        constant("fallback", i32([0, 0])),
        node("found", "LookupTableFindV2", "table", "x", "fallback"),
        node("y", "ResourceGather", "labels", "found"),
        node("init", "NoOp"),
    ]
    saved = {"table": (np.array(["a", "b"]), i32([[1, 2], [2, 0]]))}
    labels = {"labels": np.array(["", "é", "z" * 200])}
    session = kiln.Session(save(tmp_path, nodes, labels, sizes=sizes, tables=saved))
    assert run(session) == [[["z" * 200, ""], ["", ""], ["é", "z" * 200], ["", ""]]]

    (shard,) = tmp_path.glob("variables/*.data-*")
    shard.write_bytes(shard.read_bytes().replace(b"zz", b"zy"))
    with pytest.raises(kiln.Error, match="does not match its checksum"):
        run(kiln.Session(tmp_path))


# Assets


def save_with_asset(folder, content, name="words.txt", types=(str, i64), parts=None, **columns):
    """As TensorFlow 2 writes it: the path reaches the table's initializer through a variable."""
    (folder / "assets").mkdir(parents=True)
    (folder / "assets/words.txt").write_bytes(content)
    columns = {"key_index": -2, "value_index": -1} | columns
    nodes = [
        placeholder("path", [], str),
        variable("asset", [], str),
        node("keep", "AssignVariableOp", "asset", "path"),
        node("read", "ReadVariableOp", "asset", "^keep"),
        table(*types),
        node("init", "InitializeTableFromTextFileV2", "table", "read", **columns),
        *finding(np.array(-1).astype(types[1])),
    ]
    return save(folder, nodes, key_type=types[0], assets={"path": name}, **(parts or {}))


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (b"a\nb\n", {}, [1, -1, 0, -1]),
        (b"a\r\nb", {"offset": 2}, [3, -1, 2, -1]),
        (b"a \nb\r\r\nun\rknown\n\r", {}, [-1] * 4),
        (b"a\nb\n\n", {"vocab_size": 1}, [-1, -1, 0, -1]),
        (b"a\nb\n", {"parts": {"lists_assets_in_collection": True}}, [1, -1, 0, -1]),
        (b" +7 \ta\tx\n-3\t\n", {"key_index": 1, "value_index": 0, "offset": 2}, [-1, -1, 7, -3]),
        (
            b"a,0.5\nb,1e50\n",
            {"key_index": 0, "value_index": 1, "delimiter": ",", "types": (str, f32)},
            [np.inf, -1, 0.5, -1],
        ),
    ],
)
def test_a_file_fills_a_table(tmp_path, content, options, expected):
    assert run(kiln.Session(save_with_asset(tmp_path, content, **options))) == [expected]


def test_a_pickle_carries_the_assets(tmp_path):
    pickled = pickle.dumps(kiln.Session(save_with_asset(tmp_path, b"a\nb\n")))
    (tmp_path / "assets/words.txt").unlink()
    assert run(pickle.loads(pickled)) == [[1, -1, 0, -1]]


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (b"", {}, "assets/words.txt is empty"),
        (b"a\n\nb\n", {}, "line 2 of assets/words.txt: it is empty"),
        (b"a\0b\n", {}, "holds NUL"),
        (b"a\na\n", {}, "two values for one key"),
        (b"a\n", {"vocab_size": 2}, "has 1 lines, but the table needs 2"),
        (b"a\t1\nb\n", {"key_index": 0, "value_index": 1}, "line 2 .* no column 1"),
        (b"1\n2x\n", {"types": (i64, i64)}, '"2x" is not a valid i64'),
        (b"2147483648\n", {"types": (i32, i64)}, "not a valid i32"),
        (b"a\n", {"name": "missing.txt"}, "cannot read assets/missing.txt"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", {}, "Git LFS"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, options, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(save_with_asset(tmp_path, content, **options))


@pytest.mark.parametrize("name", ["../../outside.txt", "link.txt"])
def test_an_asset_must_lie_in_the_models_folder(tmp_path, name):
    (tmp_path / "outside.txt").write_text("a\n")
    folder = save_with_asset(tmp_path / "model", b"a\n", name)
    (folder / "assets/link.txt").symlink_to(tmp_path / "outside.txt")
    with pytest.raises(kiln.Error, match="lies outside the model's folder"):
        kiln.Session(folder)


def test_a_path_that_is_no_asset_is_never_opened(tmp_path):
    (tmp_path / "words.txt").write_text("a\n")
    nodes = [
        constant("path", np.array(str(tmp_path / "words.txt"))),
        table(str, i64),
        node(
            "init", "InitializeTableFromTextFileV2", "table", "path", key_index=-2, value_index=-1
        ),
    ]
    with pytest.raises(kiln.Error, match="is not among the assets"):
        kiln.Session(save(tmp_path, [*nodes, *finding(i64(0))]))


def test_the_persistent_cache_misses_once_an_asset_has_changed(tmp_path):
    folder = save_with_asset(tmp_path / "model", b"a\nb\n")

    def load():
        flags = f"--verify_ir=false --persistent_cache_directory={tmp_path / 'cache'}"
        session = kiln.Session(folder, flags=flags)
        return run(session)[0], session.stats()["compile_seconds"] == 0

    assert [load(), load()] == [([1, -1, 0, -1], False), ([1, -1, 0, -1], True)]
    (folder / "assets/words.txt").write_bytes(b"b\na\n")
    assert load() == ([0, -1, 1, -1], False)


def test_a_model_needs_its_assets_only_to_load(tmp_path):
    folder = save_with_asset(
        tmp_path / "model",
        b"a\nb\n",
        types=(i64, str),
        key_index=-1,
        value_index=-2,
        parts={"sizes": None},
    )
    session = kiln.Session(folder / "saved_model.pb")
    (folder / "assets/words.txt").unlink()
    assert run(session, i64([[1, 2]])) == [[["b", "-1"]]]


def test_a_compiled_file_holds_the_table(tmp_path):
    folder = save_with_asset(
        tmp_path / "model", b"a\nb\n", types=(i64, str), key_index=-1, value_index=-2
    )
    subprocess.run([COMMAND, "compile", folder, "-o", tmp_path / "compiled"], check=True)
    (folder / "assets/words.txt").unlink()
    assert run(kiln.load_compiled(tmp_path / "compiled"), i64([1, 2])) == [["b", "-1"]]
