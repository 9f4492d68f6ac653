"""Tables, hashes, sparse tensors and uneven lists, without Keras's layers around them."""

import numpy as np
import tensorflow as tf
import tf_keras
from ranking_models import BATCHES, GENRES, MOVIES, SHOPS, draw, write_vocabulary
from recording import integers, normal, random, record_function, record_saved_model, v1


def string_hashes(folder):
    def hashes(texts, numbers):
        decimals = tf.strings.as_string(numbers)
        return [
            *(tf.strings.to_hash_bucket_fast(x, 2**63 - 1) for x in (texts, decimals)),
            *(tf.strings.to_hash_bucket_strong(x, 2**62, [3, -5]) for x in (texts, decimals)),
            *(tf.strings.to_hash_bucket(x, 2**61) for x in (texts, decimals)),
            tf.strings.to_hash_bucket_strong(tf.where(numbers > 0, texts, "none"), 99, [1, 2]),
            tf.strings.to_hash_bucket_fast(tf.where(numbers > 0, texts, decimals), 99),
            tf.strings.to_hash_bucket_strong(tf.constant(["a", ""]), 99, [1, 2]),
            tf.strings.as_string(tf.cast(numbers, tf.int32)),
            decimals == "0",
        ]

    letters = list("abcdefghijklmnopqrstuvwxyzé€")
    texts = np.array(["".join(random.choice(letters, n)) for n in range(300)])
    numbers = random.integers(-(2**63), 2**63, 300) >> random.integers(0, 64, 300)
    numbers[:3] = 0, -(2**63), 2**63 - 1
    record_function(folder, hashes, [(texts, numbers), (texts[:1], numbers[:1])])


def tables(folder):
    lookup = tf.lookup
    columns = folder / "columns.csv"
    columns.write_text("".join(f"{i * 7},{word},{i / 4}\r\n" for i, word in enumerate(GENRES)))
    words = write_vocabulary(folder / "words.txt", GENRES)
    pairs = lookup.KeyValueTensorInitializer

    def from_columns(*types_and_columns, **options):
        return lookup.TextFileInitializer(
            str(columns), *types_and_columns, delimiter=",", **options
        )

    lines = lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1)
    by_word = [
        lookup.StaticHashTable(pairs(GENRES, normal(20)), -1.0),
        lookup.StaticHashTable(pairs(GENRES, MOVIES[:20]), "?"),
        lookup.StaticHashTable(from_columns(tf.string, 1, tf.float32, 2), 0.5),
        lookup.StaticHashTable(from_columns(tf.string, 1, tf.int64, 0, vocab_size=9), -1),
        lookup.StaticVocabularyTable(lines, num_oov_buckets=7),
        lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, 1.0]),
    ]
    by_word[-1].insert(GENRES[:12], normal(12, 2))
    by_number = [
        lookup.StaticHashTable(from_columns(tf.int64, 0, tf.string, 1), ""),
        lookup.StaticVocabularyTable(pairs(np.arange(0, 90, 3), np.arange(30)), 5),
        lookup.experimental.MutableHashTable(tf.int64, tf.int64, -1),
    ]
    by_number[-1].insert(np.arange(0, 140, 2), np.arange(70))

    def look_up(texts, numbers):
        found = [table.lookup(texts) for table in by_word]
        return [*found, *(table.lookup(numbers) for table in by_number), by_word[0].size()]

    calls = [(draw(GENRES, n, 3), integers(140, n).astype("i8")) for n in BATCHES]
    record_function(folder, look_up, calls, [*by_word, *by_number])


def retrieval(folder):
    """The labels are a variable of strings."""
    candidates, titles = tf.Variable(normal(len(MOVIES), 16)), tf.Variable(MOVIES)

    def best(queries):
        scores, places = tf.math.top_k(tf.matmul(queries, candidates, transpose_b=True), 5)
        return scores, tf.gather(titles, places)

    record_function(folder, best, [(normal(n, 16),) for n in BATCHES], [candidates, titles])


