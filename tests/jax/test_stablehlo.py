"""StableHLO's ops, against XLA. JAX writes most programs, and the rest are given as text."""

import functools
import json
import pickle
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jaxlib.mlir.dialects import stablehlo

import kiln
from kiln._jax_program import _NEWEST_STABLEHLO
from tensorflow_files import Raw, field, graph, node, placeholder

MODES = ["--auto_jit=-1", "--enable_lazy_compilation=false"]


def floats(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("f4")


def integers(*shape, low=-9, high=10, dtype="i4"):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def run(session, *arguments):
    return session.run(None, {f"arg{i}": np.asarray(x) for i, x in enumerate(arguments)})


def assert_same(results, expected):
    for found, wanted in zip(results, map(np.asarray, jax.tree.leaves(expected)), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found, wanted, rtol=2e-5, atol=2e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, wanted, strict=True)


def export(function, *arguments, **options):
    return jax.export.export(jax.jit(function), **options)(*arguments)


def artifact(text, version="1.15.0"):
    return stablehlo.serialize_portable_artifact_str(text.replace("hlo.", "stablehlo."), version)


X = floats(5, 7)
SPECIAL = np.array([0.0, -0.0, 0.5, -0.5, 1.5, 2.5, -8, 1e30, np.inf, -np.inf, np.nan], "f4")
EDGES = np.array([0, 1, -1, 7, -7, 31, 32, 33, 2**31 - 1, -(2**31)], "i4")
TIES = np.array([[1, 3, 3, 0], [np.nan, 2, np.nan, 9], [-np.inf] * 4, [0.0, -0.0, 0.0, -1]], "f4")
PLACES = np.array([3, -9, 0, 3, 40, 4, 3], "i4")
IMAGE = floats(2, 7, 6, 4)


def bitwise(a, b):
    shifts = [lax.shift_left, lax.shift_right_logical, lax.shift_right_arithmetic]
    pairs = [f(a[:, None] + 0 * b, b + 0 * a[:, None]) for f in [*shifts, lax.div, lax.rem]]
    return pairs, lax.clz(a), lax.population_count(a), lax.sign(a), ~a


def bitcasts(x):
    parts = lax.bitcast_convert_type(x, "u1")
    return parts, lax.bitcast_convert_type(parts[..., ::-1], "i4")


def windowed_gather(x, starts):
    numbers = lax.GatherDimensionNumbers((0, 2), (1,), (2, 0), (3,), (1,))
    return lax.gather(x, starts, numbers, (1, 1, 3, 1), mode="clip")


def windowed_scatter(scatter, x, starts, updates):
    """Some windows overlap, and some lie partly outside."""
    return scatter(x, starts, updates, lax.ScatterDimensionNumbers((1, 2), (), (0, 1)))


def updates_at(x, places, rows):
    at = x.at[places]
    return at.set(rows), at.add(rows), at.subtract(rows), at.min(rows), at.max(rows)


def compose(left, right):
    """Of affine maps, which is associative and not commutative."""
    return left[0] * right[0], left[1] * right[0] + right[1]


def branching_maximum(a, b):
    return lax.cond(a > b, lambda: a, lambda: b)


def max_pool(x, padding="SAME"):
    return lax.reduce_window(x, -np.inf, lax.max, (1, 3, 2, 1), (1, 2, 1, 1), padding)


def convolve(x, w, strides=(1, 1), padding=((1, 2), (-1, 1)), **options):
    numbers = ("NHWC", "HWIO", "NCWH")
    return lax.conv_general_dilated(x, w, strides, padding, dimension_numbers=numbers, **options)


def recurrence(xs, w):
    def step(state, x):
        state = jnp.tanh(state @ w + x)
        return state, state.sum(-1)

    return lax.scan(step, jnp.zeros_like(xs[0]), xs, reverse=True)


def rbg_bits(state):
    kinds = [((3, 5), "u4"), ((7,), "u1"), ((3, 4, 2), "u4"), ((), "u4")]
    algorithms = [lax.RandomAlgorithm.RNG_DEFAULT, lax.RandomAlgorithm.RNG_THREE_FRY]
    return [lax.rng_bit_generator(state, *kind, each) for kind in kinds for each in algorithms]


STARTS = np.array([[0, 0], [1, 1], [4, 2], [-1, 0], [2, 4], [3, 5]], "i4")
CASES = {
    "rounding": (lambda x: (lax.round(x), jnp.round(x), jnp.cbrt(x), jnp.isfinite(x)), SPECIAL),
    "maths": (lambda x: (lax.erf(x), jnp.sinh(x), jnp.arcsin(x), lax.erfc(x), lax.rsqrt(x)), X),
    "precision": (lambda x: lax.reduce_precision(x * 300, 4, 3), np.append(X, SPECIAL)),
    "integers": (bitwise, EDGES, EDGES),
    "bitcasts": (bitcasts, X),
    "bools": (lambda a: (a + a.T, a * a.T, a.all(0), a.any(1), a @ a), floats(4, 4) > 0),
    "constants": (lambda x: (x + X, jnp.where(X > 0, x, 1), x > np.full((5, 7), 0.5)), X),
    "pad": (lambda x: lax.pad(x, 9.0, [(-2, 1, 2), (3, -4, 0)]), X),
    "broadcast": (lambda x: lax.broadcast_in_dim(x[::2, ::-1], (3, 2, 7), (0, 2)), X),
    "take": (lambda x, i: (x[i], x[:, i], jnp.take(x, i, 0), x[i, i]), X, PLACES),
    "take along": (lambda x, i: jnp.take_along_axis(x, i, 1), X, integers(5, 3)),
    "windowed gather": (windowed_gather, IMAGE, integers(3, 4, 2, dtype="i1")),
    "dynamic slice": (lambda x, i: lax.dynamic_slice(x, (i[4], i[0]), (2, 3)), X, PLACES),
    "dynamic update": (lambda x, i: lax.dynamic_update_slice(x, x[:2, 4:], i[:2]), X, PLACES),
    "scatter rows": (updates_at, X, PLACES, floats(7, 7)),
    "scatter nothing": (updates_at, X, np.array([9, 7], "i4"), floats(2, 7)),
    "scatter windows": (
        functools.partial(windowed_scatter, lax.scatter),
        X,
        STARTS,
        floats(6, 2, 3),
    ),
    "add windows": (
        functools.partial(windowed_scatter, lax.scatter_add),
        X,
        STARTS,
        floats(6, 2, 3),
    ),
    "scatter a function": (lambda x, i: x.at[i].apply(jnp.cos), X, PLACES),
    "batched scatter": (jax.vmap(lambda x, i: x.at[i].add(1.0)), X, integers(5, 3)),
    "searches": (lambda x: (x.argmax(1), x.argmin(0), x.argmax(), (x > 0).argmax(1)), TIES),
    "integer searches": (lambda x: (x.argmax(1), x.argmin(0)), integers(5, 7, low=0, high=3)),
    "reduce from": (lambda x: (x.sum(0, initial=3), x.max((0, 1), initial=9), x[:0].sum(0)), X),
    "reduce pairs": (lambda a, b: lax.reduce((a, b), (1.0, 0.0), compose, (1,)), X, -X),
    "reduce xor": (lambda x: lax.reduce(x, 0, lax.bitwise_xor, (0, 2)), integers(3, 4, 5)),
    "reduce by a branch": (lambda x: lax.reduce(x, -np.inf, branching_maximum, (1,)), X),
    "running": (lambda x: (x.cumsum(0), lax.cummax(x, 1, True), lax.cumlogsumexp(x, 1)), X),
    "pooling": (lambda x: (max_pool(x), max_pool(x, [(1, 0), (0, 0), (1, 2), (0, 1)])), IMAGE),
    "dilated pooling": (
        lambda x: lax.reduce_window(x, 0.0, lax.add, (2, 3), (1, 2), [(1, 1)] * 2, (2, 1), (1, 2)),
        X,
    ),
    "pooling from": (
        lambda x: lax.reduce_window(x, 3.0, lax.add, (2, 3), (1, 2), [(1, 1)] * 2, (2, 1)),
        X,
    ),
    "pooling gradients": (
        lambda x: (jax.grad(lambda y: (max_pool(y) ** 2).sum())(x), jax.jvp(max_pool, [x], [-x])),
        IMAGE.round(),
    ),
    "sort": (lambda x: (jnp.sort(x), jnp.argsort(x, 0), jnp.argsort(x, descending=True)), TIES),
    "sort by keys": (lambda x: jnp.lexsort(x), integers(3, 20, low=0, high=3)),
    "approximate top k": (lambda x: (lax.approx_max_k(x, 2), lax.approx_min_k(x, 3, 0)), X),
    "top k": (lambda x: lax.top_k(x, 3), TIES),
    "einsum": (lambda a, b: jnp.einsum("abcd,dxby->bxayc", a, b), IMAGE, floats(4, 3, 7, 2)),
    "transposed products": (
        lambda a, b: (jnp.einsum("bkhd,bqhk->bqhd", a, b), (X.T @ b[0, :5, 0]).T),
        IMAGE,
        floats(2, 5, 6, 7),
    ),
    "shared keys": (lambda q, k: jnp.einsum("btgh,bsh->bgts", q, k), IMAGE, floats(2, 3, 4)),
    "softmax": (lambda x: (jax.nn.softmax(x), jnp.maximum(-1.0, x), jnp.maximum(-np.inf, x)), X),
    "vectors": (lambda x: (x[0] @ x[1], x @ x[0], jnp.tensordot(x, x, 0)), X),
    "bytes dot": (
        lambda a: lax.dot(a, a.T, preferred_element_type="i4"),
        integers(3, 40, low=-128, high=128, dtype="i1"),
    ),
    "convolution": (
        functools.partial(convolve, strides=(2, 1), rhs_dilation=(1, 2), feature_group_count=2),
        IMAGE,
        floats(3, 2, 2, 6),
    ),
    "transposed convolution": (
        lambda x: convolve(x, floats(3, 2, 4, 5), lhs_dilation=(2, 3)),
        IMAGE,
    ),
    "convolution gradients": (
        jax.grad(lambda *both: convolve(*both, (2, 1), feature_group_count=2).var(), (0, 1)),
        IMAGE,
        floats(3, 2, 2, 6),
    ),
    "switch": (
        lambda x, i: [lax.switch(j, [jnp.sin, jnp.cos, jnp.abs], x) for j in (*i, 1)],
        X,
        np.arange(-1, 4, dtype="i4"),
    ),
    "while": (lambda x: lax.while_loop(lambda y: y.sum() < 999, lambda y: y * y + 1, x), X),
    "short loop": (lambda x: lax.fori_loop(2, 5, lambda i, y: y * i + 1, x), X),
    "scan": (recurrence, floats(20, 3, 7), floats(7, 7) / 3),
    "scan gradient": (
        jax.grad(lambda *a: recurrence(*a)[1].sum(), 1),
        floats(9, 3, 7),
        X.T @ X / 9,
    ),
    "philox and threefry": (rbg_bits, np.array([1, 2, 2**32 - 1, 2**32 - 1], "u4")),
}


@pytest.mark.parametrize("name", CASES)
def test_results_are_those_of_xla(name):
    function, *arguments = CASES[name]
    model = export(function, *arguments).mlir_module_serialized
    sessions = [kiln.Session(model, flags=flags) for flags in MODES]
    for session in sessions:
        assert_same(run(session, *arguments), jax.jit(function)(*arguments))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_16_bit_floats_are_rounded_after_each_op(dtype):
    def function(x, large):
        y = x * 1.1
        greatest = lax.scan(lambda best, row: (jnp.maximum(best, row), None), y[0], y)[0]
        decisions = jnp.isfinite(x * large * large), y == greatest, (x / large + 1).argmax()
        normal = jax.random.normal(jax.random.key(0), (99,), dtype)
        return decisions, jnp.floor(x * large), (x + large) - large, normal

    arguments = floats(12, 7).astype(dtype), np.full(7, 300, dtype)
    expected = jax.tree.leaves(jax.jit(function)(*arguments))
    for flags in MODES:
        session = kiln.Session(export(function, *arguments).serialize(), flags=flags)
        for found, wanted in zip(run(session, *arguments), expected, strict=True):
            np.testing.assert_array_equal(found, wanted, strict=True)


SYMBOLIC_CASES = {
    "shapes": lambda x: (x.reshape(-1, 2)[1:], jnp.tile(x, 2).T, jnp.pad(x[::2], 1), x / len(x.T)),
    "positions": lambda x: (jnp.tril(x), x[jnp.arange(x.shape[0]) // 2], x.at[1].set(3.0)),
    "maybe empty": lambda x: updates_at(x[1:], PLACES, X.T[:, :4]),
    "reductions": lambda x: (x.mean(0), x.argmax(0), x.cumsum(0), lax.cumlogsumexp(x, 0, True)),
    "bodies": lambda x: lax.reduce((x / 2, x), (1.0, 0.0), compose, (0,)),
    "sorting": lambda x: (jnp.sort(x, 0), lax.top_k(x.T, x.shape[0])),
    "windows": lambda x: (
        max_pool(x[None, ..., None]),
        convolve(x[None, ..., None], X[:3, :2, None, None], (2, 1)),
    ),
    "scan": lambda x: recurrence(x[:, :, None] * x[:, None], floats(4, 4) / 2),
    "scan of a batch": lambda x: recurrence(jnp.stack([x] * 10), floats(4, 4) / 2),
    "random": lambda x: jax.random.uniform(jax.random.key(1), x.shape),
}


@pytest.mark.parametrize("name", SYMBOLIC_CASES)
def test_symbolic_sizes(name):
    function = SYMBOLIC_CASES[name]
    exported = export(function, jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 4"), "f4"))
    models = [exported.serialize(), exported.mlir_module_serialized]
    sessions = [kiln.Session(model, flags=flags) for model, flags in zip(models, MODES[::-1])]
    assert [session.get_inputs()[0].shape for session in sessions] == [["n", 4], [None, 4]]
    for x in (floats(1, 4), floats(11, 4)):
        expected = jax.jit(function)(x)
        for session in sessions:
            assert_same(run(session, x), expected)


def test_attention_gets_its_template():
    q = floats(1, 64, 2, 16)
    attend = functools.partial(jax.nn.dot_product_attention, is_causal=True)
    session = kiln.Session(export(attend, q, q, q).serialize(), flags=MODES[1])
    assert_same(run(session, q, -q, q), [jax.jit(attend)(q, -q, q)])
    assert '"attention"' in json.dumps(session.explain())


def test_a_loop_that_updates_rows_is_one_kernel():
    def step(i, state):
        rows, counts = state
        return rows.at[i].set(rows[i - 1, ::-1] + counts[i]), counts.at[i // 2].add(rows[i, 0])

    def function(x):
        return lax.fori_loop(-9, 9, step, (x, x[0]))

    session = kiln.Session(export(function, X).serialize(), flags=MODES[1])
    assert_same(run(session, X), jax.jit(function)(X))
    assert '"control"' in json.dumps(session.explain())


def test_shape_assertions_are_checked():
    shapes = jax.export.symbolic_shape("2*n, n")
    session = kiln.Session(export(jnp.sum, jax.ShapeDtypeStruct(shapes, "f4")).serialize())
    assert run(session, np.ones((6, 3), "f4")) == [18]
    with pytest.raises(kiln.Error, match="do not match the polymorphic shapes"):
        run(session, np.ones((5, 3), "f4"))


def test_an_export_takes_all_arguments_and_runs_as_on_the_cpu(tmp_path):
    def function(unused, x):
        return x + lax.platform_dependent(cpu=lambda: 1.0, default=lambda: 2.0), -x

    path = tmp_path / "exported"
    path.write_bytes(export(function, PLACES, X, platforms=["tpu", "cpu"]).serialize())
    session = pickle.loads(pickle.dumps(kiln.Session(path, outputs=["result0"])))
    assert [port.shape for port in session.get_inputs()] == [[7], [5, 7]]
    assert_same(run(session, PLACES, X), [X + 1])


def test_sharding_constraints_change_nothing():
    mesh = jax.make_mesh((1,), ("i",), axis_types=(jax.sharding.AxisType.Auto,))
    sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("i"))
    exported = export(lambda x: -lax.with_sharding_constraint(x, sharding), X)
    assert_same(run(kiln.Session(exported.serialize()), X), [-X])


def test_a_tensorflow_graph_calls_a_module():
    spec = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n, 7"), "f4")
    exported = export(lambda x: (x @ X.T, x.argmax(0)), spec, platforms=["tpu", "cpu"])
    call = node(
        "call",
        "XlaCallModule",
        "x",
        version=10,
        module=Raw(field(2, exported.mlir_module_serialized)),
        platforms=Raw(field(1, field(2, ["TPU", "CPU"]))),
    )
    session = kiln.Session(graph(placeholder("x", [-1, 7]), call), outputs=["call:0", "call:1"])
    assert_same(session.run(None, {"x": X[:3]}), [X[:3] @ X.T, X[:3].argmax(0).astype("i4")])


# Programs that JAX does not write

BY_RESIDUE = """
func.func @main(%x: tensor<3x13xi32>) -> tensor<3x13xi32> {
  %four = hlo.constant dense<4> : tensor<i32>
  %sorted = "hlo.sort"(%x) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %left = hlo.remainder %a, %four : tensor<i32>
    %right = hlo.remainder %b, %four : tensor<i32>
    %lead = hlo.subtract %left, %right : tensor<i32>
    %zero = hlo.constant dense<0> : tensor<i32>
    %less = hlo.compare COMPARISON : (tensor<i32>, tensor<i32>) -> tensor<i1>
    hlo.return %less : tensor<i1>
  }) {dimension = 1 : i64, is_stable = true} : (tensor<3x13xi32>) -> tensor<3x13xi32>
  return %sorted : tensor<3x13xi32>
}"""


@pytest.mark.parametrize("version", ["0.9.0", "0.12.0", "0.14.0", "1.0.0", "1.15.0"])
@pytest.mark.parametrize(
    ("comparison", "sign"),
    [("LT, %left, %right", 1), ("GT, %left, %right", -1), ("LT, %lead, %zero", 1)],
)
def test_sorts_are_stable_in_each_version_of_the_format(comparison, sign, version):
    x = integers(3, 13, low=0, high=99)
    session = kiln.Session(artifact(BY_RESIDUE.replace("COMPARISON", comparison), version))
    order = np.argsort(sign * (x % 4), kind="stable")
    assert_same(run(session, x), [np.take_along_axis(x, order, 1)])


def one_op(op, arguments, results):
    def type_of(x):
        return "tensor<" + "".join(f"{size}x" for size in x.shape) + f"{x.dtype.kind}32>"

    names = [f"%{i}" for i in range(len(arguments))]
    parameters = ", ".join(f"{name}: {type_of(x)}" for name, x in zip(names, arguments))
    given, wanted = (", ".join(map(type_of, arrays)) for arrays in (arguments, results))
    name, attributes = op.split(" ", 1)
    outputs = ", ".join(f"%r{i}" for i in range(len(results)))
    session = kiln.Session(
        artifact(f"""func.func @main({parameters}) -> ({wanted}) {{
          {outputs} = "hlo.{name}"({", ".join(names)}) {attributes} : ({given}) -> ({wanted})
          return {outputs} : {wanted} }}""")
    )
    return run(session, *arguments)


def check_op(op, arguments, expected):
    expected = [np.asarray(x, "f4") for x in expected]
    assert_same(one_op(op, arguments, expected), expected)


@pytest.mark.parametrize("left_side", [True, False])
@pytest.mark.parametrize("lower", [True, False])
@pytest.mark.parametrize("transpose", ["NO_TRANSPOSE", "TRANSPOSE"])
def test_triangular_solve(left_side, lower, transpose):
    a, b = floats(2, 4, 4) + 4 * np.eye(4, dtype="f4"), floats(4, 4, 2).T.copy()
    triangle = np.tril(a) if lower else np.triu(a)
    inverse = np.linalg.inv(triangle if transpose == "NO_TRANSPOSE" else triangle.mT)
    attributes = f"left_side = {left_side}, lower = {lower}, unit_diagonal = false".lower()
    op = f"triangular_solve {{{attributes}, transpose_a = #stablehlo<transpose {transpose}>}}"
    check_op(op, [a, b], [inverse @ b if left_side else b @ inverse])


def test_cholesky_reads_one_triangle():
    a = X @ X.T
    junk = np.triu(np.full_like(a, np.nan), 1)
    check_op("cholesky {lower = true}", [a + junk], [np.linalg.cholesky(a)])
    check_op("cholesky {lower = false}", [a + junk.T], [np.linalg.cholesky(a).T])


def test_batch_normalization():
    def normalize(x, scale, offset):
        return (x - x.mean(0)) / jnp.sqrt(x.var(0) + 0.25) * scale + offset

    scale, offset, gradient = X[0], X[1], floats(7, 5).T.copy()
    result, pull_back = jax.vjp(normalize, X, scale, offset)
    statistics = [X.mean(0), X.var(0)]
    attributes = "{epsilon = 0.25 : f32, feature_index = 1 : i64}"
    check_op(f"batch_norm_training {attributes}", [X, scale, offset], [result, *statistics])
    check_op(f"batch_norm_inference {attributes}", [X, scale, offset, *statistics], [result])
    check_op(
        f"batch_norm_grad {attributes}", [X, scale, *statistics, gradient], pull_back(gradient)
    )


def test_retired_ops():
    check_op("dot {}", [X, X[0]], [X @ X[0]])
    check_op('einsum {einsum_config = "ab,cb->ca"}', [X, X[:2]], [X[:2] @ X.T])
    check_op("broadcast {broadcast_sizes = array<i64: 2>}", [X], [[X, X]])
    index = integers(2, 3, low=0, high=6)
    picked = [IMAGE[i][:, index[i]] for i in range(2)]
    check_op("torch_index_select {dim = 2 : i64, batch_dims = 1 : i64}", [IMAGE, index], [picked])


def test_rng_has_its_distribution():
    text = """func.func @main(%a: tensor<f32>, %b: tensor<f32>) -> tensor<40000xf32> {
      %shape = hlo.constant dense<40000> : tensor<1xi64>
      %r = hlo.rng %a, %b, %shape, distribution = KIND
        : (tensor<f32>, tensor<f32>, tensor<1xi64>) -> tensor<40000xf32>
      return %r : tensor<40000xf32> }"""
    for kind, mean, deviation in [("UNIFORM", 2, 2 / 12**0.5), ("NORMAL", 1, 3)]:
        (drawn,) = run(kiln.Session(artifact(text.replace("KIND", kind))), *np.float32([1, 3]))
        np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=0.12)


def test_tuples_are_flattened_and_tokens_left_out():
    text = """!pair = tuple<tensor<f32>, tuple<!hlo.token, tensor<2xi32>>>
    func.func @main(%pair: !pair, %flag: tensor<i1>) -> (tensor<f32>, !pair) {
      %x = hlo.get_tuple_element %pair[0] : (!pair) -> tensor<f32>
      %y = "hlo.if"(%flag) ({ hlo.return %x : tensor<f32> }, {
        %negated = hlo.negate %x : tensor<f32>
        hlo.return %negated : tensor<f32> }) : (tensor<i1>) -> tensor<f32>
      return %y, %pair : tensor<f32>, !pair }"""
    session = kiln.Session(artifact(text))
    assert_same(run(session, X[0, 0], PLACES[:2], False), [-X[0, 0], X[0, 0], PLACES[:2]])


def test_quantized_tensors():
    text = """!codes = tensor<3x2x!quant.uniform<i8<-100:100>:f32:1, {0.5:3, 0.25:-1}>>
    func.func @main(%x: tensor<3x2xf32>) -> (!codes, tensor<3x2xf32>) {
      %codes = hlo.uniform_quantize %x : (tensor<3x2xf32>) -> !codes
      %sum = hlo.add %codes, %codes : !codes
      %real = hlo.uniform_dequantize %sum : (!codes) -> tensor<3x2xf32>
      return %codes, %real : !codes, tensor<3x2xf32> }"""
    codes, real = run(
        kiln.Session(artifact(text)), np.float32([[1.2, 1.2], [99, -99], [np.nan] * 2])
    )
    assert codes.tolist() == [[5, 4], [100, -100], [0, 0]]
    assert real.tolist() == [[2, 2.5], [48.5, -24.75], [-3, 0.5]]


# Refusals


def test_all_that_is_missing_is_named_at_once():
    exported = export(lambda x: (jnp.fft.rfft(x).real, jnp.linalg.cholesky(x @ x.T)), X)
    with pytest.raises(kiln.Error) as error:
        kiln.Session(exported.serialize())
    for name in ["stablehlo.fft", "the type complex", "the custom call lapack_spotrf_ffi"]:
        assert name in str(error.value)


@pytest.mark.parametrize("version", ["0.9.0", "1.15.0", _NEWEST_STABLEHLO])
def test_each_version_of_dot_general(version):
    text = """func.func @main(%x: tensor<5x7xf32>) -> tensor<7x7xf32> {
      %y = hlo.dot_general %x, %x, contracting_dims = [0] x [0]
        : (tensor<5x7xf32>, tensor<5x7xf32>) -> tensor<7x7xf32>
      return %y : tensor<7x7xf32> }"""
    assert_same(run(kiln.Session(artifact(text, version)), X), X.T @ X)


def test_the_newest_forms_that_kiln_lacks_are_named():
    text = """!T = tensor<4x4xf32>
    func.func @main(%x: !T, %scales: tensor<4x2xf32>, %small: tensor<f8E5M3FNU>) -> !T {
      %y = "hlo.dot_general"(%x, %x, %scales) {
        dot_dimension_numbers =
          #hlo.dot<lhs_contracting_dimensions = [1], rhs_contracting_dimensions = [0]>,
        block_scaling_config =
          #hlo.block_scaling_config<lhs = #hlo.tensor_block_scaling_config<scale_idx = 2>>
      } : (!T, !T, tensor<4x2xf32>) -> !T
      return %y : !T }"""
    with pytest.raises(kiln.Error, match="f8E5M3FNU, block-scaled or sparse stablehlo.dot_general"):
        kiln.Session(artifact(text, _NEWEST_STABLEHLO))


@pytest.mark.parametrize("flags", MODES)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_base_two_and_fused_products(flags, dtype):
    def run_once(op, *arguments):
        names = [f"%x{i}" for i in range(len(arguments))]
        text = f"""!T = tensor<{len(arguments[0])}xf{8 * arguments[0].itemsize}>
        func.func @main({", ".join(f"{name}: !T" for name in names)}) -> !T {{
          %y = hlo.{op} {", ".join(names)} : !T
          return %y : !T }}"""
        return run(kiln.Session(artifact(text, _NEWEST_STABLEHLO), flags=flags), *arguments)[0]

    exponents = np.arange(np.finfo(dtype).minexp, np.finfo(dtype).maxexp).astype(dtype)
    np.testing.assert_array_equal(run_once("exp2", exponents), 2**exponents)
    np.testing.assert_array_equal(run_once("log2", 2**exponents), exponents)
    # The square is 1 + 2 eps + eps ** 2, whose last term a rounded product would lose.
    eps = np.finfo(dtype).eps
    largest = np.finfo(dtype).max
    a = np.array([1 + eps, largest, np.inf], dtype)
    b = np.array([1 + eps, 0.5, 1], dtype)
    c = np.array([-1 - 2 * eps, 0, 1], dtype)
    np.testing.assert_array_equal(run_once("fma", a, b, c), [eps * eps, largest / 2, np.inf])
    root = np.sqrt(np.array([largest], dtype)) * (1 - eps)
    assert np.isfinite(run_once("fma", root, root, -root))
    zero = np.array([-0.0], dtype)
    assert np.signbit(run_once("fma", zero, zero + 1, zero))


def test_a_newer_version_is_refused():
    model = export(jnp.sin, X).mlir_module_serialized
    with pytest.raises(kiln.Error, match=rf"1\.99\.0 is too new.* {_NEWEST_STABLEHLO} or"):
        kiln.Session(re.sub(rb"StableHLO_v[\d.]+", b"StableHLO_v1.99.0", model))
    with pytest.raises(kiln.Error, match="serialize_portable_artifact"):
        kiln.Session(model.replace(b"StableHLO_v", b"MLIR"))
    with pytest.raises(kiln.Error, match="MLIR in text form"):
        kiln.Session(export(jnp.sin, X).mlir_module().encode())


def test_a_file_that_is_cut_short_is_refused():
    model = export(jnp.sin, X).mlir_module_serialized
    for length in range(4, len(model), 7):
        with pytest.raises(kiln.Error, match="damaged"):
            kiln.Session(model[:length])


def test_endless_calls_are_refused():
    text = """func.func @main(%x: tensor<f32>) -> tensor<f32> {
      %y = func.call @main(%x) : (tensor<f32>) -> tensor<f32>
      return %y : tensor<f32> }"""
    with pytest.raises(kiln.Error, match="nest more than 128 deep"):
        kiln.Session(artifact(text))
