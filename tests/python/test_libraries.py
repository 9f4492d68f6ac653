"""Libraries give ONNX Runtime's results when kiln.InferenceSession takes its place."""

import pickle
from pathlib import Path

import numpy as np
import pytest

from tools.bench import export_python
from tools.build import run_python
from tools.environment import python_with

pytestmark = pytest.mark.large

HOSTS = Path(__file__).parent / "hosts"
SCENARIOS = [
    "fastembed",
    "rapidocr",
    "optimum_features",
    "optimum_causal",
    "optimum_merged_t5",
    "skl2onnx_pipeline",
]


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_results_are_the_same(scenario, tmp_path):
    python = python_with("libraries", HOSTS / "library-requirements.txt", over=export_python())
    libraries = str(export_python().parent.parent / "lib")
    results = []
    for engine in ("onnxruntime", "kiln"):
        run_python(
            python, HOSTS / "libraries.py", scenario, engine, tmp_path, LD_LIBRARY_PATH=libraries
        )
        results.append(pickle.loads((tmp_path / f"{engine}.pickle").read_bytes()))
    for expected, found in zip(*results, strict=True):
        if expected.dtype.kind == "f":
            np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
