"""Times JAX functions under jax.jit and under kiln.jax.jit."""

import argparse
import statistics
import tempfile
from pathlib import Path

import numpy as np

from bench.engines import JAX_ENGINES
from bench.jax_functions import FUNCTIONS
from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on
from bench.race import Result, race_checked

TABLE = "jax table"
TOLERANCE = 1e-4


def race(name: str, folder: Path, threads: int) -> dict[str, Result]:
    _, shapes = FUNCTIONS[name]
    random = np.random.default_rng(0)
    case = folder / name / "default.npz"
    case.parent.mkdir()
    np.savez(case, *(random.standard_normal(shape, np.float32) for shape in shapes))
    return race_checked(name, case, JAX_ENGINES, "jax_xla", threads, TOLERANCE)


def make_table(rows: dict[str, dict[str, Result]]) -> str:
    lines = [
        ["Function", "Kiln, ms", "XLA, ms", "Kiln over XLA", "First result: Kiln, s", "XLA, s"]
    ]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    speedups = []
    for name, results in rows.items():
        both = results["jax_kiln"], results["jax_xla"]
        speedups.append(both[1]["seconds"] / both[0]["seconds"])
        times = [three_digits(result["seconds"] * 1e3) for result in both]
        firsts = [f"{result['first']:.2f}" for result in both]
        lines.append([name, *times, format_speedup(speedups[-1]), *firsts])
    mean = format_speedup(statistics.geometric_mean(speedups))
    lines.append(["**Geometric mean**", "", "", f"**{mean}**", "", ""])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    arguments = parser.parse_args()
    if not FUNCTIONS.keys() >= set(arguments.names):
        parser.error(f"the functions are: {', '.join(FUNCTIONS)}")

    with tempfile.TemporaryDirectory() as scratch:
        names = arguments.names or FUNCTIONS
        table = make_table({name: race(name, Path(scratch), arguments.threads) for name in names})
    print(table)
    if arguments.page:
        replace_section(arguments.page, TABLE, f"{timed_on(arguments.threads)}\n\n{table}")


if __name__ == "__main__":
    main()
