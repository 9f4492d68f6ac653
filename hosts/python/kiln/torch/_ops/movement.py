"""Lowers the ops that make, copy, view and rearrange tensors."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import Unsupported, example, expression
from kiln.torch._ops.lowering import axis_of, filled, lowers, shape_of, slice_axis

# New tensors. Their options, such as the type, show in the result.


@lowers("full full_like")
def _full(b: Builder, _like: Any, number: Any, **_options: Any) -> str:
    return filled(b, number)


@lowers("scalar_tensor")
def _scalar_tensor(b: Builder, number: Any, **_options: Any) -> str:
    return filled(b, number)


@lowers("empty.memory_format empty_permuted empty_strided")
def _empty(b: Builder, *_shape: Any, **_options: Any) -> str:
    return filled(b, 0)


@lowers("arange.start_step")
def _arange(b: Builder, start: Any, _end: Any, step: Any = 1, **_options: Any) -> str:
    wide = torch.float64 if b.result.dtype.is_floating_point else torch.int64
    steps = b.op("cast", b.op("iota", dtype=torch.int64, shape=b.result.shape), dtype=wide)
    numbers = b.op("add", b.op("mul", steps, b.cast(step, wide)), b.cast(start, wide))
    return b.op("cast", numbers, dtype=b.result.dtype)


# Copies and views. Kiln's values have no strides, so these only say which element goes where.


@lowers("_to_copy alias clone detach lift_fresh_copy prims::convert_element_type")
def _convert(b: Builder, x: Node, *_dtype: Any, **_options: Any) -> str:
    return b.cast(x, b.result.dtype)


@lowers("view _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze")
def _view(b: Builder, x: Node, *_shape: Any) -> str:
    return b.reshape(x, b.result.shape)


@lowers("as_strided")
def _as_strided(b: Builder, x: Node, _shape: Any, _strides: Any, offset: Any = None) -> Any:
    """Global pooling uses it to set the strides of axes of size 1, which moves no element."""

    def layout(tensor: torch.Tensor) -> list[Any]:
        axes = zip(map(expression, tensor.shape), map(expression, tensor.stride()), strict=True)
        return [(size, stride) for size, stride in axes if size != 1]

    if offset is not None or layout(example(x)) != layout(b.result):
        raise Unsupported("it depends on where elements lie in memory")
    return b.reshape(x, b.result.shape)


@lowers("expand")
def _expand(b: Builder, x: Node, _shape: Any, **_options: Any) -> str:
    return b.broadcast(x, b.result.shape, b.result.dtype)


@lowers("copy")
def _copy(b: Builder, _old: Node, x: Node, *_options: Any) -> str:
    return b.broadcast(x, b.result.shape, b.result.dtype)


@lowers("permute")
def _permute(b: Builder, x: Node, dims: list[int]) -> str:
    return b.op("transpose", x, axes=[axis_of(x, dim) for dim in dims])


@lowers("t transpose.int")
def _transpose(b: Builder, x: Node, first: int = 0, second: int = -1) -> str:
    swap = {axis_of(x, first): axis_of(x, second), axis_of(x, second): axis_of(x, first)}
    return b.op("transpose", x, axes=[swap.get(axis, axis) for axis in range(b.result.ndim)])


def _position(b: Builder, x: Node, axis: int, index: Any) -> str:
    """A negative index counts from the end."""
    # Sizes have no comparison, so this formula stands for one. It is 1 or 0.
    is_negative = f"min(max(-({b.size(index)}), 0), 1)"
    return f"({b.size(index)} + {b.size(shape_of(x)[axis])}*{is_negative})"


def _start(b: Builder, x: Node, axis: int, index: Any) -> str:
    """The start of a slice, which is clamped to the axis."""
    length = shape_of(x)[axis]
    if isinstance(index, Node) and not b.is_made_of_dimensions(expression(index)):
        # It may be too great for one of Kiln's symbols.
        index = torch.sym_max(torch.sym_min(example(index), length), -length)
    elif index is None:
        index = 0
    return f"min(max({_position(b, x, axis, index)}, 0), {b.size(length)})"


@lowers("slice.Tensor")
def _slice(b: Builder, x: Node, dim: int = 0, start: Any = 0, _end: Any = 0, step: Any = 1) -> str:
    axis = axis_of(x, dim)
    return slice_axis(b, x, axis, _start(b, x, axis, start), b.result.shape[axis], step)


@lowers("select.int")
def _select(b: Builder, x: Node, dim: int, index: Any) -> str:
    axis = axis_of(x, dim)
    return b.reshape(slice_axis(b, x, axis, _position(b, x, axis, index), 1), b.result.shape)


@lowers("split.Tensor split_with_sizes")
def _split(b: Builder, x: Node, _sizes: Any, dim: int = 0) -> list[str]:
    axis = axis_of(x, dim)
    sizes = [b.size(part.shape[axis]) for part in b.result]
    starts = ["+".join(["0", *sizes[:i]]) for i in range(len(sizes))]
    return [slice_axis(b, x, axis, *part) for part in zip(starts, sizes, strict=True)]


@lowers("flip")
def _flip(b: Builder, x: Node, dims: list[int]) -> str:
    shape = shape_of(x)
    offsets, strides = ["0"] * len(shape), [1] * len(shape)
    for dim in dims if shape else []:
        offsets[dim], strides[dim] = f"{b.size(shape[dim])} - 1", -1
    return b.op("slice", x, offsets=offsets, strides=strides, shape=shape)


def _vector(b: Builder, sizes: Sequence[Any]) -> str:
    """Some sizes as a tensor."""
    return b.op("sizes", dtype=torch.int64, shape=[len(sizes)], elements=sizes)


@lowers("repeat")
def _repeat(b: Builder, x: Node, counts: list[Any]) -> str:
    ranked = b.reshape(x, [1] * (len(counts) - len(shape_of(x))) + shape_of(x))
    return b.op("Tile", ranked, _vector(b, counts))


@lowers("cat")
def _cat(b: Builder, parts: list[Node], dim: int = 0) -> str:
    # An empty vector may be joined to a tensor of any rank.
    ranked = [b.cast(x, b.result.dtype) for x in parts if len(shape_of(x)) == b.result.ndim]
    return b.op("concat", *ranked, axis=dim % b.result.ndim)


@lowers("constant_pad_nd")
def _pad(b: Builder, x: Node, pads: list[Any], value: Any = 0) -> str:
    """PyTorch lists a pair for each axis, from the last one back. ONNX lists all starts first."""
    pads = [*pads] + [0] * (2 * b.result.ndim - len(pads))
    before, after = reversed(pads[0::2]), reversed(pads[1::2])
    return b.op("Pad", x, _vector(b, [*before, *after]), b.cast(value, b.result.dtype))


@lowers("slice_scatter")
def _slice_scatter(
    b: Builder, x: Node, part: Node, dim: int = 0, start: Any = 0, _end: Any = 0, step: Any = 1
) -> str:
    axis = axis_of(x, dim)
    first, length = _start(b, x, axis, start), b.size(shape_of(part)[axis])
    fresh = b.cast(part, b.result.dtype)
    if step != 1:
        counts = b.op("iota", dtype=torch.int64, shape=[length])
        steps = b.op("mul", counts, b.cast(step, torch.int64))
        return b.op("scatter", x, fresh, b.op("add", steps, _vector(b, [first])), axis=axis)
    end = f"({first} + {length})"
    after = slice_axis(b, x, axis, end, f"{b.size(shape_of(x)[axis])} - {end}")
    return b.op("concat", slice_axis(b, x, axis, "0", first), fresh, after, axis=axis)
