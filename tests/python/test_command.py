"""The `kiln` command: its arguments, `run` and `tune`."""

import io
import re
import resource
import signal
import struct
import subprocess
import sys
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from command_line import COMMAND, PACKAGE, command
from text_models import ELEMENT_TYPES, SUM_AND_PRODUCT, identity, make_model, model_bytes

pytestmark = pytest.mark.usefixtures("in_empty_folder")

X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
COPY_X = identity("float", "2, 3, 4")


def saved(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def archived(save, *arrays, is_wide=False, **named):
    """A wide archive has the records that one over 4 GB needs."""
    file = io.BytesIO()
    with mock.patch.object(zipfile, "ZIP64_LIMIT", 1 if is_wide else zipfile.ZIP64_LIMIT):
        save(file, *arrays, **named)
    return file.getvalue()


def zipped(content, method=zipfile.ZIP_DEFLATED, **claims):
    """An archive of x.npy, whose directory may say other things of it than are true."""
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        archive.writestr("x.npy", content)
        for field, value in claims.items():
            setattr(archive.getinfo("x.npy"), field, value)
    return file.getvalue()


def with_header(header, elements=b""):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header.encode() + elements


def run_on(content, model=COPY_X, status=0):
    Path("x.npy").write_bytes(content)
    return command("run", "--input", "x=x.npy", "--output-dir", "out", model=model, status=status)


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(saved(X), id="version 1"),
        pytest.param(saved(X, (2, 0)), id="version 2"),
        pytest.param(saved(X, (3, 0)), id="version 3"),
        pytest.param(saved(np.asfortranarray(X)), id="column-major"),
        pytest.param(saved(X.astype(">f4")), id="big-endian"),
        pytest.param(saved(np.asfortranarray(X.astype(">f4"))), id="both"),
        pytest.param(archived(np.savez, X), id="npz"),
        pytest.param(archived(np.savez, other=X + 1, x=X), id="npz of two"),
        pytest.param(archived(np.savez_compressed, x=X.T.copy().T.astype(">f4")), id="compressed"),
        pytest.param(archived(np.savez_compressed, w=X + 1, x=X, is_wide=True), id="wide"),
        pytest.param(
            with_header("{'descr':'<f4','fortran_order':False,'shape':(2L,3L,4L)}", X.tobytes()),
            id="Python 2",
        ),
        pytest.param(
            with_header('{"shape": (2, 3, 4,), "fortran_order" : False, "descr": "f4"}', X.data),
            id="another writer",
        ),
    ],
)
def test_any_form_of_a_file_gives_the_same_result(content):
    assert run_on(content) == "y: f32[2,3,4] -> out/y.npy\n"
    assert_array_equal(np.load("out/y.npy"), X, strict=True)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_one_archive_gives_all_inputs_by_name_or_by_position(save):
    a, b = np.float32([[1, 2, 3]]), np.float32([4, 5, 6])
    save("named=größe.npz", b=b, a=a)
    save("in order.npz", a, b)
    for path in ("named=größe.npz", "in order.npz"):
        shown = command("run", "--input", path, model=SUM_AND_PRODUCT)
        assert shown == "sum: f32[1,3] 5 7 9\nproduct: f32[1,3] 4 10 18\n"
    save("short.npz", a)
    assert "model's 2 inputs" in command("run", "model.onnx", "--input", "short.npz", status=1)


@pytest.mark.parametrize("settings", [["all.npz"], ["a=all.npz", "b=all.npz"], ["in order.npz"]])
def test_entries_that_were_not_asked_for_are_ignored(settings):
    a, b = np.float32([[1, 2, 3]]), np.float32([4, 5, 6])
    others = {"labels": np.array(["cat"]), "notes": np.array([{}]), "expected": a + b}
    np.savez("all.npz", a=a, **others, b=b)
    np.savez("in order.npz", a, b, a + b, **others)
    for path in ("all.npz", "in order.npz"):
        with zipfile.ZipFile(path, "a") as archive:
            archive.writestr("folder/", "")
            archive.writestr("README.txt", "No array.", zipfile.ZIP_BZIP2)
    arguments = [f"--input={setting}" for setting in settings]
    shown = command("run", *arguments, model=SUM_AND_PRODUCT)
    assert shown == "sum: f32[1,3] 5 7 9\nproduct: f32[1,3] 4 10 18\n"


