"""State, mutable weights, clones and cancellation, from Python."""

import json
import os
import signal
import stat
import struct
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import kiln
from text_models import LONG_LOOP, model_bytes

WIDTH = 32
ENDLESS = {"steps": 2**62}

# Adds a row of the table to the total. An index out of range fails the run.
COUNTER = model_bytes(
    """(int64 row, float[2] total) => (float[2] next, float[2] seen) {
        step = Gather(table, row)
        next = Add(total, step)
        seen = Identity(total)
    }""",
    table=np.array([[1, 2], [10, 20]], np.float32),
)
CACHE = model_bytes("""
    (float[1, new, 2] x, float[1, past, 2] cache) => (float[1, 1, 2] sum, float[1, all, 2] grown) {
        axes = Constant <value_ints = [1]> ()
        grown = Concat <axis = 1> (cache, x)
        sum = ReduceSum(grown, axes)
    }""")
LINEAR = model_bytes(
    f"(float[1, {WIDTH}] x) => (float[1, {WIDTH}] y) {{ z = MatMul(x, w) y = Add(z, b) }}",
    w=np.zeros((WIDTH, WIDTH), np.float32),
    b=np.zeros(WIDTH, np.float32),
)


@pytest.fixture(params=["--auto_jit=0", "--auto_jit=-1"], ids=["compiled", "op by op"])
def flags(request):
    return request.param


@pytest.fixture
def counter(flags):
    return kiln.Session(COUNTER, state={"total": "next"}, flags=flags)


@pytest.fixture
def loop(flags):
    return kiln.Session(LONG_LOOP, state={"total": "next"}, flags=flags)


def total(session):
    return session.variables()["total"].tolist()


def test_state_starts_as_zeros_and_carries_over(counter):
    assert [port.name for port in counter.get_inputs()] == ["row"]
    seen = [counter.run(["seen"], {"row": row})[0].tolist() for row in [0, 1, 0]]
    assert seen == [[0, 0], [1, 2], [11, 22]]
    assert total(counter) == [12, 24]
    counter.reset()
    assert total(counter) == [0, 0]


def test_a_cache_starts_empty_and_grows(flags):
    session = kiln.Session(CACHE, state={"cache": "grown"}, flags=flags)
    assert session.variables()["cache"].shape == (1, 0, 2)
    x = np.arange(80, dtype=np.float32).reshape(1, 40, 2)
    for start, end in [(0, 3), *((i, i + 1) for i in range(3, 40))]:
        (result,) = session.run(["sum"], {"x": x[:, start:end]})
        assert_array_equal(result, x[:, :end].sum(axis=1, keepdims=True))
    assert_array_equal(session.variables()["cache"], x)
    session.reset()
    assert session.variables()["cache"].shape == (1, 0, 2)


def test_threads_lose_no_update(counter):
    with ThreadPoolExecutor(8) as pool:
        seen = list(pool.map(lambda _: counter.run(["seen"], {"row": 0})[0][0], range(4000)))
    assert sorted(seen) == list(range(4000))
    assert total(counter) == [4000, 8000]


def test_a_failed_run_changes_nothing(counter):
    counter.run(None, {"row": 0})
    with pytest.raises(kiln.Error, match="range"):
        counter.run(None, {"row": 2})
    assert total(counter) == [1, 2]


def test_readers_never_see_half_of_a_swap(flags):
    session = kiln.Session(LINEAR, mutable=["w", "b"], flags=flags)
    x = np.ones((1, WIDTH), np.float32)

    def swap_and_read(level):
        w = np.full((WIDTH, WIDTH), level, np.float32)
        session.assign({"w": w, "b": -w.sum(axis=0)})
        assert not session.run(None, {"x": x})[0].any()
        snapshot = session.variables()
        assert_array_equal(snapshot["w"].sum(axis=0), -snapshot["b"])

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(swap_and_read, range(300)))
    session.assign({"w": np.eye(WIDTH, dtype=np.float32), "b": [2] * WIDTH})
    assert_array_equal(session.run(None, {"x": x})[0], x + 2)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"b": np.ones(WIDTH)}, "variable 'b': expected float32, got float64"),
        ({"b": [1, 2]}, r"\bb\b"),
        ({"bias": [1] * WIDTH}, "bias"),
    ],
)
def test_a_failed_assignment_changes_nothing(bad, message):
    session = kiln.Session(LINEAR, mutable=["w", "b"])
    with pytest.raises(kiln.Error, match=message):
        session.assign({"w": np.ones((WIDTH, WIDTH), np.float32), **bad})
    assert not session.variables()["w"].any()


