"""Describes a model's inputs, outputs and variables, and turns values into arrays for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kiln._native import Error

# Each element type's name in Kiln, in ONNX Runtime and in NumPy.
_TYPES = [
    ("bool", "tensor(bool)", "bool"),
    ("i8", "tensor(int8)", "int8"),
    ("i16", "tensor(int16)", "int16"),
    ("i32", "tensor(int32)", "int32"),
    ("i64", "tensor(int64)", "int64"),
    ("u8", "tensor(uint8)", "uint8"),
    ("u16", "tensor(uint16)", "uint16"),
    ("u32", "tensor(uint32)", "uint32"),
    ("u64", "tensor(uint64)", "uint64"),
    ("f16", "tensor(float16)", "float16"),
    ("bf16", "tensor(bfloat16)", "bfloat16"),
    ("f32", "tensor(float)", "float32"),
    ("f64", "tensor(double)", "float64"),
    ("string", "tensor(string)", "object"),
]
_PORT_TYPES = {kiln_name: port_type for kiln_name, port_type, _ in _TYPES}
_NUMPY_NAMES = {port_type: numpy_name for _, port_type, numpy_name in _TYPES}


@dataclass(frozen=True)
class Port:
    """An input or output. A size that varies is its name, or None; so is a shape's unknown rank."""

    name: str
    type: str
    shape: list[int | str | None] | None


@dataclass(frozen=True)
class Metadata:
    """What an ONNX model says of itself, under ONNX Runtime's names. Other formats say nothing."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]
    overridable: list[Port]  # Inputs that have a default.


def make_ports(descriptions: Iterable[tuple[str, str, Any]]) -> list[Port]:
    return [Port(name, _PORT_TYPES[dtype], shape) for name, dtype, shape in descriptions]


def numpy_type_of(port: Port) -> np.dtype[Any]:
    return _convert_numbers(np.empty(0), _NUMPY_NAMES[port.type]).dtype


def to_arrays(
    values: Mapping[str, ArrayLike], ports: list[Port], role: str
) -> dict[str, NDArray[Any]]:
    """Arrays that Kiln can read in place. Those that it already can are not copied."""
    if not isinstance(values, Mapping):
        raise Error(f"expected a dict from {role} names to arrays, got {type(values).__name__}")
    types = {port.name: _NUMPY_NAMES[port.type] for port in ports}
    arrays = {}
    for name, value in values.items():
        # A GraphDef's ":0" is optional. The library reports a name that is unknown.
        type_name = types.get(name) or types.get(str(name).removesuffix(":0"))
        try:
            arrays[name] = _make_dense(_to_array(value, type_name))
        except (ImportError, OverflowError, TypeError, ValueError) as error:
            raise Error(f"{role} {name!r}: {error}") from None
    return arrays


def _to_array(value: ArrayLike, type_name: str | None) -> NDArray[Any]:
    if type_name == "object":
        return _to_strings(value)
    array = np.asarray(value)
    if array.dtype == object or array.dtype.name not in _NUMPY_NAMES.values():
        found = "a value that is no array" if array.dtype == object else array.dtype.name
        raise TypeError(f"expected {type_name or 'numbers'}, got {found}")
    if type_name is None or array.dtype.name == type_name:
        return array
    if isinstance(value, list | tuple | range | int | float):
        return _convert_numbers(array, type_name)
    raise TypeError(
        f"expected {type_name}, got {array.dtype.name}; convert it with .astype({type_name!r})"
    )


def _to_strings(value: ArrayLike) -> NDArray[Any]:
    if isinstance(value, np.ndarray) and value.dtype.kind not in "OSTU":
        raise TypeError(f"expected strings, got {value.dtype.name}")
    return np.asarray(value, object)


def _convert_numbers(array: NDArray[Any], type_name: str) -> NDArray[Any]:
    """Python's numbers have no width, so they take the port's type. Only floats may round."""
    if type_name == "bfloat16":
        import ml_dtypes

        return array.astype(ml_dtypes.bfloat16)
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(type_name)
    is_float = converted.dtype.kind == "f"
    changed = array[np.isinf(converted) != np.isinf(array) if is_float else converted != array]
    if changed.size:
        raise ValueError(f"expected {type_name}, which cannot hold {changed[0]}")
    return converted


def _make_dense(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype == np.bool_:
        array = np.asarray(array.view(np.uint8) != 0)
    native = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    return np.require(array, native, ["C_CONTIGUOUS", "ALIGNED"])
