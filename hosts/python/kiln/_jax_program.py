"""A JAX function as a session, with JAX arrays passed in and out without copies."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax  # type: ignore[import-not-found]
import numpy as np

# The public `device_put` takes longer than a small function does.
from jaxlib._jax import batched_device_put, mlir  # type: ignore[import-not-found]
from jaxlib.mlir.dialects import stablehlo  # type: ignore[import-not-found]

from kiln._session import Session

_NEWEST_STABLEHLO = "1.27.0"  # That the library reads.

Runner = Callable[[list[Any]], Any]  # From the leaves of the arguments to the tree of results.
_Writer = Callable[[list[Any]], Any]  # From NumPy's arrays to JAX's, in the same memory.


class Program:
    """A function that takes arrays of the types `specs`, and gives a pytree."""

    def __init__(
        self, function: Callable[..., Any], specs: list[Any], load: Callable[[bytes], Session]
    ) -> None:
        def with_flat_results(*leaves: Any) -> Any:
            results, self._tree = jax.tree.flatten(function(*leaves))
            return results or [False]  # A session needs an output, even if the function has none.

        jitted = jax.jit(with_flat_results, keep_unused=True)
        if any(isinstance(each, jax.Ref) for each in jitted.trace(*specs).jaxpr.consts):
            raise NotImplementedError("Kiln cannot run a function that closes over a jax.Ref")
        exported = _in_readable_version(jax.export.export(jitted, platforms=["cpu"])(*specs))
        # Only the whole export names the symbolic sizes, but it is slower to write.
        is_symbolic = exported.uses_global_constants
        self.session = load(
            exported.serialize() if is_symbolic else exported.mlir_module_serialized
        )
        self._argument_types = exported.in_avals
        self._result_types = exported.out_avals[: self._tree.num_leaves]

    def runner(self, example: list[Any]) -> Runner:
        """For arguments that lie on the same devices as those of the example."""
        names = [port.name for port in self.session.get_inputs()]
        dtypes = [each.dtype for each in self._argument_types]
        # NumPy's view of a JAX array on the CPU shares its memory.
        read = np.asarray if all(map(_is_numeric, dtypes)) else _read_any
        write = _tree_writer(self._tree, self._result_types, _place_results(example))
        run_arrays = self.session._run_arrays

        # Each call and keyword here shows in the time of a small function.
        def run(leaves: list[Any]) -> Any:
            feed = dict(zip(names, map(read, leaves, dtypes)))  # noqa: B905
            return write(run_arrays((), feed, None, None, None))

        return run


def _in_readable_version(exported: Any) -> Any:
    """A JAX that is newer than Kiln can still write the older versions of StableHLO."""
    usual = stablehlo.get_version_from_compatibility_requirement(
        stablehlo.StablehloCompatibilityRequirement.WEEK_4
    )
    if stablehlo.get_smaller_version(usual, _NEWEST_STABLEHLO) == usual:
        return exported
    older = mlir.serialize_portable_artifact(exported.mlir_module(), _NEWEST_STABLEHLO, True)
    return dataclasses.replace(exported, mlir_module_serialized=older)


def _is_key(dtype: Any) -> bool:
    return bool(jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key))


def _is_numeric(dtype: Any) -> bool:
    """`float0` is the type of an integer's gradient, and holds no data."""
    return not _is_key(dtype) and dtype != jax.dtypes.float0


def _read_any(leaf: Any, dtype: Any) -> Any:
    if _is_numeric(dtype):
        return np.asarray(leaf, dtype)
    return np.asarray(jax.random.key_data(leaf)) if _is_key(dtype) else np.zeros(leaf.shape, bool)


class _Place(NamedTuple):
    device: Any
    is_committed: bool


def _place_results(leaves: list[Any]) -> _Place:
    """As in JAX, results follow the arguments that are committed to a device, if that is a CPU."""
    cpus = jax.local_devices(backend="cpu")
    committed = [leaf for leaf in leaves if getattr(leaf, "committed", False)]
    devices = {device for leaf in committed for device in leaf.sharding.device_set}
    if len(devices) == 1 and devices <= set(cpus):
        return _Place(devices.pop(), True)
    default = jax.config.jax_default_device
    return _Place(default if default in cpus else cpus[0], False)


def _tree_writer(tree: Any, types: Any, place: _Place) -> _Writer:
    sharding = jax.device_put(np.False_, place.device).sharding
    writers = [_leaf_writer(each, place, sharding) for each in types]
    if jax.tree_util.treedef_is_leaf(tree) and writers:
        return writers[0]
    return lambda arrays: tree.unflatten(
        [write([array]) for write, array in zip(writers, arrays, strict=False)]
    )


def _leaf_writer(declared: Any, place: _Place, sharding: Any) -> _Writer:
    """The writer takes a list of one array, which is the only shard."""
    if declared.dtype == jax.dtypes.float0:
        return lambda shards: np.zeros(shards[0].shape, declared.dtype)
    devices, is_committed = [place.device], place.is_committed

    def write_as_it_is(shards: list[Any]) -> Any:
        found = jax.core.ShapedArray(shards[0].shape, shards[0].dtype, declared.weak_type)
        return batched_device_put(found, sharding, shards, devices, is_committed)

    if _is_key(declared.dtype):
        return lambda shards: jax.random.wrap_key_data(write_as_it_is(shards), dtype=declared.dtype)
    if any(map(jax.export.is_symbolic_dim, declared.shape)):
        return write_as_it_is
    return lambda shards: batched_device_put(declared, sharding, shards, devices, is_committed)
