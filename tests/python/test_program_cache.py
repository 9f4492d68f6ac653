"""The persistent cache keeps whole programs, and never gives a stale one."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
import kiln.onnxruntime
from command_line import COMMAND, command
from onnx_checks import normal, parse

pytestmark = pytest.mark.usefixtures("in_empty_folder")

FLAGS = "--verify_ir=false --persistent_cache_directory=cache"
X = normal(3, 64)
WEIGHTS = normal(64, 64)


def make_model(weights):
    text = "(float[n,64] x) => (float[n,64] y, float[n,64] p) {p = MatMul(x, w)\n y = Relu(p)}"
    return parse(text, w=weights)


def save(weights, path="model.onnx"):
    Path(path).with_name("weights").unlink(missing_ok=True)
    onnx.save(make_model(weights), path, save_as_external_data=True, location="weights")


def is_hit(model="model.onnx", weights=WEIGHTS, flags="", **options):
    session = kiln.Session(model, flags=f"{FLAGS} {flags}", **options)
    np.testing.assert_allclose(session.run(["p"], {"x": X})[0], X @ weights, atol=1e-4)
    return session.stats()["compile_seconds"] == 0


def test_a_second_session_skips_compiling_wherever_the_model_lies():
    Path("first").mkdir()
    save(WEIGHTS, "first/model.onnx")
    assert not is_hit("first/model.onnx")
    assert is_hit("first/model.onnx")
    assert is_hit(shutil.move("first", "second") + "/model.onnx")


def test_a_changed_weight_file_is_a_miss_and_both_versions_stay():
    save(WEIGHTS)
    assert not is_hit()
    times = os.stat("weights")
    Path("weights").write_bytes((-WEIGHTS).tobytes())
    os.utime("weights", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert not is_hit(weights=-WEIGHTS)
    Path("weights").write_bytes(WEIGHTS.tobytes())
    assert is_hit()
    Path("weights").unlink()
    with pytest.raises(kiln.Error, match="cannot read the external data"):
        is_hit()


def test_versions_of_a_model_with_several_files_take_turns():
    text = "(float[n,64] x) => (float[n,64] p) {a = MatMul(x, v)\n p = MatMul(a, w)}"
    for name, weights in [("first", WEIGHTS), ("second", -WEIGHTS)]:
        Path(name).mkdir()
        model = parse(text, v=np.eye(64, dtype="f4"), w=weights)
        onnx.save(model, f"{name}/m", save_as_external_data=True, all_tensors_to_one_file=False)
    for expected in (False, True, True):
        assert is_hit("first/m") == expected
        assert is_hit("second/m", -WEIGHTS) == expected


def test_a_program_over_the_limit_on_files_is_skipped():
    save(WEIGHTS)
    script = f'ulimit -f 16; exec "$0" run model.onnx {FLAGS}'
    result = subprocess.run(["sh", "-c", script, COMMAND], capture_output=True, check=True)
    assert b"File too large" in result.stderr


def test_tuning_stores_no_trials():
    save(WEIGHTS)
    command("tune", "model.onnx", "--seconds=0.1", *FLAGS.split())
    assert len(list(Path("cache").glob("*.program"))) <= 1
    assert "--flagfile" in command("tune", "model.onnx", "--flagfile=/dev/null", status=1)


def test_a_changed_model_is_a_miss():
    for weights, expected in [(WEIGHTS, False), (-WEIGHTS, False), (WEIGHTS, True)]:
        assert is_hit(make_model(weights).SerializeToString(), weights) == expected


@pytest.mark.parametrize(
    "options",
    [
        {"flags": "--fast_math"},
        {"flags": "--target_cpu=generic"},
        {"threads": 5},
        {"outputs": ["p"]},
        {"mutable": ["w"]},
    ],
)
def test_a_changed_option_is_a_miss(options):
    save(WEIGHTS)
    assert not is_hit()
    assert not is_hit(**options)
    assert is_hit(**options)


def test_a_flag_that_only_steers_runs_is_a_hit():
    save(WEIGHTS)
    assert not is_hit()
    assert is_hit(flags="--spin_microseconds=0 --async_compilation")


@pytest.mark.parametrize("extension", ["program", "names"])
def test_a_damaged_entry_is_a_miss_and_is_replaced(extension):
    save(WEIGHTS)
    assert not is_hit()
    [entry] = Path("cache").glob(f"*.{extension}")
    content = bytearray(entry.read_bytes())
    content[-9] ^= 64
    entry.write_bytes(content)
    assert not is_hit()
    assert is_hit()


def test_a_session_outlives_its_entry():
    save(WEIGHTS)
    assert not is_hit()
    session = kiln.Session("model.onnx", flags=FLAGS)
    for entry in Path("cache").iterdir():
        entry.write_bytes(b"")
    np.testing.assert_allclose(session.run(["p"], {"x": X})[0], X @ WEIGHTS, atol=1e-4)


def test_the_folder_keeps_to_its_budget():
    budget = 5 * WEIGHTS.nbytes
    for scale in range(1, 9):
        save(WEIGHTS / scale)
        assert not is_hit(weights=WEIGHTS / scale, flags=f"--persistent_cache_bytes={budget}")
        assert sum(entry.stat().st_size for entry in Path("cache").iterdir()) <= budget
    assert is_hit(weights=WEIGHTS / 8)


def test_the_provider_keeps_programs_too(monkeypatch):
    monkeypatch.setenv("KILN_FLAGS", FLAGS)
    kiln.onnxruntime.register()

    def programs_after_running(weights):
        model = make_model(weights).SerializeToString()
        session = onnxruntime.InferenceSession(model, providers=[kiln.onnxruntime.PROVIDER])
        np.testing.assert_allclose(session.run(["p"], {"x": X})[0], X @ weights, atol=1e-4)
        entries = [entry.stat() for entry in Path("cache").glob("*.program")]
        return {entry.st_ino for entry in entries if entry.st_size > weights.nbytes}

    first = programs_after_running(WEIGHTS)
    assert len(first) == 1
    assert programs_after_running(WEIGHTS) == first
    assert programs_after_running(-WEIGHTS) > first
