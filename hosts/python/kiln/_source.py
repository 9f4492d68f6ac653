"""Where a session's model came from, and the copy of it that a pickle carries."""

import os
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from kiln._native import Error, lies_outside

# An ONNX tensor's external_data entry "location", up to the length of its value, which is a varint.
_LOCATION = re.compile(rb"\x6a[\x80-\xff]?[\x00-\x7f]\x0a\x08location\x12([\x80-\xff]?[\x00-\x7f])")
_SAVED_MODEL = "saved_model.pb"


@dataclass(frozen=True)
class Content:
    """A model that needs nothing from any disk."""

    model: bytes
    name: str = ""
    companions: tuple[tuple[str, bytes], ...] = ()  # By their paths from the model's folder.

    def read(self) -> "Content":
        return self


class CompiledContent(Content):
    """The content of a compiled file."""


class Files:
    """A model on disk. It is not read until it is pickled, and must then be what was loaded."""

    def __init__(self, path: str) -> None:
        given = Path(path)
        self._model = given / _SAVED_MODEL if os.path.isdir(given) else given
        self._load_time = time.time_ns()
        self._identities = {}
        try:
            self._model = self._model.absolute()
            self._identities = {file: _identity(file) for file in self._known_files()}
        except OSError:
            pass  # Loading says what is wrong.

    def read(self) -> Content:
        folder = self._model.parent
        model = self._read(self._model)
        files = {*self._identities, *self._external_data(model)} - {self._model}
        companions = ((str(file.relative_to(folder)), self._read(file)) for file in sorted(files))
        return Content(model, self._model.name, tuple(companions))

    def _known_files(self) -> list[Path]:
        if self._model.suffix != ".pb":
            return [self._model]
        folder = self._model.parent
        assets = (
            file
            for file in folder.glob("assets/**/*")
            if file.is_file() and self._is_inside(os.fsencode(file.relative_to(folder)))
        )
        return [self._model, *folder.glob("variables/variables.*"), *assets]

    def _is_inside(self, name: bytes) -> bool:
        return not lies_outside(os.fsencode(self._model), name)

    def _external_data(self, model: bytes) -> set[Path]:
        names = filter(self._is_inside, _locations(model))
        return {self._model.parent / os.fsdecode(name) for name in names}

    def _read(self, file: Path) -> bytes:
        try:
            content = file.read_bytes()
            if self._is_as_loaded(file):
                return content
            problem = "it has changed since the session was created"
        except OSError as error:
            problem = str(error.strerror)
        raise Error(f"cannot pickle the session without its file {file}: {problem}")

    def _is_as_loaded(self, file: Path) -> bool:
        if file in self._identities:
            return _identity(file) == self._identities[file]
        # Only reading the whole model tells its external data, so loading took no note of that.
        # An older file that is moved or linked into its place has an old mtime, but a new ctime.
        status = file.stat()
        changes = (status.st_mtime_ns, status.st_ctime_ns, file.lstat().st_ctime_ns)
        return max(changes) <= self._load_time


class CompiledFile(Files):
    """A compiled file on disk, which has no companions."""

    def read(self) -> Content:
        return CompiledContent(self._read(self._model), self._model.name)


@contextmanager
def unpacked(content: Content) -> Iterator[Path]:
    """Writes a content's files to a temporary folder, and gives the model's path."""
    with tempfile.TemporaryDirectory(prefix="kiln-") as folder:
        for name, data in [(content.name, content.model), *content.companions]:
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
        yield Path(folder, content.name)


def _identity(file: Path) -> tuple[int, int, int]:
    status = file.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


def _locations(model: bytes) -> set[bytes]:
    names = set()
    for entry in _LOCATION.finditer(model):
        length = sum((byte & 0x7F) << (7 * place) for place, byte in enumerate(entry[1]))
        names.add(model[entry.end() : entry.end() + length])
    return names
