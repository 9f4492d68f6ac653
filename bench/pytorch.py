"""Times the workloads' PyTorch modules: in eager mode, and compiled by Inductor and by Kiln."""

import argparse
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from torch._inductor.cpu_vec_isa import pick_vec_isa

from bench.engines import PYTORCH_ENGINES
from bench.markdown import format_speedup, markdown, replace_section, three_digits
from bench.processor import timed_on
from bench.race import Result, race_checked
from bench.workloads import WORKLOADS

TABLE = "pytorch table"
TOLERANCE = 1e-3


def write_cases(name: str, folder: Path) -> Iterator[Path]:
    (folder / name).mkdir()
    for case, feed in WORKLOADS[name]().cases.items():
        path = folder / name / f"{case}.npz"
        np.savez(path, **{port: tensor.numpy() for port, tensor in feed.items()})
        yield path


def make_table(rows: dict[str, dict[str, Result]]) -> str:
    titles = [f"{engine.title}, ms" for engine in PYTORCH_ENGINES.values()]
    lines = [["Workload", *titles, "Kiln over Inductor", "First result: Kiln, s", "Inductor, s"]]
    lines.append(["---"] + ["---:"] * (len(lines[0]) - 1))
    speedups = []
    for label, results in rows.items():
        times = [three_digits(results[engine]["seconds"] * 1e3) for engine in PYTORCH_ENGINES]
        firsts = [f"{results[engine]['first']:.1f}" for engine in ("torch_kiln", "inductor")]
        speedups.append(results["inductor"]["seconds"] / results["torch_kiln"]["seconds"])
        lines.append([label, *times, format_speedup(speedups[-1]), *firsts])
    mean = format_speedup(statistics.geometric_mean(speedups))
    lines.append(["**Geometric mean**", *[""] * len(titles), f"**{mean}**", "", ""])
    return markdown(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--page", type=Path, help="the Markdown page to update")
    arguments = parser.parse_args()
    if not WORKLOADS.keys() >= set(arguments.names):
        parser.error(f"the workloads are: {', '.join(WORKLOADS)}")

    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        # Inductor's cache starts empty, since Kiln has none by default.
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        if not pick_vec_isa():
            raise SystemExit("Inductor cannot vectorize with this C++ compiler, so it is no peer")
        for name in arguments.names or WORKLOADS:
            for case in write_cases(name, Path(scratch)):
                label = f"{name}/{case.stem}"
                rows[label] = race_checked(
                    label, case, PYTORCH_ENGINES, "eager", arguments.threads, TOLERANCE
                )
    table = make_table(rows)
    print(table)
    if arguments.page:
        replace_section(arguments.page, TABLE, f"{timed_on(arguments.threads)}\n\n{table}")


if __name__ == "__main__":
    main()
