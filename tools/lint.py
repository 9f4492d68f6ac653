"""Checks the format and runs the linters, on every file or on some."""

from __future__ import annotations

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import JOBS, build, clang_options
from tools.environment import ROOT, announce, conda_environment, development_python
from tools.layers import check_includes


def list_files(paths: list[Path]) -> list[Path]:
    """The files under the paths that git does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", "--"]
    listing = subprocess.check_output([*command, *map(Path.resolve, paths)], cwd=ROOT, text=True)
    return sorted({Path(name) for name in listing.split("\0") if (ROOT / name).is_file()})


def linters() -> Path:
    return conda_environment("lint", ROOT / "tools/lint-environment.yml") / "bin"


def tidy(sources: list[Path]) -> bool:
    folder = build("release", "kiln_schemas")
    command = [
        f"{linters()}/clang-tidy",
        "--quiet",
        f"-p={folder}",
        *(f"--extra-arg={option}" for option in clang_options()),
    ]

    def passes(source: Path) -> bool:
        result = subprocess.run([*command, source], cwd=ROOT, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0

    with ThreadPoolExecutor(JOBS) as pool:
        return all(list(pool.map(passes, sources)))


def check(tool: str | Path, *arguments: str | Path) -> bool:
    return subprocess.run([tool, *arguments], cwd=ROOT).returncode == 0


def lint_c(files: list[Path], fix: bool) -> dict[str, bool]:
    format_options = ["-i"] if fix else ["--dry-run", "--Werror"]
    return {
        "includes": check_includes(files),
        "clang-format": check(linters() / "clang-format", *format_options, *files),
        "clang-tidy": tidy([file for file in files if file.suffix != ".h"]),
    }


def lint_python(files: list[Path], fix: bool) -> dict[str, bool]:
    tools = development_python().parent
    has_source = any(file.parts[0] != "tests" for file in files)
    return {
        "ruff format": check(tools / "ruff", "format", *([] if fix else ["--diff"]), *files),
        "ruff check": check(tools / "ruff", "check", *(["--fix"] if fix else []), *files),
        "mypy": not has_source or check(tools / "mypy"),
    }


def lint_page(files: list[Path], fix: bool) -> dict[str, bool]:
    options = ["--error-on-warnings", *(["--write"] if fix else [])]
    return {"biome": check(linters() / "biome", "check", *options, *files)}


def lint(paths: list[Path], fix: bool) -> None:
    files = list_files(paths)
    if not files:
        sys.exit("no file to check under these paths")
    python_files = [file for file in files if file.suffix in (".py", ".pyi") or file.name == "dev"]
    c_files = [file for file in files if file.suffix in (".c", ".cpp", ".h")]
    page_files = [file for file in files if file.suffix in (".css", ".html", ".js")]
    verdicts = lint_python(python_files, fix) if python_files else {}
    verdicts.update(lint_c(c_files, fix) if c_files else {})
    verdicts.update(lint_page(page_files, fix) if page_files else {})
    failures = [tool for tool, has_passed in verdicts.items() if not has_passed]
    if failures:
        sys.exit(f"failed: {', '.join(failures)}")
    announce(f"{len(python_files) + len(c_files) + len(page_files)} files pass")
