"""Registers lowerings, and holds the helpers that several families of them use.

A lowering takes a builder and an ATen op's own arguments, in which a tensor is a node of the FX
graph. It gives the name of the result, or of the first few. PyTorch has checked the arguments and
worked out the type and shape of `b.result`. What Kiln's builder refuses needs no check here.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import example

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """Registers a lowering for some ops, such as "add.Tensor neg prims::fma".

    A name that has no library is ATen's, and one that has no overload means the default.
    """

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            library, _, op_name = name.rpartition("::")
            op = operator.attrgetter(f"{library or 'aten'}.{op_name}")(torch.ops)
            LOWERINGS[op.default if isinstance(op, torch._ops.OpOverloadPacket) else op] = lowering
        return lowering

    return register


def shape_of(node: Node) -> list[Any]:
    return [*example(node).shape]


def axis_of(x: Node, dim: int) -> int:
    """PyTorch lets a scalar have the axis 0 or -1. Kiln's builder then refuses the node."""
    return dim % max(len(shape_of(x)), 1)


def with_item(items: Sequence[Any], position: int, item: Any) -> list[Any]:
    return [*items[:position], item, *items[position + 1 :]]


def filled(b: Builder, number: Any) -> str:
    """A result whose elements are all this number."""
    return b.op("broadcast", b.cast(number, b.result.dtype), shape=b.result.shape)


def scaled(b: Builder, x: str, factor: Any) -> str:
    return x if factor == 1 else b.op("mul", x, b.promote(factor))


def slice_axis(b: Builder, x: Node, axis: int, start: str, length: Any, step: Any = 1) -> str:
    shape = shape_of(x)
    offsets = with_item([0] * len(shape), axis, start)
    strides = with_item([1] * len(shape), axis, step)
    return b.op("slice", x, offsets=offsets, strides=strides, shape=with_item(shape, axis, length))
