"""The network inside `local`: residual blocks that mix each patch with its neighbours."""

from typing import Self

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float

from eddycast.emulators.geometry import Line, Ring
from eddycast.emulators.network import filled, random_matrix

CODE = 8
"""The length of the vector that stands for the physical parameters."""


class Block(eqx.Module):
    mix: Float[Array, "3*width width"]
    pooled: Float[Array, "width width"]
    gain: Float[Array, "code width"]
    shift: Float[Array, "code width"]
    out: Float[Array, "width width"]

    @classmethod
    def blank(cls, width: int, random: np.random.Generator) -> Self:
        return cls(
            mix=random_matrix(random, 3 * width, width),
            pooled=random_matrix(random, width, width, gain=0.3),
            gain=filled(0, CODE, width),
            shift=filled(0, CODE, width),
            out=random_matrix(random, width, width, gain=0.5),
        )

    def __call__(self, hidden: Array, stencil: Array, code: Array, noise: Array | None) -> Array:
        shift = hidden.mean(axis=0) @ self.pooled + code @ self.shift
        mixed = stencil @ self.mix * (1 + code @ self.gain)[None] + shift[None]
        return hidden + jax.nn.silu(mixed if noise is None else mixed + noise) @ self.out


class Mixer(eqx.Module):
    embed: Float[Array, "feature width"]
    blocks: tuple[Block, ...]
    noise: Float[Array, "noise width"]
    head: Float[Array, "width output"]

    @classmethod
    def blank(
        cls,
        inputs: int,
        outputs: int,
        width: int,
        depth: int,
        noise: int,
        random: np.random.Generator,
    ) -> Self:
        return cls(
            embed=random_matrix(random, inputs, width, gain=0.7),
            blocks=tuple(Block.blank(width, random) for _ in range(depth)),
            noise=random_matrix(random, noise, width),
            head=random_matrix(random, width, outputs, gain=0.2),
        )

    def __call__(
        self,
        patches: Float[Array, "patch feature"],
        place: Float[Array, "#patch width"],
        code: Float[Array, " code"],
        noise: Float[Array, "patch noise"],
        geometry: Ring | Line,
        noisy_blocks: int,
    ) -> Float[Array, "patch output"]:
        hidden = patches @ self.embed + place
        first_noisy = max(len(self.blocks) - noisy_blocks, 0)
        for index, block in enumerate(self.blocks):
            # The last block looks next door again, to join what the patches write.
            distance = 1 if index == len(self.blocks) - 1 else 2 ** (index % 3)
            stencil = geometry.stencil(hidden, distance)
            hidden = block(
                hidden, stencil, code, noise @ self.noise if index == first_noisy else None
            )
        return hidden @ self.head
