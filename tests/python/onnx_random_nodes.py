"""Random nodes of ONNX's ops, over opsets, types, attributes, empty tensors and special values.

A generator returns the node's first inputs, and a dict of further ones by name. The schema of the
opset decides whether each name is an input, an attribute, or not there yet.
"""

import random

import numpy as np
import onnx

from text_models import ELEMENT_TYPES

OLDEST_OPSET, NEWEST_OPSET = 7, 24
TYPES = {f"tensor({name})": getattr(onnx.TensorProto, name.upper()) for name in ELEMENT_TYPES}
SPECIAL_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 0.0, 100, -100]
SCHEMAS = onnx.defs.get_all_schemas_with_history()
GENERATORS = {}


class Draw(random.Random):
    def __init__(self, op, seed):
        super().__init__(f"{op} {seed}")
        versions = sorted(schema.since_version for schema in SCHEMAS if schema.name == op)
        self.opset = self.choice([max(v, OLDEST_OPSET) for v in versions if v <= NEWEST_OPSET])
        self.op, self.schema = op, onnx.defs.get_schema(op, self.opset)
        self.dtype = self.type_of_input(0)
        self.least_size = 0 if self.random() < 0.15 else 1
        self.is_special = self.random() < 0.3
        self.output_count = 1

    def type_of_input(self, position):
        names = sorted(TYPES.keys() & self.schema.inputs[position].types - {"tensor(bfloat16)"})
        name = "tensor(float)" if "tensor(float)" in names and self.flag() else self.choice(names)
        return onnx.helper.tensor_dtype_to_np_dtype(TYPES[name])

    def flag(self):
        return self.randint(0, 1)

    def maybe(self, value):
        return value if self.flag() else None

    def integers(self, count, low, high):
        return [self.randint(low, high) for _ in range(count)]

    def shape(self, least_rank=0, most_rank=4):
        return self.integers(self.randint(least_rank, most_rank), self.least_size, 5)

    def narrowed(self, shape):
        """A shape that broadcasts to this one."""
        return [self.choice([size, size, 1]) for size in shape[self.randint(0, len(shape)) :]]

    def indices(self, shape, size):
        lowest = -size if self.opset >= 11 else 0
        return np.int64(self.integers(int(np.prod(shape)), lowest, max(size - 1, 0))).reshape(shape)

    def tensor(self, shape, dtype=None):
        dtype, count = np.dtype(dtype or self.dtype), int(np.prod(shape))
        numbers = np.array(self.integers(count, 0 if dtype.kind in "ub" else -9, 9))
        if dtype.kind == "f":
            numbers = numbers / 4
            for position in range(count * self.is_special):
                if self.random() < 0.15:
                    numbers[position] = self.choice(SPECIAL_FLOATS)
        return (numbers % 2 if dtype.kind == "b" else numbers).astype(dtype).reshape(shape)

    def any_tensor(self, *ranks):
        return self.tensor(self.shape(*ranks))

    def axis(self, rank):
        return self.randint(-rank if self.opset >= 11 else 0, rank - 1)

    def axes(self, rank, least=1):
        chosen = self.sample(range(rank), self.randint(least, rank))
        return [axis - rank * (self.opset >= 11) * self.flag() for axis in chosen]

    def real(self):
        return self.maybe(self.choice([0.25, 0.5, 1.0, 2.0]))

    def window(self, rank):
        padding = self.choice(["NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"])
        sizes = self.integers(rank, 1, 3)
        pads = [self.randrange(size) for size in sizes * 2]
        return {
            "kernel_shape": sizes,
            "strides": self.maybe(self.integers(rank, 1, 3)),
            "dilations": self.maybe(self.integers(rank, 1, 2)),
            **({"pads": pads} if padding == "NOTSET" else {"auto_pad": padding}),
        }

    def image(self, rank, channels=None):
        batch = self.randint(self.least_size, 2)
        return self.tensor([batch, channels or self.randint(1, 3), *self.integers(rank, 5, 8)])


