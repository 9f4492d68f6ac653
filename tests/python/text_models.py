"""Small ONNX models from ONNX's text syntax."""

import onnx


def make_model(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 19]> test {graph}')
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return model


def model_bytes(graph, **weights):
    return make_model(graph, **weights).SerializeToString()


def identity(element_type, shape="rows, columns"):
    return model_bytes(
        f"({element_type}[{shape}] x) => ({element_type}[{shape}] y) {{ y = Identity(x) }}"
    )


SUM_AND_PRODUCT = model_bytes("""
    (float[batch, 3] a, float[3] b) => (float[batch, 3] sum, float[batch, 3] product) {
        sum = Add(a, b)
        product = Mul(a, b)
    }""")

# Counts in `total` for as many steps as it is told, which can be longer than anyone waits.
LONG_LOOP = model_bytes("""
    (int64 steps, float total) => (float next) {
        forever = Constant <value = bool {1}> ()
        next = Loop <body = body (int64 step, bool going, float old) => (bool still, float new) {
            one = Constant <value_float = 1.0> ()
            still = Identity(going)
            new = Add(old, one)
        }> (steps, forever, total)
    }""")

# ONNX's name for each element type, and NumPy's.
ELEMENT_TYPES = {
    **{name: name for name in ["bool", "float16", "bfloat16"]},
    **{f"{sign}int{bits}": f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]},
    "float": "float32",
    "double": "float64",
}
