"""Random ops of ONNX and TensorFlow: their distributions, and the sequences that seeds start."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kiln
from onnx_checks import COMPILED, MODES, one_node, parse
from tensorflow_files import calling, constant, function, graph, node


def draw(op, *inputs, flags, **attributes):
    """The results of two runs."""
    model, feed = one_node(op, inputs, **attributes)
    session = kiln.Session(model.SerializeToString(), flags=flags)
    return [session.run(None, feed)[0] for _ in range(2)]


@MODES
def test_random_numbers_have_their_distributions(flags):
    uniform = draw("RandomUniform", shape=[100, 200], low=2.0, high=6.0, seed=1.0, flags=flags)[0]
    np.testing.assert_allclose(np.quantile(uniform, [0, 0.25, 0.5, 1]), [2, 3, 4, 6], atol=0.05)
    bell = draw("RandomNormalLike", uniform, mean=1.0, scale=2.0, seed=2.0, flags=flags)[0]
    np.testing.assert_allclose(np.quantile(bell, [0.1587, 0.5, 0.9772]), [-1, 1, 5], atol=0.1)
    chances = np.float32([[0], [0.3], [1]]).repeat(20000, axis=1)
    coins = draw("Bernoulli", chances, seed=3.0, flags=flags)[0]
    np.testing.assert_allclose(coins.mean(axis=1), [0, 0.3, 1], atol=0.02)
    scores = np.float32([[0, -np.inf, np.log(3)]])
    classes = draw("Multinomial", scores, sample_size=20000, seed=4.0, flags=flags)[0]
    np.testing.assert_allclose(np.bincount(classes[0]) / 20000, [0.25, 0, 0.75], atol=0.02)


def onnx_model(op="RandomUniform", **attributes):
    return one_node(op, [], shape=[8], **attributes)[0].SerializeToString()


def tensorflow_model(op="RandomUniform", **seeds):
    return graph(
        constant("shape", np.int32([4])), node("y", op, "shape", dtype=np.float32, **seeds)
    )


SEEDED = pytest.mark.parametrize(
    "model",
    [
        onnx_model(seed=1.0),
        onnx_model("RandomNormal", seed=0.0),
        tensorflow_model(seed=1, seed2=2),
        tensorflow_model("RandomStandardNormal", seed2=7),
    ],
    ids=["onnx", "onnx_zero", "tensorflow", "tensorflow_second_seed"],
)


def runs(session, count):
    return [tuple(session.run(None, {})[0].ravel()) for _ in range(count)]


@SEEDED
def test_a_seed_starts_the_same_sequence_in_each_session(model):
    sequence = runs(kiln.Session(model, flags=COMPILED), 5)
    assert len(np.unique(sequence)) == np.size(sequence)
    assert runs(kiln.Session(model, flags=COMPILED), 5) == sequence
    op_by_op = runs(kiln.Session(model, flags="--auto_jit=-1"), 5)
    np.testing.assert_allclose(op_by_op, sequence, atol=1e-5)


@SEEDED
def test_clones_and_pickles_go_on_from_where_the_session_is(model):
    session = kiln.Session(model, flags=COMPILED)
    runs(session, 2)
    clone, unpickled = session.clone(), pickle.loads(pickle.dumps(session))
    assert runs(session, 2) == runs(clone, 2) == runs(unpickled, 2)


@SEEDED
def test_concurrent_runs_share_out_the_sequence(model):
    session = kiln.Session(model, flags=COMPILED)
    with ThreadPoolExecutor(4) as pool:
        drawn = [row for rows in pool.map(runs, [session] * 4, [25] * 4) for row in rows]
    assert sorted(drawn) == sorted(runs(kiln.Session(model, flags=COMPILED), 100))


@pytest.mark.parametrize("model", [onnx_model(), tensorflow_model()], ids=["onnx", "tensorflow"])
def test_without_a_seed_sessions_differ(model):
    assert runs(kiln.Session(model), 1) != runs(kiln.Session(model), 1)


def test_seeds_differ():
    models = [onnx_model(seed=seed) for seed in (0.0, 1.0, 1.5)]
    models += [tensorflow_model(seed=a, seed2=b) for a, b in [(1, 0), (0, 1), (1, 1)]]
    assert len({runs(kiln.Session(model), 1)[0] for model in models}) == len(models)


@MODES
def test_a_first_run_gives_tensorflows_own_numbers(flags):
    (drawn,) = kiln.Session(tensorflow_model(seed=1, seed2=2), flags=flags).run(None, {})
    np.testing.assert_array_equal(
        drawn, np.float32([0.40639675, 0.8575996, 0.05539584, 0.08587229])
    )


@MODES
@pytest.mark.parametrize(("seed", "are_equal"), [(5.0, True), (0.0, False)])
def test_nodes_with_one_seed_agree_unless_it_is_zero(seed, are_equal, flags):
    op = f"RandomUniform <shape = [8], seed = {seed}> ()"
    model = parse(f"() => (float[8] a, float[8] b) {{ a = {op} b = {op} }}")
    session = kiln.Session(model.SerializeToString(), flags=flags)
    for _ in range(2):
        assert np.array_equal(*session.run(None, {})) == are_equal


@MODES
def test_a_seed_gives_other_numbers_on_each_trip_of_a_loop(flags):
    model = parse(
        """(int64 trips) => (float[?, ?, 4] all) {
            all = Loop(trips, "") <body = outer (int64 i, bool a) => (bool b, float[?, 4] row) {
                b = Identity(a)
                row = Loop(trips, "") <body = inner (int64 j, bool c) => (bool d, float[4] one) {
                    d = Identity(c)
                    one = RandomUniform <shape = [4], seed = 1.0> ()
                }>
            }>
        }"""
    ).SerializeToString()
    feed = {"trips": np.array(3)}
    session = kiln.Session(model, flags=flags)
    drawn = [session.run(None, feed)[0] for _ in range(3)]
    assert len(np.unique(drawn)) == 3 * 3 * 3 * 4
    np.testing.assert_array_equal(kiln.Session(model, flags=flags).run(None, feed)[0], drawn[0])


@MODES
def test_a_seed_gives_other_numbers_for_each_item_of_a_sequence(flags):
    model = parse(
        """(float[4] x) => (float[12] y) {
            items = SequenceConstruct(x, x, x)
            drawn = SequenceMap(items) <body = each (float[4] item) => (float[4] one) {
                one = RandomUniformLike <seed = 1.0> (item)
            }>
            y = ConcatFromSequence <axis = 0> (drawn)
        }"""
    )
    session = kiln.Session(model.SerializeToString(), flags=flags)
    assert len(np.unique(session.run(None, {"x": np.zeros(4, np.float32)}))) == 12


@MODES
def test_a_tensorflow_loop_draws_anew_on_each_trip(flags):
    more = function(
        "more",
        "i all",
        [constant("end", np.int32(3)), node("go", "Less", "i", "end:output:0")],
        ["go:z:0"],
    )
    steps = [
        constant("one", np.int32(1)),
        constant("axis", np.int32(0)),
        constant("shape", np.int32([4])),
        node("next", "AddV2", "i", "one:output:0"),
        node("drawn", "RandomUniform", "shape:output:0", dtype=np.float32, seed=1, seed2=2),
        node("longer", "ConcatV2", "all", "drawn:output:0", "axis:output:0"),
    ]
    body = function("body", "i all", steps, ["next:z:0", "longer:output:0"])
    model = graph(
        constant("zero", np.int32(0)),
        constant("none", np.float32([])),
        node("loop", "While", "zero", "none", cond=calling("more"), body=calling("body")),
        node("y", "Identity", "loop:1"),
        library=[more, body],
    )
    drawn = runs(kiln.Session(model, flags=flags), 2)
    assert len(np.unique(drawn)) == 2 * 3 * 4
    assert runs(kiln.Session(model, flags=flags), 2) == drawn


def test_the_sequence_goes_on_across_the_imports_of_a_model():
    model = parse("(float[] x) => (float[] y) { y = RandomUniformLike <seed = 1.0> (x) }")
    session = kiln.Session(model.SerializeToString())
    shapes = [(4,), (2, 2), (4,)]
    drawn = [session.run(None, {"x": np.zeros(shape, np.float32)})[0].ravel() for shape in shapes]
    assert len(np.unique(drawn)) == 12


def test_replicas_do_not_give_rows_the_same_numbers():
    model, feed = one_node("RandomUniformLike", [np.zeros((4, 8), np.float32)], seed=1.0)
    split = kiln.Session(model.SerializeToString(), threads=2, flags="--replicas=2")
    whole = kiln.Session(model.SerializeToString())
    np.testing.assert_array_equal(split.run(None, feed), whole.run(None, feed))
