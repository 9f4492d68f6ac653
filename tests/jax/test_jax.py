"""kiln.jax.jit behaves as jax.jit does."""

import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import kiln.jax

X = jnp.arange(12.0).reshape(3, 4) / 7


def assert_same(found, expected, tolerance=1e-5):
    assert jax.tree.structure(found) == jax.tree.structure(expected)
    for ours, theirs in zip(jax.tree.leaves(found), jax.tree.leaves(expected)):
        assert jax.typeof(ours) == jax.typeof(theirs)
        if theirs.dtype != jax.dtypes.float0:
            assert isinstance(ours, jax.Array)
            ours, theirs = np.asarray(ours, "f8"), np.asarray(theirs, "f8")
            np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def check(function, *args, **kwargs):
    assert_same(kiln.jax.jit(function)(*args, **kwargs), jax.jit(function)(*args, **kwargs))


def test_importing_kiln_does_not_import_jax():
    subprocess.run(
        [sys.executable, "-c", "import kiln, sys; assert 'jax' not in sys.modules"], check=True
    )


@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weights: jax.Array
    power: int = dataclasses.field(metadata={"static": True})


def test_pytrees_and_keywords():
    def function(layer, unused, *, more):
        return {"same": layer, "new": [layer.weights**layer.power * more["a"], None, 3]}

    check(function, Layer(X, 2), (X, None), more={"a": 2.0})
    check(lambda x: None, X)
    check(lambda: X + 1)


def test_arguments_get_the_types_that_jax_gives_them():
    compiled, reference = (jit(lambda a, b: (a * b, b)) for jit in (kiln.jax.jit, jax.jit))
    halves = X.astype("bfloat16")
    for b in [2.0, 2, True, np.float32(2), np.full(4, 2.0), np.arange(8)[::-2], jnp.asarray(2.0)]:
        assert_same(compiled(halves, b), reference(halves, b), 1e-2)
    with jax.enable_x64():
        assert_same(compiled(halves, np.full(4, 2.0)), reference(halves, np.full(4, 2.0)))
    with pytest.raises(TypeError):
        compiled(X, "text")
    check(jax.grad(lambda i, x: x[i].sum(), (0, 1), allow_int=True), 1, X)


def test_each_signature_is_traced_once():
    traces = []

    @kiln.jax.jit(static_argnames="factor")
    def scale(x, factor):
        """Scales."""
        traces.append(factor)
        return x.astype(int) * factor

    for _ in range(2):
        results = [scale(X, 2), scale(X + 1, 2), scale(X, 2.0), scale(X[0], 2), scale(X, factor=3)]
    assert traces == [2, 2.0, 2, 3]
    assert [result.dtype.kind for result in results] == list("iifii")
    assert_same(results[-1], X.astype(int) * 3)
    assert scale.__doc__ == "Scales."
    with pytest.raises(ValueError, match="hashable"):
        scale(X, [2])


def test_hints_for_xla_are_accepted():
    doubled = kiln.jax.jit(lambda x: 2 * x, donate_argnums=0, keep_unused=True, inline=True)
    assert_same(doubled(X), 2 * X)


def test_methods():
    class Scaler:
        factor = 3

        @kiln.jax.jit(static_argnums=0)
        def apply(self, x):
            return x * self.factor

    assert_same(Scaler().apply(X), X * 3)


def test_arrays_are_not_copied(monkeypatch):
    addresses = []
    run = kiln.Session._run_arrays

    def watched_run(session, names, feed, *options):
        results = run(session, names, feed, *options)
        addresses.extend(array.ctypes.data for array in [*feed.values(), *results])
        return results

    monkeypatch.setattr(kiln.Session, "_run_arrays", watched_run)
    given = np.ones(4, "f4")
    result = kiln.jax.jit(jnp.add)(X, given)
    assert addresses == [
        X.unsafe_buffer_pointer(),
        given.ctypes.data,
        result.unsafe_buffer_pointer(),
    ]


def test_a_result_does_not_follow_its_argument():
    given = np.ones(64, "f4")
    results = kiln.jax.jit(lambda x: (x, x.reshape(8, 8)))(given)
    given[:] = 2
    assert [float(result.max()) for result in results] == [1, 1]


@pytest.mark.parametrize("shapes", [[None, {"x": "n, _", "mask": "n"}], {"batch": "n, ..."}])
def test_a_new_length_compiles_nothing(shapes):
    def function(w, batch):
        return jax.nn.softmax(batch["x"] @ w.T + batch["mask"][:, None], axis=0)

    compiled = kiln.jax.jit(function, polymorphic_shapes=shapes)
    counts = []
    for length in (5, 1, 33):
        batch = {"x": jnp.sin(jnp.arange(4.0 * length)).reshape(-1, 4), "mask": jnp.ones(length)}
        assert_same(compiled(X, batch), function(X, batch))
        (session,) = compiled.sessions()
        counts.append(session.stats()["compilations"])
    assert counts[0] > 0
    assert counts == [counts[0]] * 3
    with pytest.raises(kiln.Error):
        compiled(X, {"x": X, "mask": jnp.ones(2)})


