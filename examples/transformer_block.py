"""A transformer block as an ONNX model, with seeded random weights.

Usage: python transformer_block.py block.onnx
"""

import sys

import numpy as np
import onnx

WIDTH = 128
HEADS = 4
HIDDEN = 4 * WIDTH

TEXT = f"""
<ir_version: 9, opset_import: ["": 20]>
block (float[batch, sequence, {WIDTH}] x) => (float[batch, sequence, {WIDTH}] y) {{
    split_shape = Constant <value_ints = [0, 0, {HEADS}, {WIDTH // HEADS}]> ()
    joined_shape = Constant <value_ints = [0, 0, {WIDTH}]> ()
    scale = Constant <value_float = {(WIDTH / HEADS) ** -0.5}> ()

    normed = LayerNormalization (x, attention_gain)
    query = MatMul (normed, query_weights)
    key = MatMul (normed, key_weights)
    value = MatMul (normed, value_weights)
    query_split = Reshape (query, split_shape)
    key_split = Reshape (key, split_shape)
    value_split = Reshape (value, split_shape)
    query_heads = Transpose <perm = [0, 2, 1, 3]> (query_split)
    key_heads = Transpose <perm = [0, 2, 3, 1]> (key_split)
    value_heads = Transpose <perm = [0, 2, 1, 3]> (value_split)
    scores = MatMul (query_heads, key_heads)
    scaled = Mul (scores, scale)
    attention = Softmax (scaled)
    context_heads = MatMul (attention, value_heads)
    context_split = Transpose <perm = [0, 2, 1, 3]> (context_heads)
    context = Reshape (context_split, joined_shape)
    projected = MatMul (context, output_weights)
    attended = Add (x, projected)

    renormed = LayerNormalization (attended, hidden_gain)
    widened = MatMul (renormed, up_weights)
    biased = Add (widened, up_bias)
    hidden = Gelu (biased)
    narrowed = MatMul (hidden, down_weights)
    y = Add (attended, narrowed)
}}
"""

WEIGHT_SHAPES = {
    "attention_gain": [WIDTH],
    "query_weights": [WIDTH, WIDTH],
    "key_weights": [WIDTH, WIDTH],
    "value_weights": [WIDTH, WIDTH],
    "output_weights": [WIDTH, WIDTH],
    "hidden_gain": [WIDTH],
    "up_weights": [WIDTH, HIDDEN],
    "up_bias": [HIDDEN],
    "down_weights": [HIDDEN, WIDTH],
}


def make_model() -> onnx.ModelProto:
    model = onnx.parser.parse_model(TEXT)
    for node in model.graph.node:
        node.name = node.output[0]
    generator = np.random.default_rng(0)
    for name, shape in WEIGHT_SHAPES.items():
        mean = 1 if name.endswith("gain") else 0
        weights = generator.normal(mean, shape[0] ** -0.5, shape).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    return model


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    onnx.save(make_model(), sys.argv[1])
