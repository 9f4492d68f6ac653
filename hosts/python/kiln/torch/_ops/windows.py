"""Lowers convolution and pooling."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import Unsupported, op_name
from kiln.torch._ops.lowering import lowers, shape_of


def _for_each_axis(numbers: int | Sequence[int], rank: int) -> list[int]:
    listed = [numbers] if isinstance(numbers, int) else [*numbers]
    return listed * rank if len(listed) == 1 else listed


@lowers("convolution")
def _convolution(b: Builder, x: Node, weight: Node, bias: Node | None, *window: Any) -> str:
    strides, padding, dilations, is_transposed, output_padding, groups = window
    rank = b.result.ndim - 2
    extra = {"output_padding": _for_each_axis(output_padding, rank)} if is_transposed else {}
    return b.op(
        "ConvTranspose" if is_transposed else "Conv",
        x,
        weight,
        bias,
        strides=_for_each_axis(strides, rank),
        pads=_for_each_axis(padding, rank) * 2,
        dilations=_for_each_axis(dilations, rank),
        group=groups,
        **extra,
    )


def _pooled_rank(b: Builder) -> int:
    """Only the op's name tells, since its operand may lack the axis of the batch."""
    return 3 if "3d" in op_name(b.node) else 2


def _pool(
    b: Builder, op: str, x: Node, size: Any, stride: Any, padding: Any, **options: Any
) -> str:
    rank = _pooled_rank(b)
    is_batched = len(shape_of(x)) == rank + 2
    pooled = b.op(
        op,
        x if is_batched else b.reshape(x, [1, *shape_of(x)]),
        kernel_shape=_for_each_axis(size, rank),
        strides=_for_each_axis(stride or size, rank),
        pads=_for_each_axis(padding, rank) * 2,
        **options,
    )
    return b.reshape(pooled, torch.utils._pytree.tree_leaves(b.result)[0].shape)


@lowers("max_pool2d_with_indices max_pool3d_with_indices")
def _max_pool(
    b: Builder,
    x: Node,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
) -> list[str]:
    options = {"dilations": _for_each_axis(dilation, _pooled_rank(b)), "ceil_mode": ceil_mode}
    return [_pool(b, "MaxPool", x, size, stride, padding, **options)]


@lowers("avg_pool2d avg_pool3d")
def _average_pool(
    b: Builder,
    x: Node,
    size: Any,
    stride: Any = (),
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> str:
    if divisor is not None or not b.result.dtype.is_floating_point:
        raise Unsupported("it has a divisor of its own, or averages integers")
    options = {"ceil_mode": ceil_mode, "count_include_pad": count_include_pad}
    return _pool(b, "AveragePool", x, size, stride, padding, **options)
