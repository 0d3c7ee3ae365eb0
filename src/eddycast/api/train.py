"""Learn an emulator from trajectories."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.marks import marks_of
from eddycast.data.names import bare
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.rings import ring_axes, with_shifts, with_shifts_of
from eddycast.data.trajectories import VALUES_IN_MEMORY, Trajectories, read_trajectories
from eddycast.data.workspace import workspace
from eddycast.dynamics.keys import resolve_seed
from eddycast.emulators.drivers import Drivers
from eddycast.emulators.files import architecture_named
from eddycast.emulators.fitted import Fitted, require_emulable
from eddycast.emulators.interface import Emulator
from eddycast.emulators.learning import learn_linear, learn_network, settings_for
from eddycast.emulators.network import Network
from eddycast.emulators.symmetry import with_reflection
from eddycast.errors import EddycastError
from eddycast.events.census import census
from eddycast.progress import say
from eddycast.training.schedule import Budget
from eddycast.training.settings import read_settings

_OF_THE_DATA = ("reflection", "shifts", "season")


def train(
    data: Source | Sequence[Source],
    *,
    architecture: str | None = None,
    from_model: PathLike | Emulator | None = None,
    minutes: float | None = None,
    updates: int | None = None,
    variables: Sequence[str] = (),
    forcings: Sequence[str] = (),
    period: str | None = None,
    settings: Mapping[str, object] | None = None,
    seed: int | None = None,
    out: PathLike | None = None,
    overwrite: bool = False,
) -> Emulator:
    """Learn an emulator of `data`, conditioned on every numeric coordinate along `member`.

    Args:
        data: One file or xarray object, or several.
        architecture: "local", "transformer" or "linear". By default it is that of `from_model`,
            or else "local", unless "linear" does better on held-out data and no setting of the
            network is given.
        from_model: A model to fine-tune.
        minutes: Time on the clock, compilation and validation included.
        updates: A budget that repeats exactly. With neither, the setting `epochs` decides.
        variables: The variables to emulate, if not those that the data declares.
        forcings: Series along time that drive the state, and that a forecast is given.
        period: "A:B", to use only those times.
        settings: Hyperparameters by name, and `reflection`, `shifts` and `season`.
        seed: With none, a fresh one is drawn and recorded.
        out: Where to save the model. With it, the same call resumes an interrupted training.
        overwrite: Replace a finished `out`, or a different unfinished one.
    """
    budget = Budget(updates, minutes)
    require_apart(out, data)
    kind, source = architecture_and_source(architecture, from_model)
    declared, given = sort_settings(settings)
    settings_for(kind, given, source)  # refuses a mistake before the data is read
    lesson = Lesson.read(data, source, variables, forcings, period, declared)
    unasked = architecture is None and source is None and given.keys() <= {"history"}
    return lesson.learn(kind, given, budget, seed, out, overwrite, or_linear=unasked)


def sort_settings(settings: Mapping[str, Any] | None) -> tuple[dict[str, str], dict[str, Any]]:
    """Those that say something of the data, and those of the architecture."""
    given = dict(settings or {})
    return {name: str(given.pop(name)) for name in _OF_THE_DATA if name in given}, given


@dataclass(frozen=True)
class Lesson:
    """Data that is ready to learn from, and any model to begin with."""

    data: Trajectories
    drivers: Drivers
    source: Network | None

    @classmethod
    def read(
        cls,
        sources: Source | Sequence[Source],
        source: Network | None,
        variables: Sequence[str],
        forcings: Sequence[str],
        period: str | None,
        declared: Mapping[str, str],
    ) -> Self:
        forcings = [forcings] if isinstance(forcings, str) else [*dict.fromkeys(forcings)]
        if source is not None:
            ours, asked = ({*map(bare, each)} for each in (source.drivers.names, forcings))
            if "season" in declared or (asked and asked != ours):
                raise EddycastError(
                    "a model's season and forcings cannot change; leave them out, or drop --from"
                )
            variables, forcings = variables or source.layout.names, source.drivers.names
        data = read_trajectories(
            sources,
            variables,
            period,
            forcings=forcings,
            partial=True,
            lazy=True,
            require=require_emulable,
        )
        if source is None or "shifts" in declared:
            layout = with_shifts(data.layout, data.masked, declared.get("shifts"))
        else:
            layout = with_shifts_of(source.layout, data.layout)
        if "reflection" in declared:
            layout = with_reflection(layout, declared["reflection"])
        data = replace(data, layout=layout)
        drivers = source.drivers if source else Drivers.of(data, declared.get("season"))
        if data.incomplete:
            say(f"left out {data.incomplete:,} snapshots with missing values")
        if data.holes:
            say(f"{data.holes:,} missing values are left out of the loss")
        if data.masked is not None:
            say(f"{data.masked.sum():,} points never have a value, and are masked")
        return cls(data, drivers, source)

    @cached_property
    def origin(self) -> dict[str, Any]:
        """The data behind a model, its source's included, and the record of that source."""
        runs = (block.values for block in self.data.blocks(1, VALUES_IN_MEMORY // 4))
        origin: dict[str, Any] = {
            "fingerprints": [self.data.fingerprint()],
            "stretch_fingerprints": marks_of(self.data),
            "census": census(self.data.layout, runs),
        }
        if self.source is not None:
            earlier = self.source.describe()
            origin["fingerprints"][:0] = earlier["training"].get("fingerprints", ())
            origin["from"] = {k: earlier[k] for k in ("seed", "ranges", "settings", "training")}
        return origin

    @property
    def job(self) -> dict[str, Any]:
        """All of it that decides a model, as JSON values."""
        layout = self.data.layout
        return {
            "data": [self.origin["fingerprints"], layout.names, layout.interval],
            "from": fingerprint(self.source) if self.source else None,
            "reflection": [each.attributes.get("reflection") for each in layout.variables],
            "shifts": ring_axes(layout),
            "season": self.drivers.year,
        }

    def learn(
        self,
        kind: type[Fitted],
        given: Mapping[str, object],
        budget: Budget,
        seed: int | None,
        out: PathLike | None,
        overwrite: bool = False,
        or_linear: bool = False,
    ) -> Fitted:
        data, drivers, source = self.data, self.drivers, self.source
        suited, given = kind.suited_to(data, drivers), read_settings(kind.known_settings, given)
        on_a_map = "cosines" in suited
        for name in (*source.shape_settings, "learning_rate") if source else ():
            suited.pop(name, None)
        suited |= budget.fewer_checks if issubclass(kind, Network) else {}
        settings = settings_for(kind, {**suited, **given}, source)
        if on_a_map and not settings["cosines"] and "balance" not in given:
            settings["balance"] = 0  # it has no scales to balance

        def fit(seed: int, folder: Path | None) -> Fitted:
            model: Fitted
            if issubclass(kind, Network):
                model, record = learn_network(
                    kind, data, drivers, settings, budget, seed, source, folder, or_linear
                )
            else:
                model, record = learn_linear(data, drivers, settings, seed)
            left_out = {"missing_values": data.incomplete, "too_short": record.pop("too_short")}
            left_out |= {"single_values": data.holes} if data.holes else {}
            left_out |= {} if data.masked is None else {"masked_points": int(data.masked.sum())}
            return model.with_record(seed, self.origin | {"left_out": left_out} | record)

        if out is None:
            return fit(resolve_seed(seed), None)
        job = {
            "architecture": kind.architecture,
            "minutes": budget.minutes and float(budget.minutes),
            "updates": budget.updates and int(budget.updates),
        }
        with workspace(out, job | self.job | settings, seed, overwrite) as work:
            model = fit(work.seed, work.folder)
            model.save(work.out, overwrite=True)
        return model


def architecture_and_source(
    architecture: str | None, from_model: PathLike | Emulator | None
) -> tuple[type[Fitted], Network | None]:
    if from_model is None:
        return architecture_named(architecture or "local"), None
    model = load_model(from_model)
    name = model.describe().get("architecture")
    if not isinstance(model, Network):
        raise EddycastError(f"a {name} model cannot be fine-tuned; train without --from")
    if architecture not in (None, name):
        raise EddycastError(f"the model is {name}, not {architecture}; leave out --architecture")
    return type(model), model
