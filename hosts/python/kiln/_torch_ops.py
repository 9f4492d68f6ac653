"""Lowers ATen ops to Kiln's primitives and ONNX ops. PyTorch decomposes the others into these.

A lowering takes a builder and the op's own arguments, in which a tensor is a node of the FX graph.
It gives the name of the result, or of the first few. PyTorch has checked the arguments and worked
out the type and shape of `b.result`. What Kiln's builder refuses needs no check here.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch.fx import Node

from kiln._torch_builder import Builder
from kiln._torch_nodes import Unsupported, example, expression

Lowering = TypeVar("Lowering", bound=Callable[..., Any])

LOWERINGS: dict[Any, Callable[..., Any]] = {}


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """Registers a lowering for some overloads, such as "add.Tensor neg prims::fma"."""

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            library, _, op = name.rpartition("::")
            overload = op if "." in op else f"{op}.default"
            LOWERINGS[operator.attrgetter(f"{library or 'aten'}.{overload}")(torch.ops)] = lowering
        return lowering

    return register


def elementwise(names: str, rounds_operands: bool = False) -> Callable[[Lowering], Lowering]:
    """Like `lowers`, for a function whose operands and result have the builder's compute type.

    Args:
        rounds_operands: Beside a tensor of 16-bit floats, PyTorch rounds a number to 16 bits.
    """

    def register(function: Lowering) -> Lowering:
        @lowers(names)
        def lowering(b: Builder, *operands: Any, **options: Any) -> str:
            promote = b.promote_rounded if rounds_operands else b.promote
            return b.narrow(function(b, *map(promote, operands), **options), b.result.dtype)

        return function

    return register


def _shape(node: Node) -> list[Any]:
    return [*example(node).shape]


def _axis(x: Node, dim: int) -> int:
    """PyTorch lets a scalar have the axis 0 or -1. Kiln's builder then refuses the node."""
    return dim % max(len(_shape(x)), 1)


def _replace(items: Sequence[Any], position: int, item: Any) -> list[Any]:
    return [*items[:position], item, *items[position + 1 :]]


# Arithmetic


def _same_op(op: str) -> Callable[..., str]:
    return lambda b, *operands: b.op(op, *operands)


_NAMED_ALIKE = """abs acos acosh asin asinh atan atan2 atanh ceil cos cosh erf erfc exp expm1 floor
log log1p neg round sin sinh sqrt tan tanh"""

for _name in _NAMED_ALIKE.split():
    elementwise(_name)(_same_op(_name))

for _names, _op in {
    "bitwise_and.Tensor bitwise_and.Scalar logical_and": "and",
    "bitwise_or.Tensor bitwise_or.Scalar logical_or": "or",
    "bitwise_xor.Tensor bitwise_xor.Scalar logical_xor": "xor",
    "bitwise_not logical_not": "not",
    "bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Scalar": "shift_left",
    "bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Scalar": "shift_right",
    "div.Tensor div.Scalar true_divide.Tensor": "div",
    "maximum": "max",
    "minimum": "min",
    "reciprocal": "Reciprocal",
    "relu": "Relu",
    "sigmoid": "logistic",
}.items():
    elementwise(_names)(_same_op(_op))


def _scaled(b: Builder, x: str, factor: Any) -> str:
    return x if factor == 1 else b.op("mul", x, b.promote(factor))


@elementwise("add.Tensor add.Scalar")
def _add(b: Builder, x: str, y: str, alpha: Any = 1) -> str:
    return b.op("or" if b.result.dtype == torch.bool else "add", x, _scaled(b, y, alpha))


@elementwise("sub.Tensor sub.Scalar")
def _sub(b: Builder, x: str, y: str, alpha: Any = 1) -> str:
    return b.op("sub", x, _scaled(b, y, alpha))


@elementwise("mul.Tensor mul.Scalar")
def _mul(b: Builder, x: str, y: str) -> str:
    return b.op("and" if b.result.dtype == torch.bool else "mul", x, y)


