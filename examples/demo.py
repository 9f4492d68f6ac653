"""Shows how a transformer block is clustered, then runs it compiled and op by op."""

import statistics
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
import onnx

import kiln
from transformer_block import WIDTH, make_model

TOKENS = 128
TIMED_RUNS = 50
TOLERANCE = 1e-4


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "block.onnx")
        onnx.save(make_model(), path)
        print("\n$ kiln explain block.onnx", flush=True)
        subprocess.run([sys.executable, "-m", "kiln", "explain", path], check=True)
        sessions = {
            "compiled": kiln.Session(path),
            "op by op": kiln.Session(path, flags="--auto_jit=-1"),
        }

    feed = {"x": np.random.default_rng(1).standard_normal((1, TOKENS, WIDTH), np.float32)}
    compiled, expected = (session.run(None, feed)[0] for session in sessions.values())
    print(f"\nMedian of {TIMED_RUNS} runs on {TOKENS} tokens:")
    for name, session in sessions.items():
        timer = timeit.Timer("session.run(None, feed)", globals={"session": session, "feed": feed})
        print(f"  {name} {statistics.median(timer.repeat(TIMED_RUNS, 1)) * 1e3:8.3f} ms")

    difference = np.abs(compiled - expected).max()
    if not difference <= TOLERANCE:
        sys.exit(f"The results differ by {difference:.1e}, which is more than {TOLERANCE:.0e}.")
    print(f"The results agree: they differ by at most {difference:.1e}.")


if __name__ == "__main__":
    main()
