"""Models from PyPI and Hugging Face, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
from bench.published.download import from_hub, sentences
from bench.published.models import DOWNLOADS, EXPORTS, folder_of
from bench.race import difference
from onnx_checks import MODES, normal, save_optimized

pytestmark = pytest.mark.large

# As shares of an output's largest magnitude. One rounding to f16 is up to 5e-4, and one step of
# int8 that is rounded the other way is 4e-3.
TOLERANCE = 1e-3
TOLERANCES = {"minilm_f16": 3e-3, "minilm_int8": 5e-2}


def feeds_of(name):
    return [dict(np.load(folder_of(name) / f"{case}.npz")) for case in ("usual", "other")]


def expect_agreement(model, feeds, flags=None, tolerance=TOLERANCE):
    session, reference = kiln.Session(model, flags=flags), onnxruntime.InferenceSession(model)
    for feed in feeds:
        assert difference(session.run(None, feed), reference.run(None, feed)) < tolerance


@MODES
def test_minilm_agrees(flags):
    """This one is small enough for CI."""
    model = from_hub("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    names = [port.name for port in model.graph.input]
    feeds = [dict(zip(names, arrays)) for arrays in (sentences(1, 128), sentences(3, 11))]
    expect_agreement(model.SerializeToString(), feeds, flags)


@MODES
@pytest.mark.parametrize("name", [name for name in DOWNLOADS if name != "kokoro"])
def test_a_downloaded_model_agrees(name, flags):
    tolerance = TOLERANCES.get(name, TOLERANCE)
    expect_agreement(folder_of(name) / "model.onnx", feeds_of(name), flags, tolerance)


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exported_model_agrees(name):
    expect_agreement(folder_of(name) / "model.onnx", feeds_of(name))


@pytest.mark.parametrize("name", ["magika", "rapidocr_classify", "t5_encoder_torchscript"])
def test_a_model_that_onnxruntime_has_optimized_agrees(name, tmp_path):
    save_optimized(folder_of(name) / "model.onnx", tmp_path / "model.onnx")
    expect_agreement(tmp_path / "model.onnx", feeds_of(name))


def add_input(model, name, shape):
    model.graph.input.append(
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
    )


def test_piper_agrees_given_its_noise():
    model = onnx.load(folder_of("piper") / "model.onnx")
    noise = normal(1, 192, 2000)
    add_input(model, "noise", noise.shape)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([0, 0, 0]), "origin"))
    for node in [node for node in model.graph.node if node.op_type == "RandomNormalLike"]:
        ends = f"{node.name}/ends"
        model.graph.node.append(onnx.helper.make_node("Shape", node.input, [ends]))
        node.CopyFrom(onnx.helper.make_node("Slice", ["noise", "origin", ends], node.output))
    given = {"noise": noise, "scales": np.float32([0.667, 1, 0.8])}
    expect_agreement(model.SerializeToString(), [feed | given for feed in feeds_of("piper")])


def test_kokoro_agrees_given_its_phases():
    """It takes the phase of frequencies that hold only rounding errors, and so is as good as
    random: ONNX Runtime's own result changes wholly with its optimization level."""
    path = folder_of("kokoro") / "model.onnx"
    model = onnx.load(path)
    spectrum = next(node for node in model.graph.node if node.op_type == "STFT").output[0]
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(spectrum))
    feed = feeds_of("kokoro")[0]
    _, expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    speech, found = kiln.Session(model.SerializeToString()).run(None, feed)
    assert np.isfinite(speech).all()
    # Its sines are of f32 angles in the thousands, which are rounded by up to 1e-3.
    assert difference([found], [expected]) < 5e-3

    for node in model.graph.node:
        node.input[:] = ["given" if name == spectrum else name for name in node.input]
    add_input(model, "given", expected.shape)
    model.graph.output.pop()
    expect_agreement(model.SerializeToString(), [feed | {"given": expected}])
