"""What the PyTorch backend asks about the nodes of an FX graph and their example values."""

import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.fx import Node
from torch.fx.experimental.symbolic_shapes import optimization_hint, statically_known_true

SYMBOLIC_NUMBERS = (torch.SymInt, torch.SymFloat, torch.SymBool)

# The ops that read a number from a tensor's layout.
MEASURES = (
    torch.ops.aten.sym_numel.default,
    torch.ops.aten.sym_size.int,
    torch.ops.aten.sym_storage_offset.default,
    torch.ops.aten.sym_stride.int,
)

_NAMES = {
    torch.bool: "bool",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.uint8: "u8",
    torch.uint16: "u16",
    torch.uint32: "u32",
    torch.uint64: "u64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}
DTYPE_NUMBERS = {dtype: number for number, dtype in enumerate(_NAMES, 1)}  # As in kiln.h.


class Unsupported(Exception):
    """Says why a node stays in PyTorch."""


def dtype_name(dtype: torch.dtype) -> str:
    if dtype not in _NAMES:
        raise Unsupported(f"Kiln has no {dtype}")
    return _NAMES[dtype]


def example(value: Any) -> Any:
    """A node's result as PyTorch traced it: a tensor without data, a number or a tuple."""
    return value.meta.get("val") if isinstance(value, Node) else value


def expression(size: Any) -> sympy.Expr:
    size = example(size)
    return size.node.expr if isinstance(size, SYMBOLIC_NUMBERS) else sympy.Integer(size)


def is_item(node: Node) -> bool:
    """Whether it picks one result of a node that has several."""
    return bool(node.target is operator.getitem)


def producer(value: Node) -> Node:
    """The node that computes a value, alone or among other results."""
    return producer(value.args[0]) if is_item(value) else value


def dependencies(node: Node, through: Callable[[Node], bool]) -> list[Node]:
    """The node and what it reads, as far back as `through` holds, in the graph's order.

    An unrolled loop can make a chain of views that is longer than Python can recurse.
    """
    found: set[Node] = set()
    waiting = [node]
    while waiting:
        each = waiting.pop()
        if each not in found and through(each):
            found.add(each)
            waiting += each.all_input_nodes
    return sorted(found)


def is_view(node: Node) -> bool:
    is_unmarked_view = node.target is torch.ops.aten._unsafe_view.default
    return is_unmarked_view or getattr(node.target, "is_view", False)


def op_name(node: Node) -> str:
    is_function = not isinstance(node.target, torch._ops.OperatorBase)
    return str(node.target.__name__ if is_function else node.target)


def dense_order(tensor: torch.Tensor) -> list[int] | None:
    """The axes from the outermost in memory, or None unless the elements lie without a gap."""
    axes = range(tensor.ndim)
    steps = [optimization_hint(stride, fallback=1) for stride in tensor.stride()]
    # The stride of an axis of size 1 says nothing, so such an axis keeps its place.
    places = [axis for axis in axes if expression(tensor.shape[axis]) != 1]
    by_stride = sorted(places, key=lambda axis: -steps[axis])
    if not _has_no_gaps(tensor, by_stride):
        return list(axes) if expression(tensor.numel()) == 0 else None
    axis_at = dict(zip(places, by_stride, strict=True))
    return [axis_at.get(place, place) for place in axes]


def _has_no_gaps(tensor: torch.Tensor, order: list[int]) -> bool:
    step = nonzero_step = 1  # PyTorch writes strides in both ways, which differ only when empty.
    for axis in reversed(order):
        if not any(statically_known_true(tensor.stride(axis) == s) for s in (step, nonzero_step)):
            return False
        step = step * tensor.shape[axis]
        nonzero_step = nonzero_step * torch.sym_max(tensor.shape[axis], 1)
    return True
