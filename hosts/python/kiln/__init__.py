"""Kiln compiles ONNX, TensorFlow and StableHLO models for the CPU and runs them."""

from kiln._inference_session import InferenceSession
from kiln._native import Cancelled, Error, version
from kiln._ports import Metadata, Port
from kiln._session import Session, load_compiled

__all__ = ["Cancelled", "Error", "InferenceSession", "Metadata", "Port", "Session", "load_compiled"]
__version__ = version
