"""Checks the format and runs the linters, on every file or on some."""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import JOBS, build
from tools.environment import ROOT, announce, conda_environment, development_python, run, toolchain


def list_files(paths: list[Path]) -> list[Path]:
    """The files under the paths that git does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    listing = subprocess.check_output([*command, *map(Path.resolve, paths)], cwd=ROOT, text=True)
    return sorted({Path(name) for name in listing.split("\0") if (ROOT / name).is_file()})


def clang_tools() -> Path:
    return conda_environment("lint", ROOT / "tools/lint-environment.yml") / "bin"


def tidy(sources: list[Path]) -> None:
    folder = build("release", "kiln_schemas")
    prefix = toolchain()
    command = [
        f"{clang_tools()}/clang-tidy",
        "--quiet",
        f"-p={folder}",
        # The toolchain's GCC knows these folders without being told.
        f"--extra-arg=-isystem{prefix}/include",
        f"--extra-arg=--sysroot={next(prefix.glob('*/sysroot'))}",
        f"--extra-arg=--gcc-install-dir={next(prefix.glob('lib/gcc/*/*'))}",
    ]

    def passes(source: Path) -> bool:
        result = subprocess.run([*command, source], cwd=ROOT, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    announce("clang-tidy")
    with ThreadPoolExecutor(JOBS) as pool:
        failures = list(pool.map(passes, sources)).count(False)
    if failures:
        sys.exit(f"clang-tidy found problems in {failures} of {len(sources)} files")


def lint_c(files: list[Path], fix: bool) -> None:
    announce("clang-format")
    run(clang_tools() / "clang-format", *(["-i"] if fix else ["--dry-run", "--Werror"]), *files)
    tidy([file for file in files if file.suffix != ".h"])


def lint_python(files: list[Path], fix: bool) -> None:
    python = development_python()
    announce("ruff")
    run(python, "-m", "ruff", "format", *([] if fix else ["--diff"]), *files)
    run(python, "-m", "ruff", "check", *(["--fix"] if fix else []), *files)
    if any(file.parts[0] != "tests" for file in files):
        announce("mypy")
        run(python, "-m", "mypy")


def lint(paths: list[Path], fix: bool) -> None:
    files = list_files(paths)
    if not files:
        sys.exit("no file to check under these paths")
    python_files = [file for file in files if file.suffix in (".py", ".pyi") or file.name == "dev"]
    c_files = [file for file in files if file.suffix in (".c", ".cpp", ".h")]
    if python_files:
        lint_python(python_files, fix)
    if c_files:
        lint_c(c_files, fix)
