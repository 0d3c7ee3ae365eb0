"""Cut a budget into calls short enough to report on and to save between."""

import math
from typing import NamedTuple

import numpy as np

from eddycast.training.checkpoint import Log
from eddycast.training.optimiser import MOST_UPDATES_PER_CALL
from eddycast.training.schedule import Budget

_SECONDS_PER_CALL = 0.5
_MOST_TIME_IN_CHECKS = 0.1


class Call(NamedTuple):
    shares: np.ndarray
    """The share of the budget that is behind at each update."""
    reached: float
    check_due: bool


class Pace:
    def __init__(self, total: float, checks: int, log: Log, grain: int = 1) -> None:
        self.total, self.checks, self.log, self.grain = total, checks, log, grain
        self.seconds_per_update = math.inf
        self.turn = 2**62
        """No call runs past a multiple of this, which is itself a multiple of `grain`."""
        self.check_seconds: list[float] = []

    def updates_within(self, seconds: float) -> int:
        """So many that the call ends on a multiple of `grain`, whatever the machine's speed."""
        fitting = min(seconds, _SECONDS_PER_CALL) / max(self.seconds_per_update, 1e-9)
        count = int(np.clip(fitting, self.grain, MOST_UPDATES_PER_CALL))
        count -= (self.log.updates + count) % self.grain
        return min(count, self.turn - self.log.updates % self.turn)


class ByCount(Pace):
    def plan(self) -> Call:
        done, total = self.log.updates, int(self.total)
        next_check = -(-(done * self.checks // total + 1) * total // self.checks)
        stop = min(done + self.updates_within(math.inf), next_check)
        return Call(np.arange(done, stop) / total, stop / total, stop == next_check)


class ByClock(Pace):
    planned_until = math.inf

    def plan(self) -> Call:
        """Spread the rest of the schedule over the time that the last check leaves."""
        check = self.check_seconds[-1] if self.check_seconds else 0.0
        left, behind = self.total - self.log.seconds - 1.2 * check, self.log.progress
        count = self.updates_within(left)
        seconds = count * self.seconds_per_update if self.seconds_per_update < math.inf else 0.0
        late = max(self.log.seconds - self.planned_until, 0)  # spent on checks and saves
        self.planned_until = self.log.seconds + seconds
        share = 1.0 if left <= 1.1 * seconds else (seconds + late) / (left + late)
        reached = 1 - (1 - behind) * (1 - share)
        passed = int(reached * self.checks) > int(behind * self.checks)
        # The first check compiles, so its time says little about the next.
        affordable = sum(self.check_seconds[1:]) <= _MOST_TIME_IN_CHECKS * self.log.seconds
        shares = np.linspace(behind, reached, count, endpoint=False)
        return Call(shares, reached, reached == 1 or (passed and affordable))


def pace_of(budget: Budget, checks: int, log: Log, grain: int) -> ByCount | ByClock:
    if budget.updates is not None:
        return ByCount(budget.updates, checks, log, grain)
    if budget.minutes is None:
        raise ValueError("the budget has neither updates nor minutes")
    return ByClock(60 * budget.minutes, checks, log, grain)
