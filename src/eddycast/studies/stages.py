"""The stages of the jets study: each makes one file, once, with a seed of its own."""

import shutil
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

import eddycast
from eddycast.data.atomic import replacing
from eddycast.data.netcdf import Source
from eddycast.errors import EddycastError
from eddycast.progress import say
from eddycast.systems.settings import Given

_SHORTEST_RUN, _FEWEST_MEMBERS = 40, 4


class Size(NamedTuple):
    n: int
    pretraining: int
    """Snapshots."""
    per_beta: tuple[int, ...]
    """The amounts of data to try, in snapshots at each β."""
    protocol: int
    """The one of them for the paper's figures."""
    test_steps: int
    updates: dict[str, int]
    """Of pre-training, and of training from scratch, by architecture."""
    merger_runs: int
    """Short runs at each β beside Figure 2's, for its emulator."""
    merger_updates: int
    solver_members: int
    emulator_members: int
    other_members: int
    """Of the emulators that test equivariance."""
    spin_up: int = 75

    def scaled(self, scale: float) -> "Size":
        def share(count: int, least: int) -> int:
            return max(round(scale * count), least)

        return self._replace(
            pretraining=share(self.pretraining, 8 * _SHORTEST_RUN),
            per_beta=tuple(sorted({share(each, _SHORTEST_RUN) for each in self.per_beta})),
            protocol=share(self.protocol, _SHORTEST_RUN),
            test_steps=share(self.test_steps, _SHORTEST_RUN),
            updates={name: share(count, 1) for name, count in self.updates.items()},
            merger_runs=share(self.merger_runs, 1),
            merger_updates=share(self.merger_updates, 1),
            solver_members=share(self.solver_members, _FEWEST_MEMBERS),
            emulator_members=share(self.emulator_members, _FEWEST_MEMBERS),
            other_members=share(self.other_members, _FEWEST_MEMBERS),
        )


@dataclass(frozen=True)
class Stages:
    folder: Path
    seed: int
    size: Size

    def make(self, name: str, command: Callable[..., object]) -> Path:
        if not (path := self.folder / name).exists():
            say(f"making {name}")
            command(out=path, seed=(self.seed + zlib.crc32(name.encode())) % 2**53)
        return path

    def simulate(
        self, name: str, beta: Given, members: int, steps: int, spin_up_share: float = 1
    ) -> Path:
        settings, spin_up = {"n": self.size.n, "beta": beta}, spin_up_share * self.size.spin_up
        run = partial(eddycast.simulate, "beta-plane", settings=settings, spin_up=round(spin_up))
        return self.make(f"{name}.nc", partial(run, members=members, steps=steps))

    def train(
        self,
        name: str,
        data: Callable[[], Source | list[Source]],
        architecture: str,
        updates: int,
        settings: Mapping[str, object] | None = None,
        source: str | None = None,
    ) -> str:
        def train(out: Path, seed: int) -> None:
            eddycast.train(
                data(),
                architecture=architecture,
                from_model=source and self.model(source),
                updates=updates,
                settings={"checks": 4, **(settings or {})},
                seed=seed,
                out=out,
            )

        self.make(self.model(name).name, train)
        return name

    def model(self, name: str) -> Path:
        return self.folder / f"{name}.safetensors"

    def save(self, name: str, figure: Figure) -> None:
        with replacing(self.folder / name) as temporary:
            figure.savefig(temporary, dpi=130)

    def require_room_in(self, out: Path) -> None:
        """Refuse, before any work, a folder whose files the results might replace."""
        if not _results(self.folder) and (others := _results(out)):
            raise EddycastError(
                f"{out} holds {others[0].name}; choose an empty folder, or add --overwrite"
            )

    def copy_to(self, out: Path) -> None:
        """The stages stay where they are, so that a fault here loses none."""
        for path in _results(self.folder):
            with replacing(out / path.name) as temporary:
                shutil.copyfile(path, temporary)


def _results(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in (".nc", ".safetensors", ".png")]