def uniques(folder):
    def distinct(numbers, texts, x):
        return [
            *tf.unique(numbers),
            *tf.unique_with_counts(texts, tf.int64),
            *tf.unique(x),
            *tf.raw_ops.UniqueWithCountsV2(x=tf.stack([numbers % 2, numbers % 3]), axis=[1]),
        ]

    calls = [(integers(9, n), draw(GENRES, n), normal(n).round()) for n in (40, 1, 0)]
    record_function(folder, distinct, calls)


def sparse_rows(rows, width, least=0):
    """Indices, values and the dense shape."""
    indices = np.argwhere(np.arange(width) < random.integers(least, width + 1, (rows, 1)))
    return indices, random.integers(0, 50, len(indices)), np.array([rows, width])


def sparse_look_ups(folder):
    table = tf.Variable(normal(50, 12))
    shards = [tf.Variable(normal(25, 12)) for _ in range(2)]

    def look_up(indices, values, shape, weights):
        ids, weights = (tf.SparseTensor(indices, x, shape) for x in (values, weights))
        pruned = ids.with_values(values - 5)
        cube = tf.sparse.reshape(pruned, [-1, 2, 3])
        results = [
            tf.nn.embedding_lookup_sparse(table, ids, None, "sum", max_norm=2.0),
            tf.nn.embedding_lookup_sparse(table, ids, None, "mean", allow_fast_lookup=True),
            tf.nn.embedding_lookup_sparse(shards, ids, None, "mean"),
            tf.nn.safe_embedding_lookup_sparse(table, cube, default_id=1),
            tf.sparse.segment_sqrt_n(table, values, indices[:, 0], num_segments=shape[0] + 2),
        ]
        for combiner in "sum", "mean", "sqrtn":
            for given in None, weights:
                results.append(tf.nn.embedding_lookup_sparse(table, ids, given, combiner))
                results.append(tf.nn.safe_embedding_lookup_sparse(table, pruned, given, combiner))
        return results

    batches = [sparse_rows(64, 6), sparse_rows(1, 6, least=1), sparse_rows(5, 6)]
    calls = [(*batch, normal(len(batch[1])) + 1) for batch in batches]
    record_function(folder, look_up, calls, [table, *shards])


def sparse_tensors(folder):
    matrix = tf.constant(normal(6, 3))

    def rearrange(indices, values, shape, texts):
        ids = tf.SparseTensor(indices, values, shape)
        backwards = tf.SparseTensor(indices[::-1], values[::-1], shape)
        places = tf.where(texts != "")
        words = tf.SparseTensor(places, tf.gather_nd(texts, places), tf.shape(texts, tf.int64))
        filled, is_empty = tf.sparse.fill_empty_rows(backwards, 77)
        results = [
            filled,
            tf.sparse.fill_empty_rows(words, "none")[0],
            tf.sparse.reorder(backwards),
            tf.sparse.reshape(ids, [3, -1]),
            tf.sparse.slice(ids, [1, 2], [30, 3]),
            tf.sparse.concat(1, [ids, ids, filled]),
            tf.sparse.bincount(ids, ids.with_values(values + 2), axis=-1),
            tf.sparse.bincount(tf.concat([values, [3]], 0), maxlength=20, binary_output=True),
            tf.sparse.cross_hashed([ids, words, texts], 1000),
            tf.sparse.cross_hashed([texts, texts], hash_key=5),
        ]
        return [
            is_empty,
            tf.sparse.to_dense(ids, -1),
            tf.sparse.reduce_sum(ids, 0, keepdims=True),
            tf.sparse.to_dense(words, "none"),
            tf.sparse.sparse_dense_matmul(tf.cast(ids, tf.float32), matrix),
            tf.math.bincount(ids, minlength=40, maxlength=40, axis=-1),
            *(part for x in results for part in (x.indices, x.values, x.dense_shape)),
        ]

    calls = [(*sparse_rows(n, 6), draw(GENRES, n, 3, padding="")) for n in BATCHES]
    calls.append((np.zeros((0, 2), "i8"), np.zeros(0, "i8"), np.array([2, 6]), np.full((2, 3), "")))
    record_function(folder, rearrange, calls)


