"""How much is read into memory. NetCDF, Zarr and NPY files stay on disk, at any size."""

import math
from collections.abc import Sequence

from eddycast.errors import EddycastError

MOST_VALUES = 100_000_000
MOST_TABLE_BYTES = 2 * 2**30
MOST_ARCHIVE_BYTES = 4 * 2**30
MOST_VARIABLES = 4096
MOST_FILES = 20_000


def require_room(
    name: str, shape: Sequence[int], remedy: str, most: int = MOST_VALUES, what: str = "values"
) -> None:
    if math.prod(map(int, shape)) > most:
        raise EddycastError(
            f"{name} spans {' x '.join(f'{size:,}' for size in shape)} {what}, and the most is "
            f"{most:,}; {remedy}"
        )
