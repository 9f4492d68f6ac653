"""Exports models of Hugging Face, with their real weights, through both of PyTorch's exporters."""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
import transformers
from torch import Tensor, nn
from transformers.integrations.executorch import sdpa_mask_without_vmap

from bench.workloads import Call

WHISPER = "openai/whisper-tiny"
T5 = "google-t5/t5-small"
DETR = "facebook/detr-resnet-50"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

Feed = dict[str, Tensor]


@dataclass
class Export:
    module: nn.Module
    traced: Feed  # No dynamic axis is 0 or 1 long here, as dynamo would take it to be fixed.
    usual: Feed
    other: Feed
    axes: dict[str, dict[int, str]]


def tokens(batch: int, length: int) -> Tensor:
    return torch.randint(100, 20_000, (batch, length))


def padding_mask(batch: int, length: int) -> Tensor:
    """Each row after the first ends in one more padded position."""
    return (torch.arange(length) < length - torch.arange(batch)[:, None]).long()


def cache_feed(name: str, layers: int, *shape: int) -> Feed:
    return {f"{name}_{i}": torch.randn(shape) for i in range(2 * layers)}


def cache_axes(feed: Feed) -> dict[str, dict[int, str]]:
    lengths = {name: name.split("_")[0] for name in feed if name.startswith(("past_", "source_"))}
    return {name: {0: "batch", 2: length} for name, length in lengths.items()}


def to_cache(tensors: tuple[Tensor, ...]) -> Any:
    return transformers.DynamicCache(list(zip(tensors[::2], tensors[1::2], strict=True)))


def to_both_caches(tensors: tuple[Tensor, ...]) -> Any:
    half = len(tensors) // 2
    return transformers.EncoderDecoderCache(to_cache(tensors[:half]), to_cache(tensors[half:]))


def from_cache(cache: Any) -> list[Tensor]:
    return [tensor for layer in cache.layers for tensor in (layer.keys, layer.values)]


def whisper_encoder() -> Export:
    net = transformers.WhisperModel.from_pretrained(WHISPER).encoder

    def feed(batch: int) -> Feed:
        return {"features": torch.randn(batch, 80, 3000) / 2}

    module = Call(lambda features: net(features).last_hidden_state, net)
    return Export(module, feed(2), feed(1), feed(2), {"features": {0: "batch"}})


def cached_decoder(net: Any, layers: int, heads: int, source: int) -> Export:
    """A step of a decoder that has both its own cache and the keys and values of its source."""

    def step(ids: Tensor, encoded: Tensor, *cached: Tensor) -> tuple[Tensor, ...]:
        cache = to_both_caches(cached)
        result = net(decoder_input_ids=ids, encoder_outputs=(encoded,), past_key_values=cache)
        return result.logits, *from_cache(cache.self_attention_cache)

    def feed(batch: int, past: int) -> Feed:
        width = net.config.d_model
        return {
            "ids": tokens(batch, 1),
            "encoded": torch.randn(batch, source, width),
            **cache_feed("past", layers, batch, heads, past, width // heads),
            **cache_feed("source", layers, batch, heads, source, width // heads),
        }

    traced = feed(2, 5)
    axes = {"ids": {0: "batch"}, "encoded": {0: "batch", 1: "source"}, **cache_axes(traced)}
    return Export(Call(step, net), traced, feed(1, 32), feed(4, 9), axes)


def whisper_decoder() -> Export:
    net = transformers.WhisperForConditionalGeneration.from_pretrained(WHISPER)
    return cached_decoder(net, layers=4, heads=6, source=1500)


def t5_encoder() -> Export:
    net = transformers.T5EncoderModel.from_pretrained(T5)

    def feed(batch: int, length: int) -> Feed:
        return {"ids": tokens(batch, length), "mask": padding_mask(batch, length)}

    module = Call(lambda ids, mask: net(ids, mask).last_hidden_state, net)
    axes = {name: {0: "batch", 1: "sequence"} for name in ("ids", "mask")}
    return Export(module, feed(2, 7), feed(1, 128), feed(3, 19), axes)


def t5_decoder() -> Export:
    net = transformers.T5ForConditionalGeneration.from_pretrained(T5)
    return cached_decoder(net, layers=6, heads=8, source=128)


def detr() -> Export:
    net = transformers.DetrForObjectDetection.from_pretrained(DETR, use_pretrained_backbone=False)

    def detect(image: Tensor) -> tuple[Tensor, Tensor]:
        result = net(image)
        return result.logits, result.pred_boxes

    def feed(height: int, width: int) -> Feed:
        return {"image": torch.randn(1, 3, height, width)}

    axes = {"image": {2: "height", 3: "width"}}
    return Export(Call(detect, net), feed(160, 192), feed(480, 640), feed(211, 173), axes)


def smollm2() -> Export:
    net = transformers.AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype=torch.float32)
    config = net.config

    def step(ids: Tensor, mask: Tensor, positions: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = to_cache(past)
        return net(ids, mask, positions, cache).logits, *from_cache(cache)

    def feed(batch: int, length: int, past: int) -> Feed:
        shape = (batch, config.num_key_value_heads, past, config.head_dim)
        return {
            "ids": tokens(batch, length),
            "mask": torch.ones(batch, past + length, dtype=torch.long),
            "positions": torch.arange(past, past + length).repeat(batch, 1),
            **cache_feed("past", config.num_hidden_layers, *shape),
        }

    traced = feed(2, 3, 5)
    axes = {name: {0: "batch", 1: "sequence"} for name in ("ids", "positions")}
    axes |= {"mask": {0: "batch", 1: "total"}, **cache_axes(traced)}
    return Export(Call(step, net), traced, feed(1, 1, 64), feed(2, 40, 0), axes)


MAKERS: list[Callable[[], Export]] = [
    whisper_encoder,
    whisper_decoder,
    t5_encoder,
    t5_decoder,
    detr,
    smollm2,
]


def save(export: Export, dynamo: bool, folder: Path) -> None:
    if dynamo:
        shapes = tuple(export.axes[name] for name in export.traced)
        options: dict[str, Any] = {"dynamic_shapes": (shapes,)}
    else:
        # TorchScript cannot trace the vmap that builds the usual mask.
        transformers.AttentionMaskInterface.register("sdpa", sdpa_mask_without_vmap)
        options = {"dynamic_axes": export.axes, "opset_version": 17}
    torch.onnx.export(
        export.module.eval(),
        tuple(export.traced.values()),
        folder / "model.onnx",
        input_names=list(export.traced),
        dynamo=dynamo,
        **options,
    )
    # TorchScript drops the inputs that nothing uses.
    ports = onnx.load(folder / "model.onnx", load_external_data=False).graph.input
    for case, feed in {"usual": export.usual, "other": export.other}.items():
        arrays = {port.name: feed[port.name].numpy() for port in ports}
        np.savez(folder / f"{case}.npz", **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    makers = {maker.__name__: maker for maker in MAKERS}
    parser.add_argument("model", choices=makers)
    parser.add_argument("exporter", choices=["torchscript", "dynamo"])
    parser.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    save(makers[arguments.model](), arguments.exporter == "dynamo", arguments.folder)


if __name__ == "__main__":
    main()
