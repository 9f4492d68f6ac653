"""Saves a model beside the calls that TensorFlow answered, for test_tensorflow_models.py."""

import json

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
random = np.random.default_rng(0)


def normal(*shape):
    return random.standard_normal(shape).astype("f4")


def integers(limit, *shape):
    return random.integers(0, limit, shape, dtype="i4")


def as_array(tensor):
    """A file of NumPy's holds strings as text, and not as objects."""
    array = np.asarray(tensor)
    return np.char.decode(array.astype(bytes)) if tensor.dtype == tf.string else array


def write_calls(folder, calls):
    listing = []
    for i, (selector, feed, outputs) in enumerate(calls):
        np.savez(folder / f"in{i}.npz", **feed)
        np.savez(folder / f"out{i}.npz", **outputs)
        listing.append({**selector, "inputs": f"in{i}.npz", "expected": f"out{i}.npz"})
    (folder / "calls.json").write_text(json.dumps(listing, indent=1))


def record_saved_model(folder, feeds):
    loaded = tf.saved_model.load(str(folder / "model"))
    calls = []
    for feed in feeds:
        outputs = loaded.signatures["serving_default"](
            **{k: tf.constant(v) for k, v in feed.items()}
        )
        calls.append(({}, feed, {k: as_array(v) for k, v in outputs.items()}))
    write_calls(folder, calls)


def common_shape(arrays):
    """Leaves open the sizes in which the arrays differ, or the rank."""
    shapes = [np.shape(array) for array in arrays]
    if len({len(shape) for shape in shapes}) > 1:
        return None
    return [sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes)]


def record_function(folder, function, calls, state=()):
    """Each call is a tuple of arguments. `state` lists the variables that the function uses."""
    specs = [
        tf.TensorSpec(common_shape(arrays), tf.as_dtype(arrays[0].dtype), f"x{i}")
        for i, arrays in enumerate(zip(*calls))
    ]
    module = tf.Module()
    module.state = list(state)
    module.call = tf.function(function, input_signature=specs)
    tf.saved_model.save(module, str(folder / "model"), module.call)
    record_saved_model(folder, [{f"x{i}": x for i, x in enumerate(call)} for call in calls])


def run_session(session, fetches, feed):
    tensors = {name: f"{name}:0" for name in fetches}
    return session.run(tensors, {f"{name}:0": value for name, value in feed.items()})


def record_graph(folder, graph, fetches, feeds):
    (folder / "model.pb").write_bytes(graph.as_graph_def().SerializeToString())
    with v1.Session(graph=graph) as session:
        calls = [({"fetch": fetches}, feed, run_session(session, fetches, feed)) for feed in feeds]
    write_calls(folder, calls)
