"""The node tests of the installed onnx package, through kiln.backend."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import kiln
import kiln.backend
from onnx_checks import MODES
from text_models import ELEMENT_TYPES

# Releases contradict each other: 1.24 expects other results of Resize with aligned corners.
if not onnx.__version__.startswith("1.22."):
    reason = "other releases expect other results; tools/requirements.txt pins onnx 1.22"
    pytest.skip(reason, allow_module_level=True)

TENSOR_TYPES = {getattr(onnx.TensorProto, name.upper()) for name in ELEMENT_TYPES}

# Their expected results come from another generator of random numbers.
RANDOM = re.compile("bernoulli")

# What Kiln refuses, by a part of the test's name, and what its error must name.
REFUSED = {
    "adagrad": "Adagrad",
    "adam": "Adam",
    "ai_onnx_ml": "ai.onnx.ml",
    "flexattention(?!.*expanded)": "FlexAttention",
    "image_decoder": "ImageDecoder",
    "maxunpool_export_with_output_shape": "output_shape",
    "momentum": "Momentum",
    "tfidfvectorizer": "TfIdfVectorizer",
    "training_dropout(?!_zero_ratio)": "training mode",
}

# Their files hold the rounding noise of an f32 transform, 2e-7, where the answer is 0.
INVERSE_TRANSFORMS = ["test_dft_inverse", "test_dft_inverse_opset19"]


def read_model(case):
    return onnx.load(Path(case.model_dir, "model.onnx"))


def is_plain(port):
    return port.type.tensor_type.elem_type in TENSOR_TYPES


def has_plain_tensors(case):
    graph = read_model(case).graph
    return all(map(is_plain, [*graph.input, *graph.output]))


ALL_CASES = sorted(load_model_tests(kind="node"), key=lambda case: case.name)
CASES = [case for case in ALL_CASES if has_plain_tensors(case) and not RANDOM.search(case.name)]


def refusal_of(case):
    return next((name for part, name in REFUSED.items() if re.search(part, case.name)), None)


def read_tensors(case, kind):
    files = Path(case.model_dir, "test_data_set_0").glob(f"{kind}_*.pb")
    in_order = sorted(files, key=lambda file: int(file.stem.split("_")[1]))
    return [onnx.numpy_helper.to_array(onnx.load_tensor(file)) for file in in_order]


def expected_results(case):
    if case.name not in INVERSE_TRANSFORMS:
        return read_tensors(case, "output")
    signal = read_tensors(case, "input")[0].astype(float) @ [1, 1j]
    exact = np.fft.ifft(signal, axis=1)
    return [np.stack([exact.real, exact.imag], -1).astype(np.float32)]


def run_case(case, flags):
    model = read_model(case)
    return kiln.backend.run_model(model, read_tensors(case, "input"), flags=flags)


def for_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


@MODES
@for_cases([case for case in CASES if not refusal_of(case)])
def test_gives_the_expected_results(case, flags):
    for result, expected in zip(run_case(case, flags), expected_results(case), strict=True):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "biu":
            np.testing.assert_array_equal(result, expected)
        else:
            np.testing.assert_allclose(
                result.astype(float), expected.astype(float), case.rtol, case.atol
            )


@for_cases([case for case in CASES if refusal_of(case)])
def test_refuses_by_name(case):
    with pytest.raises(kiln.Error, match=refusal_of(case)):
        run_case(case, None)


def test_refuses_other_types_and_sequences_as_ports():
    for case in ALL_CASES:
        if not has_plain_tensors(case):
            model = read_model(case)
            inputs = read_tensors(case, "input") if all(map(is_plain, model.graph.input)) else []
            with pytest.raises(kiln.Error, match="supported"):
                kiln.backend.run_model(model, inputs)


def test_runs_one_node():
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    results = kiln.backend.run_node(node, [np.float32([[1, 2], [3, 4]]), np.int64([1])])
    assert results["y"].tolist() == [3, 7]
    with pytest.raises(kiln.Error, match="expected 2 inputs, but got 1"):
        kiln.backend.run_node(node, [np.float32([1])])
    with pytest.raises(kiln.Error, match="expected CPU"):
        kiln.backend.run_node(node, [np.float32([1]), np.int64([0])], "CUDA")
