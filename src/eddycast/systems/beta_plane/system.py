"""Beta-plane turbulence as dynamics: its state is the whole flow, and U(y) is what is seen."""

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from eddycast.data.layout import Axis, Diagnostic, Layout, Variable
from eddycast.dynamics.interface import Parameters, Tiling, usable_cores
from eddycast.errors import EddycastError
from eddycast.systems.beta_plane import scheme
from eddycast.systems.beta_plane.advection import advection_tendency
from eddycast.systems.beta_plane.forcing import WIDTHS_FORCED, Forcing
from eddycast.systems.beta_plane.kernel import passes, stepper
from eddycast.systems.beta_plane.spectral import Band, Spectrum, State, as_spectrum, as_state
from eddycast.systems.interface import Setting, System

# A flow can speed up within an interval. One that blows up is tried again at half the step.
_REFINEMENTS = (1, 2)
_MOST_SPEEDING_UP = 1.4
_STEPS_PER_KERNEL_CALL = 256
_DRAG_TIMES_OF_SPIN_UP = 4
_LONGEST_DEFAULT_SPIN_UP = 10_000
_GRID_POINTS_PER_GPU_TILE = 2**24


class _Plan(NamedTuple):
    """What stays the same through the steps of one interval."""

    substeps: Array
    dt: Array
    factor: State
    amplitudes: Array


