"""A KV cache that is written in place, rewound, shared between clones, or kept in f16."""

import os
import resource
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln
import kiln.onnxruntime
from onnx_checks import COMPILED, MODES, normal, parse

GROUPED = parse("""(float[b, s, 64] q, float[b, s, 32] k, float[b, s, 32] v,
        float[b, 2, p, d] past_k, float[b, 2, p, d] past_v, int32[b] last, int32 total)
        => (float[b, s, 64] y, float[b, 2, ?, ?] next_k, float[b, 2, ?, ?] next_v) {
    y, next_k, next_v = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
        (q, k, v, past_k, past_v, last, total)
}""").SerializeToString()


def step_feed(lengths, steps):
    joined = normal(len(lengths), steps, 128 + max(lengths))
    parts = {"q": joined[..., :64], "k": joined[..., 64:96], "v": joined[..., 96:128]}
    return {**parts, "last": np.int32(lengths) - 1, "total": np.array(max(lengths), np.int32)}


@MODES
@pytest.mark.parametrize("shorter_by", [0, 30])
def test_a_cache_that_is_state_follows_one_that_is_passed(flags, shorter_by):
    session = cached_session(flags)
    plain = kiln.Session(GROUPED, flags="--auto_jit=-1")
    past = dict.fromkeys(["past_k", "past_v"], np.zeros((2, 2, 0, 16), np.float32))
    length = 0
    for steps in [50] + 40 * [1]:
        length += steps
        feed = step_feed([length, length - shorter_by], steps)
        if length == 60:
            with pytest.raises(kiln.Error, match="seqlens_k"):
                session.run(None, {**feed, "last": np.int32([70, 70])})
        expected, past["past_k"], past["past_v"] = plain.run(None, {**feed, **past})
        np.testing.assert_allclose(session.run(["y"], feed)[0], expected, atol=2e-5)


def cached_session(flags=COMPILED):
    return kiln.Session(GROUPED, flags=flags, state={"past_k": "next_k", "past_v": "next_v"})


@MODES
def test_truncating_forgets_the_later_steps(flags):
    session = cached_session(flags)
    session.run(None, step_feed([20], 20))
    earlier = session.clone()
    session.run(None, step_feed([27], 7))
    later = session.clone()
    kept = later.variables()["past_k"]
    session.truncate(20)
    assert session.variables()["past_k"].shape == (1, 2, 20, 16)
    feed = step_feed([22], 2)
    np.testing.assert_array_equal(session.run(None, feed), earlier.run(None, feed))
    np.testing.assert_array_equal(later.variables()["past_k"], kept)


@pytest.mark.parametrize("length", [-1, 6])
def test_a_refused_truncation_changes_nothing(length):
    session = cached_session()
    session.run(None, step_feed([6], 6))
    session.assign({"past_v": normal(1, 2, 5, 16)})
    session.assign({"past_k": normal(1, 2, 9, 16)})
    with pytest.raises(kiln.Error, match="cannot truncate"):
        session.truncate(length)
    assert [value.shape[2] for value in session.variables().values()] == [9, 5]


def test_truncating_needs_a_state_that_grows():
    with pytest.raises(kiln.Error, match="no state that grows"):
        kiln.Session(GROUPED).truncate(0)


def test_a_batch_is_never_taken_for_a_length():
    model = parse("""(float[b, 4] h, float[b, 4] x, int64[k] axes) => (float[b, 4] next, float y) {
        next = Add(h, x)
        y = ReduceSum <keepdims = 0> (next, axes)
    }""")
    model.graph.output[1].type.tensor_type.ClearField("shape")
    session = kiln.Session(model.SerializeToString(), state={"h": "next"})
    session.run(None, {"x": normal(3, 4), "axes": np.int64([0])})
    with pytest.raises(kiln.Error, match="imported for each signature"):
        session.truncate(1)
    assert session.variables()["h"].shape == (3, 4)


# Sharing

GROWING = parse(
    """(float[2, p, 64] past, float[2, n, 64] x) => (float[2, ?, 64] next, float[2, 64] y) {
    next = Concat <axis = 1> (past, x)
    y = ReduceSum <keepdims = 0> (next, one)
}""",
    one=np.int64([1]),
).SerializeToString()


class Stream:
    """A session, and what its state should be."""

    def __init__(self, session, held):
        self.session, self.held = session, held

    @classmethod
    def start(cls, length, flags=COMPILED):
        session = kiln.Session(GROWING, state={"past": "next"}, flags=flags)
        return cls(session, np.zeros((2, 0, 64), np.float32)).append(length)

    def append(self, count, seed=0):
        x = np.random.default_rng(seed).integers(-9, 9, (2, count, 64)).astype(np.float32)
        self.held = np.concatenate([self.held, x], 1)
        np.testing.assert_array_equal(self.session.run(None, {"x": x})[0], self.held.sum(1))
        return self

    def clone(self):
        return Stream(self.session.clone(), self.held)

    def truncate(self, length):
        self.session.truncate(length)
        self.held = self.held[:, :length]

    def check(self):
        np.testing.assert_array_equal(self.session.variables()["past"], self.held, strict=True)


def private_megabytes():
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def count_descriptors():
    return len(list(Path("/proc/self/fd").iterdir()))


def test_clones_share_a_long_prefix():
    original = Stream.start(20_000)
    x = normal(2, 1, 64)
    before = private_megabytes()
    clones = [original.session.clone() for _ in range(8)]
    for clone in clones:
        clone.run(None, {"x": x})
    # One copy takes 10 MB.
    assert private_megabytes() - before < 5


