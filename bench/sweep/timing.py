"""Times one small model in Kiln and in ONNX Runtime.

Processes of their own would take far longer than the timing does. So the engines share this one,
and each session is destroyed, with its spinning threads, before the other engine's is made.
"""

import importlib
import math
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench.engines import ENGINES, Feed, time_round
from bench.race import difference
from bench.sweep.graphs import Array, Graph, Sizes

# A quantized result may round a near tie to the neighbouring code.
CODE_TOLERANCE = 1


@dataclass
class Timing:
    kiln: float = math.inf
    ort: float = math.inf
    fault: str = ""

    @property
    def speedup(self) -> float:
        return 0 if self.fault else self.ort / self.kiln

    def best_of(self, other: "Timing") -> "Timing":
        return Timing(min(self.kiln, other.kiln), min(self.ort, other.ort), other.fault)


def agrees(found: Array, wanted: Array, tolerance: float) -> bool:
    if found.shape != wanted.shape or wanted.size == 0:
        return found.shape == wanted.shape
    if np.array_equal(found, wanted):
        return True
    if wanted.dtype == np.uint8:
        return bool(np.abs(found.astype(int) - wanted).max() <= CODE_TOLERANCE)
    return difference([found], [wanted]) <= tolerance


def time_engine(
    name: str, model: Path, feed: Feed, threads: int, seconds: float
) -> tuple[float, list[Array]]:
    engine = ENGINES[name]
    load = engine.prepare(importlib.import_module(engine.module), model, feed, threads)
    assert load is not None
    run = load()
    outputs = [np.array(output) for output in run()]
    return time_round(run, seconds), outputs


def time_graph(
    graph: Graph, sizes: Sizes, is_symbolic: bool, threads: int, seconds: float
) -> Timing:
    """Gives each engine about this many seconds."""
    model, feed = graph.build(sizes, is_symbolic)
    times, outputs = {}, {}
    with tempfile.NamedTemporaryFile(suffix=".onnx") as file:
        onnx.save(model, file.name)
        for name in ("kiln", "ort"):
            try:
                times[name], outputs[name] = time_engine(
                    name, Path(file.name), feed, threads, seconds
                )
            except Exception as error:
                return Timing(fault=f"{ENGINES[name].title} failed: {error}")
    pairs = zip(outputs["kiln"], outputs["ort"], strict=True)
    if not all(agrees(found, wanted, graph.tolerance) for found, wanted in pairs):
        return Timing(fault="the results differ")
    return Timing(times["kiln"], times["ort"])
