"""Keras layers and applications. Each takes the Keras to use, version 2 or 3."""

import numpy as np
import tensorflow as tf
from recording import integers, normal, random, record_graph, record_saved_model
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

APPLICATIONS = [
    "ConvNeXtTiny",
    "DenseNet121",
    "EfficientNetB0",
    "EfficientNetV2B0",
    "InceptionV3",
    "MobileNetV3Small",
    "NASNetMobile",
    "ResNet50V2",
    "Xception",
]


def record(folder, keras, model, batches):
    if keras.__name__ == "keras":
        model.export(str(folder / "model"), verbose=False)
    else:
        model.save(str(folder / "model"))
    names = [tensor.name for tensor in model.inputs]
    record_saved_model(folder, [dict(zip(names, batch)) for batch in batches])


def record_frozen(folder, model, batches):
    """Freezing lowers loops and branches to the frames and Switches of TensorFlow 1."""
    specs = [tf.TensorSpec(x.shape, x.dtype, x.name) for x in model.inputs]
    traced = tf.function(lambda *inputs: model(list(inputs), training=False))
    frozen = convert_variables_to_constants_v2(traced.get_concrete_function(*specs))
    feeds = [{x.name: array for x, array in zip(specs, batch)} for batch in batches]
    record_graph(folder, frozen.graph, [y.op.name for y in frozen.outputs], feeds)


def record_layers(folder, keras, inputs, outputs, batches):
    """Biases and scales start as zeros and ones, which would hide mistakes."""
    model = keras.Model(inputs, outputs)
    for weight in model.trainable_weights:
        weight.assign(np.asarray(weight) + 0.1 * random.standard_normal(tuple(weight.shape)))
    record(folder, keras, model, batches)


def application(name):
    def export(folder, keras):
        model = getattr(keras.applications, name)(
            weights=None, input_shape=(96, 96, 3), include_top=False, pooling="avg"
        )
        for layer in model.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.momentum = 0.0
        model(normal(8, 96, 96, 3), training=True)  # Sets the running statistics.
        record(folder, keras, model, [[normal(1, 96, 96, 3)], [normal(2, 96, 96, 3)]])

    export.__name__ = name
    return export


def convolutions(folder, keras):
    layers = keras.layers
    x = keras.Input((None, None, 4), name="x")
    choices = [
        layers.Conv2D(6, 3, strides=2, padding="same", activation="relu"),
        layers.Conv2D(6, (3, 2), dilation_rate=2, padding="same"),
        layers.Conv2D(6, 3, groups=2),
        layers.DepthwiseConv2D(3, depth_multiplier=2, strides=2),
        layers.DepthwiseConv2D(3, dilation_rate=2, padding="same"),
        layers.SeparableConv2D(5, 3, padding="same"),
        layers.Conv2DTranspose(3, 3, strides=2, padding="same"),
        layers.Conv2DTranspose(3, (2, 4), strides=3),
        layers.MaxPooling2D(3, 2, "same"),
        layers.AveragePooling2D(3, 2, "same"),
        layers.GlobalMaxPooling2D(),
        layers.ZeroPadding2D(((1, 0), (2, 3))),
        layers.Cropping2D(((1, 0), (2, 1))),
        layers.UpSampling2D(2),
        keras.Sequential([layers.Resizing(7, 5), layers.UpSampling2D(3, interpolation="bilinear")]),
        layers.Resizing(20, 17, interpolation="bicubic"),
        layers.Resizing(6, 21, interpolation="nearest"),
        layers.CenterCrop(6, 6),
        layers.Rescaling(0.5, 1),
    ]
    batches = [[normal(1, 9, 12, 4)], [normal(2, 14, 11, 4)]]
    record_layers(folder, keras, x, [layer(x) for layer in choices], batches)


