"""The installed package loads before or after other libraries that hold LLVM or oneDNN."""

import sys
from pathlib import Path

import pytest

from tools.bench import BENCH, export_python
from tools.environment import python_with, run

HERE = Path(__file__).parent
INTERPRETERS = {
    "llvm": lambda: sys.executable,
    "onnxruntime": lambda: sys.executable,
    "jax": lambda: python_with("peers", BENCH / "requirements.txt"),
    "torch": export_python,
    "tensorflow": lambda: python_with("tensorflow", HERE / "tensorflow-requirements.txt"),
}
HEAVY = [pytest.param(name, marks=pytest.mark.large) for name in ["jax", "torch", "tensorflow"]]


@pytest.mark.parametrize("kiln_is_first", [True, False])
@pytest.mark.parametrize("neighbour", ["llvm", "onnxruntime", *HEAVY])
def test_both_work_in_either_order(neighbour, kiln_is_first, package_path, tools, tmp_path):
    run(
        INTERPRETERS[neighbour](),
        HERE / "neighbours.py",
        *(["kiln", neighbour] if kiln_is_first else [neighbour, "kiln"]),
        PYTHONPATH=str(package_path),
        OTHER_LLVM=str(next(tools.glob("lib/libLLVM.so.*"))),
        ONNX_MODEL=str(tmp_path / "model.onnx"),
    )
