"""Kiln as an execution provider of PyPI's ONNX Runtime, against ONNX Runtime alone."""

import gc
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import kiln.onnxruntime
from kiln.onnxruntime import PROVIDER
from onnx_checks import normal, parse

HOST = "CPUExecutionProvider"
INFO, WARNING, ERROR = 1, 2, 3


def open_session(model, providers=None, threads=2, **flags):
    kiln.onnxruntime.register()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = ERROR
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    source = model if isinstance(model, Path) else model.SerializeToString()
    providers = providers or [(PROVIDER, flags), HOST]
    return onnxruntime.InferenceSession(source, options, providers, enable_fallback=0)


def groups_of(session):
    """The ops of each of Kiln's groups, in an order that does not depend on ONNX Runtime."""
    assigned = session.get_provider_graph_assignment_info()
    groups = [group.get_nodes() for group in assigned if group.ep_name == PROVIDER]
    return sorted(" ".join(sorted(node.op_type for node in nodes)) for nodes in groups)


def expect_equal(result, expected):
    if isinstance(expected, list):
        for pair in zip(result, expected, strict=True):
            expect_equal(*pair)
    elif expected.dtype.kind == "f":
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=2e-5, strict=True)
    else:
        np.testing.assert_array_equal(result, expected, strict=True)


def check(model, feeds, groups, **options):
    session = open_session(model, **options)
    assert groups_of(session) == groups
    alone = open_session(model, [HOST])
    for feed in feeds:
        expect_equal(session.run(None, feed), alone.run(None, feed))
    return session


@pytest.fixture
def log(capfd):
    onnxruntime.set_default_logger_severity(INFO)
    yield lambda: capfd.readouterr().err
    onnxruntime.set_default_logger_severity(WARNING)


def layer():
    text = "(float[n, 64] x) => (float[n, 96] y) { a = MatMul(x, w) b = Sin(a) y = Mul(a, b) }"
    return parse(text, w=normal(64, 96) / 8)


ROWS = [{"x": normal(n, 64)} for n in (3, 0, 50)]
VECTORS = [{"x": normal(n)} for n in (5, 0, 40)]


# Registering and options


def test_two_lines_turn_it_on():
    kiln.onnxruntime.register()
    kiln.onnxruntime.register()
    session = check(layer(), ROWS, ["MatMul Mul Sin"], providers=[PROVIDER, HOST])
    assert session.get_providers() == [PROVIDER, HOST]


def test_an_old_release_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", types.SimpleNamespace(__version__="1.20.1"))
    with pytest.raises(RuntimeError, match="1.24 or later, but this is 1.20.1"):
        kiln.onnxruntime.register()


def test_options_are_flags(tmp_path):
    folder = tmp_path / 'a "dump" \\ --fast_math'
    check(layer(), ROWS, ["MatMul Mul Sin"], dump_to=folder, winograd=False, threads=1)
    assert list(folder.iterdir())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"fast_mat": 1}, "the nearest is --fast_math"),
        ({"min_group_size": "few"}, "expected a whole number"),
        ({"target_cpu": "z80"}, "z80"),
    ],
)
def test_a_bad_option_is_an_error(flags, message):
    with pytest.raises(Exception, match=message):
        open_session(layer(), **flags)


def test_an_earlier_provider_keeps_its_nodes():
    check(layer(), ROWS, [], providers=[HOST, PROVIDER])


# What it takes


def test_the_host_runs_what_kiln_lacks(log):
    model = parse(
        """(float[n, 8] x) => (float[n, 8] y) <float[n, 8] c> {
            a = Sin(x) b = Cos(a)
            c = com.microsoft.Trilu(b)
            d = Add(b, c) y = Mul(d, a)
        }"""
    )
    feeds = [{"x": normal(n, 8)} for n in (1, 7)]
    check(model, feeds, ["Add Mul", "Cos Sin"])
    assert "unsupported ops: com.microsoft.Trilu" in log()


def test_support_goes_by_attributes_and_inputs():
    text = """(float[n, 4] x, int64[1] given) => (float[?, ?] y) {{
        a = Sin(x) b = Cos(a) y = ReduceSum(b, {})
    }}"""
    feeds = [{"x": normal(3, 4), "given": np.int64([axis])} for axis in (0, 1)]
    check(parse(text.format("fixed"), fixed=np.int64([1])), feeds, ["Cos ReduceSum Sin"])
    check(parse(text.format("given")), feeds, ["Cos Sin"])


