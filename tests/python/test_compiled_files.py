"""`kiln compile`, and the calls that load its files."""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import kiln
import transformer_block
from command_line import command
from onnx_checks import normal, parse

pytestmark = pytest.mark.usefixtures("in_empty_folder")

WEIGHTS = normal(256, 512)
LAYER = parse(
    "(float[n,256] x) => (float[n,512] y, float[n,512] p) {p = MatMul(x, w)\n y = Relu(p)}",
    w=WEIGHTS,
).SerializeToString()
CACHE = parse(
    """(float[n,4] x, float[m,4] past) => (float[4] y, float[t,4] present) {
        present = Concat<axis=0>(past, x)
        y = ReduceSum<keepdims=0>(present, axes)
    }""",
    axes=np.int64([0]),
).SerializeToString()
RESHAPE = parse(
    "(float[n] x, int64[k] shape) => (float[] y) {r = Reshape(x, shape)\n y = Neg(r)}"
).SerializeToString()
FEED = {"x": normal(5, 256)}


def compiled(model, *arguments, **options):
    command("compile", "-o", "m.kc", *arguments, model=model)
    Path("model.onnx").unlink()
    return kiln.load_compiled("m.kc", **options)


def test_results_and_report_equal_a_sessions_at_any_size():
    model = transformer_block.make_model().SerializeToString()
    loaded, session = compiled(model), kiln.Session(model)
    assert repr(loaded.get_inputs()) == repr(session.get_inputs())
    for sizes in [(1, 1), (2, 17), (3, 64)]:
        feed = {port.name: normal(*sizes, *port.shape[2:]) for port in session.get_inputs()}
        np.testing.assert_array_equal(loaded.run(None, feed), session.run(None, feed))
    assert loaded.stats()["compilations"] == 0
    for part in ("clusters", "graphs", "outside"):
        assert loaded.explain()[part] == session.explain()[part]


def test_a_state_can_be_cut_cloned_saved_and_pickled():
    session = compiled(CACHE, "--state", "past=present")
    x = np.ones((2, 4), "f4")
    assert [session.run(None, {"x": x})[0][0] for _ in range(3)] == [2, 4, 6]
    session.truncate(3)
    session.save_variables("saved")
    copies = [session.clone(), pickle.loads(pickle.dumps(session))]
    session.reset()
    session.load_variables("saved")
    assert [each.run(None, {"x": x})[0][0] for each in [session, *copies]] == [5, 5, 5]


def test_outputs_and_mutable_weights_are_kept():
    session = compiled(LAYER, "--output=p", "--mutable=w")
    np.testing.assert_allclose(session.run(None, FEED), [FEED["x"] @ WEIGHTS], atol=1e-4)
    session.assign({"w": -WEIGHTS})
    np.testing.assert_allclose(session.run(None, FEED), [FEED["x"] @ -WEIGHTS], atol=1e-4)


def test_the_file_keeps_its_flags_and_warns_of_others(caplog):
    Path("tuned.flags").write_text("--weights=int8\r\n--replicas=2\r\n", encoding="utf-16")
    session = compiled(
        LAYER, "--flagfile=tuned.flags", "--threads=2", threads=2, flags="--fast_math"
    )
    session.run(None, FEED)
    assert session.explain()["weights"] == "int8"
    assert session.stats()["replicated_runs"] == 1
    assert "--fast_math=true has no effect on a compiled file" in caplog.text
    kiln.load_compiled("m.kc", flags="--weights=original --winograd=1")
    assert "--weights=original has no effect" in caplog.text
    assert "winograd" not in caplog.text
    with pytest.raises(kiln.Error, match="memory_limit"):
        kiln.load_compiled("m.kc", flags="--memory_limit=100").run(None, FEED)


def test_a_file_never_needs_onednn():
    session = compiled(LAYER, "--contractions=onednn")
    assert session.stats()["onednn_ops"] == 0
    np.testing.assert_allclose(session.run(["p"], FEED), [FEED["x"] @ WEIGHTS], atol=1e-4)


