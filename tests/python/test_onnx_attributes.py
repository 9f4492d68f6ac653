"""An attribute either takes effect, cannot matter, or is refused by name."""

import copy

import numpy as np
import onnx
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

import kiln
from onnx_checks import normal, one_node, parse
from test_onnx_backend import CASES, inputs_of, refusal_of
from test_onnx_classical import CASES as CLASSICAL
from test_onnx_classical import CORNERS
from test_onnx_ops import CASES as OTHER_FORMS
from test_quantized_ops import FLOATS, LAYERS


def run(model, feed):
    return kiln.Session(model.SerializeToString(), flags="--auto_jit=-1").run(None, feed)


def first_result(op, *inputs, **options):
    return run(*one_node(op, inputs, **options))[0]


@pytest.mark.parametrize("value", [0, 0.5, "text", [1, 2]])
def test_an_unknown_attribute_is_refused_by_name(value):
    with pytest.raises(kiln.Error, match='Relu "y0": the attribute "leak" is not supported'):
        first_result("Relu", normal(2), leak=value)


def test_so_is_one_in_a_function_or_a_branch():
    model = parse(
        """(float[2] x) => (float[2] y) { y = local.Rectify <slope = 0.5> (x) }
        <domain: "local", opset_import: ["": 19]>
        Rectify <slope> (a) => (b) { b = Relu <leak: float = @slope> (a) }"""
    )
    with pytest.raises(kiln.Error, match='"leak"'):
        run(model, {"x": normal(2)})
    model = parse(
        """(bool c, float[2] x) => (float[2] y) {
            y = If(c) <then_branch = a () => (float[2] r) { r = Relu <leak = 0.5> (x) },
                       else_branch = b () => (float[2] r) { r = Neg(x) }>
        }"""
    )
    with pytest.raises(kiln.Error, match='"leak"'):
        run(model, {"c": np.array(True), "x": normal(2)})


@pytest.mark.parametrize(
    ("op", "inputs", "options", "name"),
    [
        ("Conv", [normal(1, 1, 5), normal(1, 1, 3)], {"kernel_shape": [2]}, "kernel_shape"),
        ("RNN", [normal(2, 1, 3), *normal(2, 1, 3, 3)], {"hidden_size": 4}, "hidden_size"),
        ("Split", [normal(6)], {"outputs": 2, "num_outputs": 3}, "num_outputs"),
        ("Constant", [], {"value_int": 1, "value_float": 2.0}, "value_float"),
        ("Constant", [], {"value": onnx.GraphProto()}, '"value" must be a tensor or a list'),
    ],
)
def test_one_that_contradicts_the_node_is_refused(op, inputs, options, name):
    with pytest.raises(kiln.Error, match=name):
        first_result(op, *inputs, **options)


def test_hints_of_early_opsets_and_of_tools_are_accepted():
    x, ones = normal(2, 3), np.ones(3, np.float32)
    hints = {"consumed_inputs": [0], "__source": "layer 1"}
    np.testing.assert_array_equal(first_result("Neg", x, opset=1, **hints), -x)
    np.testing.assert_array_equal(first_result("Dropout", x, opset=6, is_test=1, ratio=0.3), x)
    product = first_result("Gemm", x, np.diag(ones), ones, opset=6, broadcast=1)
    np.testing.assert_array_equal(product, x + 1)
    np.testing.assert_array_equal(first_result("Einsum", x, opset=11, equation="ij->ji", N=1), x.T)
    options = {"opset": 6, "is_test": 1, "spatial": 1, "momentum": 0.5, "epsilon": 0.0}
    shifted = first_result("BatchNormalization", x, ones, ones, ones * 0, ones, **options)
    np.testing.assert_array_equal(shifted, x + 1)


@pytest.mark.parametrize(("op", "function"), [("Greater", np.greater), ("Pow", np.power)])
def test_an_early_axis_places_the_right_operand(op, function):
    x, y = np.float32([[1, 2], [3, 4]]), np.float32([1, 3])
    result = first_result(op, x, y, opset=1, broadcast=1, axis=0)
    np.testing.assert_allclose(result, function(x, y[:, None]), rtol=1e-6)


def test_batch_normalization_does_not_train_for_omitted_outputs():
    x, ones = normal(2, 3), np.ones(3, np.float32)
    inputs = [x, ones, ones, ones * 0, ones]
    model, feed = one_node("BatchNormalization", inputs, opset=9, epsilon=0.0)
    model.graph.node[0].output.extend([""] * 4)
    np.testing.assert_array_equal(run(model, feed)[0], x + 1)


# ONNX Runtime writes every default into the nodes that it saves, or hands to a provider.

CONTRIB_SCHEMAS = {
    schema.name: schema for schema in get_all_operator_schema() if schema.domain == "com.microsoft"
}


def defaults_of(node, opset):
    if node.domain == "com.microsoft":
        attributes = CONTRIB_SCHEMAS[node.op_type].attributes.values()
        defaults = [onnx.AttributeProto.FromString(each._default_value) for each in attributes]
    elif onnx.defs.has(node.op_type, opset, node.domain):
        attributes = onnx.defs.get_schema(node.op_type, opset, node.domain).attributes.values()
        defaults = [attribute.default_value for attribute in attributes]
    else:
        defaults = []
    return [default for default in defaults if default.type != onnx.AttributeProto.UNDEFINED]


def with_defaults(model):
    """None if all are there already."""
    filled = copy.deepcopy(model)
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    for node in filled.graph.node:
        given = {attribute.name for attribute in node.attribute}
        defaults = defaults_of(node, opsets[node.domain])
        node.attribute.extend(each for each in defaults if each.name not in given)
    return None if filled == model else filled


def sample_nodes():
    for case in CASES:
        if len(case.model.graph.node) == 1 and not refusal_of(case):
            names = [port.name for port in case.model.graph.input]
            yield case.name, case.model, dict(zip(names, inputs_of(case)))
    for name, (op, inputs, options) in OTHER_FORMS.items():
        yield name, *one_node(op, inputs, **options)
    for name, (model, feed) in [*LAYERS.items(), *FLOATS.items()]:
        yield name, model, feed
    for model, [feed] in [*CLASSICAL, *(case for case, _ in CORNERS.values())]:
        yield model.graph.node[0].op_type, model, feed


def expect_close(result, expected, name):
    if isinstance(expected, list):
        for pair in zip(result, expected, strict=True):
            expect_close(*pair, name)
    elif expected.dtype == object:
        np.testing.assert_array_equal(result, expected, name)
    else:
        np.testing.assert_allclose(
            np.float64(result), np.float64(expected), 1e-5, 1e-6, err_msg=name
        )


def test_every_default_can_be_written_out():
    checked = set()
    for name, model, feed in sample_nodes():
        filled = with_defaults(model)
        if filled is None:
            continue
        for result, expected in zip(run(filled, feed), run(model, feed), strict=True):
            expect_close(result, expected, name)
        checked.add(model.graph.node[0].op_type)
    assert len(checked) > 100
    assert {"LabelEncoder", "SVMClassifier", "Imputer", "TreeEnsembleClassifier"} <= checked
