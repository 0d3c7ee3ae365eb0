"""A method, a model and observations, and what can be learned by running them more than once."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np
import scipy

from eddycast.assimilation.batches import Starts, run_method
from eddycast.assimilation.diagnostics import Fit, gaussian_scores
from eddycast.assimilation.model import StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.posterior import Method, Posterior
from eddycast.dynamics.gaussian import diagonal_of
from eddycast.dynamics.keys import Purpose
from eddycast.errors import EddycastError, unknown_name
from eddycast.progress import say, task

_WIDEST_FACTOR, _RUNS_PER_UNKNOWN = 1e6, 25


@dataclass(frozen=True)
class Problem:
    method: Method
    model: StateSpaceModel
    observations: Observations
    seed: int
    starts: Starts | None = None

    def solve(self) -> Posterior:
        return run_method(self.method, self.model, self.observations, self.seed, self.starts)

    def scaled(self, Q: float = 1.0, R: float = 1.0) -> Self:
        """With the transition's and the observations' noise variances multiplied."""
        transition, emission, observed = (
            self.model.transition,
            self.model.emission,
            self.observations,
        )
        if transition.noise_variance is not None:
            transition = replace(
                transition, noise_variance=Q * np.asarray(transition.noise_variance)
            )
        if R != 1:
            emission = replace(emission, noise_variance=R * np.asarray(emission.noise_variance))  # type: ignore[call-arg]
        if observed.variances is not None:
            observed = replace(observed, variances=R * observed.variances)
        model = replace(self.model, transition=transition, emission=emission)
        return replace(self, model=model, observations=observed)

    def noise_factors(self, names: Collection[str]) -> dict[str, float]:
        """The factors on "Q", "R" or both at which the method's likelihood is greatest."""
        for name in names:
            if name not in ("Q", "R"):
                raise unknown_name("noise to estimate", name, ("Q", "R", "none"))
            if name not in self.adjustable_noises():
                raise EddycastError(f"{name} is zero; give its noise_variance a first guess")
        most, runs = _RUNS_PER_UNKNOWN * len(names), 0

        def cost(logarithms: np.ndarray) -> float:
            nonlocal runs
            posterior = self.scaled(**dict(zip(names, np.exp(logarithms), strict=True))).solve()
            report(runs := runs + 1)
            total = float(posterior.log_likelihood.sum())
            return -total if math.isfinite(total) else math.inf

        with task("Estimating the noise", most) as report:
            best = scipy.optimize.minimize(
                cost,
                np.zeros(len(names)),
                method="COBYQA",
                bounds=[(-math.log(_WIDEST_FACTOR), math.log(_WIDEST_FACTOR))] * len(names),
                options={"initial_tr_radius": 1.0, "final_tr_radius": 0.02, "maxfev": most},
            )
        return dict(zip(names, np.exp(best.x).tolist(), strict=True))

    def adjustable_noises(self) -> list[str]:
        stated = {"Q": self.model.transition.noise_variance, "R": self.error_variances()}
        return [name for name, variance in stated.items() if np.any(variance)]

    def solve_fitting(
        self, noises: Collection[str] | None
    ) -> tuple[Self, dict[str, float], Posterior]:
        """The problem with these noises estimated, their factors, and its posterior.

        With None, the stated noise stands unless the innovations contradict it and an estimate
        makes them sound. A diverged filter is not passed off as one with noisy observations.
        """
        if noises is None:
            posterior = self.solve()
            fit = Fit.of(posterior, self.observations)
            if fit.contradicts_noise and math.isfinite(fit.autocorrelation):
                say("The innovations contradict the stated noise")
                fitted = self.solve_fitting(self.adjustable_noises())
                if Fit.of(fitted[2], self.observations).sound:
                    return fitted
            return self, {}, posterior
        factors = self.noise_factors(noises) if noises else {}
        problem = self.scaled(**factors)
        return problem, factors, problem.solve()

    def withheld_scores(self, share: float, full: Posterior) -> dict[str, float]:
        """How well a run that lacks a random share of the observations predicts them.

        Those that the `full` run rejected are not scored.
        """
        values = self.observations.values
        hidden = (
            np.random.default_rng([self.seed, Purpose.OBSERVATION]).random(values.shape) < share
        )
        rest = replace(self.observations, values=np.where(hidden, np.nan, values))
        with task("Scoring withheld observations", 1):
            estimate = replace(self, observations=rest).solve().estimate
        if full.innovations is not None:
            hidden &= np.asarray(full.innovations.used)
        fitted, truth = self.observations.read(estimate.signal), np.where(hidden, values, np.nan)
        variance = np.asarray(estimate.fitted_variance) + self.error_variances()
        return gaussian_scores(np.asarray(fitted), variance, truth)

    def error_variances(self) -> np.ndarray:
        """Of each value, or of each slot."""
        observed, emission = self.observations, self.model.emission
        if observed.variances is not None:
            return np.asarray(observed.variances)
        with jax.enable_x64():
            return np.asarray(observed.nearest(diagonal_of(emission.noise_variance, emission.size)))
