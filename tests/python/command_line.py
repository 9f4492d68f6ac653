"""Runs the `kiln` command. KILN_COMMAND names another build of it, such as one with sanitizers."""

import os
import subprocess
from pathlib import Path

import kiln

PACKAGE = Path(kiln.__file__).parent
COMMAND = os.environ.get("KILN_COMMAND") or PACKAGE / "kiln"


def command(*arguments, model=None, status=0):
    """Gives the output, or the error message if the command is expected to fail."""
    if model is not None:
        Path("model.onnx").write_bytes(model)
        arguments = (arguments[0], "model.onnx", *arguments[1:])
    result = subprocess.run([COMMAND, *arguments], capture_output=True, text=True)
    assert result.returncode == status, result.stderr
    assert "Sanitizer" not in result.stderr
    return result.stderr if status else result.stdout
