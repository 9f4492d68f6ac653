"""What the benchmark derives from the exported workloads. ./dev reads it without any package."""

from typing import NamedTuple


class Quantized(NamedTuple):
    source: str
    method: str


QUANTIZED = {
    "minilm_int8": Quantized("minilm", "dynamic"),
    "resnet50_int8": Quantized("resnet50", "static"),
    "gpt2_decode_nbits": Quantized("gpt2_decode", "blocks"),
    "minilm_nbits": Quantized("minilm", "blocks with int8 activations"),
}

# Kiln against itself, and the workloads that each comparison needs.
COMPARISONS = {"weights": ["gpt2_decode"], "pruning": [], "replicas": ["minilm"]}
