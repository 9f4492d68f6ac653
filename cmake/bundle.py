"""Copies libkiln and its dependencies into a folder where they cannot clash with a host's own.

A Python process may already hold another oneDNN, protobuf-c or JSON library, and an older
libstdc++. So each dependency gets a private file name, soname and symbol names.
"""

import argparse
import re
import shutil
import struct
import subprocess
import tempfile
from pathlib import Path

# Other symbols, such as those of C++ templates from the standard library, must stay shared.
PRIVATE_SYMBOL = re.compile(r"dnnl|^json_|^jansson_|^protobuf_c_")
PREFIX = "kiln_private_"


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def elf_hash(name: bytes) -> int:
    value = 0
    for byte in name:
        value = (value << 4) + byte
        value = (value ^ ((value & 0xF0000000) >> 24)) & 0x0FFFFFFF
    return value


def accept_older_libstdcxx(library: Path) -> None:
    """Removes the need for CXXABI_1.3.15, which libstdc++ has only since GCC 14.

    Its one symbol here, __cxa_call_terminate, ends the process just as std::terminate does.
    """
    new_version, old_version = b"CXXABI_1.3.15", b"GLIBCXX_3.4"
    content = library.read_bytes()
    if new_version not in content:
        return
    for before, after in [
        (b"__cxa_call_terminate", b"_ZSt9terminatev"),
        (new_version, old_version),
        (struct.pack("<I", elf_hash(new_version)), struct.pack("<I", elf_hash(old_version))),
    ]:
        # The dynamic linker's tables come first in the file.
        content = content.replace(before, after.ljust(len(before), b"\0"), 1)
    library.write_bytes(content)


def rename_symbols(library: Path, which: str, tools: argparse.Namespace) -> None:
    listing = output_of(tools.nm, "--dynamic", "--format=posix", which, library)
    names = {re.split("[@ ]", line)[0] for line in listing.splitlines()}
    with tempfile.NamedTemporaryFile("w") as renames:
        for name in sorted(filter(PRIVATE_SYMBOL.search, names)):
            print(name, PREFIX + name, file=renames, flush=True)
        output_of(tools.patchelf, "--rename-dynamic-symbols", renames.name, library)


def private_name(dependency: Path) -> str:
    return dependency.name.replace("lib", "libkiln_", 1)


def bundle_dependencies(arguments: argparse.Namespace) -> None:
    for dependency in arguments.dependencies:
        copy = arguments.folder / private_name(dependency)
        output_of(arguments.strip, "-o", copy, dependency)
        accept_older_libstdcxx(copy)
        rename_symbols(copy, "--defined-only", arguments)
        output_of(arguments.patchelf, "--set-soname", copy.name, copy)


def bundle_binary(binary: Path, arguments: argparse.Namespace) -> None:
    copy = arguments.folder / binary.name
    copy.unlink(missing_ok=True)  # A running process may have the old one mapped.
    if arguments.relocatable:
        output_of(arguments.strip, "-o", copy, binary)
        search_path = "$ORIGIN"
    else:
        shutil.copy(binary, copy)
        search_path = "$ORIGIN:" + output_of(arguments.patchelf, "--print-rpath", copy).strip()
    rename_symbols(copy, "--undefined-only", arguments)
    for dependency in arguments.dependencies:
        soname = output_of(arguments.patchelf, "--print-soname", dependency).strip()
        output_of(arguments.patchelf, "--replace-needed", soname, private_name(dependency), copy)
    output_of(arguments.patchelf, "--force-rpath", "--set-rpath", search_path, copy)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for tool in ("nm", "patchelf", "strip"):
        parser.add_argument(f"--{tool}", default=tool)
    parser.add_argument("--binary", type=Path, action="append", help="copy this user of them")
    parser.add_argument("--relocatable", action="store_true", help="binaries need nothing else")
    parser.add_argument("folder", type=Path)
    parser.add_argument("dependencies", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.binary:
        for binary in arguments.binary:
            bundle_binary(binary, arguments)
    else:
        bundle_dependencies(arguments)


if __name__ == "__main__":
    main()
