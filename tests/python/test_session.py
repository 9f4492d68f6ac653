"""Loading, describing and running a model from Python."""

import ctypes
import gc
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import MappingProxyType

import numpy as np
import onnxruntime
import pytest
from numpy.testing import assert_array_equal

import kiln
from text_models import ELEMENT_TYPES, SUM_AND_PRODUCT, identity, model_bytes

A = np.arange(6, dtype=np.float32).reshape(2, 3)
B = np.array([10, 20, 30], np.float32)


@pytest.fixture(scope="module")
def session():
    return kiln.Session(SUM_AND_PRODUCT)


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def test_a_model_loads_from_a_path_or_from_bytes(tmp_path):
    path = tmp_path / "modèle one.onnx"
    path.write_bytes(SUM_AND_PRODUCT)
    for model in [path, str(path), bytearray(SUM_AND_PRODUCT), memoryview(SUM_AND_PRODUCT)]:
        assert_array_equal(kiln.Session(model).run(None, {"a": A, "b": B}), [A + B, A * B])


def test_outputs_come_in_the_order_asked_for(session):
    feed = {"b": B, "a": A}
    assert_array_equal(session.run(["product", "sum"], feed), [A * B, A + B])
    assert_array_equal(session.run(("product",), feed), [A * B])
    assert_array_equal(session.run([], MappingProxyType(feed)), [A + B, A * B])


def test_pruning_drops_other_outputs():
    pruned = kiln.Session(SUM_AND_PRODUCT, outputs=["product"])
    assert [port.name for port in pruned.get_outputs()] == ["product"]
    assert_array_equal(pruned.run(None, {"a": A, "b": B}), [A * B])


@pytest.mark.parametrize("model", [SUM_AND_PRODUCT, identity("int64", "2, n"), identity("double")])
def test_ports_read_as_in_onnx_runtime(model):
    def describe(engine):
        return [(p.name, p.type, p.shape) for p in engine.get_inputs() + engine.get_outputs()]

    assert describe(kiln.Session(model)) == describe(onnxruntime.InferenceSession(model))


@pytest.mark.parametrize(("onnx_type", "numpy_type"), ELEMENT_TYPES.items())
@pytest.mark.parametrize("rows", [0, 2])
def test_every_type_goes_in_and_comes_out(onnx_type, numpy_type, rows):
    copier = kiln.Session(identity(onnx_type))
    x = A[:rows].astype(numpy_type)
    assert copier.get_inputs()[0].type == f"tensor({onnx_type})"
    for form in [x, np.asfortranarray(x)]:
        assert_array_equal(copier.run(None, {"x": form})[0], x, strict=True)


@pytest.mark.parametrize(
    "form",
    [
        pytest.param(np.asfortranarray(A), id="column-major"),
        pytest.param(A.astype(">f4"), id="big-endian"),
        pytest.param(np.repeat(A, 2, axis=1)[:, ::2], id="strided"),
        pytest.param(A[::-1].copy()[::-1], id="reversed"),
        pytest.param(unaligned(A), id="unaligned"),
        pytest.param(np.frombuffer(A.tobytes(), A.dtype).reshape(A.shape), id="read-only"),
        pytest.param(memoryview(A), id="buffer"),
        pytest.param(A.tolist(), id="list of floats"),
        pytest.param(A.astype(int).tolist(), id="list of integers"),
        pytest.param(tuple(map(tuple, A.tolist())), id="tuples"),
        pytest.param(list(A), id="list of rows"),
    ],
)
def test_any_form_of_an_array_gives_the_same_result(session, form):
    assert_array_equal(session.run(["sum"], {"a": form, "b": B})[0], A + B, strict=True)


@pytest.mark.parametrize("scalar", [3, 3.0, np.int64(3), np.array(3), np.array(3, np.longlong)])
def test_scalars_keep_rank_zero(scalar):
    negation = kiln.Session(model_bytes("(int64 x) => (int64 y) { y = Neg(x) }"))
    assert_array_equal(negation.run(None, {"x": scalar})[0], np.array(-3), strict=True)


def test_any_nonzero_byte_is_true():
    negation = kiln.Session(model_bytes("(bool[3] x) => (bool[3] y) { y = Not(x) }"))
    (y,) = negation.run(None, {"x": np.array([0, 2, 255], np.uint8).view(bool)})
    assert y.view(np.uint8).tolist() == [1, 0, 0]


@pytest.mark.parametrize("value", [1.5, 300, -1, float("nan")])
def test_a_list_is_never_silently_truncated(value):
    with pytest.raises(kiln.Error, match=f"'x': expected uint8, which cannot hold {value}"):
        kiln.Session(identity("uint8")).run(None, {"x": [[1, value]]})


def test_a_list_never_overflows_to_infinity():
    copier = kiln.Session(identity("float16"))
    assert copier.run(None, {"x": [[np.inf, 0.1]]})[0].tolist() == [[np.inf, np.float16(0.1)]]
    with pytest.raises(kiln.Error, match="expected float16, which cannot hold 70000"):
        copier.run(None, {"x": [[1, 70000]]})


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_is_a_feed(session, tmp_path, save):
    save(tmp_path / "feed.npz", a=np.asfortranarray(A), b=B.astype(">f4"))
    with np.load(tmp_path / "feed.npz") as feed:
        assert_array_equal(session.run(["sum"], feed)[0], A + B, strict=True)


