"""Kiln as an execution provider of ONNX Runtime.

import kiln.onnxruntime

kiln.onnxruntime.register()
providers = ["KilnExecutionProvider", "CPUExecutionProvider"]
session = onnxruntime.InferenceSession("model.onnx", providers=providers)
"""

import importlib
import threading
from pathlib import Path

__all__ = ["PROVIDER", "library_path", "register"]

PROVIDER = "KilnExecutionProvider"

_registration = threading.Lock()


def library_path() -> str:
    """The provider's shared library, for a host that loads it by path."""
    path = Path(__file__).with_name("libkiln_onnxruntime.so")
    if not path.exists():
        raise FileNotFoundError(f"{path} is missing: Kiln was built without ONNX Runtime's header")
    return str(path)


def register() -> None:
    """Makes the provider known to the `onnxruntime` package. Calling it again does nothing."""
    onnxruntime = importlib.import_module("onnxruntime")
    if not hasattr(onnxruntime, "register_execution_provider_library"):
        version = onnxruntime.__version__
        raise RuntimeError(f"Kiln needs ONNX Runtime 1.24 or later, but this is {version}")
    with _registration:
        if all(device.ep_name != PROVIDER for device in onnxruntime.get_ep_devices()):
            onnxruntime.register_execution_provider_library(PROVIDER, library_path())
