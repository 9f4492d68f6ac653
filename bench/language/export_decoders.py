"""Writes published decoders in f32 with no fused ops, through both of PyTorch's exporters.

Each is FOLDER/NAME/model.onnx. It takes `tokens` and `past_I`, and gives `logits` and `present_I`.
Whisper's also takes `heard_I`, the keys and values of the audio.
"""

import sys
import warnings
from pathlib import Path
from typing import Any

import torch
import transformers

REPOSITORIES = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "whisper": "openai/whisper-tiny",
}
EXPORTERS = {"torchscript": False, "dynamo": True}


def make_cache(tensors: tuple[torch.Tensor, ...]) -> transformers.DynamicCache:
    pairs = tuple(zip(tensors[::2], tensors[1::2], strict=True))
    return transformers.DynamicCache.from_legacy_cache(pairs)


def list_cache(cache: transformers.DynamicCache) -> list[torch.Tensor]:
    return [tensor for pair in cache.to_legacy_cache() for tensor in pair]


def place_tokens(tokens: torch.Tensor, past: torch.Tensor) -> dict[str, torch.Tensor]:
    """The mask that transformers would make keeps the sizes that it was traced with."""
    length = past.shape[2]
    seen = torch.arange(length + tokens.shape[1])
    positions = torch.arange(tokens.shape[1]) + length
    mask = torch.where(seen <= positions[:, None], 0.0, torch.finfo(torch.float32).min)
    return {
        "position_ids": positions[None],
        "cache_position": positions,
        "attention_mask": mask[None, None],
    }


class TextStep(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.net = transformers.AutoModelForCausalLM.from_pretrained(
            repository, dtype=torch.float32
        )
        sizes = self.net.config
        heads = getattr(sizes, "num_key_value_heads", sizes.num_attention_heads)
        shape = 1, heads, 2, sizes.hidden_size // sizes.num_attention_heads
        self.past = [torch.zeros(shape) for _ in range(2 * sizes.num_hidden_layers)]
        self.heard: list[torch.Tensor] = []

    def forward(self, tokens: torch.Tensor, past: list[torch.Tensor]) -> list[torch.Tensor]:
        cache = make_cache(tuple(past))
        places = place_tokens(tokens, past[0])
        result = self.net(tokens, past_key_values=cache, logits_to_keep=1, **places)
        return [result.logits, *list_cache(result.past_key_values)]


class SpeechStep(torch.nn.Module):
    def __init__(self, repository: str) -> None:
        super().__init__()
        self.net = transformers.WhisperForConditionalGeneration.from_pretrained(repository)
        sizes = self.net.config
        heads, slots = sizes.decoder_attention_heads, range(2 * sizes.decoder_layers)
        features = sizes.d_model // heads
        self.past = [torch.zeros(1, heads, 2, features) for _ in slots]
        self.heard = [torch.zeros(1, heads, sizes.max_source_positions, features) for _ in slots]

    def forward(self, tokens: torch.Tensor, caches: list[torch.Tensor]) -> list[torch.Tensor]:
        past, heard = caches[: len(self.past)], caches[len(self.past) :]
        cache = transformers.EncoderDecoderCache(make_cache(tuple(past)), make_cache(tuple(heard)))
        # With the audio's keys in the cache, only the presence of its states matters.
        audio = torch.zeros(1, 1, self.net.config.d_model)
        places = place_tokens(tokens, past[0])
        result = self.net.model.decoder(
            tokens, encoder_hidden_states=audio, past_key_values=cache, **places
        )
        logits = self.net.proj_out(result.last_hidden_state[:, -1:])
        return [logits, *list_cache(cache.self_attention_cache)]


def export(step: TextStep | SpeechStep, path: Path, uses_dynamo: bool) -> None:
    slots = range(len(step.past))
    pasts = [f"past_{i}" for i in slots]
    varying: dict[str, Any]
    if uses_dynamo:
        new, past = torch.export.Dim.DYNAMIC, torch.export.Dim.DYNAMIC
        caches = [{2: past} for _ in slots] + [{} for _ in step.heard]
        varying = {"dynamic_shapes": ({1: new}, caches)}
    else:
        axes = {"tokens": {1: "new"}, **{name: {2: "past"} for name in pasts}}
        varying = {"dynamic_axes": axes}
    torch.onnx.export(
        step.eval(),
        (torch.tensor([[1, 2, 3]]), step.past + step.heard),
        path,
        input_names=["tokens", *pasts, *(f"heard_{i}" for i in range(len(step.heard)))],
        output_names=["logits", *(f"present_{i}" for i in slots)],
        opset_version=18,
        dynamo=uses_dynamo,
        **varying,
    )


def main(folder: Path) -> None:
    warnings.simplefilter("ignore")
    for name, repository in REPOSITORIES.items():
        step = SpeechStep(repository) if name == "whisper" else TextStep(repository)
        for exporter, uses_dynamo in EXPORTERS.items():
            own = folder / f"{name}_{exporter}"
            own.mkdir(exist_ok=True)
            export(step, own / "model.onnx", uses_dynamo)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
