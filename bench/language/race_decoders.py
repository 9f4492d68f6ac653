"""Times decoders that have no fused ops at their longest context, and writes the table.

Every engine decodes greedily, and Kiln must choose the tokens that ONNX Runtime does.
"""

import argparse
import importlib
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from bench.engines import Feed
from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on

CONTEXTS = {"gpt2": 1024, "smollm2": 2048, "whisper": 448}
NEW_TOKENS = 32
ROUNDS = 3

Array = NDArray[Any]
Step = Callable[[Array], Array]  # From new tokens to the logits of the next.
Starter = Callable[[], Step]  # Begins with an empty cache.


def make_inputs(model: Path) -> tuple[Feed, Feed]:
    """The empty cache, and the inputs that are the same in every step."""
    empty, fixed = {}, {}
    for port in onnx.load(model, load_external_data=False).graph.input[1:]:
        shape = [size.dim_value for size in port.type.tensor_type.shape.dim]
        if port.name.startswith("past_"):
            empty[port.name] = np.zeros(shape, np.float32)
        else:
            fixed[port.name] = np.random.default_rng(0).standard_normal(shape, np.float32)
    return empty, fixed


def load_kiln(model: Path, threads: int) -> Starter:
    import kiln

    empty, fixed = make_inputs(model)
    state = {name: name.replace("past", "present") for name in empty}
    session = kiln.Session(model, threads=threads, state=state)

    def start() -> Step:
        session.reset()
        return lambda tokens: session.run(None, {"tokens": tokens, **fixed})[0]

    return start


def passing_the_cache(model: Path, run: Callable[[Feed], list[Array]]) -> Starter:
    empty, fixed = make_inputs(model)

    def start() -> Step:
        cache = dict(empty)

        def step(tokens: Array) -> Array:
            logits, *present = run({"tokens": tokens, **cache, **fixed})
            cache.update(zip(empty, present, strict=True))
            return logits

        return step

    return start


def load_ort(model: Path, threads: int) -> Starter:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model, options)
    return passing_the_cache(model, lambda feed: session.run(None, feed))


def load_openvino(model: Path, threads: int) -> Starter:
    openvino = importlib.import_module("openvino")
    config = {"INFERENCE_NUM_THREADS": str(threads), "INFERENCE_PRECISION_HINT": "f32"}
    request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
    return passing_the_cache(
        model, lambda feed: list(request.infer(feed, share_inputs=True).values())
    )


LOADERS = {"Kiln": load_kiln, "ONNX Runtime": load_ort, "OpenVINO": load_openvino}


def generate(step: Step, prompt: Array) -> tuple[list[int], float, float]:
    """The new tokens, and the tokens a second of the prompt and of decoding."""
    start = time.perf_counter()
    tokens = [int(step(prompt).argmax())]
    prompt_end = time.perf_counter()
    for _ in range(NEW_TOKENS):
        tokens.append(int(step(np.array([tokens[-1:]])).argmax()))
    end = time.perf_counter()
    return tokens, prompt.size / (prompt_end - start), NEW_TOKENS / (end - prompt_end)


def race(folder: Path, threads: int) -> list[list[str]]:
    """Each engine is gone, with its threads, before the next is loaded."""
    context = CONTEXTS[folder.name.partition("_")[0]]
    prompt = np.random.default_rng(0).integers(100, 30_000, (1, context - NEW_TOKENS))
    chosen, prompts, decodings = {}, [], []
    for name, load in LOADERS.items():
        start = load(folder / "model.onnx", threads)
        generate(start(), prompt[:, :4])
        turns = [generate(start(), prompt) for _ in range(ROUNDS)]
        del start
        chosen[name] = turns[0][0]
        prompts.append(statistics.median(turn[1] for turn in turns))
        decodings.append(statistics.median(turn[2] for turn in turns))
    if chosen["Kiln"] != chosen["ONNX Runtime"]:
        raise SystemExit(f"{folder.name}: the engines chose other tokens: {chosen}")
    return [
        [folder.name, phase, *map(three_digits, rates), format_speedup(rates[0] / max(rates[1:]))]
        for phase, rates in [("prompt", prompts), ("decoding", decodings)]
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, required=True, help="the Markdown page to update")
    arguments = parser.parse_args()
    lines = [
        ["Model and exporter", "Tokens a second", *LOADERS, "Kiln over the better peer"],
        ["---", "---", *["---:"] * (len(LOADERS) + 1)],
    ]
    for model in sorted(arguments.folder.glob("*/model.onnx")):
        lines += race(model.parent, arguments.threads)
    table = markdown(lines)
    print(table)
    replace_section(arguments.page, "decoders table", f"{timed_on(arguments.threads)}\n\n{table}")


if __name__ == "__main__":
    main()
