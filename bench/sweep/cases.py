"""The sweep's cases: at least one for each op in the table of docs/onnx.md.

C is the channels, and E half a head of attention. N = H * W = B * T is the rest of a tensor. Of
those, N, H and B grow with the size, so each case's work must be in proportion to one of them.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from bench.sweep.graphs import (
    Graph,
    Operand,
    boxes,
    constant,
    each,
    extents,
    given,
    integers,
    node,
    normal,
    permutation,
    uniform,
    weights,
)

OF_OPSET_29 = "CausalConvWithState Expm1 GeGLU GroupedMatMul LinearAttention Log1p LogCumSumExp"
OF_OPSET_29 += " Pack Unpack"

WITHOUT_CASE = {
    **dict.fromkeys(["Constant", "Shape", "Size"], "It reads no elements."),
    **dict.fromkeys(
        ["Optional", "OptionalGetElement", "OptionalHasElement"], "It only wraps a tensor."
    ),
    **dict.fromkeys(
        ["SequenceEmpty", "SequenceErase", "SequenceInsert", "SequenceLength"],
        "It only lists tensors.",
    ),
    **dict.fromkeys(OF_OPSET_29.split(), "ONNX Runtime does not read its opset."),
    **dict.fromkeys(
        ["ai.onnx.ml.CategoryMapper", "ai.onnx.ml.ZipMap"], "It gives or takes no numbers."
    ),
    "ai.onnx.ml.DictVectorizer": "It takes a dict, not a tensor.",
    "MelWeightMatrix": "Its operands are constants in practice, so it is computed at load.",
    **dict.fromkeys(["SwiGLU", "com.microsoft.QLinearReduceMean"], "ONNX Runtime cannot run it."),
}

# Tolerances, for results that are random, and for those that are quantized in each iteration.
RANDOM, REQUANTIZED = math.inf, 5e-2

ROWS, COLUMNS = normal("N", "C"), normal("C", "N")
IMAGE, TOKENS = normal(1, "C", "H", "W"), normal("B", "T", "C")
HEADS, HEAD_TOKENS = normal("B", 2, "T", "2*E"), normal("B", "T", "4*E")
FRACTIONS, POSITIVES = uniform("N", "C", low=0.1, high=0.9), uniform("N", "C", low=1, high=9)
NEAR_ONE = uniform("N", "C", low=0.999, high=1.001)
INTEGERS = integers("N", "C", low=1, below=1000, dtype=np.int32)
FLAGS = integers("N", "C", below=2, dtype=bool)
PER_CHANNEL, VARIANCES = weights("C"), constant(uniform("C", low=1, high=2))
MATRIX, FILTER = weights("C", "C"), weights("C", "C", 3, 3)
ROW_COUNT = extents("N", is_scalar=True)


def codes(*shape: int | str) -> Operand:
    return integers(*shape, below=256, dtype=np.uint8)


def small_codes(*shape: int | str) -> Operand:
    """Weights of 7 bits, whose sums do not saturate in ONNX Runtime."""
    return constant(integers(*shape, low=-63, below=64, dtype=np.int8))


# A scale and a zero point.
U8, I8, SUMS = (0.02, np.uint8(128)), (0.01, np.int8(0)), (0.5, np.uint8(128))
CODES, IMAGE_CODES = codes("N", "C"), codes(1, "C", "H", "W")

ELEMENTWISE = [
    *each("Abs Asinh Atan Ceil Cos Cosh Erf Exp Floor IsInf IsNaN Neg Round Sign", ROWS),
    *each("Sin Sinh Tan Tanh", ROWS),
    *each("Acos Asin Atanh", FRACTIONS),
    *each("Acosh Log Reciprocal Sqrt", POSITIVES),
    *each("Add Sub Mul Div Equal Greater GreaterOrEqual Less LessOrEqual", ROWS, ROWS),
    *each("Max Min Mean Sum", ROWS, ROWS, ROWS),
    *each("Add Div", ROWS, normal("C")),
    node("Mul", ROWS, normal("N", 1)),
    node("Add", IMAGE, weights("C", 1, 1)),
    node("Add", normal("N", 1), normal("C")),
    *each("Pow Mod<fmod=1>", POSITIVES, POSITIVES),
    node("Pow", ROWS, 2.0, note="squared"),
    node("Pow", POSITIVES, 0.7, note="to a constant"),
    *each("Add Div Mod BitwiseAnd BitwiseOr BitwiseXor", INTEGERS, INTEGERS, note="i32"),
    node("BitwiseNot", INTEGERS),
    node('BitShift<direction="LEFT">', CODES, integers("N", "C", below=8, dtype=np.uint8)),
    *each("And Or Xor", FLAGS, FLAGS),
    node("Not", FLAGS),
    node("Where", FLAGS, ROWS, ROWS),
    node("Clip", ROWS, 0.0, 6.0),
    *each("Cast<to=6> Cast<to=7> Cast<to=9> Cast<to=10> Cast<to=11>", POSITIVES),
    node("Cast<to=1>", CODES, note="u8"),
    node("Cast<to=1>", integers("N", "C", below=1000), note="i64"),
    node("CastLike", INTEGERS, 1.0),
    node("BitCast<to=6>", ROWS, opset=26),
]

ACTIVATIONS = [
    *each("Celu Dropout Elu Gelu HardSigmoid HardSwish LeakyRelu Mish Relu Selu Shrink", ROWS),
    *each('Sigmoid Softplus Softsign ThresholdedRelu Gelu<approximate="tanh">', ROWS),
    node("Swish", ROWS, opset=24),
    node("PRelu", IMAGE, weights("C", 1, 1)),
    *each("Hardmax LogSoftmax Softmax", ROWS),
    *each("Hardmax LogSoftmax Softmax", COLUMNS),
    *each("Hardmax<axis=1> Softmax<axis=1>", IMAGE),
]

GENERATORS = [
    node("ConstantOfShape", extents("N", "C")),
    node("EyeLike", ROWS),
    node("OneHot", integers("N", below="C"), extents("C"), [0.0, 1.0]),
    node("Range", 0, extents("N*C", is_scalar=True), 1),
    *each("BlackmanWindow HammingWindow HannWindow", ROW_COUNT),
    *each("Bernoulli RandomNormalLike RandomUniformLike", FRACTIONS, tolerance=RANDOM),
    *each("RandomNormal<shape=[1000,64]> RandomUniform<shape=[1000,64]>", tolerance=RANDOM),
    *each("Multinomial Multinomial<sample_size=8>", ROWS, tolerance=RANDOM),
    node("Multinomial", COLUMNS, tolerance=RANDOM),
]

LAYOUT = [
    *each("Identity Flatten<axis=0> Transpose", ROWS),
    node("Transpose", COLUMNS),
    node("Transpose<perm=[0,2,3,1]>", IMAGE),
    node("Transpose<perm=[0,3,1,2]>", normal(1, "H", "W", "C")),
    *each("Transpose<perm=[1,0,2]> Transpose<perm=[0,2,1]>", TOKENS),
    node("Transpose<perm=[0,3,1,2]>", codes(1, "H", "W", "C"), note="u8"),
    node("Reshape", ROWS, [-1]),
    *each("Squeeze Unsqueeze", IMAGE, [0]),
    *each("Concat<axis=0> Concat<axis=1>", ROWS, ROWS),
    node("Concat<axis=1>", *[normal("N", 1)] * 6),
    *each("Split<axis=0,num_outputs=2> Split<axis=1,num_outputs=2>", ROWS, results=2),
    node("Expand", normal("N", 1), extents(1, "C")),
    node("Expand", normal("C"), extents("N", 1)),
    node("Tile", ROWS, [2, 1], note="down"),
    node("Tile", ROWS, [1, 3], note="across"),
    *each(
        'DepthToSpace<blocksize=2> DepthToSpace<blocksize=2,mode="CRD">', normal(1, "4*C", "H", "W")
    ),
    node("SpaceToDepth<blocksize=2>", IMAGE),
]

INDEXING = [
    node("Slice", ROWS, [1], [-1], [0], note="rows"),
    node("Slice", ROWS, [1], [1000], [1], note="columns"),
    node("Slice", IMAGE, [0, 0], [9999, 9999], [2, 3], [2, 2], note="by twos"),
    node("Slice", ROWS, [-1], [-1000], [1], [-1], note="backwards"),
    node("DynamicSlice", ROWS, given([1]), given([-1]), [0], opset=9),
    node("CenterCropPad<axes=[2,3]>", IMAGE, extents("H", 20)),
    *each('Pad Pad<mode="reflect"> Pad<mode="edge"> Pad<mode="wrap">', IMAGE, [0, 0, 1, 1] * 2),
    node("Pad", ROWS, [0, 1, 0, 1]),
    node("Gather", ROWS, integers("N", below="N")),
    node("Gather<axis=1>", COLUMNS, integers("N", below="N")),
    node("Gather<axis=1>", ROWS, integers("C", below="C")),
    node("GatherElements", ROWS, integers("N", "C", below="N")),
    node("GatherElements<axis=1>", ROWS, integers("N", "C", below="C")),
    node("GatherND", ROWS, integers("N", 1, below="N")),
    node("GatherND", ROWS, integers("N", 2, below="C")),
    node("GatherND<batch_dims=1>", TOKENS, integers("B", "T", 1, below="T")),
    node("Scatter", ROWS, permutation("N", "C", axis=0), ROWS, opset=10),
    node("ScatterElements<axis=1>", ROWS, permutation("N", "C"), ROWS),
    node('ScatterElements<reduction="add">', ROWS, integers("N", "C", below="N"), ROWS),
    node("ScatterND", ROWS, permutation("N", 1, axis=0), ROWS),
    node("TensorScatter", HEADS, normal("B", 2, 1, "2*E"), integers("B", below="T"), opset=24),
    node("ReverseSequence<batch_axis=0,time_axis=1>", TOKENS, integers("B", low=1, below="T")),
    node("Trilu", TOKENS),
]

SELECTION = [
    node("Compress<axis=0>", ROWS, integers("N", below=2, dtype=bool)),
    node("Compress", ROWS, integers("N*C", below=2, dtype=bool)),
    node("NonZero", FLAGS),
    node("NonZero", ROWS, note="f32"),
    node("Unique", integers("N", below="N"), results=4),
    node("Unique<sorted=0>", integers("N", below="C"), results=4),
    node("Unique<axis=0>", integers("H", "C", below=4)),
    node(
        "NonMaxSuppression",
        boxes(1, "N", extent=600, sides=(10, 80)),
        uniform(1, "C", "N", low=0, high=1),
        [100],
        [0.5],
        [0.9],
    ),
]

REDUCERS = "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin"
REDUCERS += " ReduceProd ReduceSum ReduceSumSquare"
LABELS = integers("N", below="C")

REDUCTIONS = [
    *each(REDUCERS, NEAR_ONE, [1], note="of rows"),
    *each(REDUCERS, NEAR_ONE, [0], note="of columns"),
    *each("ReduceMax ReduceSum", POSITIVES, note="of all"),
    *each("ReduceMax ReduceMean", IMAGE, [1], note="of channels"),
    *each("ReduceMax ReduceMean ReduceSum", INTEGERS, [1], note="of rows of i32"),
    *each("ArgMax<axis=0> ArgMax<axis=1> ArgMin<axis=1>", ROWS),
    *each("ArgMax<axis=0> ArgMax<axis=1>", COLUMNS),
    node("CumSum", ROWS, 0, note="of columns"),
    node("CumSum", ROWS, 1, note="of rows"),
    node("CumSum", COLUMNS, 1, note="of rows"),
    node("CumProd", NEAR_ONE, 1, opset=26),
    node("TopK", ROWS, [2], results=2),
    node("TopK", COLUMNS, [50], results=2),
    *each("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", POSITIVES, LABELS),
]

NORMALIZATION = [
    node("BatchNormalization", IMAGE, PER_CHANNEL, PER_CHANNEL, PER_CHANNEL, VARIANCES),
    node("InstanceNormalization", IMAGE, PER_CHANNEL, PER_CHANNEL),
    node("GroupNormalization<num_groups=1>", IMAGE, PER_CHANNEL, PER_CHANNEL),
    *each("LRN<size=5> MeanVarianceNormalization LpNormalization<axis=1>", IMAGE),
    node("LpNormalization", ROWS),
    node("LayerNormalization", ROWS, PER_CHANNEL, PER_CHANNEL),
    *each("RMSNormalization SimplifiedLayerNormalization", ROWS, PER_CHANNEL, opset=23),
]

PRODUCTS = [
    *each("MatMul Gemm<transB=1>", ROWS, MATRIX),
    node("MatMul", ROWS, normal("C")),
    node("MatMul", COLUMNS, ROWS),
    node("MatMul", TOKENS, normal("B", "C", "T")),
    node("MatMul", normal("N", 3, 3), normal("N", 3, "C")),
    node("Gemm<transA=1>", ROWS, ROWS),
    node('Einsum<equation="btc,bsc->bts">', TOKENS, TOKENS),
    node('Einsum<equation="nc,nc->n">', ROWS, ROWS),
    node("Det", normal("N", 3, 3)),
    node("Det", normal("B", "E", "E", scale=0.3)),
]

SAME = "pads=[1,1,1,1]"
HALVING = "kernel_shape=[2,2],strides=[2,2]"

WINDOWS = [
    *each(f"Conv<{SAME}> Conv<strides=[2,2]> Conv<dilations=[2,2]>", IMAGE, FILTER),
    node("Conv", IMAGE, weights("C", "C", 1, 1)),
    node("Conv", normal(1, "C", "N"), weights("C", "C", 5)),
    node("Conv<pads=[1,1,1,1,1,1]>", normal(1, "C", 2, "H", "W"), weights(4, "C", 3, 3, 3)),
    node(f"Conv<group=3,{SAME}>", normal(1, "3*C", "H", "W"), weights("3*C", "C", 3, 3)),
    node("ConvTranspose<strides=[2,2]>", IMAGE, FILTER),
    node("ConvTranspose<strides=[2,2]>", IMAGE, weights("C", "C", 1, 1)),
    *each(f"AveragePool<{HALVING}> MaxPool<{HALVING}> LpPool<{HALVING}>", IMAGE),
    *each(f"AveragePool<kernel_shape=[3,3],{SAME}> MaxPool<kernel_shape=[3,3],{SAME}>", IMAGE),
    node(f"MaxPool<{HALVING}>", IMAGE, results=2, note="with indices"),
    *each("GlobalAveragePool GlobalLpPool GlobalMaxPool", IMAGE),
    Graph(
        "MaxPool and MaxUnpool",
        f"top, where = MaxPool<{HALVING}>(x0) y0 = MaxUnpool<{HALVING}>(top, where)",
        (IMAGE,),
    ),
    node(f"Col2Im<{SAME}>", normal(1, "9*C", "N"), extents("H", "W"), [3, 3]),
]

RESIZES = 'Resize Resize<mode="linear"> Resize<mode="cubic">'
REGIONS = boxes("B", extent=12, sides=(2, 10))
SMALL_IMAGE = normal(1, "C", 24, 24)

SAMPLING = [
    *each(RESIZES, IMAGE, None, [1.0, 1.0, 2.0, 2.0], note="doubled"),
    *each(RESIZES, IMAGE, None, [1.0, 1.0, 0.7, 0.7], note="by 0.7"),
    node('Resize<mode="linear",antialias=1>', IMAGE, None, [1.0, 1.0, 0.3, 0.3]),
    node('Resize<mode="linear">', IMAGE, None, None, extents(1, "C", "H", 50), note="to sizes"),
    node('Resize<mode="linear">', normal(1, "H", "W", "C"), None, [1.0, 2.0, 2.0, 1.0]),
    node("Upsample", IMAGE, [1.0, 1.0, 2.0, 2.0], opset=9),
    node("AffineGrid", normal(1, 2, 3), extents(1, "C", "H", "W")),
    *each('GridSample GridSample<mode="nearest">', IMAGE, uniform(1, "H", "W", 2, low=-1, high=1)),
    node(f"DeformConv<{SAME}>", IMAGE, FILTER, normal(1, 18, "H", "W")),
    node("RoiAlign<output_height=7,output_width=7>", SMALL_IMAGE, REGIONS, integers("B", below=1)),
    Graph(
        "MaxRoiPool",
        "regions = Pad(x1, x2) y0 = MaxRoiPool<pooled_shape=[7,7]>(x0, regions)",
        (SMALL_IMAGE, REGIONS, [0, 1, 0, 0]),
    ),
]

QUANTIZATION = [
    node("QuantizeLinear", ROWS, *U8),
    node("DequantizeLinear", CODES, *U8),
    node("QuantizeLinear<axis=1>", IMAGE, VARIANCES, constant(codes("C"))),
    node("DynamicQuantizeLinear", ROWS, results=3),
    node("MatMulInteger", CODES, small_codes("C", "C"), U8[1]),
    node("ConvInteger", IMAGE_CODES, constant(codes("C", "C", 3, 3)), U8[1], U8[1]),
    node("QLinearMatMul", CODES, *U8, small_codes("C", "C"), *I8, *SUMS),
    node("QLinearConv", IMAGE_CODES, *U8, small_codes("C", "C", 3, 3), *I8, *SUMS),
]

ANGLES, POSITIONS = weights(64, "E"), integers("B", "T", below=64)
ONE_HEAD = normal("B", "T", "2*E", scale=0.2)

ATTENTION = [
    *each("Attention Attention<is_causal=1>", HEADS, HEADS, HEADS, opset=23),
    *each(
        "RotaryEmbedding RotaryEmbedding<interleaved=1>", HEADS, ANGLES, ANGLES, POSITIONS, opset=23
    ),
]

SIGNALS = [
    node("DFT", normal("B", "T", 1)),
    node("DFT<inverse=1>", normal("B", 400, 2)),
    node("STFT", normal(1, "N", 1), 160, weights(400)),
]

# The hidden size is that of the weights, but ONNX Runtime needs it stated.
RECURRENT = [
    node(
        f"{op}<hidden_size=32>",
        sequence,
        weights(1, gates * 32, "C"),
        constant(normal(1, gates * 32, 32, scale=0.05)),
    )
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]
    for sequence in [normal("H", 1, "C"), normal(8, "B", "C")]
]

CONTROL = [
    Graph(
        "If",
        """y0 = If(x1) <then_branch = yes () => (float[] a) { a = Relu(x0) },
                        else_branch = no () => (float[] b) { b = Neg(x0) }>""",
        (ROWS, given(True)),
    ),
    Graph(
        "Loop",
        """y0 = Loop(x1, x2, x0) <body = trip (int64 i, bool c, float[] old)
               => (bool more, float[] new) { more = Identity(c) new = Add(old, x0) }>""",
        (ROWS, given(8), True),
    ),
    Graph(
        "Scan",
        """y0, y1 = Scan(x0, x1) <num_scan_inputs = 1, body = trip (float[] old, float[] row)
               => (float[] new, float[] out) { new = Add(old, row) out = Neg(new) }>""",
        (normal("C"), normal("H", "C")),
    ),
    Graph(
        "SplitToSequence and ConcatFromSequence",
        "parts = SplitToSequence(x0) y0 = ConcatFromSequence<axis=0, new_axis=1>(parts)",
        (TOKENS,),
    ),
    Graph(
        "SequenceConstruct, SequenceMap and SequenceAt",
        """both = SequenceConstruct(x0, x1)
           negated = SequenceMap(both) <body = item (float[] a) => (float[] b) { b = Neg(a) }>
           y0 = SequenceAt(negated, x2)""",
        (ROWS, ROWS, given(1)),
    ),
]

RETIRED = [
    *each("Affine<alpha=2.0,beta=1.0> ScaledTanh<alpha=2.0,beta=1.0>", ROWS, opset=9),
    *each("ParametricSoftplus<alpha=2.0,beta=1.0> Scale<scale=2.0>", ROWS, opset=9),
    node("Crop<border=[1,1,1,1]>", IMAGE, opset=9),
    node("ImageScaler<scale=2.0,bias=[1.0,2.0,3.0]>", normal(1, 3, "H", "W"), opset=9),
]


def microsoft(calls: str, *operands: Any, **options: Any) -> list[Graph]:
    return [node(f"com.microsoft.{call}", *operands, **options) for call in calls.split()]


TOKEN_IDS = integers("B", "T", below=2, dtype=np.int32)
TABLES = weights(2, "C"), weights(64, "C"), weights(2, "C")
LAST_POSITIONS = integers("B", low=63, below=64, dtype=np.int32)
NHWC_CODES = codes(1, "H", "W", "C")

FUSED = [
    *microsoft('FusedConv<activation="Relu">', IMAGE, FILTER),
    *microsoft('FusedGemm<activation="Relu"> FusedMatMul<transB=1> TransposeMatMul', ROWS, MATRIX),
    *microsoft("Gelu QuickGelu", ROWS),
    *microsoft("BiasGelu FastGelu", ROWS, PER_CHANNEL),
    *microsoft(
        "SkipLayerNormalization SkipSimplifiedLayerNormalization", TOKENS, TOKENS, PER_CHANNEL
    ),
    *microsoft(
        "EmbedLayerNormalization", TOKEN_IDS, TOKEN_IDS, *TABLES, *[PER_CHANNEL] * 2, results=2
    ),
    *microsoft("Attention<num_heads=1>", TOKENS, weights("C", "3*C"), weights("3*C")),
    *microsoft("MultiHeadAttention<num_heads=2>", *[HEAD_TOKENS] * 3),
    *microsoft(
        "GroupQueryAttention<num_heads=2,kv_num_heads=1>",
        *(HEAD_TOKENS, ONE_HEAD, ONE_HEAD, None, None, LAST_POSITIONS, given(64, np.int32)),
        results=3,
    ),
    *microsoft("RotaryEmbedding", HEADS, POSITIONS, ANGLES, ANGLES),
]

QUANTIZED_LAYERS = [
    *microsoft("QuantizeLinear", ROWS, *U8),
    *microsoft("DequantizeLinear", CODES, *U8),
    *microsoft("QLinearAdd QLinearMul", CODES, *U8, CODES, *U8, *SUMS),
    *microsoft("QLinearLeakyRelu QLinearSigmoid", CODES, *U8, *U8),
    *microsoft("QLinearSoftmax<opset=13>", CODES, *U8, 1 / 256, np.uint8(0)),
    *microsoft("QLinearWhere", FLAGS, CODES, *U8, CODES, *U8, *SUMS),
    *microsoft("QLinearConcat<axis=1>", *SUMS, CODES, *U8, CODES, *SUMS),
    *microsoft(f"QLinearAveragePool<{HALVING}> QLinearGlobalAveragePool", IMAGE_CODES, *U8, *U8),
    *microsoft(f"NhwcMaxPool<{HALVING}>", NHWC_CODES),
    *microsoft(
        "QLinearConv<channels_last=1>", NHWC_CODES, *U8, small_codes("C", "C", 3, 3), *I8, *SUMS
    ),
    *microsoft("QGemm", CODES, *U8, small_codes("C", "C"), *I8),
    *microsoft("DynamicQuantizeMatMul", ROWS, small_codes("C", "C"), *I8),
    *microsoft("MatMulIntegerToFloat", CODES, small_codes("C", "C"), U8[0], I8[0], U8[1], I8[1]),
    *microsoft(
        "QAttention<num_heads=1>",
        *(codes("B", "T", "C"), small_codes("C", "3*C"), weights("3*C")),
        *(U8[0], 0.002, None, U8[1], I8[1]),
    ),
    *microsoft(
        "DynamicQuantizeLSTM<hidden_size=32>",
        *(normal(8, "B", "C"), small_codes(1, "C", 128), small_codes(1, 32, 128), *[None] * 5),
        *([0.002], np.zeros(1, np.int8)) * 2,
        tolerance=REQUANTIZED,
    ),
    *microsoft(
        "MatMulNBits<K=64,N=64,bits=4,block_size=32>",
        *(normal("B", 64), constant(codes(64, 2, 16)), weights(64, 2)),
    ),
    *microsoft(
        "GatherBlockQuantized<bits=4,block_size=16>",
        *(constant(codes(1000, "8*E")), integers("H", below=1000), weights(1000, "E")),
    ),
]


def classical(op: str, attributes: str, *operands: Any, results: int = 1) -> Graph:
    """Its attributes are too long for a title."""
    graph = node(f"ai.onnx.ml.{op}<{attributes}>", *operands, results=results)
    return replace(graph, title=graph.title.replace(f"<{attributes}>", ""))


def stump(votes: str) -> str:
    """One test and two leaves."""
    return f"""nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2], nodes_featureids=[1,0,0],
        nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_values=[0.0,0.0,0.0],
        nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], {votes}_treeids=[0,0],
        {votes}_nodeids=[1,2], {votes}_ids=[0,0], {votes}_weights=[0.2,0.9]"""


FEATURES = normal("N", 4)
LINEAR = "coefficients=[1.0,2.0,3.0,4.0,4.0,3.0,2.0,1.0], intercepts=[0.5,1.0]"
POSITIONED_STUMP = """n_targets=1, tree_roots=[0], nodes_featureids=[1], nodes_modes=uint8[1]{0},
    nodes_splits=float[1]{0}, nodes_truenodeids=[0], nodes_trueleafs=[1], nodes_falsenodeids=[1],
    nodes_falseleafs=[1], leaf_targetids=[0,0], leaf_weights=float[2]{0.2,0.9}"""
MACHINE = """kernel_type="RBF", kernel_params=[0.5,0.0,3.0], coefficients=[1.0,-1.0], rho=[0.1],
    support_vectors=[1.0,0.0,1.0,0.0,0.0,1.0,0.0,-1.0]"""
CLASSICAL = [
    node("ai.onnx.ml.ArrayFeatureExtractor", ROWS, [2, 0]),
    classical("Binarizer", "threshold=0.5", ROWS),
    classical("FeatureVectorizer", "inputdimensions=[4,4]", FEATURES, FEATURES),
    classical("Imputer", "imputed_value_floats=[1.0]", ROWS),
    classical("LinearClassifier", f"{LINEAR}, classlabels_ints=[0,1]", FEATURES, results=2),
    classical("LinearRegressor", f"{LINEAR}, targets=2", FEATURES),
    classical("Normalizer", 'norm="L2"', ROWS),
    classical("OneHotEncoder", "cats_int64s=[1,2,3,5,8]", integers("N", "C", below=9)),
    classical(
        "LabelEncoder",
        "keys_int64s=[1,2,3,5,8], values_floats=[1.0,2.0,3.0,4.0,5.0]",
        integers("N", "C", below=9),
    ),
    classical(
        "SVMClassifier",
        f"{MACHINE}, vectors_per_class=[1,1], classlabels_ints=[0,1]",
        FEATURES,
        results=2,
    ),
    classical("SVMRegressor", f"{MACHINE}, n_supports=2", FEATURES),
    classical("Scaler", "offset=[1.0], scale=[2.0]", ROWS),
    classical("TreeEnsemble", POSITIONED_STUMP, FEATURES),
    classical(
        "TreeEnsembleClassifier", f"{stump('class')}, classlabels_int64s=[0,1]", FEATURES, results=2
    ),
    classical("TreeEnsembleRegressor", f"{stump('target')}, n_targets=1", FEATURES),
]

CASES = [
    *ELEMENTWISE,
    *ACTIVATIONS,
    *GENERATORS,
    *LAYOUT,
    *INDEXING,
    *SELECTION,
    *REDUCTIONS,
    *NORMALIZATION,
    *PRODUCTS,
    *WINDOWS,
    *SAMPLING,
    *QUANTIZATION,
    *ATTENTION,
    *SIGNALS,
    *RECURRENT,
    *CONTROL,
    *RETIRED,
    *CLASSICAL,
    *FUSED,
    *QUANTIZED_LAYERS,
]
