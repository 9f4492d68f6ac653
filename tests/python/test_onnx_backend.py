"""The node tests of the installed onnx package, through kiln.backend."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.loader import load_model_tests

import kiln
import kiln.backend
from onnx_checks import MODES, plain_onnxruntime
from text_models import ELEMENT_TYPES

# Releases expect different results, so the cases of another one would prove nothing.
RELEASE = "1.24"

TENSOR_TYPES = {getattr(onnx.TensorProto, name.upper()) for name in [*ELEMENT_TYPES, "string"]}

# Their expected results come from another generator of random numbers.
RANDOM = re.compile("bernoulli")

# What Kiln refuses, by a part of the test's name, and what its error must name.
REFUSED = {
    "adagrad": "Adagrad",
    "adam": "Adam",
    "dequantizepacked": "DequantizePacked",
    "flexattention(?!.*expanded)": "FlexAttention",
    "image_decoder": "ImageDecoder",
    "maxunpool_export_with_output_shape": "output_shape",
    "momentum": "Momentum",
    "regex_full_match": "RegexFullMatch",
    "string_concat": "StringConcat",
    "string_split": "StringSplit",
    "strnormalizer": "StringNormalizer",
    "tfidfvectorizer": "TfIdfVectorizer",
    "training_dropout(?!_zero_ratio)": "training mode",
}

# Their files hold the rounding noise of an f32 transform, 2e-7, where the answer is 0.
INVERSE_TRANSFORMS = ["test_dft_inverse", "test_dft_inverse_opset19"]

# ONNX Runtime's results stand in for the stated ones. The first counts the overhang of ceil_mode as
# padding, which onnx's reference evaluator does too, but PyTorch and ONNX Runtime do not. The rest
# spell out log(sum(exp(x))), which rounds to 0, but state what only a spelling with Log1p gives.
HELD_TO_ONNXRUNTIME = re.compile(
    "averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
    "|logsoftmax_small_log_probability_float(32|64).*expanded(_ver18)?$"
)

# What onnx's own runner allows, as no case's tolerance reaches one step of this type.
BFLOAT16_TOLERANCE = 2**-6


def load_cases():
    """The package makes them as it is asked, and some of them overflow on purpose."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return sorted(load_model_tests(kind="node"), key=lambda case: case.name)


def is_supported(port):
    item = port.type.sequence_type.elem_type if port.type.HasField("sequence_type") else port.type
    return item.tensor_type.elem_type in TENSOR_TYPES


def has_supported_ports(case):
    graph = case.model.graph
    return all(map(is_supported, [*graph.input, *graph.output]))


ALL_CASES = load_cases() if onnx.__version__.startswith(f"{RELEASE}.") else []
CASES = [case for case in ALL_CASES if has_supported_ports(case) and not RANDOM.search(case.name)]


def refusal_of(case):
    return next((name for part, name in REFUSED.items() if re.search(part, case.name)), None)


def as_array(value):
    """A sequence stays a list."""
    if isinstance(value, list):
        return as_arrays(value)
    is_stored = isinstance(value, onnx.TensorProto)
    return onnx.numpy_helper.to_array(value) if is_stored else np.asarray(value)


def as_arrays(values):
    return [as_array(value) for value in values]


def inputs_of(case):
    inputs, _ = case.data_sets[0]
    return as_arrays(inputs)


def expected_results(case):
    if HELD_TO_ONNXRUNTIME.search(case.name):
        names = [port.name for port in case.model.graph.input]
        return plain_onnxruntime(case.model).run(None, dict(zip(names, inputs_of(case))))
    if case.name not in INVERSE_TRANSFORMS:
        _, outputs = case.data_sets[0]
        return as_arrays(outputs)
    signal = inputs_of(case)[0].astype(float) @ [1, 1j]
    exact = np.fft.ifft(signal, axis=1)
    return [np.stack([exact.real, exact.imag], -1).astype(np.float32)]


def run_case(case, flags):
    return kiln.backend.run_model(case.model, inputs_of(case), flags=flags)


def for_cases(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def test_the_cases_are_those_of_the_pinned_release():
    assert ALL_CASES, f"expected onnx {RELEASE}, but {onnx.__version__} is installed"


def expect_close(results, expectations, case):
    for result, expected in zip(results, expectations, strict=True):
        if isinstance(expected, list):
            expect_close(result, expected, case)
        elif expected.dtype.kind in "OU":
            assert (result.shape, result.tolist()) == (expected.shape, expected.tolist())
        elif expected.dtype.kind in "biu":
            np.testing.assert_array_equal(result, expected, strict=True)
        else:
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
            rtol = BFLOAT16_TOLERANCE if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                result.astype(float), expected.astype(float), rtol, case.atol
            )


@MODES
@for_cases([case for case in CASES if not refusal_of(case)])
def test_gives_the_expected_results(case, flags):
    expect_close(run_case(case, flags), expected_results(case), case)


@for_cases([case for case in CASES if refusal_of(case)])
def test_refuses_by_name(case):
    with pytest.raises(kiln.Error, match=refusal_of(case)):
        run_case(case, None)


def test_refuses_other_types_as_ports():
    for case in ALL_CASES:
        if not has_supported_ports(case):
            inputs = inputs_of(case) if all(map(is_supported, case.model.graph.input)) else []
            with pytest.raises(kiln.Error, match="supported"):
                kiln.backend.run_model(case.model, inputs)


def test_runs_one_node():
    node = onnx.helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    results = kiln.backend.run_node(node, [np.float32([[1, 2], [3, 4]]), np.int64([1])])
    assert results["y"].tolist() == [3, 7]
    with pytest.raises(kiln.Error, match="expected 2 inputs, but got 1"):
        kiln.backend.run_node(node, [np.float32([1])])
    with pytest.raises(kiln.Error, match="expected CPU"):
        kiln.backend.run_node(node, [np.float32([1]), np.int64([0])], "CUDA")
