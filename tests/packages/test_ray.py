"""examples/score_with_ray.py, with the installed package, on a loopback instance."""

import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from text_models import make_model
from tools.environment import ROOT, output_of, python_with

SCRIPT = ROOT / "examples/score_with_ray.py"
ARGUMENTS = ["model.onnx", "rows", "scores", "--batch-size=37", "--cache=kernel cache"]
TIMEOUT_SECONDS = 900
ROWS = np.random.default_rng(0).standard_normal((600, 32))
WEIGHTS = np.random.default_rng(1).standard_normal((32, 16), np.float32)

WRITE_ROWS = """
import numpy, pyarrow, pyarrow.parquet
for part, ids in enumerate(numpy.split(numpy.arange(600), 4)):
    table = pyarrow.table({"id": ids, "x": numpy.load("rows.npy")[ids].tolist()})
    pyarrow.parquet.write_table(table, f"rows/{part}.parquet")
"""
READ_SCORES = """
import json, pyarrow.parquet
print(json.dumps(pyarrow.parquet.read_table("scores").sort_by("id").to_pydict()))
"""
# The script joins an instance that another process started, as it does on a cluster.
RUN_ON_AN_INSTANCE = """
import subprocess, sys, score_with_ray
with score_with_ray.local_ray(3):
    import ray
    address = ray.get_runtime_context().gcs_address
    assert address.startswith("127.0.0.1:")
    subprocess.run([sys.executable, *sys.argv[1:], "--address", address], check=True)
"""


@pytest.mark.parametrize(
    "launcher",
    [
        pytest.param([], id="local"),
        pytest.param(["-c", RUN_ON_AN_INSTANCE], id="by address", marks=pytest.mark.large),
    ],
)
def test_workers_score_every_row_and_compile_nothing(launcher, package_path, monkeypatch):
    python = python_with("ray", Path(__file__).with_name("ray-requirements.txt"))
    monkeypatch.setenv("PYTHONPATH", f"{package_path}{os.pathsep}{SCRIPT.parent}")
    monkeypatch.setenv("RAY_DEDUP_LOGS", "0")
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    # Ray gives its processes seconds to start, which is too few if each compiles every module.
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    output_of(python, "-c", "import ray.data")
    graph = "(float[n, 32] x) => (float[n, 16] y) { p = MatMul(x, w) y = Tanh(p) }"
    onnx.save(make_model(graph, w=WEIGHTS), "model.onnx", save_as_external_data=True)
    Path("rows").mkdir()
    np.save("rows.npy", ROWS)
    output_of(python, "-c", WRITE_ROWS)

    command = [python, *launcher, SCRIPT, *ARGUMENTS]
    shown = subprocess.check_output(command, text=True, timeout=TIMEOUT_SECONDS)
    kernel_count = str(len(list(Path("kernel cache").glob("*.kernel"))))
    reports = re.findall(r"Kernels: (\d+) compiled, (\d+) from", shown)
    assert reports == [("0", kernel_count)] * 2
    scores = json.loads(output_of(python, "-c", READ_SCORES))
    assert scores["id"] == list(range(len(ROWS)))
    assert_allclose(scores["y"], np.tanh(ROWS @ WEIGHTS), atol=1e-5)
