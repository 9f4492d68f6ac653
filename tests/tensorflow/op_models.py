"""Functions and graphs that use TensorFlow's ops directly."""

import numpy as np
import tensorflow as tf
from recording import (
    integers,
    normal,
    record_function,
    record_graph,
    run_session,
    v1,
    write_calls,
)


def arithmetic(folder):
    def function(x, y, i, j):
        m = tf.math
        unary = [m.abs, m.sign, m.floor, m.ceil, m.round, m.square, m.reciprocal, m.expm1, m.erf]
        unary += [m.erfc, m.tan, m.asin, m.acosh, m.atanh, m.rsqrt, m.log1p, m.is_finite, m.is_inf]
        both = [m.floordiv, m.floormod, m.maximum, m.squared_difference, m.greater, m.not_equal]
        binary = [m.divide_no_nan, m.multiply_no_nan, m.xlogy, m.xdivy, m.xlog1py, m.atan2, m.pow]
        bits = [tf.bitwise.bitwise_xor, tf.bitwise.right_shift, tf.truncatediv, tf.truncatemod]
        return [
            *(f(x) for f in unary),
            *(f(x, y) for f in both + binary),
            *(f(i, j) for f in both + bits),
            *(f(tf.round(x), tf.round(y)) for f in binary),
            m.pow(i, tf.abs(j)),
            m.add_n([x, x, x]),
            tf.clip_by_value(x, -0.5, y * y),
            tf.where(x > y, x, 2.0),
            v1.where(x[:, 0] > 0, x, -x),
            tf.cast(x * 9, tf.int8),
            tf.bitcast(x, tf.int32),
            tf.cast(tf.nn.softmax(tf.cast(x, tf.float16)), tf.float32),
            tf.quantization.fake_quant_with_min_max_args(x, -1.1, 0.9, 4),
            tf.quantization.fake_quant_with_min_max_vars(x, -0.7, 2.0, narrow_range=True),
        ]

    divisors = np.int32([-3, 2, 5, -1])
    calls = [(normal(n, 4), normal(4), integers(40, n, 4) - 20, divisors) for n in (1, 5)]
    record_function(folder, function, calls)


