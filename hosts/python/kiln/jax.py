"""`jit`, which runs a JAX function in Kiln. JAX exports it as StableHLO for each signature."""

import functools
import inspect
import types
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import jax  # type: ignore[import-not-found]
import numpy as np

# JAX has no public form of these.
from jax._src.config import trace_context  # type: ignore[import-not-found]
from jax._src.core import trace_state_clean  # type: ignore[import-not-found]
from jax._src.util import register_cache  # type: ignore[import-not-found]
from jaxlib._jax import ArrayImpl  # type: ignore[import-not-found]

from kiln._jax_program import Program, Runner
from kiln._session import Session

__all__ = ["jit"]

# With symbolic sizes, each length is a signature, though all of them share one program.
_MAX_SIGNATURES = 4096
_TRACER = object()  # Stands for any tracer in a signature.

_flatten = jax.tree_util.default_registry.flatten


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
    keep_unused: bool = False,
    inline: bool = False,
    polymorphic_shapes: Sequence[Any] | Mapping[str, Any] | None = None,
    threads: int | None = None,
    flags: str | None = None,
) -> Any:
    """Compiles a function for the CPU, and is used as `jax.jit` is.

    Args:
        fun: The function. Without it, this gives a decorator.
        static_argnums: The positions of arguments that are constants. A new value compiles again.
        static_argnames: Likewise, by their names.
        donate_argnums: Accepted as in JAX. Kiln leaves every argument as it is.
        donate_argnames: Likewise.
        keep_unused: Accepted as in JAX. It changes no result.
        inline: Likewise.
        polymorphic_shapes: Sizes that stay symbolic, such as "batch, ...". It has an entry for
            each positional argument, or for parameters by name. An entry is a specification for
            `jax.export.symbolic_shape`, None, or a prefix of the argument's pytree with those.
        threads: The most threads in one call. The default is all that the process may use.
        flags: Kiln's flags.
    """
    numbers, names = _as_list(static_argnums), _as_list(static_argnames)

    def decorate(function: Callable[..., Any]) -> Jitted:
        in_jax = jax.jit(function, static_argnums=numbers or None, static_argnames=names or None)
        parameters = _parameters(function)
        static = dict.fromkeys(numbers + names)
        shapes = _shapes_by_argument(polymorphic_shapes or (), parameters)
        jitted = Jitted(
            in_jax,
            _by_position_and_name(static, parameters).keys(),
            _by_position_and_name(shapes, parameters),
            functools.partial(Session, threads=threads, flags=flags),
        )
        functools.update_wrapper(jitted, function, updated=())
        return jitted

    return decorate if fun is None else decorate(fun)


def _as_list(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if np.isscalar(items) else list(items)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function).parameters.values())
    except ValueError:  # It is written in C.
        return []


def _shapes_by_argument(shapes: Any, parameters: list[inspect.Parameter]) -> dict[Any, Any]:
    if isinstance(shapes, str):
        raise TypeError(f"polymorphic_shapes needs an entry for each argument: [{shapes!r}]")
    if not isinstance(shapes, Mapping):
        return dict(enumerate(shapes))
    unknown = shapes.keys() - {parameter.name for parameter in parameters}
    if unknown and not any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters):
        raise ValueError(f"polymorphic_shapes names {unknown}, which the function does not take")
    return dict(shapes)


def _by_position_and_name(
    entries: dict[Any, Any], parameters: list[inspect.Parameter]
) -> dict[Any, Any]:
    """Files each entry under both keys, as a caller may pass an argument either way."""
    both = dict(entries)
    for position, parameter in enumerate(parameters):
        name = parameter.name
        is_positional = parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        if is_positional and (position in entries or name in entries):
            both[position] = both[name] = entries.get(position, entries.get(name))
    return both


