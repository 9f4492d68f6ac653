"""ONNX Runtime's I/O binding, on the CPU. Inputs are read in place, and outputs are copied."""

import ctypes
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiln._native import Error

Array = NDArray[Any]

# NumPy's codes for ONNX's element types, by their numbers.
_ONNX_TYPES = {1: "f4", 2: "u1", 3: "i1", 4: "u2", 5: "i2", 6: "i4", 7: "i8", 9: "?", 10: "f2"}
_ONNX_TYPES |= {11: "f8", 12: "u4", 13: "u8"}


@dataclass(frozen=True)
class OrtValue:
    """A bound output, with the methods of ONNX Runtime's class that reach its data."""

    _array: Array

    def numpy(self) -> Array:
        return self._array

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def is_tensor(self) -> bool:
        return True


def as_array(value: Any) -> Any:
    """An OrtValue, ours or ONNX Runtime's, becomes its array."""
    return value.numpy() if hasattr(value, "is_tensor") else value


def _view_memory(element_type: Any, shape: Sequence[int], address: int) -> Array:
    dtype = np.dtype(_ONNX_TYPES[element_type] if isinstance(element_type, int) else element_type)
    memory = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(address)
    return np.ndarray(shape, dtype, memoryview(memory))


def _expect_cpu(device_type: str) -> None:
    if device_type != "cpu":
        raise Error(f"expected the device 'cpu', got {device_type!r}")


class IOBinding:
    def __init__(self) -> None:
        self._inputs: dict[str, Any] = {}
        self._outputs: dict[str, Any] = {}  # Where each goes, or None for new memory.
        self._results: list[Array] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: Any) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _expect_cpu(device_type)
        self._inputs[name] = _view_memory(element_type, shape, buffer_ptr)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _expect_cpu(device_type)
        if buffer_ptr is None:
            self._outputs[name] = None
        elif element_type is None or shape is None:
            raise Error(f"output {name!r}: a buffer needs an element_type and a shape")
        else:
            self._outputs[name] = _view_memory(element_type, shape, buffer_ptr)

    def bind_ortvalue_output(self, name: str, ortvalue: Any) -> None:
        self._outputs[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        return [OrtValue(result) for result in self._results]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [result.copy() for result in self._results]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()
        self._results = []

    def synchronize_inputs(self) -> None:
        """The CPU has nothing to wait for."""

    synchronize_outputs = synchronize_inputs

    def _run(self, run: Callable[[list[str], dict[str, Any]], list[Array]]) -> None:
        if not self._outputs:
            raise Error("no output is bound")
        results = run(list(self._outputs), self._inputs)
        self._results = [
            result if bound is None else _fill(name, bound, result)
            for (name, bound), result in zip(self._outputs.items(), results, strict=True)
        ]


def _fill(name: str, bound: Any, result: Array) -> Array:
    room = as_array(bound)
    if (room.dtype, room.shape) != (result.dtype, result.shape):
        raise Error(
            f"output {name!r} is {result.dtype}{list(result.shape)}, "
            f"but was bound to {room.dtype}{list(room.shape)}"
        )
    # Some versions of ONNX Runtime give a copy of a value's array, so this goes by its address.
    if hasattr(bound, "is_tensor"):
        room = _view_memory(room.dtype, room.shape, bound.data_ptr())
    room[...] = result
    return np.asarray(room)
