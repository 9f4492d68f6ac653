"""Kiln is a good guest. Each case runs in a process of its own, most of them from hosts/."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
import transformer_block
from text_models import make_model

TIMEOUT_SECONDS = 600
HOSTS = Path(__file__).with_name("hosts")

RUN_AFTER_REWRITING = """
import sys, kiln, numpy, pathlib
folder = pathlib.Path(sys.argv[1])
session = kiln.Session(folder / "model.onnx", flags=sys.argv[2], mutable=["bias"])
feed = {"rows": numpy.arange(0, 512, 7)}
expected = numpy.load(folder / "expected.npy")
for size in ((folder / "weights").stat().st_size, 0):
    (folder / "weights").write_bytes(bytes(size))
    (folder / "model.onnx").write_bytes(b"")
    assert numpy.array_equal(session.run(None, feed)[0], expected)
while sys.argv[2] == "--async_compilation" and session.stats()["compiled_signatures"] == 0:
    assert numpy.array_equal(session.run(None, feed)[0], expected)
assert numpy.array_equal(session.run(None, feed)[0], expected)
"""

FORK_WHILE_COMPILING = """
import os, signal, sys, kiln, numpy
session = kiln.Session(sys.argv[1], flags="--async_compilation")
feed = {port.name: numpy.ones([1, 2, *port.shape[2:]]).tolist() for port in session.get_inputs()}
if os.fork() == 0:
    signal.alarm(30)
    (inherited,) = session.run(None, feed)
    assert session.stats()["fallbacks"] == 0
    del session
    assert numpy.array_equal(kiln.Session(sys.argv[1]).run(None, feed)[0], inherited)
else:
    assert os.wait()[1] == 0
"""


def run_script(script, *arguments):
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, timeout=TIMEOUT_SECONDS)


@pytest.mark.parametrize(
    "flags", ["", "--auto_jit=-1", "--always_defer_compilation", "--async_compilation"]
)
def test_files_can_be_rewritten_and_cut_short(tmp_path, flags):
    random = np.random.default_rng(0)
    shapes = {"table": (512, 512), "matrix": (512, 512), "bias": (512,)}
    weights = {name: np.float32(random.integers(-9, 9, shape)) for name, shape in shapes.items()}
    model = make_model(
        """(int64[n] rows) => (float[n, 512] y) {
            picked = Gather(table, rows)
            product = MatMul(picked, matrix)
            y = Add(product, bias)
        }""",
        **weights,
    )
    onnx.save(model, tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    picked = weights["table"][::7]
    np.save(tmp_path / "expected.npy", picked @ weights["matrix"] + weights["bias"])
    run_script(RUN_AFTER_REWRITING, tmp_path, flags)


def test_a_child_forked_during_a_background_compilation_gets_the_code(tmp_path):
    onnx.save(transformer_block.make_model(), tmp_path / "block.onnx")
    run_script(FORK_WHILE_COMPILING, tmp_path / "block.onnx")


def run_host(name, *arguments):
    command = [sys.executable, HOSTS / f"{name}.py", *map(str, arguments)]
    subprocess.run(command, check=True, timeout=TIMEOUT_SECONDS)


def test_only_kilns_names_are_exported():
    library = Path(kiln.__file__).with_name("libkiln.so")
    listing = ["nm", "--dynamic", "--defined-only", "--format=posix", library]
    names = [line.split()[0] for line in subprocess.check_output(listing, text=True).splitlines()]
    assert "kiln_session_run" in names
    assert [name for name in names if not name.startswith("kiln_")] == []


def test_signals_are_left_to_the_host():
    run_host("signals")


def test_sessions_share_one_pool():
    run_host("one_pool")


def test_a_forked_child_has_its_own_workers():
    run_host("forking")


def test_memory_stays_flat_as_code_is_loaded_and_freed(tmp_path):
    run_host("cycles", 10_000, 20, f"--persistent_cache_directory={tmp_path}/cache")


@pytest.mark.parametrize("cycles", [300, pytest.param(10_000, marks=pytest.mark.large)])
def test_memory_stays_flat_when_every_model_differs(cycles):
    run_host("cycles", cycles, 2 * cycles, "")


@pytest.mark.parametrize(
    ("host", "flags"),
    [
        ("session", ""),
        ("session", "--replicas=2"),
        ("session", "--contractions=onednn"),
        ("any rank", ""),
        ("any rank", "--async_compilation"),
        ("provider", ""),
    ],
)
def test_memory_is_given_back_after_a_spike(tmp_path, host, flags):
    shape = "" if host == "any rank" else "n, 256"
    text = f"""(float[{shape}] x) => (float[{shape}] y) <int64 last = {{-1}}> {{
        same = MatMul(x, w)
        counts = CumSum(same, last)
        y = CumSum(counts, last)
    }}"""
    onnx.save(make_model(text, w=np.eye(256, dtype=np.float32)), tmp_path / "model.onnx")
    run_host("spike", tmp_path / "model.onnx", host, flags)


def test_a_background_compilation_frees_its_copy_of_the_files(tmp_path):
    text = "(float[n, 4096] x) => (float[n, 4096] y) { y = MatMul(x, w) }"
    weights = np.random.default_rng(0).integers(-9, 9, (4096, 4096)).astype(np.float32)
    onnx.save(make_model(text, w=weights), tmp_path / "model.onnx", save_as_external_data=True)
    run_host("background", tmp_path / "model.onnx", weights.nbytes)
