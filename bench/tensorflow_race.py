"""Times Kiln against TensorFlow, with and without its XLA auto-clustering, on SavedModels.

A case is FOLDER or FOLDER:SIGNATURE, where the folder holds `model` and `calls.json`, as those of
tests/tensorflow/export.py do. The first recorded call of the signature is timed. As in bench.race,
each engine has a process of its own, and they take turns in short rounds.
"""

import argparse
import contextlib
import importlib
import json
import os
import pickle
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines import Feed, Runner, time_round
from bench.race import receive, time_rounds

XLA_FLAGS = {
    "kiln": "",
    "tensorflow": "",
    "tensorflow_xla": "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit",
}
WARM_UP_RUNS = 10


def load_kiln(model: Path, signature: str, feed: Feed, threads: int) -> Runner:
    session = importlib.import_module("kiln").Session(model, threads=threads)
    # TensorFlow's tensors hold their strings as UTF-8 before the clock starts, so Kiln's do too.
    texts = {name: array.astype(object) for name, array in feed.items() if array.dtype.kind == "U"}
    return partial(session.run, None, feed | texts, signature=signature)


def load_tensorflow(model: Path, signature: str, feed: Feed, threads: int) -> Runner:
    tf = importlib.import_module("tensorflow")
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    loaded = tf.saved_model.load(str(model))
    tensors = {name: tf.constant(array) for name, array in feed.items()}
    return lambda: [result.numpy() for result in loaded.signatures[signature](**tensors).values()]


def reply(message: object) -> None:
    pickle.dump(message, sys.stdout.buffer)
    sys.stdout.flush()


def work(engine: str, case: str, threads: int) -> None:
    folder, _, signature = case.partition(":")
    signature = signature or "serving_default"
    calls = json.loads(Path(folder, "calls.json").read_text())
    first = next(call for call in calls if call.get("signature", signature) == signature)
    feed = dict(np.load(Path(folder, first["inputs"])))
    load = load_kiln if engine == "kiln" else load_tensorflow
    run = load(Path(folder, "model"), signature, feed, threads)
    for _ in range(WARM_UP_RUNS):
        run()
    reply("ready")
    while sys.stdin.readline():
        reply(time_round(run))


def race(case: str, threads: int, engines: list[str]) -> dict[str, float]:
    workers = {}
    with contextlib.ExitStack() as processes:
        for engine in engines:
            flags = XLA_FLAGS[engine]
            command = [sys.executable, "-m", "bench.tensorflow_race", case]
            command += [f"--threads={threads}", f"--worker={engine}"]
            environment = {**os.environ, "TF_XLA_FLAGS": flags, "TF_CPP_MIN_LOG_LEVEL": "3"}
            worker = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
            )
            workers[engine] = processes.enter_context(worker)
            receive(worker)
        return {engine: statistics.median(times) for engine, times in time_rounds(workers).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--without-xla", action="store_true", help="it fails on some models")
    parser.add_argument("--worker", choices=XLA_FLAGS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    engines = ["kiln", "tensorflow"] if arguments.without_xla else list(XLA_FLAGS)
    for case in arguments.cases:
        if arguments.worker:
            work(arguments.worker, case, arguments.threads)
            continue
        seconds = race(case, arguments.threads, engines)
        for engine, taken in seconds.items():
            ratio = taken / seconds["kiln"]
            print(f"{Path(case).name:28}{engine:16}{taken * 1e3:9.4f} ms{ratio:7.1f}x", flush=True)


if __name__ == "__main__":
    main()
