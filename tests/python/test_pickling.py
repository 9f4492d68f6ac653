"""A pickle carries the model itself, the options and the variables."""

import copy
import multiprocessing
import os
import pickle
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import onnx
import pytest

import kiln
from tensorflow_files import node, placeholder, signature, write_saved_model
from text_models import SUM_AND_PRODUCT, make_model, model_bytes

f32 = np.float32
WIDTH = 512
ONES = {"x": np.ones(WIDTH, f32)}
AFFINE = "(float[512] x) => (float[512] y) { scaled = Mul(x, scale) y = Add(scaled, bias) }"
OPEN_RANK = AFFINE.replace("float[512]", "float[]")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model"


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    (tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    return tmp_path / "temporary"


def save_affine(folder, graph=AFFINE, **options):
    model = make_model(graph, scale=np.full(WIDTH, 2, f32), bias=np.full(WIDTH, 5, f32))
    onnx.helper.set_model_props(model, {"location": "no file"})
    onnx.save(model, folder / "model.onnx", **options)
    return folder / "model.onnx"


def first_result(session, feed=ONES):
    return session.run(None, feed)[0].flat[0]


def round_trip(session):
    return pickle.loads(pickle.dumps(session))


def test_the_options_are_kept_even_if_they_came_as_iterators():
    session = kiln.Session(
        bytearray(SUM_AND_PRODUCT), threads=3, flags="--auto_jit=-1", outputs=iter(["product"])
    )
    for twin in [round_trip(session), round_trip(session.clone()), copy.deepcopy(session)]:
        assert twin.run(None, {"a": [[1, 2, 3]], "b": [2, 2, 2]})[0].tolist() == [[2, 4, 6]]
        assert (twin.stats()["threads"], twin.stats()["clusters"]) == (3, 0)


@pytest.mark.parametrize("graph", [AFFINE, OPEN_RANK], ids=["ordinary", "deferred"])
@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"save_as_external_data": True, "location": "inner/" + "w" * 200},
        {"save_as_external_data": True, "all_tensors_to_one_file": False},
    ],
    ids=["one file", "external data", "a file for each tensor"],
)
def test_a_pickle_needs_none_of_the_models_files(folder, temporary, monkeypatch, graph, layout):
    (folder / "inner").mkdir()
    monkeypatch.chdir(folder)
    session = kiln.Session(save_affine(folder, graph, **layout).name)
    monkeypatch.chdir("/")
    pickled = pickle.dumps(session)
    shutil.rmtree(folder)
    twin = pickle.loads(pickled)
    assert first_result(twin) == first_result(round_trip(twin)) == 7
    assert not any(temporary.iterdir())


def test_a_saved_model_brings_its_checkpoint(folder):
    nodes = [
        placeholder("x", [2]),
        node("w", "ReadVariableOp", "weight"),
        node("y", "Mul", "x", "w"),
    ]
    signatures = {"serving_default": signature({"x": [2]}, {"y": "y:0"})}
    write_saved_model(folder, nodes, signatures, {"weight": f32([2, 3])})
    pickled = pickle.dumps(kiln.Session(folder))
    shutil.rmtree(folder)
    assert pickle.loads(pickled).run(None, {"x": [1, 1]})[0].tolist() == [2, 3]


@pytest.mark.parametrize("home", ["model", "repository/blobs", "blobs"])
def test_files_that_a_download_cache_links_are_followed(tmp_path, folder, home):
    save_affine(folder, save_as_external_data=True, location="weights")
    links = tmp_path / "repository/snapshots/main"
    links.mkdir(parents=True)
    (tmp_path / home).mkdir(exist_ok=True)
    (links / "model.onnx").symlink_to(folder / "model.onnx")
    (links / "weights").symlink_to((folder / "weights").rename(tmp_path / home / "hash"))
    assert first_result(round_trip(kiln.Session(links / "model.onnx"))) == 7


def test_no_file_outside_the_models_folder_is_taken(tmp_path, folder):
    (tmp_path / "private").write_bytes(b"not for the pickle")
    (folder / "link").symlink_to(tmp_path / "private")
    model = onnx.load(save_affine(folder))
    for location in ["../private", "link", str(tmp_path / "private")]:
        unused = model.graph.initializer.add(name=location, data_location="EXTERNAL")
        unused.external_data.add(key="location", value=location)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    assert b"not for the pickle" not in pickle.dumps(kiln.Session(folder / "model.onnx"))


@pytest.mark.parametrize("name", ["model.onnx", "weights"])
def test_a_file_that_has_changed_or_gone_is_refused(folder, name):
    session = kiln.Session(save_affine(folder, save_as_external_data=True, location="weights"))
    a_minute_later = (folder / name).stat().st_mtime + 60
    os.utime(folder / name, (a_minute_later, a_minute_later))
    with pytest.raises(kiln.Error, match=f"{name}: it has changed"):
        pickle.dumps(session)
    (folder / name).unlink()
    with pytest.raises(kiln.Error, match=f"{name}: No such file"):
        pickle.dumps(session)
    assert first_result(session) == 7


def test_variables_keep_their_present_values_and_then_go_their_own_way():
    model = model_bytes(
        """(float[1] x, float[n] past) => (float[m] present, float[m] y) {
            present = Concat <axis = 0> (past, x)
            y = Mul(present, scale)
        }""",
        scale=f32([1]),
    )
    session = kiln.Session(model, state={"past": "present"}, mutable=["scale"])
    assert round_trip(session).run(None, {"x": [4]})[0].tolist() == [4]
    session.run(None, {"x": [1]})
    session.assign({"scale": [10]})
    assert round_trip(session).run(None, {"x": [2]})[0].tolist() == [10, 20]
    assert session.run(None, {"x": [3]})[0].tolist() == [10, 30]


class Labelled(kiln.Session):
    def __init__(self, path, label):
        super().__init__(path)
        self.label = label


def test_a_subclass_keeps_its_own_attributes(folder):
    twin = round_trip(Labelled(save_affine(folder), "affine"))
    assert (type(twin), twin.label, first_result(twin)) == (Labelled, "affine", 7)


def test_a_fresh_process_takes_the_code_from_the_persistent_cache(tmp_path, folder):
    session = kiln.Session(save_affine(folder), flags=f"--persistent_cache_directory={tmp_path}/c")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
        stats = worker.submit(session.stats).result()
        assert (stats["compilations"], stats["cache_loads"]) == (0, stats["kernels"])
        assert worker.submit(session.run, None, ONES).result()[0][0] == 7


def test_older_weights_that_were_moved_into_place_are_refused(folder):
    session = kiln.Session(save_affine(folder, save_as_external_data=True, location="weights"))
    (folder / "older").write_bytes(bytes((folder / "weights").stat().st_size))
    os.utime(folder / "older", (0, 0))
    time.sleep(0.02)  # The clock of files ticks coarsely.
    (folder / "older").replace(folder / "weights")
    with pytest.raises(kiln.Error, match="weights: it has changed"):
        pickle.dumps(session)