def test_attributes_of_every_kind_arrive():
    model = parse(
        """(float[3, n, 4] x) => (float[?, ?, ?, ?] y) {
            t = Transpose <perm = [1, 0, 2]> (x)
            a = LeakyRelu <alpha = -0.5> (t)
            r = RNN <hidden_size = 4, direction = "bidirectional",
                     activations = ["LeakyRelu", "Elu"], activation_alpha = [0.25, 0.5]> (a, w, w)
            s = Shape <start = -1> (x)
            k = Shape(r)
            f = ConstantOfShape <value = float[1] {2.5}> (k)
            y = Mul(r, f)
        }""",
        w=normal(2, 4, 4) / 4,
    )
    groups = ["ConstantOfShape LeakyRelu Mul RNN Shape Transpose"]
    check(model, [{"x": normal(3, 2, 4)}], groups)


def test_a_small_group_is_declined():
    model = parse("(float[n] x) => (float[n, 1] y) { a = Sin(x) y = Unsqueeze(a, k) }", k=[1])
    check(model, VECTORS, [])
    check(model, VECTORS, ["Sin Unsqueeze"], min_group_size=1)


def test_a_group_that_fails_to_load_stays_with_the_host(tmp_path, log):
    check(layer(), ROWS, ["MatMul Mul Sin"], dump_to=tmp_path)
    for dump in list(tmp_path.glob("*.loop")):
        dump.unlink()
        dump.mkdir()
    check(layer(), ROWS, [], dump_to=tmp_path)
    assert "leaves 3 nodes that it cannot load" in log()


def test_strings_and_sequences_stay_with_the_host():
    model = parse(
        """(float[n] x, string[n] words, seq(float[?]) more) => (string[n] y, seq(float[?]) z) {
            a = Sin(x) b = Less(a, x)
            y = Where(b, words, blank)
            c = Cos(x) d = Add(c, x)
            z = SequenceInsert(more, d)
        }""",
        blank=np.array("-", object),
    )
    feed = {"x": np.float32([-1, 1]), "words": np.array(["a", "b"], object), "more": [normal(3)]}
    check(model, [feed], ["Add Cos", "Less Sin"])


def test_an_optional_stays_with_the_host():
    model = parse(
        "(float[n] x) => (optional(float[n]) y) { a = Sin(x) b = Cos(a) y = Optional(b) }"
    )
    check(model, VECTORS, ["Cos Sin"])


def test_random_numbers_are_the_hosts():
    model = parse(
        """(float[n] x) => (float[n] y) {
            r = RandomUniformLike <seed = 3.0> (x) a = Sin(r) y = Add(a, x)
        }"""
    )
    check(model, VECTORS * 2, ["Add Sin"])


def test_a_function_is_taken_once_it_is_inlined():
    model = parse(
        """(float[n] x) => (float[n] y) { a = local.Wave(x) y = Add(a, x) }
        <domain: "local", opset_import: ["": 19]> Wave (p) => (q) { s = Sin(p) q = Cos(s) }"""
    )
    check(model, VECTORS, ["Add Cos Sin"])


# Shapes


def test_an_unknown_rank_is_left_until_it_is_known_again():
    model = parse(
        """(float[] x) => (float[m] y) {
            a = Sin(x) b = Cos(a) flat = Reshape(b, all) c = Exp(flat) y = Mul(c, flat)
        }""",
        all=np.int64([-1]),
    )
    feeds = [{"x": normal(*shape)} for shape in [(2,), (2, 3), (1, 2, 2)]]
    check(model, feeds, ["Exp Mul"])


def test_sizes_of_one_name_may_differ():
    model = parse(
        """(float[batch, 4] texts, float[batch, 4] images) => (float[?, ?] y) {
            a = Sin(texts) b = Transpose(images) y = MatMul(a, b)
        }"""
    )
    session = open_session(model)
    assert len(groups_of(session)) == 1
    feed = {"texts": normal(3, 4), "images": normal(1, 4)}
    expect_equal(session.run(None, feed), [np.sin(feed["texts"]) @ feed["images"].T])


def test_scalars_are_not_of_unknown_rank():
    model = parse("(float x) => (float y) { a = Sin(x) y = Cos(a) }")
    check(model, [{"x": np.array(2, np.float32)}], ["Cos Sin"])


def test_sizes_may_come_from_the_data():
    model = parse(
        """(float[n] x) => (int64[1, m] y, float[n] z) {
            z = Sin(x) a = Less(z, x) y = NonZero(a)
        }"""
    )
    check(model, VECTORS, ["Less NonZero Sin"])


def test_shapes_cross_from_group_to_group():
    model = parse(
        """(float[n, k, 6] x, float[m] z) => (float[?, ?, ?, ?] y, float[n, k, 6] b) {
            a = Exp(x) b = Neg(a)
            rows = Shape <end = 2> (a)
            shape = Concat <axis = 0> (rows, rest)
            s = Sin(b)
            c = Reshape(s, shape) d = Abs(c) y = Add(d, z)
        }""",
        rest=np.int64([2, 3]),
    )
    feeds = [{"x": normal(n, 2, 6), "z": normal(m)} for n, m in [(1, 3), (4, 1)]]
    groups = ["Abs Add Reshape", "Concat Exp Neg Shape"]
    check(model, feeds, groups, cluster_exclude_ops="Sin")


