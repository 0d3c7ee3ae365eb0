"""The methods by name: what each needs of a model, and which to use when none is named."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np

from eddycast.assimilation.ensemble import LocalFilter, PerturbedFilter, TransformFilter
from eddycast.assimilation.gaussian import GaussianFilter
from eddycast.assimilation.iterative import IterativeSmoother
from eddycast.assimilation.linearise import tangent, unscented
from eddycast.assimilation.localisation import Localisation, suitable_radius
from eddycast.assimilation.model import StateSpaceModel
from eddycast.assimilation.observations import Observations
from eddycast.assimilation.particle import ParticleFilter
from eddycast.assimilation.posterior import Method
from eddycast.dynamics.gaussian import diagonal_of
from eddycast.emulators.fitted import Fitted
from eddycast.errors import EddycastError, require_count, unknown_name

_GAUSSIAN = [
    f"{a}-{b}" for a in ("kalman", "extended", "unscented") for b in ("filter", "smoother")
]
METHODS = (*_GAUSSIAN, "enkf", "etkf", "letkf", "iterative-smoother", "particle-filter")
_ALIASES = {name.removesuffix("-filter"): name for name in METHODS} | {
    "ekf": "extended-filter",
    "ukf": "unscented-filter",
    "ienks": "iterative-smoother",
}
_MOST_DENSE, _MOST_FOR_PARTICLES, _MOST_MEMBERS, _MOST_PARTICLES = 2000, 200, 2000, 10_000_000
_MOST_NUMBERS = 2**29  # 4 GiB for one sequence
_SMALL, _SMALL_IF_LINEAR = 100, 500


@dataclass(frozen=True)
class Tuning:
    """A method's flags. Those left out get a default that suits the model."""

    members: int | None = None
    inflation: float | None = None
    radius: float | None = None
    lag: int | None = None
    rotate: bool | None = None
    outlier_threshold: float | None = None

    def __post_init__(self) -> None:
        for name, least in (("inflation", 1), ("radius", 0.1), ("outlier_threshold", 1)):
            if (value := getattr(self, name)) is not None and not least <= value < math.inf:
                raise EddycastError(f"{name} is {value}; give a number of at least {least}")
        if self.lag is not None:
            require_count("lag", self.lag, most=1000)

    def given(self, method: str, *taken: str) -> dict:
        flags = {name: value for name, value in vars(self).items() if value is not None}
        for name in flags.keys() - {"members", "outlier_threshold", *taken}:
            raise EddycastError(f"{method} has no {name}; drop it, or choose another --method")
        if self.members is not None:
            most = _MOST_PARTICLES if method == "particle-filter" else _MOST_MEMBERS
            require_count("members", self.members, 2, most)
        return flags


def choose_method(
    name: str | None, model: StateSpaceModel, observations: Observations, tuning: Tuning
) -> tuple[str, Method, Tuning]:
    """The method's full name, the method, and its flags with the defaults filled in."""
    name = _default(model, observations, tuning) if name is None else name.lower().replace("_", "-")
    name = _ALIASES.get(name, name)
    if name not in METHODS:
        raise unknown_name("method", name, (*METHODS, "network"))

    def need(satisfied: object, what: str, instead: str | None = None) -> None:
        if not satisfied:
            raise EddycastError(f"{name} needs {what}; use {instead or _ensemble_default(model)}")

    if name == "letkf":
        method, tuning = _local(model, observations, tuning, need)
    else:
        method = (_gaussian if name in _GAUSSIAN else _ensemble)(name, model, tuning, need)
    need(
        working_numbers(method, model, observations) <= _MOST_NUMBERS,
        "over 4 GiB for one sequence",
        f"{name.replace('smoother', 'filter')} or {_ensemble_default(model)}, or split the record"
        if name in _GAUSSIAN
        else "fewer --members",
    )
    filled = {key: getattr(method, key) for key in vars(tuning) if hasattr(method, key)}
    return name, method, replace(tuning, **filled)


def working_numbers(method: Method, model: StateSpaceModel, observations: Observations) -> int:
    """Roughly how many numbers a method keeps for one sequence, beside its outputs."""
    rows, slots = observations.values.shape[-2:]
    width = max(model.transition.size, slots)
    if isinstance(method, GaussianFilter):
        return 16 * width**2 + 4 * rows * model.transition.size**2 * method.smooth
    members = getattr(method, "members", 1)
    if isinstance(method, LocalFilter):
        return members * (8 * width + members * (slots + method.near.sites))
    return 8 * members * width * (1 + getattr(method, "lag", 0))


