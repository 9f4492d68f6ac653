"""Lowers torch.cond and torch.while_loop, whose subgraphs become regions."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import example
from kiln.torch._ops.lowering import lowers


def _subgraph(node: Node) -> torch.fx.GraphModule:
    return getattr(node.graph.owning_module, node.target)


def _arguments(b: Builder, operands: Sequence[Any]) -> list[str]:
    """A subgraph also takes the symbols in its sizes."""
    return [
        b.value(each) if isinstance(example(each), torch.Tensor) else b.cast(each, torch.int64)
        for each in operands
    ]


@lowers("higher_order::cond")
def _cond(b: Builder, condition: Any, if_true: Node, if_false: Node, operands: list[Any]) -> Any:
    arguments = _arguments(b, operands)

    def branch(node: Node) -> Any:
        return b.region(0, lambda _: b.inline(_subgraph(node), arguments))

    regions = [branch(if_true), branch(if_false)]
    return b.ops("if", len(b.result), b.cast(condition, torch.bool), regions=regions)


@lowers("higher_order::while_loop")
def _while_loop(b: Builder, test: Node, body: Node, carried: list[Any], others: list[Any]) -> Any:
    initial, captured = _arguments(b, carried), _arguments(b, others)

    def iterate(current: list[str]) -> list[str]:
        following = b.inline(_subgraph(body), current + captured)
        return b.inline(_subgraph(test), following + captured) + following

    (enters,) = b.inline(_subgraph(test), initial + captured)
    return b.ops("while", len(initial), enters, *initial, regions=[b.region(len(initial), iterate)])