def test_an_archive_overrides_a_default():
    graph = "(float[2] x, float rate) => (float[2] y) { y = Mul(x, rate) }"
    np.savez("inputs.npz", x=np.float32([1, 2]), rate=np.float32(3))
    model = model_bytes(graph, rate=np.float32(1))
    assert command("run", "--input", "inputs.npz", model=model) == "y: f32[2] 3 6\n"


def test_a_kill_while_an_output_is_written_leaves_the_old_one():
    run_on(saved(X))
    np.save("x.npy", -X)

    def limit_files():  # Passing the limit ends the process with SIGXFSZ.
        resource.setrlimit(resource.RLIMIT_FSIZE, (150, 150))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    arguments = [COMMAND, "run", "model.onnx", "--input", "x=x.npy", "--output-dir", "out"]
    outcome = subprocess.run(arguments, preexec_fn=limit_files, check=False)
    assert outcome.returncode == -signal.SIGXFSZ
    assert list(Path("out").iterdir()) == [Path("out/y.npy")]
    assert_array_equal(np.load("out/y.npy"), X)


def test_an_input_may_be_a_pipe():
    Path("model.onnx").write_bytes(identity("float"))
    content = saved(np.ones((300, 300), np.float32))
    arguments = [COMMAND, "run", "model.onnx", "--input", "x=/dev/stdin"]
    assert subprocess.check_output(arguments, input=content).startswith(b"y: f32[300,300] 1 1")


@pytest.mark.parametrize(("onnx_type", "numpy_type"), ELEMENT_TYPES.items())
def test_every_type_is_read_written_and_shown(onnx_type, numpy_type):
    x = np.array([[0, 1, 1]]).astype(numpy_type)
    run_on(saved(x), identity(onnx_type))
    assert np.load("out/y.npy").dtype == np.load("x.npy").dtype
    assert_array_equal(np.load("out/y.npy").view(numpy_type), x)
    assert command("run", "model.onnx", "--input", "x.npy").endswith("[1,3] 0 1 1\n")


@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 0, 3)])
def test_scalars_and_empty_arrays_survive(shape):
    x = np.full(shape, 7, np.float32)
    sizes = f"[{', '.join('abc'[: len(shape)])}]" if shape else ""
    run_on(saved(x), model_bytes(f"(float{sizes} x) => (float{sizes} y) {{ y = Neg(x) }}"))
    assert_array_equal(np.load("out/y.npy"), -x, strict=True)


