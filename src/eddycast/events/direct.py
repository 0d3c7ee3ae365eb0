"""The time to the first event in each member of an ensemble."""

import jax
import numpy as np

from eddycast.data.jobs import Arrays, Tick
from eddycast.events.walking import Course

PLACE = "place:"
"""Begins the names of the arrays that say where an event happened."""


def first_passages(course: Course, members: range, tick: Tick) -> Arrays:
    """Each member's last step, whether the event or its rival ended it, and where."""
    last = np.zeros(len(members), np.int32)
    happened, rivalled = np.zeros((2, len(members)), bool)
    rows: list[np.ndarray] = []
    memory, outputs = [], []
    for leg in course.walk(course.set_out(np.array(members))):
        at, times = np.nonzero(leg.ended)
        last[leg.rows[at]] = leg.steps[at, times]
        happened[leg.rows[at]] = leg.happened[at, times]
        rivalled[leg.rows[at]] = leg.rivalled[at, times]
        at, times = np.nonzero(leg.happened)
        if len(at) or not rows:
            rows.append(leg.rows[at])
            memory.append(leg.target_memories[at, times])
            outputs.append(leg.outputs_at(at, times))
        tick(np.where(last > 0, 1, leg.steps[0, 0] / course.steps).mean())
    found = {"last_step": last, "happened": happened, "rivalled": rivalled}
    snapshots = jax.tree.map(lambda *each: np.concatenate(each), *outputs)
    for name, values in course.events[0].locate(np.concatenate(memory), snapshots).items():
        found[PLACE + name] = np.full(len(members), np.nan)
        found[PLACE + name][np.concatenate(rows)] = values
    return found
