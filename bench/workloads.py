"""Exports the workloads as FOLDER/NAME/model.onnx, with a CASE.npz of inputs for each case.

The architectures are torchvision's and transformers' own, with seeded random weights, so nothing
is downloaded.
"""

import argparse
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench.formulas import FORMULAS


@dataclass
class Workload:
    module: nn.Module
    cases: dict[str, dict[str, Tensor]]
    dynamic_axes: dict[str, dict[int, str]] = field(default_factory=dict)


class Call(nn.Module):
    """A function as a module; `parts` keeps the modules that it closes over."""

    def __init__(self, function: Callable[..., Any], *parts: nn.Module) -> None:
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, *inputs: Tensor) -> Any:
        return self.function(*inputs)


def unsettle(module: nn.Module) -> nn.Module:
    """Gives biases and norms non-trivial values, so that dropping one changes the result."""
    with torch.no_grad():
        for parameter in module.parameters():
            if parameter.dim() == 1:
                parameter.add_(0.05 * torch.randn_like(parameter))
    return module


def vision(name: str) -> Workload:
    net = unsettle(torchvision.models.get_model(name))
    for layer in net.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = None
        if isinstance(layer, torchvision.models.resnet.Bottleneck):
            # Small branches, as after training; otherwise rounding errors snowball.
            layer.bn3.weight.data *= 0.1
    # One batch sets the running statistics, so that activations keep their scale.
    with torch.no_grad():
        net.train()(torch.randn(4, 3, 224, 224))
    return Workload(net, {"b1": {"image": torch.randn(1, 3, 224, 224)}})


def encoder(lengths: list[int], **sizes: int) -> Workload:
    config = transformers.BertConfig(attn_implementation="eager", **sizes)
    net = unsettle(transformers.BertModel(config, add_pooling_layer=False))
    cases = {
        f"s{length}": {
            "input_ids": torch.randint(0, config.vocab_size, (1, length)),
            "attention_mask": (torch.arange(length) < length - 2).long()[None],
        }
        for length in lengths
    }
    axes = {name: {0: "batch", 1: "sequence"} for name in ("input_ids", "attention_mask")}
    return Workload(Call(lambda ids, mask: net(ids, mask).last_hidden_state, net), cases, axes)


def gpt2_decode(layers: int = 6, past: int = 64) -> Workload:
    config = transformers.GPT2Config(n_layer=layers, attn_implementation="eager")
    net = unsettle(transformers.GPT2LMHeadModel(config))

    def step(ids: Tensor, positions: Tensor, *keys_and_values: Tensor) -> tuple[Tensor, ...]:
        pairs = tuple(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))
        cache = transformers.DynamicCache.from_legacy_cache(pairs)
        result = net(ids, past_key_values=cache, position_ids=positions, use_cache=True)
        grown = result.past_key_values.to_legacy_cache()
        return result.logits, *(tensor for pair in grown for tensor in pair)

    cache = {f"past_{i}": torch.randn(1, 12, past, 64) for i in range(2 * layers)}
    feed = {"input_ids": torch.tensor([[17]]), "position_ids": torch.tensor([[past]]), **cache}
    return Workload(Call(step, net), {f"past{past}": feed}, {name: {2: "past"} for name in cache})


def streaming_lstm() -> Workload:
    front = nn.Sequential(nn.Conv1d(64, 128, 3, padding=1), nn.ReLU())
    lstm, head = nn.LSTM(128, 128, 2), nn.Linear(128, 1)

    def step(frames: Tensor, h: Tensor, c: Tensor) -> tuple[Tensor, ...]:
        y, (h, c) = lstm(front(frames).permute(2, 0, 1), (h, c))
        return torch.sigmoid(head(y)), h, c

    shapes = {"frames": (1, 64, 8), "h": (2, 1, 128), "c": (2, 1, 128)}
    feed = {name: torch.randn(shape) for name, shape in shapes.items()}
    return Workload(Call(step, front, lstm, head), {"t8": feed})


def recommender(fields: int = 26, width: int = 16, batch: int = 64) -> Workload:
    tables = nn.ModuleList(nn.Embedding(10_000, width) for _ in range(fields))
    bottom = nn.Sequential(nn.Linear(13, 64), nn.ReLU(), nn.Linear(64, width), nn.ReLU())
    rows, columns = torch.tril_indices(fields + 1, fields + 1, -1)
    top = nn.Sequential(
        nn.Linear(width + len(rows), 128), nn.ReLU(), nn.Linear(128, 1), nn.Sigmoid()
    )

    def score(dense: Tensor, ids: Tensor) -> Tensor:
        x = bottom(dense)
        features = torch.stack([x] + [table(ids[:, i]) for i, table in enumerate(tables)], 1)
        pairs = torch.bmm(features, features.transpose(1, 2))[:, rows, columns]
        return top(torch.cat([x, 0.1 * pairs], 1))

    feed = {"dense": torch.randn(batch, 13), "ids": torch.randint(0, 10_000, (batch, fields))}
    return Workload(Call(score, tables, bottom, top), {f"b{batch}": feed})


def oscillate(position: Tensor, speed: Tensor, steps: Tensor) -> Tensor:
    for _ in range(int(steps)):
        speed = speed - 0.001 * (position + 0.1 * position * position * position + 0.05 * speed)
        position = position + 0.001 * speed
    return position


def small_loop() -> Workload:
    feed = {"position": torch.randn(16), "speed": torch.randn(16), "steps": torch.tensor(1000)}
    return Workload(Call(torch.jit.script(oscillate)), {"n1000": feed})


def formula(name: str) -> Workload:
    function, shapes = FORMULAS[name]
    feed = {f"x{i}": torch.randn(shape) for i, shape in enumerate(shapes)}
    return Workload(Call(partial(function, torch)), {"default": feed})


WORKLOADS: dict[str, Callable[[], Workload]] = {
    "minilm": partial(
        encoder, [16, 128], hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
    "bert_base": partial(encoder, [128]),
    "gpt2_decode": gpt2_decode,
    **{name: partial(vision, name) for name in ["resnet50", "mobilenet_v2", "efficientnet_b0"]},
    "streaming_lstm": streaming_lstm,
    "recommender": recommender,
    "small_loop": small_loop,
    **{name: partial(formula, name) for name in FORMULAS},
}


def export(workload: Workload, folder: Path) -> None:
    feed = next(iter(workload.cases.values()))
    torch.onnx.export(
        workload.module.eval(),
        tuple(feed.values()),
        folder / "model.onnx",
        input_names=list(feed),
        dynamic_axes=workload.dynamic_axes,
        opset_version=18,
        dynamo=False,
    )
    for case, feed in workload.cases.items():
        np.savez(folder / f"{case}.npz", **{name: value.numpy() for name, value in feed.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help="by default, all that the folder lacks")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in arguments.names or WORKLOADS:
        if name not in WORKLOADS:
            parser.error(f"there is no workload {name}; there are: {', '.join(WORKLOADS)}")
        if (arguments.folder / name).exists():
            continue
        print(f"Exporting {name}", flush=True)
        unfinished = arguments.folder / "unfinished" / name
        shutil.rmtree(unfinished, ignore_errors=True)
        unfinished.mkdir(parents=True)
        torch.manual_seed(0)
        export(WORKLOADS[name](), unfinished)
        unfinished.rename(arguments.folder / name)


if __name__ == "__main__":
    main()
