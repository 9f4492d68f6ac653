"""Small ONNX graphs whose shapes are written in letters, so that one graph serves many sizes."""

import functools
import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Sizes = Mapping[str, int]
Extent = int | str  # A number, a letter, or a product such as "4*C".
Shape = tuple[int, ...]

# Batches, lengths and the sides of images. Other letters are channels, which a model fixes.
MAY_VARY = re.compile("[BHNTW]")


def value_of(extent: Extent, sizes: Sizes) -> int:
    return math.prod(sizes.get(factor) or int(factor) for factor in str(extent).split("*"))


def may_vary(extent: Extent) -> bool:
    return MAY_VARY.search(str(extent)) is not None


@dataclass(frozen=True)
class Operand:
    shape: tuple[Extent, ...]
    draw: Callable[[np.random.Generator, Shape, Sizes], Array]
    is_constant: bool = False
    holds_sizes: bool = False  # It is a constant unless the sizes are symbolic.


def normal(*shape: Extent, scale: float = 1, dtype: DTypeLike = np.float32) -> Operand:
    return Operand(shape, lambda random, shape, _: random.normal(0, scale, shape).astype(dtype))


def uniform(*shape: Extent, low: float, high: float) -> Operand:
    return Operand(
        shape, lambda random, shape, _: np.asarray(random.uniform(low, high, shape), "f")
    )


def integers(*shape: Extent, below: Extent, low: int = 0, dtype: DTypeLike = np.int64) -> Operand:
    def draw(random: np.random.Generator, shape: Shape, sizes: Sizes) -> Array:
        return np.asarray(random.integers(low, value_of(below, sizes), shape), dtype)

    return Operand(shape, draw)


def permutation(*shape: Extent, axis: int = -1) -> Operand:
    """Indices that take each position along the axis once."""
    return Operand(shape, lambda random, shape, _: random.random(shape).argsort(axis))


def boxes(*shape: Extent, extent: float, sides: tuple[float, float]) -> Operand:
    """Two corners of each box, along a further axis."""

    def draw(random: np.random.Generator, shape: Shape, _: Sizes) -> Array:
        corners = random.uniform(0, extent, (*shape[:-1], 2))
        far_corners = corners + random.uniform(*sides, corners.shape)
        return np.concatenate([corners, far_corners], -1, dtype=np.float32)

    return Operand((*shape, 4), draw)


def given(value: Any, dtype: DTypeLike | None = None) -> Operand:
    """An input with this value. Python's floats are f32."""
    array = np.asarray(value, dtype)
    if dtype is None and array.dtype == np.float64:
        array = array.astype(np.float32)
    return Operand(array.shape, lambda *_: array)


def extents(*values: Extent, is_scalar: bool = False) -> Operand:
    def draw(_: np.random.Generator, shape: Shape, sizes: Sizes) -> Array:
        return np.reshape([value_of(value, sizes) for value in values], shape)

    shape = () if is_scalar else (len(values),)
    return Operand(shape, draw, not any(map(may_vary, values)), holds_sizes=True)


def constant(operand: Operand) -> Operand:
    return replace(operand, is_constant=True)


def weights(*shape: Extent) -> Operand:
    return constant(normal(*shape, scale=0.2))


@functools.lru_cache(maxsize=64)
def drawn(operand: Operand, seed: int, letters: tuple[tuple[str, int], ...]) -> Array:
    """Many cases share an operand, and drawing it takes longer than timing them."""
    sizes = dict(letters)
    shape = tuple(value_of(extent, sizes) for extent in operand.shape)
    return operand.draw(np.random.default_rng(seed), shape, sizes)


@dataclass(frozen=True)
class Graph:
    """Nodes in ONNX's text syntax, from the operands x0, x1... to the results y0, y1..."""

    title: str
    nodes: str
    operands: tuple[Any, ...]  # An Operand, the value of a constant, or None for an omitted input.
    opset: int = 21
    tolerance: float = 1e-3  # A share of the largest magnitude of a result.

    def parse(self) -> onnx.ModelProto:
        ml_opset = 5 if "TreeEnsemble<" in self.nodes else 3  # It retires the older ensembles.
        others = f'"com.microsoft": 1, "ai.onnx.ml": {ml_opset}'
        header = f'<ir_version: 10, opset_import: ["": {self.opset}, {others}]>'
        return onnx.parser.parse_model(f"{header} sweep () => () {{ {self.nodes} }}")

    def ops(self) -> set[str]:
        return {f"{node.domain}.{node.op_type}".lstrip(".") for node in self.parse().graph.node}

    def build(self, sizes: Sizes, is_symbolic: bool) -> tuple[onnx.ModelProto, dict[str, Array]]:
        """The model, and its inputs."""
        model, feed = self.parse(), {}
        results = sorted(set(re.findall(r"\by\d\b", self.nodes)))
        model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, results))
        for position, value in enumerate(self.operands):
            if value is None:
                continue
            name = f"x{position}"
            operand = value if isinstance(value, Operand) else constant(given(value))
            array = drawn(operand, position, tuple(sizes.items()))
            if operand.is_constant or (operand.holds_sizes and not is_symbolic):
                model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
                continue
            declared = [
                extent if is_symbolic and may_vary(extent) else size
                for extent, size in zip(operand.shape, array.shape, strict=True)
            ]
            dtype = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
            model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, declared))
            feed[name] = array
        return model, feed


def describe(operand: Operand) -> str:
    shape = ",".join(map(str, operand.shape))
    return f"[{shape}]"


def node(call: str, *operands: Any, results: int = 1, note: str = "", **options: Any) -> Graph:
    """A graph of one node. `call` is the op with its attributes, such as "Softmax<axis=0>"."""
    inputs = ", ".join('""' if value is None else f"x{i}" for i, value in enumerate(operands))
    outputs = ", ".join(f"y{i}" for i in range(results))
    shapes = [describe(value) for value in operands if isinstance(value, Operand)]
    title = " ".join(filter(None, [call, *shapes[:2], note]))
    return Graph(title, f"{outputs} = {call}({inputs})", operands, **options)


def each(calls: str, *operands: Any, **options: Any) -> list[Graph]:
    """A node for each call in a list that spaces separate."""
    return [node(call, *operands, **options) for call in calls.split()]
