"""libkiln_runtime, installed outside the checkout: for this processor, and for AArch64 in QEMU."""

import io
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
from bench.published.download import from_hub, sentences
from bench.published.models import folder_of
from bench.race import difference
from command_line import PACKAGE, command
from onnx_checks import normal, parse, plain_onnxruntime
from test_onnx_classical import classical, random_rows, random_trees
from tools.bench import export_models
from tools.build import run_tool
from tools.environment import ROOT

pytestmark = pytest.mark.usefixtures("in_empty_folder")

BUILD = PACKAGE.resolve().parents[1]
SERVE = ROOT / "tests/standalone/serve.c"
KINDS = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 V2 f4 f8"  # In the order of kiln_dtype.
DTYPES = [None, *map(np.dtype, KINDS.split())]
EMULATED = {"neon": "cortex-a53", "neondot": "neoverse-n1", "neoni8mm": "max"}

ACCUMULATOR = parse(
    """(float[n,8] x, float[n,8] total) => (float[n,8] y, float[n,8] next) {
        p = MatMul(x, w)
        next = Add(total, p)
        y = Sin(next)
    }""",
    w=normal(8, 8),
).SerializeToString()


def serve(program, file, runs):
    """Gives all outputs of all runs, in the form of tests/standalone/wire.h."""
    request = b""
    for arrays in runs:
        request += b"r"
        for array in arrays:
            header = np.int64([DTYPES.index(array.dtype), array.ndim, *array.shape])
            request += header.tobytes() + array.tobytes()
    answer = io.BytesIO(subprocess.check_output([*program, file, "2"], input=request))
    outputs = []
    while header := answer.read(16):
        dtype, rank = np.frombuffer(header, "i8")
        outputs.append(np.empty(np.frombuffer(answer.read(8 * rank), "i8"), DTYPES[dtype]))
        answer.readinto(outputs[-1])
    return outputs


def expect_accumulation(program, target):
    command("compile", "-o", "m.kc", "--state=total=next", target, model=ACCUMULATOR)
    Path("model.onnx").unlink()
    runs = [[normal(3, 8) + run] for run in range(3)]
    session = kiln.Session(ACCUMULATOR, state={"total": "next"})
    expected = [session.run(None, {"x": x})[0] for [x] in runs]
    np.testing.assert_allclose(serve(program, "m.kc", runs), expected, atol=2e-5)


def expect_forest(program, target):
    rows = random_rows(200)
    trees = random_trees(0, "target", [0])
    model, [feed] = classical("TreeEnsembleRegressor", [rows], n_targets=1, **trees)
    command("compile", "-o", "m.kc", f"--target_cpu={target}", model=model.SerializeToString())
    expected = plain_onnxruntime(model).run(None, feed)
    np.testing.assert_allclose(serve(program, "m.kc", [[rows]]), expected, atol=2e-5)


def run_differential(test, program, target, *arguments, seeds):
    variables = {"KILN_SERVE": shlex.join(map(str, program)), "KILN_SERVE_TARGET": target}
    if seeds is not None:
        variables["KILN_SEED_COUNT"] = str(seeds)
    run_tool("cmake", "--build", BUILD, "--target", f"served_{test}")
    path = BUILD / f"tests/standalone/served_{test}"
    subprocess.run([path, *arguments], env=os.environ | variables, check=True)


def expect_random_graphs_to_agree(program, target, seeds):
    for case in ("compiled_graphs_agree", "arbitrary_floats_agree_to_the_bit"):
        run_differential("random_graph", program, target, case, seeds=seeds)


# This processor


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    tree = tmp_path_factory.mktemp("installed")
    run_tool("cmake", "--install", BUILD, "--prefix", tree)
    shutil.copytree(SERVE.parent, tree / "source")
    return tree


def link(tree, package, static=False):
    program = Path("serve").resolve()
    search_path = next(tree.rglob("kiln.pc")).parent
    query = ["pkg-config", "--cflags", "--libs", package, *["--static"] * static]
    environment = os.environ | {"PKG_CONFIG_PATH": search_path}
    flags = subprocess.check_output(query, env=environment, text=True)
    if static:
        flags = flags.replace("-lkiln_runtime", "-l:libkiln_runtime.a")
    run_tool("gcc", tree / "source/serve.c", "-o", program, *shlex.split(flags))
    return [program]


def libraries_of(binary):
    return subprocess.check_output(["ldd", binary], text=True)


@pytest.mark.parametrize("static", [False, True])
def test_a_c_program_runs_a_model_with_state_on_the_runtime_alone(tree, static):
    program = link(tree, "kiln_runtime", static=static)
    expect_accumulation(program, "--target_cpu=host")
    libraries = libraries_of(program[0])
    assert ("libkiln_runtime.so" in libraries) != static
    for name in ("libkiln.so", "LLVM", "dnnl", "protobuf", "stdc++"):
        assert name not in libraries


def test_the_same_program_links_the_full_library(tree):
    program = link(tree, "kiln")
    expect_accumulation(program, "--target_cpu=host")
    assert "dnnl" not in libraries_of(program[0])


