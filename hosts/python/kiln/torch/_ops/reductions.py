"""Lowers sums, extremes and statistics along axes."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import example
from kiln.torch._ops.lowering import axis_of, lowers, shape_of


def _axes(x: Node, dims: int | list[int] | None) -> list[int]:
    """None or an empty list means all of them."""
    dims = [dims] if isinstance(dims, int) else dims
    axes = range(len(shape_of(x)))
    return [axis for axis in axes if not dims or axis in dims or axis - len(axes) in dims]


def _count(b: Builder, x: Node, axes: list[int]) -> str:
    count = "*".join(["1", *(b.size(shape_of(x)[axis]) for axis in axes)])
    return b.op("cast", b.op("sizes", dtype=torch.int64, elements=[count]), dtype=b.compute_dtype)


def _mean(b: Builder, x: Node, axes: list[int]) -> str:
    return b.op("div", b.op("reduce", b.promote(x), combiner="add", axes=axes), _count(b, x, axes))


def _as_result(b: Builder, value: str, result: torch.Tensor) -> str:
    """Drops the axes that a reduction of Kiln's keeps."""
    return b.reshape(b.narrow(value, result.dtype), result.shape)


def _reduction(combiner: str) -> Callable[..., str]:
    def lowering(b: Builder, x: Node, dims: Any = None, *_keeps: bool, **_options: Any) -> str:
        total = b.op("reduce", b.promote_rounded(x), combiner=combiner, axes=_axes(x, dims))
        return _as_result(b, total, b.result)

    return lowering


lowers("sum sum.dim_IntList")(_reduction("add"))
lowers("prod prod.dim_int")(_reduction("mul"))
lowers("amax max")(_reduction("max"))
lowers("amin min")(_reduction("min"))


@lowers("any any.dim any.dims")
def _any(b: Builder, x: Node, dims: Any = None, *_keeps: bool) -> str:
    # For this op alone, an empty list means no axis.
    axes = [] if dims == [] else _axes(x, dims)
    found = b.op("reduce", b.cast(x, torch.bool), combiner="or", axes=axes)
    return _as_result(b, b.op("cast", found, dtype=b.result.dtype), b.result)


@lowers("mean mean.dim")
def _average(b: Builder, x: Node, dims: Any = None, *_keeps: bool, **_options: Any) -> str:
    return _as_result(b, _mean(b, x, _axes(x, dims)), b.result)


@lowers("var.correction var_mean.correction")
def _variance(
    b: Builder, x: Node, dims: Any = None, correction: Any = None, **_options: Any
) -> Any:
    axes = _axes(x, dims)
    mean = _mean(b, x, axes)
    centred = b.op("sub", b.promote(x), mean)
    squares = b.op("reduce", b.op("mul", centred, centred), combiner="add", axes=axes)
    freedom = b.op("sub", _count(b, x, axes), b.promote(1 if correction is None else correction))
    variance = b.op("div", squares, b.op("max", freedom, b.promote(0)))
    if isinstance(b.result, torch.Tensor):
        return _as_result(b, variance, b.result)
    return _as_result(b, variance, b.result[0]), _as_result(b, mean, b.result[1])


def _extreme(combiner: str) -> Callable[..., Any]:
    def lowering(b: Builder, x: Node, dim: int | None = None, *_keeps: bool) -> Any:
        data = x if dim is not None else b.reshape(x, [example(x).numel()])
        axis = axis_of(x, dim or 0)
        position = b.op("arg_reduce", data, combiner=combiner, axis=axis)
        if isinstance(b.result, torch.Tensor):
            return b.reshape(position, b.result.shape)
        extreme = b.op("reduce", data, combiner=combiner, axes=[axis])
        return [b.reshape(each, b.result[0].shape) for each in (extreme, position)]

    return lowering


lowers("argmax max.dim")(_extreme("max"))
lowers("argmin min.dim")(_extreme("min"))


@lowers("cumsum")
def _cumsum(b: Builder, x: Node, dim: int, **_options: Any) -> str:
    return b.op("scan", b.cast(x, b.result.dtype), combiner="add", axis=axis_of(x, dim))