@pytest.mark.parametrize("flags", [COMPILED, "--auto_jit=-1", "--f16_cache"])
@pytest.mark.parametrize("seed", range(3))
def test_clones_that_share_never_see_each_other(flags, seed):
    draw = np.random.default_rng(seed)
    streams = [Stream.start(300, flags)]
    for step in range(60):
        stream = streams[draw.integers(len(streams))]
        action = draw.choice(["append", "clone", "truncate", "assign"], p=[0.5, 0.3, 0.15, 0.05])
        if action == "append":
            stream.append(draw.choice([1, 1, 9, 150, 1800]), step)
        elif action == "clone":
            streams = [*streams[-4:], stream.clone()]
        elif action == "truncate":
            stream.truncate(max(stream.held.shape[1] - draw.choice([1, 20, 400]), 0))
        else:
            stream.session.assign({"past": stream.held})
        for each in streams:
            each.check()


def test_a_forked_process_appends_to_its_own_copy():
    stream = Stream.start(500).clone()
    child = os.fork()
    if child == 0:
        status = 1
        try:
            stream.truncate(100)
            stream.session.run(None, {"x": normal(2, 50, 64)})
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0
    stream.check()


def test_sharing_takes_few_descriptors_and_gives_them_back():
    before = count_descriptors()
    stream = Stream.start(100)
    held = []
    for _ in range(70):
        stream.truncate(0)
        held.append(stream.append(100).clone())
    assert count_descriptors() <= before + 64
    held[-1].append(1).check()
    del held, stream
    assert count_descriptors() == before


def test_a_limit_on_files_only_stops_the_sharing():
    stream = Stream.start(500)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        clone = stream.clone()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    clone.append(3).check()
    stream.check()


# 16-bit floats


@MODES
def test_a_cache_in_f16_is_rounded_but_saved_as_f32(flags, tmp_path):
    exact, narrow = cached_session(flags), cached_session(f"{flags} --f16_cache")
    for length, steps in [(120, 120), (121, 1), (124, 3)]:
        feed = step_feed([length], steps)
        np.testing.assert_allclose(narrow.run(None, feed), exact.run(None, feed), atol=5e-3)
    rounded = exact.variables()["past_k"].astype(np.float16).astype(np.float32)
    np.testing.assert_array_equal(narrow.variables()["past_k"], rounded, strict=True)
    narrow.save_variables(tmp_path / "cache")
    feed = step_feed([125], 1)
    expected = narrow.run(None, feed)
    for session in exact, narrow:
        session.load_variables(tmp_path / "cache")
        np.testing.assert_allclose(session.run(None, feed), expected, atol=5e-3)


def test_a_state_that_does_not_grow_stays_in_f32():
    model = parse("(float[4] h, float[4] x) => (float[4] next) { next = Add(h, x) }")
    session = kiln.Session(model.SerializeToString(), state={"h": "next"}, flags="--f16_cache")
    session.run(None, {"x": normal(4)})
    np.testing.assert_array_equal(session.variables()["h"], normal(4))


def test_an_f16_model_appends_in_place():
    model = onnx.load_from_string(GROUPED)
    for port in [*model.graph.input, *model.graph.output]:
        if port.type.tensor_type.elem_type == onnx.TensorProto.FLOAT:
            port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    state = {"past_k": "next_k", "past_v": "next_v"}
    session, wide = kiln.Session(model.SerializeToString(), state=state), cached_session()
    for length, steps in [(40, 40), (41, 1)]:
        feed = step_feed([length], steps)
        halves = {name: feed[name].astype(np.float16) for name in "qkv"}
        np.testing.assert_allclose(
            session.run(None, feed | halves), wide.run(None, feed), atol=1e-2
        )
    assert "replace_tail" not in str(session.explain())
    assert "replace_tail" in str(kiln.Session(model.SerializeToString()).explain())


# Through ONNX Runtime


@pytest.mark.parametrize("shorter_by", [0, 5])
def test_the_provider_writes_a_shared_buffer_in_place(shorter_by):
    kiln.onnxruntime.register()
    providers = [(kiln.onnxruntime.PROVIDER, {"min_group_size": "0"}), "CPUExecutionProvider"]
    host = onnxruntime.InferenceSession(GROUPED, providers=providers)
    reference = cached_session()
    binding = host.io_binding()
    caches = {part: np.full((2, 2, 64, 16), np.nan, np.float32) for part in "kv"}
    for part, cache in caches.items():
        value = onnxruntime.OrtValue.ortvalue_from_numpy(cache)
        binding.bind_ortvalue_input(f"past_{part}", value)
        binding.bind_ortvalue_output(f"next_{part}", value)
    for length, steps in [(20, 20), (21, 1), (22, 1)]:
        feed = step_feed([length, length - shorter_by], steps)
        feed = {name: np.array(array) for name, array in feed.items()}
        for name, array in feed.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("y")
        host.run_with_iobinding(binding)
        (expected,) = reference.run(None, feed)
        np.testing.assert_allclose(binding.get_outputs()[2].numpy(), expected, atol=2e-5)
    np.testing.assert_array_equal(caches["k"][:, :, :22], reference.variables()["past_k"])
    # A copy would have brought zeros to the unused room.
    assert np.isnan(caches["k"][:, :, 22:]).all()
