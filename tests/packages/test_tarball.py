"""The tarball, and the tree that `cmake --install` gives, work wherever they are put."""

import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tools.build import run_tool
from tools.environment import ROOT, output_of, toolchain
from tools.wheel import VERSION

KILN_F32 = 12
EXAMPLES = ROOT / "examples"
PROJECT = f"""
cmake_minimum_required(VERSION 3.22)
project(host C)
find_package(kiln {VERSION} REQUIRED)
add_executable(run_model run_model.c)
target_link_libraries(run_model kiln::kiln)
"""


def compiler():
    return shutil.which("cc") or toolchain() / "bin/gcc"


@pytest.fixture(params=["tarball", "moved"])
def any_tree(request, tree, tmp_path):
    if request.param == "tarball":
        return tree
    run_tool("cmake", "--install", ROOT / "build/release", "--prefix", tmp_path / "first")
    return (tmp_path / "first").rename(tmp_path / "moved")


def test_the_command_runs_a_model(any_tree):
    assert "product" in output_of(any_tree / "bin/kiln", "run", "model.onnx", "--dim=batch=2")


def test_the_engine_builds_with_pkg_config(any_tree, tools, monkeypatch):
    monkeypatch.setenv("PKG_CONFIG_PATH", str(next(any_tree.rglob("kiln.pc")).parent))
    assert output_of(tools / "bin/pkg-config", "--modversion", "kiln").strip() == VERSION
    options = output_of(tools / "bin/pkg-config", "--cflags", "--libs", "kiln").split()
    output_of(compiler(), shutil.copy(EXAMPLES / "engine.c", "."), *options, "-pthread", "-oengine")
    assert "with 0 wrong answers" in output_of("./engine")


def test_a_cmake_project_finds_it(any_tree, tmp_path):
    Path("CMakeLists.txt").write_text(PROJECT)
    shutil.copy(EXAMPLES / "run_model.c", ".")
    options = [f"-DCMAKE_PREFIX_PATH={any_tree}", f"-DCMAKE_C_COMPILER={compiler()}"]
    run_tool("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build", *options)
    run_tool("ninja", "-C", tmp_path / "build")
    assert "0.090 0.245 0.665" in output_of("build/run_model", EXAMPLES / "softmax.kiln")


@pytest.mark.parametrize("library", ["runtime", "runtime_static"])
def test_the_small_runtime_loads_a_compiled_file(tree, tmp_path, library):
    source = shutil.copytree(ROOT / "tests/standalone", tmp_path / "source") / "serve.c"
    project = PROJECT.replace("run_model.c", str(source)).replace("::kiln", f"::{library}")
    Path("CMakeLists.txt").write_text(project)
    options = [f"-DCMAKE_PREFIX_PATH={tree}", f"-DCMAKE_C_COMPILER={compiler()}"]
    run_tool("cmake", "-GNinja", "-S", tmp_path, "-B", tmp_path / "build", *options)
    run_tool("ninja", "-C", tmp_path / "build")
    output_of(tree / "bin/kiln", "compile", EXAMPLES / "softmax.kiln", "-o", "softmax.kc")
    request = b"r" + struct.pack("<4q3f", KILN_F32, 2, 1, 3, 7, 7, 7)
    answer = subprocess.check_output(["build/run_model", "softmax.kc", "1"], input=request)
    assert struct.unpack("<4q3f", answer)[4:] == pytest.approx([1 / 3] * 3)


def test_nothing_leads_back_to_the_checkout_or_the_toolchain(tree):
    binaries = [tree / "bin/kiln", *tree.rglob("*.so")]
    texts = [file.read_text() for file in [*tree.rglob("*.cmake"), *tree.rglob("*.pc")]]
    for text in [output_of("ldd", *binaries), *texts]:
        for stranger in [ROOT, toolchain(), "not found"]:
            assert str(stranger) not in text


@pytest.mark.parametrize("language", ["c", "c++"])
def test_each_header_stands_alone(tree, language):
    headers = sorted(tree.glob("include/kiln/*.h"))
    assert [header.name for header in headers] == sorted(
        header.name for header in ROOT.glob("include/kiln/*.h")
    )
    options = ["-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", f"-I{tree}/include"]
    output_of(toolchain() / "bin/gcc", *options, f"-x{language}", *headers)
