"""The limits of docs/limits.md. Past one, a process with little memory gets a clear refusal."""

import functools
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
import tensorflow_files as tf
from onnx_checks import parse

COMMAND = Path(kiln.__file__).with_name("kiln")
GIB = 1 << 30
LOCAL = '<domain: "local", opset_import: ["": 19, "local": 1]>'


def run_capped(path, *options, cap=GIB):
    """The cap is on address space, and so counts the libraries too."""
    limit = functools.partial(resource.setrlimit, resource.RLIMIT_AS, (cap, cap))
    arguments = [COMMAND, "run", path, "--threads=1", *options]
    return subprocess.run(arguments, preexec_fn=limit, capture_output=True, text=True)


def content(text, **weights):
    return parse(text, **weights).SerializeToString()


def onnx_of_rank(rank):
    return content(f"(float{[1] * rank} x) => (float[] y) {{ y = Neg(x) }}")


def onnx_growing_to_rank(rank):
    return content("(float x) => (float[] y) { y = Unsqueeze(x, axes) }", axes=np.arange(rank))


def graph_def_of_rank(rank):
    return tf.graph(tf.placeholder("x", [1] * rank), tf.node("y", "Neg", "x"))


def text_of_rank(rank):
    return f"%x = input f32{[1] * rank}; return %x".encode()


def onnx_calls(depth, calls=1, leaf="b = Neg(a)"):
    bodies = [f"b = local.f{i + 1}(a)" for i in range(depth)]
    if calls == 2:
        bodies = [f"c = local.f{i + 1}(a) b = local.f{i + 1}(c)" for i in range(depth)]
    functions = (f"{LOCAL} f{i} (a) => (b) {{ {body} }}" for i, body in enumerate([*bodies, leaf]))
    return content("(float[2, 2] x) => (float[] y) { y = local.f0(x) }" + "".join(functions))


def onnx_branches(depth):
    """Composed from the inside, as the onnx package refuses to nest so deep."""

    def graph(*fields):
        return tf.field(1, b"".join(fields)) + tf.field(12, tf.field(1, "y"))

    inner = leaf = graph(tf.field(1, "x"), tf.field(2, "y"), tf.field(4, "Not"))
    for _ in range(depth):
        sides = {"then_branch": inner, "else_branch": leaf}
        attributes = [tf.field(1, name) + tf.field(6, side) for name, side in sides.items()]
        inner = graph(
            tf.field(1, "x"), tf.field(2, "y"), tf.field(4, "If"), tf.field(5, attributes)
        )
    return content("(bool x) => () {}") + tf.field(7, inner)


def graph_def_calls(depth, calls=1):
    def link(i):
        names = [f"c{j}" for j in range(calls)]
        nodes = [tf.node(name, f"f{i + 1}", "v") for name in names]
        return tf.function(f"f{i}", "v", nodes, ["v"], names)

    library = [*map(link, range(depth)), tf.function(f"f{depth}", "v", [], ["v"])]
    return tf.graph(tf.placeholder("x", [2]), tf.node("y", "f0", "x"), library=library)


def text_branches(depth):
    opening = "%p = input bool[]; %r = if %p, %p : bool[] {"
    closing = "} { %q = input bool[]; return %q }; return %r"
    return f"{opening * depth} %p = input bool[]; return %p {closing * depth}".encode()


def text_size(depth):
    return f"%x = input f32[{'(' * depth}1{')' * depth}]; return %x".encode()


def onnx_filled(*shape):
    return content("() => (float[] y) { y = ConstantOfShape(shape) }", shape=np.int64(shape))


def onnx_sparse(*shape):
    model = parse("() => (float[] y) { y = Neg(w) }")
    parts = map(onnx.numpy_helper.from_array, [np.float32([7]), np.int64([0])], ["w", ""])
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, shape))
    return model.SerializeToString()