@pytest.mark.parametrize(("flags", "is_loaded"), [("", False), ("--contractions=onednn", True)])
def test_onednn_is_loaded_only_when_a_model_needs_it(flags, is_loaded):
    Path("model.onnx").write_bytes(LAYER)
    program = f"""import kiln; kiln.Session("model.onnx", flags="{flags}")
print("dnnl" in open("/proc/self/maps").read())"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{is_loaded}\n"


def test_the_best_target_is_chosen(caplog):
    caplog.set_level("INFO", "kiln")
    compiled(LAYER, "--target_cpu=neon,avx2,generic")
    assert "loaded the code for avx2" in caplog.text
    with pytest.raises(kiln.Error, match="expected one description"):
        kiln.Session(LAYER, flags="--target_cpu=avx2,generic")


def test_targets_share_the_weights_that_they_pack_alike():
    command("compile", "-o", "m.kc", "--target_cpu=avx2,avxvnni", model=LAYER)
    assert Path("m.kc").stat().st_size < 1.5 * WEIGHTS.nbytes


def test_the_same_command_writes_the_same_file():
    for name in ("first", "second"):
        command("compile", "-o", name, "--state=past=present", model=CACHE)
    assert Path("first").read_bytes() == Path("second").read_bytes()


def test_weights_are_mapped_and_no_page_is_both_writable_and_executable():
    command("compile", "-o", "m.kc", model=LAYER)
    program = (
        'import kiln; kept = kiln.load_compiled("m.kc"); print(open("/proc/self/maps").read())'
    )
    text = subprocess.check_output([sys.executable, "-c", program], text=True)
    mappings = [line.split() for line in text.strip().splitlines()]
    assert [each[1] for each in mappings if each[-1] == str(Path("m.kc").resolve())] == ["r--p"]
    assert not [each for each in mappings if each[1].startswith("rwx")]


def test_compiling_again_leaves_a_loaded_session_whole():
    session = compiled(LAYER)
    expected = session.run(None, FEED)
    compiled(CACHE)
    np.testing.assert_array_equal(session.run(None, FEED), expected)


def test_a_model_that_is_imported_for_each_signature_serves_the_given_inputs():
    assert "--input, --shape or --dim" in command("compile", "-o", "m.kc", model=RESHAPE, status=1)
    feed = {"x": normal(6), "shape": np.int64([2, 3])}
    np.savez("feed.npz", **feed)
    session = compiled(RESHAPE, "-i", "feed.npz")
    np.testing.assert_array_equal(session.run(None, feed)[0], -feed["x"].reshape(2, 3))
    with pytest.raises(kiln.Error, match=r'"shape": .* i64\[2\], and this i64\[3\] .*kiln compile'):
        session.run(None, {**feed, "shape": np.int64([1, 2, 3])})


def test_run_and_bench_take_a_file_only_when_told():
    command("compile", "-o", "m.kc", model=LAYER)
    assert command("run", "m.kc", "--compiled") == command("run", "model.onnx")
    results = command("bench", "m.kc", "--compiled", "--seconds=0.01", "--profile", "--json")
    assert json.loads(results)["profile"]
    for name in ("run", "bench", "explain", "tune"):
        assert "holds machine code" in command(name, "m.kc", status=1)


@pytest.mark.parametrize("name", ["m.kc", "disguised.onnx", "folder/saved_model.pb"])
def test_the_calls_that_load_models_refuse_a_file(name):
    Path("folder").mkdir()
    command("compile", "-o", name, model=LAYER)
    for model in (name.removesuffix("/saved_model.pb"), Path(name).read_bytes()):
        with pytest.raises(kiln.Error, match=r"holds machine code.*load_compiled"):
            kiln.Session(model)


def flipped(content, position):
    return content[:position] + bytes([content[position] ^ 2]) + content[position + 1 :]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda content: b"", "cut short"),
        (lambda content: content[:20], "cut short"),
        (lambda content: content[:-1], "cut short"),
        (lambda content: content + b"\0", "longer than its header says"),
        (lambda content: flipped(content, 8), "format version 0"),
        (lambda content: flipped(content, 16), "another version of Kiln"),
        (lambda content: flipped(content, 1000), "fail their checksum"),
        (lambda content: LAYER, "not a compiled file"),
    ],
)
def test_a_bad_file_names_the_cause_and_the_remedy(spoil, cause):
    command("compile", "-o", "m.kc", model=LAYER)
    Path("m.kc").write_bytes(spoil(Path("m.kc").read_bytes()))
    with pytest.raises(kiln.Error, match=f"{cause}.*`kiln compile MODEL"):
        kiln.load_compiled("m.kc")


def test_a_failure_leaves_the_output_and_the_model_as_they_were():
    Path("m.kc").write_text("old")
    assert "z80" in command("compile", "-o", "m.kc", "--target_cpu=avx2,z80", model=LAYER, status=1)
    assert "own files" in command("compile", "-o", "./model.onnx", model=LAYER, status=1)
    assert Path("m.kc").read_text() == "old"
    assert Path("model.onnx").read_bytes() == LAYER
