"""The build backend (PEP 517) behind `pip install`. Its wheel needs nothing from the cache."""

from __future__ import annotations

import platform
import tempfile
from pathlib import Path

from tools.build import build
from tools.environment import run
from tools.wheel import RELEASE, metadata, write_wheel


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    """The tag says "for this machine", whose glibc may be older than the manylinux tag's."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = build("wheel", "kiln_python", folder=Path(scratch), static_llvm=True)
        return write_wheel(folder, Path(wheel_directory), f"linux_{platform.machine()}").name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{RELEASE}.tar.gz"
    output = Path(sdist_directory, name).resolve()
    description = f"--add-virtual-file={RELEASE}/PKG-INFO:{metadata().decode()}"
    run("git", "archive", f"--prefix={RELEASE}/", description, f"--output={output}", "HEAD")
    return name
