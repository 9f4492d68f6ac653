"""Configures and builds with the toolchain from the cache."""

from __future__ import annotations

import os
from pathlib import Path

from tools.environment import ROOT, announce, conda_environment, run, toolchain

JOBS = len(os.sched_getaffinity(0))

# Sanitizers are slow to compile at -O2, and give GCC false warnings, which must not be errors.
SANITIZED = ["-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_C_FLAGS_DEBUG=-O1"]
PROFILES = {
    "release": ["-DKILN_WERROR=ON"],
    "address": [*SANITIZED, "-DKILN_SANITIZE=address,undefined"],
    "thread": [*SANITIZED, "-DKILN_SANITIZE=thread"],
    # Without optimization it builds in a quarter of the time, and the sanitizers see every access.
    "fuzz": ["-DCMAKE_BUILD_TYPE=Debug", "-DKILN_SANITIZE=address,undefined,fuzzer-no-link"],
    "wheel": ["-DKILN_TESTS=OFF"],
}


def run_tool(name: str, *arguments: str | Path, **variables: str) -> None:
    tools = toolchain() / "bin"
    path = f"{tools}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    run(tools / name, *arguments, PATH=path, PYTHONNOUSERSITE="1", **variables)


def run_python(python: Path, *arguments: str | Path, **variables: str) -> None:
    """Runs Python where it can import the package of the release build."""
    run(python, *arguments, PYTHONPATH=str(ROOT / "build/release/python"), **variables)


def clang_options() -> list[str]:
    """The toolchain's GCC knows these folders without being told."""
    prefix = toolchain()
    return [
        f"-isystem{prefix}/include",
        f"--sysroot={next(prefix.glob('*/sysroot'))}",
        f"--gcc-install-dir={next(prefix.glob('lib/gcc/*/*'))}",
    ]


def fuzzing_compiler() -> Path:
    return conda_environment("fuzz", ROOT / "tools/fuzz-environment.yml") / "bin"


def compiler_options(profile: str) -> list[str]:
    prefix = toolchain()
    if profile != "fuzz":
        return [f"-DCMAKE_C_COMPILER={prefix}/bin/gcc", f"-DCMAKE_CXX_COMPILER={prefix}/bin/g++"]
    options = " ".join(clang_options())
    return [
        f"-DCMAKE_C_COMPILER={fuzzing_compiler()}/clang-22",
        f"-DCMAKE_CXX_COMPILER={fuzzing_compiler()}/clang++-22",
        f"-DCMAKE_C_FLAGS={options}",
        f"-DCMAKE_CXX_FLAGS={options}",
        f"-DCMAKE_EXE_LINKER_FLAGS=-L{prefix}/lib -Wl,-rpath,{prefix}/lib",
    ]


def configure(profile: str, folder: Path | None = None, static_llvm: bool = False) -> Path:
    folder = folder or ROOT / "build" / profile
    prefix = toolchain()
    options = [
        f"-S{ROOT}",
        f"-B{folder}",
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
        *compiler_options(profile),
        f"-DPython_EXECUTABLE={prefix}/bin/python",
        *PROFILES[profile],
    ]
    # CMake would keep the paths that it found under another toolchain or checkout.
    record = folder / "options.txt"
    is_current = record.exists() and record.read_text() == repr(options)
    # Switching this one only links again, so it is no reason to start afresh.
    linking = f"-DKILN_STATIC_LLVM={'ON' if static_llvm else 'OFF'}"
    fresh = [] if is_current else ["--fresh"]
    run_tool("cmake", *options, linking, *fresh, "--log-level=WARNING")
    record.write_text(repr(options))
    return folder


def build(
    profile: str, *targets: str, folder: Path | None = None, static_llvm: bool = False
) -> Path:
    """Builds the targets, or everything, and gives the build folder."""
    folder = configure(profile, folder, static_llvm)
    announce(f"Building {folder}")
    run_tool("ninja", "-C", folder, f"-j{JOBS}", *targets)
    return folder