@pytest.mark.parametrize("target", ["kiln::runtime", "kiln::runtime_static"])
def test_cmake_finds_the_runtime(tree, target):
    Path("CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.22)
        project(serve C)
        find_package(kiln REQUIRED)
        add_executable(serve {tree}/source/serve.c)
        target_link_libraries(serve {target})""")
    folders = [f"-S{Path.cwd()}", f"-B{Path.cwd()}/build", f"-DCMAKE_PREFIX_PATH={tree}"]
    run_tool("cmake", "-GNinja", *folders, CC="gcc")
    run_tool("ninja", "-C", Path.cwd() / "build")
    expect_accumulation(["build/serve"], "--target_cpu=generic")


def test_the_runtime_is_small(tree):
    for name in ("libkiln_runtime.so", "libkiln_runtime.a"):
        assert next(tree.rglob(name)).stat().st_size < 2_000_000


@pytest.mark.parametrize("target", ["generic", "host"])
def test_random_graphs_agree_through_a_file(tree, target):
    expect_random_graphs_to_agree(link(tree, "kiln_runtime"), target, seeds=36)


def test_a_forest_runs_on_the_runtime_alone(tree):
    expect_forest(link(tree, "kiln_runtime"), "generic")


# AArch64


@pytest.fixture(scope="module")
def emulated():
    """From the name of a target to the command that serves it on its oldest processor."""
    folder = BUILD.parent / "aarch64"
    options = [f"--toolchain={ROOT}/cmake/aarch64.cmake", "-DKILN_WERROR=ON", "--log-level=WARNING"]
    run_tool("cmake", f"-S{ROOT}", f"-B{folder}", "-GNinja", *options)
    run_tool("ninja", "-C", folder)
    arguments = [SERVE, f"-I{ROOT}/include", folder / "libkiln_runtime.a", "-ljansson", "-lm"]
    subprocess.run(
        ["aarch64-linux-gnu-gcc", *arguments, "-static", "-o", folder / "serve"], check=True
    )
    return {name: ["qemu-aarch64", "-cpu", cpu, folder / "serve"] for name, cpu in EMULATED.items()}


@pytest.mark.parametrize("target", EMULATED)
def test_each_processor_finds_its_code_in_one_file(emulated, target):
    expect_accumulation(emulated[target], "--target_cpu=neoni8mm,avx2,neon,neondot")


def test_a_processor_refuses_code_that_it_cannot_run(emulated):
    command("compile", "-o", "m.kc", "--target_cpu=avx2,neondot", model=ACCUMULATOR)
    result = subprocess.run([*emulated["neon"], "m.kc", "1"], capture_output=True, text=True)
    assert "compiled for avx2, neondot, which this CPU cannot run" in result.stderr
    assert "--target_cpu=neon " in result.stderr


@pytest.mark.parametrize("target", EMULATED)
def test_products_of_bytes_are_exact_on_aarch64(emulated, target):
    draw = np.random.default_rng(0)
    weights = draw.integers(-128, 128, (200, 70), "i1")
    x = draw.integers(0, 256, (19, 200), "u1")
    x[0], weights[:, 0] = 255, -128
    model = parse("(uint8[n,200] x) => (int32[n,70] y) {y = MatMulInteger(x, w)}", w=weights)
    command("compile", "-o", "m.kc", f"--target_cpu={target}", model=model.SerializeToString())
    np.testing.assert_array_equal(
        serve(emulated[target], "m.kc", [[x]])[0], x.astype(int) @ weights
    )


def test_a_forest_agrees_on_aarch64(emulated):
    expect_forest(emulated["neon"], "neon")


def test_some_random_graphs_agree_on_aarch64(emulated):
    expect_random_graphs_to_agree(emulated["neondot"], "neondot", seeds=36)


@pytest.mark.large
@pytest.mark.parametrize("target", EMULATED)
def test_random_graphs_agree_on_aarch64(emulated, target):
    expect_random_graphs_to_agree(emulated[target], target, seeds=None)


@pytest.mark.large
def test_functions_keep_their_accuracy_on_aarch64(emulated):
    run_differential("accuracy", emulated["neon"], "neon", seeds=None)


def expect_results_of_x86(program, target, path, arrays, tolerance):
    command("compile", path, "-o", "m.kc", f"--target_cpu={target}")
    session = kiln.Session(path)
    feed = {port.name: array for port, array in zip(session.get_inputs(), arrays, strict=True)}
    assert difference(serve(program, "m.kc", [arrays]), session.run(None, feed)) < tolerance


@pytest.mark.large
def test_minilm_agrees_on_aarch64(emulated):
    onnx.save(from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"), "minilm.onnx")
    expect_results_of_x86(emulated["neon"], "neon", "minilm.onnx", sentences(2, 11), 1e-5)


@pytest.mark.large
@pytest.mark.parametrize("target", EMULATED)
def test_minilm_in_int8_agrees_on_aarch64(emulated, target):
    """One step of int8 that is rounded the other way moves a result by 4e-3 of the largest."""
    path = folder_of("minilm_int8") / "model.onnx"
    expect_results_of_x86(emulated[target], target, path, sentences(2, 11), 5e-2)


@pytest.mark.large
def test_mobilenet_agrees_on_aarch64(emulated):
    path = export_models(["mobilenet_v2"]) / "mobilenet_v2/model.onnx"
    expect_results_of_x86(emulated["neon"], "neon", path, [normal(1, 3, 224, 224)], 1e-5)
