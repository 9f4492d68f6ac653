"""A loaded model."""

import json
import operator
import os
import sys
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from numpy.typing import ArrayLike, NDArray

from kiln import _native
from kiln._maps import as_list_of_maps, as_map, to_maps, to_row
from kiln._native import Cancelled, Error
from kiln._ports import Metadata, Port, make_ports, to_arrays
from kiln._sequences import SHAPES_SUFFIX, join_ports, pack_feed, unpack
from kiln._source import CompiledContent, CompiledFile, Content, Files, unpacked

FilePath = str | os.PathLike[str]


@runtime_checkable
class Message(Protocol):
    """A protocol buffer, such as an onnx.ModelProto."""

    def SerializeToString(self) -> bytes: ...


Model = FilePath | bytes | bytearray | memoryview | Message


class _Options(NamedTuple):
    threads: int
    flags: str
    outputs: tuple[str, ...]
    state_pairs: tuple[str, ...]
    mutable: tuple[str, ...]


class Session:
    """A compiled model, which many threads may run at once.

    It pickles as its model's content, its options and the present values of its variables.

    Args:
        model: The path of a model's file or folder, a file's content, or an onnx.ModelProto.
        threads: The most threads in one run. The default is all that the process may use.
        flags: Kiln's flags, which are read after those in the environment's KILN_FLAGS.
        outputs: Keeps only what these outputs or inner values need.
        state: Makes each input a variable, which every run writes from the output it maps to.
        mutable: Weights that become variables, so that `assign` can swap them.
    """

    def __init__(
        self,
        model: Model,
        *,
        threads: int | None = None,
        flags: str | None = None,
        outputs: Iterable[str] | None = None,
        state: Mapping[str, str] | None = None,
        mutable: Iterable[str] | None = None,
    ) -> None:
        if not isinstance(state, Mapping | None):
            raise Error(f"state: expected a dict from input names to output names, got {state!r}")
        self._options = _Options(
            _thread_count(threads),
            flags or "",
            _names(outputs),
            tuple(name for pair in (state or {}).items() for name in pair),
            _names(mutable),
        )
        self._source: Content | Files
        if isinstance(model, Message):
            model = model.SerializeToString()
        if isinstance(model, bytes | bytearray | memoryview):
            self._source = Content(bytes(model))
            self._load(self._source.model, "content")
        else:
            path = _encode_path(model)
            self._source = Files(os.fsdecode(path))
            self._load(path, "path")

    def _load(self, model: bytes, kind: "_native.ModelKind") -> None:
        self._handle = _native.create(model, kind, *self._options)
        self._signatures = {
            name: (make_ports(input_ports), make_ports(output_ports))
            for name, input_ports, output_ports in _native.describe_signatures(self._handle)
        }
        self._map_keys = dict(_native.describe_maps(self._handle))
        items = make_ports(_native.describe_sequences(self._handle))
        self._sequences = {item.name: item for item in items}
        self._overridable = self.get_metadata().overridable
        self._variables = make_ports(_native.describe_variables(self._handle))

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, ArrayLike | Mapping[Any, Any]],
        *,
        signature: str | None = None,
        timeout: float | None = None,
        cancel: threading.Event | None = None,
    ) -> list[NDArray[Any]]:
        """Gives the named outputs, or all of them for None.

        Raises Cancelled after `timeout` seconds, or once `cancel` is set. A run that fails, is
        cancelled or is stopped by Ctrl-C changes no variable.
        """
        names = () if output_names is None else _names(output_names)
        if cancel is not None and cancel.is_set():
            raise Cancelled("the run was cancelled before it began")
        if not self._map_keys and not self._sequences:
            return self._run_arrays(names, input_feed, signature, timeout, cancel)
        names = names or tuple(port.name for port in self.get_outputs(signature))
        wanted = (*names, *(name + SHAPES_SUFFIX for name in names if name in self._sequences))
        if isinstance(input_feed, Mapping):
            input_feed = pack_feed(input_feed, self._sequences) | self._map_rows(
                input_feed, signature
            )
        arrays = self._run_arrays(wanted, input_feed, signature, timeout, cancel)
        by_name = dict(zip(wanted, arrays, strict=True))
        return [self._as_declared(name, arrays[i], by_name) for i, name in enumerate(names)]

    def _map_rows(self, feed: Mapping[str, Any], signature: str | None) -> dict[str, Any]:
        inputs, _ = self._ports_of(signature)
        return {
            port.name: to_row(feed[port.name], port, self._map_keys[port.name])
            for port in inputs
            if port.name in self._map_keys and port.name in feed
        }

    def _run_arrays(
        self,
        names: tuple[str, ...],
        feed: Mapping[str, Any],
        signature: str | None,
        timeout: float | None,
        cancel: threading.Event | None,
    ) -> list[NDArray[Any]]:
        try:
            results = _native.run(self._handle, names, feed, signature, timeout, cancel)
        except Error:
            # If an input's type is to blame, this says so in NumPy's terms.
            self._to_arrays(feed, signature)
            raise
        if results is None:
            arrays = self._to_arrays(feed, signature)
            results = _native.run(self._handle, names, arrays, signature, timeout, cancel)
            assert results is not None
        return results

    def _to_arrays(
        self, feed: Mapping[str, ArrayLike], signature: str | None
    ) -> dict[str, NDArray[Any]]:
        required, _ = self._ports_of(signature)
        return to_arrays(feed, required + self._overridable, "input")

    def _as_declared(
        self, name: str, result: NDArray[Any], by_name: Mapping[str, NDArray[Any]]
    ) -> Any:
        if name in self._sequences:
            return unpack(result, by_name[name + SHAPES_SUFFIX])
        if name in self._map_keys:
            return to_maps(result, self._map_keys[name])
        return result

    def get_signatures(self) -> list[str]:
        """The ways to call the model, with the default first. A SavedModel may have several."""
        return list(self._signatures)

    def get_inputs(self, signature: str | None = None) -> list[Port]:
        inputs, _ = self._ports_of(signature)
        maps = self._map_keys
        return [
            as_map(port, maps[port.name]) if port.name in maps else port
            for port in join_ports(inputs, self._sequences)
        ]

    def get_outputs(self, signature: str | None = None) -> list[Port]:
        _, outputs = self._ports_of(signature)
        maps = self._map_keys
        return [
            as_list_of_maps(port, maps[port.name]) if port.name in maps else port
            for port in join_ports(outputs, self._sequences)
        ]

    def get_metadata(self) -> Metadata:
        fields, properties, overridable = _native.describe_metadata(self._handle)
        return Metadata(*fields, dict(properties), make_ports(overridable))

    def variables(self) -> dict[str, NDArray[Any]]:
        """A copy of every variable that has a value, all taken at one moment between runs."""
        pairs = zip(self._variables, _native.read_variables(self._handle), strict=True)
        return {port.name: value for port, value in pairs if value is not None}

    def assign(self, values: Mapping[str, ArrayLike]) -> None:
        """Sets variables. A run sees all of the new values or none."""
        _native.assign(self._handle, to_arrays(values, self._variables, "variable"))

    def reset(self) -> None:
        """Gives every state its first value: zeros, with length 0 on an axis that grows."""
        _native.reset(self._handle)

    def truncate(self, length: int) -> None:
        """Cuts every state that grows back to its first `length` positions, without a copy."""
        _native.truncate(self._handle, length)

    def save_variables(self, path: FilePath) -> None:
        """Writes the variables as a safetensors file, which is replaced atomically."""
        _native.save_variables(self._handle, _encode_path(path))

    def load_variables(self, path: FilePath) -> None:
        """Assigns the variables in a safetensors file, all or none."""
        _native.load_variables(self._handle, _encode_path(path))

    def clone(self) -> "Session":
        """A session that shares code and weights, and has its own copy of the variables."""
        clone = object.__new__(type(self))
        vars(clone).update(vars(self), _handle=_native.clone(self._handle))
        return clone

    __copy__ = clone

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        loaded = ("_handle", "_signatures", "_map_keys", "_sequences", "_overridable", "_variables")
        attributes = {name: value for name, value in vars(self).items() if name not in loaded}
        attributes["_run_number"] = _native.run_number(self._handle)
        return {**attributes, "_source": self._source.read()}, self.variables()

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, NDArray[Any]]]) -> None:
        attributes, values = state
        vars(self).update(attributes)
        self._load_again()
        self.assign(values)
        _native.set_run_number(self._handle, vars(self).pop("_run_number", 0))

    def _load_again(self) -> None:
        content = self._source.read()
        is_compiled = isinstance(content, CompiledContent)
        if not is_compiled and not content.companions:
            self._load(content.model, "content")
            return
        with unpacked(content) as path:
            self._load(os.fsencode(path), "compiled" if is_compiled else "path")

    def stats(self) -> dict[str, int | float]:
        """Counters such as "clusters", "compilations" and "runs"."""
        stats: dict[str, int | float] = json.loads(_native.report(self._handle, False))["stats"]
        return stats

    def explain(self) -> dict[str, Any]:
        """Each cluster and its kernels, the ops on oneDNN, and why each other op stayed outside."""
        report: dict[str, Any] = json.loads(_native.report(self._handle, True))
        return report

    def _ports_of(self, signature: str | None) -> tuple[list[Port], list[Port]]:
        if signature is None:
            return next(iter(self._signatures.values()))
        if signature not in self._signatures:
            known = ", ".join(self._signatures)
            raise Error(f"the model has no signature {signature!r}; it has: {known}") from None
        return self._signatures[signature]