def generates(ops):
    return lambda generator: GENERATORS.update(dict.fromkeys(ops.split(), generator))


@generates(
    "Abs Acos Acosh Asin Asinh Atan Atanh BitwiseNot Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu "
    "HardSigmoid HardSwish Identity IsInf IsNaN LeakyRelu Log Mish Neg NonZero Not Reciprocal Relu "
    "Round Selu Shrink Sigmoid Sign Sin Sinh Size Softplus Softsign Sqrt Swish Tan Tanh "
    "ThresholdedRelu"
)
def unary(draw):
    reals = {name: draw.real() for name in ("alpha", "beta", "gamma", "bias", "lambd")}
    flags = {name: draw.flag() for name in ("detect_negative", "detect_positive")}
    return [draw.any_tensor(1)], {**reals, **flags, "approximate": draw.maybe("tanh")}


@generates(
    "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Equal Greater GreaterOrEqual Less "
    "LessOrEqual Max Mean Min Mul Or Sub Sum Xor"
)
def binary(draw):
    shape = draw.shape()
    shapes = [shape, draw.narrowed(shape) if draw.opset > 7 else shape]
    return map(draw.tensor, draw.sample(shapes, 2)), {"direction": draw.choice(["LEFT", "RIGHT"])}


@generates("Div Mod PRelu")
def quotient(draw):
    x = draw.any_tensor()
    divisor = draw.tensor(draw.narrowed(x.shape))
    if draw.dtype.kind == "f":
        return [x, divisor], {"fmod": 1}
    return [x, divisor + (divisor == 0)], {"fmod": draw.flag()}


@generates("Pow")
def power(draw):
    x = draw.any_tensor()
    x = x if draw.dtype.kind == "f" else abs(x)  # What NaN becomes as an integer is not defined.
    exponent = draw.tensor(
        draw.narrowed(x.shape), draw.type_of_input(1) if draw.opset > 11 else None
    )
    return [x, exponent if draw.dtype.kind == "f" else np.nan_to_num(abs(exponent)).clip(0, 3)], {}


@generates("Clip")
def clip(draw):
    return [draw.any_tensor()], {"min": draw.tensor([]), "max": draw.tensor([])}


@generates("Cast")
def cast(draw):
    to = draw.choice(sorted(set(TYPES.values()) - {onnx.TensorProto.BFLOAT16}))
    draw.is_special &= onnx.helper.tensor_dtype_to_np_dtype(to).kind in "fb"
    return [abs(draw.any_tensor())], {"to": to}


@generates("Where")
def where(draw):
    shape, dtype = draw.shape(), draw.type_of_input(1)
    return [draw.tensor(draw.narrowed(shape), type) for type in (bool, dtype, dtype)], {}


@generates(
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSum ReduceSumSquare"
)
def reduction(draw):
    x = draw.any_tensor(1, 3)
    flags = {"keepdims": draw.flag(), "noop_with_empty_axes": draw.flag()}
    return [x], {"axes": draw.maybe(draw.axes(x.ndim)), **flags}


@generates("ArgMax ArgMin CumSum Flatten Hardmax LogSoftmax LpNormalization Softmax")
def along_an_axis(draw):
    x = draw.any_tensor(1)
    flags = {
        name: draw.flag() for name in ("keepdims", "select_last_index", "exclusive", "reverse")
    }
    return [x], {"axis": draw.axis(x.ndim), "p": draw.randint(1, 2), **flags}


@generates("TopK")
def top_k(draw):
    x, draw.output_count = draw.any_tensor(1), 2
    axis = draw.axis(x.ndim)
    count = draw.randint(0, x.shape[axis])
    return [x], {"axis": axis, "k": count, "K": [count], "largest": draw.flag()}


@generates("Unique")
def unique(draw):
    x, draw.output_count = draw.any_tensor(1, 2), 4
    return [x], {"axis": draw.maybe(draw.axis(x.ndim)), "sorted": draw.flag()}


