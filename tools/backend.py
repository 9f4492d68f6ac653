"""The build backend (PEP 517) behind `pip install`. Its wheel needs nothing from the cache."""

from __future__ import annotations

import base64
import hashlib
import platform
import re
import stat
import sys
import tempfile
import zipfile
from pathlib import Path

from tools.build import build
from tools.environment import ROOT, run

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
VERSION = re.findall(r"project\(kiln VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
RELEASE = f"{PROJECT['name']}-{VERSION}"
TAG = f"cp310-abi3-linux_{platform.machine()}"


def lines(*texts: str) -> bytes:
    return "".join(f"{text}\n" for text in texts).encode()


def metadata() -> bytes:
    return lines(
        "Metadata-Version: 2.2",
        f"Name: {PROJECT['name']}",
        f"Version: {VERSION}",
        f"Summary: {PROJECT['description']}",
        f"Requires-Python: {PROJECT['requires-python']}",
        *(f"Requires-Dist: {requirement}" for requirement in PROJECT["dependencies"]),
    )


def descriptive_files() -> dict[str, bytes]:
    scripts = (f"{name} = {function}" for name, function in PROJECT["scripts"].items())
    return {
        "METADATA": metadata(),
        "WHEEL": lines("Wheel-Version: 1.0", "Root-Is-Purelib: false", f"Tag: {TAG}"),
        "entry_points.txt": lines("[console_scripts]", *scripts),
    }


def record_line(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=")
    return f"{name},sha256={digest.decode()},{len(content)}"


def write_wheel(path: Path, package: Path) -> None:
    information = f"{RELEASE}.dist-info"
    files = {f"kiln/{file.name}": file.read_bytes() for file in sorted(package.iterdir())}
    files.update({f"{information}/{name}": text for name, text in descriptive_files().items()})
    record = f"{information}/RECORD"
    files[record] = lines(*(record_line(*file) for file in files.items()), f"{record},,")
    with zipfile.ZipFile(path, "w") as wheel:
        for name, content in files.items():
            entry = zipfile.ZipInfo(name)
            permissions = 0o755 if content.startswith(b"\x7fELF") else 0o644
            entry.external_attr = (stat.S_IFREG | permissions) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def build_wheel(
    wheel_directory: str, config_settings: object = None, metadata_directory: object = None
) -> str:
    name = f"{RELEASE}-{TAG}.whl"
    with tempfile.TemporaryDirectory() as scratch:
        folder = build("wheel", "kiln_python", folder=Path(scratch))
        write_wheel(Path(wheel_directory, name), folder / "python/kiln")
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{RELEASE}.tar.gz"
    output = Path(sdist_directory, name).resolve()
    description = f"--add-virtual-file={RELEASE}/PKG-INFO:{metadata().decode()}"
    run("git", "archive", f"--prefix={RELEASE}/", description, f"--output={output}", "HEAD")
    return name