def load_compiled(
    path: FilePath, *, threads: int | None = None, flags: str | None = None
) -> Session:
    """Loads a file from `kiln compile`. That is machine code: trust it as a shared library.

    Args:
        path: The file. It stays mapped, so replace it only by renaming, as `kiln compile` does.
        threads: The most threads in one run. The default is all that the process may use.
        flags: Those of Kiln's flags that say how a program runs, such as --memory_limit.
    """
    encoded = _encode_path(path)
    session = object.__new__(Session)
    session._options = _Options(_thread_count(threads), flags or "", (), (), ())
    session._source = CompiledFile(os.fsdecode(encoded))
    session._load(encoded, "compiled")
    return session


def _names(names: Iterable[str] | None) -> tuple[str, ...]:
    if isinstance(names, str):
        raise Error(f"expected a list of names, got the string {names!r}")
    try:
        return () if names is None else tuple(names)
    except TypeError:
        raise Error(f"expected a list of names, got {type(names).__name__}") from None


def _thread_count(threads: int | None) -> int:
    if threads is None:
        return 0
    if not hasattr(threads, "__index__") or not 0 <= threads <= sys.maxsize:
        raise Error(f"threads: expected a whole number that is not negative, got {threads!r}")
    return operator.index(threads)


def _encode_path(path: FilePath) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expected a path, got {type(path).__name__}")
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        raise Error(f"expected a path without NUL, got {path!r}")
    return encoded
