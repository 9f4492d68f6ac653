"""Checks that binaries ask no more of a system than their wheel's tag promises (PEP 600)."""

from __future__ import annotations

import re
import sys
from pathlib import Path

from tools.environment import output_of, toolchain

# glibc 2.28 would do, but oneDNN needs GCC 11's libstdc++, which no older tag promises.
PLATFORM = "manylinux_2_34_x86_64"
NEWEST_VERSIONS = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}
SYSTEM_LIBRARIES = {
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
}


def is_promised(version: str) -> bool:
    library, _, number = version.partition("_")
    if library not in NEWEST_VERSIONS or not re.fullmatch(r"[\d.]+", number):
        return False
    return tuple(map(int, number.split("."))) <= NEWEST_VERSIONS[library]


def excess_needs(listing: str, own_libraries: set[str]) -> list[str]:
    """What readelf's listing of a binary needs that the platform may lack."""
    libraries = re.findall(r"Shared library: \[(.*)\]", listing)
    search_paths = re.findall(r"Library r(?:un)?path: \[(.*)\]", listing)
    excess = [name for name in libraries if name not in SYSTEM_LIBRARIES | own_libraries]
    excess += [path for path in search_paths if not re.fullmatch(r"\$ORIGIN/?\.?", path)]
    _, _, needed_versions = listing.partition("Version needs section")
    for library, entries in re.findall(r"File: (\S+).*\n((?:.*Name:.*\n)+)", needed_versions):
        versions = [] if library in own_libraries else re.findall(r"Name: (\S+)", entries)
        excess += [version for version in versions if not is_promised(version)]
    return excess


def check_platform(binaries: list[Path]) -> None:
    readelf = next(toolchain().glob("bin/*-readelf"))
    for binary in binaries:
        listing = output_of(readelf, "--dynamic", "--version-info", binary)
        excess = excess_needs(listing, {other.name for other in binaries})
        if excess:
            sys.exit(f"{binary} needs {', '.join(excess)}, which {PLATFORM} does not promise")