# What makes a model of a given size, a size that works, one that does not, and the message.
LIMITS = [
    (onnx_of_rank, 12, 13, "more than 12 axes"),
    (onnx_growing_to_rank, 12, 13, "more than 12 axes"),
    (graph_def_of_rank, 12, 13, "more than 12 axes"),
    (text_of_rank, 12, 13, "more than 12 axes"),
    (onnx_calls, 60, 5000, "nest more than 64 deep"),
    (onnx_branches, 60, 2000, "nest more than 64 deep"),
    (graph_def_calls, 60, 5000, "nest more than 64 deep"),
    (text_branches, 60, 5000, "nest more than 64 deep"),
    (text_size, 250, 100000, "nests more than 256 deep"),
    (functools.partial(onnx_calls, calls=2), 12, 60, "more than 500000 nodes"),
    (functools.partial(graph_def_calls, calls=2), 12, 60, "more than 500000 nodes"),
    (lambda n: onnx_filled(n, n), 1000, 1 << 20, "over the limit of 1099511627776 bytes"),
    (lambda n: onnx_filled(n, n), 1000, 1 << 16, "cannot allocate"),
    (lambda n: onnx_sparse(n, n), 1000, 1 << 16, "cannot allocate"),
]


@pytest.mark.parametrize(("make", "within", "beyond", "message"), LIMITS)
def test_a_model_runs_within_a_limit_and_is_refused_past_it(
    tmp_path, make, within, beyond, message
):
    (tmp_path / "within").write_bytes(make(within))
    result = run_capped(tmp_path / "within")
    assert result.returncode == 0, result.stderr
    (tmp_path / "beyond").write_bytes(make(beyond))
    result = run_capped(tmp_path / "beyond")
    assert result.returncode == 1
    assert message in result.stderr


def test_ops_that_become_many_primitives_are_limited_too(tmp_path):
    leaf = "b = MeanVarianceNormalization <axes = [0]> (a)"
    (tmp_path / "model").write_bytes(onnx_calls(17, calls=2, leaf=leaf))
    assert "more than 2000000 primitives" in run_capped(tmp_path / "model", cap=2 * GIB).stderr
    assert "out of memory" in run_capped(tmp_path / "model", cap=GIB // 2).stderr


@pytest.mark.parametrize("flags", ["--enable_lazy_compilation=false", "--auto_jit=-1"])
def test_neither_llvm_nor_onednn_is_left_to_run_out_of_memory(flags):
    tests = Path(__file__).parents[1]
    script, model = tests / "python/hosts/short_of_memory.py", tests / "fuzz/models/windows.kiln"
    subprocess.run([sys.executable, script, model, flags], check=True)


def test_a_model_over_two_gigabytes_loads(tmp_path):
    """The weights lie past 4 GB in files that are nearly all holes, and so take no room."""
    weights = np.arange(4, dtype=np.float32)
    model = parse("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=weights)
    with (tmp_path / "whole.onnx").open("wb") as file:
        file.write(tf.field(1, 10) + tf.varint(6 << 3 | 2) + tf.varint(5 * GIB))  # Its doc_string.
        file.seek(5 * GIB, 1)
        file.write(model.SerializeToString())
    with (tmp_path / "weights").open("wb") as file:
        file.seek(5 * GIB)
        file.write(weights.tobytes())
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights", 5 * GIB)
    model.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "split.onnx").write_bytes(model.SerializeToString())
    for name in ("whole.onnx", "split.onnx"):
        assert kiln.Session(tmp_path / name).run(None, {"x": [1] * 4})[0].tolist() == [1, 2, 3, 4]


@pytest.mark.large
def test_one_tensor_over_four_gigabytes_is_read_to_its_end(tmp_path):
    rows = (1 << 20) + 1
    last = np.arange(1024, dtype=np.float32)
    model = parse("(int64[1] i) => (float[1, 1024] y) { y = Gather(w, i) }", w=last[None])
    table = model.graph.initializer[0]
    table.dims[0] = rows
    onnx.external_data_helper.set_external_data(table, "weights")
    table.ClearField("raw_data")
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with (tmp_path / "weights").open("wb") as file:
        file.seek((rows - 1) * last.nbytes)
        file.write(last.tobytes())
    session = kiln.Session(tmp_path / "model.onnx")
    assert np.array_equal(session.run(None, {"i": [rows - 1]})[0][0], last)