@generates("Compress")
def compress(draw):
    x = draw.any_tensor(1)
    axis = draw.maybe(draw.axis(x.ndim))
    length = draw.randint(0, x.size if axis is None else x.shape[axis])
    return [x, draw.tensor([length], bool)], {"axis": axis}


@generates("Slice")
def slices(draw):
    x = draw.any_tensor(1)
    axes = draw.axes(x.ndim)
    bounds = [*range(-7, 8), 2**63 - 1, -(2**63), 2**31 - 1]
    named = {name: draw.choices(bounds, k=len(axes)) for name in ("starts", "ends")}
    steps = draw.maybe(draw.choices([1, 2, 7, -1, -2, -3], k=len(axes)))
    return [x], {**named, "axes": axes, "steps": steps}


@generates("Pad")
def pad(draw):
    x = draw.any_tensor(1, 3)
    axes = draw.maybe(draw.axes(x.ndim)) if draw.opset >= 18 else None
    pads = draw.integers(2 * len(axes or x.shape), -draw.flag(), 3)
    mode = draw.choice(["constant", "reflect", "edge", "wrap"][: 3 + (draw.opset >= 19)])
    filler = draw.maybe(draw.tensor([]))
    return [x], {
        "pads": pads,
        "axes": axes,
        "mode": mode,
        "value": filler,
        "constant_value": filler,
    }


@generates("CenterCropPad")
def center_crop_pad(draw):
    x = draw.any_tensor(1)
    axes = draw.axes(x.ndim)
    return [x], {"shape": draw.integers(len(axes), 1, 7), "axes": axes}


@generates("Gather")
def gather(draw):
    x = draw.any_tensor(1, 3)
    axis = draw.axis(x.ndim)
    return [x, draw.indices(draw.shape(0, 2), x.shape[axis])], {"axis": axis}


def scattering(draw):
    """Without a reduction, the order of writes to one element is not defined."""
    reductions = ["add", "mul", "max", "min"][: 2 * (draw.opset >= 16) + 2 * (draw.opset >= 18)]
    return draw.choice([None, *reductions])


@generates("GatherElements ScatterElements")
def by_elements(draw):
    x, reduction = draw.any_tensor(1, 3), scattering(draw)
    axis, shape = draw.axis(x.ndim), [draw.randint(min(size, 1), size) for size in x.shape]
    shape[axis] = draw.randint(0, 4) if reduction else 1
    named = {"updates": draw.tensor(shape), "axis": axis, "reduction": reduction}
    return [x, draw.indices(shape, x.shape[axis])], named


@generates("GatherND ScatterND")
def by_tuples(draw):
    x, reduction = draw.any_tensor(1), scattering(draw)
    shared = draw.randrange(x.ndim) if "batch_dims" in draw.schema.attributes else 0
    end = draw.randint(shared + 1, x.ndim)
    shape = [*x.shape[:shared], *(draw.shape(0, 2) if reduction else [1])]
    indices = np.stack([draw.indices(shape, size) for size in x.shape[shared:end]], -1)
    updates = draw.tensor([*shape, *x.shape[end:]])
    return [x, indices], {"updates": updates, "batch_dims": shared, "reduction": reduction}


@generates("OneHot")
def one_hot(draw):
    indices = draw.any_tensor(1, 3) if draw.dtype.kind != "f" else np.float32([0, 2, -1, 7])
    inputs = [indices, np.int64(draw.randint(1, 5)), draw.tensor([2], draw.type_of_input(2))]
    return inputs, {"axis": draw.maybe(draw.axis(indices.ndim + 1))}


@generates("Trilu EyeLike")
def diagonals(draw):
    x = draw.any_tensor(2, 2 if draw.op == "EyeLike" else 4)
    return [x], {"k": draw.maybe(draw.randint(-6, 6)), "upper": draw.flag()}


@generates("ReverseSequence")
def reverse_sequence(draw):
    x, time = draw.any_tensor(2), draw.flag()
    lengths = draw.integers(x.shape[1 - time], 0, x.shape[time])
    return [x], {"sequence_lens": lengths, "time_axis": time, "batch_axis": 1 - time}


