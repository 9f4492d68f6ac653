"""The ops that PyTorch breaks up while it traces, so that Kiln need not know them."""

import functools
import math
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.nn import functional

from kiln.torch._ops import LOWERINGS

aten = torch.ops.aten

_BEYOND_THE_CORE = [
    aten._adaptive_avg_pool2d,
    aten._native_batch_norm_legit.no_stats,  # Instance norm
    aten.addmv,
    aten.elu,
    aten.linalg_vector_norm,
]


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = _core_aten_decompositions_post_autograd() | get_decompositions(_BEYOND_THE_CORE)
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    return {op: function for op, function in table.items() if not _stays_whole(op)}


def _stays_whole(op: Any) -> bool:
    """The decompositions of random ops and of linspace give other numbers than eager mode."""
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return op in LOWERINGS or is_random or op.overloadpacket in (aten.linspace, aten.logspace)


def _encoder_layer(
    x: torch.Tensor,
    width: int,
    heads: int,
    in_weight: torch.Tensor,
    in_bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    uses_gelu: bool,
    normalizes_first: bool,
    epsilon: float,
    first_norm_weight: torch.Tensor,
    first_norm_bias: torch.Tensor,
    second_norm_weight: torch.Tensor,
    second_norm_bias: torch.Tensor,
    up_weight: torch.Tensor,
    up_bias: torch.Tensor,
    down_weight: torch.Tensor,
    down_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    mask_type: int | None = None,
) -> Any:
    """nn.TransformerEncoderLayer is one op in inference, which PyTorch has no decomposition for."""
    if x.is_nested:
        return NotImplemented
    if mask is not None and mask_type == 1:  # It hides the padding of each sequence.
        mask = mask[:, None, None]

    def attend(x: torch.Tensor) -> Any:
        projected = functional.linear(x, in_weight, in_bias).unflatten(-1, (3, heads, -1))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        scores = query @ key.mT / math.sqrt(width // heads)
        if mask is not None:
            scores = scores.masked_fill(mask.bool(), -math.inf)
        attended = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return functional.linear(attended, out_weight, out_bias)

    def feed_forward(x: torch.Tensor) -> Any:
        activate = functional.gelu if uses_gelu else functional.relu
        hidden = activate(functional.linear(x, up_weight, up_bias))
        return functional.linear(hidden, down_weight, down_bias)

    for block, weight, bias in [
        (attend, first_norm_weight, first_norm_bias),
        (feed_forward, second_norm_weight, second_norm_bias),
    ]:
        if normalizes_first:
            x = x + block(functional.layer_norm(x, [width], weight, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], weight, bias, epsilon)
    return x.contiguous()
