"""What the tests of the ONNX importer share."""

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln

COMPILED = "--min_cluster_size=1 --enable_lazy_compilation=false"
MODES = pytest.mark.parametrize("flags", [COMPILED, "--auto_jit=-1"], ids=["compiled", "op_by_op"])


def parse(text, opset=19, **weights):
    """A model from a graph in ONNX's text syntax, and any functions after it."""
    opsets = f'["": {opset}, "com.microsoft": 1, "local": 1]'
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: {opsets}> test {text}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def one_node(op, inputs, outputs=1, opset=19, constants=(), **attributes):
    """A model of one node, and its feed. An input of None is omitted. Those whose positions are in
    `constants` are initializers, and the first axis of the first input is symbolic."""
    domain, _, name = op.rpartition(".")
    names = ["" if array is None else f"x{i}" for i, array in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)]
    model = parse("() => () {}", opset, **{names[i]: inputs[i] for i in constants})
    model.graph.node.append(
        onnx.helper.make_node(name, names, results, domain=domain, **attributes)
    )
    model.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, results))
    feed = {
        names[i]: np.asarray(x) for i, x in enumerate(inputs) if names[i] and i not in constants
    }
    for input_name, array in feed.items():
        shape = ["first", *array.shape[1:]] if input_name == "x0" else array.shape
        element_type = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(input_name, element_type, shape)
        )
    return model, feed


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def plain_onnxruntime(model):
    """A session that runs each node as it is written."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def save_optimized(source, target):
    """As ONNX Runtime rewrites a model for any CPU."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def expect_like_onnxruntime(model, feeds, flags):
    session = kiln.Session(model.SerializeToString(), flags=flags)
    reference = plain_onnxruntime(model)
    for feed in feeds:
        for result, expected in zip(
            session.run(None, feed), reference.run(None, feed), strict=True
        ):
            np.testing.assert_allclose(result, expected, rtol=1e-4, atol=2e-5, strict=True)
    return session
