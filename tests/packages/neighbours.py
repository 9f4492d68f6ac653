"""Loads and uses libraries in the order of the arguments, and then uses each once more.

Kiln's symbols are global, as in a host that links it, so that any clash of names shows.
"""

import ctypes
import os
import sys

import numpy as np

SIDE = 64
MATRIX = np.ones((SIDE, SIDE), np.float32)
IMAGE = np.ones((1, 8, 8, 8), np.float32)


def use_kiln():
    import kiln

    model = b"%x = input f32[64,64]; %p = dot %x, %x dtype=f32 dtype=f32; %y = abs %p; return %y"
    for contractions in ["jit", "onednn"]:
        session = kiln.Session(model, threads=2, flags=f"--contractions={contractions}")
        assert np.all(session.run(None, {"x": MATRIX})[0] == SIDE)
        assert session.stats()["compilations"] > 0 and session.stats()["fallbacks"] == 0


def use_llvm():
    """One that exports every symbol, as the libLLVM of Mesa or of a system's compiler does."""
    llvm = ctypes.CDLL(os.environ["OTHER_LLVM"], os.RTLD_GLOBAL)
    for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter"]:
        llvm[f"LLVMInitializeX86{part}"]()
    assert llvm.LLVMGetTargetFromName(b"x86-64") != 0


def use_onnxruntime():
    import onnxruntime

    feed = {"a": MATRIX[:1, :3], "b": MATRIX[0, :3]}
    assert np.all(onnxruntime.InferenceSession(os.environ["ONNX_MODEL"]).run(["sum"], feed)[0] == 2)


def use_tensorflow():
    import tensorflow as tf

    assert np.all(tf.nn.conv2d(IMAGE, np.ones((3, 3, 8, 8), np.float32), 1, "VALID") == 72)
    assert np.all(tf.function(lambda x: x @ x, jit_compile=True)(tf.constant(MATRIX)) == SIDE)


def use_jax():
    import jax

    assert np.all(jax.jit(lambda x: x @ x)(MATRIX) == SIDE)


def use_torch():
    import torch

    image = torch.from_numpy(IMAGE).to_mkldnn()
    assert torch.all(torch.conv2d(image, torch.ones(8, 8, 3, 3)).to_dense() == 72)


def main(names):
    for name in names * 2:
        sys.setdlopenflags(os.RTLD_NOW | (os.RTLD_GLOBAL if name == "kiln" else os.RTLD_LOCAL))
        globals()[f"use_{name}"]()


main(sys.argv[1:])
