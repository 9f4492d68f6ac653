"""Maps. The library takes and gives each as a row of values, whose keys are the model's."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from numpy.typing import NDArray

from kiln._native import Error
from kiln._ports import Port

Keys = list[int | str]


def as_map(port: Port, keys: Keys) -> Port:
    return Port(port.name, _type_of(port, keys), [])


def as_list_of_maps(port: Port, keys: Keys) -> Port:
    return Port(port.name, f"seq({_type_of(port, keys)})", [])


def _type_of(port: Port, keys: Keys) -> str:
    key_type = "string" if isinstance(keys[0], str) else "int64"
    return f"map({key_type},{port.type})"


def to_row(values: Any, port: Port, keys: Keys) -> list[list[Any]]:
    """A key that the model does not know is left out, and one that is missing gets a zero."""
    if not isinstance(values, Mapping):
        raise Error(f"input {port.name!r}: expected a dict, got {type(values).__name__}")
    for key in values:
        if not isinstance(key, str if isinstance(keys[0], str) else Integral):
            raise Error(f"input {port.name!r}: expected keys such as {keys[0]!r}, got {key!r}")
    zero = "" if port.type == "tensor(string)" else 0
    return [[values.get(key, zero) for key in keys]]


def to_maps(rows: NDArray[Any], keys: Keys) -> list[dict[int | str, Any]]:
    return [dict(zip(keys, row, strict=True)) for row in rows.tolist()]
