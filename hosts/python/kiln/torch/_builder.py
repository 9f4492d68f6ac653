"""Describes some nodes of an FX graph as a graph for Kiln's builder."""

import itertools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from kiln import _native
from kiln.torch._nodes import (
    DTYPE_NUMBERS,
    SYMBOLIC_NUMBERS,
    Unsupported,
    dense_order,
    dependencies,
    dtype_name,
    example,
    expression,
    is_item,
    op_name,
    producer,
)

ONNX_OPSET = 23
HALVES = (torch.float16, torch.bfloat16)

# PyTorch wraps a float that is out of range for one of these, where Kiln's cast would saturate.
_WRAPPING_DTYPES = (torch.int8, torch.int16, torch.uint8, torch.uint16, torch.uint32)

# A node of the FX graph, or the name of a value that a lowering has made. None omits an input.
Operand: TypeAlias = Node | str | None
Lowerings = Mapping[Any, Callable[..., Any]]


class Source(NamedTuple):
    """Where an input comes from: a tensor or number of the FX graph, or a size to tell Kiln."""

    origin: Node | sympy.Expr
    order: Sequence[int] = ()  # Kiln takes a tensor with its axes in this order.


class Description:
    """A graph as plain data, which is built once for each session."""

    def __init__(self) -> None:
        self.inputs: list[_native.Input] = []
        self.literals: dict[str, tuple[Any, torch.dtype]] = {}
        self.nodes: list[_native.Node] = []
        self.outputs: list[str] = []

    def build(
        self, constants: Mapping[int, torch.Tensor]
    ) -> tuple["_native.Graph", list["_native.PortDescription"]]:
        """Gives the graph and the types of its outputs. `constants` replace inputs, by position."""
        graph = _native.create_graph()
        for position, port in enumerate(self.inputs):
            if position in constants:
                _native.add_constant(graph, port[0], constants[position], DTYPE_NUMBERS)
            else:
                _native.add_input(graph, port)
        with torch.utils._python_dispatch._disable_current_modes():
            for name, (number, dtype) in self.literals.items():
                literal = torch.tensor(number, dtype=dtype, device="cpu")
                _native.add_constant(graph, name, literal, DTYPE_NUMBERS)
        for node in self.nodes:
            _native.add_node(graph, node)
        return graph, [_native.add_output(graph, name) for name in self.outputs]


