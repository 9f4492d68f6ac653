"""Scores Parquet files with Ray Data. Each input of the model is the column of that name.

python score_with_ray.py model.onnx rows/ scores/
python score_with_ray.py model.onnx s3://bucket/rows s3://bucket/scores --address auto
"""

import argparse
import contextlib
import os
import shlex
import site
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kiln

Batch = dict[str, NDArray[Any]]


class Scorer:
    """Ray makes one in each worker, where the session arrives as a pickle and is loaded once."""

    def __init__(self, session: kiln.Session) -> None:
        self.session = session
        stats = session.stats()
        print(f"Kernels: {stats['compilations']} compiled, {stats['cache_loads']} from the cache")

    def __call__(self, batch: Batch) -> Batch:
        inputs, outputs = self.session.get_inputs(), self.session.get_outputs()
        feed = {port.name: as_input(batch.pop(port.name), port) for port in inputs}
        results = self.session.run(None, feed)
        return batch | {port.name: result for port, result in zip(outputs, results, strict=True)}


def as_input(column: NDArray[Any], port: kiln.Port) -> NDArray[Any]:
    """A column of lists comes as an array of arrays, and tables tend to hold doubles."""
    rows = np.stack(list(column)) if column.dtype == object else column
    return rows.astype(np.float32, copy=False) if port.type == "tensor(float)" else rows


@contextlib.contextmanager
def local_ray(cpu_count: int) -> Iterator[None]:
    """An instance that listens on the loopback address, and contacts no other."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file Ray asks the clouds' metadata addresses where it is, even when usage
        # statistics are off.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.update(
            HOME=home,
            PYTHONUSERBASE=site.getuserbase(),
            RAY_USAGE_STATS_ENABLED="0",
            # On Linux too, this picks loopback over the address that reaches a public DNS server.
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )
        import ray  # It reads those variables as it is imported.

        # On a machine with a TPU, Ray would ask for metadata about that too.
        ray.init("local", num_cpus=cpu_count, resources={"TPU": 0}, include_dashboard=False)
        try:
            yield
        finally:
            ray.shutdown()


def score(session: kiln.Session, arguments: argparse.Namespace) -> None:
    import ray.data

    ray.data.read_parquet(arguments.rows).map_batches(
        Scorer,
        fn_constructor_args=[session],
        compute=ray.data.ActorPoolStrategy(size=arguments.workers),
        num_cpus=arguments.threads,
        batch_size=arguments.batch_size,
    ).write_parquet(arguments.scores)


def parse_arguments() -> argparse.Namespace:
    layout = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=layout)
    parser.add_argument("model")
    parser.add_argument("rows", help="a Parquet file or folder")
    parser.add_argument("scores", help="a folder for the other columns and the model's outputs")
    parser.add_argument("--address", default=os.environ.get("RAY_ADDRESS"), help="of a cluster")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--cache", type=Path, default=Path.home() / ".cache/kiln")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    # Loading here fills the cache for the workers that share this folder and this kind of CPU.
    flags = f"--persistent_cache_directory={shlex.quote(str(arguments.cache.absolute()))}"
    session = kiln.Session(arguments.model, threads=arguments.threads, flags=flags)
    if arguments.address:
        import ray

        ray.init(arguments.address)
        score(session, arguments)
    else:
        # Reading and writing need a CPU that no worker holds.
        with local_ray(arguments.workers * arguments.threads + 1):
            score(session, arguments)


if __name__ == "__main__":
    main()
