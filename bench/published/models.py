"""Fetches or exports each published model once, into the cache of tools.environment."""

from functools import partial
from pathlib import Path

from bench.published import download
from tools.bench import export_python
from tools.environment import PIP_INSTALL, install_once, run

DOWNLOADS = {maker.__name__: maker for maker in download.MAKERS}
ARCHITECTURES = [
    "whisper_encoder",
    "whisper_decoder",
    "t5_encoder",
    "t5_decoder",
    "detr",
    "smollm2",
]
EXPORTERS = ["torchscript", "dynamo"]
EXPORTS = [f"{model}_{exporter}" for model in ARCHITECTURES for exporter in EXPORTERS]
NAMES = [*DOWNLOADS, *EXPORTS]

# For dynamo and for DETR's backbone. The export environment has all that they depend on.
EXPORT_PACKAGES = ["onnx-ir==1.2.0", "onnxscript==0.7.2", "timm==1.0.32"]


def export(name: str, folder: Path) -> None:
    python = export_python()

    def install(target: Path) -> None:
        run(python, *PIP_INSTALL, "--no-deps", "--target", target, *EXPORT_PACKAGES)

    packages = install_once("exporters", EXPORT_PACKAGES, install)
    command = ["-m", "bench.published.export", *name.rsplit("_", 1)]
    run(python, *command, folder, PYTHONPATH=str(packages), PYTHONNOUSERSITE="1")


def folder_of(name: str) -> Path:
    """Holds model.onnx, and its inputs as usual.npz, which is timed, and other.npz."""
    is_download = name in DOWNLOADS
    save = partial(download.save, DOWNLOADS[name]) if is_download else partial(export, name)
    source = Path(__file__).with_name("download.py" if is_download else "export.py")

    def install(folder: Path) -> None:
        folder.mkdir()
        save(folder)

    return install_once(f"published-{name}", [source.read_text()], install)
