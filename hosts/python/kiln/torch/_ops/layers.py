"""Lowers softmax, normalization, products, attention and the LSTM."""

from typing import Any

from torch.fx import Node

from kiln.torch._builder import Builder
from kiln.torch._nodes import Unsupported
from kiln.torch._ops.lowering import lowers, scaled, shape_of, slice_axis


@lowers("_softmax")
def _softmax(b: Builder, x: Node, dim: int, _widens: bool) -> str:
    return b.narrow(b.op("Softmax", b.promote(x), axis=dim), b.result.dtype)


@lowers("_log_softmax")
def _log_softmax(b: Builder, x: Node, dim: int, _widens: bool) -> str:
    return b.narrow(b.op("LogSoftmax", b.promote(x), axis=dim), b.result.dtype)


def _affine(b: Builder, weight: Node | None, bias: Node | None, shape: list[Any]) -> list[str]:
    """A missing weight is 1, and a missing bias is -0, since adding that changes no number."""
    return [
        b.promote(given) if given else b.op("broadcast", b.promote(default), shape=shape)
        for given, default in ((weight, 1.0), (bias, -0.0))
    ]


@lowers("native_layer_norm")
def _layer_norm(
    b: Builder, x: Node, shape: list[Any], weight: Node | None, bias: Node | None, epsilon: Any
) -> list[str]:
    operands = b.promote(x), *_affine(b, weight, bias, shape)
    values = b.ops("LayerNormalization", 3, *operands, axis=-len(shape), epsilon=epsilon)
    return [b.narrow(value, result.dtype) for value, result in zip(values, b.result, strict=True)]


@lowers("native_group_norm")
def _group_norm(b: Builder, x: Node, weight: Node | None, bias: Node | None, *sizes: Any) -> Any:
    _batch, channels, _area, groups, epsilon = sizes
    operands = b.promote(x), *_affine(b, weight, bias, [channels])
    y = b.op("GroupNormalization", *operands, num_groups=groups, epsilon=epsilon)
    return [b.narrow(y, b.result[0].dtype)]


@lowers("_native_batch_norm_legit_no_training")
def _batch_norm(b: Builder, x: Node, weight: Node | None, bias: Node | None, *rest: Any) -> Any:
    mean, variance, _momentum, epsilon = rest
    affine = _affine(b, weight, bias, shape_of(mean))
    operands = b.promote(x), *affine, b.promote(mean), b.promote(variance)
    return [b.narrow(b.op("BatchNormalization", *operands, epsilon=epsilon), b.result[0].dtype)]


@lowers("mm bmm")
def _product(b: Builder, x: Node, y: Node) -> str:
    return b.op("dot", x, y, dtype=b.result.dtype)


@lowers("addmm")
def _addmm(b: Builder, bias: Node, x: Node, y: Node, beta: Any = 1, alpha: Any = 1) -> str:
    if alpha == 0:
        raise Unsupported("its product has the factor 0")
    total = scaled(b, b.op("cast", _product(b, x, y), dtype=b.compute_dtype), alpha)
    if beta != 0:  # Otherwise the bias is not read, and may hold NaN.
        total = b.op("add", total, scaled(b, b.promote(bias), beta))
    return b.narrow(total, b.result.dtype)


@lowers("_scaled_dot_product_flash_attention_for_cpu")
def _attention(
    b: Builder,
    query: Node,
    key: Node,
    value: Node,
    _dropout: float = 0.0,  # PyTorch picks this op only without dropout.
    is_causal: bool = False,
    attn_mask: Node | None = None,
    scale: Any = None,
) -> list[str]:
    if scale == 0:
        raise Unsupported("its scale is 0")
    mask = None
    if attn_mask is not None:  # ONNX would pad a last axis of size 1, which PyTorch repeats.
        shape = [*shape_of(attn_mask)[:-1], shape_of(key)[2]]
        mask = b.broadcast(attn_mask, shape, b.compute_dtype)
    operands = *map(b.promote, (query, key, value)), mask
    scaling = {} if scale is None else {"scale": scale}
    attended = b.op("Attention", *operands, is_causal=int(is_causal), **scaling)
    return [b.narrow(attended, b.result[0].dtype)]


@lowers("mkldnn_rnn_layer")
def _lstm(b: Builder, x: Node, *arguments: Any) -> list[str]:
    """One direction of one layer of nn.LSTM, on [steps, batch, features]."""
    weights, recurrent_weights, bias, recurrent_bias, hidden, cell, is_reversed = arguments[:7]
    _batch_sizes, _mode, width, _layer_count, has_biases, *_ = arguments[7:]

    def reorder(gates: Node) -> str:
        """PyTorch's order is input, forget, cell, output. ONNX's is input, output, forget, cell."""
        parts = [slice_axis(b, gates, 0, str(gate * width), width) for gate in (0, 3, 1, 2)]
        return b.reshape(b.op("concat", *parts), [1, *shape_of(gates)])

    biases = b.op("concat", reorder(bias), reorder(recurrent_bias), axis=1) if has_biases else None
    states = [b.reshape(state, [1, shape_of(x)[1], width]) for state in (hidden, cell)]
    operands = x, reorder(weights), reorder(recurrent_weights), biases, None, *states
    direction = "reverse" if is_reversed else "forward"
    values = b.ops("LSTM", 3, *operands, hidden_size=width, direction=direction)
    return [b.reshape(value, result.shape) for value, result in zip(values, b.result, strict=False)]