def other_dimensions(folder, keras):
    layers = keras.layers
    line = keras.Input((None, 3), name="line")
    cube = keras.Input((5, 6, 4, 2), name="cube")
    outputs = [
        layers.Conv1D(4, 3, padding="causal", dilation_rate=2)(line),
        layers.Conv1DTranspose(2, 3, strides=2)(line),
        layers.SeparableConv1D(4, 3)(line),
        layers.MaxPooling1D()(line),
        layers.AveragePooling1D(3, 2, "same")(line),
        layers.UpSampling1D(3)(line),
        layers.Conv3D(3, 2, padding="same")(cube),
        layers.Conv3DTranspose(3, 2, strides=2)(cube),
        layers.MaxPooling3D()(cube),
        layers.AveragePooling3D(2, padding="same")(cube),
        layers.UpSampling3D()(cube),
        layers.BatchNormalization()(cube),
        layers.ConvLSTM2D(3, 2, padding="same")(cube),
        layers.TimeDistributed(layers.Conv2D(2, 2))(cube),
    ]
    batches = [[normal(n, steps, 3), normal(n, 5, 6, 4, 2)] for n, steps in [(1, 8), (3, 13)]]
    record_layers(folder, keras, [line, cube], outputs, batches)


def core_layers(folder, keras):
    layers = keras.layers
    x = keras.Input((6, 8), name="x")
    y = layers.Dense(8)(x)
    flat = layers.Flatten()(y)
    names = "elu selu softplus softsign swish gelu hard_sigmoid mish exponential log_softmax"
    merges = [layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Maximum]
    choices = [
        *(layers.Activation(name) for name in names.split()),
        layers.PReLU(),
        layers.LeakyReLU(),
        layers.ReLU(1.0, 0.1, 0.3),
        layers.Softmax(axis=1),
        layers.LayerNormalization(),
        layers.LayerNormalization(axis=[1, 2], epsilon=1e-6),
        layers.GroupNormalization(2),
        layers.UnitNormalization(),
        layers.Normalization(mean=0.5, variance=2.0),
        layers.Dropout(0.5),
        layers.Permute((2, 1)),
        layers.Reshape((-1, 4)),
        layers.EinsumDense("abc,cde->abde", (6, 2, 3), bias_axes="de"),
    ]
    outputs = [layer(y) for layer in choices] + [merge()([x, y]) for merge in merges]
    outputs += [layers.Dot(2, normalize=True)([x, y]), layers.RepeatVector(2)(flat)]
    outputs += [layers.Concatenate(1)([x, y])]
    record_layers(folder, keras, x, outputs, [[normal(1, 6, 8)], [normal(3, 6, 8)]])


def padded_ids(count, steps):
    lengths = random.integers(1, steps + 1, (count, 1))
    return (1 + integers(49, count, steps)) * (np.arange(steps) < lengths)


def recurrent(folder, keras):
    layers = keras.layers
    x = keras.Input((None, 5), name="x")
    outputs = [
        layers.SimpleRNN(4, return_sequences=True)(x),
        layers.GRU(4)(x),
        layers.GRU(4, reset_after=False, go_backwards=True, return_sequences=True)(x),
        layers.Bidirectional(layers.LSTM(3, return_sequences=True))(x),
        layers.RNN([layers.LSTMCell(3), layers.GRUCell(4)])(x),
        *layers.LSTM(6, return_state=True)(x),
    ]
    record_layers(folder, keras, x, outputs, [[normal(1, 7, 5)], [normal(3, 2, 5)]])


def masked_recurrent(folder, keras):
    layers = keras.layers
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(50, 6, mask_zero=True)(ids)
    both = layers.Bidirectional(layers.LSTM(4, return_sequences=True))(x)
    outputs = [both, layers.GRU(3)(both), layers.GlobalAveragePooling1D()(x)]
    record_layers(folder, keras, ids, outputs, [[padded_ids(1, 5)], [padded_ids(4, 9)]])


