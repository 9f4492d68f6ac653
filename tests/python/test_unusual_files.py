"""Files as users really have them: misnamed, half downloaded, re-encoded or being replaced."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import tarfile

import numpy as np
import onnx
import pytest

import kiln
from tensorflow_files import constant, field, graph, node, placeholder, signature, write_saved_model
from text_models import make_model

WEIGHTS = np.arange(4096, dtype=np.float32)
SHIFT = "(float[4096] x) => (float[4096] y) { y = Add(x, w) }"
CONTENT = make_model(SHIFT, w=WEIGHTS).SerializeToString()
ZEROS = {"x": np.zeros_like(WEIGHTS)}
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 9\n"
TEXT_IR = '# Größe\r\n%x = input f32[2] name="größe"\r\n%y = neg %x\r\nreturn %y\r\n'
ENCODINGS = pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])


def written_by(write):
    write(file := io.BytesIO())
    return file.getvalue()


def write_tar(file):
    with tarfile.open(fileobj=file, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.onnx"))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "the model is empty"),
        (b"\r\n", "the model is empty"),
        (LFS_POINTER, "Git LFS pointer"),
        (LFS_POINTER.replace(b"\n", b"\r\n"), "Git LFS pointer"),
        (b"\n\n<!DOCTYPE html>\n<html style='width:100%'>", "a web page"),
        (b"\xef\xbb\xbf<html><title>403 Forbidden", "It begins: <html><title>403 Forbidden"),
        (b'<?xml version="1.0"?><Error><Code>AccessDenied', "XML, not a model"),
        (b'{"error": "Invalid username or password."}', "JSON, not a model"),
        (b"Entry not found", "text, not a model; .* It begins: Entry not found"),
        (gzip.compress(CONTENT), "a gzip archive"),
        (bz2.compress(CONTENT), "a bzip2 archive"),
        (lzma.compress(CONTENT), "an xz archive"),
        (written_by(write_tar), "a tar archive"),
        (written_by(lambda file: np.save(file, WEIGHTS)), "a NumPy .npy file"),
        (written_by(lambda file: np.savez(file, WEIGHTS)), "a NumPy .npz file"),
        (pickle.dumps({"weights": 1}, 4), "a Python pickle"),
        (b"GGUF\3\0\0\0", "a GGUF file"),
        (str(onnx.load_from_string(CONTENT)).encode(), "an ONNX model in text form"),
        (bytes(len(CONTENT)), "unfinished download"),
        (CONTENT[:9000].ljust(len(CONTENT), b"\0"), "unfinished download"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else value,
)
def test_what_is_no_model_is_named(tmp_path, content, message):
    (tmp_path / "model.onnx").write_bytes(content)
    for model in (tmp_path / "model.onnx", content):
        with pytest.raises(kiln.Error, match=message):
            kiln.Session(model)


def test_a_download_is_named_as_cut_wherever_it_stopped():
    content = make_model("(float[2] x) => (float[2] y) { y = Add(x, w) }", w=WEIGHTS[:2])
    content = content.SerializeToString()
    for length in range(1, len(content)):
        with pytest.raises(kiln.Error, match="cut short"):
            kiln.Session(content[:length])


def test_what_is_no_file_is_named(tmp_path):
    with pytest.raises(kiln.Error, match="this is a folder .* own file$"):
        kiln.Session(tmp_path)
    (tmp_path / "model.onnx").write_bytes(CONTENT)
    with pytest.raises(kiln.Error, match="such as .*/model.onnx$"):
        kiln.Session(tmp_path)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(kiln.Error, match="pipe: not a regular file"):
        kiln.Session(tmp_path / "pipe")
    (tmp_path / "dangling").symlink_to("gone")
    with pytest.raises(kiln.Error, match="dangling: No such file"):
        kiln.Session(tmp_path / "dangling")


def save_split(path, text=SHIFT):
    model = make_model(text, w=WEIGHTS)
    onnx.save(model, path, save_as_external_data=True, location="weights ü.bin")
    return path.with_name("weights ü.bin")


def save_tensorflow(folder, rank_is_known=True):
    nodes = [placeholder("x", [-1]), node("r", "ReadVariableOp", "w"), node("y", "AddV2", "x", "r")]
    ports = signature({"x": [-1] if rank_is_known else None}, {"y": "y:0"})
    return write_saved_model(folder, nodes, {"serving_default": ports}, {"w": WEIGHTS[:8]})


def test_a_pointer_in_place_of_any_file_is_named(tmp_path):
    save_split(tmp_path / "model.onnx").write_bytes(LFS_POINTER)
    with pytest.raises(kiln.Error, match="weights ü.bin is a Git LFS pointer"):
        kiln.Session(tmp_path / "model.onnx")
    with pytest.raises(kiln.Error, match="Git LFS pointer"):
        kiln.Session(CONTENT, mutable=["w"]).load_variables(tmp_path / "weights ü.bin")
    save_tensorflow(tmp_path)
    for name in ("variables.data-00000-of-00001", "variables.index"):
        (tmp_path / "variables" / name).write_bytes(LFS_POINTER)
        with pytest.raises(kiln.Error, match=f"{name} is a Git LFS pointer"):
            kiln.Session(tmp_path)


@pytest.mark.parametrize("name", ["my models", "模型 é", "100%s\n", os.fsdecode(b"caf\xe9")])
def test_any_name_serves_as_a_path(tmp_path, name):
    (tmp_path / "plain").mkdir()
    save_split(tmp_path / "plain" / "model.onnx")
    folder = (tmp_path / "plain").rename(tmp_path / name)
    session = kiln.Session((folder / "model.onnx").rename(folder / name), mutable=["w"])
    session.save_variables(folder / "saved")
    session.load_variables(folder / "saved")
    assert np.array_equal(session.run(None, ZEROS)[0], WEIGHTS)
    with pytest.raises(kiln.Error, match="No such file"):
        kiln.Session(folder / "missing")


@ENCODINGS
def test_text_ir_in_any_encoding(encoding):
    session = kiln.Session(f"\ufeff{TEXT_IR}".encode(encoding))
    assert session.run(None, {"größe": [1, -2]})[0].tolist() == [-1, 2]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_damaged_utf16_is_located(encoding):
    start = "\ufeff# €".encode(encoding)
    half_a_pair = "🔥".encode(encoding)[:2]
    for rest in (b"x", half_a_pair, half_a_pair + TEXT_IR.encode(encoding)):
        with pytest.raises(kiln.Error, match=f"cut short or damaged at byte {len(start)}$"):
            kiln.Session(start + rest)


@ENCODINGS
def test_a_flag_file_in_any_encoding(tmp_path, encoding):
    dumps = tmp_path / "größe 🔥"
    (tmp_path / "my flags").write_bytes(f"\ufeff--dump_to='{dumps}'\r\n".encode(encoding))
    kiln.Session(CONTENT, flags=str(tmp_path / "my flags"))
    assert any(dumps.iterdir())


def test_any_nonzero_byte_in_a_file_is_true(tmp_path):
    stored = np.uint8([0, 2, 255]).view(bool)
    model = make_model("(bool[3] x) => (bool[3] y) { y = Xor(x, w) }", w=stored)
    restored = kiln.Session(model.SerializeToString(), mutable=["w"])
    restored.save_variables(saved := tmp_path / "saved")
    saved.write_bytes(saved.read_bytes()[:-3] + stored.tobytes())
    restored.load_variables(saved)
    nodes = [
        placeholder("x", [3], np.bool_),
        constant("w", stored),
        node("y", "NotEqual", "x", "w"),
    ]
    for session in (kiln.Session(model.SerializeToString()), restored, kiln.Session(graph(*nodes))):
        assert session.run(None, {"x": [True] * 3})[0].view(np.uint8).tolist() == [1, 0, 0]


def test_a_name_that_is_not_utf8_is_no_obstacle():
    model = make_model(SHIFT, w=WEIGHTS)
    model.graph.node[0].name = "caf?"
    session = kiln.Session(model.SerializeToString().replace(b"caf?", b"caf\xe9"))
    assert np.array_equal(session.run(None, ZEROS)[0], WEIGHTS)
    assert session.explain()


@pytest.mark.parametrize("magic", ["TFL3", "ORTM", 'abcd{"', "0" * 252 + "ustar"])
@pytest.mark.parametrize("version", [1, 9])
def test_an_onnx_model_may_spell_the_magic_of_another_format(magic, version):
    model = make_model(SHIFT, w=WEIGHTS)
    model.ir_version, model.producer_name = version, magic
    assert np.array_equal(kiln.Session(model.SerializeToString()).run(None, ZEROS)[0], WEIGHTS)


@pytest.mark.parametrize("name", ["TFL3", 'abcd{"', "0" * 251 + "ustar", "n" * 4200])
def test_a_graph_def_may_spell_the_magic_of_another_format(name):
    content = graph(placeholder(name, [2]), node("y", "Neg", name))
    for model in (content, field(4, field(1, 27)) + content):  # Fields may come in any order.
        assert kiln.Session(model).run(None, {name: [1, -2]})[0].tolist() == [-1, 2]


def test_a_comment_in_text_ir_may_spell_the_magic_of_another_format():
    session = kiln.Session(f"# a TFL3 model\n{TEXT_IR}".encode())
    assert session.run(None, {"größe": [1, -2]})[0].tolist() == [-1, 2]


def save_of_any_rank(folder, kind):
    """A model that is imported again for each rank of its input."""
    if kind == "tensorflow":
        return save_tensorflow(folder, rank_is_known=False)
    text = """(float[] x) => (float[] y) <int64[1] start = {0}, int64[1] end = {8}> {
        first = Slice(w, start, end)
        y = Add(x, first)
    }"""
    save_split(folder / "model.onnx", text)
    return folder / "model.onnx"


def expect_weights(session, rank):
    (y,) = session.run(None, {"x": np.zeros([1] * rank, np.float32)})
    assert np.array_equal(y.ravel(), WEIGHTS[:8])


def overwrite(file):
    with file.open("r+b") as stream:
        stream.write(bytes(file.stat().st_size))


def cut(file):
    os.truncate(file, 0)


def replace_by_folder(file):
    file.unlink()
    file.mkdir()


@pytest.mark.parametrize("harm", [overwrite, cut, replace_by_folder, os.remove])
@pytest.mark.parametrize("flags", ["", "--async_compilation", "--cache_bytes=0"])
@pytest.mark.parametrize("ranks_before", [[], [2, 3]], ids=["never run", "run"])
@pytest.mark.parametrize("kind", ["onnx", "tensorflow"])
def test_every_signature_has_the_bytes_that_were_loaded(tmp_path, kind, ranks_before, flags, harm):
    session = kiln.Session(save_of_any_rank(tmp_path, kind), flags=flags)
    for rank in ranks_before:
        expect_weights(session, rank)
    for file in [file for file in tmp_path.rglob("*") if file.is_file()]:
        harm(file)
    for rank in [3, 3, 2, 1, 1, 3, 2]:
        expect_weights(session, rank)