def test_half_floats_are_shown_exactly():
    np.save("x.npy", np.array([[-1.5, 65504, 2**-24, np.inf, np.nan]], np.float16))
    shown = command("run", "--input", "x=x.npy", model=identity("float16"))
    assert shown == "y: f16[1,5] -1.5 65504 5.96046e-08 inf nan\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "x.npy: it is not a .npy file"),
        (b"1,2,3\n4,5,6\n", "x.npy: it is not a .npy file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (archived(np.savez, x=X)[:-30], "x.npy: the archive is cut short"),
        (archived(np.savez, x=X).replace(X[1].tobytes(), bytes(48)), '"x": it is damaged'),
        (zipped(saved(X), zipfile.ZIP_BZIP2), '"x": expected it stored or deflated'),
        (zipped(saved(X), flag_bits=1), '"x": it is encrypted'),
        (zipped(saved(X), file_size=2**60), '"x": the archive is cut short or damaged'),
        (zipped(saved(X), file_size=100), '"x": the archive is cut short or damaged'),
        (zipped(saved(X), compress_size=2**64 - 2), '"x": the archive is cut short or damaged'),
        (archived(np.savez, a=X, b=X), 'no array "x"; it has: a, b'),
        (archived(np.savez, x=np.array([None])), '"x": it holds pickled objects'),
        (archived(np.savez, x=np.array([1j])), '"x": expected booleans, integers, floats or'),
        (archived(np.savez), "it holds no array"),
        (b"\x93NUMPY\4\0", "expected .npy version 1 to 3, got 4"),
        (saved(X)[:40], "cut short: expected 118 bytes of header, got 30"),
        (saved(X)[:-1], "cut short: expected 96 bytes of elements, got 95"),
        (saved(X.astype(np.complex64)), "got NumPy's type 'c8'"),
        (saved(np.zeros(2, "f4,f4")), "got records"),
        (saved(X.astype(np.float64)), "f64"),
        (saved(X[:1]), "1,3,4"),
        (with_header("{'descr': '<f4', 'shape': (1,)}"), "no 'fortran_order'"),
        (with_header("{'descr': '<f4', 'shape': (-1,)}"), "not a tuple of sizes"),
        (with_header(str({"descr": "f4", "fortran_order": False, "shape": (2**62, 4)})), "large"),
    ],
    ids=lambda value: "file" if isinstance(value, bytes) else value,
)
def test_a_bad_file_is_explained(content, message):
    assert message in run_on(content, status=1)
    assert not Path("out").exists()


def test_output_names_neither_escape_nor_collide():
    names = ["/a/b:0", "_a_b_0", "..", "../up", "Y", "y", "-r", "\x1b[2J", "n" * 300, "n" * 301]
    outputs = ", ".join(f"int64 y{i}" for i in range(len(names)))
    nodes = " ".join(f"y{i} = Constant <value_int = {i}> ()" for i in range(len(names)))
    model = make_model(f"() => ({outputs}) {{ {nodes} }}")
    for name, node, output in zip(names, model.graph.node, model.graph.output):
        node.output[0] = output.name = name

    shown = command("run", "--output-dir", "new/out", model=model.SerializeToString())
    paths = [Path(line.rpartition(" -> ")[2]) for line in shown.splitlines()]
    assert [np.load(path) for path in paths] == list(range(len(names)))
    assert [path.stem for path in paths[:7]] == [
        "_a_b_0-2",
        "_a_b_0",
        "_.",
        "_._up",
        "Y",
        "y-2",
        "_r",
    ]
    assert set(Path().rglob("*.npy")) == set(paths) == set(Path("new/out").iterdir())
    assert "\x1b" not in shown


def test_random_inputs_follow_the_seed_and_the_sizes():
    def output(*arguments):
        command("run", "--output-dir", ".", *arguments, model=identity("float"))
        return np.load("y.npy")

    assert output().shape == (1, 1)
    first = output("--dim", "columns=50", "--dim=rows=2")
    assert first.shape == (2, 50)
    assert 0 < first.min() < first.max() <= 1
    assert_array_equal(output("--shape", "x=2,50"), first)
    assert not np.array_equal(output("--shape", "x=2x50", "--seed", "1"), first)


def test_random_indices_are_in_range_and_masks_hide_nothing():
    model = model_bytes(
        """(int64[40] ids, int64[40] attention_mask) => (float[40] rows, int64[40] mask) {
            rows = Gather(table, ids)
            mask = Identity(attention_mask)
        }""",
        table=np.array([5, 6], np.float32),
    )
    command("run", "--output-dir", ".", model=model)
    assert set(np.load("rows.npy")) == {5, 6}
    assert set(np.load("mask.npy")) == {1}


