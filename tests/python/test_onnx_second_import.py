"""Runs that the program made at load cannot serve, and for which the model is imported again."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import kiln
from onnx_checks import MODES, expect_like_onnxruntime, normal, parse

SCORES = """(float[n, 4] a, float[n, 4] b) => (float[n, n] y) {
    t = Transpose(b) y = MatMul(a, t)
}"""


def lengths(first, second):
    return {"a": normal(first, 4), "b": -normal(second, 4)}


@MODES
def test_sizes_of_one_name_may_differ(flags):
    expect_like_onnxruntime(parse(SCORES), [lengths(3, 5), lengths(2, 2), lengths(0, 1)], flags)


def test_one_more_program_serves_all_sizes_that_differ():
    session = kiln.Session(parse(SCORES))
    session.run(None, lengths(4, 4))
    assert session.stats()["compiled_signatures"] == 1
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda n: session.run(None, lengths(n, 9)), range(1, 20)))
    assert [y.shape for (y,) in results] == [(n, 9) for n in range(1, 20)]
    assert session.stats()["compiled_signatures"] == session.stats()["signatures"] == 2


def test_an_empty_first_cache_needs_no_program_for_each_length():
    session = kiln.Session(
        parse("""(float[b, p, 4] past, float[b, t, 4] x) => (float[b, u, 4] y) {
        y = Concat <axis = 1> (past, x)
    }""")
    )
    for length in range(2, 12):
        x = normal(2, length, 4)
        np.testing.assert_array_equal(session.run(None, {"past": normal(1, 0, 4), "x": x})[0], x)
    assert session.stats()["compiled_signatures"] == 2


def test_wrong_inputs_keep_their_error_and_compile_nothing():
    session = kiln.Session(parse("(float[n] a, float[n] b) => (float[n] y) { y = Add(a, b) }"))
    with pytest.raises(kiln.Error, match='n is 3 in input "a"'):
        session.run(None, {"a": normal(3), "b": normal(2)})
    assert session.stats()["compiled_signatures"] == 1


@MODES
@pytest.mark.parametrize(
    ("graph", "shapes"),
    [
        (
            "k = Shape(b) m = Sub(k, two) s = Concat <axis = 0> (m, two) y = Reshape(a, s)",
            [[(5, 4), (12,)], [(5, 4), (1,)], [(3, 2), (2,)], [(1, 2), (3,)]],
        ),
        ('y = Einsum <equation = "ij,jk->ik"> (a, b)', [[(3, 4), (4, 2)], [(3, 1), (4, 2)]]),
        ("y = Concat <axis = 1> (a, b)", [[(0, 0), (2, 3)], [(2, 1), (2, 3)], [(0, 0), (5, 1)]]),
    ],
    ids=["reshape", "einsum", "concat"],
)
def test_a_symbolic_size_takes_a_special_value(graph, shapes, flags):
    second = ", ".join("pq"[: len(shapes[0][1])])
    model = parse(f"(float[r, c] a, float[{second}] b) => (float[u, v] y) {{ {graph} }}", two=[2])
    expect_like_onnxruntime(model, [{"a": normal(*a), "b": normal(*b)} for a, b in shapes], flags)


@MODES
def test_a_merged_decoder_takes_a_dummy_cache(flags):
    model = parse(
        """(float[batch, t, 4] x, float[batch, p, 4] past, bool[1] c) => (float[batch, u, 4] y) {
            y = If(c) <then_branch = a () => (float[] r) { r = Concat <axis = 1> (past, x) },
                       else_branch = b () => (float[] s) { s = Neg(x) }>
        }"""
    )
    first = {"x": normal(2, 3, 4), "past": normal(1, 1, 4), "c": np.array([False])}
    later = {"x": normal(2, 1, 4), "past": normal(2, 3, 4), "c": np.array([True])}
    session = expect_like_onnxruntime(model, [first, later, first], flags)
    with pytest.raises(kiln.Error, match="batch is 2"):
        session.run(None, {**first, "c": np.array([True])})


@MODES
@pytest.mark.parametrize("x_type", ["float[n]", "float[]"], ids=["at load", "for each signature"])
def test_inputs_with_defaults_may_be_fed(x_type, flags):
    model = parse(
        f"""({x_type} x, float[m] scale, float bias) => (float[k] y) {{
            p = Mul(x, scale) y = Add(p, bias)
        }}""",
        scale=np.float32([2]),
        bias=np.float32(1),
    )
    extras = [{}, {"scale": normal(3)}, {"bias": normal()}, {"bias": normal(), "scale": normal(1)}]
    feeds = [{"x": normal(3), **extra} for extra in extras]
    session = expect_like_onnxruntime(model, feeds * 2, flags)
    with pytest.raises(kiln.Error, match=r"expected f32\[\], got f32\[2\]"):
        session.run(None, {"x": normal(3), "bias": normal(2)})


def large_model():
    graph = """(int64[n] a, int64[n] b) => (float[n, n] y) {
        p = Gather(table, a) q = Gather(table, b) t = Transpose(q) y = MatMul(p, t)
    }"""
    return parse(graph, table=normal(1 << 16, 32))


UNEVEN = {"a": [1, 2, 3], "b": [4]}


@pytest.mark.parametrize("flags", ["", "--async_compilation", "--always_defer_compilation"])
def test_a_large_model_is_read_again_and_then_needs_its_files_no_more(flags, tmp_path):
    onnx.save(large_model(), tmp_path / "model.onnx", save_as_external_data=True, location="data")
    session = kiln.Session(tmp_path / "model.onnx", flags=flags)
    table = normal(1 << 16, 32)
    for _ in range(2):
        np.testing.assert_allclose(
            session.run(None, UNEVEN)[0], table[1:4] @ table[4:5].T, atol=1e-5
        )
        os.truncate(tmp_path / "data", 0)


def test_a_large_model_that_has_changed_is_not_read_again(tmp_path):
    onnx.save(large_model(), tmp_path / "model.onnx")
    session = kiln.Session(tmp_path / "model.onnx")
    onnx.save(parse(SCORES), tmp_path / "model.onnx")
    with pytest.raises(kiln.Error, match=r"n is 3.*imported again.*model\.onnx has changed"):
        session.run(None, UNEVEN)


def test_a_large_model_from_bytes_is_read_again_even_after_pickling():
    session = kiln.Session(large_model())
    for each in (session, session.clone(), pickle.loads(pickle.dumps(session))):
        assert each.run(None, UNEVEN)[0].shape == (3, 1)


def test_a_small_model_needs_neither_its_file_nor_a_cold_cache(tmp_path):
    flags = f"--persistent_cache_directory={tmp_path / 'cache'} --verify_ir=false"
    for is_warm in (False, True):
        onnx.save(parse(SCORES), tmp_path / "model.onnx")
        session = kiln.Session(tmp_path / "model.onnx", flags=flags)
        assert (session.stats()["cache_loads"] > 0) == is_warm
        (tmp_path / "model.onnx").unlink()
        assert session.run(None, lengths(3, 5))[0].shape == (3, 5)
