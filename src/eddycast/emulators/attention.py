"""One block of the Stochastic Transformer. Tokens are (position, start, member, feature)."""

import math
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.emulators.layers import dense, filled, random_matrix, spread_over

_EXPANSION = 4


class Affine(eqx.Module):
    matrix: Float[Array, "input output"]
    bias: Float[Array, " output"]

    @classmethod
    def blank(cls, inputs: int, outputs: int, random: np.random.Generator, gain: float = 1) -> Self:
        return cls(random_matrix(random, inputs, outputs, gain=gain), filled(0, outputs))

    def __call__(self, inputs: Array) -> Array:
        return dense(inputs, self.matrix) + spread_over(self.bias, inputs)


class Norm(eqx.Module):
    gain: Float[Array, " width"]
    bias: Float[Array, " width"]

    @classmethod
    def blank(cls, width: int) -> Self:
        return cls(filled(1, width), filled(0, width))

    def __call__(self, tokens: Array) -> Array:
        standard = jax.nn.standardize(tokens, epsilon=1e-5)
        return standard * spread_over(self.gain, tokens) + spread_over(self.bias, tokens)


class AttentionBlock(eqx.Module):
    attention_norm: Norm
    query: Float[Array, "width width"]
    key: Float[Array, "width width"]
    value: Float[Array, "width width"]
    perceptron_norm: Norm
    expand: Affine
    contract: Affine

    @classmethod
    def blank(cls, width: int, random: np.random.Generator) -> Self:
        return cls(
            attention_norm=Norm.blank(width),
            query=random_matrix(random, width, width, gain=0.5),
            key=random_matrix(random, width, width, gain=0.5),
            value=random_matrix(random, width, width, gain=0.5),
            perceptron_norm=Norm.blank(width),
            expand=Affine.blank(width, _EXPANSION * width, random),
            contract=Affine.blank(_EXPANSION * width, width, random, gain=0.5),
        )

    def __call__(
        self,
        tokens: Array,
        physics: Float[Array, "2 start 1 width"],
        noise: Float[Array, "2 start member width"] | None,
        heads: int,
        last_only: bool,
    ) -> Array:
        """`physics` is what the parameters add to each key and value; `noise` is one more pair."""
        normed = self.attention_norm(tokens)
        first = len(tokens) - 1 if last_only else 0
        keys = dense(normed, self.key) + physics[:1]
        values = dense(normed, self.value) + physics[1:]
        pairs = list(zip(keys, values, strict=True))
        always = [] if noise is None else [(noise[0], noise[1])]
        # The causal mask: a position sees the noise, the positions before it, and itself.
        attended = [
            _attend(query, always + pairs[: position + 1], heads)
            for position, query in enumerate(dense(normed[first:], self.query), first)
        ]
        tokens = tokens[first:] + jnp.stack(attended)
        return tokens + self.contract(jax.nn.gelu(self.expand(self.perceptron_norm(tokens))))


def _attend(query: Array, pairs: list[tuple[Array, Array]], heads: int) -> Array:
    """Softmax attention over a handful of tokens, written out so that it fuses into few loops."""
    if len(pairs) == 1:
        return pairs[0][1]

    def by_head(array: Array) -> Array:
        return array.reshape(*array.shape[:-1], heads, -1)

    scale = 1 / math.sqrt(query.shape[-1] // heads)
    scores = [scale * by_head(query * key).sum(axis=-1, keepdims=True) for key, _ in pairs]
    shares = jax.nn.softmax(jnp.stack(jnp.broadcast_arrays(*scores)), axis=0)
    first, *rest = (share * by_head(value) for share, (_, value) in zip(shares, pairs, strict=True))
    total = sum(rest, first)
    return total.reshape(*total.shape[:-2], -1)
