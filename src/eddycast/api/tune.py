"""Search for an emulator's hyperparameters, by Bayesian optimisation."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import Any

from eddycast.api.train import Lesson, architecture_and_source, sort_settings
from eddycast.data.atomic import PathLike
from eddycast.data.netcdf import Source, require_apart
from eddycast.data.workspace import workspace
from eddycast.emulators.files import read_emulator
from eddycast.emulators.interface import Emulator
from eddycast.emulators.search import search_space, suggest
from eddycast.errors import EddycastError, require_count
from eddycast.progress import say
from eddycast.systems.settings import Given
from eddycast.training.schedule import Budget

_RANDOM_TRIALS = 5


def tune(
    data: Source | Sequence[Source],
    *,
    out: PathLike,
    trials: int = 20,
    architecture: str | None = None,
    from_model: PathLike | Emulator | None = None,
    minutes: float | None = None,
    updates: int | None = None,
    variables: Sequence[str] = (),
    forcings: Sequence[str] = (),
    period: str | None = None,
    settings: Mapping[str, Given] | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> Emulator:
    """Train `trials` models, and save in `out` the one with the best held-out score.

    The first trial has the default settings, and the others are Optuna's. The model's record lists
    them all. The same call resumes an interrupted search.

    Args:
        minutes, updates: The budget of each trial. By default, one minute.
        settings: Hyperparameters: a list or "A:B" to search, or one value to hold. With nothing
            to search, the architecture's usual ranges are searched.

    The other arguments are those of `train`.
    """
    if find_spec("optuna") is None:
        raise EddycastError("tune needs Optuna; install it with `pip install optuna`")
    import optuna

    require_count("trials", trials, 2, 10_000)
    require_apart(out, data)
    kind, source = architecture_and_source(architecture, from_model)
    declared, given = sort_settings(settings)
    space = search_space(kind, given, fine_tuning=source is not None)
    held = {name: space.pop(name).values[0] for name in list(space) if len(space[name].values) < 2}
    budget = Budget(updates, 1.0 if minutes is None and updates is None else minutes)
    lesson = Lesson.read(data, source, variables, forcings, period, declared)
    job = lesson.job | {
        "architecture": kind.architecture,
        "budget": [budget.minutes, budget.updates],
        "search": {name: request.text for name, request in space.items()},
        "held": held,
    }
    with workspace(out, job, seed, overwrite) as work:
        paths = [work.folder / f"trial-{number}.safetensors" for number in range(trials)]
        records: list[dict[str, Any]] = []

        def objective(chosen: dict[str, float]) -> float:
            # A resumed search asks the same questions, and finds the answers on disk.
            path = paths[len(records)]
            records.append({"settings": chosen, "score": None})
            if not path.exists():
                lesson.learn(kind, held | chosen, Budget(updates, budget.minutes), work.seed, path)
            model = read_emulator(path)
            score = records[-1]["score"] = model.describe()["training"]["held_out_scores"]["score"]
            say(f"trial {len(records)} of {trials}: {score:.4f} with {chosen or 'the defaults'}")
            return float(score)

        objective({})
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIALS, seed=work.seed % 2**32
        )
        study = optuna.create_study(sampler=sampler)
        while len(records) < trials:
            trial = study.ask()
            chosen = {
                name: suggest(trial, name, request, kind.known_settings[name].whole)
                for name, request in space.items()
            }
            try:
                study.tell(trial, objective(chosen))
            except EddycastError as error:  # settings that do not go together
                say(f"trial {len(records)} of {trials} failed: {error}")
                study.tell(trial, state=optuna.trial.TrialState.FAIL)
        best = min(
            (each["score"], n) for n, each in enumerate(records) if each["score"] is not None
        )[1]
        model = read_emulator(paths[best])
        search = {"best_trial": best, "trials": records}
        model = model.with_record(work.seed, model.describe()["training"] | search)
        model.save(work.out, overwrite=True)
    return model