def ragged_look_ups(folder):
    table = tf.Variable(normal(50, 12))

    def look_up(values, lengths):
        ids = tf.RaggedTensor.from_row_lengths(values, lengths)
        return [
            tf.reduce_sum(tf.nn.embedding_lookup(table, ids), axis=1),
            tf.nn.safe_embedding_lookup_sparse(table, ids),
            tf.nn.safe_embedding_lookup_sparse(table, ids.to_sparse()),
            ids.to_tensor(-1),
            ids[:, -2:].to_tensor(),
            tf.ragged.range(lengths, -1, -2).to_tensor(),
            tf.math.bincount(ids, axis=-1),
            tf.sparse.to_dense(tf.sparse.bincount(ids, axis=-1, minlength=60)),
            tf.gather(table, ids).to_tensor(shape=[None, 3, 12]),
        ]

    lengths = [random.integers(0, 6, n) for n in BATCHES]
    calls = [(random.integers(0, 50, each.sum()), each) for each in lengths]
    record_function(folder, look_up, calls, [table])


def feature_columns(folder):
    """As an Estimator exports them: in a graph of TensorFlow 1, with its assets in a collection."""
    columns = tf.feature_column
    genres = write_vocabulary(folder / "genres.txt", GENRES)
    genre = columns.categorical_column_with_vocabulary_file("genre", genres, num_oov_buckets=2)
    shop = columns.categorical_column_with_vocabulary_list("shop", SHOPS[:30])
    movie = columns.categorical_column_with_hash_bucket("movie", 500)
    hour = columns.categorical_column_with_identity("hour", 24)
    band = columns.bucketized_column(columns.numeric_column("age"), [-1.0, 0.0, 1.0])
    crossed = columns.crossed_column([band, "genre", shop], 100)
    features = [
        band,
        *(columns.indicator_column(column) for column in (genre, shop, hour)),
        *(columns.embedding_column(column, 8) for column in (movie, crossed)),
    ]

    def rows(n):
        return {
            "genre": draw(GENRES, n, 3, padding=""),
            "shop": draw(SHOPS[:30], n, 1),
            "movie": draw(MOVIES, n, 5, padding=""),
            "hour": integers(24, n, 1).astype("i8"),
            "age": normal(n, 1),
        }

    with tf.Graph().as_default(), v1.Session() as session:
        inputs = {
            name: v1.placeholder(tf.as_dtype(x.dtype), (None, x.shape[1]))
            for name, x in rows(1).items()
        }
        output = tf_keras.layers.Dense(4)(v1.feature_column.input_layer(inputs, features))
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(
            session, str(folder / "model"), inputs, {"y": output}, v1.tables_initializer()
        )
    record_saved_model(folder, [rows(n) for n in BATCHES])


def uneven_lists(folder):
    def array(size, **options):
        return tf.TensorArray(tf.float32, size, infer_shape=False, **options)

    def collect(x, lengths):
        count = tf.size(lengths)
        prefixes, squares = array(count), array(count, element_shape=[None, None])
        positives = array(0, dynamic_size=True)
        for i in tf.range(count):
            prefixes = prefixes.write(count - 1 - i, x[: lengths[i]])
            squares = squares.write(i, x[: lengths[i], : i + 1])
            if lengths[i] > 1:
                positives = positives.write(positives.size(), tf.boolean_mask(x[i], x[i] > 0))
        total = 0.0
        for i in tf.range(count):
            total += tf.reduce_sum(squares.read(i)) * tf.cast(tf.size(squares.read(i)), tf.float32)
        parts = array(count).split(prefixes.concat(), lengths[::-1])
        sums = tf.map_fn(lambda i: tf.reduce_sum(parts.read(i), 0), tf.range(count), tf.float32)
        pair = array(2).write(0, x[:1]).write(1, x)
        alike = tf.map_fn(lambda row: tf.boolean_mask(row, x[0] > 0), x)
        positives = positives.write(positives.size(), x[0])
        return prefixes.concat(), positives.concat(), total, sums, pair.concat(), alike

    calls = [(normal(6, 5), np.int32(lengths)) for lengths in ([2, 0, 6, 3], [1], [4, 4])]
    record_function(folder, collect, calls)


MODELS = [
    string_hashes,
    tables,
    retrieval,
    uniques,
    sparse_look_ups,
    sparse_tensors,
    ragged_look_ups,
    feature_columns,
    uneven_lists,
]
