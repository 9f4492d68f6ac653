"""Times every ONNX op, or the cliffs, against ONNX Runtime."""

import argparse
import os
import statistics
import sys
from pathlib import Path

from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on
from bench.sweep import ops
from bench.sweep.cases import CASES
from bench.sweep.cliffs import CLIFFS
from bench.sweep.timing import Timing, time_graph

CLIFF_ROUNDS, CLIFF_SECONDS = 3, 0.05


def check_names(names: list[str], known: set[str]) -> None:
    for name in set(names) - known:
        sys.exit(f"there is no case of {name}; there are: {', '.join(sorted(known))}")


def sweep_ops(names: list[str], threads: int) -> str:
    """A name selects the op in any domain."""
    named = [({op.rpartition(".")[2] for op in graph.ops()}, graph) for graph in CASES]
    check_names(names, {op for own, _ in named for op in own})
    chosen = [graph for own, graph in named if not names or own.intersection(names)]
    return ops.report([ops.time_case(graph, threads) for graph in chosen])


def time_cliff(name: str, threads: int) -> Timing:
    best = Timing()
    for _ in range(CLIFF_ROUNDS):
        best = best.best_of(time_graph(*CLIFFS[name], True, threads, CLIFF_SECONDS))
    if best.fault:
        sys.exit(f"{name}: {best.fault}")
    return best


def sweep_cliffs(names: list[str], threads: int) -> str:
    check_names(names, set(CLIFFS))
    timings = {name: time_cliff(name, threads) for name in names or CLIFFS}
    lines = [["Graph", "Kiln, ms", "ONNX Runtime, ms", "Speed"], ["---", "---:", "---:", "---:"]]
    for name, timing in timings.items():
        times = [three_digits(seconds * 1e3) for seconds in (timing.kiln, timing.ort)]
        lines.append([name, *times, format_speedup(timing.speedup)])
    mean = statistics.geometric_mean(timing.speedup for timing in timings.values())
    return markdown([*lines, ["**Geometric mean**", "", "", f"**{format_speedup(mean)}**"]])


def main() -> None:
    sweeps = {"ops": sweep_ops, "cliffs": sweep_cliffs}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=sweeps)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.threads])
    table = sweeps[arguments.kind](arguments.names, arguments.threads)
    print(table)
    if arguments.page:
        caption = timed_on(arguments.threads)
        replace_section(arguments.page, f"{arguments.kind} table", f"{caption}\n\n{table}")


if __name__ == "__main__":
    main()
