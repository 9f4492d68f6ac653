"""Installs tools and libraries into a cache outside the checkout, without root."""

from __future__ import annotations

import fcntl
import hashlib
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CONDA_TOOLS = ("micromamba", "mamba", "conda")
RATTLER = "py-rattler>=0.22,<1"
PIP_INSTALL = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def cache_folder() -> Path:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("KILN_DEV_CACHE") or user_cache / "kiln-dev").resolve()


def announce(message: str) -> None:
    print(f"==> {message}", file=sys.stderr, flush=True)


def run(*command: str | Path, **variables: str) -> None:
    """Runs a command, and ends the program if it fails."""
    # These belong to the caller's Python, and would mislead the one in the cache.
    inherited = {k: v for k, v in os.environ.items() if k not in ("PYTHONPATH", "PYTHONHOME")}
    status = subprocess.run(command, cwd=ROOT, env={**inherited, **variables}).returncode
    if status != 0:
        shown = shlex.join(map(str, command[:6])) + (" ..." if command[6:] else "")
        sys.exit(f"failed with status {status}: {shown}")


def output_of(*command: str | Path) -> str:
    return subprocess.check_output(command, env={**os.environ, "LC_ALL": "C"}, text=True)


def install_once(name: str, description: Iterable[str], install: Callable[[Path], None]) -> Path:
    """A folder of the cache that is named after what it holds. An interrupted one is redone."""
    digest = hashlib.sha256("\n".join(description).encode()).hexdigest()
    folder = cache_folder() / f"{name}-{digest[:12]}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    marker = folder / ".complete"
    with folder.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not marker.exists():
            announce(f"Installing {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            install(folder)
            marker.touch()
    return folder


def conda_environment(name: str, environment_file: Path) -> Path:
    _, dependencies = environment_file.read_text().split("dependencies:")
    packages = [line.strip() for line in re.findall(r"^ *- ([^#\n]+)", dependencies, re.MULTILINE)]
    return install_once(name, packages, lambda folder: install_from_conda_forge(folder, packages))


def install_from_conda_forge(folder: Path, packages: list[str]) -> None:
    # The licences that packages need stay with the downloads, so those are in this cache too.
    downloads = cache_folder() / "downloads"
    tool = next(filter(None, map(shutil.which, CONDA_TOOLS)), None)
    if tool is not None:
        channel = ["--override-channels", "--channel", "conda-forge"]
        create = [tool, "create", "--yes", "--quiet", f"--prefix={folder}", *channel, *packages]
        run(*create, CONDA_PKGS_DIRS=str(downloads / "conda"))
        return
    rattler = install_once("rattler", [RATTLER, sys.version], install_rattler)
    script = ROOT / "tools/rattler_install.py"
    run(sys.executable, script, folder, downloads, *packages, PYTHONPATH=str(rattler))


def install_rattler(folder: Path) -> None:
    run(sys.executable, *PIP_INSTALL, "--target", folder, RATTLER)


def toolchain() -> Path:
    return conda_environment("toolchain", ROOT / "environment.yml")


def python_with(name: str, *requirement_files: Path, over: Path | None = None) -> Path:
    """The interpreter of a virtual environment that holds packages from PyPI.

    It also has the packages of the interpreter `over`, if one is given.
    """
    base = over or toolchain() / "bin/python"

    def install(folder: Path) -> None:
        run(base, "-m", "venv", *(["--system-site-packages"] if over else []), folder)
        options = [f"--requirement={file}" for file in requirement_files]
        run(folder / "bin/python", *PIP_INSTALL, "--no-compile", *options)

    description = [str(base), *(file.read_text() for file in requirement_files)]
    return install_once(name, description, install) / "bin/python"


def development_python() -> Path:
    return python_with("python", ROOT / "tools/requirements.txt")


def jax_python() -> Path:
    folder = ROOT / "tests/jax"
    base = conda_environment("jax-python", folder / "environment.yml") / "bin/python"
    requirements = ROOT / "tools/requirements.txt", folder / "requirements.txt"
    return python_with("jax", *requirements, over=base)