def test_assigned_and_read_arrays_are_copies(counter):
    value = np.array([5, 6], np.float32)
    counter.assign({"total": value})
    value += 1
    counter.variables()["total"] += 1
    assert total(counter) == [5, 6]


def test_variables_save_as_safetensors_and_load(counter, tmp_path):
    path = tmp_path / "state.safetensors"
    counter.assign({"total": [3, 4]})
    counter.save_variables(path)
    content = path.read_bytes()
    header_end = 8 + struct.unpack_from("<Q", content)[0]
    entry = json.loads(content[8:header_end])["total"]
    assert entry == {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}
    assert content[header_end:] == struct.pack("<2f", 3, 4)
    assert list(tmp_path.iterdir()) == [path]

    counter.reset()
    counter.load_variables(path)
    assert total(counter) == [3, 4]
    path.write_bytes(content[:-1])
    with pytest.raises(kiln.Error, match="state.safetensors"):
        counter.load_variables(path)


def test_saving_again_keeps_a_files_permissions_and_the_links_to_it(counter, tmp_path):
    path, link = tmp_path / "state.safetensors", tmp_path / "latest"
    counter.save_variables(path)
    path.chmod(0o600)
    link.symlink_to(path.name)
    counter.assign({"total": [3, 4]})
    counter.save_variables(link)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o600
    assert path.read_bytes().endswith(struct.pack("<2f", 3, 4))


def test_saving_replaces_nothing_but_a_regular_file(counter, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(kiln.Error, match="pipe: it is not a regular file"):
        counter.save_variables(tmp_path / "pipe")
    assert (tmp_path / "pipe").is_fifo()


def test_a_clone_has_its_own_variables(counter):
    counter.run(None, {"row": 0})
    clone = counter.clone()
    clone.run(None, {"row": 1})
    assert (total(counter), total(clone)) == ([1, 2], [11, 22])


def test_a_clone_outlives_its_original():
    clone = kiln.Session(COUNTER, state={"total": "next"}).clone()
    clone.run(None, {"row": 1})
    assert total(clone) == [10, 20]


def test_each_signature_has_its_own_ports():
    session = kiln.Session(b"""kiln 1
        entry negate { %x = input f32[2]; %y = neg %x; return %y }
        entry both { %n = input i64[]; %m = neg %n; %k = abs %n; return %m, %k }""")
    assert session.get_signatures() == ["negate", "both"]
    assert session.get_inputs("both") == [kiln.Port("n", "tensor(int64)", [])]
    assert_array_equal(session.run(None, {"x": [1, 2]}), [[-1, -2]])
    assert session.run(None, {"n": 3}, signature="both") == [-3, 3]


def assert_unchanged_and_usable(loop):
    assert total(loop) == 0
    loop.run(None, {"steps": 3}, timeout=60, cancel=threading.Event())
    assert total(loop) == 3


def test_a_timeout_ends_an_endless_loop(loop):
    with pytest.raises(kiln.Cancelled):
        loop.run(None, ENDLESS, timeout=0.05)
    assert_unchanged_and_usable(loop)


def test_another_thread_cancels_an_endless_loop(loop):
    cancel = threading.Event()
    threading.Timer(0.05, cancel.set).start()
    with ThreadPoolExecutor(1) as pool, pytest.raises(kiln.Cancelled):
        pool.submit(loop.run, None, ENDLESS, cancel=cancel).result()
    with pytest.raises(kiln.Cancelled):
        loop.run(None, {"steps": 1}, cancel=cancel)
    assert_unchanged_and_usable(loop)


def test_ctrl_c_ends_an_endless_loop(loop):
    # A process that was started in the background has no handler.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
        loop.run(None, ENDLESS)
    signal.signal(signal.SIGINT, previous)
    assert_unchanged_and_usable(loop)


def test_a_fresh_state_that_is_saved_still_suits_any_batch(tmp_path):
    model = model_bytes("(float[n] x, float[n] total) => (float[n] next) { next = Add(x, total) }")
    session = kiln.Session(model, state={"total": "next"}, outputs=["next"])
    session.save_variables(tmp_path / "fresh.safetensors")
    session.run(None, {"x": np.ones(2, np.float32)})
    session.load_variables(tmp_path / "fresh.safetensors")
    np.testing.assert_array_equal(session.run(None, {"x": np.ones(3, np.float32)})[0], [1, 1, 1])

    session.assign({"total": np.ones(1, np.float32)})
    with pytest.raises(kiln.Error, match="total"):
        session.run(None, {"x": np.ones(3, np.float32)})
