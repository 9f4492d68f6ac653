"""Checks that includes point the way that the tables of docs/layout.md say."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path

from tools.environment import ROOT

PAGE = "docs/layout.md"
ROW = re.compile(r"^\| `([\w/]+)/` \|(.*)\|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "(.+)"', re.MULTILINE)
UNLAYERED = ("tests", "examples", "include")


@dataclass
class Layers:
    order: list[Path]  # Within a top-level folder, each may use those before it.
    uses: dict[Path, list[Path]]  # What a folder may use outside its top-level one.


def named_in_last(cells: str) -> list[Path]:
    return [Path(used) for used in re.findall(r"`([\w/.]+)`", cells.split("|")[-1])]


def read_layers() -> Layers:
    top_level, _, subfolders = (ROOT / PAGE).read_text().partition("\n## Subfolders")
    uses = {Path(folder): named_in_last(cells) for folder, cells in ROW.findall(top_level)}
    listed = [Path(folder) for folder, _ in ROW.findall(subfolders)]
    order = [*listed, *(folder for folder in uses if folder not in listed)]
    # A subfolder may use what its top-level folder may, unless a third column names fewer.
    for folder, cells in ROW.findall(subfolders):
        narrowed = named_in_last(cells) if "|" in cells else []
        uses[Path(folder)] = narrowed or uses[Path(Path(folder).parts[0])]
    return Layers(order, uses)


def may_include(layers: Layers, source: Path, header: Path) -> bool:
    top = source.parts[0]
    if header.parts[0] == "kiln":
        return True
    if header.parts[0] != top:
        allowed = layers.uses[source.parent]
        return any(header.with_suffix("").is_relative_to(used) for used in allowed)
    if header.parent not in layers.order:
        return False
    return layers.order.index(header.parent) <= layers.order.index(source.parent)


def check_includes(files: list[Path]) -> bool:
    layers = read_layers()
    faults = []
    for source in files:
        if source.parts[0] in UNLAYERED:
            continue
        if source.parent not in layers.order:
            faults.append(f"{source}: {PAGE} does not list its folder")
            continue
        for header in INCLUDE.findall((ROOT / source).read_text()):
            if not may_include(layers, source, Path(header)):
                faults.append(f"{source}: {PAGE} does not let it include {header}")
    for fault in faults:
        print(fault)
    return not faults
