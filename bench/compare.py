"""Times Kiln against itself: with smaller weights, with pruned weights and with replicas."""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx

from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on
from bench.race import Entrant, Result, race_entrants

TABLE = "comparison table"

ROWS, SIDE, BLOCK, PRUNED_SHARE = 128, 2048, 32, 0.9
BATCHES, SEQUENCE = [2, 3, 8, 32], 16

# Gives each contest's title and its entrants, of which the first is the baseline. The arguments are
# the folder of workloads, a folder for files of its own and the thread count.
Contests = Iterator[tuple[str, dict[str, Entrant]]]
Comparison = Callable[[Path, Path, int], Contests]


def flagged(case: Path, baseline: str, flags: list[str]) -> dict[str, Entrant]:
    variants = {f"`{flag}`": Entrant("kiln", case, flag) for flag in flags}
    return {baseline: Entrant("kiln", case), **variants}


def weights(models: Path, _scratch: Path, _threads: int) -> Contests:
    flags = [f"--weights={name}" for name in ("f16", "int8", "int4")]
    yield "gpt2_decode", flagged(next(models.glob("gpt2_decode/*.npz")), "f32", flags)


def save_matmul(folder: Path, pruned_share: float) -> Entrant:
    random = np.random.default_rng(0)
    x, matrix = (random.standard_normal((rows, SIDE), np.float32) for rows in (ROWS, SIDE))
    is_kept = random.random((SIDE // BLOCK, SIDE // BLOCK)) >= pruned_share
    matrix = np.where(is_kept.repeat(BLOCK, 0).repeat(BLOCK, 1), matrix, 0)
    ports = f"float[{ROWS},{SIDE}]"
    model = onnx.parser.parse_model(
        f'<opset_import: ["": 18]> product ({ports} x) => ({ports} y) {{ y = MatMul(x, w) }}'
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(matrix, "w"))
    folder.mkdir()
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "rows.npz", x=x)
    return Entrant("kiln", folder / "rows.npz")


def pruning(_models: Path, scratch: Path, _threads: int) -> Contests:
    pruned = f"{PRUNED_SHARE:.0%} of {BLOCK} x {BLOCK} blocks zero"
    entrants = {"dense": save_matmul(scratch / "dense", 0)}
    entrants[pruned] = save_matmul(scratch / "pruned", PRUNED_SHARE)
    yield f"{ROWS} x {SIDE} x {SIDE} matmul", entrants


def replicas(models: Path, scratch: Path, threads: int) -> Contests:
    (scratch / "model.onnx").symlink_to(models.resolve() / "minilm/model.onnx")
    for batch in BATCHES:
        ids = np.random.default_rng(0).integers(20_000, size=(batch, SEQUENCE))
        case = scratch / f"{batch}.npz"
        np.savez(case, input_ids=ids, attention_mask=np.ones_like(ids))
        title = f"minilm, {batch} x {SEQUENCE} tokens"
        yield title, flagged(case, "whole", [f"--replicas={threads}"])


COMPARISONS: list[Comparison] = [weights, pruning, replicas]


def make_lines(title: str, results: dict[str, Result]) -> list[list[str]]:
    baseline, *_ = results.values()
    lines = []
    for label, result in results.items():
        if "failed" in result or "failed" in baseline:
            lines.append([title, label, "failed", "", ""])
            continue
        speedup = format_speedup(baseline["seconds"] / result["seconds"])
        error = "" if result is baseline or "error" not in result else f"{result['error']:.1e}"
        lines.append([title, label, three_digits(result["seconds"] * 1e3), speedup, error])
    return lines


def main() -> None:
    comparisons = {comparison.__name__: comparison for comparison in COMPARISONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="+", choices=comparisons)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    arguments = parser.parse_args()

    lines = [["Workload", "Variant", "ms", "Speed over the first", "Difference from the first"]]
    lines.append(["---", "---", "---:", "---:", "---:"])
    for name in arguments.names:
        with tempfile.TemporaryDirectory() as scratch:
            contests = comparisons[name](arguments.models, Path(scratch), arguments.threads)
            for title, entrants in contests:
                results = race_entrants(entrants, next(iter(entrants)), arguments.threads)
                lines += make_lines(title, results)
    print(markdown(lines))
    if arguments.page:
        replace_section(
            arguments.page, TABLE, f"{timed_on(arguments.threads)}\n\n{markdown(lines)}"
        )


if __name__ == "__main__":
    main()
