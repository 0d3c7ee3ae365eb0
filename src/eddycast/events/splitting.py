"""Adaptive multilevel splitting, in the form that is unbiased in discrete time.

Each round kills the half of the members whose best score is lowest, with all that tie with them.
Each is replaced by a copy of a survivor, from the first time that it beat that score, with fresh
noise. The odds are the product of the shares that survive (Bréhier and others, 2016).
"""

import math
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from eddycast.data.jobs import Arrays, Tick
from eddycast.dynamics.keys import Purpose
from eddycast.events.scores import Score, seen_in
from eddycast.events.walking import Course, Leg, Walkers

LEAST_ODDS = 1e-15
_FEWEST_STATES = 5


class Records(NamedTuple):
    """The moments at which members beat their own best score, each member's in order of time."""

    slots: Int[np.ndarray, " record"]
    scores: Float[np.ndarray, " record"]
    """Infinite at the event."""
    moments: Int[np.ndarray, " record"]
    """Copies of one record have the same number."""
    walkers: Walkers
    recent: Float[np.ndarray, "record history variable *grid"]

    def take(self, rows: np.ndarray) -> "Records":
        return jax.tree.map(lambda field: field[rows], self)


def split(
    course: Course, score: Score, members: range, past: np.ndarray, number: int, tick: Tick
) -> Arrays:
    """One estimate, with the noise that belongs to `number`.

    `past` holds the last snapshots of the members' start, as many as the score needs.

    If the survivors become copies of a few states, the estimate is usually far too low. `ceiling`
    is then the odds of having come that far, which bound the event's. Otherwise it is 0.
    """
    random = np.random.default_rng([course.ensemble.seed, Purpose.SPLITTING, members.start, number])
    own_seed, pilot_seed = random.integers(2**53, size=2).tolist()
    score = score.fitted(course.with_seed(pilot_seed), np.array(members), tick)
    course, size = course.with_seed(own_seed), len(members)
    first = course.set_out(np.array(members))._replace(streams=np.arange(size))
    recent = np.broadcast_to(past, (size, *past.shape))
    going = Records(np.arange(size), np.full(size, -np.inf), np.arange(size), first, recent)
    kept, best = [going.take(np.arange(0))], going.scores.copy()
    # For each stream of noise, the stream that it branched from, and after which step.
    ancestry = [np.tile([-1, 0], (size, 1))]
    streams, weight, cost, rounds, ceiling = size, 1.0, 0, 0, 0.0
    diversity, founders = float(size), np.arange(size)
    while True:
        recent = going.recent.copy()
        for leg in course.walk(going.walkers, score.gauged):
            kept.append(_new_records(leg, going.slots[leg.rows], best, recent, course, score))
            cost += int(leg.live.sum())
            tick(1 - 1 / (1 - math.log10(weight) / 4))
        records = jax.tree.map(lambda *fields: np.concatenate(fields), *kept)
        level = np.sort(best)[size // 2 - 1]
        killed = best <= level
        if level == np.inf or killed.all() or weight < LEAST_ODDS:
            break
        weight, rounds = weight * (1 - killed.mean()), rounds + 1
        records = records.take(np.flatnonzero(records.scores > level))
        firsts = np.unique(records.slots, return_index=True)[1]
        diversity = min(diversity, _effective_number(records.moments[firsts]))
        if not ceiling and diversity < min(_FEWEST_STATES, size / 8):
            ceiling = weight
        clones = records.take(random.choice(firsts, killed.sum()))
        founders[killed] = founders[clones.slots]
        ancestry.append(np.column_stack([clones.walkers.streams, clones.walkers.steps]))
        fresh, streams = streams + np.arange(killed.sum()), streams + int(killed.sum())
        walkers = clones.walkers._replace(streams=fresh)
        clones = clones._replace(slots=np.flatnonzero(killed), walkers=walkers)
        best[killed], kept = clones.scores, [records, clones]
        going = clones.take(np.flatnonzero(clones.scores < np.inf))

    arrivals = records.take(np.flatnonzero(records.scores == np.inf))
    arrived, families = arrivals.walkers, founders[arrivals.slots]
    counts = np.bincount(arrived.steps, minlength=course.steps + 1)[1:]
    path = np.full((course.steps, *past.shape[1:]), np.nan)
    if len(arrived.steps):
        one = arrived.take(random.integers(len(arrived.steps), size=1))
        seen = _replay(course, one, np.concatenate(ancestry))
        path[: len(seen)] = seen
    totals = {"weight": weight, "rounds": rounds, "member_steps": cost}
    totals |= {"diversity": diversity, "ceiling": ceiling}
    # Chan and Lai's (2013), from how unevenly the first members share the arrivals.
    unevenness = 1 / _effective_number(families) if len(families) else 1.0
    totals["relative_variance"] = max(unevenness - 1 / size, 0.0)
    return {"cdf": weight * counts.cumsum() / size, "path": path} | jax.tree.map(np.array, totals)


def _effective_number(labels: np.ndarray) -> float:
    return len(labels) ** 2 / float(np.square(np.unique(labels, return_counts=True)[1]).sum())


def _new_records(
    leg: Leg, slots: np.ndarray, best: np.ndarray, recent: np.ndarray, course: Course, score: Score
) -> Records:
    """It brings `best`, by slot, and `recent`, by row, up to the end of the leg."""
    windows = np.zeros((*leg.steps.shape, *recent.shape[1:]))
    if score.history:
        seen = np.concatenate([recent[leg.rows], seen_in(leg, course.ensemble.dynamics.origin)], 1)
        windows = seen[:, np.add.outer(np.arange(leg.steps.shape[1]), 1 + np.arange(score.history))]
        recent[leg.rows] = windows[:, -1]
    scores = np.clip(np.nan_to_num(score(leg, windows), nan=-1e300), -1e300, 1e300)
    scores = np.where(leg.happened, np.inf, np.where(leg.live & ~leg.ended, scores, -np.inf))
    running = np.maximum.accumulate(np.column_stack([best[slots], scores]), axis=1)
    best[slots] = running[:, -1]
    at, times = np.nonzero(scores > running[:, :-1])
    walkers = leg.walkers_at(at, times)
    moments = walkers.streams * (course.steps + 1) + walkers.steps
    return Records(slots[at], scores[at, times], moments, walkers, windows[at, times])


def _replay(course: Course, arrived: Walkers, ancestry: np.ndarray) -> np.ndarray:
    """What is seen on the way to one walker's event, from the noise of its ancestors."""
    stretches, stream, last = [], int(arrived.streams[0]), int(arrived.steps[0])
    while stream >= 0:
        stretches.append((stream, last))
        stream, last = ancestry[stream]
    walker, seen = course.set_out(arrived.members), []
    for stream, last in reversed(stretches):
        if last == walker.steps[0]:
            continue
        own = walker._replace(streams=np.array([stream]))
        for leg in course.walk(own, course.events[0], stop=False):
            count = int((leg.steps[0] <= last).sum())
            seen.append(seen_in(leg, course.ensemble.dynamics.origin)[0, :count])
            if leg.steps[0, -1] >= last:
                walker = leg.walkers_at(np.zeros(1, int), np.array([count - 1]))
                break
    return np.concatenate(seen)
