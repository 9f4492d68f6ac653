"""A pytest plugin that writes the fuzzers' seeds into a folder for each target.

The Python tests already make models of nearly every op. Under this plugin each test goes as far as
its first run, and what it gave to kiln.Session is kept.
"""

import contextlib
import hashlib
import io
import json
import os
import struct
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import kiln
import kiln.backend

sys.path.append(str(Path(__file__).parents[1] / "python"))
import tensorflow_files

SEEDS = Path(os.environ["KILN_SEEDS"])
MAX_SEED_BYTES = 1 << 14
COMPILED_SEEDS = 60
PART_SEPARATOR = b"\n--next file--\n"  # As in fuzzer.h.
PARTS = ["saved_model.pb", "variables/variables.index", "variables/variables.data-00000-of-00001"]
ASSET = "assets/words.txt"  # As in files.c.
MLIR_MAGIC = b"ML\xefR"
FORMATS = {b"\x08": "onnx", b"\x0a": "graph_def"}


def keep(target, content):
    if len(content) <= MAX_SEED_BYTES:
        (SEEDS / target).mkdir(parents=True, exist_ok=True)
        (SEEDS / target / hashlib.sha1(content).hexdigest()).write_bytes(content)


def with_constant_inputs(content, feed):
    """Sizes and axes that random inputs would never hit stay as the test gave them."""
    model = onnx.load_from_string(content)
    for name, value in list(feed.items())[1:]:
        if np.asarray(value).dtype.kind in "iu" or np.ndim(value) < 2:
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model.SerializeToString()


class Recorder:
    def __init__(self, model, flags=None, **options):
        keep("flags", (flags or "").encode())
        if isinstance(model, Path) and all((model / part).exists() for part in PARTS):
            files = PART_SEPARATOR.join((model / part).read_bytes() for part in PARTS)
            keep("saved_model", files)
            keep("checkpoint", files)
            if (asset := model / ASSET).exists():
                keep("asset", files + PART_SEPARATOR + asset.read_bytes())
                keep("saved_model", files + PART_SEPARATOR + asset.read_bytes())
        if not isinstance(model, bytes):
            pytest.skip()
        self.content, self.target = model, FORMATS.get(model[:1], "text_ir")
        if self.target == "text_ir" and MLIR_MAGIC in model:
            self.target = "stablehlo"
        keep(self.target, model)

    def get_inputs(self):
        graph = onnx.load_from_string(self.content).graph
        constants = {tensor.name for tensor in graph.initializer}
        return [port for port in graph.input if port.name not in constants]

    def get_outputs(self):
        return []

    def run(self, output_names, feed, **options):
        if self.target == "onnx":
            keep("onnx", with_constant_inputs(self.content, feed))
        pytest.skip()


def write_array_seeds():
    arrays = [np.zeros((2, 3), ">f4", "F"), np.ones(5, bool), np.int64(7), np.zeros((0, 2), "f2")]
    for array in [*arrays, np.array(["a", "字b"]), np.array([b"ab"])]:
        for version in [(1, 0), (2, 0)]:
            np.lib.format.write_array(file := io.BytesIO(), np.asarray(array), version)
            keep("npy", file.getvalue())
    # With a low limit, zipfile writes the records of a large archive.
    for limit in (zipfile.ZIP64_LIMIT, 1):
        for save in (np.savez, np.savez_compressed):
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(zipfile, "ZIP64_LIMIT", limit)
                save(file := io.BytesIO(), *arrays[:2])
            keep("npz", file.getvalue())


def write_variable_seeds():
    """For the model in try_safetensors."""
    total = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    seen = {"dtype": "BOOL", "shape": [1, 2], "data_offsets": [8, 10]}
    header = json.dumps({"__metadata__": {"type": "I64"}, "total": total, "seen": seen}).encode()
    keep("safetensors", struct.pack("<Q", len(header)) + header + bytes(range(10)))


def pytest_unconfigure():
    """Compiles some of the models that were kept."""
    command, file = Path(kiln.__file__).with_name("kiln"), SEEDS / "compiled_file"
    models = [*sorted((SEEDS / "onnx").iterdir())[:COMPILED_SEEDS], *(SEEDS / "text_ir").iterdir()]
    for number, model in enumerate(models):
        flag = ["--replicas=2", "--auto_jit=-1"][number % 2]
        arguments = [command, "compile", model, "-o", file, "--target_cpu=generic", flag]
        if subprocess.run(arguments, capture_output=True).returncode == 0:
            keep("compiled", file.read_bytes())


def pytest_configure():
    kiln.Session = kiln.backend.Session = Recorder
    tensorflow_files.checksum = lambda content: bytes(4)  # As the fuzzer computes them.
    write_array_seeds()
    write_variable_seeds()
    for encoding in ("utf-8-sig", "utf-16"):
        keep("flags", "--tf_xla_auto_jit=2\r\n--onednn_ops='a b,\"c\"'\r\n".encode(encoding))
    keep("flags", b"--contraction_choices=dot:f32:nx4:4x8:nx8/band=64,*/form=direct --tuned_on=a")
    for path in Path(__file__).parent.glob("models/*.kiln"):
        keep("text_ir", path.read_bytes())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """A test may fail in any way, as it has no real session."""
    with contextlib.suppress(Exception, pytest.fail.Exception, pytest.skip.Exception):
        yield