@elementwise("prims::fma")
def _multiply_add(b: Builder, x: str, y: str, z: str) -> str:
    return b.op("add", b.op("mul", x, y), z)


def _divisor(b: Builder, y: str) -> str:
    """An integer that is divided by zero is an error in PyTorch, and 0 in Kiln."""
    given = b.node.args[1]
    if not b.result.dtype.is_floating_point and (isinstance(given, Node) or given == 0):
        b.op("assert", b.op("cast", y, dtype=torch.bool), name="integer division by zero")
    return y


def _signs_differ(b: Builder, remainder: str, y: str) -> str:
    """Where rounding a quotient down differs from rounding it towards zero."""
    zero = b.promote(0)
    differ = b.op("xor", b.op("less", remainder, zero), b.op("less", y, zero))
    return b.op("and", differ, b.op("cast", remainder, dtype=torch.bool))


@elementwise("fmod.Tensor fmod.Scalar", rounds_operands=True)
def _fmod(b: Builder, x: str, y: str) -> str:
    return b.op("rem", x, _divisor(b, y))


@elementwise("remainder.Tensor remainder.Scalar", rounds_operands=True)
def _remainder(b: Builder, x: str, y: str) -> str:
    remainder = _fmod(b, x, y)
    return b.op("select", _signs_differ(b, remainder, y), b.op("add", remainder, y), remainder)


@elementwise("div.Tensor_mode div.Scalar_mode floor_divide floor_divide.Scalar")
def _rounded_quotient(b: Builder, x: str, y: str, rounding_mode: str | None = "floor") -> str:
    quotient = b.op("div", x, _divisor(b, y))
    if rounding_mode is None:
        return quotient
    if b.result.dtype.is_floating_point:
        raise Unsupported("it rounds a quotient of floats")
    if rounding_mode == "trunc":
        return quotient
    is_above = _signs_differ(b, b.op("rem", x, y), y)
    return b.op("sub", quotient, b.op("cast", is_above, dtype=b.result.dtype))


@elementwise("rsqrt")
def _rsqrt(b: Builder, x: str) -> str:
    return b.op("Reciprocal", b.op("sqrt", x))


@elementwise("pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar", rounds_operands=True)
def _power(b: Builder, x: str, y: str) -> str:
    """PyTorch takes a root for the exponents 0.5 and -0.5, which differs at -0 and at -inf."""
    exponent = b.node.args[1]
    if exponent == 0.5:
        return b.op("sqrt", x)
    return _rsqrt(b, x) if exponent == -0.5 else b.op("pow", x, y)


@elementwise("trunc")
def _trunc(b: Builder, x: str) -> str:
    return b.op("select", b.op("less", x, b.promote(0)), b.op("ceil", x), b.op("floor", x))


@elementwise("sign")
def _sign(b: Builder, x: str) -> str:
    zero = b.promote(0)
    above, below = b.op("less", zero, x), b.op("less", x, zero)
    return b.op("sub", *(b.op("cast", side, dtype=b.compute_dtype) for side in (above, below)))


@elementwise("clamp clamp.Tensor")
def _clamp(b: Builder, x: str, min: Any = None, max: Any = None) -> str:
    if not b.result.dtype.is_floating_point and b.result.dtype != torch.bool:
        limits = torch.iinfo(b.result.dtype)
        numbers = [bound for bound in b.node.args[1:] if isinstance(bound, int)]
        if not all(limits.min <= number <= limits.max for number in numbers):
            raise Unsupported("a bound does not fit its type")
    x = x if min is None else b.op("max", x, b.promote(min))
    return x if max is None else b.op("min", x, b.promote(max))


@elementwise("hardtanh")
def _hardtanh(b: Builder, x: str, low: Any = -1, high: Any = 1) -> str:
    return _clamp(b, x, low, high)