class BetaPlane(System):
    name: ClassVar[str] = "beta-plane"
    remedy: ClassVar[str] = "lower courant or max_step, or raise hyperviscosity"
    settings: ClassVar[Mapping[str, Setting]] = {
        "n": Setting(256, "grid points along each side", 16, 4096, whole=True, shared=True),
        "interval": Setting(100, "time between snapshots", 1e-6, 1e5, shared=True),
        "beta": Setting(0.9, "gradient of planetary vorticity", -1e4, 1e4),
        "drag": Setting(4e-4, "rate of linear damping", 0, 1e4),
        "injection": Setting(1e-6, "energy added per unit time", 0, 1e4),
        "forcing_wavenumber": Setting(16, "centre of the forced ring", 1, 1000),
        "forcing_width": Setting(1.5, "standard deviation of the forced ring", 0.2, 100),
        "hyperviscosity": Setting(1, "rate of damping at wavenumber n / 3", 0, 1e6),
        "hyperviscosity_order": Setting(8, "power of the Laplacian in that damping", 1, 32),
        "courant": Setting(2.8, "step × peak speed × largest wavenumber", 0.01, 100, shared=True),
        "max_step": Setting(1, "longest step", 1e-6, 1e3, shared=True),
        "pad": Setting(1, "0 to keep the CPU kernel from padding n", 0, 1, whole=True, shared=True),
    }

    forcing: Forcing = eqx.field(static=True)
    control: scheme.StepControl = eqx.field(static=True)
    save_field: bool = eqx.field(static=True)
    kernel_points: int | None = eqx.field(static=True)
    """The side of the CPU kernel's grid; None for JAX."""

    @classmethod
    def build(
        cls, shared: Mapping[str, float], parameters: Mapping[str, np.ndarray], save_field: bool
    ) -> Self:
        band = Band(int(shared["n"]))
        centre, width = parameters["forcing_wavenumber"], parameters["forcing_width"]
        if (edge := (centre + 2 * width).max()) > band.limit:
            raise EddycastError(
                f"a grid of n = {band.n} holds wavenumbers up to {band.limit}, and the forcing "
                f"reaches {edge:g}; use n >= {3 * math.ceil(edge) + 1}, or lower "
                "forcing_wavenumber"
            )
        forcing = Forcing(band, float((centre + WIDTHS_FORCED * width).max()))
        on_cpu = jax.default_backend() == "cpu"
        kernel_points = passes.points_for(band.n, bool(shared["pad"])) if on_cpu else None
        control = scheme.StepControl(shared["interval"], shared["courant"], shared["max_step"])
        return cls(forcing, control, save_field, kernel_points)

    @classmethod
    def recorded(cls, shared: Mapping[str, float]) -> dict[str, float]:
        padded = shared["pad"] and passes.points_for(int(shared["n"]), pad=True) != shared["n"]
        return {name: value for name, value in shared.items() if name != "pad" or padded}

    @property
    def band(self) -> Band:
        return self.forcing.band

    @property
    def interval(self) -> float:
        return float(self.control.interval)

    @property
    def layout(self) -> Layout:
        u = Variable("u", {"long_name": "zonal-mean zonal velocity", "reflection": "even"})
        return Layout((u,), (self._axis("y"),), self.interval)

    @property
    def diagnostics(self) -> Mapping[str, Diagnostic]:
        field = Diagnostic((self._axis("y"), self._axis("x")), {"long_name": "relative vorticity"})
        return {
            "energy": Diagnostic((), {"long_name": "mean kinetic energy"}),
            "enstrophy": Diagnostic((), {"long_name": "mean enstrophy"}),
        } | ({"vorticity": field} if self.save_field else {})

    def _axis(self, name: str) -> Axis:
        points = np.arange(self.band.n) * (2 * np.pi / self.band.n)
        return Axis(name, tuple(points.tolist()), {"modulo": 2 * np.pi})

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> State:
        return jnp.zeros((2, *self.band.shape), jnp.float32)

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        decay = parameters["drag"].min() * self.interval
        if decay * _LONGEST_DEFAULT_SPIN_UP < _DRAG_TIMES_OF_SPIN_UP:
            raise EddycastError(
                f"at this drag and interval the flow takes over {_LONGEST_DEFAULT_SPIN_UP:,} "
                "snapshots to settle; say how many to drop with --spin-up"
            )
        return math.ceil(round(_DRAG_TIMES_OF_SPIN_UP / decay, 6))

    def observe(self, state: State) -> Float[Array, "1 y"]:
        return self.band.zonal_velocity(as_spectrum(state))[None]

    def diagnose(self, state: State, parameters: Parameters) -> dict[str, Array]:
        psi_hat = as_spectrum(state)
        return {
            "energy": self.band.half_mean_square(psi_hat, derivatives=1),
            "enstrophy": self.band.half_mean_square(psi_hat, derivatives=2),
        } | ({"vorticity": self.band.vorticity(psi_hat)} if self.save_field else {})

    def step(self, state: State, parameters: Parameters, time: Array, key: PRNGKeyArray) -> State:
        def attempt(earlier: State, refinement: Array) -> tuple[State, None]:
            # Under `vmap` a branch runs for everyone, but a loop of no steps is free.
            done = jnp.isfinite(earlier).all()
            plan = self._plan(state, parameters, jnp.where(done, 0, refinement))
            moved = self._vetted(self._steps_in_jax(state, plan, key), parameters, plan.substeps)
            return jnp.where(done, earlier, moved), None

        return jax.lax.scan(attempt, jnp.full_like(state, jnp.nan), jnp.array(_REFINEMENTS))[0]

    def step_batch(
        self, states: Array, parameters: Parameters, times: Array, keys: PRNGKeyArray
    ) -> Array:
        if (points := self.kernel_points) is None:
            return super().step_batch(states, parameters, times, keys)
        moved = np.empty(states.shape, np.float32)
        on_host = jax.device_get(parameters)
        for member, state in enumerate(np.asarray(states)):
            own = {name: values[member] for name, values in on_host.items()}
            for refinement in _REFINEMENTS:
                plan = jax.device_get(self._plan(state, own, refinement))
                kicks = self._kicks(plan, keys, member)
                tried = stepper.take_steps(self.forcing, points, state, plan.factor, plan.dt, kicks)
                moved[member] = self._vetted(tried, own, plan.substeps)
                if np.isfinite(moved[member]).all():
                    break
        return jax.device_put(moved)

    @jax.jit
    def _plan(self, state: State, parameters: Parameters, refinement: Array) -> _Plan:
        substeps = scheme.count_substeps(self.band, as_spectrum(state), parameters, self.control)
        substeps *= refinement.astype(substeps.dtype)
        dt = self.interval / substeps.astype(state.dtype)
        factor = as_state(scheme.half_step_factor(self.band, parameters, dt)).astype(state.dtype)
        return _Plan(substeps, dt, factor, self.forcing.amplitudes(parameters, dt))

    def _steps_in_jax(self, state: State, plan: _Plan, key: PRNGKeyArray) -> State:
        factor = as_spectrum(plan.factor)

        def substep(number: Array, psi_hat: Spectrum) -> Spectrum:
            base = total = probe = psi_hat
            for stage in range(scheme.STAGES):
                tendency = advection_tendency(self.band, probe)
                base, total, probe = scheme.take_stage(
                    stage, base, total, tendency, factor, plan.dt
                )
            kicks = self.forcing.kicks(plan.amplitudes, key, number)
            return base.at[self.forcing.modes].add(kicks.astype(base.dtype), unique_indices=True)

        return as_state(jax.lax.fori_loop(jnp.int32(0), plan.substeps, substep, as_spectrum(state)))

    @jax.jit
    def _vetted(self, moved: State, parameters: Parameters, substeps: Array) -> State:
        """NaN in place of a flow that has outrun its step: a blow-up starts out finite."""
        needed = scheme.count_substeps(self.band, as_spectrum(moved), parameters, self.control)
        sound = (needed > 0) & (needed <= _MOST_SPEEDING_UP * substeps + 1) & (substeps > 0)
        return jnp.where(sound, moved, jnp.nan)

    def _kicks(self, plan: _Plan, keys: PRNGKeyArray, member: int) -> Iterator[np.ndarray]:
        for first in range(0, plan.substeps, _STEPS_PER_KERNEL_CALL):
            kicks = self._kick_block(plan.amplitudes, keys, member, first)
            yield np.asarray(kicks, np.complex64)[: plan.substeps - first]

    @jax.jit
    def _kick_block(
        self, amplitudes: Array, keys: PRNGKeyArray, member: Array, first: Array
    ) -> Complex[Array, "step mode"]:
        substeps = first + jnp.arange(_STEPS_PER_KERNEL_CALL)
        return jax.vmap(self.forcing.kicks, (None, None, 0))(amplitudes, keys[member], substeps)

    @property
    def traceable(self) -> bool:
        return self.kernel_points is None

    @property
    def differentiable(self) -> bool:
        return False  # the number of steps depends on the state

    @property
    def tiling(self) -> Tiling:
        if jax.default_backend() == "cpu":
            # One member fits a core's cache, and takes only the steps that it needs itself.
            return Tiling(members=1, steps=1, workers=usable_cores())
        return Tiling.on_accelerator(_GRID_POINTS_PER_GPU_TILE // self.band.n**2, steps=1)
