"""Recover a solver's whole state at any snapshot of one of its runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eddycast.data.netcdf import settings_of
from eddycast.data.recording import RESTART_STATE
from eddycast.data.starts import Start
from eddycast.dynamics.ensemble import Ensemble, stream
from eddycast.dynamics.stepping import outputs_of
from eddycast.errors import EddycastError
from eddycast.progress import task
from eddycast.systems.interface import System

# A true replay is exact. This leaves room for a file that was packed or rounded since.
_REPLAY_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Restart:
    kind: type[System]
    start: Start

    def __post_init__(self) -> None:
        dataset = self.start.file.dataset
        recorded = settings_of(dataset).get("system")
        whole = {RESTART_STATE, "noise_stream"} <= dataset.keys() and "restart" in dataset.dims
        if recorded != self.kind.name or not whole:
            raise EddycastError(
                f"{self.start.file.name} holds no whole state of {self.kind.name}; start from a "
                f"file that `simulate {self.kind.name}` wrote"
            )
        for name, setting in self.kind.settings.items():
            if not setting.shared and name not in self.start.file.parameters:
                raise EddycastError(
                    f"{self.start.file.name} has lost its coordinate {name}; start from the run "
                    "as it was written"
                )

    @property
    def shared(self) -> dict[str, float]:
        left_out = {name: 0.0 for name, each in self.kind.settings.items() if each.shared}
        return left_out | settings_of(self.start.file.dataset)["shared"]

    @property
    def seed(self) -> int:
        return int(self.start.file.dataset.attrs["seed"])

    @property
    def streams(self) -> np.ndarray:
        """Of all the members in the file."""
        return np.atleast_1d(self.start.file.dataset["noise_stream"].to_numpy()).astype(int)

    @property
    def step(self) -> int:
        """The number of the interval that follows the start."""
        return self._step_at(self.start.time)

    @cached_property
    def states(self) -> np.ndarray:
        """The chosen members' states, replayed from the latest kept ones if need be."""
        dataset = self.start.file.dataset
        kept_steps = np.array([self._step_at(time) for time in dataset["restart"].to_numpy()])
        kept = int(np.searchsorted(kept_steps, self.step, "right")) - 1
        if kept < 0:
            raise EddycastError(f"{self.start.file.name} keeps no state that early; use --at")
        field = dataset[RESTART_STATE].isel(
            member=self.start.rows, restart=kept, missing_dims="ignore"
        )
        dimensions = ["member", *sorted(str(name) for name in field.dims if name != "member")]
        states = field.variable.compute().set_dims(dimensions).to_numpy().copy()
        first_states = states.copy()
        ensemble = Ensemble(
            self.kind.build(self.shared, self.start.file.parameters, save_field=False),
            start=lambda members: first_states[members],
            parameters=self.start.parameters,
            streams=self.streams[self.start.rows],
            seed=self.seed,
            first_step=int(kept_steps[kept]),
            epoch=self._epoch,
        )
        if steps := self.step - ensemble.first_step:
            with task("replay", ensemble.size * steps) as report:
                done = 0
                for chunk in stream(ensemble, steps):
                    states[chunk.members] = chunk.states
                    report(done := done + len(chunk.states) * len(chunk.steps))
        seen = outputs_of(ensemble.dynamics, ensemble.batch(np.arange(len(states)), states)).seen
        stored = self.start.windows(1).reshape(seen.shape)  # reading drops axes of one point
        if not np.abs(seen - stored).max() <= _REPLAY_TOLERANCE * np.abs(stored).max():
            if not steps:
                raise EddycastError(
                    f"snapshot {self.start.index} of {self.start.file.name} differs from its kept "
                    "state, so one was edited; start from the run as it was written"
                )
            nearest = int(np.searchsorted(self.start.file.times, dataset["restart"][kept]))
            raise EddycastError(
                f"replaying {self.start.file.name} does not give its snapshot {self.start.index}, "
                "so it was edited or ran on another kind of machine; start from a kept state, "
                f"such as --at {nearest}"
            )
        return states

    @property
    def _epoch(self) -> float:
        return float(settings_of(self.start.file.dataset)["epoch"])

    def _step_at(self, time: float) -> int:
        interval = settings_of(self.start.file.dataset)["saved_interval"]
        return round((time - self._epoch) / interval)