def stateful_recurrent(folder, keras):
    x = keras.Input((None, 3), batch_size=2, name="x")
    y = keras.layers.LSTM(4, stateful=True)(x)
    record_layers(folder, keras, x, y, [[normal(2, steps, 3)] for steps in (3, 1, 5)])


def encoder_decoder(folder, keras):
    layers = keras.layers
    source = keras.Input((None, 4), name="source")
    target = keras.Input((None, 3), name="target")
    memory, *state = layers.LSTM(5, return_sequences=True, return_state=True)(source)
    decoded = layers.LSTM(5, return_sequences=True)(target, initial_state=state)
    outputs = [
        layers.Attention()([decoded, memory]),
        layers.AdditiveAttention()([decoded, memory]),
        layers.MultiHeadAttention(2, 3)(decoded, memory),
    ]
    batches = [[normal(1, 6, 4), normal(1, 2, 3)], [normal(3, 4, 4), normal(3, 7, 3)]]
    record_layers(folder, keras, [source, target], outputs, batches)


def transformer(folder, keras):
    layers = keras.layers
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(50, 16, mask_zero=True)(ids)
    for _ in range(2):
        attended = layers.MultiHeadAttention(4, 4)(x, x, use_causal_mask=True)
        x = layers.LayerNormalization()(layers.Add()([x, attended]))
        mixed = layers.Dense(16)(layers.Dense(32, "gelu")(x))
        x = layers.LayerNormalization()(layers.Add()([x, mixed]))
    y = layers.Dense(50, "softmax")(x)
    record_layers(folder, keras, ids, y, [[padded_ids(1, 5)], [padded_ids(3, 11)]])


def preprocessing(folder, keras):
    layers = keras.layers
    ids = keras.Input((3,), dtype="int32", name="ids")
    x = keras.Input((2,), name="x")
    outputs = [
        layers.CategoryEncoding(7, "multi_hot")(ids),
        layers.CategoryEncoding(7, "count")(ids),
        layers.Discretization([-1.0, 0.0, 0.5])(x),
    ]
    batches = [[integers(7, n, 3), normal(n, 2)] for n in (1, 4)]
    record_layers(folder, keras, [ids, x], outputs, batches)


def frozen(folder, keras):
    layers = keras.layers
    ids = keras.Input((None,), dtype="int32", name="ids")
    x = layers.Embedding(50, 6, mask_zero=True)(ids)
    y = layers.Dense(2)(
        layers.Bidirectional(layers.LSTM(4))(layers.GRU(5, return_sequences=True)(x))
    )
    record_frozen(folder, keras.Model(ids, y), [[padded_ids(1, 5)], [padded_ids(4, 9)]])


def vision_transformer(folder, keras):
    class Patches(keras.layers.Layer):
        def build(self, shape):
            self.token = self.add_weight(name="token", shape=(1, 1, 48))

        def call(self, images):
            count = tf.shape(images)[0]
            patches = tf.image.extract_patches(images, [1, 4, 4, 1], [1, 4, 4, 1], [1] * 4, "VALID")
            return tf.concat(
                [tf.tile(self.token, [count, 1, 1]), tf.reshape(patches, [count, -1, 48])], 1
            )

    layers = keras.layers
    images = keras.Input((None, None, 3), name="images")
    x = layers.Dense(16)(Patches()(layers.Resizing(12, 12)(images)))
    x = x + layers.MultiHeadAttention(2, 8, dropout=0.1)(x, layers.LayerNormalization()(x))
    y = layers.Dense(3)(x[:, 0])
    record_layers(folder, keras, images, y, [[normal(1, 20, 9, 3)], [normal(3, 12, 12, 3)]])


MODELS = [
    convolutions,
    other_dimensions,
    core_layers,
    recurrent,
    masked_recurrent,
    stateful_recurrent,
    encoder_decoder,
    transformer,
    preprocessing,
    frozen,
    vision_transformer,
    *map(application, APPLICATIONS),
]