@generates("Reshape")
def reshape(draw):
    x = draw.any_tensor(1)
    shape = draw.sample([*x.shape, 1], x.ndim + 1)
    shape = [
        0 if x.shape[i : i + 1] == (size,) and draw.flag() else size for i, size in enumerate(shape)
    ]
    if draw.flag():
        shape[draw.randrange(len(shape))] = -1
    return [x], {"shape": shape, "allowzero": draw.flag() * (x.size == 0)}


@generates("Squeeze")
def squeeze(draw):
    shape = draw.shape(1)
    axes = draw.axes(len(shape))
    for axis in axes:
        shape[axis] = 1
    return [draw.tensor(shape)], {"axes": draw.maybe(axes)}


@generates("Shape Tile Transpose Unsqueeze Expand")
def rearrangement(draw):
    x = draw.any_tensor(1, 3)
    return [x], {
        "start": draw.maybe(draw.randint(-5, 5)),
        "end": draw.maybe(draw.randint(-5, 5)),
        "repeats": draw.integers(x.ndim, draw.least_size, 3),
        "perm": draw.maybe(draw.sample(range(x.ndim), x.ndim)),
        "axes": draw.axes(x.ndim),
        "shape": draw.narrowed([2, *(3 if size == 1 else size for size in x.shape)]),
    }


@generates("Concat Split")
def parts(draw):
    shape, lengths = draw.shape(1), draw.integers(draw.randint(1, 3), draw.least_size, 3)
    axis = draw.axis(len(shape))

    def part(length):
        shape[axis] = length
        return draw.tensor(shape)

    if draw.op == "Concat":
        return map(part, lengths), {"axis": axis}
    draw.output_count = len(lengths)
    if draw.flag():
        return [part(sum(lengths))], {"axis": axis, "split": lengths}
    total = sum(lengths) if draw.opset >= 18 else lengths[0] * len(lengths)
    return [part(total)], {"axis": axis, "num_outputs": len(lengths)}


@generates("DepthToSpace SpaceToDepth")
def blocks(draw):
    block = draw.randint(1, 3)
    factors = [1, block * block, 1, 1] if draw.op == "DepthToSpace" else [1, 1, block, block]
    x = draw.tensor([factor * draw.randint(1, 2) for factor in factors])
    return [x], {"blocksize": block, "mode": draw.maybe("CRD")}


@generates("Range")
def ranges(draw):
    draw.is_special = False
    return [draw.tensor([]), draw.tensor([]), draw.tensor([]) or draw.dtype.type(1)], {}


@generates("MatMul")
def matmul(draw):
    batch, (rows, depth, columns) = draw.shape(0, 2), draw.shape(3, 3)
    left = draw.choice([[depth], [*draw.narrowed(batch), rows, depth]])
    right = draw.choice([[depth], [*draw.narrowed(batch), depth, columns]])
    return [draw.tensor(left), draw.tensor(right)], {}


@generates("Gemm")
def gemm(draw):
    (rows, depth, columns), flags = draw.shape(3, 3), {"transA": draw.flag(), "transB": draw.flag()}
    left, right = draw.tensor([rows, depth]), draw.tensor([depth, columns])
    inputs = [left.T if flags["transA"] else left, right.T if flags["transB"] else right]
    bias = draw.tensor(draw.narrowed([rows, columns]))
    bias = draw.maybe(bias) if draw.opset >= 11 else bias
    return inputs, {"C": bias, "alpha": draw.real(), "beta": draw.real(), **flags}


@generates("Einsum")
def einsum(draw):
    sizes, batch = dict(zip("aBcd", draw.shape(4, 4))), draw.shape(0, 1)
    terms = ["".join(draw.choices("aBcd", k=draw.randint(0, 3))) for _ in range(draw.randint(1, 3))]
    letters = sorted(set("".join(terms)))
    result = "".join(draw.sample(letters, draw.randint(0, len(letters))))
    equation = ",".join(f"...{term}" for term in terms) + draw.choice(["", f"->...{result}"])
    return [draw.tensor([*batch, *map(sizes.get, term)]) for term in terms], {"equation": equation}


