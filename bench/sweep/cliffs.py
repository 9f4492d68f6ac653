"""Small graphs of kinds on which Kiln has been far slower than ONNX Runtime, with their sizes."""

from typing import Any

import numpy as np

from bench.sweep.graphs import (
    Array,
    Graph,
    Operand,
    Shape,
    Sizes,
    boxes,
    given,
    integers,
    node,
    normal,
    permutation,
    uniform,
    weights,
)


def draw_causal_mask(_: np.random.Generator, shape: Shape, __: Sizes) -> Array:
    return np.triu(np.full(shape, -1e9, np.float32), 1)


def draw_scores(random: np.random.Generator, shape: Shape, _: Sizes) -> Array:
    """Mostly low, and distinct, so that no tie decides the result."""
    count = int(np.prod(shape))
    return np.asarray((random.permutation(count) / count) ** 8, np.float32).reshape(shape)


def draw_regions(random: np.random.Generator, shape: Shape, sizes: Sizes) -> Array:
    """Small ones, and one that covers the whole image."""
    regions = boxes(extent=600, sides=(10, 80)).draw(random, shape, sizes)
    regions[-1] = 0, 0, 690, 690
    return regions


def running_maximum(count: int) -> str:
    rows, maxima = (", ".join(f"{letter}{i}" for i in range(count)) for letter in "rm")
    chain = " ".join(f"m{i} = Max(m{i - 1}, r{i})" for i in range(1, count))
    split = f"{rows} = Split<axis=2, num_outputs={count}>(x0)"
    return f"{split} m0 = Identity(r0) {chain} y0 = Concat<axis=2>({maxima})"


def nodes(text: str, *operands: Any) -> Graph:
    return Graph("", text, operands)


LOOP_UNTIL_DONE = """
    y0 = Loop(x1, x2) <body = trip (int64 i, bool c) => (bool more, float[512] row) {
        factor = Cast<to=1>(i) row = Mul(x0, factor) next = Add(i, x3) more = Less(next, x1) }>"""

CLIFFS: dict[str, tuple[Graph, Sizes]] = {
    "masked_softmax_tail": (
        nodes(
            "sum = Add(x0, x1) y0 = Softmax(sum)",
            normal("B", "T", "T"),
            Operand(("T", "T"), draw_causal_mask),
        ),
        {"B": 8, "T": 256},
    ),
    "mish_of_wide_inputs": (node("Mish", normal("N", scale=50)), {"N": 1 << 18}),
    "reflect_pad": (
        node('Pad<mode="reflect">', normal(1, 32, "H", "W"), [0, 0, 1, 1] * 2),
        {"H": 128, "W": 128},
    ),
    "heatmap_peaks": (
        node("MaxPool<kernel_shape=[9,9],pads=[4,4,4,4]>", normal(1, 1, "H", "W")),
        {"H": 480, "W": 640},
    ),
    "long_pooling_window": (
        node("MaxPool<kernel_shape=[101],pads=[50,50]>", normal("B", 32, "T")),
        {"B": 8, "T": 2000},
    ),
    "dilated_stem": (
        node("Conv<dilations=[3,3],strides=[2,2]>", normal(1, 3, "H", "W"), weights(64, 3, 7, 7)),
        {"H": 448, "W": 448},
    ),
    "depthwise_upsampling": (
        node("ConvTranspose<group=128,strides=[2]>", normal(1, 128, "T"), weights(128, 1, 12)),
        {"T": 2000},
    ),
    "queries_against_documents": (
        nodes("t = Transpose(x1) y0 = MatMul(x0, t)", normal("T", 1024), normal("N", 1024)),
        {"T": 64, "N": 500},
    ),
    "gradient_of_weights": (
        node("Gemm<transA=1>", normal("B", 1024), normal("B", 256)),
        {"B": 512},
    ),
    "low_rank_projection": (node("MatMul", normal("T", 4096), weights(4096, 8)), {"T": 256}),
    "small_lstm_of_a_large_batch": (
        node("LSTM<hidden_size=32>", normal("T", "B", 8), weights(1, 128, 8), weights(1, 128, 32)),
        {"T": 8, "B": 1024},
    ),
    "suppression": (
        node(
            "NonMaxSuppression",
            boxes(1, "N", extent=600, sides=(10, 80)),
            Operand((1, 80, "N"), draw_scores),
            *([200], [0.5], [0.05]),
        ),
        {"N": 8400},
    ),
    "roi_align": (
        node(
            "RoiAlign<output_height=7,output_width=7,spatial_scale=0.125>",
            normal(1, 256, "H", "W"),
            Operand(("N", 4), draw_regions),
            integers("N", below=1),
        ),
        {"H": 88, "W": 88, "N": 50},
    ),
    "full_sort": (
        nodes("count = Shape<start=1>(x0) y0, order = TopK(x0, count)", normal(1, "N")),
        {"N": 150_000},
    ),
    "top_of_short_rows": (
        nodes("y0, order = TopK(x0, x1)", normal("N", 8), [2]),
        {"N": 20_000},
    ),
    "running_sum": (node("CumSum", normal("N", "T"), 1), {"N": 64, "T": 4096}),
    "scatter_of_elements": (
        node("ScatterElements<axis=1>", normal("N", "T"), permutation("N", "T"), normal("N", "T")),
        {"N": 512, "T": 512},
    ),
    "grid_sample": (
        node("GridSample", normal(1, 32, "H", "W"), uniform(1, "H", "W", 2, low=-1, high=1)),
        {"H": 96, "W": 96},
    ),
    "fourier_of_any_length": (node("DFT", normal("B", "T", 1)), {"B": 4, "T": 2048}),
    "loop_until_done": (nodes(LOOP_UNTIL_DONE, normal(512), given(2000), True, 1), {}),
    "unrolled_running_maximum": (nodes(running_maximum(256), normal(1, 32, 256, "W")), {"W": 256}),
}