@elementwise("leaky_relu")
def _leaky_relu(b: Builder, x: str, slope: Any = 0.01) -> str:
    return b.op("select", b.op("less", b.promote(0), x), x, _scaled(b, x, slope))


@elementwise("silu")
def _silu(b: Builder, x: str) -> str:
    return b.op("mul", x, b.op("logistic", x))


@elementwise("gelu")
def _gelu(b: Builder, x: str, approximate: str = "none") -> str:
    return b.op("Gelu", x, approximate=approximate)


# Comparisons


def _comparison(op: str) -> Callable[..., str]:
    def lowering(b: Builder, x: Node, y: Any) -> str:
        dtype = torch.result_type(example(x), example(y))
        return b.op(op, b.cast(x, dtype), b.cast(y, dtype))

    return lowering


for _name, _op in {
    "eq": "equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "Greater",
    "ge": "GreaterOrEqual",
}.items():
    lowers(f"{_name}.Tensor {_name}.Scalar")(_comparison(_op))

lowers("isnan")(_same_op("IsNaN"))


@lowers("isinf")
def _is_infinite(b: Builder, x: Node) -> str:
    return b.op("IsInf", x) if example(x).dtype.is_floating_point else _filled(b, False)


@lowers("ne.Tensor ne.Scalar")
def _differs(b: Builder, x: Node, y: Any) -> str:
    return b.op("not", _comparison("equal")(b, x, y))


@lowers("where.self")
def _where(b: Builder, condition: Node, x: Node, y: Node) -> str:
    return b.op("select", condition, b.cast(x, b.result.dtype), b.cast(y, b.result.dtype))


# New tensors. Their options, such as the type, show in the result.


def _filled(b: Builder, number: Any) -> str:
    return b.op("broadcast", b.cast(number, b.result.dtype), shape=b.result.shape)


@lowers("full full_like")
def _full(b: Builder, _like: Any, number: Any, **_options: Any) -> str:
    return _filled(b, number)


@lowers("scalar_tensor")
def _scalar_tensor(b: Builder, number: Any, **_options: Any) -> str:
    return _filled(b, number)


@lowers("empty.memory_format empty_permuted empty_strided")
def _empty(b: Builder, *_shape: Any, **_options: Any) -> str:
    return _filled(b, 0)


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
    return b.op("transpose", x, axes=[_axis(x, dim) for dim in dims])


@lowers("t transpose.int")
def _transpose(b: Builder, x: Node, first: int = 0, second: int = -1) -> str:
    swap = {_axis(x, first): _axis(x, second), _axis(x, second): _axis(x, first)}
    return b.op("transpose", x, axes=[swap.get(axis, axis) for axis in range(b.result.ndim)])


def _position(b: Builder, x: Node, axis: int, index: Any) -> str:
    """A negative index counts from the end."""
    is_negative = f"min(max(-({b.size(index)}), 0), 1)"
    return f"({b.size(index)} + {b.size(_shape(x)[axis])}*{is_negative})"


def _start(b: Builder, x: Node, axis: int, index: Any) -> str:
    """The start of a slice, which is clamped to the axis."""
    length = _shape(x)[axis]
    if isinstance(index, Node) and not b.is_made_of_dimensions(expression(index)):
        # It may be too great for one of Kiln's symbols.
        index = torch.sym_max(torch.sym_min(example(index), length), -length)
    elif index is None:
        index = 0
    return f"min(max({_position(b, x, axis, index)}, 0), {b.size(length)})"


def _part(b: Builder, x: Node, axis: int, start: str, length: Any, step: Any = 1) -> str:
    shape = _shape(x)
    offsets, strides = (
        _replace([0] * len(shape), axis, start),
        _replace([1] * len(shape), axis, step),
    )
    return b.op("slice", x, offsets=offsets, strides=strides, shape=_replace(shape, axis, length))


@lowers("slice.Tensor")
def _slice(b: Builder, x: Node, dim: int = 0, start: Any = 0, _end: Any = 0, step: Any = 1) -> str:
    axis = _axis(x, dim)
    return _part(b, x, axis, _start(b, x, axis, start), b.result.shape[axis], step)


