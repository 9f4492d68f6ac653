"""Random nodes against ONNX Runtime and onnx's reference evaluator.

KILN_SEED and KILN_SEED_COUNT choose other and more nodes of each op.
"""

import os
import warnings

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

import kiln
from onnx_checks import COMPILED, parse, plain_onnxruntime
from onnx_random_nodes import GENERATORS, Draw

FIRST_SEED = int(os.environ.get("KILN_SEED", "0"))
SEED_COUNT = int(os.environ.get("KILN_SEED_COUNT", "4"))
TOLERANCES = {np.float16: 1e-2, np.float32: 1e-4, np.float64: 1e-4}

# The reference evaluator lacks these, or ignores most of their inputs and attributes.
WITHOUT_SECOND_OPINION = ["GlobalLpPool", "GRU", "LSTM", "OneHot", "RNN"]


def make_node(draw):
    """The node, and its inputs by name."""
    first, named = GENERATORS[draw.op](draw)
    arrays = list(first)
    for port in draw.schema.inputs[len(arrays) :]:
        value = named.get(port.name)
        arrays.append(np.int64(value) if isinstance(value, list) else value)
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    while not names[-1]:
        names.pop()
    node = onnx.helper.make_node(draw.op, names, [f"y{i}" for i in range(draw.output_count)])
    for name, value in named.items():
        if name in draw.schema.attributes and value is not None:
            value = float(value) if isinstance(value, np.ndarray) else value
            node.attribute.append(onnx.helper.make_attribute(name, value))
    return node, {name: np.array(array, order="C") for name, array in zip(names, arrays) if name}


def make_model(draw):
    """Each input is a constant or not, and each size of one is symbolic or not."""
    node, arrays = make_node(draw)
    feed = {name: array for name, array in arrays.items() if draw.random() < 0.6}
    model = parse("() => () {}", draw.opset, **{n: x for n, x in arrays.items() if n not in feed})
    model.graph.node.append(node)
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, node.output))
    for name, array in feed.items():
        shape = [None if draw.random() < 0.3 else size for size in array.shape]
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element_type, shape))
    return model, feed


def opinion(make_session, model, feed):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return [np.asarray(result) for result in make_session(model).run(None, feed)]
    except Exception:  # Each of the two lacks some types and attributes.
        return None


def is_close(result, expected):
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        return False
    if result.dtype.kind != "f":
        return np.array_equal(result, expected)
    tolerance = TOLERANCES[result.dtype.type]
    scale = max(1, np.abs(expected[np.isfinite(expected)]).max(initial=0))
    return np.allclose(result, expected, tolerance, tolerance * scale / 10, equal_nan=True)


def agree(results, expected):
    return len(results) == len(expected) and all(map(is_close, results, expected))


def agreed_results(op, model, feed):
    first = opinion(plain_onnxruntime, model, feed)
    if first is None or op in WITHOUT_SECOND_OPINION:
        return first
    return first if agree(opinion(ReferenceEvaluator, model, feed) or [], first) else None


@pytest.mark.parametrize("op", GENERATORS)
def test_gives_what_both_references_agree_on(op):
    compared = 0
    for seed in range(FIRST_SEED, FIRST_SEED + 50 * SEED_COUNT):
        model, feed = make_model(Draw(op, seed))
        expected = agreed_results(op, model, feed)
        if expected is None:
            continue
        for flags in (COMPILED, "--auto_jit=-1"):
            results = kiln.Session(model.SerializeToString(), flags=flags).run(None, feed)
            assert agree(results, expected), f"seed {seed}, {flags}: {onnx.printer.to_text(model)}"
        compared += 1
        if compared == SEED_COUNT:
            return
    pytest.fail(f"the references agree on only {compared} nodes")
