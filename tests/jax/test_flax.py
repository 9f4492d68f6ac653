"""A transformer from Flax's own layers matches JAX, in inference and in training."""

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn

import kiln.jax

VOCABULARY = 50


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.Embed(VOCABULARY, 32)(tokens)
        mask = nn.make_causal_mask(tokens)
        for _ in range(2):
            x += nn.MultiHeadDotProductAttention(num_heads=2)(nn.LayerNorm()(x), mask=mask)
            x += nn.Dense(32)(nn.gelu(nn.Dense(64)(nn.LayerNorm()(x))))
        return nn.Dense(VOCABULARY)(x)


def make_transformer():
    model = Transformer()
    return model, jax.jit(model.init)(jax.random.key(0), random_tokens(1, 4))


def random_tokens(batch, length):
    return jnp.asarray(np.random.default_rng(length).integers(VOCABULARY, size=(batch, length)))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_one_program_serves_every_length():
    model, parameters = make_transformer()
    apply = kiln.jax.jit(model.apply, polymorphic_shapes=[None, "batch, length"])
    for tokens in random_tokens(1, 5), random_tokens(3, 70):
        assert_close(apply(parameters, tokens), jax.jit(model.apply)(parameters, tokens))
    assert len(apply.sessions()) == 1


def test_gradients():
    model, parameters = make_transformer()

    def loss(parameters, tokens):
        scores = jax.nn.log_softmax(model.apply(parameters, tokens[:, :-1]))
        return -jnp.take_along_axis(scores, tokens[:, 1:, None], -1).mean()

    step, arguments = jax.value_and_grad(loss), (parameters, random_tokens(2, 17))
    jax.tree.map(assert_close, kiln.jax.jit(step)(*arguments), jax.jit(step)(*arguments))
