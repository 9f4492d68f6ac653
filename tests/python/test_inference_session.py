"""kiln.InferenceSession, against the class that it stands in for."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
from command_line import command
from onnx_checks import normal, parse

X = normal(3, 4)
FIELDS = "producer_name graph_name domain description graph_description version custom_metadata_map"


def make_model():
    model = parse(
        """(float[n,4] x, float[4] rate) => (float[n,4] y, float[n,4] z) {
            y = Mul(x, rate)
            z = Add(y, bias)
        }""",
        rate=np.float32([1, 2, 3, 4]),
        bias=np.float32(5),
    )
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "Scales.", "A graph."
    onnx.helper.set_model_props(model, {"character": "a\n字", "empty": ""})
    return model


MODEL = make_model().SerializeToString()


@pytest.fixture
def sessions():
    return kiln.InferenceSession(MODEL), onnxruntime.InferenceSession(MODEL)


def describe(session):
    lists = session.get_inputs(), session.get_outputs(), session.get_overridable_initializers()
    ports = [[(port.name, port.type, port.shape) for port in each] for each in lists]
    return ports, [getattr(session.get_modelmeta(), field) for field in FIELDS.split()]


def test_descriptions_agree(sessions):
    ours, theirs = sessions
    assert describe(ours) == describe(theirs)
    assert ours.get_providers() == ["CPUExecutionProvider"]
    assert ours.get_provider_options() == {"CPUExecutionProvider": {}}


def test_a_fed_initializer_counts_for_one_run(sessions):
    for feed in [{"x": X}, {"x": X, "rate": -X[0]}, {"x": X}, {"x": X.tolist(), "rate": X[1]}]:
        for names in (None, [], ["z"]):
            np.testing.assert_array_equal(*(session.run(names, feed) for session in sessions))
    with pytest.raises(kiln.Error, match='unknown input "bias"'):
        sessions[0].run(None, {"x": X, "bias": np.float32(1)})


def test_options_are_honoured_or_refused(caplog):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = kiln.InferenceSession(MODEL, options, providers=[("CUDAExecutionProvider", {})])
    assert "not on CUDAExecutionProvider" in caplog.text
    assert session.get_session_options() is options
    assert session._session.stats()["threads"] == 3
    tiny = {"x": np.full((1, 4), 1e-40, "f4")}
    assert not session.run(["y"], tiny)[0].any()
    assert kiln.InferenceSession(MODEL).run(["y"], tiny)[0].all()
    options.optimized_model_filepath = "optimized.onnx"
    with pytest.raises(kiln.Error, match="optimized_model_filepath"):
        kiln.InferenceSession(MODEL, options)
    with pytest.raises(kiln.Error, match="read_config_from_model"):
        kiln.InferenceSession(MODEL, read_config_from_model=1)


def test_run_options_cancel_a_run(sessions):
    options = onnxruntime.RunOptions()
    assert len(sessions[0].run(None, {"x": X}, options)) == 2
    options.terminate = True
    with pytest.raises(kiln.Cancelled):
        sessions[0].run(None, {"x": X}, options)


def test_bound_outputs_are_written_where_the_caller_says(sessions):
    session, reference = sessions
    expected = reference.run(None, {"x": X})
    y, z = np.zeros_like(X), onnxruntime.OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, X.shape, X.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, y.shape, y.ctypes.data)
    binding.bind_ortvalue_output("z", z)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal([y, z.numpy()], expected)

    binding.clear_binding_outputs()
    binding.bind_ortvalue_input("x", onnxruntime.OrtValue.ortvalue_from_numpy(X))
    binding.bind_output("z")
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(binding.get_outputs()[0].numpy(), expected[1])
    np.testing.assert_array_equal(binding.copy_outputs_to_cpu(), expected[1:])

    binding.bind_output("y", "cpu", 0, np.float32, (1, 4), y.ctypes.data)
    with pytest.raises(kiln.Error, match=r"float32\[3, 4\], but was bound to float32\[1, 4\]"):
        session.run_with_iobinding(binding)
    with pytest.raises(kiln.Error, match="cuda"):
        binding.bind_output("y", "cuda")


def test_onnxruntimes_own_binding_can_be_made_but_not_run(sessions):
    with pytest.raises(kiln.Error, match="this session's io_binding"):
        sessions[0].run_with_iobinding(onnxruntime.IOBinding(sessions[0]))


def test_it_needs_no_onnxruntime(in_empty_folder):
    Path("model.onnx").write_bytes(MODEL)
    program = """import sys; sys.modules["onnxruntime"] = None
import kiln; print(kiln.InferenceSession("model.onnx").run(["y"], {"x": [[1, 1, 1, 1]]})[0])"""
    assert subprocess.check_output([sys.executable, "-c", program]) == b"[[1. 2. 3. 4.]]\n"


def test_a_missing_op_points_to_the_provider():
    with pytest.raises(kiln.Error, match=r"unsupported ops: local\.Odd .*provider"):
        kiln.InferenceSession(parse("(float[1] x) => (float[1] y) {y = local.Odd(x)}"))


def test_metadata_survives_every_way_to_load(in_empty_folder):
    expected = kiln.Session(make_model()).get_metadata()
    assert expected.custom_metadata_map["character"] == "a\n字"
    command("compile", "-o", "m.kc", model=MODEL)
    flags = "--verify_ir=false --persistent_cache_directory=cache"
    cached = [kiln.Session(MODEL, flags=flags) for _ in range(2)]
    for session in [*cached, kiln.load_compiled("m.kc"), pickle.loads(pickle.dumps(cached[0]))]:
        assert session.get_metadata() == expected
    assert kiln.Session(b"%x = input f32[2]\nreturn %x").get_metadata().producer_name == ""
