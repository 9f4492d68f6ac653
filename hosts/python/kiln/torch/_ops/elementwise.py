"""Lowers arithmetic, activations and comparisons."""

from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import Unsupported, example
from kiln.torch._ops.lowering import Lowering, filled, lowers, scaled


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


@elementwise("add.Tensor add.Scalar")
def _add(b: Builder, x: str, y: str, alpha: Any = 1) -> str:
    return b.op("or" if b.result.dtype == torch.bool else "add", x, scaled(b, y, alpha))


@elementwise("sub.Tensor sub.Scalar")
def _sub(b: Builder, x: str, y: str, alpha: Any = 1) -> str:
    return b.op("sub", x, scaled(b, y, alpha))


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
    """Except in f16, PyTorch takes a root for the exponents ±0.5, which differs at -0 and -inf."""
    exponent = None if b.result.dtype == torch.float16 else b.node.args[1]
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
def _clamp(b: Builder, x: str, low: Any = None, high: Any = None) -> str:
    if not all(_fits(bound, b.result.dtype) for bound in b.node.args[1:]):
        raise Unsupported("a bound does not fit its type")
    x = x if low is None else b.op("max", x, b.promote(low))
    return x if high is None else b.op("min", x, b.promote(high))


def _fits(bound: Any, dtype: torch.dtype) -> bool:
    """False for an integer that a cast to `dtype` would wrap."""
    if not isinstance(bound, int) or dtype.is_floating_point or dtype == torch.bool:
        return True
    return bool(torch.iinfo(dtype).min <= bound <= torch.iinfo(dtype).max)


@elementwise("hardtanh")
def _hardtanh(b: Builder, x: str, low: Any = -1, high: Any = 1) -> str:
    return _clamp(b, x, low, high)


@elementwise("leaky_relu")
def _leaky_relu(b: Builder, x: str, slope: Any = 0.01) -> str:
    return b.op("select", b.op("less", b.promote(0), x), x, scaled(b, x, slope))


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
    return b.op("IsInf", x) if example(x).dtype.is_floating_point else filled(b, False)


@lowers("ne.Tensor ne.Scalar")
def _differs(b: Builder, x: Node, y: Any) -> str:
    return b.op("not", _comparison("equal")(b, x, y))


@lowers("where.self")
def _where(b: Builder, condition: Node, x: Node, y: Node) -> str:
    return b.op("select", condition, b.cast(x, b.result.dtype), b.cast(y, b.result.dtype))