def test_one_output_can_be_chosen():
    assert command("run", "--output", "product", model=SUM_AND_PRODUCT).startswith("product: f32")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--dim", "bach=2"], 1, "--dim bach=2: the model has no such name; it has: batch"),
        (["--dim", "batch=2k"], 1, 'expected a whole number from 0 to 2147483647, got "2k"'),
        (["--dim", "batch"], 2, "expected NAME=SIZE"),
        (["--dim", "batch=2", "--input", "a=a.npy"], 2, "for random inputs"),
        (["--input", "a=absent.npy"], 1, "cannot read absent.npy: No such file"),
        (["--input", "a.npy"], 1, "cannot read a.npy"),
        (["--output-dir", "model.onnx"], 1, "cannot write model.onnx/sum.npy"),
        (["--signature", "train"], 1, 'no signature "train"'),
        (["--min_cluster_size=2x"], 1, "min_cluster_size"),
        (["--nope"], 2, "--nope"),
        (["second.onnx"], 2, "expected one model"),
    ],
)
def test_a_bad_argument_is_explained(arguments, status, message):
    assert message in command("run", *arguments, model=SUM_AND_PRODUCT, status=status)


def test_usage():
    assert "explain MODEL" in command(status=2)
    assert 'no command "bake"' in command("bake", status=2)
    assert "expected a model" in command("run", status=2)
    assert "absent.onnx" in command("run", "absent.onnx", status=1)
    assert "--output-dir" in command("run", "--help")
    assert command("--version") == f"kiln {kiln.__version__}\n"


def test_the_package_starts_the_command(monkeypatch):
    monkeypatch.chdir(PACKAGE.parent)
    shown = subprocess.check_output([sys.executable, "-m", "kiln", "flags"], text=True)
    assert "--auto_jit=0 (choice)" in shown
    assert shown == command("flags")


def test_a_flag_keeps_its_spaces_and_quotes():
    folder = Path('it\'s a "dump" \\ #1')
    folder.mkdir()
    command("run", f"--dump_to={folder}", "--fast_math", model=SUM_AND_PRODUCT)
    assert any(folder.iterdir())


def test_a_warning_goes_to_the_standard_error():
    command("run", "--persistent_cache_directory=cache", model=SUM_AND_PRODUCT)
    for entry in Path("cache").iterdir():
        entry.write_text("damaged")
    arguments = [COMMAND, "run", "model.onnx", "--persistent_cache_directory=cache"]
    result = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert "kiln: warning: model.onnx: the persistent cache failed" in result.stderr
    assert result.stdout.startswith("sum: ")


def test_tune_writes_flags_that_load(monkeypatch):
    shown = command("tune", "--seconds=1", "--contractions=jit", model=SUM_AND_PRODUCT)
    kept = re.findall(r"^(--\S+) .*, kept$", shown, re.MULTILINE)
    assert "--auto_jit=-1" in shown and "--contractions" not in shown
    assert Path("kiln.flags").read_text().split()[: 1 + len(kept)] == ["--contractions=jit", *kept]
    monkeypatch.setenv("KILN_FLAGS", "kiln.flags")
    assert command("run", "model.onnx").startswith("sum: f32[1,3]")


def test_tune_stops_before_its_search_if_it_cannot_save():
    error = command("tune", "--seconds=1000", "--save=no/such", model=SUM_AND_PRODUCT, status=1)
    assert "cannot write no/such" in error


def test_tune_tries_nothing_that_fails_on_products_with_odd_names():
    model = make_model(
        "(float[96, 96] x) => (float[96, 96] y, float[96, 96] z) {"
        "y = MatMul(x, v) z = MatMul(y, w) }",
        v=np.eye(96, dtype="f4"),
        w=np.eye(96, dtype="f4"),
    )
    for index, node in enumerate(model.graph.node):
        node.name = f'layer"{index}"'
    shown = command("tune", "--seconds=3", "--contractions=jit", model=model.SerializeToString())
    choices = [line.split()[0] for line in shown.splitlines() if line.startswith("dot:")]
    assert all(choice.startswith("dot:f32:96x96:96x96:96x96/") for choice in choices)
    assert "failed" not in shown and "changes the output" not in shown
