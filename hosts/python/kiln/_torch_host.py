"""Writes the FX graph that PyTorch runs: the ops that stay with it, and a call for each group."""

import copy
import functools
import logging
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from kiln._torch_builder import Source, number_dtype
from kiln._torch_group import Group, allocate
from kiln._torch_nodes import MEASURES, dense_order, example, expression, is_item, op_name
from kiln._torch_partition import Partition, producer

_logger = logging.getLogger("kiln")


class HostGraph:
    """The inputs in `frozen` become constants."""

    def __init__(self, module: GraphModule, frozen: Collection[Node], flags: str) -> None:
        self._module, self._frozen, self._flags = module, frozen, flags
        self._graph = Graph()
        self._values: dict[Node, Node] = {}
        self._sizes: dict[sympy.Expr, Node] = {}

    def function(self) -> Callable[[list[Any]], Any]:
        """It empties the list of its arguments, so that each is freed after its last use."""
        writes = [node for node in self._module.graph.nodes if _writes_in_place(node)]
        if writes:  # Groups change the order of ops, so they need a pure graph.
            _logger.info("a graph stays in PyTorch, as %s writes in place", op_name(writes[0]))
        graph = copy.deepcopy(self._module.graph) if writes else self._rewrite()
        graph.set_codegen(torch.fx.graph._BoxedCodeGen())
        call = functools.partial(GraphModule(self._module, graph).forward)
        call._boxed_call = True  # type: ignore[attr-defined]
        return call

    def _rewrite(self) -> Graph:
        self._partition = Partition(self._module)
        for node in self._module.graph.find_nodes(op="placeholder"):
            self._values[node] = self._graph.placeholder(node.name)
        turns = self._partition.turns
        for turn in sorted(set(turns.values())):
            nodes = [node for node in turns if turns[node] == turn]
            if turn % 2 == 0:
                self._call_group(nodes)
            else:
                for node in nodes:
                    self._value(node)
        self._graph.node_copy(self._module.graph.output_node(), self._value)
        return self._graph

    def _value(self, node: Node) -> Any:
        """Whatever is no result of a group is copied when it is first needed."""
        if node not in self._values:
            if node.target in MEASURES and node in self._partition.formulas:
                return self._size(node)
            self._values[node] = self._graph.node_copy(node, self._value)
        return self._values[node]

    def _size(self, size: Any) -> Any:
        formula = size if isinstance(size, sympy.Expr) else expression(size)
        if formula.is_Integer:
            return int(formula)
        if formula in self._sizes:
            return self._sizes[formula]
        if formula.is_Symbol:
            node, axis = self._partition.symbols[formula]
            value = self._value(node)
            result = value if axis is None else self._graph.call_method("size", (value, axis))
        else:
            symbols = sorted(formula.free_symbols, key=str)
            function = sympy.lambdify(symbols, formula, SYMPY_INTERP, PythonPrinter())
            function.__module__ = __name__  # FX needs one.
            result = self._graph.call_function(function, tuple(map(self._size, symbols)))
        self._sizes[formula] = result
        return result

    def _call_group(self, nodes: list[Node]) -> None:
        builder = self._partition.builder()
        results = []
        for node in nodes:
            builder.lower(node)
            results += [node, *filter(is_item, node.users)]
        orders = {
            node: dense_order(example(node)) or range(example(node).ndim)
            for node in results
            if node in self._partition.escaping
        }
        if not orders:
            return
        description = builder.finish(orders.items())
        group = Group(
            description,
            frozen=[i for i, source in enumerate(builder.sources) if self._is_frozen(source)],
            orders=[source.order for source in builder.sources],
            flags=f"{_typical_sizes(builder.named_sizes)} {self._flags}",
        )
        inputs = tuple(map(self._input, builder.sources))
        outputs = tuple(map(self._allocate, orders))
        self._graph.call_function(group.run, (inputs, outputs))
        self._values.update(zip(orders, outputs, strict=True))

    def _is_frozen(self, source: Source) -> bool:
        origin = source.origin
        if origin in self._frozen:
            return all(isinstance(size, int) for size in example(origin).shape)
        return isinstance(origin, Node) and _is_literal(origin)

    def _input(self, source: Source) -> Any:
        origin = source.origin
        if isinstance(origin, sympy.Expr):
            shape = 0, self._size(origin)
            return self._graph.call_function(allocate, (shape, (1, 1), torch.bool))
        value, traced = self._value(origin), example(origin)
        if not isinstance(traced, torch.Tensor):
            options = {"dtype": number_dtype(traced), "device": "cpu"}
            return self._graph.call_function(torch.scalar_tensor, (value,), options)
        if self._partition.is_left(producer(origin)):
            # A few kernels, such as batch norm's in bf16, give another type than was traced.
            return self._graph.call_method("to", (value, traced.dtype))
        return value

    def _allocate(self, node: Node) -> Node:
        """A result has the strides that PyTorch expects, unless those leave gaps."""
        tensor = example(node)
        strides = tensor.stride()
        if dense_order(tensor) is None:
            strides = torch._prims_common.make_contiguous_strides_for(tensor.shape)
        layout = tuple(map(self._size, tensor.shape)), tuple(map(self._size, strides))
        return self._graph.call_function(allocate, (*layout, tensor.dtype))


def _writes_in_place(node: Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _is_literal(node: Node) -> bool:
    """Whether it is the data of a `torch.tensor(...)` in the traced code, which cannot change."""
    lift = torch.ops.aten.lift_fresh_copy.default
    return node.op == "get_attr" and all(user.target is lift for user in node.users)


def _typical_sizes(named_sizes: dict[sympy.Expr, str]) -> str:
    """Tunes the code for the sizes of the call that it is compiled for."""
    if not named_sizes:
        return ""
    values = torch._guards.detect_fake_mode().shape_env.backed_var_to_val
    listed = ",".join(
        f"{name}:{values[size]}" for size, name in named_sizes.items() if values.get(size)
    )
    return f"--typical_sizes={listed}"
