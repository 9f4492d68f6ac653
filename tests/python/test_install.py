"""`pip install` of the last commit gives a package that needs nothing left behind."""

import os
import shutil
import subprocess
import venv

import pytest

from text_models import SUM_AND_PRODUCT
from tools.environment import ROOT

PROGRAM = """
import onnxruntime, kiln
print(kiln.Session("model.onnx").run(["sum"], dict(a=[[1, 2, 3]], b=[1, 1, 1]))[0].tolist())
"""


@pytest.mark.large
def test_the_package_outlives_its_checkout_and_cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.setenv("KILN_DEV_CACHE", os.fspath(tmp_path / "cache"))
    subprocess.run(["git", "clone", ROOT, "checkout"], check=True)
    venv.create("venv", with_pip=True)
    source = f"git+file://{tmp_path}/checkout"
    subprocess.run(["venv/bin/pip", "install", source, "onnxruntime"], check=True)
    shutil.rmtree("checkout")
    shutil.rmtree("cache")

    (tmp_path / "model.onnx").write_bytes(SUM_AND_PRODUCT)
    assert subprocess.check_output(["venv/bin/python", "-c", PROGRAM]) == b"[[2.0, 3.0, 4.0]]\n"
    assert b"cluster_0" in subprocess.check_output(["venv/bin/kiln", "explain", "model.onnx"])