@lowers("select.int")
def _select(b: Builder, x: Node, dim: int, index: Any) -> str:
    axis = _axis(x, dim)
    return b.reshape(_part(b, x, axis, _position(b, x, axis, index), 1), b.result.shape)


@lowers("split.Tensor split_with_sizes")
def _split(b: Builder, x: Node, _sizes: Any, dim: int = 0) -> list[str]:
    axis = _axis(x, dim)
    sizes = [b.size(part.shape[axis]) for part in b.result]
    return [_part(b, x, axis, "+".join(["0", *sizes[:i]]), size) for i, size in enumerate(sizes)]


@lowers("flip")
def _flip(b: Builder, x: Node, dims: list[int]) -> str:
    shape = _shape(x)
    offsets, strides = ["0"] * len(shape), [1] * len(shape)
    for dim in dims if shape else []:
        offsets[dim], strides[dim] = f"{b.size(shape[dim])} - 1", -1
    return b.op("slice", x, offsets=offsets, strides=strides, shape=shape)


def _vector(b: Builder, sizes: Sequence[Any]) -> str:
    return b.op("sizes", dtype=torch.int64, shape=[len(sizes)], elements=sizes)


@lowers("repeat")
def _repeat(b: Builder, x: Node, counts: list[Any]) -> str:
    ranked = b.reshape(x, [1] * (len(counts) - len(_shape(x))) + _shape(x))
    return b.op("Tile", ranked, _vector(b, counts))


@lowers("cat")
def _cat(b: Builder, parts: list[Node], dim: int = 0) -> str:
    # An empty vector may be joined to a tensor of any rank.
    ranked = [b.cast(x, b.result.dtype) for x in parts if len(_shape(x)) == b.result.ndim]
    return b.op("concat", *ranked, axis=dim % b.result.ndim)


@lowers("constant_pad_nd")
def _pad(b: Builder, x: Node, pads: list[Any], value: Any = 0) -> str:
    pads = [*pads] + [0] * (2 * b.result.ndim - len(pads))  # They start at the last axis.
    ends = _vector(b, pads[-2::-2] + pads[::-2])
    return b.op("Pad", x, ends, b.cast(value, b.result.dtype))


@lowers("slice_scatter")
def _slice_scatter(
    b: Builder, x: Node, part: Node, dim: int = 0, start: Any = 0, _end: Any = 0, step: Any = 1
) -> str:
    axis = _axis(x, dim)
    first, length = _start(b, x, axis, start), b.size(_shape(part)[axis])
    fresh = b.cast(part, b.result.dtype)
    if step != 1:
        steps = b.op(
            "mul", b.op("iota", dtype=torch.int64, shape=[length]), b.cast(step, torch.int64)
        )
        return b.op("scatter", x, fresh, b.op("add", steps, _vector(b, [first])), axis=axis)
    end = f"({first} + {length})"
    after = _part(b, x, axis, end, f"{b.size(_shape(x)[axis])} - {end}")
    return b.op("concat", _part(b, x, axis, "0", first), fresh, after, axis=axis)


# Indexing. Only Python's subscripts may be negative.


@lowers("embedding")
def _embedding(b: Builder, table: Node, indices: Node, *_options_of_the_gradient: Any) -> str:
    return b.op("gather", table, indices, from_start=1)


@lowers("index_select")
def _index_select(b: Builder, x: Node, dim: int, indices: Node) -> str:
    vector = b.reshape(indices, _shape(indices) or [1])
    return b.op("gather", x, vector, axis=_axis(x, dim), from_start=1)


def _coordinates(b: Builder, x: Node, dim: int, indices: Node) -> list[str]:
    """On each axis, the position in `x` that each element of `indices` stands for."""
    shape = _shape(indices)
    if not shape or len(shape) != len(_shape(x)):
        raise Unsupported("its ranks are unusual")
    own = [b.op("iota", dtype=torch.int64, shape=shape, axis=axis) for axis in range(len(shape))]
    return _replace(own, _axis(x, dim), b.cast(indices, torch.int64))


