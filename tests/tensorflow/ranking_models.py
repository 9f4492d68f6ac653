"""Ranking models and their feature layers. The first batch of each has 64 rows, and is timed."""

import numpy as np
import tensorflow as tf
from keras_models import record_layers
from recording import integers, normal, random

BATCHES = [64, 1, 5]
GENRES = [f"genre {i}" for i in range(20)]
USERS = [f"user_{i:06d}" for i in range(20000)]
MOVIES = [f"The film number {i}, {'très ' * (i % 23)}long" for i in range(5000)]
SHOPS = [int(shop) for shop in random.choice(10**12, 3000, replace=False)]


def draw(vocabulary, *shape, padding=None):
    """A tenth of the values are unknown. With `padding`, rows end early, and some are empty."""
    known = np.array(vocabulary)
    strangers = random.integers(-(10**15), 10**15, shape).astype(known.dtype.kind + "8")
    values = np.where(random.random(shape) < 0.1, strangers, random.choice(known, shape))
    if padding is None:
        return values
    lengths = random.integers(0, shape[1] + 1, (shape[0], 1))
    return np.where(np.arange(shape[1]) < lengths, values, padding)


def write_vocabulary(path, words):
    path.write_text("".join(f"{word}\n" for word in words))
    return str(path)


def score(layers, features):
    x = layers.Concatenate()([layers.Flatten()(feature) for feature in features])
    for width in 128, 64:
        x = layers.Dense(width, activation="relu")(x)
    return layers.Dense(1, activation="sigmoid")(x)


def embed(layers, look_up, x, width=32):
    return layers.Embedding(look_up.vocabulary_size(), width)(look_up(x))


def two_towers(folder, keras):
    layers = keras.layers
    user, movie = (keras.Input((), dtype="string", name=name) for name in ("user", "movie"))
    shop = keras.Input((), dtype="int64", name="shop")
    users = layers.StringLookup(vocabulary=write_vocabulary(folder / "users.txt", USERS))
    movies = layers.StringLookup(num_oov_indices=5)
    movies.adapt(np.array(MOVIES))
    shops = layers.IntegerLookup(vocabulary=SHOPS, num_oov_indices=3, mask_token=0)
    features = [embed(layers, *pair) for pair in [(users, user), (movies, movie), (shops, shop)]]
    batches = [[draw(USERS, n), draw(MOVIES, n), draw(SHOPS, n)] for n in BATCHES]
    record_layers(folder, keras, [user, movie, shop], score(layers, features), batches)


def hashed_features(folder, keras):
    """Like the Criteo data: 13 numbers and 26 categories, half of them integers."""
    layers = keras.layers
    numbers = keras.Input((13,), name="numbers")
    normalization = layers.Normalization()
    normalization.adapt(3 * normal(100, 13) + 1)
    kinds = ["string", "int64"] * 13
    categories = [keras.Input((1,), dtype=kind, name=f"c{i}") for i, kind in enumerate(kinds)]
    features = [normalization(numbers)]
    for i, category in enumerate(categories):
        hashing = layers.Hashing(10007, salt=[133, 137 + i] if i % 3 == 0 else None)
        features.append(layers.Embedding(10007, 16)(hashing(category)))
    vocabularies = {"string": MOVIES, "int64": SHOPS}
    batches = [
        [normal(n, 13), *(draw(vocabularies[kind], n, 1) for kind in kinds)] for n in BATCHES
    ]
    record_layers(folder, keras, [numbers, *categories], score(layers, features), batches)


def wide_and_deep(folder, keras):
    layers = keras.layers
    age = keras.Input((1,), name="age")
    genre, user = (keras.Input((1,), dtype="string", name=name) for name in ("genre", "user"))
    hour = keras.Input((1,), dtype="int64", name="hour")
    tags = keras.Input((6,), dtype="string", name="tags")
    band = layers.Discretization([-1.0, -0.3, 0.0, 0.4, 1.2])(age)
    wide = [
        layers.CategoryEncoding(6, "one_hot")(band),
        layers.StringLookup(vocabulary=GENRES, output_mode="one_hot")(genre),
        layers.IntegerLookup(vocabulary=list(range(20)), output_mode="one_hot")(hour),
        layers.StringLookup(vocabulary=GENRES, mask_token="", output_mode="multi_hot")(tags),
        layers.HashedCrossing(200, output_mode="one_hot")((genre, hour)),
    ]
    deep = [
        layers.Normalization(mean=0.2, variance=2.0)(age),
        embed(layers, layers.StringLookup(vocabulary=USERS), user),
        layers.Embedding(5000, 16)(layers.HashedCrossing(5000)((user, genre))),
        layers.Embedding(100, 8)(layers.HashedCrossing(100)((band, hour))),
    ]
    output = layers.Dense(1)(layers.Concatenate()(wide)) + score(layers, deep)
    batches = [
        [
            normal(n, 1),
            draw(GENRES, n, 1),
            draw(USERS, n, 1),
            integers(24, n, 1).astype("i8"),
            draw(GENRES, n, 6, padding=""),
        ]
        for n in BATCHES
    ]
    record_layers(folder, keras, [age, genre, user, hour, tags], output, batches)