# Weights


def test_an_initializer_that_is_an_input_can_be_overridden():
    model = parse("(float[n] x, float[1] k) => (float[n] y) { a = Sin(x) y = Mul(a, k) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([2]), "k"))
    check(model, [*VECTORS, {"x": normal(3), "k": np.float32([5])}], ["Mul Sin"])


def test_the_host_keeps_a_weight_that_it_shares_with_kiln():
    model = parse(
        "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w) y = Gemm <transB = 1> (a, w) }",
        w=normal(64, 96) / 8,
    )
    check(model, ROWS, ["MatMul"], cluster_exclude_ops="Gemm")


@pytest.mark.parametrize("flags", [{}, {"async_compilation": True}, {"contractions": "onednn"}])
def test_external_data(tmp_path, flags):
    onnx.save(layer(), tmp_path / "model.onnx", save_as_external_data=True, location="weights")
    check(tmp_path / "model.onnx", ROWS, ["MatMul Mul Sin"], **flags)


QUANTIZED = """(uint8[n, 16] x) => (uint8[n, 8] y) {
    a = DequantizeLinear(x, scale, middle)
    w = DequantizeLinear(stored, scale)
    b = MatMul(a, w)
    y = QuantizeLinear(b, step, middle)
}"""


def quantized_model(element_type):
    scales = {"scale": np.float32(0.5), "step": np.float32(4), "middle": np.uint8(128)}
    model = parse(QUANTIZED, 21, **scales)
    numbers = np.arange(16 * 8) % 15 - 7
    model.graph.initializer.append(
        onnx.helper.make_tensor("stored", element_type, [16, 8], numbers)
    )
    return model, [{"x": (np.arange(3 * 16) * 5 % 32 + 112).astype(np.uint8).reshape(3, 16)}]


def test_a_quantized_op_is_taken_with_its_pairs_or_not_at_all():
    model, feeds = quantized_model(onnx.TensorProto.INT8)
    check(model, feeds, ["DequantizeLinear DequantizeLinear MatMul QuantizeLinear"])
    check(model, feeds, [], cluster_exclude_ops="MatMul", min_group_size=0)
    check(model, feeds, [], cluster_exclude_ops="DequantizeLinear", min_group_size=0)


def test_weights_of_four_bits():
    model, feeds = quantized_model(onnx.TensorProto.INT4)
    check(model, feeds, ["DequantizeLinear DequantizeLinear MatMul QuantizeLinear"])


# Control flow

BRANCHES = """(bool c, float[n] x) => (float[m] y) {
    z = Exp(x)
    y = If(c) <
        then_branch = a () => (float[m] r) <float[2] k = {1, 2}> {
            s = Sin(z) t = Mul(s, outer) r = Concat <axis = 0> (t, k)
        },
        else_branch = b () => (float[m] r) <float[1] k = {7}> {
            s = Add(x, k) t = Mul(s, z) r = Tanh(t)
        }>
}"""
CONDITIONS = [{"c": np.array(c), **feed} for c in (True, False) for feed in VECTORS]

LOOP = """(int64 count, float[n, 64] x) => (float[n, 64] y, float[?, n, 64] all) {
    shift = Cos(x)
    y, all = Loop(count, "", x) <
        body = b (int64 i, bool c, float[n, 64] v) => (bool d, float[n, 64] t, float[n, 64] s) {
            d = Identity(c) a = MatMul(v, w) s = Add(a, shift) t = Tanh(s)
        }>
}"""
COUNTS = [{"count": np.array(count), "x": normal(2, 64)} for count in (1, 3)]


def test_a_branch_is_taken_whole_with_what_it_captures():
    check(parse(BRANCHES, outer=np.float32(3)), CONDITIONS, ["Exp If"])


def test_a_loop_is_taken_whole_with_what_it_captures():
    check(parse(LOOP, w=normal(64, 64) / 8), COUNTS, ["Cos Loop"])


def test_groups_form_inside_a_body_that_cannot_be_taken_whole():
    model = parse(LOOP, w=normal(64, 64) / 8)
    check(model, COUNTS, ["Gemm"], cluster_exclude_ops="Tanh")
    model = parse(BRANCHES, outer=np.float32(3))
    check(model, CONDITIONS, ["Add Mul", "Mul Sin"], cluster_exclude_ops="Tanh,Concat")


def test_an_excluded_op_keeps_its_loop_with_the_host():
    model = parse(LOOP, w=normal(64, 64) / 8)
    check(model, COUNTS, [], cluster_exclude_ops="Gemm")


def test_groups_in_a_body_survive_the_expansion_of_a_function():
    model = parse(LOOP.replace("Cos", "Mish"), w=normal(64, 64) / 8)
    check(model, COUNTS, ["Gemm"], cluster_exclude_ops="Tanh,Mish,Softplus")


@pytest.mark.parametrize(
    "body",
    [
        "a = Sin(v) b = Cos(a) r = Tanh(b)",
        """r = If(c) <then_branch = p () => (float[k] q) { a = Sin(v) b = Cos(a) q = Tanh(b) },
                      else_branch = p () => (float[k] q) { q = Neg(v) }>""",
    ],
)
def test_a_body_that_the_host_will_expand_still_loads(body):
    model = parse(
        f"""(bool c, seq(float[?]) x) => (seq(float[?]) y) {{
            y = SequenceMap(x) <body = each (float[k] v) => (float[k] r) {{ {body} }}>
        }}"""
    )
    feed = {"c": np.array(True), "x": [normal(2), normal(5)]}
    session = open_session(model, cluster_exclude_ops="Tanh")
    expect_equal(session.run(None, feed), open_session(model, [HOST]).run(None, feed))


def test_a_group_gives_what_the_hosts_subgraph_captures():
    model = parse(
        """(bool c, float[n] x) => (float[n] y) {
            a = Sin(x) b = Cos(a)
            r = If(c) <
                then_branch = p () => (float[n] q) { q = RandomUniformLike <seed = 1.0> (b) },
                else_branch = p () => (float[n] q) { q = Neg(a) }>
            d = Add(r, b) y = Mul(d, a)
        }"""
    )
    check(model, CONDITIONS, ["Add Mul", "Cos Sin"])


def test_branches_of_different_rank_stay_with_the_host():
    model = parse(
        """(bool c, float[n] x) => (float[] y) {
            a = Sin(x) b = Cos(a)
            y = If(c) <then_branch = p () => (float[1, n] q) { q = Unsqueeze(b, zero) },
                       else_branch = p () => (float[n] q) { q = Neg(b) }>
        }""",
        zero=np.int64([0]),
    )
    check(model, CONDITIONS, ["Cos Sin"])


# Running


def test_runs_may_overlap():
    session = open_session(layer())
    feeds = [{"x": normal(n, 64)} for n in (1, 7, 600, 2000)] * 25
    expected = [session.run(None, feed) for feed in feeds]
    with ThreadPoolExecutor(4) as pool:
        expect_equal(list(pool.map(lambda feed: session.run(None, feed), feeds)), expected)


def test_a_run_that_fails_names_the_node_and_harms_nothing():
    model = parse(
        "(int64[n] i) => (float[n] y) { [lookup] a = Gather(table, i) y = Sin(a) }",
        table=normal(4),
    )
    session = check(model, [{"i": np.int64([3, -1])}], ["Gather Sin"])
    with pytest.raises(onnxruntime.capi.onnxruntime_pybind11_state.InvalidArgument, match="lookup"):
        session.run(None, {"i": np.int64([4])})
    expect_equal(session.run(None, {"i": np.int64([1])}), [np.sin(normal(4)[1:2])])


def test_outputs_go_to_bound_memory():
    session = open_session(layer())
    x = normal(5, 64)
    memory = np.zeros(5 * 96 + 2, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, (5, 96), memory[1:].ctypes.data)
    session.run_with_iobinding(binding)
    expect_equal(memory[1:-1].reshape(5, 96), session.run(None, {"x": x})[0])
    assert memory[0] == memory[-1] == 0


@pytest.mark.parametrize("shift", [0, 1, 64, -64])
def test_an_output_may_be_bound_over_an_input(shift):
    text = "(float[n, 64] x) => (float[n, 64] y) { a = MatMul(x, w) y = Add(a, x) }"
    weights = normal(64, 64) / 8
    session = open_session(parse(text, w=weights))
    assert groups_of(session) == ["Gemm"]
    memory = normal(42 * 64)
    x, y = (memory[start : start + 40 * 64].reshape(40, 64) for start in (64, 64 + shift))
    expected = x @ weights + x
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    session.run_with_iobinding(binding)
    expect_equal(y, expected)


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def test_a_session_gives_its_memory_back():
    megabytes = 16
    text = "(float[n, 2048] x) => (float[n, 2048] y) { y = MatMul(x, w) }"
    model = parse(text, w=normal(2048, 2048))
    sizes = []
    for _ in range(12):
        open_session(model).run(None, {"x": normal(1, 2048)})
        gc.collect()
        sizes.append(resident_megabytes())
    assert min(sizes[-3:]) - max(sizes[:3]) < 2 * megabytes