@generates("Det")
def determinant(draw):
    draw.is_special = False
    return [draw.tensor([*draw.shape(0, 2), *[draw.randint(1, 3)] * 2])], {}


@generates("Conv ConvTranspose")
def convolution(draw):
    rank, groups, inputs, outputs = draw.integers(4, 1, 3)
    window = draw.window(rank)
    channels = [groups * outputs, inputs] if draw.op == "Conv" else [groups * inputs, outputs]
    filters = np.nan_to_num(draw.tensor([*channels, *window["kernel_shape"]]), posinf=1, neginf=1)
    extra = [draw.randrange(stride) for stride in window["strides"] or [1] * rank]
    named = {"B": draw.maybe(draw.tensor([groups * outputs])), "output_padding": draw.maybe(extra)}
    return [draw.image(rank, groups * inputs), filters], {**window, **named, "group": groups}


@generates("AveragePool GlobalAveragePool GlobalLpPool GlobalMaxPool LpPool MaxPool")
def pool(draw):
    rank = draw.randint(1, 3)
    flags = {name: draw.flag() for name in ("ceil_mode", "count_include_pad", "storage_order")}
    draw.output_count = draw.randint(1, len(draw.schema.outputs))
    draw.is_special &= "Max" not in draw.op  # Kiln keeps a NaN, as PyTorch does.
    return [draw.image(rank)], {**draw.window(rank), **flags, "p": draw.randint(1, 3)}


@generates(
    "BatchNormalization GroupNormalization InstanceNormalization LRN MeanVarianceNormalization"
)
def channel_normalization(draw):
    parameters = [abs(draw.tensor([4])) for _ in draw.schema.inputs[1:]]
    groups = draw.choice([1, 2, 4]) if draw.opset >= 21 else 4
    reals = {name: draw.real() for name in ("epsilon", "alpha", "beta", "bias")}
    named = {"num_groups": groups, "size": draw.randint(1, 5), "axes": draw.maybe([1, 3])}
    return [draw.image(2, 4), *parameters], {**reals, **named}


@generates("LayerNormalization RMSNormalization")
def layer_normalization(draw):
    x, draw.output_count = draw.any_tensor(1), len(draw.schema.outputs)
    axis = draw.axis(x.ndim)
    scale, bias = (draw.tensor(draw.narrowed(x.shape[axis:])) for _ in range(2))
    return [x, scale], {"B": draw.maybe(bias), "axis": axis, "epsilon": draw.real()}


@generates("Resize")
def resize(draw):
    draw.is_special = False
    x, mode = draw.image(2), draw.choice(["nearest", "linear", "cubic"][: 2 + (draw.opset > 10)])
    alignments = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    alignments += ["tf_crop_and_resize", *["half_pixel_symmetric"] * (draw.opset >= 19)]
    named = {
        "mode": mode if draw.dtype.kind == "f" else "nearest",
        "coordinate_transformation_mode": draw.choice(alignments),
        "nearest_mode": draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]),
        "antialias": draw.flag() * (mode != "nearest" and draw.dtype.kind == "f"),
        "exclude_outside": draw.flag() * (mode == "cubic" and draw.dtype.kind == "f"),
        "roi": np.float32([0, 0, 0.25, -0.25, 1, 1, 0.75, 1]),
        "scales": np.float32([1, 1, *draw.choices([0.25, 0.5, 0.6, 1, 1.5, 1.7, 2, 3], k=2)]),
    }
    if draw.opset > 10 and draw.flag():
        named["scales"] = np.float32([]) if draw.opset < 13 else None
        named["sizes"] = [*x.shape[:2], *draw.integers(2, 1, 12)]
    return [x], named


