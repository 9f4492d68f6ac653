"""`kiln bench`."""

import json
from pathlib import Path

import numpy as np
import pytest

from command_line import command
from text_models import SUM_AND_PRODUCT, model_bytes

pytestmark = pytest.mark.usefixtures("in_empty_folder")


def test_bench_reports_latency_throughput_and_memory():
    brief = ["--seconds=0.05", "--warm-up=0.01", "--callers=3"]
    results = json.loads(command("bench", "--json", *brief, model=SUM_AND_PRODUCT))
    assert 0 < results["median_seconds"] <= results["p90_seconds"] <= results["p99_seconds"]
    assert results["stats"]["runs"] > results["runs"] >= results["callers"] == 3
    assert results["peak_memory_bytes"] > 1e6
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
