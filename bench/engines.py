"""Loads one case into one engine, then times it whenever bench.race asks, in its own process."""

import importlib
import os
import pickle
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bench.formulas import FORMULAS

WARM_UP_RUNS = 3
ROUND_SECONDS = 0.25
LEAST_RUNS_IN_ROUND = 3

Feed = dict[str, NDArray[Any]]
Runner = Callable[[], list[Any]]

# Does what is not timed, and gives the function that loads the model, or None if the engine does
# not apply. Its arguments are the engine's module, the model, its inputs and the thread count.
Preparer = Callable[[Any, Path, Feed, int], Callable[[], Runner] | None]


def prepare_kiln(kiln: Any, model: Path, feed: Feed, threads: int) -> Callable[[], Runner]:
    return lambda: partial(kiln.Session(model, threads=threads).run, None, feed)


def prepare_ort(
    ort: Any, model: Path, feed: Feed, threads: int, *first_providers: str
) -> Callable[[], Runner]:
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    providers = [*first_providers, "CPUExecutionProvider"]
    return lambda: partial(ort.InferenceSession(model, options, providers).run, None, feed)


def prepare_ort_kiln(ort: Any, model: Path, feed: Feed, threads: int) -> Callable[[], Runner]:
    plugin = importlib.import_module("kiln.onnxruntime")
    plugin.register()
    return prepare_ort(ort, model, feed, threads, plugin.PROVIDER)


def prepare_ort_fused(
    ort: Any, model: Path, feed: Feed, threads: int
) -> Callable[[], Runner] | None:
    """ONNX Runtime on an encoder as its offline transformer optimizer rewrites it."""
    if "attention_mask" not in feed:
        return None
    fused = model.with_name("ort_fused.onnx")
    if not fused.exists():
        optimizer = importlib.import_module("onnxruntime.transformers.optimizer")
        optimizer.optimize_model(str(model), "bert", opt_level=0).save_model_to_file(str(fused))
    return prepare_ort(ort, fused, feed, threads)


def prepare_openvino(openvino: Any, model: Path, feed: Feed, threads: int) -> Callable[[], Runner]:
    config = {
        "INFERENCE_NUM_THREADS": str(threads),
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_PRECISION_HINT": "f32",
    }

    def load() -> Runner:
        request = openvino.Core().compile_model(model, "CPU", config).create_infer_request()
        return lambda: list(request.infer(feed, share_inputs=True, share_outputs=True).values())

    return load


def prepare_xla(jax: Any, model: Path, feed: Feed, threads: int) -> Callable[[], Runner] | None:
    """XLA reads no ONNX, so it runs the formulas from their source."""
    if model.parent.name not in FORMULAS:
        return None
    function, _ = FORMULAS[model.parent.name]
    arrays = [jax.device_put(value) for value in feed.values()]

    def load() -> Runner:
        compiled = jax.jit(partial(function, jax.numpy))
        return lambda: [compiled(*arrays).block_until_ready()]

    return load


def prepare_jax(compiler: Any, model: Path, feed: Feed, threads: int) -> Callable[[], Runner]:
    """The compiler is `jax` or `kiln.jax`."""
    jax = importlib.import_module("jax")
    function, _ = importlib.import_module("bench.jax_functions").FUNCTIONS[model.parent.name]
    arrays = [jax.device_put(value) for value in feed.values()]

    def load() -> Runner:
        compiled = compiler.jit(lambda *given: jax.tree.leaves(function(*given)))
        return lambda: [result.block_until_ready() for result in compiled(*arrays)]

    return load


def prepare_pytorch(
    backend: str | None, torch: Any, model: Path, feed: Feed, threads: int
) -> Callable[[], Runner]:
    """Runs the module that the model is exported from: compiled, or for None in eager mode."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    module = importlib.import_module("bench.workloads").WORKLOADS[model.parent.name]().module.eval()
    tensors = [torch.from_numpy(value) for value in feed.values()]
    torch.set_grad_enabled(False)
    # Inductor freezes only if Dynamo, too, sees this setting.
    importlib.import_module("torch._inductor.config").freezing = backend == "inductor"  # type: ignore[attr-defined]

    def load() -> Runner:
        options = {"freezing": True}
        run = torch.compile(module, backend=backend, options=options) if backend else module
        return lambda: [each.numpy() for each in torch.utils._pytree.tree_leaves(run(*tensors))]

    return load


@dataclass
class Engine:
    title: str
    module: str
    prepare: Preparer


ENGINES = {
    "kiln": Engine("Kiln", "kiln", prepare_kiln),
    "ort": Engine("ONNX Runtime", "onnxruntime", prepare_ort),
    "ort_fused": Engine("ONNX Runtime, fused", "onnxruntime", prepare_ort_fused),
    "ort_kiln": Engine("ONNX Runtime with Kiln", "onnxruntime", prepare_ort_kiln),
    "openvino": Engine("OpenVINO", "openvino", prepare_openvino),
    "xla": Engine("XLA", "jax", prepare_xla),
}

PYTORCH_ENGINES = {
    "eager": Engine("Eager mode", "torch", partial(prepare_pytorch, None)),
    "inductor": Engine("Inductor", "torch", partial(prepare_pytorch, "inductor")),
    "torch_kiln": Engine("Kiln", "torch", partial(prepare_pytorch, "kiln")),
}

JAX_ENGINES = {
    "jax_xla": Engine("XLA", "jax", prepare_jax),
    "jax_kiln": Engine("Kiln", "kiln.jax", prepare_jax),
}


def start(engine: Engine, case: Path, threads: int) -> tuple[Runner | None, dict[str, Any]]:
    module = importlib.import_module(engine.module)
    load = engine.prepare(module, case.with_name("model.onnx"), dict(np.load(case)), threads)
    if load is None:
        return None, {}
    start_time = time.perf_counter()
    run = load()
    run()
    first = time.perf_counter() - start_time
    for _ in range(WARM_UP_RUNS):
        outputs = [np.array(value) for value in run()]
    version = sys.modules[engine.module.partition(".")[0]].__version__
    return run, {"version": version.split("-")[0], "first": first, "outputs": outputs}


def time_round(run: Runner, seconds: float = ROUND_SECONDS) -> float:
    samples: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(samples) < LEAST_RUNS_IN_ROUND or time.perf_counter() < deadline:
        start_time = time.perf_counter()
        run()
        samples.append(time.perf_counter() - start_time)
    return statistics.median(samples)


def serve(name: str, case: Path, threads: int) -> None:
    """Replies with the first results, then with a time for each line of standard input."""
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # An engine may print.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    try:
        run, result = start((ENGINES | PYTORCH_ENGINES | JAX_ENGINES)[name], case, threads)
    except Exception as error:
        run, result = None, {"failed": f"{type(error).__name__}: {error}"}
    pickle.dump(result, replies)
    replies.flush()
    while run is not None and sys.stdin.readline():
        pickle.dump(time_round(run), replies)
        replies.flush()


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
