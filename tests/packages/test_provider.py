"""PyPI's ONNX Runtime runs a whole model on the provider of each package."""

import sys
from pathlib import Path

import numpy as np

from text_models import model_bytes
from tools.environment import output_of

FROM_THE_WHEEL = "import kiln.onnxruntime; kiln.onnxruntime.register()"
BY_PATH = "onnxruntime.register_execution_provider_library('KilnExecutionProvider', sys.argv[1])"
PROGRAM = """
import sys, numpy, onnxruntime
{register}
options = onnxruntime.SessionOptions()
options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
session = onnxruntime.InferenceSession("layer.onnx", options, providers=["KilnExecutionProvider"])
(y,) = session.run(None, dict(x=numpy.ones((64, 256), numpy.float32)))
print(session.get_providers()[0], y.min(), y.max())
"""


def expect_the_provider_to_run(register, *arguments):
    graph = "(float[64, 256] x) => (float[64, 256] y) { p = MatMul(x, w) y = Sqrt(p) }"
    Path("layer.onnx").write_bytes(model_bytes(graph, w=np.ones((256, 256), np.float32)))
    shown = output_of(sys.executable, "-c", PROGRAM.format(register=register), *arguments)
    assert shown == "KilnExecutionProvider 16.0 16.0\n"


def test_the_wheel_registers_it(package_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(package_path))
    expect_the_provider_to_run(FROM_THE_WHEEL)


def test_the_tarballs_library_loads_by_path(tree):
    expect_the_provider_to_run(BY_PATH, next(tree.rglob("libkiln_onnxruntime.so")))
