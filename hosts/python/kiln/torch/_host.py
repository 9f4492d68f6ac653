"""Writes the FX graph that PyTorch runs: the ops that stay with it, and a call for each group."""

import functools
import logging
from collections.abc import Callable, Collection
from typing import Any

import sympy
import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from kiln.torch._builder import Source, number_dtype
from kiln.torch._group import Group
from kiln.torch._nodes import (
    MEASURES,
    dense_order,
    dependencies,
    example,
    expression,
    is_item,
    op_name,
    producer,
)
from kiln.torch._partition import Partition, is_kilns_turn

# AOTAutograd's calling convention. The function empties the list of its arguments, so that each is
# freed after its last use.
BoxedFunction = Callable[[list[Any]], Any]

_logger = logging.getLogger("kiln")

# Takes a shape, strides and a type, in a third of the time of torch.empty_strided.
_empty_strided = torch._C._dynamo.guards._empty_strided_cpu


def compiled_function(module: GraphModule, frozen: Collection[Node], flags: str) -> BoxedFunction:
    """The inputs in `frozen` become constants."""
    for node in module.graph.nodes:
        if _writes_in_place(node):  # Groups change the order of ops, so they need a pure graph.
            _logger.info("a graph stays in PyTorch, as %s writes in place", op_name(node))
            return eager_function(module)
    return _boxed(module, _HostGraph(module, frozen, flags).write())


def eager_function(module: GraphModule) -> BoxedFunction:
    """Leaves every op to PyTorch."""
    graph = Graph()
    graph.output(graph.graph_copy(module.graph, {}))
    return _boxed(module, graph)


def _boxed(module: GraphModule, graph: Graph) -> BoxedFunction:
    graph.set_codegen(torch.fx.graph._BoxedCodeGen())
    call = functools.partial(GraphModule(module, graph).forward)
    call._boxed_call = True  # type: ignore[attr-defined]
    return call


class _HostGraph:
    def __init__(self, module: GraphModule, frozen: Collection[Node], flags: str) -> None:
        self._module, self._frozen, self._flags = module, frozen, flags
        self._partition = Partition(module)
        self._graph = Graph()
        self._values: dict[Node, Any] = {}  # What stands for each of the module's nodes.
        self._sizes: dict[sympy.Expr, Node] = {}

    def write(self) -> Graph:
        for node in self._module.graph.find_nodes(op="placeholder"):
            self._values[node] = self._graph.placeholder(node.name)
        turns = self._partition.turns
        for turn in sorted(set(turns.values())):
            nodes = [node for node in turns if turns[node] == turn]
            if is_kilns_turn(turn):
                self._call_group(nodes)
            else:
                for node in nodes:
                    self._value(node)
        self._graph.node_copy(self._module.graph.output_node(), self._value)
        return self._graph

    def _value(self, node: Node) -> Any:
        """Whatever is no result of a group is copied when it is first needed."""
        for each in dependencies(node, through=self._is_yet_to_copy):
            self._values[each] = self._graph.node_copy(each, self._known_value)
        return self._known_value(node)

    def _is_yet_to_copy(self, node: Node) -> bool:
        # A size is worked out from the inputs, so that the tensor which has it need not exist.
        is_size = node.target in MEASURES and node in self._partition.formulas
        return node not in self._values and not is_size

    def _known_value(self, node: Node) -> Any:
        return self._values[node] if node in self._values else self._size(node)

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
            return self._graph.call_function(_empty_strided, (shape, (1, 1), torch.bool))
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
        return self._graph.call_function(_empty_strided, (*layout, tensor.dtype))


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
    typical = {name: size.xreplace(values) for size, name in named_sizes.items()}
    known = [f"{name}:{size}" for name, size in typical.items() if size.is_Integer and size > 0]
    return f"--typical_sizes={','.join(known)}"
