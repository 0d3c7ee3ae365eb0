"""A question about the odds of an event, cut into pieces, run, and labelled."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xarray as xr

from eddycast.api.courses import (
    Runnable,
    course_of,
    events_in_training,
    name_of_model,
    runs_of,
    scene_of_plan,
)
from eddycast.api.ensembles import Choice, Plan, Runs
from eddycast.api.models import load_model
from eddycast.data.atomic import PathLike
from eddycast.data.fingerprint import fingerprint
from eddycast.data.jobs import Arrays, Piece, complete
from eddycast.data.netcdf import Source, provenance
from eddycast.data.shards import Shard
from eddycast.emulators.interface import Emulator
from eddycast.emulators.parameters import parameters_for
from eddycast.errors import EddycastError, require_count, unknown_name
from eddycast.events.blocks import Blocks
from eddycast.events.definitions import Definition, Scene, custom
from eddycast.events.direct import PLACE, first_passages
from eddycast.events.scores import Forecast, OwnScore, Reach, Score
from eddycast.events.splitting import split
from eddycast.events.transitions import KINDS
from eddycast.events.walking import Course
from eddycast.systems.settings import Given
from eddycast.systems.user import Function, code_fingerprint

_METHODS = ("direct", "splitting")
_TOTALS = ("weight", "rounds", "member_steps", "diversity", "ceiling", "relative_variance")
_OWN_NAMES = ("model", "case", "step", "end", "probability", "interval", "cdf", "rate")
_MEMBERS, _REPEATS = 1000, 10
_MOST_VALUES = 10**8
_RECORDS_PER_MEMBER, _MOST_RECORD_BYTES = 16, 4 * 2**30


@dataclass(frozen=True)
class Question:
    names: list[str]
    runs: list[Runs]
    definitions: Sequence[Definition]
    steps: int
    repeats: int
    """0 for the direct method."""
    score: Function | Emulator | None
    job: dict[str, Any]
    pieces: int
    """How many shards it can make."""

    @classmethod
    def ask(
        cls,
        sources: Sequence[Runnable],
        choice: Choice,
        definitions: Sequence[Definition],
        *,
        steps: int,
        members: int | None,
        method: str,
        score: Function | PathLike | Emulator | None,
        repeats: int | None,
        settings: Mapping[str, Given] | None,
        system: Function | None,
        forcings: Source | None,
    ) -> Self:
        if (method := method.strip().lower()) not in _METHODS:
            raise unknown_name("method", method, _METHODS)
        members = _MEMBERS if members is None else members
        if method == "splitting":
            require_count("repeats", repeats := _REPEATS if repeats is None else repeats, 2, 10**5)
            require_count("members", members, 4)
        elif (score, repeats) != (None, None):
            raise EddycastError("--score and --repeats go with splitting; add --method splitting")
        if not sources:
            raise EddycastError("no model is given; name one")
        names = [name_of_model(each) for each in sources]
        runs = [
            runs_of(each, choice, members, settings, system, forcings=forcings, horizon=steps)
            for each in sources
        ]
        if any(each.job["start"] is None for each in runs):
            raise EddycastError(
                "a system needs a state to set out from; give one of its runs as --start"
            )
        if isinstance(score, os.PathLike) or (isinstance(score, str) and ":" not in score):
            score = load_model(score)
        plans = [each.plan(0) for each in runs]
        watched = [each.bind(scene_of_plan(plans[0], names[0])) for each in definitions]
        _require_room(plans[0], len(runs), steps, repeats or 0)
        job: dict[str, Any] = {
            "event": watched[0].name,
            "before": watched[1].name if watched[1:] else None,
            "method": method,
            "steps": steps,
            "members": int(members),
            "repeats": repeats and int(repeats),
            "score": fingerprint(score)
            if isinstance(score, Emulator)
            else score and name_of_model(score),
            "variable": definitions[0].variable,
            "draws": plans[0].draws,
            "models": names,
            "runs": [each.job for each in runs],
            "events_in_training": [events_in_training(each, definitions[0]) for each in plans],
        }
        functions = [each.named for each in definitions if each.named not in (None, *KINDS)]
        functions += [] if score is None or isinstance(score, Emulator) else [score]
        job["code"] = [code_fingerprint(each) for each in functions if each]
        pieces = repeats or Blocks.of(plans[0].ensemble).total
        return cls(names, runs, definitions, steps, repeats or 0, score, job, pieces)

    def answer(self, shard: Shard, seed: int, folder: Path | None) -> xr.Dataset:
        """What each member or repeat of this shard gave. The models share their noise."""
        plans = [each.plan(seed) for each in self.runs]
        courses = [
            course_of(plan, runs.start, self.definitions, self.steps, name)
            for plan, runs, name in zip(plans, self.runs, self.names, strict=True)
        ]
        found = (self._split if self.repeats else self._sample)(plans, courses, shard, folder)
        plan, copies = plans[0], plans[0].copies
        labels = {"start_member": plan.start_members} | dict(plan.ensemble.parameters)
        cases = {
            name: ("case", rows[::copies])
            for name, rows in labels.items()
            if rows is not None and not np.ptp(rows.reshape(-1, copies), axis=1).any()
        }
        if not self.repeats:
            own = courses[0].blocks.share(shard)
            drawn = plan.ensemble.parameters.keys() - cases.keys()
            cases |= {
                name: ("member", plan.ensemble.parameters[name][own]) for name in sorted(drawn)
            }
        cases = {
            f"parameter_{k}" if k in _OWN_NAMES or k in found else k: v for k, v in cases.items()
        }
        notes = [*dict.fromkeys(note for each in plans for note in each.warnings)]
        about = provenance("events", self.job, seed) | shard.label | {"warnings": "\n".join(notes)}
        return found.assign_coords(cases | {"model": self.names}).assign_attrs(about)

    def _sample(
        self, plans: list[Plan], courses: list[Course], shard: Shard, folder: Path | None
    ) -> xr.Dataset:
        own = courses[0].blocks.share(shard)
        blocks = [course.blocks.holding(own) for course in courses]
        pieces: dict[str, Piece] = {
            f"{model}-{name}": partial(first_passages, course, block)
            for model, course in enumerate(courses)
            for name, block in blocks[model].items()
        }
        done = complete(pieces, courses[0].ensemble.dynamics.tiling, folder, "members")

        def gathered(name: str) -> np.ndarray:
            rows = [
                course.blocks.rows_of(own, (done[f"{model}-{b}"][name] for b in blocks[model]))
                for model, course in enumerate(courses)
            ]
            return np.stack(rows, axis=1)

        last, dimensions = gathered("last_step"), ("member", "model")
        censored = {"long_name": "step of the first event, or NaN if there was none"}
        places = [name for name in next(iter(done.values())) if name.startswith(PLACE)]
        return xr.Dataset(
            {
                "event_step": (dimensions, np.where(gathered("happened"), last, np.nan), censored),
                "last_step": (dimensions, last),
                "rivalled": (dimensions, gathered("rivalled")),
                "noise_stream": ("member", plans[0].ensemble.streams[own]),
                "member_case": ("member", np.array(own) // plans[0].copies),
            }
            | {name.removeprefix(PLACE): (dimensions, gathered(name)) for name in sorted(places)}
        )

    def _split(
        self, plans: list[Plan], courses: list[Course], shard: Shard, folder: Path | None
    ) -> xr.Dataset:
        own, copies = shard.of(self.repeats, "repeats"), plans[0].copies
        cases = [range(n, n + copies) for n in range(0, plans[0].ensemble.size, copies)]
        scores = [
            self._score(*each) for each in zip(plans, self.runs, courses, self.names, strict=True)
        ]
        pasts = [_past(*each) for each in zip(plans, self.runs, scores, strict=True)]
        pieces: dict[str, Piece] = {
            f"{repeat}-{model}-{case}": partial(
                split, course, scores[model], members, pasts[model][case], repeat
            )
            for repeat in own
            for model, course in enumerate(courses)
            for case, members in enumerate(cases)
        }
        done = complete(pieces, courses[0].ensemble.dynamics.tiling, folder, "splitting")
        return _label_repeats([*done.values()], own, len(courses), plans[0])

    def _score(self, plan: Plan, runs: Runs, course: Course, name: str) -> Score:
        if self.score is None:
            return Reach(course.events[0])
        if not isinstance(self.score, Emulator):
            return OwnScore(custom(self.score, scene_of_plan(plan, name)))
        if runs.start is None:
            raise EddycastError(
                "an emulator as the score needs a trajectory as the start; give one"
            )
        self.score.layout.require_fit(runs.start.file.layout, "the score", name)
        parameters, _ = parameters_for(self.score, plan.ensemble.parameters, plan.ensemble.size)
        scene = Scene("the score", self.score.layout, self.score.origin, {})
        events = tuple(each.bind(scene) for each in self.definitions)
        return Forecast(course.events[0], self.score, self.score.layout.shape, events, parameters)


def _past(plan: Plan, runs: Runs, score: Score) -> np.ndarray:
    """For each case, the snapshots up to its start that the score needs."""
    shape = plan.ensemble.size // plan.copies, score.history, *plan.layout.shape
    if not score.history or runs.start is None or plan.start_members is None:
        return np.zeros(shape)
    needed = np.isfinite(plan.ensemble.dynamics.origin)
    starts = plan.start_members[:: plan.copies] - runs.start.members[0]
    return runs.start.windows(score.history, needed)[starts].reshape(shape)


def _label_repeats(done: list[Arrays], repeats: range, models: int, plan: Plan) -> xr.Dataset:
    def gathered(name: str) -> np.ndarray:
        rows = np.stack([each[name] for each in done])
        return rows.reshape(len(repeats), models, -1, *rows.shape[1:])

    dimensions, layout, paths = ("repeat", "model", "case"), plan.layout, gathered("path")
    grid = [axis.name for axis in layout.grid]
    return xr.Dataset(
        {name: (dimensions, gathered(name)) for name in _TOTALS}
        | {"repeat_cdf": ((*dimensions, "step"), gathered("cdf"))}
        | {"noise_stream": ("repeat", np.array(repeats))}
        | {
            f"path_{each.name}": (
                (*dimensions, "step", *grid),
                paths[:, :, :, :, at].astype(layout.dtype),
                each.attributes,
            )
            for at, each in enumerate(layout.variables)
        },
        {axis.name: (axis.name, np.array(axis.values), axis.attributes) for axis in layout.grid},
    )


def _require_room(plan: Plan, models: int, steps: int, repeats: int) -> None:
    per_step = repeats * math.prod(plan.layout.shape) or 1
    if models * plan.ensemble.size // plan.copies * steps * per_step > _MOST_VALUES:
        raise EddycastError(
            f"the result would hold over {_MOST_VALUES:,} values; use fewer starts or steps"
        )
    if repeats:
        record = plan.ensemble.start(np.zeros(1, int)).nbytes + 64
        if plan.copies > (most := _MOST_RECORD_BYTES // (min(_RECORDS_PER_MEMBER, steps) * record)):
            raise EddycastError(
                f"splitting keeps its members' states, and has room for {most:,} of this model; "
                "use fewer --members and more --repeats"
            )
