"""Times engines side by side on the exported workloads, and checks that their outputs agree.

Each engine has a process of its own, so that its spinning threads cannot slow another. They take
turns in short rounds, so that the machine's drift hits all alike.

The JSON has `processor`, `threads` and `results`, which maps "workload/case" to engine to a result.
`seconds` is the median of the rounds' medians. `first` is the time to load and give a first result.
`error` is the largest difference from ONNX Runtime's output, over that output's largest magnitude.
An engine that fails has only `failed`.
"""

import argparse
import contextlib
import json
import os
import pickle
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bench.engines import ENGINES
from bench.processor import processor_name

ROUNDS = 5
SETTLE_SECONDS = 0.1
REFERENCE = "ort"

Result = dict[str, Any]


class Entrant(NamedTuple):
    engine: str
    case: Path
    flags: str = ""


def difference(outputs: list[NDArray[Any]], expected: list[NDArray[Any]]) -> float:
    if [output.shape for output in outputs] != [output.shape for output in expected]:
        return float("inf")
    errors = [
        np.abs(found.astype(np.float64) - wanted).max() / max(np.abs(wanted).max(), 1e-30)
        for found, wanted in zip(outputs, expected, strict=True)
    ]
    return float(np.nan_to_num(np.max(errors), nan=np.inf))


def receive(worker: subprocess.Popen[bytes]) -> Any:
    assert worker.stdout is not None
    try:
        return pickle.load(worker.stdout)
    except EOFError:
        return {"failed": f"died with status {worker.wait()}"}


def time_rounds(workers: dict[str, subprocess.Popen[bytes]]) -> dict[str, list[float]]:
    rounds: dict[str, list[float]] = {engine: [] for engine in workers}
    for _ in range(ROUNDS):
        for engine, worker in workers.items():
            time.sleep(SETTLE_SECONDS)
            assert worker.stdin is not None
            worker.stdin.write(b"\n")
            worker.stdin.flush()
            seconds = receive(worker)
            if not isinstance(seconds, float):
                sys.exit(f"{engine} {seconds['failed']}")
            rounds[engine].append(seconds)
    return rounds


def start_worker(entrant: Entrant, threads: int) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "bench.engines", entrant.engine, str(entrant.case)]
    environment = os.environ | ({"KILN_FLAGS": entrant.flags} if entrant.flags else {})
    return subprocess.Popen(
        [*command, str(threads)], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
    )


def race_entrants(entrants: dict[str, Entrant], reference: str, threads: int) -> dict[str, Result]:
    """An entrant with another case than the reference's has no `error`."""
    results, workers = {}, {}
    with contextlib.ExitStack() as processes:
        for name, entrant in entrants.items():
            worker = processes.enter_context(start_worker(entrant, threads))
            results[name] = receive(worker)
            if "outputs" in results[name]:
                workers[name] = worker
        rounds = time_rounds(workers)

    expected = results[reference].get("outputs")
    for name, samples in rounds.items():
        outputs = results[name].pop("outputs")
        results[name]["seconds"] = statistics.median(samples)
        if entrants[name].case == entrants[reference].case:
            results[name]["error"] = difference(outputs, expected) if expected else float("nan")
    return {name: result for name, result in results.items() if result}


def race(case: Path, engines: list[str], threads: int) -> dict[str, Result]:
    return race_entrants({engine: Entrant(engine, case) for engine in engines}, REFERENCE, threads)


def race_checked(
    label: str, case: Path, engines: Iterable[str], reference: str, threads: int, tolerance: float
) -> dict[str, Result]:
    """Prints each engine's result, and ends the benchmark if one fails or is wrong."""
    entrants = {engine: Entrant(engine, case) for engine in engines}
    results = race_entrants(entrants, reference, threads)
    for engine, result in results.items():
        line = f"{label}, {engine}: {describe(result)}"
        if not result.get("error", float("inf")) <= tolerance:
            raise SystemExit(line)
        print(line, flush=True)
    return results


def describe(result: Result) -> str:
    if "failed" in result:
        return str(result["failed"])
    milliseconds = result["seconds"] * 1e3
    return f"{milliseconds:9.4f} ms   first {result['first']:6.3f} s   error {result['error']:.1e}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--json", type=Path, required=True)
    arguments = parser.parse_args()

    results = {}
    for case in sorted(arguments.models.glob("*/*.npz")):
        if arguments.names and case.parent.name not in arguments.names:
            continue
        label = f"{case.parent.name}/{case.stem}"
        results[label] = race(case, list(ENGINES), arguments.threads)
        for engine, result in results[label].items():
            print(f"{label:28}{engine:10}{describe(result)}", flush=True)
    if not results:
        sys.exit(f"{arguments.models} has no such workload")
    saved = {"processor": processor_name(), "threads": arguments.threads, "results": results}
    arguments.json.write_text(json.dumps(saved, indent=1) + "\n")


if __name__ == "__main__":
    main()
