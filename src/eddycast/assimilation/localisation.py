"""Which observations each site of a grid heeds, and how much."""

import math
from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import scipy
from jaxtyping import Array, Float, Int

from eddycast.data.layout import Axis
from eddycast.errors import EddycastError

_HALF_WIDTH = 1.82  # radii; the taper is then close to a Gaussian whose deviation is the radius
_TILE = 64
_MOST_PAIRS = 200_000_000


class Localisation(eqx.Module):
    """A sparse matrix of weights, as dense tiles of sites by the sites within their reach."""

    neighbours: Int[Array | np.ndarray, "tile window"]
    taper: Float[Array | np.ndarray, "tile tile_site window"]
    sites: int = eqx.field(static=True)

    @classmethod
    def build(cls, grid: Sequence[Axis], radius: float) -> "Localisation":
        """Gaspari and Cohn's taper. Distances are counted in grid points."""
        shape = [len(axis.values) for axis in grid] or [1]
        sites, reach = math.prod(shape), 2 * _HALF_WIDTH * radius
        if sites * math.prod(min(size, 2 * reach + 1) for size in shape) > _MOST_PAIRS:
            raise EddycastError(f"a radius of {radius:g} is too wide for {sites:,} sites; lower it")
        points = np.indices(shape).reshape(len(shape), -1).T
        tree = scipy.spatial.KDTree(
            points, boxsize=[len(a.values) * bool(a.period) for a in grid] or None
        )
        pairs = tree.sparse_distance_matrix(tree, reach, output_type="coo_matrix")
        pairs.data = _gaspari_cohn(2 * pairs.data / reach)
        rows = pairs.tocsr()
        size = math.ceil(sites / math.ceil(sites / _TILE))
        tiles = [rows[first : first + size] for first in range(0, sites, size)]
        windows = [np.unique(tile.indices) for tile in tiles]
        neighbours = np.zeros((len(tiles), max(map(len, windows))), np.int32)
        taper = np.zeros((len(tiles), size, neighbours.shape[1]))
        for index, (tile, window) in enumerate(zip(tiles, windows, strict=True)):
            neighbours[index, : len(window)] = window
            taper[index, : tile.shape[0], : len(window)] = tile[:, window].toarray()
        return cls(neighbours, taper, sites)

    def map(
        self,
        function: Callable[..., Array],
        terms: Float[Array, "slot *term"],
        places: Int[Array, " slot"],
        *by_site: Array,
    ) -> Array:
        """Sum the terms around each site, and call `function(sums, *by_site)` tile by tile."""
        binned = jax.ops.segment_sum(terms, places % self.sites, self.sites)
        tiles, size, _ = self.taper.shape

        def tiled(array: Array) -> Array:
            padding = [(0, tiles * size - self.sites)] + [(0, 0)] * (array.ndim - 1)
            return jnp.pad(array, padding).reshape(tiles, size, *array.shape[1:])

        def on_tile(tile: tuple[Array, ...]) -> Array:
            neighbours, taper, *arguments = tile
            return function(jnp.tensordot(taper, binned[neighbours], 1), *arguments)

        results = jax.lax.map(on_tile, (self.neighbours, self.taper, *map(tiled, by_site)))
        return results.reshape(-1, *results.shape[2:])[: self.sites]


def suitable_radius(dimensions: int, members: int, observations_per_site: float) -> float:
    """The radius that takes in about one observation for every two members."""
    volume = members / 2 / observations_per_site
    return max(1.0, round(volume ** (1 / max(dimensions, 1)) / math.sqrt(2 * math.pi), 1))


def _gaspari_cohn(z: np.ndarray) -> np.ndarray:
    inner = np.polyval([-1 / 4, 1 / 2, 5 / 8, -5 / 3, 0, 1], z)
    outer = np.polyval([1 / 12, -1 / 2, 5 / 8, 5 / 3, -5, 4], z) - 2 / (3 * np.maximum(z, 1))
    return np.maximum(np.where(z <= 1, inner, outer), 0)
