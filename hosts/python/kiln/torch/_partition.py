"""Decides which nodes of an FX graph Kiln takes, and puts them in as few groups as it can.

A view belongs to no group. Each group that uses it computes it, and so does PyTorch if it needs it.
Only tensors with memory of their own thus leave a group, and views alias them as in eager mode.
"""

import collections
import logging
from collections.abc import Sequence

import sympy
import torch
from torch.fx import GraphModule, Node

from kiln._native import Error
from kiln.torch._builder import Builder
from kiln.torch._nodes import (
    MEASURES,
    SYMBOLIC_NUMBERS,
    Unsupported,
    dense_order,
    dependencies,
    dtype_name,
    example,
    expression,
    is_item,
    is_view,
    op_name,
    producer,
)
from kiln.torch._ops import LOWERINGS

_logger = logging.getLogger("kiln")


class Partition:
    """The plan for one graph.

    Attributes:
        symbols: For each symbol, PyTorch's first value that is it, or that has it on some axis.
        formulas: The numbers that follow from the graph's inputs without running any op.
        views: The views that Kiln can compute.
        turns: When each other op runs. Kiln and PyTorch take turns, and each of Kiln's is a group.
        escaping: The values that are used in another turn than their own.
    """

    def __init__(self, module: GraphModule) -> None:
        self.symbols: dict[sympy.Symbol, tuple[Node, int | None]] = {}
        self.formulas: set[Node] = set()
        self.views: set[Node] = set()
        self._dimensions: set[sympy.Symbol] = set()
        self._ops: list[Node] = []
        self._refusals: dict[Node, str] = {}
        self._results = module.graph.output_node()
        for node in module.graph.nodes:
            self._classify(node)
        self._operands = {node: self._find_operands(node) for node in [*self._ops, self._results]}
        self._leave_odd_layouts()
        self.turns = self._take_turns()
        self.escaping = {
            value
            for node, operands in self._operands.items()
            for value in operands
            if self.turns.get(producer(value)) != self.turns.get(node)
        }
        self._log()

    def builder(self) -> Builder:
        return Builder(LOWERINGS, self.views, self._dimensions)

    def is_left(self, node: Node) -> bool:
        """Whether it is an op that stays in PyTorch."""
        return node in self._refusals

    def _classify(self, node: Node) -> None:
        # The types that this op asserts were settled while the graph was traced.
        is_settled = node.target is torch.ops.aten._assert_tensor_metadata.default
        if self._is_formula(node):
            self.formulas.add(node)
        elif node.op == "call_function" and not is_item(node) and not is_settled:
            try:
                self._try_alone(node)
            except (Unsupported, Error) as reason:
                self._refusals[node] = str(reason)
            if is_view(node) and node not in self._refusals:
                self.views.add(node)
            else:
                self._ops.append(node)
        if node.op == "placeholder" or producer(node) in self._refusals:
            self._note_symbols(node)

    def _is_formula(self, node: Node) -> bool:
        if not isinstance(example(node), SYMBOLIC_NUMBERS):
            return False
        if node.target in MEASURES:
            sources = [self.symbols.get(symbol) for symbol in expression(node).free_symbols]
            return all(source is not None and source[0].op == "placeholder" for source in sources)
        return self.formulas.issuperset(node.all_input_nodes)

    def _note_symbols(self, node: Node) -> None:
        if isinstance(example(node), SYMBOLIC_NUMBERS) and expression(node).is_Symbol:
            self.symbols.setdefault(expression(node), (node, None))
        for axis, size in enumerate(map(expression, getattr(example(node), "shape", ()))):
            if size.is_Symbol:
                self.symbols.setdefault(size, (node, axis))
                self._dimensions.add(size)

    def _try_alone(self, node: Node) -> None:
        """Raises unless Kiln builds the node, and gives the results that PyTorch expects."""
        builder = Builder(LOWERINGS, (), self._dimensions)
        builder.lower(node)
        is_single = isinstance(example(node), torch.Tensor)
        results = [node] if is_single else [item for item in node.users if item.users]
        description = builder.finish((each, range(example(each).ndim)) for each in results)
        tensors = torch.utils._pytree.tree_leaves(example(node))
        layouts = [expression(size) for each in tensors for size in (*each.shape, *each.stride())]
        for size in [*builder.named_sizes, *layouts]:
            if not size.free_symbols <= self.symbols.keys():
                raise Unsupported("its sizes depend on data")
        _, ports = description.build({})
        for result, (_, dtype, shape) in zip(results, ports, strict=True):
            if not _agrees(example(result), dtype, shape or []):
                raise Unsupported(f"Kiln would give {dtype}{shape}")

    def _find_operands(self, node: Node) -> list[Node]:
        """The values that a node reads, directly or through views."""
        readers = dependencies(
            node, through=lambda each: each is node or producer(each) in self.views
        )
        operands = [operand for reader in readers for operand in reader.all_input_nodes]
        return [
            each
            for each in operands
            if each not in self.formulas and producer(each) not in self.views
        ]

    def _leave_odd_layouts(self) -> None:
        """Kiln's results are dense, but PyTorch's may depend on the gaps in their operands."""
        users = collections.defaultdict(list)
        for node, operands in self._operands.items():
            for value in operands:
                users[producer(value)].append((node, value))
        for node in reversed(self._ops):
            for user, value in users[node]:
                is_seen = user is self._results or user in self._refusals
                if node not in self._refusals and is_seen and not _is_dense(example(value)):
                    self._refusals[node] = "its result has gaps between its elements"

    def _take_turns(self) -> dict[Node, int]:
        # Each op first takes its earliest turn. PyTorch's stay in order, as they may have effects.
        turns: dict[Node, int] = {}
        latest_in_pytorch = -1
        for node in self._ops:
            ready = max([-1, *(turns.get(producer(each), -1) for each in self._operands[node])])
            if node in self._refusals:
                own_turn = ready + 1 if is_kilns_turn(ready) else ready
                turns[node] = latest_in_pytorch = max(own_turn, latest_in_pytorch)
            else:
                turns[node] = ready if is_kilns_turn(ready) else ready + 1
        # Kiln's are then put off until their first users, which they may fuse with.
        needed_by: dict[Node, int] = {}
        for node in reversed(self._ops):
            if node not in self._refusals and node in needed_by:
                last = needed_by[node]
                turns[node] = last if is_kilns_turn(last) else last - 1
            for source in map(producer, self._operands[node]):
                needed_by[source] = min(turns[node], needed_by.get(source, turns[node]))
        return turns

    def _log(self) -> None:
        group_count = len(set(filter(is_kilns_turn, self.turns.values())))
        taken = len(self._ops) - len(self._refusals)
        _logger.info("compiling %d of %d ops in %d groups", taken, len(self._ops), group_count)
        left = collections.Counter((op_name(node), why) for node, why in self._refusals.items())
        for (name, why), count in left.items():
            _logger.info("%s (%d) stays in PyTorch: %s", name, count, why)


def is_kilns_turn(turn: int) -> bool:
    return turn % 2 == 0


def _agrees(tensor: torch.Tensor, dtype: str, shape: Sequence[int | str | None]) -> bool:
    """Sizes that vary are left for each run to check."""
    for expected, size in zip(map(expression, tensor.shape), shape, strict=True):
        if expected.is_Integer and isinstance(size, int) and size != expected:
            return False
    return dtype == dtype_name(tensor.dtype)


def _is_dense(tensor: torch.Tensor) -> bool:
    return dense_order(tensor) is not None and expression(tensor.storage_offset()) == 0
