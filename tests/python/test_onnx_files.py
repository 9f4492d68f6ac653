"""ONNX files as they are really saved, and damaged ones."""

import numpy as np
import onnx
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, parse

WEIGHTS = np.arange(1200, dtype=np.float32)


def load(model, **options):
    return kiln.Session(model.SerializeToString(), **options)


def shift():
    return parse("(float[1200] x) => (float[1200] y) { y = Add(x, w) }", w=WEIGHTS)


def expect_shift(session):
    assert np.array_equal(session.run(None, {"x": np.ones(1200, np.float32)})[0], WEIGHTS + 1)


def test_nodes_may_come_in_any_order():
    session = load(parse("(float[1] x) => (float[1] z) { z = Neg(y) y = Abs(x) }"))
    assert session.run(None, {"x": np.float32([-2])})[0] == -2


def test_an_initializer_listed_as_an_input_is_a_constant():
    model = parse("(float[1200] x, float[1200] w) => (float[1200] y) { y = Add(x, w) }", w=WEIGHTS)
    assert [port.name for port in load(model).get_inputs()] == ["x"]
    expect_shift(load(model))


@pytest.mark.parametrize(
    ("field", "value", "name"),
    [("dim_param", "n", "n"), ("dim_param", "?", None), ("dim_value", -1, None)],
)
def test_only_a_real_name_is_a_hint_that_sizes_are_equal(field, value, name):
    model = parse("(float[n, n] x) => (float[7, 7] y) { y = Transpose(x) }")
    for dimension in model.graph.input[0].type.tensor_type.shape.dim:
        setattr(dimension, field, value)
    session = load(model)
    assert session.get_outputs()[0].shape == [name, name]
    x = normal(2, 3)
    assert np.array_equal(session.run(None, {"x": x})[0], x.T)


@MODES
def test_an_input_may_have_no_declared_rank(flags):
    model = parse("(float[] x) => (float[] y) { y = Transpose(x) }")
    expect_like_onnxruntime(
        model, [{"x": normal(*shape)} for shape in [(2, 3), (4,), (1, 2, 3)]], flags
    )


@MODES
def test_axes_may_change_between_runs(flags):
    model = parse("""(float[n, 3] x, int64[k] given) => (float[] y) {
        axes = Neg(given)
        y = ReduceSum <keepdims = 0> (x, axes)
    }""")
    signatures = [(2, [1]), (4, [1]), (2, [2]), (2, [1, 2])]
    feeds = [{"x": normal(n, 3), "given": np.int64(axes)} for n, axes in signatures]
    expect_like_onnxruntime(model, feeds, flags)


def test_axes_cannot_come_from_large_data():
    model = parse("""(float[2, 3] x, int64[5000] data) => (float[] y) {
        axes = ReduceMin(data)
        y = ReduceSum(x, axes)
    }""")
    with pytest.raises(kiln.Error, match='ReduceSum "y": input 1 must be a constant'):
        load(model)


def test_a_table_cut_to_the_length_leaves_sizes_plain():
    cut = "length = Shape(x) part = Slice(table, zero, length)"
    constants = {"table": WEIGHTS[:8], "zero": [0]}
    added = load(
        parse(
            f"(float[n] x) => (float[n] y, float[n] part) {{ {cut} y = Add(x, part) }}", **constants
        )
    )
    assert [port.shape for port in added.get_outputs()] == [["n"], ["n"]]
    with pytest.raises(kiln.Error, match='Add "y".*9.*8'):
        added.run(None, {"x": normal(9)})
    alone = load(parse(f"(float[n] x) => (float[m] part) {{ {cut} }}", **constants))
    assert alone.run(None, {"x": normal(9)})[0].shape == (8,)


def test_the_last_n_of_n_elements_leave_sizes_plain():
    model = parse(
        """(float[n] x, float[m] z) => (float[a] own, float[b] other) {
            length = Shape(x)
            start = Neg(length)
            own = Slice(x, start, end)
            other = Slice(z, start, end)
        }""",
        end=[2**63 - 1],
    )
    feeds = [{"x": normal(n), "z": normal(3)} for n in (0, 2, 5)]
    assert expect_like_onnxruntime(model, feeds, None).get_outputs()[0].shape == ["n"]


def test_unsupported_ops_are_listed_at_once_unless_pruned():
    model = parse("""(float[1] x, bool c) => (float[1] z) {
        y = Neg(x)
        a = Polish(y)
        b = Polish(a)
        z = If(c) <then_branch = t () => (float[1] r) { r = local.Glaze(b) },
                   else_branch = e () => (float[1] r) { r = Neg(b) }>
    }""")
    with pytest.raises(kiln.Error, match=r'ops: local.Glaze \(node "r"\), Polish \(node "b"\); '):
        load(model)
    assert load(model, outputs=["y"]).run(None, {"x": np.float32([2]), "c": True})[0] == -2
    with pytest.raises(kiln.Error, match='no value "w"'):
        load(model, outputs=["w"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Neg(z) z = Neg(y)", "cycle"),
        ("y = Neg(x) y = Abs(x)", '"y" is defined twice'),
        ("y = Add(x, z)", 'Add "y": no input, initializer or node gives the value "z"'),
        ("y = Add(x)", 'Add "y": input 1 is missing'),
        ("y = Softmax <axis = 2> (x)", 'Softmax "y": axis 2 does not fit rank 2'),
        ("y = Softmax <axis = 0.5> (x)", '"axis" must be an integer'),
        ("y = MatMul(x, x)", 'MatMul "y": contracted sizes: 3 must equal 2'),
        ("y = Cast <to = 8> (x)", "cast does not take string"),
        ('y = Einsum <equation = "ij->k"> (x)', "unknown or repeated letter"),
        ('y = Gelu <approximate = "fast"> (x)', 'unknown value "fast"'),
    ],
)
def test_errors_name_the_node_and_the_cause(nodes, message):
    with pytest.raises(kiln.Error, match=message):
        load(parse(f"(float[2, 3] x) => (float[2, 3] y) {{ {nodes} }}"))


