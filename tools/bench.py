"""Sets up the workloads and the peers that bench/ needs, and runs it."""

from __future__ import annotations

from pathlib import Path

from bench.catalog import COMPARISONS, QUANTIZED
from tools.build import build, run_python
from tools.environment import (
    ROOT,
    conda_environment,
    development_python,
    install_once,
    python_with,
    run,
    toolchain,
)

BENCH = ROOT / "bench"
LANGUAGE = BENCH / "language"
PAGE = ROOT / "docs/performance.md"
README = ROOT / "README.md"
STARTUP_MODELS = ["bert_base", "resnet50", "efficientnet_b0", "minilm_int8", "resnet50_int8"]


def export_python() -> Path:
    """An interpreter that has PyTorch and transformers."""
    return conda_environment("export", BENCH / "export-environment.yml") / "bin/python"


def peers_python() -> Path:
    return python_with("peers", BENCH / "requirements.txt")


def export_models(names: list[str]) -> Path:
    """The folder of workloads, with at least these; with all of them if none is named."""
    files = "workloads.py", "formulas.py", "quantize.py", "export-environment.yml"
    folder = install_once("models", [(BENCH / name).read_text() for name in files], Path.mkdir)
    sources = [QUANTIZED[name].source if name in QUANTIZED else name for name in names]
    run(export_python(), "-m", "bench.workloads", folder, *sources, PYTHONNOUSERSITE="1")
    quantized = [name for name in QUANTIZED if name in names or not names]
    if quantized:
        run(peers_python(), "-m", "bench.quantize", folder, *quantized)
    return folder


def measure(names: list[str], threads: int, models: Path | None) -> Path:
    results = build("release", "kiln_python") / "bench.json"
    models = models.resolve() if models else export_models(names)
    options = [f"--threads={threads}", f"--json={results}"]
    run_python(peers_python(), "-m", "bench.race", models, *names, *options)
    return results


def compare(names: list[str], threads: int, updates_docs: bool) -> None:
    build("release", "kiln_python")
    needed = [workload for name in names for workload in COMPARISONS[name]]
    models = export_models(needed) if needed else BENCH
    options = [f"--threads={threads}", *([f"--page={PAGE}"] if updates_docs else [])]
    run_python(peers_python(), "-m", "bench.compare", models, *names, *options)


def benchmark(names: list[str], threads: int) -> None:
    """Runs the workloads and comparisons that are named; or all, and then updates the page."""
    workloads = [name for name in names if name not in COMPARISONS]
    comparisons = [name for name in COMPARISONS if name in names or not names]
    if workloads or not names:
        report(measure(workloads, threads, None), updates_docs=not names)
    if comparisons:
        compare(comparisons, threads, updates_docs=not names)


def sweep(kind: str, names: list[str], threads: int) -> None:
    """Times the "ops" or the "cliffs" that are named; or all, and then updates the page."""
    build("release", "kiln_python")
    options = [f"--threads={threads}", *([] if names else [f"--page={PAGE}"])]
    run_python(development_python(), "-m", "bench.sweep", kind, *names, *options)


def language_model() -> Path:
    """The folder of SmolLM2, in each engine's format."""
    script, requirements = LANGUAGE / "export.py", LANGUAGE / "export-requirements.txt"

    def export(folder: Path) -> None:
        python = python_with("language-export", requirements, over=export_python())
        libraries = str(export_python().parent.parent / "lib")
        run(python, "-m", "bench.language.export", folder, LD_LIBRARY_PATH=libraries)

    return install_once("language-model", [script.read_text(), requirements.read_text()], export)


def measure_language(threads: int) -> None:
    build("release", "kiln_python")
    python = python_with("language-peers", LANGUAGE / "requirements.txt")
    options = [f"--threads={threads}", f"--page={PAGE}"]
    run_python(python, "-m", "bench.language.race", language_model(), *options)


def decoder_models() -> Path:
    """The folder of decoders that have no fused ops."""
    script, requirements = LANGUAGE / "export_decoders.py", LANGUAGE / "decoder-requirements.txt"

    def export(folder: Path) -> None:
        python = python_with("decoder-export", requirements, over=export_python())
        libraries = str(export_python().parent.parent / "lib")
        folder.mkdir(exist_ok=True)
        run(python, "-m", "bench.language.export_decoders", folder, LD_LIBRARY_PATH=libraries)

    return install_once("decoders", [script.read_text(), requirements.read_text()], export)


def measure_decoders(threads: int) -> None:
    build("release", "kiln_python")
    options = [f"--threads={threads}", f"--page={PAGE}"]
    run_python(peers_python(), "-m", "bench.language.race_decoders", decoder_models(), *options)


def measure_startup(names: list[str], threads: int, models: Path | None) -> None:
    build("release", "kiln_python")
    chosen = names or STARTUP_MODELS
    folder = models.resolve() if models else export_models(chosen)
    options = [f"--threads={threads}", *([] if names else [f"--page={PAGE}"])]
    run_python(peers_python(), "-m", "bench.startup", *(folder / name for name in chosen), *options)


def measure_pytorch(names: list[str], threads: int) -> None:
    """Inductor compiles C++, with the toolchain's compiler."""
    build("release", "kiln_python")
    options = [f"--threads={threads}", *([] if names else [f"--page={PAGE}"])]
    compiler = str(toolchain() / "bin/g++")
    run_python(
        export_python(), "-m", "bench.pytorch", *names, *options, CXX=compiler, PYTHONNOUSERSITE="1"
    )


def measure_jax(names: list[str], threads: int) -> None:
    build("release", "kiln_python")
    options = [f"--threads={threads}", *([] if names else [f"--page={PAGE}"])]
    run_python(peers_python(), "-m", "bench.jax_race", *names, *options)


def measure_published(names: list[str], threads: int) -> None:
    build("release", "kiln_python")
    run_python(development_python(), "-m", "bench.published", *names, f"--threads={threads}")


def report(results: Path, updates_docs: bool) -> None:
    options = [f"--page={PAGE}", f"--readme={README}"] if updates_docs else []
    run(development_python(), "-m", "bench.report", results.resolve(), *options)