def shapes(folder):
    def function(x, i):
        n = tf.shape(x)[1]
        return [
            *(x[i], x[:, i], x[:, -1], x[..., None, 1], x[::-1, 1:-1], x[:, n - 1 : 0 : -2]),
            *(x[:, :i], x[None, -1:, i:, ::2], x[:, n // 2 :], x[:, n - 2, -3]),
            *tf.split(x, 2, axis=2),
            *tf.split(x, [1, -1], axis=1),
            *tf.unstack(x, axis=2),
            tf.slice(x, [0, i, 1], [-1, 1, -1]),
            tf.stack([x, -x], axis=-2),
            tf.reshape(x, [-1, n]),
            tf.reshape(x, [tf.sign(-i - 1), 2]),
            tf.tile(x, [1, 2, i + 1]),
            tf.reverse(x, [0, -1]),
            tf.roll(x, [i, -5], [1, 2]),
            tf.pad(x, [[0, 1], [i, 0], [0, 0]], constant_values=3),
            tf.pad(x, [[0, 0], [2, 1], [1, 3]], "REFLECT"),
            tf.pad(x, [[0, 0], [2, 1], [1, 3]], "SYMMETRIC"),
            tf.broadcast_to(x[0, 0], [n, 4]),
            tf.repeat(x, 2, axis=1),
            tf.range(n, 0, -2),
            tf.linspace(0.0, 1.0, n),
            tf.sequence_mask([i, n], n),
            tf.eye(n, 3),
            tf.size(x) + tf.rank(x),
            tf.zeros_like(x) + tf.ones([n, 1]),
            tf.raw_ops.TensorStridedSliceUpdate(
                input=x, begin=[0, 1], end=[1, 3], strides=[1, 1], value=x[:1, :2] * 2
            ),
        ]

    record_function(
        folder, function, [(normal(2, 5, 4), np.int32(1)), (normal(1, 3, 4), np.int32(0))]
    )


def indexing(folder):
    sorted_segments = [tf.math.segment_sum, tf.math.segment_mean, tf.math.segment_max]

    def function(x, ids):
        pairs = tf.stack([ids % tf.shape(x)[0], ids], axis=-1)
        rows = tf.gather_nd(x, pairs)
        return [
            rows,
            tf.gather(x, ids, axis=1),
            tf.gather(x, ids, batch_dims=1),
            tf.gather(x, ids % 3, axis=2, batch_dims=1),
            tf.tensor_scatter_nd_add(x, pairs, rows),
            tf.tensor_scatter_nd_sub(x, pairs, rows),
            tf.tensor_scatter_nd_max(x, pairs, -rows),
            tf.scatter_nd(pairs, rows, tf.shape(x)),
            tf.math.unsorted_segment_sum(rows, ids - 1, 5),
            tf.math.unsorted_segment_max(rows, ids, 6) < -1e38,
            *(f(x[0], [0, 0, 2, 2, 3]) for f in sorted_segments),
            tf.math.bincount(ids, minlength=3),
            tf.math.bincount(ids, rows[..., 0], maxlength=3, axis=-1),
            tf.raw_ops.Bucketize(input=x, boundaries=[-1.0, 0.0, 0.5]),
            tf.one_hot(ids - 1, 4, 2.0, -1.0, axis=1),
            tf.where(x > 0),
            tf.boolean_mask(x, x[:, :, 0] > 0),
            tf.reverse_sequence(x, ids[:, 0], 1),
            tf.searchsorted(tf.sort(x[:, :, 0]), x[:, 0]),
            *tf.math.top_k(x, 2),
            tf.argsort(x, axis=1),
        ]

    record_function(folder, function, [(normal(n, 5, 3), integers(5, n, 2)) for n in (1, 4)])


def reductions_and_products(folder):
    def function(x, y):
        return [
            *(
                f(x, 1)
                for f in [tf.reduce_prod, tf.reduce_min, tf.argmax, tf.math.reduce_logsumexp]
            ),
            *tf.nn.moments(x, [0, -1], keepdims=True),
            tf.reduce_any(x > 1, [0]),
            tf.reduce_mean(tf.cast(x * 9, tf.int32)),
            tf.math.reduce_euclidean_norm(x, -1),
            tf.nn.l2_loss(x),
            tf.cumsum(x, 1, exclusive=True, reverse=True),
            tf.math.cumprod(x, -1),
            x @ y,
            tf.matmul(x[:, None], x[None], adjoint_b=True),
            tf.einsum("...ij,jk->...ki", x, y),
            tf.einsum("bij,bkj,jl->bl", x, x, y),
            tf.tensordot(x, y, 1),
            tf.linalg.band_part(x, 1, -1),
            tf.linalg.diag(x),
            tf.linalg.trace(x),
            tf.linalg.set_diag(x, x[:, :, 0]),
            tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(-x), x),
            tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(x, -1), x),
        ]

    record_function(folder, function, [(normal(n, 3, 4), normal(4, 2)) for n in (1, 3)])


def images(folder):
    def function(x):
        filters = tf.reshape(tf.sin(tf.range(96.0)), [3, 2, 4, 4])
        old_resizes = [v1.image.resize_bilinear, v1.image.resize_nearest_neighbor]
        old_resizes += [v1.image.resize_bicubic]
        return [
            tf.nn.conv2d(x, filters, 2, [[0, 0], [2, 0], [1, 3], [0, 0]]),
            tf.nn.atrous_conv2d(x, filters, 3, "SAME"),
            tf.nn.max_pool2d(x, 2, 1, [[0, 0], [1, 0], [0, 1], [0, 0]]),
            tf.nn.space_to_depth(x, 2),
            tf.nn.depth_to_space(x, 2),
            tf.nn.local_response_normalization(x, 1, 2.0, 0.3, 0.75),
            tf.image.extract_patches(x, [1, 3, 2, 1], [1, 2, 2, 1], [1, 1, 2, 1], "SAME"),
            tf.image.extract_patches(x, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], "VALID"),
            *v1.nn.fused_batch_norm(x, x[0, 0, 0], x[0, 0, 1]),
            *(f(x, [7, 13], corners) for f in old_resizes for corners in (False, True)),
            tf.image.resize(tf.cast(tf.abs(x) * 50, tf.uint8), tf.shape(x)[1:3] * 2),
            tf.image.per_image_standardization(x),
        ]

    record_function(folder, function, [(normal(1, 6, 8, 4),), (normal(2, 10, 4, 4),)])


