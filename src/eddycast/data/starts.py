"""Pick from a file the members and the snapshot from which a run goes on."""

import warnings
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from eddycast.data.clock import is_dated, shown
from eddycast.data.fingerprint import fingerprint
from eddycast.data.labels import Labelled
from eddycast.data.times import rows_within
from eddycast.data.trajectories import usable
from eddycast.errors import EddycastError, EddycastWarning, require_count


@dataclass(frozen=True)
class Start:
    file: Labelled
    members: range
    index: int

    @classmethod
    def choose(cls, file: Labelled, member: int | None, at: int | str | None) -> "Start":
        """All members and the last snapshot, unless told. Negative numbers count from the end.

        `at` may be a date, which means the last snapshot on it.
        """
        members, indices = chosen_members(file.name, file.members, member), range(len(file.times))
        if isinstance(at, str):
            at = _index(file, at)
        if at is not None:
            require_count(f"the snapshot of {file.name}", at, -len(indices), indices[-1])
        return cls(file, members, indices[-1 if at is None else at])

    @property
    def rows(self) -> slice:
        return slice(self.members.start, self.members.stop)

    @property
    def time(self) -> float:
        return float(self.file.times[self.index])

    @property
    def parameters(self) -> dict[str, Float[np.ndarray, " start"]]:
        return {name: values[self.rows] for name, values in self.file.parameters.items()}

    def windows(
        self, history: int, needed: np.ndarray | bool = True
    ) -> Float[np.ndarray, "start history variable *grid"]:
        """The last `history` snapshots of each member: consecutive, and known where `needed`."""
        first, name = self.index + 1 - history, self.file.name
        if first < 0 or not self.file.consecutive[first : self.index].all():
            raise EddycastError(
                f"the model needs {history} consecutive snapshots, and {name} has fewer up to "
                f"snapshot {self.index}; give a longer start, or choose another with --at"
            )
        windows = self.file.values(self.rows, slice(first, self.index + 1))
        whole = usable(np.isfinite(windows), needed).all(axis=1)
        if not whole.all():
            raise EddycastError(
                f"member {self.members[int(whole.argmin())]} of {name} has missing values in "
                f"snapshots {first} to {self.index}; choose others with --member or --at"
            )
        return windows

    def describe(self, history: int, needed: np.ndarray | bool = True) -> dict[str, object]:
        contents = fingerprint((self.windows(history, needed), self.parameters))
        return {"index": self.index, "time": self.time, "fingerprint": contents}


def chosen_members(name: str, count: int, member: int | None) -> range:
    """All of them, or the one asked for. A negative number counts from the end."""
    if member is None:
        return range(count)
    require_count(f"the member of {name}", member, -count, count - 1)
    return range(count)[member:][:1]


def _index(file: Labelled, at: str) -> int:
    try:
        index = int(at)
    except ValueError:
        return _on_date(file, at)
    time, clock = file.dataset["time"], file.layout.time_attributes
    with suppress(EddycastError):  # it is no year
        if is_dated(clock) and len(year := time[rows_within(time, f"{at}:{at}", 0)]):
            taken = shown(float(time[index]), clock) if index < len(time) else "past the end"
            warnings.warn(
                f"--at {at} is an index, which is {taken} in {file.name}; for the end of the "
                f"year {at}, give --at {shown(float(year[-1]), clock).split()[0]}",
                EddycastWarning,
                stacklevel=2,
            )
    return index


def _on_date(file: Labelled, at: str) -> int:
    with suppress(EddycastError):
        rows = rows_within(file.dataset["time"], f"{at}:{at}", file.layout.interval)
        if "-" in at[1:] and (on_date := range(len(file.times))[rows]):
            return on_date[-1]
    raise EddycastError(f"{file.name} has no snapshot at {at}; give an index, or one of its dates")
