"""New shapes compile nothing, and neither does a second process with the persistent cache."""

import os
import resource
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import embed_sentences
import kiln
import transformer_block

# From the largest down, so that no run needs more room than the first.
SIZES = [(batch, length) for batch in (3, 2, 1) for length in range(100, 0, -1)]
ALLOWED_GROWTH_BYTES = 16 << 20

COUNT_COMPILATIONS = """
import sys, kiln, numpy
session = kiln.Session(sys.argv[1], flags=f"--persistent_cache_directory='{sys.argv[2]}'")
ones = {port.name: numpy.ones([1, 2, *port.shape[2:]]).tolist() for port in session.get_inputs()}
total = session.run(None, ones)[0].sum()
print(session.stats()["compilations"], total)
"""


@pytest.fixture(params=["block", pytest.param("minilm", marks=pytest.mark.large)])
def model(request, tmp_path):
    if request.param == "minilm":
        return embed_sentences.download_model()
    onnx.save(transformer_block.make_model(), tmp_path / "block.onnx")
    return tmp_path / "block.onnx"


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def run_on_ones(session, sizes):
    feed = {
        port.name: np.ones([*sizes, *port.shape[2:]], "f4" if "float" in port.type else "i8")
        for port in session.get_inputs()
    }
    assert session.run(None, feed)[0].shape[:2] == sizes


def test_new_shapes_compile_nothing_and_leave_memory_flat(model):
    session = kiln.Session(model)
    run_on_ones(session, SIZES[0])
    compilations, memory = session.stats()["compilations"], resident_bytes()
    for sizes in SIZES:
        run_on_ones(session, sizes)
    assert session.stats()["compilations"] == compilations > 0
    assert resident_bytes() - memory < ALLOWED_GROWTH_BYTES


def test_a_second_process_compiles_nothing(model, tmp_path):
    command = [sys.executable, "-c", COUNT_COMPILATIONS, model, tmp_path / "cache"]
    first_count, first_total = subprocess.check_output(command).split()
    second_count, second_total = subprocess.check_output(command).split()
    assert int(first_count) > 0 == int(second_count)
    assert first_total == second_total


def test_another_build_does_not_take_the_cached_kernels(tmp_path):
    onnx.save(transformer_block.make_model(), tmp_path / "block.onnx")
    command = [
        sys.executable,
        "-c",
        COUNT_COMPILATIONS,
        tmp_path / "block.onnx",
        tmp_path / "cache",
    ]
    package = shutil.copytree(Path(kiln.__file__).parent, tmp_path / "copy/kiln")

    def count_compilations():
        environment = {**os.environ, "PYTHONPATH": str(package.parent)}
        return int(subprocess.check_output(command, env=environment).split()[0])

    first_count = int(subprocess.check_output(command).split()[0])
    assert first_count > 0 == count_compilations()
    library = bytearray((package / "libkiln.so").read_bytes())
    note = struct.pack("<III4s", 4, 20, 3, b"GNU")  # The header of a build ID of 20 bytes.
    library[library.index(note) + len(note)] ^= 1
    (package / "libkiln.so").write_bytes(library)
    assert count_compilations() == first_count