@pytest.mark.parametrize(
    "make_key", [jax.random.key, jax.random.PRNGKey, lambda seed: jax.random.key(seed, impl="rbg")]
)
def test_random_bits_are_those_of_jax(make_key):
    def draw(key):
        key, other = jax.random.split(key)
        return (
            key,
            jax.random.bits(other, (3, 5)),
            jax.random.uniform(other, (99,)),
            jax.random.permutation(other, 9),
        )

    (key, *ours), (next_key, *theirs) = (jit(draw)(make_key(7)) for jit in (kiln.jax.jit, jax.jit))
    assert (key == next_key).all()
    assert_same(ours, theirs, 0)


def test_transformations_see_through_it():
    compiled = kiln.jax.jit(lambda x: jnp.sin(x).sum())
    compiled(X)
    assert_same(jax.grad(compiled)(X), jnp.cos(X))
    assert_same(jax.grad(lambda x: kiln.jax.jit(lambda y: x * y)(2.0))(1.0), jnp.asarray(2.0))


def test_under_a_transformation_arguments_are_as_under_jax_jit():
    def function(state, table, count, i):
        state["steps"] += 1
        table *= 2
        return table[i] / count.astype("f4")

    state, table = {"steps": 0}, np.arange(5.0)
    ours, theirs = (
        jax.vmap(jit(function), (None, None, None, 0))(state, table, 0, jnp.arange(1, 3))
        for jit in (kiln.jax.jit, jax.jit)
    )
    assert_same(ours, theirs)
    assert (state, table[1]) == ({"steps": 0}, 1)


def test_it_follows_the_switches_of_jax():
    with jax.disable_jit():
        assert kiln.jax.jit(lambda x: x if x > 0 else -x)(jnp.asarray(-2)) == 2
    factor = 2
    compiled = kiln.jax.jit(lambda x: x * factor)
    with jax.enable_x64():
        wide = jnp.ones(2)
        assert compiled(wide).dtype == "f8"
    assert_same(compiled(wide), jnp.full(2, 2, "f4"))
    factor = 3
    jax.clear_caches()
    assert_same(compiled(wide), jnp.full(2, 3, "f4"))


def test_results_lie_where_the_arguments_are_committed():
    compiled, reference = (jit(lambda x, key: (-x, key)) for jit in (kiln.jax.jit, jax.jit))
    key, other = jax.random.key(0), jax.devices("cpu")[1]
    for given in [(X, key), (jax.device_put(X, other), key), (X, jax.device_put(key, other))]:
        for ours, theirs in zip(compiled(*given), reference(*given)):
            assert (ours.devices(), ours.committed) == (theirs.devices(), theirs.committed)
    with jax.default_device(other):
        assert kiln.jax.jit(jnp.negative)(1.0).devices() == {other}


@pytest.mark.parametrize("shapes", [None, ["rows, _"]])
def test_a_newer_jax_is_asked_for_an_older_version(monkeypatch, shapes):
    models = []

    def load(model, **options):
        models.append(bytes(model))
        return kiln.Session(model, **options)

    monkeypatch.setattr("kiln._jax_program._NEWEST_STABLEHLO", "1.12.0")
    monkeypatch.setattr("kiln.jax.Session", load)
    weights = jnp.arange(8000.0).reshape(4, -1)
    assert_same(kiln.jax.jit(lambda x: x @ weights, polymorphic_shapes=shapes)(X), X @ weights)
    assert b"StableHLO_v1.12.0" in models[0]


def test_mistakes_are_named():
    def choose(x, flag):
        return x if flag else -x

    with pytest.raises(TypeError, match=r"(?s)function choose .* argument flag"):
        kiln.jax.jit(choose)(X, True)
    with pytest.raises(ValueError, match="flog"):
        kiln.jax.jit(choose, static_argnames="flog")
    with pytest.raises(ValueError, match="'y'"):
        kiln.jax.jit(choose, polymorphic_shapes={"y": "n"})
    reference = jax.new_ref(X)
    with pytest.raises(NotImplementedError, match="Ref"):
        kiln.jax.jit(lambda: reference[...])()
    with pytest.raises(NotImplementedError, match="Ref"):
        kiln.jax.jit(lambda x: x[...])(reference)


def test_a_training_step():
    def loss(weights, tokens):
        x = weights["table"][tokens].reshape(2, 5, 2, 4)
        x = jax.nn.dot_product_attention(x, x, x, is_causal=True).reshape(2, 5, 8)
        logits = jax.nn.gelu(jax.nn.standardize(x)) @ weights["head"]
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), tokens[..., None], -1).mean()

    def step(weights, tokens):
        value, gradients = jax.value_and_grad(loss)(weights, tokens)
        return value, jax.tree.map(lambda w, g: w - 0.1 * g, weights, gradients)

    random = np.random.default_rng(0)
    weights = {"table": random.normal(size=(9, 8)), "head": random.normal(size=(8, 9))}
    check(step, weights, random.integers(0, 9, (2, 5)))
