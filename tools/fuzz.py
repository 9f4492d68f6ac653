"""Runs the libFuzzer targets of tests/fuzz."""

from __future__ import annotations

import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tools.build import JOBS, build, fuzzing_compiler, run_python
from tools.environment import ROOT, announce, jax_python

FOLDER = ROOT / "build/fuzz"
FINDINGS = FOLDER / "findings"

# Each target, and the inputs that it tries in a short run.
SHORT_RUNS = {
    "onnx": 1200,
    "graph_def": 1000,
    "saved_model": 200,
    "checkpoint": 300,
    "asset": 150,
    "stablehlo": 600,
    "text_ir": 800,
    "compiled": 5000,
    "safetensors": 500,
    "npy": 10000,
    "npz": 10000,
    "flags": 2000,
}
SHORT_RUN_SEEDS = 200
SEEDING_TESTS = ["test_onnx_*.py", "test_quant*.py", "test_seeded_*.py", "test_tensorflow_*.py"]
# A model seldom survives more than two changes at once.
OPTIONS = [
    "-max_len=16384",
    "-mutate_depth=2",
    "-timeout=60",
    "-rss_limit_mb=3000",
    "-print_funcs=0",
]
PROGRESS = re.compile(r"#\d")
FINAL_STATISTICS = re.compile(r"^#(\d+)\s+DONE\s+cov: (\d+)", re.MULTILINE)


def record_seeds() -> Path:
    build("release", "kiln_python")
    announce("Recording the models of the Python tests")
    seeds = FOLDER / "seeds"
    shutil.rmtree(seeds, ignore_errors=True)
    tests = [path for name in SEEDING_TESTS for path in (ROOT / "tests/python").glob(name)]
    tests.append(ROOT / "tests/jax/test_stablehlo.py")
    options = ["-qq", "--assert=plain", "-p", "tests.fuzz.record_seeds", "-k", "not op_by_op"]
    run_python(jax_python(), "-m", "pytest", *options, *tests, KILN_SEEDS=str(seeds))
    return seeds


def run_target(target: str, *arguments: str | Path) -> bool:
    """Prints a line of statistics, or else the finding."""
    command = [FOLDER / "tests/fuzz/kiln_fuzzer", f"--target={target}", *OPTIONS, *arguments]
    command.append(f"-artifact_prefix={FINDINGS}/{target}-")
    symbolizer = str(next(fuzzing_compiler().glob("llvm-symbolizer*")))
    variables = {**os.environ, "ASAN_SYMBOLIZER_PATH": symbolizer, "KILN_FLAGS": ""}
    result = subprocess.run(command, env=variables, capture_output=True, errors="replace")
    statistics = FINAL_STATISTICS.search(result.stderr)
    if result.returncode != 0 or statistics is None:
        lines = [line for line in result.stderr.splitlines() if not PROGRESS.match(line)]
        print(f"{target} failed:", *lines, sep="\n", flush=True)
        return False
    print(f"{target:12} {statistics[1]:>9} inputs {statistics[2]:>6} edges", flush=True)
    return True


def run_briefly(target: str, seeds: Path) -> bool:
    """The same seeds and mutations each time, from no corpus."""
    files = sorted(seeds.iterdir())
    with tempfile.TemporaryDirectory() as corpus:
        for file in random.Random(0).sample(files, min(len(files), SHORT_RUN_SEEDS)):
            shutil.copy(file, corpus)
        return run_target(target, "-seed=1", "-reload=0", f"-runs={SHORT_RUNS[target]}", corpus)


def run_at_length(target: str, seeds: Path, seconds: int) -> bool:
    corpus = FOLDER / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    return run_target(target, f"-max_total_time={seconds}", corpus, seeds)


def fuzz(targets: list[str], seconds: int | None) -> None:
    if unknown := set(targets) - set(SHORT_RUNS):
        sys.exit(f"expected targets among {', '.join(SHORT_RUNS)}; got {', '.join(unknown)}")
    build("fuzz", "kiln_fuzzer")
    seeds = record_seeds()
    announce("Fuzzing")
    FINDINGS.mkdir(exist_ok=True)

    def passes(target: str) -> bool:
        if seconds is None:
            return run_briefly(target, seeds / target)
        return run_at_length(target, seeds / target, seconds)

    with ThreadPoolExecutor(JOBS) as pool:
        verdicts = list(pool.map(passes, targets or SHORT_RUNS))
    if not all(verdicts):
        sys.exit(f"the inputs that failed are in {FINDINGS}")
