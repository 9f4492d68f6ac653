"""Writes the Python package of a build with static LLVM as a wheel."""

from __future__ import annotations

import base64
import hashlib
import re
import stat
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

from tools.environment import ROOT
from tools.licences import collect_licences

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"project\(kiln VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
RELEASE = f"{PROJECT['name'].replace('-', '_')}-{VERSION}"
INFORMATION = f"{RELEASE}.dist-info"
PYTHON_TAG = "cp310-abi3"


def lines(*texts: str) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def extras() -> Iterator[str]:
    for extra, requirements in PROJECT["optional-dependencies"].items():
        yield f"Provides-Extra: {extra}"
        for requirement in requirements:
            yield f'Requires-Dist: {requirement}; extra == "{extra}"'


def entry_points() -> Iterator[str]:
    for group, entries in {
        "console_scripts": PROJECT["scripts"],
        **PROJECT["entry-points"],
    }.items():
        yield f"[{group}]"
        yield from (f"{name} = {function}" for name, function in entries.items())


def metadata() -> bytes:
    return lines(
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        "Classifier: Typing :: Typed",
        *(f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]),
        *extras(),
    )


def descriptive_files(platform: str) -> dict[str, bytes]:
    return {
        "METADATA": metadata(),
        "WHEEL": lines(
            "Wheel-Version: 1.0", "Root-Is-Purelib: false", f"Tag: {PYTHON_TAG}-{platform}"
        ),
        "entry_points.txt": lines(*entry_points()),
    }


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}"


def wheel_name(platform: str) -> str:
    return f"{RELEASE}-{PYTHON_TAG}-{platform}.whl"


def package_files(build_folder: Path) -> list[Path]:
    entries = (build_folder / "python/kiln").rglob("*")
    return sorted(file for file in entries if file.is_file() and file.suffix != ".pyc")


def is_binary(content: bytes) -> bool:
    return content.startswith(b"\x7fELF")


def write_wheel(build_folder: Path, destination: Path, platform: str) -> Path:
    licences = {f"licenses/{name}": text for name, text in collect_licences(build_folder).items()}
    root = build_folder / "python"
    files = {str(file.relative_to(root)): file.read_bytes() for file in package_files(build_folder)}
    del files["kiln/libkiln_runtime.so"]  # Only the tarball has the headers to go with it.
    for name, text in (descriptive_files(platform) | licences).items():
        files[f"{INFORMATION}/{name}"] = text
    record = f"{INFORMATION}/RECORD"
    files[record] = lines(*(record_line(*file) for file in files.items()), f"{record},,")
    path = destination / wheel_name(platform)
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | (0o755 if is_binary(content) else 0o644)) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return path
