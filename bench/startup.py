"""Times a fresh process's first result, and what else compiled files promise. Writes the table."""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on

ROUNDS, TURNS, TURN_SECONDS, WORKERS = 5, 15, 0.2, 4
WAYS = {
    "compiled": "Compiled file",
    "cached": "Persistent cache",
    "jit": "No cache",
    "ort": "ONNX Runtime",
}


def make_loader(way: str, model: Path, scratch: Path, threads: int) -> Callable[[], Any]:
    """Imports the engine, which is not timed."""
    if way == "ort":
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        return lambda: onnxruntime.InferenceSession(model, options)
    import kiln

    if way == "compiled":
        return lambda: kiln.load_compiled(scratch / "model.kc", threads=threads)
    flags = f"--persistent_cache_directory={scratch}/cache" if way == "cached" else ""
    return lambda: kiln.Session(model, threads=threads, flags=flags)


def proportional_bytes(process: int | str) -> int:
    """Its memory, with each shared page divided among those who share it."""
    lines = Path(f"/proc/{process}/smaps_rollup").read_text().splitlines()
    return next(int(line.split()[1]) * 1024 for line in lines if line.startswith("Pss:"))


def work(way: str, case: Path, scratch: Path, threads: int) -> None:
    """A worker says when it is ready and when it has a result, and waits for a line after each."""
    load, feed = (
        make_loader(way, case.with_name("model.onnx"), scratch, threads),
        dict(np.load(case)),
    )
    input("ready\n")
    start = time.perf_counter()
    session = load()
    session.run(None, feed)
    input(f"{time.perf_counter() - start}\n")


class Worker:
    def __init__(self, way: str, case: Path, scratch: Path, threads: int) -> None:
        request = json.dumps([way, str(case), str(scratch), threads])
        command = [sys.executable, "-m", "bench.startup", "--work", request]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1)
        self.answer()

    def answer(self) -> str:
        assert self.process.stdout is not None
        return self.process.stdout.readline()

    def first_result_seconds(self) -> float:
        print(file=self.process.stdin)
        return float(self.answer())

    def finish(self) -> None:
        self.process.communicate("\n")


def time_first_results(case: Path, scratch: Path, threads: int) -> dict[str, float]:
    """The first round only fills the persistent cache and the page cache."""
    samples: dict[str, list[float]] = {way: [] for way in WAYS}
    for _ in range(1 + ROUNDS):
        for way in WAYS:
            worker = Worker(way, case, scratch, threads)
            samples[way].append(worker.first_result_seconds())
            worker.finish()
    return {way: statistics.median(seconds[1:]) for way, seconds in samples.items()}


def workers_memory(case: Path, scratch: Path, threads: int) -> int:
    workers = [Worker("compiled", case, scratch, threads) for _ in range(WORKERS)]
    empty = sum(proportional_bytes(worker.process.pid) for worker in workers)
    for worker in workers:
        worker.first_result_seconds()
    loaded = sum(proportional_bytes(worker.process.pid) for worker in workers)
    for worker in workers:
        worker.finish()
    return loaded - empty


def median_run_seconds(session: Any, feed: dict[str, Any]) -> float:
    times = [time.perf_counter()]
    while times[-1] - times[0] < TURN_SECONDS:
        session.run(None, feed)
        times.append(time.perf_counter())
    return float(np.median(np.diff(times)))


def later_speed(case: Path, scratch: Path, threads: int) -> float:
    """Of the compiled file over a session that compiles, in alternating turns."""
    model, feed = case.with_name("model.onnx"), dict(np.load(case))
    jit, compiled = (make_loader(way, model, scratch, threads)() for way in ("jit", "compiled"))
    for ours, theirs in zip(compiled.run(None, feed), jit.run(None, feed), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return statistics.median(
        median_run_seconds(jit, feed) / median_run_seconds(compiled, feed) for _ in range(TURNS)
    )


def measure(folder: Path, threads: int) -> list[str]:
    case, model = (
        max(folder.glob("*.npz"), key=lambda path: path.stat().st_size),
        folder / "model.onnx",
    )
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        options = ["-o", f"{scratch}/model.kc", f"--threads={threads}"]
        subprocess.run([sys.executable, "-m", "kiln", "compile", model, *options], check=True)
        seconds = time_first_results(case, scratch, threads)
        memory = workers_memory(case, scratch, threads) / model.stat().st_size
        return [
            folder.name,
            *(three_digits(seconds[way] * 1e3) for way in WAYS),
            format_speedup(seconds["ort"] / seconds["compiled"]),
            format_speedup(later_speed(case, scratch, threads)),
            f"{memory:.2f}",
        ]


def main() -> None:
    if sys.argv[1] == "--work":
        way, case, scratch, threads = json.loads(sys.argv[2])
        work(way, Path(case), Path(scratch), threads)
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    arguments = parser.parse_args()
    titles = [f"{title}, ms" for title in WAYS.values()]
    titles += ["File over ONNX Runtime", "Later runs, over the JIT's", f"{WORKERS} workers' memory"]
    lines = [["Workload", *titles], ["---", *["---:"] * len(titles)]]
    lines += [measure(folder, arguments.threads) for folder in arguments.folders]
    print(markdown(lines))
    if arguments.page:
        text = f"{timed_on(arguments.threads)}\n\n{markdown(lines)}"
        replace_section(arguments.page, "startup table", text)


if __name__ == "__main__":
    main()