@lowers("gather")
def _gather(b: Builder, x: Node, dim: int, indices: Node, **_options_of_the_gradient: Any) -> str:
    return b.op("gather", x, *_coordinates(b, x, dim, indices), from_start=1)


@lowers("scatter.src scatter.value scatter_add")
def _scatter(b: Builder, x: Node, dim: int, indices: Node, source: Any) -> str:
    coordinates, shape = _coordinates(b, x, dim, indices), _shape(indices)
    updates = b.cast(source, b.result.dtype)
    if isinstance(example(source), torch.Tensor):
        updates = b.op(
            "slice", updates, offsets=[0] * len(shape), strides=[1] * len(shape), shape=shape
        )
    else:
        updates = b.op("broadcast", updates, shape=shape)
    combining = {"combiner": "add"} if b.node.target is torch.ops.aten.scatter_add.default else {}
    return b.op("scatter", x, updates, *coordinates, from_start=1, **combining)


class _Subscripts:
    """Tensors as subscripts. If they are not adjacent, their axes go first, as in NumPy."""

    def __init__(self, b: Builder, x: Node, subscripts: list[Node | None]) -> None:
        given = {axis: each for axis, each in enumerate(subscripts) if each is not None}
        if any(example(each).dtype not in (torch.int32, torch.int64) for each in given.values()):
            raise Unsupported("it indexes by a mask")
        self.axis = min(given) if max(given) - min(given) < len(given) else 0
        others = [axis for axis in range(len(_shape(x))) if axis not in given]
        self.order = [*others[: self.axis], *given, *others[self.axis :]]
        self.data = b.op("transpose", x, axes=self.order)

        shapes = [_shape(each) for each in given.values()]
        rank = max(map(len, shapes))
        columns = zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True)
        joined = [max(sizes, key=lambda size: expression(size) != 1) for sizes in columns]
        self.indices = [b.broadcast(each, joined, torch.int64) for each in given.values()]
        kept = [_shape(x)[axis] for axis in others]
        self.shape = kept[: self.axis] + joined + kept[self.axis :]


@lowers("index.Tensor _unsafe_index.Tensor")
def _index(b: Builder, x: Node, subscripts: list[Node | None]) -> str:
    at = _Subscripts(b, x, subscripts)
    return b.op("gather", at.data, *at.indices, axis=at.axis)


@lowers("index_put")
def _index_put(
    b: Builder, x: Node, subscripts: list[Node | None], values: Node, accumulate: bool = False
) -> str:
    first, *others = subscripts
    is_one_mask = first is not None and not others and example(first).dtype == torch.bool
    if is_one_mask and not _shape(values) and not accumulate:  # x[mask] = number
        mask = b.reshape(first, _shape(first) + [1] * (b.result.ndim - len(_shape(first))))
        return b.op("select", mask, b.cast(values, b.result.dtype), x)
    at = _Subscripts(b, x, subscripts)
    updates = b.broadcast(values, at.shape, b.result.dtype)
    combining = {"combiner": "add"} if accumulate else {}
    written = b.op("scatter", at.data, updates, *at.indices, axis=at.axis, **combining)
    return b.op("transpose", written, axes=[at.order.index(axis) for axis in range(len(at.order))])


# Reductions


def _axes(x: Node, dims: int | list[int] | None) -> list[int]:
    """None or an empty list means all of them."""
    listed = [_axis(x, dim) for dim in ([dims] if isinstance(dims, int) else dims or [])]
    return [axis for axis in range(len(_shape(x))) if axis in listed or not listed]


