"""Installs what `./dev package` has built, outside the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from text_models import SUM_AND_PRODUCT
from tools.environment import PIP_INSTALL, conda_environment
from tools.package import TARBALL, WHEEL


@pytest.fixture(autouse=True)
def outside_the_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ["PYTHONPATH", "LD_LIBRARY_PATH", "CMAKE_PREFIX_PATH", "KILN_FLAGS"]:
        monkeypatch.delenv(variable, raising=False)
    Path("model.onnx").write_bytes(SUM_AND_PRODUCT)


@pytest.fixture(scope="session")
def tools():
    return conda_environment("package-tests", Path(__file__).with_name("environment.yml"))


@pytest.fixture(scope="session")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tarball")
    shutil.unpack_archive(TARBALL, folder)
    (unpacked,) = folder.iterdir()
    return unpacked


@pytest.fixture(scope="session")
def environment(tmp_path_factory):
    """Made from the system's Python, which has none of the toolchain's libraries."""
    folder = tmp_path_factory.mktemp("environment")
    subprocess.run(["python3", "-m", "venv", "--without-pip", folder], check=True)
    module, pip, *install = PIP_INSTALL
    for_environment = [sys.executable, module, pip, f"--python={folder}"]
    subprocess.run([*for_environment, *install, "--no-compile", WHEEL], check=True)
    return folder


@pytest.fixture(scope="session")
def package_path(environment, tmp_path_factory):
    """A folder with only the installed package, for the PYTHONPATH of other environments."""
    folder = tmp_path_factory.mktemp("package")
    (folder / "kiln").symlink_to(next(environment.glob("lib/*/site-packages/kiln")))
    return folder
