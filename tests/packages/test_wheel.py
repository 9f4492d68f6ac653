"""The wheel installs with pip, needs only NumPy, and says what is in it."""

import sys
import zipfile
from pathlib import Path

import pytest

from tools.backend import prepare_metadata_for_build_wheel
from tools.environment import cache_folder, output_of
from tools.manylinux import excess_needs
from tools.package import WHEEL
from tools.wheel import INFORMATION

PROGRAM = """
import kiln

session = kiln.Session("model.onnx")
print(session.run(["sum"], {"a": [[1, 2, 3]], "b": [1, 1, 1]})[0].tolist())
print(open("/proc/self/maps").read())
"""
BUNDLED = ["jansson", "llvmdev", "miniz", "onednn", "protobuf-c", "xxhash", "zlib", "zstd-static"]


def test_python_runs_a_model_without_the_toolchain(environment):
    result, *mappings = output_of(environment / "bin/python", "-c", PROGRAM).splitlines()
    assert result == "[[2.0, 3.0, 4.0]]"
    assert [line for line in mappings if str(cache_folder()) in line] == []


def test_it_offers_pytorch_a_backend_and_installs_no_extra(environment):
    program = """
from importlib import metadata, util

(backend,) = metadata.entry_points(group="torch_dynamo_backends")
print(backend.name, backend.value, util.find_spec(backend.module) is not None)
print(*metadata.metadata("kiln-jit").get_all("Provides-Extra"))
print(util.find_spec("jax"), util.find_spec("torch"))
"""
    lines = output_of(environment / "bin/python", "-c", program).splitlines()
    assert lines == ["kiln kiln.torch:backend True", "jax torch", "None None"]


def test_the_command_is_installed(environment):
    assert "cluster_0" in output_of(environment / "bin/kiln", "explain", "model.onnx")


def test_a_type_checker_sees_its_types(environment):
    Path("user.py").write_text('import kiln\nreveal_type(kiln.Session("m").get_inputs()[0].name)')
    options = ["--strict", f"--python-executable={environment}/bin/python"]
    assert 'str"' in output_of(sys.executable, "-m", "mypy", *options, "user.py")


def test_pip_is_told_the_wheels_metadata_before_the_build():
    early = Path(prepare_metadata_for_build_wheel("."), "METADATA").read_text()
    assert early == zipfile.Path(WHEEL, f"{INFORMATION}/METADATA").read_text()


def test_both_packages_have_the_licences_of_what_they_hold(tree):
    in_wheel = zipfile.Path(WHEEL, f"{INFORMATION}/licenses/")
    for folder in [in_wheel, tree / "share/licenses/kiln"]:
        assert sorted(entry.name for entry in folder.iterdir() if entry.is_dir()) == BUNDLED
        assert "LLVM Exceptions" in (folder / "llvmdev/llvm/LICENSE.TXT").read_text()
        assert "libstdcxx" in (folder / "THIRD_PARTY.txt").read_text()


@pytest.mark.parametrize(
    ("line", "excess"),
    [
        ("Shared library: [libc.so.6]", []),
        ("Shared library: [libkiln.so]", []),
        ("Shared library: [libz.so.1]", ["libz.so.1"]),
        ("Library rpath: [$ORIGIN]", []),
        ("Library runpath: [$ORIGIN:/opt/lib]", ["$ORIGIN:/opt/lib"]),
        ("File: libc.so.6  Cnt: 2\n Name: GLIBC_2.4\n Name: GLIBC_2.35", ["GLIBC_2.35"]),
        ("File: libc.so.6  Cnt: 1\n Name: GLIBC_PRIVATE", ["GLIBC_PRIVATE"]),
        ("File: libstdc++.so.6  Cnt: 1\n Name: GLIBCXX_3.4.30", ["GLIBCXX_3.4.30"]),
        ("File: libkiln.so  Cnt: 1\n Name: OWN_1", []),
    ],
)
def test_a_need_beyond_the_platform_tag_is_found(line, excess):
    assert excess_needs(f"Version needs section\n{line}\n", {"libkiln.so"}) == excess
