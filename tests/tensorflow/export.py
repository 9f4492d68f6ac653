"""Writes models, with what TensorFlow computes for them.

Usage: export.py OUT [NAME...]

It needs the packages tensorflow and, for Keras 2, tf_keras.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import feature_ops
import keras
import keras_models
import op_models
import ranking_models
import tf_keras


def exporters():
    for export in op_models.MODELS + feature_ops.MODELS:
        yield export.__name__, export
    for export in keras_models.MODELS + ranking_models.MODELS:
        yield f"keras3_{export.__name__}", partial(export, keras=keras)
        yield f"keras2_{export.__name__}", partial(export, keras=tf_keras)


def main(out, *names):
    for name, export in exporters():
        if names and name not in names:
            continue
        folder = Path(out) / name
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        keras.utils.set_random_seed(0)
        export(folder)
        print(folder, flush=True)


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(*sys.argv[1:])
