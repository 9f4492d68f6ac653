"""Collects the licences of the toolchain's packages whose code is in a build."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path
from typing import Any

from tools.environment import output_of, toolchain

# GCC's runtime may be linked without any notice, and its packages have no text to copy.
NEEDS_NO_TEXT = "GCC-exception"
INTRODUCTION = "Kiln's binaries hold code from these packages of conda-forge.\n\n"

Record = dict[str, Any]


def bundled_files(build_folder: Path) -> set[str]:
    """By their paths within the toolchain."""
    prefix = toolchain()
    linked = (build_folder / "bundled.txt").read_text().splitlines()
    for archive in ("libstdc++.a", "libgcc.a"):
        linked.append(output_of(prefix / "bin/g++", f"-print-file-name={archive}").strip())
    return {os.path.relpath(Path(file).resolve(), prefix) for file in linked if os.path.isabs(file)}


def owners_of(files: set[str]) -> list[Record]:
    records = [
        json.loads(file.read_bytes()) for file in sorted(toolchain().glob("conda-meta/*.json"))
    ]
    strays = files.difference(*(record["files"] for record in records))
    if strays:
        sys.exit(f"no package of the toolchain has {min(strays)}, so its licence is unknown")
    return [record for record in records if not files.isdisjoint(record["files"])]


def texts_of(record: Record) -> dict[str, bytes]:
    folder = Path(record["extracted_package_dir"], "info/licenses")
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    if not files and NEEDS_NO_TEXT not in record["license"]:
        sys.exit(f"{folder} has no licence. If it was cleaned away, delete {toolchain()} too.")
    return {f"{record['name']}/{file.relative_to(folder)}": file.read_bytes() for file in files}


def collect_licences(build_folder: Path) -> dict[str, bytes]:
    """Each licence's text by a relative path, and an index."""
    records = owners_of(bundled_files(build_folder))
    index = "".join("{name} {version}: {license}\n".format_map(record) for record in records)
    texts = {name: text for record in records for name, text in texts_of(record).items()}
    return {"THIRD_PARTY.txt": (INTRODUCTION + index).encode(), **texts}
