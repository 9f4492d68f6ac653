"""The functions that bench.jax_race times: the formulas, and some that only JAX has."""

from collections.abc import Callable
from functools import partial

import jax  # type: ignore[import-not-found]
import jax.numpy as jnp  # type: ignore[import-not-found]
from jax import Array

from bench.formulas import FORMULAS


def causal_attention(q: Array, k: Array, v: Array) -> Array:
    return jax.nn.dot_product_attention(q, k, v, is_causal=True)


def lstm_scan(xs: Array, w: Array, u: Array) -> Array:
    def step(state: tuple[Array, Array], x: Array) -> tuple[tuple[Array, Array], Array]:
        hidden, cell = state
        i, f, g, o = jnp.split((x @ w + hidden @ u) / 10, 4, axis=-1)
        cell = jax.nn.sigmoid(f) * cell + jax.nn.sigmoid(i) * jnp.tanh(g)
        hidden = jax.nn.sigmoid(o) * jnp.tanh(cell)
        return (hidden, cell), hidden

    zeros = jnp.zeros((xs.shape[1], u.shape[0]))
    return jax.lax.scan(step, (zeros, zeros), xs)[1]


def training_step(x: Array, *weights: Array) -> list[Array]:
    def loss(layers: tuple[Array, ...]) -> Array:
        y = x
        for w in layers:
            y = jnp.tanh(y @ w / len(w) ** 0.5)
        return -jax.nn.log_softmax(y)[:, 0].mean()

    return [w - gradient for w, gradient in zip(weights, jax.grad(loss)(weights), strict=True)]


def random_normal(mean: Array) -> Array:
    key = jax.random.key(mean[0, 0].astype(int))
    return mean + jax.random.normal(key, mean.shape)


FUNCTIONS: dict[str, tuple[Callable[..., object], list[tuple[int, ...]]]] = {
    **{name: (partial(function, jnp), shapes) for name, (function, shapes) in FORMULAS.items()},
    "causal_attention": (causal_attention, [(1, 512, 8, 64)] * 3),
    "lstm_scan": (lstm_scan, [(200, 4, 64), (64, 512), (128, 512)]),
    "training_step": (training_step, [(128, 784), (784, 512), (512, 512), (512, 10)]),
    "random_normal": (random_normal, [(1000, 1000)]),
}