def _gaussian(name: str, model: StateSpaceModel, tuning: Tuning, need: Callable) -> Method:
    transition, (family, kind) = model.transition, name.split("-")
    size = max(transition.size, model.emission.size)
    need(transition.gaussian, "a transition that is a map plus Gaussian noise")
    need(size <= _MOST_DENSE, f"a state of at most {_MOST_DENSE:,} values, and this has {size:,}")
    if family == "kalman":
        linear = transition.linear and model.emission.linear
        need(linear, "a linear model with known parameters", f"unscented-{kind}")
    if family == "extended":
        differentiable = transition.dynamics.differentiable and model.emission.differentiable
        need(differentiable, "a differentiable model, written in JAX", f"unscented-{kind} or etkf")
    linearise = unscented if family == "unscented" else tangent
    return GaussianFilter(linearise, kind == "smoother", **tuning.given(name, "inflation"))


def _ensemble(name: str, model: StateSpaceModel, tuning: Tuning, need: Callable) -> Method:
    size = model.transition.size
    if name == "particle-filter":
        most = _MOST_FOR_PARTICLES
        need(size <= most, f"a state of at most {most} values, and this has {size:,}")
        need(not (np.asarray(model.emission.noise_variance) == 0).all(), "noisy observations")
        return ParticleFilter(**tuning.given(name))
    members: dict = {"members": int(np.clip(math.prod(model.transition.layout.shape), 40, 200))}
    if name == "iterative-smoother":
        need(model.transition.gaussian, "a transition that is a map plus Gaussian noise")
        return IterativeSmoother(**members | tuning.given(name, "inflation", "rotate", "lag"))
    kind = PerturbedFilter if name == "enkf" else TransformFilter
    return kind(**members | tuning.given(name, "inflation", "rotate"))


def _local(
    model: StateSpaceModel, observations: Observations, tuning: Tuning, need: Callable
) -> tuple[Method, Tuning]:
    obstacle = _obstacle_to_localising(model)
    need(obstacle is None, obstacle, "etkf")
    layout = model.transition.layout
    stochastic = model.transition.hidden_shape or model.transition.noise_variance is not None
    flags: dict = {"members": 40 if stochastic else 20} | tuning.given(
        "letkf", "inflation", "rotate", "radius"
    )
    counts = np.isfinite(observations.values).sum(-1)
    density = (
        max(counts.sum(), 1) / max(int(np.count_nonzero(counts)), 1) / math.prod(layout.shape[1:])
    )
    radius = flags.pop("radius", suitable_radius(len(layout.grid), flags["members"], density))
    method = LocalFilter(**flags, near=Localisation.build(layout.grid, radius))
    return method, replace(tuning, radius=radius)


def _obstacle_to_localising(model: StateSpaceModel) -> str | None:
    transition = model.transition
    if model.emission.sites is None:
        return "observations that lie at sites, not a matrix or a function of the state"
    if model.emission.noise_variance.ndim == 2:
        return "uncorrelated observation errors"
    if transition.hidden_shape and not isinstance(transition.dynamics, Fitted):
        return "a state that lies on the grid of what is seen"
    return None


def _ensemble_default(model: StateSpaceModel) -> str:
    layout = model.transition.layout
    spatial = any(axis.period for axis in layout.grid) or math.prod(layout.shape[1:]) > 200
    if (
        model.transition.hidden_shape
    ):  # an emulator's members are cheap, and its errors far-reaching
        spatial = math.prod(layout.shape[1:]) > 512
    return "letkf" if spatial and _obstacle_to_localising(model) is None else "etkf"


def _default(model: StateSpaceModel, observations: Observations, tuning: Tuning) -> str:
    transition = model.transition
    if tuning.radius is not None:
        return "letkf"
    if tuning.lag is not None:
        return "iterative-smoother"
    size = max(transition.size, observations.values.shape[-1])
    fits = working_numbers(GaussianFilter(smooth=True), model, observations) <= _MOST_NUMBERS
    kind = "smoother" if fits else "filter"
    if transition.linear and model.emission.linear and size <= _SMALL_IF_LINEAR:
        return f"kalman-{kind}"
    # Without noise to keep its covariance open, a Gaussian filter loses a chaotic system.
    if transition.gaussian and size <= _SMALL and tuning.members is None:
        noise = diagonal_of(transition.noise(jnp.asarray(model.initial.mean)), transition.size)
        if (noise[: transition.shape[0]] > 0).all():
            return f"unscented-{kind}"
    return _ensemble_default(model)
