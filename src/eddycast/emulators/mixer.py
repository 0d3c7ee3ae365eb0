"""The network inside `local`: residual blocks that mix each patch with its neighbours.

Arrays are (patch, start, member, feature). The member axis has length 1 until noise enters, so
the members of one start share the work before that.
"""

from typing import Self

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from eddycast.emulators.geometry import Geometry
from eddycast.emulators.layers import dense, filled, random_matrix, repeated

CODE = 8
"""The length of the vector that stands for the physical parameters."""


def _hard_swish(values: Array) -> Array:
    """Like SiLU, whose exponential would take a twelfth of a step."""
    return values * jnp.clip(0.25 * values + 0.5, 0, 1)


class Block(eqx.Module):
    mix: Float[Array, "stencil*width #2*width"]
    pooled: Float[Array, "width width"]
    gain: Float[Array, "code width"]
    shift: Float[Array, "code width"]
    out: Float[Array, "width width"]

    @classmethod
    def blank(cls, width: int, dimensions: int, gated: bool, random: np.random.Generator) -> Self:
        inner = 2 * width if gated else width
        return cls(
            mix=random_matrix(random, (2 * dimensions + 1) * width, inner),
            pooled=random_matrix(random, width, inner, gain=0.3),
            gain=filled(0, CODE, inner),
            shift=filled(0, CODE, inner),
            out=random_matrix(random, width, width, gain=0.5),
        )

    def __call__(self, hidden: Array, stencil: Array, code: Array, noise: Array | float) -> Array:
        shift = dense(hidden.mean(axis=0), self.pooled) + dense(code, self.shift)
        gain = 1 + dense(code, self.gain)
        mixed = dense(stencil, self.mix) * repeated(gain, len(hidden)) + repeated(
            shift, len(hidden)
        )
        if mixed.shape[-1] == hidden.shape[-1]:
            return hidden + dense(_hard_swish(mixed + noise), self.out)
        # Advection is a product, which a gate forms exactly. Unclipped, it would run away.
        first, second = jnp.split(mixed, 2, axis=-1)
        return hidden + dense((first + noise) * jnp.clip(second, -1, 1), self.out)


class Mixer(eqx.Module):
    embed: Float[Array, "feature width"]
    place: Float[Array, "place width"]
    """Tells the patches apart. Along a ring they share one row."""
    blocks: tuple[Block, ...]
    noise: Float[Array, "noise width"]
    head: Float[Array, "width output"]

    def __call__(
        self,
        patches: Float[Array, "patch start 1 feature"],
        code: Float[Array, "start 1 code"],
        noise: Float[Array, "patch start member noise"],
        geometry: Geometry,
        noisy_blocks: int,
    ) -> Float[Array, "patch start member output"]:
        place = self.place
        if len(place) > 1:
            place = jnp.repeat(place, len(patches) // len(place), axis=0)
        hidden, axes = dense(patches, self.embed) + place[:, None, None], range(len(geometry.sides))
        first_noisy = max(len(self.blocks) - noisy_blocks, 0)
        for index, block in enumerate(self.blocks):
            # The last block looks next door again, to join what the patches write.
            distance = 1 if index == len(self.blocks) - 1 else 2 ** (index % 3)
            before = [geometry.neighbours(hidden, axis, distance) for axis in axes]
            after = [geometry.neighbours(hidden, axis, -distance) for axis in axes]
            stencil = jnp.concatenate([*before, hidden, *after], axis=-1)
            kick = dense(noise, self.noise) if index == first_noisy else 0.0
            hidden = block(hidden, stencil, code, kick)
        return dense(hidden, self.head)
