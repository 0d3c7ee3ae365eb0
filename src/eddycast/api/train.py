"""Learn an emulator from trajectories."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.trajectories import Trajectories, read_trajectories
from eddycast.data.workspace import workspace
from eddycast.dynamics.keys import resolve_seed
from eddycast.emulators.files import architecture_named
from eddycast.emulators.fitted import Fitted
from eddycast.emulators.interface import Emulator
from eddycast.emulators.learning import learn_linear, learn_network, settings_for
from eddycast.emulators.network import Network
from eddycast.emulators.symmetry import with_reflection
from eddycast.errors import EddycastError
from eddycast.progress import say
from eddycast.training.schedule import Budget

_MOST_NAMED_STRETCHES = 1024


def train(
    data: Source | Sequence[Source],
    *,
    architecture: str | None = None,
    from_model: PathLike | Emulator | None = None,
    minutes: float | None = None,
    updates: int | None = None,
    variables: Sequence[str] = (),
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
            or else "local".
        from_model: A model to fine-tune.
        minutes: Time on the clock, compilation and validation included.
        updates: A budget that repeats exactly. With neither, the setting `epochs` decides.
        variables: The variables to emulate, if not those that the data declares.
        period: "A:B", to use only those times.
        settings: Hyperparameters by name, and `reflection`.
        seed: With none, a fresh one is drawn and recorded.
        out: Where to save the model. With it, the same call resumes an interrupted training.
        overwrite: Replace a finished `out`, or a different unfinished one.
    """
    budget = Budget(updates, minutes)
    require_apart(out, data)
    kind, source = architecture_and_source(architecture, from_model)
    given = dict(settings or {})
    reflection = given.pop("reflection", None)
    chosen = settings_for(kind, given, source)
    variables = variables or (source.layout.names if source else ())
    trajectories = read_trajectories(data, variables, period)
    if reflection is not None:
        layout = with_reflection(trajectories.layout, str(reflection))
        trajectories = replace(trajectories, layout=layout)
    if trajectories.incomplete:
        say(f"left out {trajectories.incomplete:,} snapshots with missing values")
    origin = _origin(trajectories, source)

    def fit(seed: int, folder: Path | None) -> Fitted:
        model: Fitted
        if issubclass(kind, Network):
            model, record = learn_network(kind, trajectories, chosen, budget, seed, source, folder)
        else:
            model, record = learn_linear(trajectories, chosen, seed)
        left_out = {"missing_values": trajectories.incomplete, "too_short": record.pop("too_short")}
        return model.with_record(seed, origin | record | {"left_out": left_out})

    if out is None:
        return fit(resolve_seed(seed), None)
    job = {
        "architecture": kind.architecture,
        "data": [origin["fingerprints"], trajectories.layout.names, trajectories.layout.interval],
        "from": fingerprint(source) if source else None,
        "minutes": minutes and float(minutes),
        "updates": updates and int(updates),
        "reflection": [each.attributes.get("reflection") for each in trajectories.layout.variables],
    }
    with workspace(out, job | chosen, seed, overwrite) as work:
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


def _origin(data: Trajectories, source: Network | None) -> dict[str, Any]:
    """The data behind a model, its source's included, and the record of that source."""
    # Stretches are named one by one too, so that `verify` can recognise part of the data.
    stretches = [replace(data, segments=(each,)) for each in data.segments[:_MOST_NAMED_STRETCHES]]
    origin: dict[str, Any] = {
        "fingerprints": [data.fingerprint()],
        "stretch_fingerprints": [each.fingerprint() for each in stretches],
    }
    if source is not None:
        earlier = source.describe()
        origin["fingerprints"][:0] = earlier["training"].get("fingerprints", ())
        origin["from"] = {key: earlier[key] for key in ("seed", "ranges", "settings", "training")}
    return origin
