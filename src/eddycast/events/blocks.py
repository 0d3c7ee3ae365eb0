"""How an ensemble is cut into the pieces that are run, saved and shared out."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np

from eddycast.data.shards import Shard
from eddycast.dynamics.ensemble import Ensemble

_MOST_TILES, _FEWEST_BLOCKS = 32, 16


class Blocks(NamedTuple):
    """They are the same on any number of cores or shards."""

    members: int
    tile: int
    """The members that advance together."""
    size: int

    @classmethod
    def of(cls, ensemble: Ensemble) -> Self:
        tiling = ensemble.dynamics.tiling
        tile = min(tiling.members, ensemble.size)
        tiles = np.clip(ensemble.size // (tile * _FEWEST_BLOCKS), 1, min(_MOST_TILES, tiling.steps))
        return cls(ensemble.size, tile, tile * int(tiles))

    @property
    def total(self) -> int:
        return -(-self.members // self.size)

    def share(self, shard: Shard) -> range:
        """The members of whole blocks, unless there are more shards than blocks."""
        if shard.total > self.total:
            return shard.of(self.members)
        own = shard.of(self.total)
        return range(own.start * self.size, min(own.stop * self.size, self.members))

    def holding(self, members: range) -> dict[str, range]:
        """The blocks with these members, by a name that no other cut of the ensemble shares."""
        firsts = range(members.start - members.start % self.size, members.stop, self.size)
        blocks = [range(first, min(first + self.size, self.members)) for first in firsts]
        return {f"{block.start}-{block.stop}": block for block in blocks}

    def rows_of(self, members: range, results: Iterable[np.ndarray]) -> np.ndarray:
        """From the results of the blocks `holding` them."""
        return np.concatenate(list(results))[members.start % self.size :][: len(members)]
