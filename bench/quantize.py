"""Adds quantized forms of the exported workloads, made by ONNX Runtime's tools as users make them.

The int8 weights have a reduced range: with all 8 bits, ONNX Runtime's own sums saturate on a
processor without VNNI, and it could not be the reference.
"""

import argparse
import logging
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

from bench.catalog import QUANTIZED
from bench.engines import Feed


class Calibration:
    def __init__(self, folder: Path) -> None:
        self.feeds = (dict(np.load(case)) for case in folder.glob("*.npz"))

    def get_next(self) -> Feed | None:
        return next(self.feeds, None)


def dynamic(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(source, target, per_channel=True, reduce_range=True)


def static(source: Path, target: Path) -> None:
    options = {"per_channel": True, "reduce_range": True}
    unsigned = quantization.QuantType.QUInt8
    calibration = Calibration(source.parent)
    quantization.quantize_static(source, target, calibration, activation_type=unsigned, **options)


def split_gemms(graph: onnx.GraphProto) -> None:
    """The blockwise quantizer takes only MatMul, and GPT-2's layers are exported as plain Gemms."""
    for position, node in reversed(list(enumerate(graph.node))):
        if node.op_type == "Gemm":
            product = f"{node.name}/product"
            bias = onnx.helper.make_node("Add", [product, node.input[2]], node.output)
            node.CopyFrom(onnx.helper.make_node("MatMul", node.input[:2], [product], node.name))
            graph.node.insert(position + 1, bias)


def blockwise(source: Path, target: Path, accuracy_level: int | None) -> None:
    model = onnx.load(source)
    split_gemms(model.graph)
    quantizer = MatMulNBitsQuantizer(model, block_size=32, accuracy_level=accuracy_level)
    quantizer.process()
    quantizer.model.save_model_to_file(str(target))


METHODS: dict[str, Callable[[Path, Path], None]] = {
    "dynamic": dynamic,
    "static": static,
    "blocks": partial(blockwise, accuracy_level=None),
    "blocks with int8 activations": partial(blockwise, accuracy_level=4),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=QUANTIZED)
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    for name in arguments.names:
        if (arguments.folder / name).exists():
            continue
        print(f"Quantizing {name}", flush=True)
        source = arguments.folder / QUANTIZED[name].source
        unfinished = arguments.folder / "unfinished" / name
        unfinished.mkdir(parents=True, exist_ok=True)
        METHODS[QUANTIZED[name].method](source / "model.onnx", unfinished / "model.onnx")
        for case in source.glob("*.npz"):
            shutil.copy(case, unfinished)
        unfinished.rename(arguments.folder / name)


if __name__ == "__main__":
    main()