@generates("GridSample")
def grid_sample(draw):
    draw.is_special, x = False, draw.image(2)
    modes = ["linear", "cubic"] if draw.opset >= 20 else ["bilinear", "bicubic"]
    return [x, draw.tensor([len(x), 3, 4, 2], np.float32) * 0.77], {
        "mode": draw.choice(["nearest", *modes]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.flag(),
    }


@generates("RoiAlign")
def roi_align(draw):
    draw.is_special, count = False, draw.randint(draw.least_size, 3)
    corners = np.sort(draw.tensor([count, 2, 2]) * 2 + 3, 1).reshape(count, 4)
    names = ("output_height", "output_width", "sampling_ratio")
    return [draw.tensor([2, 2, 6, 7]), corners, np.int64(draw.integers(count, 0, 1))], {
        **{name: draw.maybe(draw.randint(1, 3)) for name in names},
        "mode": draw.maybe("max"),
        "spatial_scale": draw.real(),
        "coordinate_transformation_mode": draw.maybe("output_half_pixel"),
    }


@generates("NonMaxSuppression")
def suppression(draw):
    draw.is_special, (batch, classes, count) = False, draw.shape(3, 3)
    scores = np.float32(draw.sample(range(200), batch * classes * count)) / 200
    return [abs(draw.tensor([batch, count, 4])), scores.reshape(batch, classes, count)], {
        "max_output_boxes_per_class": [draw.randint(0, 4)],
        "iou_threshold": draw.maybe(np.float32([0.13])),
        "score_threshold": draw.maybe(np.float32([0.5])),
        "center_point_box": draw.flag(),
    }


@generates("GRU LSTM RNN")
def recurrent(draw):
    draw.is_special, draw.output_count = False, len(draw.schema.outputs)
    steps, batch, width, hidden = draw.integers(4, 1, 3)
    direction = draw.choice(["forward", "reverse", "bidirectional"])
    count, rows = (
        1 + (direction == "bidirectional"),
        hidden * {"RNN": 1, "GRU": 3, "LSTM": 4}[draw.op],
    )
    states = [count, batch, hidden]
    shapes = {
        "B": [count, 2 * rows],
        "initial_h": states,
        "initial_c": states,
        "P": [count, 3 * hidden],
    }
    return map(draw.tensor, [[steps, batch, width], [count, rows, width], [count, rows, hidden]]), {
        **{name: draw.maybe(draw.tensor(shape)) for name, shape in shapes.items()},
        "sequence_lens": draw.maybe(np.int32(draw.integers(batch, 0, steps))),
        "hidden_size": hidden,
        "direction": direction,
        "clip": draw.real(),
        "linear_before_reset": draw.flag(),
        "input_forget": draw.flag(),
    }


@generates("DFT")
def fourier_transform(draw):
    draw.is_special, parts = False, draw.randint(1, 2)
    x, inverse = draw.tensor([*draw.integers(3, 2, 5), parts]), draw.flag()
    named = {"dft_length": draw.maybe(draw.randint(2, 7)), "axis": draw.choice([1, 2, -2])}
    return [x], {**named, "inverse": inverse, "onesided": draw.flag() * (parts == 1 + inverse)}


@generates("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(draw):
    x = draw.image(draw.randint(0, 1), 3)
    weights = draw.maybe(abs(draw.tensor([3])))
    named = {"ignore_index": draw.maybe(1), "reduction": draw.choice(["none", "sum", "mean"])}
    targets = abs(draw.indices([len(x), *x.shape[2:]], 2))
    return [x, targets], {**named, "weight": weights, "weights": weights}


@generates("Attention")
def attention(draw):
    draw.is_special = False
    batch, heads, share, queries, keys, past, width = draw.integers(7, 1, 3)
    past *= draw.flag()
    mask = draw.tensor([queries, past + keys], draw.choice([bool, draw.dtype]))
    cache = {name: draw.tensor([batch, heads, past, width]) for name in ("past_key", "past_value")}
    draw.output_count = 3 if past else 1
    shapes = [[batch, heads * share, queries, width], *[[batch, heads, keys, width]] * 2]
    named = {"attn_mask": draw.maybe(mask), "is_causal": draw.flag(), **(cache if past else {})}
    return map(draw.tensor, shapes), {**named, "scale": draw.real(), "softcap": draw.real()}
