"""Times Kiln and ONNX Runtime on the published models, as a table for docs/onnx.md."""

import argparse
import sys

import numpy as np

from bench.markdown import format_speedup, replace_section, three_digits
from bench.processor import timed_on
from bench.published.models import NAMES, folder_of
from bench.race import race
from tools.environment import ROOT

ENGINES = ["kiln", "ort"]
HEADING = """\
| Model | First input | Kiln, ms | ONNX Runtime, ms | Speed-up | First result: Kiln, s | ORT, s |
|---|---|---:|---:|---:|---:|---:|"""


def measure(name: str, threads: int) -> list[str]:
    case = folder_of(name) / "usual.npz"
    results = race(case, ENGINES, threads)
    for engine, result in results.items():
        if "failed" in result:
            sys.exit(f"{engine} failed on {name}: {result['failed']}")
    first_input = next(iter(np.load(case).values()))
    kiln, ort = (results[engine]["seconds"] for engine in ENGINES)
    return [
        name,
        " x ".join(map(str, first_input.shape)),
        *(three_digits(seconds * 1e3) for seconds in (kiln, ort)),
        format_speedup(ort / kiln),
        *(f"{results[engine]['first']:.2f}" for engine in ENGINES),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, required=True)
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(NAMES):
        parser.error(f"there is no published model {name}; there are: {', '.join(NAMES)}")
    print(HEADING)
    lines = [timed_on(arguments.threads), "", HEADING]
    for name in arguments.names or NAMES:
        lines.append(f"| {' | '.join(measure(name, arguments.threads))} |")
        print(lines[-1], flush=True)
    if not arguments.names:
        replace_section(ROOT / "docs/onnx.md", "published table", "\n".join(lines))


if __name__ == "__main__":
    main()
