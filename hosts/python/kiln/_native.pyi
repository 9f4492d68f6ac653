import threading
from typing import Any, NewType, TypeAlias

from numpy.typing import NDArray

Handle = NewType("Handle", object)
PortDescription: TypeAlias = tuple[str, str, list[int | str | None] | None]

version: str

class Error(Exception): ...
class Cancelled(Error): ...

def create(
    model: bytes,
    is_path: bool,
    threads: int,
    flags: str,
    outputs: tuple[str, ...],
    state_pairs: tuple[str, ...],
    mutable: tuple[str, ...],
    /,
) -> Handle: ...
def clone(handle: Handle, /) -> Handle: ...
def describe_signatures(
    handle: Handle, /
) -> list[tuple[str, list[PortDescription], list[PortDescription]]]: ...

# Gives None, having run nothing, unless `inputs` is a dict of arrays that can be read in place.
def run(
    handle: Handle,
    output_names: tuple[str, ...],
    inputs: object,
    signature: str | None,
    timeout: float | None,
    cancel: threading.Event | None,
    /,
) -> list[NDArray[Any]] | None: ...
def report(handle: Handle, with_graph: bool, /) -> str: ...
def describe_variables(handle: Handle, /) -> list[PortDescription]: ...
def read_variables(handle: Handle, /) -> list[NDArray[Any] | None]: ...
def assign(handle: Handle, values: dict[str, NDArray[Any]], /) -> None: ...
def reset(handle: Handle, /) -> None: ...
def save_variables(handle: Handle, path: bytes, /) -> None: ...
def load_variables(handle: Handle, path: bytes, /) -> None: ...