def _count(b: Builder, x: Node, axes: list[int]) -> str:
    count = "*".join(["1", *(b.size(_shape(x)[axis]) for axis in axes)])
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
        axis = _axis(x, dim or 0)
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
    return b.op("scan", b.cast(x, b.result.dtype), combiner="add", axis=_axis(x, dim))


# Layers


@lowers("_softmax")
def _softmax(b: Builder, x: Node, dim: int, _widens: bool) -> str:
    return b.narrow(b.op("Softmax", b.promote(x), axis=dim), b.result.dtype)


@lowers("_log_softmax")
def _log_softmax(b: Builder, x: Node, dim: int, _widens: bool) -> str:
    return b.narrow(b.op("LogSoftmax", b.promote(x), axis=dim), b.result.dtype)


def _affine(b: Builder, weight: Node | None, bias: Node | None, shape: list[Any]) -> list[str]:
    return [
        b.promote(given) if given else b.op("broadcast", b.promote(default), shape=shape)
        for given, default in ((weight, 1.0), (bias, -0.0))
    ]


@lowers("native_layer_norm")
def _layer_norm(
    b: Builder, x: Node, shape: list[Any], weight: Node | None, bias: Node | None, epsilon: Any
) -> list[str]:
    operands = b.promote(x), *_affine(b, weight, bias, shape)
    values = b.ops("LayerNormalization", 3, *operands, axis=-len(shape), epsilon=epsilon)
    return [b.narrow(value, result.dtype) for value, result in zip(values, b.result, strict=True)]


@lowers("native_group_norm")
def _group_norm(b: Builder, x: Node, weight: Node | None, bias: Node | None, *sizes: Any) -> Any:
    _batch, channels, _area, groups, epsilon = sizes
    operands = b.promote(x), *_affine(b, weight, bias, [channels])
    y = b.op("GroupNormalization", *operands, num_groups=groups, epsilon=epsilon)
    return [b.narrow(y, b.result[0].dtype)]


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(b: Builder, x: Node, weight: Node | None, bias: Node | None, *rest: Any) -> Any:
    mean, variance, _momentum, epsilon = rest
    affine = _affine(b, weight, bias, _shape(mean))
    operands = b.promote(x), *affine, b.promote(mean), b.promote(variance)
    return [b.narrow(b.op("BatchNormalization", *operands, epsilon=epsilon), b.result[0].dtype)]


@lowers("mm bmm")
def _product(b: Builder, x: Node, y: Node) -> str:
    return b.op("dot", x, y, dtype=b.result.dtype)


@lowers("addmm")
def _addmm(b: Builder, bias: Node, x: Node, y: Node, beta: Any = 1, alpha: Any = 1) -> str:
    if alpha == 0:
        raise Unsupported("its product has the factor 0")
    total = _scaled(b, b.op("cast", _product(b, x, y), dtype=b.compute_dtype), alpha)
    if beta != 0:  # Otherwise the bias is not read, and may hold NaN.
        total = b.op("add", total, _scaled(b, b.promote(bias), beta))
    return b.narrow(total, b.result.dtype)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    b: Builder,
    query: Node,
    key: Node,
    value: Node,
    _dropout: float = 0.0,  # PyTorch picks this op only without dropout.
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: Any = None,
) -> list[str]:
    if scale == 0:
        raise Unsupported("its scale is 0")
    mask = None
    if attn_mask is not None:  # ONNX would pad a last axis of size 1, which PyTorch repeats.
        shape = [*_shape(attn_mask)[:-1], _shape(key)[2]]
        mask = b.broadcast(attn_mask, shape, b.compute_dtype)
    operands = *map(b.promote, (query, key, value)), mask
    scaling = {} if scale is None else {"scale": scale}
    attended = b.op("Attention", *operands, is_causal=int(is_causal), **scaling)
    return [b.narrow(attended, b.result[0].dtype)]


