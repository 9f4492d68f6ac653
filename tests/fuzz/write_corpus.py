"""Writes the ONNX and TensorFlow models in corpus/, which mutation_test.c damages.

It needs tests/python and the kiln package on PYTHONPATH.
"""

from pathlib import Path

import numpy as np
import onnx

import tensorflow_files
from test_tensorflow_graphs import DOUBLING, SQUARING

HEADER = '<ir_version: 9, opset_import: ["" : 18]>'

GRAPHS = [
    """vision (float[n,2,6,6] x) => (float[n,2] y)
    <float[2,1,2,2] w = {1,2,3,4,5,6,7,8}, float[2] b = {1,2}, float[2,2] m = {1,2,3,4},
     int64[8] q = {0,0,1,1,0,0,1,1}> {
      p = Pad <mode = "reflect"> (x, q)
      c = Conv <group = 2, pads = [1,0,0,1], strides = [1,2], dilations = [1,1]> (p, w, b)
      d = BatchNormalization (c, b, b, b, b)
      e = MaxPool <kernel_shape = [2,2], strides = [2,2], ceil_mode = 1> (d)
      f = GlobalAveragePool (e)
      g = Flatten <axis = 1> (f)
      y = Gemm <transB = 1> (g, m, b)
    }""",
    """text (int64[n,s] x) => (float[n,s,?] y)
    <float[3,4] t = {1,2,3,4,5,6,7,8,9,0,1,2}, float[4] b = {1,2,3,4}, int64[1] o = {0},
     int64[1] l = {2}, int64[2] r = {2,-1}> {
      e = Gather <axis = 0> (t, x)
      a = LayerNormalization <axis = -1> (e, b, b)
      k = Transpose <perm = [0,2,1]> (a)
      m = MatMul (a, k)
      w = Softmax <axis = 2> (m)
      v = MatMul (w, a)
      z = Shape (v)
      h = Slice (z, o, l)
      j = Concat <axis = 0> (h, r)
      u = Reshape (v, j)
      y = ReduceMean <keepdims = 0> (u, l)
    }""",
    """control (float[2] x, bool p) => (float[2] y, float[?,2] s) <int64 n = {3}> {
      y, s = Loop (n, p, x) <body = b (int64 i, bool c, float[2] v)
                                    => (bool d, float[2] w, float[2] t) {
        d = Identity (c)
        w = If (c) <then_branch = f () => (float[2] a) { a = Add (v, x) },
                    else_branch = g () => (float[2] e) { e = Neg (v) }>
        t = Tanh (w)
      }>
    }""",
]

if __name__ == "__main__":
    for graph in GRAPHS:
        model = onnx.parser.parse_model(HEADER + graph)
        onnx.save(model, Path(__file__).parent / "corpus" / f"{model.graph.name}.onnx")
    count = tensorflow_files.graph(tensorflow_files.constant("n", np.int32(3)))
    for name, graph_def in {"frame": DOUBLING, "list": count + SQUARING}.items():
        (Path(__file__).parent / "corpus" / f"{name}.pb").write_bytes(graph_def)