class Builder:
    """What a lowering builds with. Whatever the lowered nodes use from outside becomes an input.

    Args:
        lowerings: The function that lowers each op.
        views: Nodes that are lowered wherever they are used.
        dimensions: The symbols that are sizes of the FX graph's input tensors.
    """

    def __init__(
        self, lowerings: Lowerings, views: Collection[Node], dimensions: Collection[sympy.Symbol]
    ) -> None:
        self.description = Description()
        self.sources: list[Source] = []  # One for each input.
        self.named_sizes: dict[sympy.Expr, str] = {}  # What each of Kiln's symbols stands for.
        self.node: Node  # The one being lowered.
        self._lowerings, self._views, self._dimensions = lowerings, views, dimensions
        self._values: dict[Node, Any] = {}
        self._numbers = itertools.count()

    # Nodes and values of the FX graph

    def lower(self, node: Node) -> None:
        if node.target not in self._lowerings:
            raise Unsupported("Kiln lacks this op")
        for operand in node.all_input_nodes:
            if isinstance(example(operand), torch.Tensor):
                self._expect_plain(example(operand))
        outer, self.node = getattr(self, "node", node), node
        for tensor in torch.utils._pytree.tree_leaves(self.result):
            self._expect_plain(tensor)
        self._values[node] = self._lowerings[node.target](self, *node.args, **node.kwargs)
        self.node = outer

    @staticmethod
    def _expect_plain(tensor: Any) -> None:
        if not isinstance(tensor, torch.Tensor):
            raise Unsupported("it gives a number")
        if tensor.device.type != "cpu" or tensor.layout != torch.strided or tensor.is_neg():
            raise Unsupported("it has a tensor that is not a plain array in main memory")
        dtype_name(tensor.dtype)

    @property
    def result(self) -> Any:
        """The example of what the node that is being lowered gives."""
        return example(self.node)

    def value(self, operand: Operand) -> Any:
        """An operand's name, or the names of its several results."""
        if not isinstance(operand, Node):
            return operand or ""
        for view in dependencies(operand, through=self._is_view_to_lower):
            if not is_item(view):
                self.lower(view)
        if operand not in self._values:
            is_own_item = is_item(operand) and operand.args[0] in self._values
            self._values[operand] = self._pick(operand) if is_own_item else self._take(operand)
        return self._values[operand]

    def _is_view_to_lower(self, node: Node) -> bool:
        return producer(node) in self._views and producer(node) not in self._values

    def _pick(self, item: Node) -> Any:
        results, position = self._values[item.args[0]], item.args[1]
        if position >= len(results):
            raise Unsupported(f"Kiln lacks its result number {position}")
        return results[position]

    def _take(self, node: Node) -> str:
        tensor = example(node)
        if isinstance(tensor, SYMBOLIC_NUMBERS):
            return self._input(Source(node), number_dtype(tensor), [])
        order = dense_order(tensor) or range(tensor.ndim)
        shape = [tensor.shape[axis] for axis in order]
        sizes = [self.size(size) for size in shape]
        value = self._input(Source(node, order), tensor.dtype, [expression(size) for size in shape])
        # An input binds only the sizes that are single symbols. This tells Kiln the others.
        value = self.reshape(value, sizes)
        return self.op("transpose", value, axes=[order.index(axis) for axis in range(tensor.ndim)])

    def _input(self, source: Source, dtype: torch.dtype, shape: list[sympy.Expr]) -> str:
        name = self._new_name()
        extents = tuple(int(size) if size.is_Integer else -1 for size in shape)
        names = tuple(self.named_sizes.get(size, "") for size in shape)
        self.sources.append(source)
        self.description.inputs.append((name, DTYPE_NUMBERS[dtype], extents, names))
        return name

    def finish(self, outputs: Iterable[tuple[Node, Sequence[int]]]) -> Description:
        """Each output is given with its axes in an order."""
        for node, order in outputs:
            self.description.outputs.append(self.op("transpose", node, axes=order))
        # An empty tensor binds each symbol that is no size of an input.
        bound = {name for *_, names in self.description.inputs for name in names}
        for size, name in self.named_sizes.items():
            if name not in bound:
                self._input(Source(size), torch.bool, [sympy.Integer(0), size])
        return self.description

    def inline(self, module: GraphModule, arguments: Iterable[str]) -> list[str]:
        """Lowers a whole subgraph, and gives the names of its results."""
        placeholders = module.graph.find_nodes(op="placeholder")
        self._values.update(zip(placeholders, arguments, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr" and isinstance(example(node), torch.Tensor):
                raise Unsupported("its subgraph holds a tensor")
            if node.op != "call_function" or isinstance(example(node), SYMBOLIC_NUMBERS):
                continue
            if is_item(node):
                self._values.pop(node, None)  # A loop's condition is lowered twice.
            else:
                self.lower(node)
        results = torch.utils._pytree.tree_leaves(module.graph.output_node().args)
        if not all(isinstance(example(result), torch.Tensor) for result in results):
            raise Unsupported("its subgraph gives a number")
        return [self.value(result) for result in results]

    def region(self, input_count: int, fill: Callable[[list[str]], list[str]]) -> "_native.Region":
        """`fill` takes the names of the region's inputs, and gives those of its outputs."""
        inputs = [self._new_name() for _ in range(input_count)]
        outer, self.description.nodes = self.description.nodes, []
        source_count = len(self.sources)
        outputs = fill(inputs)
        if len(self.sources) > source_count:
            raise Unsupported("its subgraph computes a number")
        nodes, self.description.nodes = self.description.nodes, outer
        return tuple(inputs), tuple(nodes), tuple(outputs)

    # Kiln's nodes

    def _new_name(self) -> str:
        return f"v{next(self._numbers)}"

    def ops(
        self,
        op: str,
        count: int,
        *operands: Operand,
        regions: Sequence["_native.Region"] = (),
        **attributes: Any,
    ) -> tuple[str, ...]:
        """Adds a node with `count` results: an ONNX op if it has a capital, or else a primitive."""
        inputs = tuple(self.value(operand) for operand in operands)
        outputs = tuple(self._new_name() for _ in range(count))
        listed = tuple((name, self._attribute(name, value)) for name, value in attributes.items())
        opset = ONNX_OPSET if op[0].isupper() else 0
        name = f"{self.node.name} ({op_name(self.node)})"
        self.description.nodes.append((op, name, opset, inputs, outputs, listed, tuple(regions)))
        return outputs

    def op(self, op: str, *operands: Operand, **attributes: Any) -> str:
        return self.ops(op, 1, *operands, **attributes)[0]

    def _attribute(self, name: str, value: Any) -> tuple[int | float | str, ...]:
        items = value if isinstance(value, list | tuple | range) else [value]
        if name in ("shape", "offsets", "elements"):
            return tuple(self.size(item) for item in items)
        if isinstance(value, torch.dtype):
            return (dtype_name(value),)
        if any(isinstance(item, (Node, *SYMBOLIC_NUMBERS)) for item in items):
            raise Unsupported(f"its {name} can vary")
        if isinstance(value, float) and self.compute_dtype == torch.float64:
            raise Unsupported(f"its {name} would be rounded to f32")
        return tuple(items)

    def reshape(self, operand: Operand, shape: Sequence[Any]) -> str:
        return self.op("reshape", operand, shape=shape)

    def broadcast(self, operand: Node, shape: Sequence[Any], dtype: torch.dtype) -> str:
        """Also adds leading axes."""
        own = example(operand).shape
        ranked = self.reshape(self.cast(operand, dtype), [1] * (len(shape) - len(own)) + [*own])
        return self.op("broadcast", ranked, shape=shape)

    # Sizes

    def size(self, size: Any) -> str:
        """A size in Kiln's text form. Text passes through."""
        if isinstance(size, str | int):
            return str(size)
        size = example(size)
        return self._spell(expression(size), size.node.shape_env)

    def _spell(self, size: sympy.Expr, shapes: ShapeEnv) -> str:
        def parts() -> list[str]:
            return [self._spell(part, shapes) for part in size.args]

        if size.is_Integer:
            return str(size)
        if size.is_Add or size.is_Mul:
            return "(" + ("+" if size.is_Add else "*").join(parts()) + ")"
        if size.is_Pow and size.exp.is_Integer and size.exp > 0:
            return "*".join(parts()[:1] * int(size.exp))
        if isinstance(size, functions.FloorDiv):
            return "floor({}, {})".format(*parts())
        if isinstance(size, functions.Mod | functions.PythonMod):
            return "({0} - {1}*floor({0}, {1}))".format(*parts())
        # A number that bounds a slice may be far greater than Kiln's symbols can be.
        is_bound = isinstance(size, functions.Min | functions.Max) and len(size.args) == 2
        if is_bound and self.is_made_of_dimensions(size):
            return "{}({}, {})".format(type(size).__name__.lower(), *parts())
        # PyTorch computes any other size, and Kiln has a symbol for it. Those are never negative.
        if shapes.bound_sympy(size).lower >= 0:
            return self._symbol(size)
        above, below = (functions.Max(side, 0, evaluate=False) for side in (size, -size))
        return f"({self._symbol(above)} - {self._symbol(below)})"

    def is_made_of_dimensions(self, size: sympy.Expr) -> bool:
        """Whether it follows from the sizes of tensors, as opposed to numbers that may be any."""
        return all(symbol in self._dimensions for symbol in size.free_symbols)

    def _symbol(self, size: sympy.Expr) -> str:
        name = size.name if size.is_Symbol else f"size{len(self.named_sizes)}"
        return self.named_sizes.setdefault(size, name)

    # Element types and numbers

    @property
    def compute_dtype(self) -> torch.dtype:
        """As in PyTorch, arithmetic that gives 16-bit floats is done in f32."""
        dtype = torch.utils._pytree.tree_leaves(self.result)[0].dtype
        return torch.float32 if dtype in HALVES else dtype

    def promote(self, operand: Any) -> Any:
        """A tensor or a number in `compute_dtype`. A name or None passes through."""
        if operand is None or isinstance(operand, str):
            return operand
        return self.cast(operand, self.compute_dtype)

    def promote_rounded(self, operand: Any) -> str:
        """Like `promote`, for ops that first give their operands the type of the result."""
        return self.op("cast", self.cast(operand, self.result.dtype), dtype=self.compute_dtype)

    def narrow(self, value: str, dtype: torch.dtype) -> str:
        """From `compute_dtype` back to the type of a result."""
        return self.op("narrow", value, dtype=dtype) if dtype in HALVES else value

    def cast(self, operand: Any, dtype: torch.dtype) -> str:
        """A tensor or a number as `dtype`."""
        given = example(operand)
        own = given.dtype if isinstance(given, torch.Tensor) else number_dtype(given)
        if not isinstance(operand, Node):
            value = self._new_name()
            self.description.literals[value] = (operand, own)
        elif isinstance(given, torch.SymInt) and self.is_made_of_dimensions(expression(given)):
            value = self.op("sizes", dtype=own, shape=[], elements=[given])
        else:
            value = self.value(operand)
        if own.is_floating_point and dtype in _WRAPPING_DTYPES:
            value = self.op("cast", value, dtype=torch.int64)
        return value if own == dtype else self.op("cast", value, dtype=dtype)


def number_dtype(number: Any) -> torch.dtype:
    if isinstance(number, bool | torch.SymBool):
        return torch.bool
    if isinstance(number, float | torch.SymFloat):
        return torch.float64
    if isinstance(number, torch.SymInt) or (isinstance(number, int) and number.bit_length() < 64):
        return torch.int64
    raise Unsupported(f"Kiln has no type for the number {number}")