def boxes(folder):
    def function(x, corners, scores):
        images = tf.range(tf.shape(corners)[0]) % tf.shape(x)[0]
        return [
            tf.image.crop_and_resize(x, corners, images, [3, 4], extrapolation_value=-2),
            tf.image.crop_and_resize(x, corners, images, [1, 5], "nearest"),
            tf.image.non_max_suppression(corners, scores, 5, 0.2),
            *tf.image.non_max_suppression_with_scores(corners, scores, 9, 0.1, 0.0),
            *tf.raw_ops.NonMaxSuppressionV4(
                boxes=corners,
                scores=scores,
                max_output_size=9,
                iou_threshold=0.1,
                score_threshold=0.0,
                pad_to_max_output_size=True,
            ),
            *tf.image.non_max_suppression_padded(
                corners, scores, 4, 0.3, pad_to_max_output_size=True
            ),
        ]

    calls = [(normal(2, 6, 7, 3), 0.5 + normal(n, 4) / 3, normal(n)) for n in (6, 20)]
    record_function(folder, function, calls)


def control_flow(folder):
    def function(x, n):
        steps = tf.TensorArray(tf.float32, size=n)
        grown = tf.TensorArray(tf.float32, size=0, dynamic_size=True)
        longer = x[:1] * x
        for i in tf.range(n):
            tf.autograph.experimental.set_loop_options(
                shape_invariants=[(longer, tf.TensorShape([None, 3]))]
            )
            x = tf.tanh(x) if i % 2 == 0 else x * 2
            steps = steps.write(i, x)
            if i != 1:
                grown = grown.write(grown.size(), x[0])
            longer = tf.concat([longer, x[:1]], 0)
        tf.debugging.assert_non_negative(n)
        return [
            steps.stack(),
            grown.stack(),
            steps.concat(),
            longer,
            tf.switch_case(n - 2, [lambda: x + 1, lambda: x[:1], lambda: -x]),
            tf.map_fn(lambda row: tf.reduce_sum(row * row), x),
            tf.scan(lambda total, row: total * 0.5 + row, x),
            tf.cond(tf.shape(x)[0] > 2, lambda: x[2], lambda: x[0]),
        ]

    calls = [(normal(rows, 3), np.int32(n)) for rows, n in [(1, 1), (4, 3), (2, 2), (2, 6)]]
    record_function(folder, function, calls)


def variables(folder):
    table = tf.Variable(normal(6, 3))
    count = tf.Variable(0)
    history = tf.Variable(tf.zeros((0, 3)), shape=(None, 3))
    frozen = tf.Variable(normal(3))

    def function(ids, x):
        before = tf.gather(table, ids)
        table.scatter_add(tf.IndexedSlices(x, ids))
        table.scatter_nd_update([[5, 0]], [x[0, 0]])
        table[4, 1:].assign(x[0, :2])
        for row in x:
            if row[0] > 0:
                count.assign_add(1)
                table.assign(table * 0.9 + frozen)
        history.assign(tf.concat([history, x], 0))
        return [before, table.read_value(), count + 0, history.read_value()]

    calls = [(integers(6, n), normal(n, 3)) for n in (3, 1, 5)]
    record_function(folder, function, calls, [table, count, history, frozen])


def random_numbers(folder):
    def function(x, seed):
        return [
            tf.random.stateless_uniform(tf.shape(x), seed, -1, 3),
            tf.random.stateless_normal(tf.shape(x), tf.cast(seed, tf.int64) * 2**33),
            tf.nn.experimental.stateless_dropout(x, 0.3, seed),
        ]

    calls = [(normal(3, 7), np.int32([1, -2])), (normal(40, 9), np.int32([0, 77]))]
    record_function(folder, function, calls)


def nested_model(folder):
    """Calls a SavedModel that was loaded, as a hub layer does, and a function marked for XLA."""
    inner = tf.Module()
    inner.weights = tf.Variable(normal(3, 3))
    inner.apply = tf.function(lambda x: x @ inner.weights, [tf.TensorSpec((None, 3))])
    tf.saved_model.save(inner, str(folder / "inner"))
    loaded = tf.saved_model.load(str(folder / "inner"))
    squash = tf.function(lambda x: tf.tanh(x), jit_compile=True)
    record_function(
        folder, lambda x: squash(loaded.apply(x)), [(normal(n, 3),) for n in (1, 2)], [loaded]
    )