@lowers("mkldnn_rnn_layer")
def _lstm(b: Builder, x: Node, *arguments: Any) -> list[str]:
    """One direction of one layer of nn.LSTM, on [steps, batch, features]."""
    weights, recurrent_weights, bias, recurrent_bias, hidden, cell, is_reversed = arguments[:7]
    _batch_sizes, _mode, width, _layer_count, has_biases, *_ = arguments[7:]

    def reorder(gates: Node) -> str:
        """PyTorch's order is input, forget, cell, output. ONNX's is input, output, forget, cell."""
        parts = [_part(b, gates, 0, str(gate * width), width) for gate in (0, 3, 1, 2)]
        return b.reshape(b.op("concat", *parts), [1, *_shape(gates)])

    biases = b.op("concat", reorder(bias), reorder(recurrent_bias), axis=1) if has_biases else None
    states = [b.reshape(state, [1, _shape(x)[1], width]) for state in (hidden, cell)]
    operands = x, reorder(weights), reorder(recurrent_weights), biases, None, *states
    direction = "reverse" if is_reversed else "forward"
    values = b.ops("LSTM", 3, *operands, hidden_size=width, direction=direction)
    return [b.reshape(value, result.shape) for value, result in zip(values, b.result, strict=False)]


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


def _pool(
    b: Builder, op: str, rank: int, x: Node, size: Any, stride: Any, padding: Any, **options: Any
) -> str:
    is_batched = len(_shape(x)) == rank + 2
    pooled = b.op(
        op,
        x if is_batched else b.reshape(x, [1, *_shape(x)]),
        kernel_shape=_for_each_axis(size, rank),
        strides=_for_each_axis(stride or size, rank),
        pads=_for_each_axis(padding, rank) * 2,
        **options,
    )
    return b.reshape(pooled, torch.utils._pytree.tree_leaves(b.result)[0].shape)


def _max_pool(rank: int) -> Callable[..., list[str]]:
    def lowering(
        b: Builder,
        x: Node,
        size: Any,
        stride: Any = (),
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: bool = False,
    ) -> list[str]:
        options = {"dilations": _for_each_axis(dilation, rank), "ceil_mode": ceil_mode}
        return [_pool(b, "MaxPool", rank, x, size, stride, padding, **options)]

    return lowering


def _average_pool(rank: int) -> Callable[..., str]:
    def lowering(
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
        return _pool(b, "AveragePool", rank, x, size, stride, padding, **options)

    return lowering


for _rank in (2, 3):
    lowers(f"max_pool{_rank}d_with_indices")(_max_pool(_rank))
    lowers(f"avg_pool{_rank}d")(_average_pool(_rank))


# Control flow


def _subgraph(node: Node) -> torch.fx.GraphModule:
    return getattr(node.graph.owning_module, node.target)


def _arguments(b: Builder, operands: Sequence[Any]) -> list[str]:
    """A subgraph also takes the symbols in its sizes."""
    return [
        b.value(each) if isinstance(example(each), torch.Tensor) else b.cast(each, torch.int64)
        for each in operands
    ]


def _cond(b: Builder, condition: Any, if_true: Node, if_false: Node, operands: list[Any]) -> Any:
    arguments = _arguments(b, operands)

    def branch(node: Node) -> Any:
        return b.region(0, lambda _: b.inline(_subgraph(node), arguments))

    regions = [branch(if_true), branch(if_false)]
    return b.ops("if", len(b.result), b.cast(condition, torch.bool), regions=regions)


def _while_loop(b: Builder, test: Node, body: Node, carried: list[Any], others: list[Any]) -> Any:
    initial, captured = _arguments(b, carried), _arguments(b, others)

    def iterate(current: list[str]) -> list[str]:
        following = b.inline(_subgraph(body), current + captured)
        return b.inline(_subgraph(test), following + captured) + following

    (enters,) = b.inline(_subgraph(test), initial + captured)
    return b.ops("while", len(initial), enters, *initial, regions=[b.region(len(initial), iterate)])


LOWERINGS[torch.ops.higher_order.cond] = _cond
LOWERINGS[torch.ops.higher_order.while_loop] = _while_loop
