"""Builds the wheel and the tarball, which hold the same self-contained binaries."""

from __future__ import annotations

import re
import shutil
import subprocess
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import build, run_tool
from tools.environment import ROOT, announce, toolchain
from tools.licences import collect_licences
from tools.manylinux import PLATFORM, check_platform
from tools.wheel import VERSION, is_binary, package_files, wheel_name, write_wheel

DESTINATION = ROOT / "dist"
TREE = f"kiln-{VERSION}"
TARBALL = DESTINATION / f"{TREE}-linux-x86_64.tar.gz"
WHEEL = DESTINATION / wheel_name(PLATFORM)
COMPRESSION_LEVEL = 6  # The default, 9, takes several times as long.


def use_private_jansson(libraries: Path) -> None:
    """Points the static runtime at the tarball's own JSON library, whose names are private."""
    jansson = toolchain() / "lib/libjansson.so"
    listing = [
        f"{toolchain()}/bin/llvm-nm",
        "--dynamic",
        "--defined-only",
        "--format=posix",
        str(jansson),
    ]
    names = set(re.findall(r"^json_\w+", subprocess.check_output(listing, text=True), re.MULTILINE))
    renames = [f"--redefine-sym={name}=kiln_private_{name}" for name in sorted(names)]
    run_tool("llvm-objcopy", *renames, libraries / "libkiln_runtime.a")
    for file, folder in [
        ("pkgconfig/kiln_runtime.pc", "${libdir}"),
        ("cmake/kiln/kilnConfig.cmake", f"${{_IMPORT_PREFIX}}/{libraries.name}"),
    ]:
        text = (libraries / file).read_text()
        (libraries / file).write_text(text.replace(str(jansson), f"{folder}/libkiln_jansson.so"))


def install_tree(build_folder: Path, tree: Path) -> None:
    """CMake's tree, with the binaries of the Python package in place of those that need more."""
    run_tool("cmake", "--install", build_folder, "--prefix", tree)
    libraries = next(tree.rglob("libkiln.so")).parent
    for library in (build_folder / "python/kiln").glob("lib*.so"):
        shutil.copy(library, libraries)
    use_private_jansson(libraries)
    command = shutil.copy(build_folder / "python/kiln/kiln", tree / "bin")
    search_path = f"$ORIGIN/../{libraries.relative_to(tree)}"
    run_tool("patchelf", "--force-rpath", "--set-rpath", search_path, command)
    for name, text in collect_licences(build_folder).items():
        file = tree / "share/licenses/kiln" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(text)


def without_owner(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def write_tarball(build_folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        install_tree(build_folder, Path(scratch, TREE))
        with tarfile.open(TARBALL, "w:gz", compresslevel=COMPRESSION_LEVEL) as tarball:
            tarball.add(Path(scratch, TREE), TREE, filter=without_owner)


def package() -> None:
    folder = build("release", "kiln_python", "kiln_runtime_static", static_llvm=True)
    check_platform([file for file in package_files(folder) if is_binary(file.read_bytes())])
    DESTINATION.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool:
        wheel = pool.submit(write_wheel, folder, DESTINATION, PLATFORM)
        write_tarball(folder)
        announce(f"Wrote {wheel.result()} and {TARBALL}")
