"""Times the engines in turns, each in a process of its own, and writes the table."""

import argparse
import contextlib
import multiprocessing
import os
import resource
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np

from bench.language.engines import ENGINES, Engine
from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on

PROMPT_LENGTHS = [128, 2048]
NEW_TOKENS = 32
ROUNDS = 3
SETTLE_SECONDS = 0.1
MEMORY = "Peak memory, MB"

Samples = dict[str, dict[str, list[float]]]  # By row of the table, and then by engine.


@cache
def warm_engine(name: str, folder: Path, threads: int) -> Engine:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    engine = ENGINES[name](folder, threads)
    engine.feed(list(range(100, 108)))
    engine.feed([100])
    return engine


def take_turn(name: str, folder: Path, threads: int, length: int) -> dict[str, float]:
    engine = warm_engine(name, folder, threads)
    tokens = np.random.default_rng(0).integers(100, 30_000, length + NEW_TOKENS).tolist()
    engine.forget()
    start = time.perf_counter()
    engine.feed(tokens[:length])
    prompt_end = time.perf_counter()
    for token in tokens[length:]:
        engine.feed([token])
    end = time.perf_counter()
    return {
        f"A prompt of {length:,}, tokens a second": length / (prompt_end - start),
        f"Decoding at {length:,}, tokens a second": NEW_TOKENS / (end - prompt_end),
    }


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def race(folder: Path, threads: int) -> Samples:
    samples: Samples = {}
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in ENGINES}
        for length in sorted(PROMPT_LENGTHS * ROUNDS):
            for name, worker in workers.items():
                time.sleep(SETTLE_SECONDS)
                figures = worker.submit(take_turn, name, folder, threads, length).result()
                for row, figure in figures.items():
                    samples.setdefault(row, {}).setdefault(name, []).append(figure)
        samples[MEMORY] = {
            name: [worker.submit(peak_megabytes).result()] for name, worker in workers.items()
        }
    return samples


def make_table(samples: Samples) -> str:
    lines = [
        ["Measure", *ENGINES, "Kiln over the better peer"],
        ["---", *["---:"] * (len(ENGINES) + 1)],
    ]
    for row, by_engine in samples.items():
        own, *peers = (statistics.median(figures) for figures in by_engine.values())
        lead = min(peers) / own if row == MEMORY else own / max(peers)
        lines.append([row, *map(three_digits, [own, *peers]), format_speedup(lead)])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, required=True, help="the Markdown page to update")
    arguments = parser.parse_args()
    table = make_table(race(arguments.folder, arguments.threads))
    print(table)
    replace_section(arguments.page, "language table", f"{timed_on(arguments.threads)}\n\n{table}")


if __name__ == "__main__":
    main()
