"""Sets up the workloads and the peers that bench/ needs, and runs it."""

from __future__ import annotations

from pathlib import Path

from tools.build import build, run_python
from tools.environment import (
    ROOT,
    conda_environment,
    development_python,
    install_once,
    python_with,
    run,
)

BENCH = ROOT / "bench"


def export_python() -> Path:
    """An interpreter that has PyTorch and transformers."""
    return conda_environment("export", BENCH / "export-environment.yml") / "bin/python"


def export_models(names: list[str]) -> Path:
    sources = [BENCH / name for name in ("workloads.py", "formulas.py", "export-environment.yml")]
    folder = install_once("models", map(Path.read_text, sources), Path.mkdir)
    run(export_python(), "-m", "bench.workloads", folder, *names, PYTHONNOUSERSITE="1")
    return folder


def measure(names: list[str], threads: int, models: Path | None) -> Path:
    results = build("release", "kiln_python") / "bench.json"
    python = python_with("peers", BENCH / "requirements.txt")
    models = models.resolve() if models else export_models(names)
    options = [f"--threads={threads}", f"--json={results}"]
    run_python(python, "-m", "bench.race", models, *names, *options)
    return results


def measure_published(names: list[str], threads: int) -> None:
    build("release", "kiln_python")
    run_python(development_python(), "-m", "bench.published", *names, f"--threads={threads}")


def report(results: Path, updates_docs: bool) -> None:
    options = [f"--page={ROOT}/docs/performance.md"] if updates_docs else []
    run(development_python(), "-m", "bench.report", results.resolve(), *options)
