"""`jit`, which runs a JAX function in Kiln. JAX exports it as StableHLO for each signature."""

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import jax  # type: ignore[import-not-found]
import numpy as np

# JAX has no public form of these, or none as quick: its `device_put` outlasts a small function.
from jax._src.config import trace_context  # type: ignore[import-not-found]
from jax._src.core import trace_state_clean  # type: ignore[import-not-found]
from jaxlib._jax import ArrayImpl, batched_device_put  # type: ignore[import-not-found]

from kiln._session import Session

__all__ = ["jit"]

# With symbolic sizes, each length is a signature, though all of them share one program.
_MAX_SIGNATURES = 4096
_TRACED = object()  # Stands for the type of a tracer.

_flatten = jax.tree_util.default_registry.flatten


def jit(
    fun: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Sequence[int] | None = None,
    static_argnames: str | Iterable[str] | None = None,
    donate_argnums: int | Sequence[int] | None = None,
    donate_argnames: str | Iterable[str] | None = None,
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
        polymorphic_shapes: Sizes that stay symbolic, such as "batch, ...". It has an entry for
            each positional argument, or for parameters by name. An entry is a specification for
            `jax.export.symbolic_shape`, None, or a prefix of the argument's pytree with those.
        threads: The most threads in one call. The default is all that the process may use.
        flags: Kiln's flags.
    """

    def decorate(function: Callable[..., Any]) -> Jitted:
        parameters = _positional_parameters(function)
        static = _as_set(static_argnums, int) | _as_set(static_argnames, str)
        shapes = polymorphic_shapes or ()
        if isinstance(shapes, str):
            raise TypeError(f"polymorphic_shapes needs an entry for each argument: [{shapes!r}]")
        by_argument = dict(shapes) if isinstance(shapes, Mapping) else dict(enumerate(shapes))
        return Jitted(
            function,
            _by_position_and_name(dict.fromkeys(static), parameters).keys(),
            _by_position_and_name(by_argument, parameters),
            functools.partial(Session, threads=threads, flags=flags),
        )

    return decorate if fun is None else decorate(fun)


def _as_set(items: Any, item_type: type) -> set[Any]:
    return {items} if isinstance(items, item_type) else set(items or ())


def _positional_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # It is written in C.
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _by_position_and_name(entries: dict[Any, Any], parameters: list[str]) -> dict[Any, Any]:
    """A caller may pass an argument either way."""
    both = dict(entries)
    for position, name in enumerate(parameters):
        if position in entries or name in entries:
            both[position] = both[name] = entries.get(position, entries.get(name))
    return both


class Jitted:
    """A function, and the programs that have been compiled for it."""

    def __init__(
        self,
        function: Callable[..., Any],
        static: Iterable[int | str],
        shapes: dict[int | str, Any],
        load: Callable[[bytes], Session],
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._static = frozenset(static)
        self._shapes = shapes
        self._load = load
        self._by_signature: dict[Hashable, _Program] = {}
        self._programs: dict[Hashable, _Program] = {}

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        constants: tuple[Any, ...] = ()
        dynamic = (args, kwargs)
        if self._static:
            constants, dynamic = self._take_constants(args, kwargs)
        leaves, tree = _flatten(dynamic)
        types = tuple([x.aval if type(x) is ArrayImpl else _type_of(x) for x in leaves])
        signature = (tree, types, constants, trace_context())
        program = self._by_signature.get(signature)
        if program is None:
            if _TRACED in types or not trace_state_clean():
                return self._function(*args, **kwargs)  # It becomes a part of what JAX is tracing.
            program = self._prepare(signature, dynamic)
        return program.run(leaves)

    def sessions(self) -> list[Session]:
        """One for each program so far, for its `stats` and `explain`."""
        return [program.session for program in self._programs.values()]

    def clear_cache(self) -> None:
        self._by_signature.clear()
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

    def _prepare(self, signature: Any, dynamic: Any) -> "_Program":
        tree, _, constants, context = signature
        leaves, _ = _flatten(dynamic)
        types = [jax.typeof(leaf) for leaf in leaves]
        scope = jax.export.SymbolicScope()
        specs = [
            jax.ShapeDtypeStruct(
                jax.export.symbolic_shape(shape, like=each.shape, scope=scope)
                if shape is not None
                else each.shape,
                each.dtype,
                weak_type=each.weak_type,
            )
            for each, shape in zip(types, self._shape_of_each_leaf(dynamic), strict=True)
        ]
        # Symbolic sizes of two scopes cannot be compared, but their names can.
        described = tuple((str(spec.shape), spec.dtype, spec.weak_type) for spec in specs)
        key = (tree, described, constants, context)
        program = self._programs.get(key)
        if program is None:
            flat = functools.partial(self._call_with_leaves, tree, constants)
            program = self._programs[key] = _Program(flat, specs, self._load)
        if len(self._by_signature) >= _MAX_SIGNATURES:
            self._by_signature.clear()
        self._by_signature[signature] = program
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
        return self._function(*args, **kwargs)


def _type_of(leaf: Any) -> Hashable:
    if isinstance(leaf, jax.core.Tracer):
        return _TRACED
    if type(leaf) is np.ndarray:
        return leaf.shape, leaf.dtype
    return jax.typeof(leaf)  # type: ignore[no-any-return]


def _is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


class _Program:
    """A function of arrays, as a session."""

    def __init__(
        self, function: Callable[..., Any], specs: list[Any], load: Callable[[bytes], Session]
    ) -> None:
        def with_an_output(*leaves: Any) -> Any:
            results, self._tree = _flatten(function(*leaves))
            return results or [False]  # A session needs one, even if the function has none.

        jitted = jax.jit(with_an_output, keep_unused=True)
        exported = jax.export.export(jitted, platforms=["cpu"])(*specs)
        # Only the whole export names the symbolic sizes, but it is slower to write.
        is_symbolic = exported.uses_global_constants
        self.session = load(
            exported.serialize() if is_symbolic else exported.mlir_module_serialized
        )
        self._names = [port.name for port in self.session.get_inputs()]
        self._dtypes = [spec.dtype for spec in specs]
        is_plain = not any(_is_key(dtype) or dtype == jax.dtypes.float0 for dtype in self._dtypes)
        self._read = np.asarray if is_plain else _read_any
        self._writers = [_writer(each) for each in exported.out_avals[: self._tree.num_leaves]]

    def run(self, leaves: list[Any]) -> Any:
        """NumPy's view of a JAX array on the CPU shares its memory."""
        arrays = map(self._read, leaves, self._dtypes)
        results = self.session.run(None, dict(zip(self._names, arrays, strict=True)))
        pairs = zip(self._writers, results, strict=False)
        return self._tree.unflatten([write(result) for write, result in pairs])


def _read_any(leaf: Any, dtype: Any) -> Any:
    if _is_key(dtype):
        return np.asarray(jax.random.key_data(leaf))
    return np.zeros(leaf.shape, bool) if dtype == jax.dtypes.float0 else np.asarray(leaf, dtype)


def _writer(declared: Any) -> Callable[[Any], Any]:
    """Gives a JAX array of a result, in the same memory."""
    if _is_key(declared.dtype):
        return functools.partial(jax.random.wrap_key_data, dtype=declared.dtype)
    if declared.dtype == jax.dtypes.float0:
        return lambda array: np.zeros(array.shape, declared.dtype)
    devices = jax.local_devices(backend="cpu")[:1]
    sharding = jax.sharding.SingleDeviceSharding(devices[0])
    if not any(map(jax.export.is_symbolic_dim, declared.shape)):
        return lambda array: batched_device_put(declared, sharding, [array], devices, False)

    def write_any_shape(array: Any) -> Any:
        concrete = jax.core.ShapedArray(array.shape, declared.dtype, declared.weak_type)
        return batched_device_put(concrete, sharding, [array], devices, False)

    return write_any_shape