def feature_space(folder, keras):
    space = keras.utils.FeatureSpace
    features = {
        "age": space.float_discretized(num_bins=10),
        "price": space.float_normalized(),
        "genre": space.string_categorical(),
        "user": space.string_hashed(num_bins=64),
        "hour": space.integer_categorical(),
        "shop": space.integer_hashed(num_bins=32),
    }

    def rows(n):
        values = [normal(n), normal(n), draw(GENRES, n), draw(USERS, n)]
        return dict(zip(features, [*values, integers(24, n), integers(10**6, n)]))

    encoder = space(features, crosses=[("age", "hour"), ("genre", "user")], crossing_dim=32)
    encoder.adapt(tf.data.Dataset.from_tensor_slices(rows(200)).batch(50))
    inputs = encoder.get_inputs()
    output = score(keras.layers, [encoder.get_encoded_features()])
    inputs = [inputs[name] for name in features]
    batches = [[column[:, None] for column in rows(n).values()] for n in BATCHES]
    for batch in batches:
        batch[-2:] = [x.astype(tf.as_dtype(inputs[-1].dtype).name) for x in batch[-2:]]
    record_layers(folder, keras, inputs, output, batches)


def masked_history(folder, keras):
    layers = keras.layers
    history = keras.Input((None,), dtype="string", name="history")
    movie = keras.Input((), dtype="string", name="movie")
    movies = layers.StringLookup(vocabulary=MOVIES, mask_token="")
    table = layers.Embedding(movies.vocabulary_size(), 32, mask_zero=True)
    seen = layers.GlobalAveragePooling1D()(table(movies(history)))
    batches = [[draw(MOVIES, n, 20), draw(MOVIES, n)] for n in BATCHES]
    for batch in batches:
        batch[0][::2, 7:] = ""
    output = score(layers, [seen, table(movies(movie))])
    record_layers(folder, keras, [history, movie], output, batches)


def pooled_bags(folder, keras):
    class Bag(keras.layers.Layer):
        def __init__(self, pool):
            super().__init__()
            self.pool = pool
            self.table = self.add_weight(name="table", shape=(20000, 32))

        def call(self, ids):
            return self.pool(tf.convert_to_tensor(self.table), tf.sparse.from_dense(ids))

        def compute_output_shape(self, shape):
            return shape[0], 32

    def weighted(table, ids):
        weights = ids.with_values(tf.cast(ids.values % 5 - 1, tf.float32))
        return tf.nn.safe_embedding_lookup_sparse(table, ids, weights, combiner="mean")

    pools = [
        lambda table, ids: tf.nn.embedding_lookup_sparse(table, ids, None, combiner="sum"),
        lambda table, ids: tf.nn.safe_embedding_lookup_sparse(table, ids, combiner="mean"),
        lambda table, ids: tf.nn.safe_embedding_lookup_sparse(table, ids, None, "sqrtn", 3),
        weighted,
    ]
    inputs = [keras.Input((30,), dtype="int64", name=f"ids{i}") for i in range(len(pools))]

    def bags(n, has_empty_rows):
        ids = random.integers(1, 20000, (n, 30))
        return ids * (np.arange(30) < random.integers(0 if has_empty_rows else 1, 31, (n, 1)))

    output = score(keras.layers, [Bag(pool)(ids) for pool, ids in zip(pools, inputs)])
    batches = [[bags(n, i > 0) for i in range(len(pools))] for n in BATCHES]
    record_layers(folder, keras, inputs, output, batches)


def encodings(folder, keras):
    """The layers' other options, each as an output."""
    layers = keras.layers
    words = keras.Input((4,), dtype="string", name="words")
    ids = keras.Input((4,), dtype="int64", name="ids")
    small = keras.Input((4,), dtype="int32", name="small")
    x = keras.Input((4,), name="x")
    shops = write_vocabulary(folder / "shops.txt", SHOPS[:30])
    genres = write_vocabulary(folder / "genres.txt", GENRES)
    weights = [0.1 * i + 1 for i in range(20)]
    outputs = [
        layers.StringLookup(vocabulary=GENRES, output_mode="count", num_oov_indices=2)(words),
        layers.StringLookup(vocabulary=GENRES, output_mode="tf_idf", idf_weights=weights)(words),
        layers.StringLookup(vocabulary=GENRES, invert=True)(small),
        layers.StringLookup(vocabulary=genres, invert=True, mask_token="")(small),
        layers.IntegerLookup(vocabulary=shops, num_oov_indices=4)(ids),
        layers.IntegerLookup(vocabulary=SHOPS[:30], invert=True)(small),
        layers.IntegerLookup(vocabulary=list(range(25)), num_oov_indices=0)(small),
        layers.IntegerLookup(vocabulary=SHOPS[:30], output_mode="multi_hot")(ids),
        layers.Hashing(1000, mask_value="")(words),
        layers.Hashing(1000, mask_value=0, salt=7)(ids),
        layers.Hashing(2**31 - 1)(small),
        layers.Hashing(16, output_mode="multi_hot")(words),
        layers.Hashing(16, output_mode="count")(ids),
        layers.CategoryEncoding(25, "multi_hot")(small),
        layers.CategoryEncoding(25, "count")(small),
        layers.Discretization([-1.0, 0.0, 1.0], output_mode="multi_hot")(x),
    ]
    if keras.__name__ == "tf_keras":  # Keras 3 cannot build this for a batch of open size.
        counts = layers.StringLookup(vocabulary=GENRES, output_mode="count", sparse=True)(words)
        outputs.append(layers.Dense(3)(counts))
    batches = [
        [
            draw(GENRES, n, 4, padding=""),
            draw(SHOPS[:30], n, 4, padding=0),
            integers(25, n, 4),
            normal(n, 4),
        ]
        for n in BATCHES
    ]
    record_layers(folder, keras, [words, ids, small, x], outputs, batches)


MODELS = [
    two_towers,
    hashed_features,
    wide_and_deep,
    feature_space,
    masked_history,
    pooled_bags,
    encodings,
]
