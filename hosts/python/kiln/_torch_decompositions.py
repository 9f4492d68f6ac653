"""The ops that PyTorch breaks up while it traces, so that Kiln need not know them."""

import functools
import math
from typing import Any

import torch
from torch._decomp import _core_aten_decompositions_post_autograd, get_decompositions
from torch.nn import functional

from kiln._torch_ops import LOWERINGS

aten = torch.ops.aten

_BEYOND_THE_CORE = [aten._adaptive_avg_pool2d, aten.addmv, aten.elu, aten.linalg_vector_norm]


@functools.cache
def decompositions() -> dict[Any, Any]:
    table = _core_aten_decompositions_post_autograd() | get_decompositions(_BEYOND_THE_CORE)
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    return {op: function for op, function in table.items() if not _stays_whole(op)}


def _stays_whole(op: Any) -> bool:
    """The decompositions of random ops and of linspace give other numbers than eager mode."""
    is_random = torch.Tag.nondeterministic_seeded in op.tags
    return op in LOWERINGS or is_random or op.overloadpacket in (aten.linspace, aten.logspace)


def _encoder_layer(x: torch.Tensor, width: int, heads: int, *arguments: Any) -> Any:
    """nn.TransformerEncoderLayer is one op in inference, which PyTorch has no decomposition for."""
    inward, outward = arguments[0:2], arguments[2:4]  # These are pairs of a weight and a bias.
    uses_gelu, normalizes_first, epsilon = arguments[4:7]
    first_norm, second_norm, widening, narrowing = (arguments[i : i + 2] for i in (7, 9, 11, 13))
    mask, mask_type = (*arguments[15:], None, None)[:2]
    if x.is_nested:
        return NotImplemented
    if mask is not None and mask_type == 1:  # It hides the padding of each sequence.
        mask = mask[:, None, None]

    def attend(x: torch.Tensor) -> Any:
        projected = functional.linear(x, *inward).unflatten(-1, (3, heads, width // heads))
        query, key, value = projected.permute(2, 0, 3, 1, 4)
        scores = query @ key.mT / math.sqrt(width // heads)
        if mask is not None:
            scores = scores.masked_fill(mask.bool(), -math.inf)
        return functional.linear((scores.softmax(-1) @ value).transpose(1, 2).flatten(2), *outward)

    def feed_forward(x: torch.Tensor) -> Any:
        activate = functional.gelu if uses_gelu else functional.relu
        return functional.linear(activate(functional.linear(x, *widening)), *narrowing)

    for block, norm in (attend, first_norm), (feed_forward, second_norm):
        if normalizes_first:
            x = x + block(functional.layer_norm(x, [width], *norm, epsilon))
        else:
            x = functional.layer_norm(x + block(x), [width], *norm, epsilon)
    return x.contiguous()
