"""Exports the published GPT-2 to ONNX, with its KV cache as inputs and outputs.

Usage: python export_gpt2.py gpt2.onnx
It needs `pip install torch onnx 'transformers<5'`, and downloads 550 MB once.
"""

import sys
import warnings

import torch
import transformers

REPOSITORY = "openai-community/gpt2"


class Step(torch.nn.Module):
    """Takes new tokens and the cache. Gives the next token's logits and the longer cache."""

    def __init__(self) -> None:
        super().__init__()
        self.net = transformers.GPT2LMHeadModel.from_pretrained(
            REPOSITORY, attn_implementation="eager"
        )

    def forward(self, tokens: torch.Tensor, *past: torch.Tensor) -> tuple[torch.Tensor, ...]:
        pairs = tuple(zip(past[::2], past[1::2], strict=True))
        cache = transformers.DynamicCache.from_legacy_cache(pairs)
        # The mask that transformers would make keeps the sizes that it was traced with.
        seen = torch.arange(past[0].shape[2] + tokens.shape[1])
        positions = seen[past[0].shape[2] :]
        mask = torch.where(seen <= positions[:, None], 0.0, torch.finfo(torch.float32).min)
        result = self.net(
            tokens,
            past_key_values=cache,
            position_ids=positions[None],
            attention_mask=mask[None, None],
            logits_to_keep=1,
        )
        present = result.past_key_values.to_legacy_cache()
        return result.logits, *(tensor for pair in present for tensor in pair)


def export(path: str) -> None:
    step = Step().eval()
    config = step.net.config
    slots = range(2 * config.n_layer)
    past = [torch.zeros(1, config.n_head, 2, config.n_embd // config.n_head) for _ in slots]
    torch.onnx.export(
        step,
        (torch.tensor([[1, 2, 3]]), *past),
        path,
        input_names=["tokens", *(f"past_{i}" for i in slots)],
        output_names=["logits", *(f"present_{i}" for i in slots)],
        dynamic_axes={"tokens": {1: "new"}, **{f"past_{i}": {2: "past"} for i in slots}},
        opset_version=18,
        dynamo=False,
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    warnings.simplefilter("ignore")
    export(sys.argv[1])