def test_a_mapped_file_is_an_array(session, tmp_path):
    np.save(tmp_path / "a.npy", A)
    a = np.load(tmp_path / "a.npy", mmap_mode="r")
    assert_array_equal(session.run(["sum"], {"a": a, "b": B})[0], A + B, strict=True)


def test_outputs_are_writable_and_outlive_the_session():
    copier = kiln.Session(identity("float"))
    (first,) = copier.run(None, {"x": A})
    (second,) = copier.run(None, {"x": A})
    del copier
    gc.collect()
    first += 1
    assert_array_equal([first, second], [A + 1, A])
    assert A[0, 0] == 0


def test_a_run_keeps_no_reference(session):
    a = A.copy()
    before = sys.getrefcount(a)
    session.run(None, {"a": a, "b": B})
    session.run(None, {"a": a, "b": B.tolist()})
    assert sys.getrefcount(a) == before


@pytest.mark.parametrize(
    ("feed", "message"),
    [
        ({"a": A.astype(np.float64), "b": B}, "'a': expected float32, got float64; convert it"),
        ({"a": A.T.astype(np.float64).T, "b": B}, "'a': expected float32, got float64"),
        ({"a": A.astype(np.complex64), "b": B}, "'a': expected float32, got complex64"),
        ({"a": "text", "b": B}, "'a': expected float32, got str"),
        ({"a": None, "b": B}, "'a': expected float32, got a value that is no array"),
        ({"a": [[1], [2, 3]], "b": B}, "input 'a'"),
        ({"a": A}, r"\bb\b"),
        ({"a": A, "b": B, "extra": B}, "extra"),
        ({"a": A[:, :2], "b": B}, r"\ba\b.*2"),
        ({"a": B, "b": B}, r"\ba\b"),
        ({"a": A, "b\0": B}, "without NUL"),
        ({"a": A, 1: B}, "expected a string"),
        ([A, B], "expected a dict from input names to arrays, got list"),
    ],
)
def test_a_bad_input_is_named(session, feed, message):
    with pytest.raises(kiln.Error, match=message):
        session.run(None, feed)
    assert_array_equal(session.run(["sum"], {"a": A, "b": B}), [A + B])


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        (["quotient"], {}, "quotient"),
        ("sum", {}, "expected a list of names, got the string 'sum'"),
        (None, {"signature": "train"}, "no signature 'train'"),
        (None, {"timeout": 0}, "expected seconds above 0, got 0"),
        (None, {"timeout": "soon"}, "expected seconds above 0, got 'soon'"),
    ],
)
def test_a_bad_argument_of_a_run_is_named(session, names, options, message):
    with pytest.raises(kiln.Error, match=message):
        session.run(names, {"a": A, "b": B}, **options)


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("absent.onnx", {}, "absent.onnx.*No such file"),
        ("nul\0.onnx", {}, "without NUL"),
        (None, {}, "expected a path, got NoneType"),
        (SUM_AND_PRODUCT[:-9], {}, "cut short"),
        (SUM_AND_PRODUCT, {"flags": "--min_cluster_sise=2"}, "min_cluster_size"),
        (SUM_AND_PRODUCT, {"threads": -1}, "threads: expected a whole number"),
        (SUM_AND_PRODUCT, {"threads": 1.5}, "threads: expected a whole number"),
        (SUM_AND_PRODUCT, {"outputs": ["quotient"]}, "quotient"),
        (SUM_AND_PRODUCT, {"state": ["a"]}, "state: expected a dict"),
    ],
    ids=lambda value: "model" if isinstance(value, bytes) else None,
)
def test_a_bad_model_or_option_is_named(model, options, message):
    with pytest.raises(kiln.Error, match=message):
        kiln.Session(model, **options)


def test_session_flags_override_the_environment(monkeypatch):
    monkeypatch.setenv("KILN_FLAGS", "--auto_jit=-1")
    assert kiln.Session(SUM_AND_PRODUCT).stats()["clusters"] == 0
    compiled = kiln.Session(SUM_AND_PRODUCT, flags="--auto_jit=1")
    assert compiled.stats()["clusters"] == len(compiled.explain()["clusters"]) > 0


def test_threads_share_a_session(session):
    def run(rows):
        a = np.full((rows, 3), rows, np.float32)
        assert_array_equal(session.run(None, {"a": a, "b": B}), [a + B, a * B])

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(run, range(1, 200)))


@pytest.mark.parametrize("modules", ["kiln, onnxruntime", "onnxruntime, kiln"])
def test_either_import_order_works(modules):
    program = f"""
import sys, {modules}
model = sys.stdin.buffer.read()
for engine in kiln.Session(model), onnxruntime.InferenceSession(model):
    print(engine.run(["sum"], dict(a=[[1, 2, 3]], b=[1, 1, 1]))[0].tolist())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], input=SUM_AND_PRODUCT)
    assert printed.splitlines() == [b"[[2.0, 3.0, 4.0]]"] * 2


def test_the_library_shows_only_its_public_api():
    library = ctypes.CDLL(Path(kiln.__file__).with_name("libkiln.so").as_posix())
    assert hasattr(library, "kiln_session_run")
    for name in ["kiln_error", "dnnl_version", "json_loads", "protobuf_c_version"]:
        assert not hasattr(library, name)
