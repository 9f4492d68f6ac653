"""Sequences of tensors. The library takes and gives each as its elements and its items' shapes."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kiln._native import Error
from kiln._ports import Port, numpy_type_of, to_arrays

SHAPES_SUFFIX = ".shapes"


def join_ports(ports: list[Port], items: Mapping[str, Port]) -> list[Port]:
    """The two ports of each sequence become one. `items` describes an item of each."""
    hidden = {name + SHAPES_SUFFIX for name in items}
    return [
        Port(port.name, f"seq({port.type})", []) if port.name in items else port
        for port in ports
        if port.name not in hidden
    ]


def pack_feed(feed: Mapping[str, Any], items: Mapping[str, Port]) -> dict[str, Any]:
    packed = dict(feed)
    for name in items.keys() & feed.keys():
        packed[name], packed[name + SHAPES_SUFFIX] = _pack(feed[name], items[name])
    return packed


def _pack(sequence: Any, item: Port) -> tuple[NDArray[Any], NDArray[Any]]:
    name = item.name
    if not isinstance(sequence, list | tuple):
        raise Error(f"input {name!r}: expected a list of arrays, got {type(sequence).__name__}")
    arrays = [to_arrays({name: value}, [item], "input")[name] for value in sequence]
    if not arrays:
        return np.empty(0, numpy_type_of(item)), np.empty((0, len(item.shape or [])), np.int64)
    ranks = {array.ndim for array in arrays} | ({len(item.shape)} if item.shape else set())
    if len(ranks) > 1:
        raise Error(f"input {name!r}: expected items of one rank, got {sorted(ranks)}")
    elements = np.concatenate([array.ravel() for array in arrays])
    return elements, np.array([array.shape for array in arrays], np.int64)


def unpack(elements: NDArray[Any], shapes: NDArray[Any]) -> list[NDArray[Any]]:
    items = []
    start = 0
    for shape in shapes.tolist():
        end = start + math.prod(shape)
        items.append(elements[start:end].reshape(shape))
        start = end
    return items
