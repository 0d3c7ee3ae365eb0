"""Tune a trained network's `Balance` in a free run."""

from dataclasses import replace

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array

from eddycast.data.trajectories import Segment, Trajectories
from eddycast.dynamics.ensemble import Ensemble
from eddycast.dynamics.stepping import Batch, collect
from eddycast.emulators.balance import Balance, band_energies
from eddycast.emulators.local import Local

_MEMBERS, _STEPS_IN_A_ROUND = 8, 20
# The gain moves quickly at first, and then slowly enough to average over the run's own swings.
_FIRST_SHARE, _LAST_SHARE = 0.6, 0.05


def balanced(model: Local, sample: Trajectories, seed: int) -> Local:
    conditioning, basis, history = model.blueprint.conditioning, model.geometry.basis, model.history
    steps, table = model.blueprint.count("balance"), conditioning.table(sample)

    def measured(segment: Segment, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fields = model.scaling.filled(model.scaling.normalise(segment.values, leading=1))
        drivers = conditioning.driving(segment)
        features = np.hstack([np.tile(parameters, (len(drivers), 1)), drivers])
        return band_energies(basis, basis.analyse(fields[:-1], np), np), features

    balance = Balance.of(map(measured, sample.segments, table))
    chosen = (2 * np.arange(_MEMBERS) + 1) * len(sample.segments) // (2 * _MEMBERS)
    starts = [sample.segments[index] for index in chosen]
    rows = [conditioning.rows(each) for each in starts]
    rows = [np.resize(each, (history + steps + _STEPS_IN_A_ROUND, each.shape[1])) for each in rows]
    ensemble = Ensemble(
        model,
        lambda _: model.states_from(np.stack([each.values[:history] for each in starts])),
        {p.name: np.array([s.parameters[p.name] for s in starts]) for p in conditioning.inputs},
        np.arange(_MEMBERS),
        seed,
        epoch=(np.arange(_MEMBERS) * len(rows[0]) + history - 1) * model.interval,
    )
    batch, driven = ensemble.batch(np.arange(_MEMBERS)), model.driven_by(np.concatenate(rows))
    firsts = range(0, steps, _STEPS_IN_A_ROUND)
    for first, share in zip(
        firsts, np.geomspace(_FIRST_SHARE, _LAST_SHARE, len(firsts)), strict=True
    ):
        driven = replace(driven, balance=jax.device_put(balance))
        batch, _ = collect(driven, batch, first, _STEPS_IN_A_ROUND, _STEPS_IN_A_ROUND, _nothing)
        excess = _excess(driven, batch, np.array(first + _STEPS_IN_A_ROUND, np.float32))
        balance = balance.corrected(np.asarray(excess), share)
    return replace(model, balance=jax.device_put(balance))


def _nothing(*_: object) -> None:
    return None


@eqx.filter_jit
def _excess(model: Local, batch: Batch, step: np.ndarray) -> Array:
    assert model.balance is not None
    features = model.features(batch.parameters, batch.epochs + step * model.interval)
    return model.balance.excess(model.geometry.basis, batch.states[:, -1], features)
