"""`kiln bench`."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from command_line import COMMAND, command
from onnx_checks import parse
from text_models import SUM_AND_PRODUCT, model_bytes

pytestmark = pytest.mark.usefixtures("in_empty_folder")

BRIEFLY = ["--seconds=0.01", "--warm-up=0"]


def test_bench_reports_latency_throughput_and_memory():
    brief = ["--seconds=0.05", "--warm-up=0.01", "--callers=3"]
    results = json.loads(command("bench", "--json", *brief, model=SUM_AND_PRODUCT))
    assert 0 < results["median_seconds"] <= results["p90_seconds"] <= results["p99_seconds"]
    assert results["stats"]["runs"] > results["runs"] >= results["callers"] == 3
    assert results["peak_memory_bytes"] > 1e6
    assert 0 < results["stats"]["compile_seconds"] < results["stats"]["load_seconds"]
    assert results["weights"] == "original" and "weight_errors" not in results
    assert "runs/s with 3 callers" in command("bench", *brief, model=SUM_AND_PRODUCT)


def test_bench_profiles_and_traces_an_average_run():
    model = model_bytes(
        "(float[64, 32] x) => (float[64, 16] y) { y = MatMul(x, w) }", w=np.ones((32, 16), "f4")
    )
    shown = command("bench", "--seconds=0.05", "--warm-up=0.01", "--trace=run.json", model=model)
    assert "GFLOP/s" in shown and "MatMul" in shown
    events = json.loads(Path("run.json").read_text())
    assert all(event["ph"] == "X" and event["args"]["calls"] == 1 for event in events)
    assert sum(event["args"]["flops"] for event in events) == 2 * 64 * 32 * 16


def test_bench_simulates_more_threads_than_the_machine_has():
    model = model_bytes(
        "(float[512, 512] x, float[3] small) => (float[512, 512] y, float[3] z) {"
        "y = Erf(x) z = Neg(small) }"
    )
    results = json.loads(command("bench", *BRIEFLY, "--predict=24", "--json", model=model))
    prediction = results["prediction"]
    assert prediction["threads"] == 24
    parts = ["even", "imbalance", "serial", "barrier"]
    for times in [prediction, *prediction["steps"]]:
        total = sum(times[f"{part}_seconds"] for part in parts)
        assert times["seconds"] == pytest.approx(total, rel=1e-4)
    speedup = prediction["one_thread_seconds"] / prediction["seconds"]
    assert prediction["speedup"] == pytest.approx(speedup, rel=1e-4)
    steps = {step["ops"][0]["op"]: step for step in prediction["steps"]}
    assert steps["Erf"]["ranges"] >= 24 and steps["Erf"]["barrier_seconds"] > 0
    assert steps["Neg"]["ranges"] == steps["Neg"]["barrier_seconds"] == 0
    assert steps["Neg"]["serial_seconds"] == pytest.approx(23 * steps["Neg"]["even_seconds"], 1e-4)

    assert "Simulation of 16 threads" in command("bench", *BRIEFLY, "--profile", model=model)
    assert "Simulation" not in command("bench", *BRIEFLY, "--predict=0", model=model)


def test_the_events_of_a_trace_do_not_overlap_however_they_are_rounded():
    chain = " ".join(f"x{i + 1} = Tanh(x{i})" for i in range(40))
    model = model_bytes(f"(float[99] x0) => (float[99] x40) {{ {chain} }}")
    command("bench", *BRIEFLY, "--auto_jit=-1", "--trace=run.json", model=model)
    events = json.loads(Path("run.json").read_text())
    assert [event["name"] for event in events] == ["Tanh"] * 40
    for (event, following), whole in itertools.product(itertools.pairwise(events), [int, round]):
        assert whole(event["ts"] * 1e3) + whole(event["dur"] * 1e3) <= whole(following["ts"] * 1e3)


def test_perf_gets_the_names_that_the_page_shows():
    page = command("explain", "--html", "-", model=SUM_AND_PRODUCT)
    with subprocess.Popen([COMMAND, "bench", "model.onnx", "--perf_map", *BRIEFLY]) as process:
        perf_map = Path(f"/tmp/perf-{process.pid}.map")
    names = re.findall(r"^[0-9a-f]+ [0-9a-f]+ (\w+)$", perf_map.read_text(), re.MULTILINE)
    perf_map.unlink()
    assert len(names) == 2
    assert sorted(names) == sorted(re.findall(r'"symbol":"(\w+)"', page))


def classifier():
    generator = np.random.default_rng(0)
    np.save("x.npy", generator.normal(size=(200, 256)).astype("f4"))
    return model_bytes(
        """(float[n, 256] x) => (float[n, 256] scores, int64[n, 1] best, int64[2, m] signs) {
            scores = MatMul(x, w)
            best = ArgMax <axis = 1> (scores)
            positive = Relu(scores)
            signs = NonZero(positive)
        }""",
        w=generator.normal(size=(256, 256)).astype("f4"),
    )


@pytest.mark.parametrize("weights", ["f16", "int8", "int4"])
def test_bench_reports_the_error_of_smaller_weights(weights, monkeypatch):
    command("run", "--input=x.npy", "--output-dir=original", model=classifier())
    monkeypatch.setenv("KILN_FLAGS", f"--weights={weights}")
    command("run", "model.onnx", "--input=x.npy", "--output-dir=small")

    def both(name):
        return np.load(f"original/{name}.npy"), np.load(f"small/{name}.npy")

    results = json.loads(command("bench", "model.onnx", "--input=x.npy", "--json", *BRIEFLY))
    scores, best, signs = results["weight_errors"]
    original, small = both("scores")
    error = np.abs(small - original)
    assert results["weights"] == weights and error.max() > 0
    assert scores == {
        "output": "scores",
        "max_absolute": pytest.approx(error.max(), rel=1e-4),
        "max_relative": pytest.approx(error.max() / np.abs(original).max(), rel=1e-4),
        "rms_relative": pytest.approx(np.linalg.norm(error) / np.linalg.norm(original), rel=1e-4),
    }
    differing = np.count_nonzero(np.not_equal(*both("best")))
    assert best == {"output": "best", "differing": differing, "elements": 200}
    assert ("changes_shape" in signs) == (len({array.shape for array in both("signs")}) == 2)

    shown = command("bench", "model.onnx", "--input=x.npy", *BRIEFLY)
    assert f"The error from --weights={weights}" in shown
    assert f"best: {differing} of 200 elements differ" in shown


def test_bench_reports_the_error_of_an_f16_cache():
    model = parse("""(float[p, 8] past, float[3, 8] x) => (float[?, 8] next, float[?, 8] y) {
        next = Concat <axis = 0> (past, x)
        y = Neg(next)
    }""").SerializeToString()
    arguments = "--state=past=next", "--f16_cache", "--seconds=0.01", "--warm-up=0"
    (error,) = json.loads(command("bench", "--json", *arguments, model=model))["weight_errors"]
    assert 0 < error["max_relative"] < 2**-10
    assert "The error from --f16_cache" in command("bench", *arguments, model=model)
