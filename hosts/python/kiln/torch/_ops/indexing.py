"""Lowers reads and writes at indices. Only those of Python's subscripts may be negative."""

from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import Unsupported, example, expression
from kiln.torch._ops.lowering import axis_of, lowers, shape_of, with_item


@lowers("embedding")
def _embedding(b: Builder, table: Node, indices: Node, *_options_of_the_gradient: Any) -> str:
    return b.op("gather", table, indices, from_start=1)


@lowers("index_select")
def _index_select(b: Builder, x: Node, dim: int, indices: Node) -> str:
    vector = b.reshape(indices, shape_of(indices) or [1])
    return b.op("gather", x, vector, axis=axis_of(x, dim), from_start=1)


def _coordinates(b: Builder, x: Node, dim: int, indices: Node) -> list[str]:
    """On each axis, the position in `x` that each element of `indices` stands for."""
    shape = shape_of(indices)
    if not shape or len(shape) != len(shape_of(x)):
        raise Unsupported("its indices are a scalar, or differ in rank from its data")
    own = [b.op("iota", dtype=torch.int64, shape=shape, axis=axis) for axis in range(len(shape))]
    return with_item(own, axis_of(x, dim), b.cast(indices, torch.int64))


@lowers("gather")
def _gather(b: Builder, x: Node, dim: int, indices: Node, **_options_of_the_gradient: Any) -> str:
    return b.op("gather", x, *_coordinates(b, x, dim, indices), from_start=1)


@lowers("scatter.src scatter.value scatter_add")
def _scatter(b: Builder, x: Node, dim: int, indices: Node, source: Any) -> str:
    coordinates, shape = _coordinates(b, x, dim, indices), shape_of(indices)
    updates = b.cast(source, b.result.dtype)
    if isinstance(example(source), torch.Tensor):
        zeros, ones = [0] * len(shape), [1] * len(shape)  # The source may exceed the indices.
        updates = b.op("slice", updates, offsets=zeros, strides=ones, shape=shape)
    else:
        updates = b.op("broadcast", updates, shape=shape)
    combining = {"combiner": "add"} if b.node.target is torch.ops.aten.scatter_add.default else {}
    return b.op("scatter", x, updates, *coordinates, from_start=1, **combining)


class _Subscripts:
    """Tensors as subscripts, in the form that Kiln's gather and scatter take.

    Attributes:
        order: The axes of `x`, with those that have subscripts side by side.
        data: `x` in that order.
        axis: Where those axes start. If they were not adjacent they go first, as in NumPy.
        indices: The subscripts, broadcast against each other.
        shape: That of the elements which they select.
    """

    def __init__(self, b: Builder, x: Node, subscripts: list[Node | None]) -> None:
        given = {axis: each for axis, each in enumerate(subscripts) if each is not None}
        if any(example(each).dtype not in (torch.int32, torch.int64) for each in given.values()):
            raise Unsupported("it indexes by a mask")
        are_adjacent = max(given) - min(given) < len(given)
        self.axis = min(given) if are_adjacent else 0
        others = [axis for axis in range(len(shape_of(x))) if axis not in given]
        self.order = [*others[: self.axis], *given, *others[self.axis :]]
        self.data = b.op("transpose", x, axes=self.order)

        joined = _broadcast_shape([shape_of(each) for each in given.values()])
        self.indices = [b.broadcast(each, joined, torch.int64) for each in given.values()]
        kept = [shape_of(x)[axis] for axis in others]
        self.shape = kept[: self.axis] + joined + kept[self.axis :]


def _broadcast_shape(shapes: list[list[Any]]) -> list[Any]:
    """Unlike torch.broadcast_shapes, it compares no symbolic sizes, which could add guards."""
    joined = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            if expression(joined[axis]) == 1:
                joined[axis] = shape[axis]
    return joined


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, x: Node, subscripts: list[Node | None]) -> str:
    at = _Subscripts(b, x, subscripts)
    return b.op("gather", at.data, *at.indices, axis=at.axis)


@lowers("index_put")
def _index_put(
    b: Builder, x: Node, subscripts: list[Node | None], values: Node, accumulate: bool = False
) -> str:
    first, *others = subscripts
    is_one_mask = first is not None and not others and example(first).dtype == torch.bool
    if is_one_mask and not shape_of(values) and not accumulate:  # x[mask] = number
        mask = b.reshape(first, shape_of(first) + [1] * (b.result.ndim - len(shape_of(first))))
        return b.op("select", mask, b.cast(values, b.result.dtype), x)
    at = _Subscripts(b, x, subscripts)
    updates = b.broadcast(values, at.shape, b.result.dtype)
    combining = {"combiner": "add"} if accumulate else {}
    written = b.op("scatter", at.data, updates, *at.indices, axis=at.axis, **combining)
    return b.op("transpose", written, axes=[at.order.index(axis) for axis in range(len(at.order))])