class Jitted:
    """A function, and the programs that have been compiled for it."""

    def __init__(
        self,
        in_jax: Any,
        static: Iterable[int | str],
        shapes: dict[int | str, Any],
        load: Callable[[bytes], Session],
    ) -> None:
        self._in_jax = in_jax  # The function under `jax.jit`, which does all tracing.
        self._static = frozenset(static)
        self._shapes = shapes
        self._load = load
        self._runners: dict[Hashable, Runner] = {}  # By signature.
        self._programs: dict[Hashable, Program] = {}
        register_cache(self, "kiln.jax.jit")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        constants: tuple[Any, ...] = ()
        dynamic = (args, kwargs)
        if self._static:
            constants, dynamic = self._take_constants(args, kwargs)
        leaves, tree = _flatten(dynamic)
        # This is the hot path, so a JAX array is described without a call.
        described = [
            (x.aval, x._committed and x.sharding) if type(x) is ArrayImpl else _describe(x)
            for x in leaves
        ]
        signature = (tree, constants, trace_context(), *described)
        run = self._runners.get(signature)
        if run is None:
            if _TRACER in described or not trace_state_clean() or jax.config.jax_disable_jit:
                return self._in_jax(*args, **kwargs)
            if len(self._runners) >= _MAX_SIGNATURES:
                self._runners.clear()
            run = self._runners[signature] = self._program(dynamic, constants).runner(leaves)
        return run(leaves)

    def sessions(self) -> list[Session]:
        """One for each program so far, for its `stats` and `explain`."""
        return [program.session for program in self._programs.values()]

    def clear_cache(self) -> None:
        self._in_jax.clear_cache()
        self.cache_clear()

    def cache_clear(self) -> None:
        """Drops the programs. `jax.clear_caches` calls it by this name."""
        self._runners.clear()
        self._programs.clear()

    def _take_constants(
        self, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], tuple[tuple[Any, ...], dict[str, Any]]]:
        """Gives the static arguments, and the others with None in the places of those."""
        static = self._static
        chosen: dict[Any, Any] = {
            i: value for i, value in enumerate(args) if i in static or i - len(args) in static
        }
        chosen.update(sorted((name, kwargs[name]) for name in kwargs.keys() & static))
        constants = tuple((key, type(value), value) for key, value in chosen.items())
        try:
            hash(constants)
        except TypeError as error:
            raise ValueError(f"static arguments must be hashable: {error}") from None
        return constants, (
            tuple(None if i in chosen else value for i, value in enumerate(args)),
            {name: value for name, value in kwargs.items() if name not in chosen},
        )

    def _program(self, dynamic: Any, constants: tuple[Any, ...]) -> Program:
        leaves, tree = _flatten(dynamic)
        scope = jax.export.SymbolicScope()
        specs = [
            _specify(leaf, shape, scope)
            for leaf, shape in zip(leaves, self._shape_of_each_leaf(dynamic), strict=True)
        ]
        # Symbolic sizes of two scopes cannot be compared, but their names can.
        described = [(str(spec.shape), spec.dtype, spec.weak_type) for spec in specs]
        key = (tree, constants, trace_context(), *described)
        program = self._programs.get(key)
        if program is None:
            flat = functools.partial(self._call_with_leaves, tree, constants)
            program = self._programs[key] = Program(flat, specs, self._load)
        return program

    def _shape_of_each_leaf(self, dynamic: Any) -> list[str | None]:
        args, kwargs = dynamic
        prefix = (
            tuple(self._shapes.get(i) for i in range(len(args))),
            {name: self._shapes.get(name) for name in kwargs},
        )
        shapes, tree = jax.tree.flatten(prefix, is_leaf=lambda shape: shape is None)
        parts = zip(shapes, tree.flatten_up_to(dynamic), strict=True)
        return [shape for shape, part in parts for _ in jax.tree.leaves(part)]

    def _call_with_leaves(self, tree: Any, constants: Any, *leaves: Any) -> Any:
        args, kwargs = tree.unflatten(leaves)
        args = list(args)
        for key, _, value in constants:
            (args if isinstance(key, int) else kwargs)[key] = value
        return self._in_jax(*args, **kwargs)


def _describe(leaf: Any) -> Hashable:
    """The part of a signature for a leaf that is not a plain JAX array."""
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype
    if isinstance(leaf, jax.core.Tracer):
        return _TRACER
    return jax.typeof(leaf), getattr(leaf, "committed", False) and leaf.sharding


def _specify(leaf: Any, shape: str | None, scope: Any) -> Any:
    if isinstance(leaf, jax.Ref):
        raise NotImplementedError("Kiln cannot take a jax.Ref; pass its value, and return the next")
    given = jax.typeof(leaf)
    sizes = given.shape
    if shape is not None:
        sizes = jax.export.symbolic_shape(shape, like=sizes, scope=scope)
    return jax.ShapeDtypeStruct(sizes, given.dtype, weak_type=given.weak_type)