def test_two_inputs_may_not_share_a_name():
    with pytest.raises(kiln.Error, match=r'^two inputs are named "x"'):
        load(parse("(float[1] x, float[2] x) => (float[1] y) { y = Neg(x) }"))


def test_a_future_opset_is_refused():
    with pytest.raises(kiln.Error, match="opset 99"):
        load(parse("(float[1] x) => (float[1] y) { y = Neg(x) }", opset=99))


def test_a_tensor_must_hold_what_its_shape_needs():
    model = shift()
    model.graph.initializer[0].raw_data = b"1234"
    with pytest.raises(
        kiln.Error, match='initializer "w": its shape needs 4800 bytes, but it holds 4'
    ):
        load(model)


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse_initializers(indices):
    model = parse("() => (float[2, 3] y) { y = Identity(w) }")
    values = onnx.numpy_helper.from_array(np.float32([7, 8]), "w")
    sparse = onnx.helper.make_sparse_tensor(
        values, onnx.numpy_helper.from_array(np.int64(indices)), [2, 3]
    )
    model.graph.sparse_initializer.append(sparse)
    assert load(model).run(None, {})[0].tolist() == [[0, 7, 0], [0, 0, 8]]


def test_a_cut_file_is_named_as_such():
    content = shift().SerializeToString()
    for length in (30, 100, len(content) // 2, len(content) - 1):
        with pytest.raises(kiln.Error, match="cut short"):
            kiln.Session(content[:length])


def save_split(folder, location="weights.bin"):
    """Saves the weights in weights.bin, though the model says that they are at `location`."""
    model = shift()
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(model, folder / "model.onnx", save_as_external_data=True, location="weights.bin")
    model.graph.initializer[0].external_data[0].value = location
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return folder / "model.onnx"


def test_external_data(tmp_path):
    path = save_split(tmp_path)
    expect_shift(kiln.Session(path))
    with pytest.raises(kiln.Error, match="must be loaded by path"):
        kiln.Session(path.read_bytes())
    (tmp_path / "weights.bin").write_bytes(b"1234")
    with pytest.raises(kiln.Error, match='"weights.bin" is cut short'):
        kiln.Session(path)
    (tmp_path / "weights.bin").unlink()
    with pytest.raises(kiln.Error, match="weights.bin: No such file"):
        kiln.Session(path)


def test_external_data_in_a_download_cache(tmp_path):
    save_split(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name, blob in [("model.onnx", "1a2b"), ("weights.bin", "3c4d")]:
        (tmp_path / "blobs" / name).rename(tmp_path / "blobs" / blob)
        (tmp_path / "snapshot" / name).symlink_to(f"../blobs/{blob}")
    expect_shift(kiln.Session(tmp_path / "snapshot" / "model.onnx"))


@pytest.mark.parametrize("shared", [["weights.bin"], ["model.onnx"], ["model.onnx", "weights.bin"]])
def test_external_data_in_a_cache_whose_repositories_share_blobs(tmp_path, shared):
    blobs = save_split(tmp_path / "repository" / "blobs").parent
    snapshot = tmp_path / "repository" / "snapshots" / "5e6f" / "onnx"
    snapshot.mkdir(parents=True)
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to(f"../../../blobs/{name}")
    for prefix, name in zip(("1a", "2b"), shared):
        (tmp_path / "blobs" / prefix).mkdir(parents=True)
        (blobs / name).rename(tmp_path / "blobs" / prefix / "hash")
        (blobs / name).symlink_to(f"../../blobs/{prefix}/hash")
    expect_shift(kiln.Session(snapshot / "model.onnx"))

    (blobs / "weights.bin").unlink()
    (blobs / "weights.bin").symlink_to(save_split(tmp_path / "private").with_name("weights.bin"))
    with pytest.raises(kiln.Error, match="outside the model's folder"):
        kiln.Session(snapshot / "model.onnx")


def test_external_data_cannot_leave_the_folder(tmp_path):
    outside = tmp_path / "model_other" / "weights.bin"
    save_split(outside.parent)
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "link.bin").symlink_to(outside)
    (tmp_path / "model" / "linked").symlink_to(outside.parent)
    escapes = ["../model_other/weights.bin", "link.bin", "linked/weights.bin", "linked/.."]
    for location in [str(outside), *escapes]:
        (tmp_path / "model" / "weights.bin").unlink(missing_ok=True)
        with pytest.raises(kiln.Error, match="outside the model's folder"):
            kiln.Session(save_split(tmp_path / "model", location))
