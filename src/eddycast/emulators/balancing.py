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

_MOST_MEMBERS, _VALUES_IN_A_STEP, _STEPS_IN_A_ROUND = 8, 2**17, 20
# The gain moves quickly at first, and then slowly enough to average over the run's own swings.
_FIRST_SHARE, _LAST_SHARE = 0.6, 0.05
_QUICKEST = 1 / _STEPS_IN_A_ROUND


def balanced(model: Local, data: Trajectories, seed: int) -> Local:
    conditioning, basis, history = model.blueprint.conditioning, model.geometry.basis, model.history
    data = replace(data, segments=tuple(data.blocks(overlap=history)))
    steps, table = model.blueprint.count("balance"), conditioning.table(data)

    def measured(block: Segment, parameters: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fields = model.scaling.filled(model.scaling.normalise(block.values, leading=1))
        drivers = conditioning.driving(block)
        features = np.hstack([np.tile(parameters, (len(drivers), 1)), drivers])
        now = model.departures(basis.analyse(fields[:-1], np), features, np)
        return band_energies(basis, now, np), features

    assert model.balance is not None
    balance = replace(Balance.of(map(measured, data.segments, table)), lift=model.balance.lift)
    fixed = model.calibration
    # The share of a departure that each mode forgets in a step.
    rates = np.square(fixed.state_gain / np.maximum(fixed.change_gain, 1e-30)) / 2
    rates = np.minimum(rates, _QUICKEST)
    members = np.arange(np.clip(_VALUES_IN_A_STEP // model.scaling.scale.size, 2, _MOST_MEMBERS))
    starts = [
        data.segments[i] for i in (2 * members + 1) * len(data.segments) // (2 * len(members))
    ]
    length = history + steps + _STEPS_IN_A_ROUND
    rows = [model.drivers.continued(conditioning.rows(each), length) for each in starts]
    ensemble = Ensemble(
        model,
        lambda _: model.states_from(np.stack([each.part(0, history).values for each in starts])),
        {p.name: np.array([s.parameters[p.name] for s in starts]) for p in conditioning.inputs},
        members,
        seed,
        epoch=(members * length + history - 1) * model.interval,
    )
    batch, driven = ensemble.batch(members), model.driven_by(np.concatenate(rows))
    firsts = range(0, steps, _STEPS_IN_A_ROUND)
    for first, share in zip(
        firsts, np.geomspace(_FIRST_SHARE, _LAST_SHARE, len(firsts)), strict=True
    ):
        driven = replace(driven, balance=jax.device_put(balance))
        batch, _ = collect(driven, batch, first, _STEPS_IN_A_ROUND, _STEPS_IN_A_ROUND, _nothing)
        excess, bias = _errors(driven, batch, np.array(first + _STEPS_IN_A_ROUND, np.float32))
        balance = balance.corrected(np.asarray(excess), share)
        # A few members cannot show a mean that depends on the parameters.
        if balance.lift is not None and not conditioning.inputs:
            balance = replace(
                balance, lift=(balance.lift - share * rates * bias).astype(np.float32)
            )
    return replace(model, balance=jax.device_put(balance))


def _nothing(*_: object) -> None:
    return None


@eqx.filter_jit
def _errors(model: Local, batch: Batch, step: np.ndarray) -> tuple[Array, Array]:
    """Of the members' energies, and of their mean."""
    assert model.balance is not None
    features = model.features(batch.parameters, batch.epochs + step * model.interval)
    now = model.departures(batch.states[:, -1], features)
    return model.balance.excess(model.geometry.basis, now, features), now.mean(axis=0)