def unknown_rank(folder):
    def function(x, axis):
        return [tf.reduce_sum(x, axis), tf.squeeze(x)]

    calls = [
        (normal(2, 3), np.int32(0)),
        (normal(2, 1, 4), np.int32(2)),
        (normal(2, 3), np.int32(1)),
    ]
    record_function(folder, function, calls)


def old_control_flow(folder):
    v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, (None, 3), "x")
        p, q = v1.placeholder(tf.bool, (), "p"), v1.placeholder(tf.bool, (), "q")
        training = v1.placeholder_with_default(False, (), "training")
        scanned = tf.scan(lambda total, row: tf.tanh(total + row), x)

        def repeat():
            return tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, h * x), (0, x))[1]

        def choose():
            return tf.cond(q, lambda: tf.ones((2, 3)), lambda: x + scanned)

        tf.identity(tf.cond(p, choose, repeat), "nested")
        tf.identity(tf.cond(q, lambda: tf.shape(x), lambda: tf.constant([7, 8])), "known")
        tf.identity(tf.cond(training, lambda: tf.nn.dropout(x, 0.5), lambda: x * 2), "inference")
    v1.enable_control_flow_v2()
    feeds = [
        {"x": normal(2 + p + q, 3), "p": np.bool_(p), "q": np.bool_(q)}
        for p in (0, 1)
        for q in (0, 1)
    ]
    record_graph(folder, graph, ["nested", "known", "inference"], feeds)


def old_saved_model(folder):
    """Reference variables, one of them written behind a Switch."""
    v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 3), "x")
        weights = v1.Variable(normal(3, 2), name="weights", use_resource=False)
        calls = v1.Variable(0, name="calls", use_resource=False)
        counted = tf.cond(x[0, 0] > 0, lambda: calls.assign_add(1) + 0, lambda: calls + 0)
        outputs = {"y": tf.identity(x @ weights, "y"), "count": tf.identity(counted, "count")}
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, outputs)
        feeds = [{"x": np.abs(normal(2, 3)) * sign} for sign in (1, -1, 1, 1)]
        write_calls(folder, [({}, feed, run_session(session, outputs, feed)) for feed in feeds])
    v1.enable_control_flow_v2()


def edge_values(folder):
    """What is easily almost right: counts of floats, tails, truncation and bad indices."""

    def function(x, step, pairs):
        ignoring = {"indices": pairs, "bad_indices_policy": "IGNORE"}
        return [
            tf.range(0.0, 1.0, step),
            tf.raw_ops.LinSpace(start=step, stop=2.0, num=7),
            tf.math.log(tf.math.erfc(x * 2)),
            tf.bitcast(tf.raw_ops.Cast(x=x, DstT=tf.bfloat16, Truncate=True), tf.int16),
            tf.cast(x[0, :3] * 300, tf.uint8),  # Some builds saturate whole vectors instead.
            tf.argmax(tf.sqrt(tf.concat([x, -x], 1)), 1),
            tf.raw_ops.GatherNd(params=x, **ignoring),
            tf.raw_ops.TensorScatterAdd(tensor=x, updates=x[0], **ignoring),
        ]

    calls = [(normal(n, 4), np.float32(0.01 * n), integers(6, 4, 2) - 1) for n in (1, 3, 10)]
    record_function(folder, function, calls)


def main_op(folder):
    """After the restore, it changes a saved variable and fills a local one and a table."""
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (None, 3), "x")
        scale = v1.Variable(normal(3), name="scale", use_resource=False)
        local = [v1.GraphKeys.LOCAL_VARIABLES]
        bias = v1.Variable(tf.ones((3000, 3)), name="bias", collections=local)
        tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1]), 0)
        outputs = {"y": tf.identity(x * scale + tf.reduce_mean(bias, 0), "y")}
        initializers = [v1.local_variables_initializer(), v1.tables_initializer()]
        init = tf.group(scale.assign_add([1.0, 2.0, 3.0]), *initializers)
        session.run(scale.initializer)
        v1.saved_model.simple_save(session, str(folder / "model"), {"x": x}, outputs, init)
        session.run(init)
        feed = {"x": normal(2, 3)}
        write_calls(folder, [({}, feed, run_session(session, outputs, feed))])


MODELS = [
    arithmetic,
    shapes,
    indexing,
    reductions_and_products,
    images,
    boxes,
    control_flow,
    variables,
    random_numbers,
    nested_model,
    unknown_rank,
    old_control_flow,
    old_saved_model,
    edge_values,
    main_op,
]
