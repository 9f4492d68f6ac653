"""The build backend (PEP 517) behind `pip install`. Its wheel needs nothing from the cache."""

from __future__ import annotations

import platform
import tempfile
from pathlib import Path

from tools.build import build
from tools.environment import run
from tools.wheel import INFORMATION, RELEASE, descriptive_files, metadata, write_wheel

# This says "for this machine", whose glibc may be older than the manylinux tag's.
PLATFORM = f"linux_{platform.machine()}"


def prepare_metadata_for_build_wheel(
    metadata_directory: str, config_settings: object = None
) -> str:
    """Without this, pip would build the whole wheel before it checked any requirement."""
    folder = Path(metadata_directory, INFORMATION)
    folder.mkdir()
    for name, text in descriptive_files(PLATFORM).items():
        (folder / name).write_bytes(text)
    return INFORMATION


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        folder = build("wheel", "kiln_python", folder=Path(scratch), static_llvm=True)
        return write_wheel(folder, Path(wheel_directory), PLATFORM).name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{RELEASE}.tar.gz"
    output = Path(sdist_directory, name).resolve()
    description = f"--add-virtual-file={RELEASE}/PKG-INFO:{metadata().decode()}"
    run("git", "archive", f"--prefix={RELEASE}/", description, f"--output={output}", "HEAD")
    return name
