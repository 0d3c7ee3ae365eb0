"""A user's own function, in JAX or plain NumPy. Only an explicit argument ever leads here."""

import hashlib
import inspect
import linecache
import pkgutil
import runpy
import sys
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from eddycast.data.layout import Layout
from eddycast.dynamics.gaussian import with_noise
from eddycast.dynamics.interface import Parameters
from eddycast.errors import EddycastError, EddycastWarning
from eddycast.systems.interface import Setting, System
from eddycast.systems.maps import MapSystem, SiteSystem, common_settings, site_layout, size_setting

Function = str | Callable[..., object]
"""A function, or its name as `module:function` or `file.py:function`."""

_SUPPLIED = ("time", "interval", "key", "rng")
_SPIN_UP = 200


def load_function(function: Function) -> Callable[..., object]:
    if callable(function):
        return function
    module, _, name = function.rpartition(":")
    if not (module and name):
        raise EddycastError(f"{function!r} names no function; write it as module:function")
    sys.path.insert(0, here := str(Path.cwd()))
    try:
        is_file = module.endswith(".py")
        found = runpy.run_path(module)[name] if is_file else pkgutil.resolve_name(function)
    except Exception as error:
        raise EddycastError(
            f"cannot load {function} ({type(error).__name__}: {error}); check the name and the code"
        ) from error
    finally:
        sys.path.remove(here)
    if not callable(found):
        raise EddycastError(f"{function} is not a function; name one")
    return found


@dataclass(frozen=True)
class VectorFunction:
    """A function of one vector that JAX can call: directly if it traces, or else on the host."""

    function: Callable[..., object]
    size: int
    """Of its result."""
    differentiable: bool

    @classmethod
    def probe(cls, function: Callable[..., object], size: int, **arguments: object) -> Self:
        """Try `function` on a vector of `size`, and find out how to call it."""
        name, state = getattr(function, "__name__", "the function"), np.linspace(0.5, 1, size)
        try:
            first, second = (_call(function, state, arguments) for _ in range(2))
        except Exception as error:
            raise EddycastError(
                f"{name} fails on a vector of {size} ({type(error).__name__}: {error}); "
                "mend it, or set the size"
            ) from error
        if not np.array_equal(first, second, equal_nan=True):
            raise EddycastError(
                f"{name} gives different results for the same input; draw its noise from an "
                "argument named rng (NumPy) or key (JAX)"
            )
        try:
            jax.eval_shape(lambda x, named: jnp.asarray(function(x, **named)), state, arguments)
        except Exception:  # NumPy code fails on tracers in many ways
            return cls(function, first.size, differentiable=False)
        return cls(function, first.size, differentiable=True)

    def __call__(self, state: Array, **arguments: Array) -> Array:
        if self.differentiable:
            return jnp.asarray(self.function(state, **arguments), state.dtype).ravel()

        # A callback's thread may have 64-bit types off, so the numbers cross as bytes.
        def on_host(packed: list[np.ndarray]) -> np.ndarray:
            states, *others = (
                np.ascontiguousarray(raw).view(dtype)[..., 0]
                for raw, dtype in zip(packed, dtypes, strict=True)
            )
            results = np.full((*states.shape[:-1], self.size), np.nan, dtypes[0])
            for member in map(tuple, np.argwhere(np.isfinite(states).all(-1))):
                named = {name: each[member] for name, each in zip(arguments, others, strict=True)}
                try:
                    results[member] = _call(self.function, states[member], named)
                except Exception as error:  # it cannot cross compiled code, but NaN can
                    message = f"your function failed ({type(error).__name__}: {error})"
                    warnings.warn(message, EddycastWarning, stacklevel=1)
                    break
            return results[..., None].view(np.uint8)

        leaves = [jnp.asarray(leaf) for leaf in (state, *arguments.values())]
        dtypes = [leaf.dtype for leaf in leaves]
        packed = [jax.lax.bitcast_convert_type(leaf, jnp.uint8) for leaf in leaves]
        result = jax.ShapeDtypeStruct((self.size, state.dtype.itemsize), jnp.uint8)
        raw = jax.pure_callback(on_host, result, packed, vmap_method="broadcast_all")
        return jax.lax.bitcast_convert_type(raw, state.dtype)


def _call(function: Callable[..., object], state: np.ndarray, named: Mapping) -> np.ndarray:
    if "rng" in named:
        named = {**named, "rng": np.random.default_rng(np.asarray(named["rng"]))}
    if (result := function(np.array(state, float), **named)) is None:
        raise TypeError("it returns nothing")
    return np.asarray(result, float).ravel()


class _UserSystem(SiteSystem):
    function: ClassVar[tuple[Callable[..., object]]]
    """In a tuple, lest it become a method."""
    arguments: ClassVar[tuple[str, ...]]

    call: VectorFunction = eqx.field(static=True)

    @classmethod
    def build(
        cls, shared: Mapping[str, float], parameters: Mapping[str, np.ndarray], save_field: bool
    ) -> Self:
        size, first = int(shared["size"]), {name: row[0] for name, row in parameters.items()}
        named = cls._named(first, 0.0, shared["interval"], jax.random.key(0))
        call = VectorFunction.probe(cls.function[0], size, **named)
        if call.size != size:
            raise EddycastError(
                f"{cls.name} returns {call.size} values for a state of {size}; set size={call.size}"
            )
        if "key" in named and not call.differentiable:
            raise EddycastError(f"{cls.name} is NumPy code; have it take rng in place of key")
        return cls(tuple(shared.items()), bool(np.any(parameters["noise_variance"])), call)

    @classmethod
    def _named(
        cls, parameters: Mapping, time: object, interval: float, key: PRNGKeyArray | None
    ) -> dict[str, Array]:
        known = {**parameters, "time": time, "interval": interval}
        if key is not None:
            known |= {"key": key, "rng": jax.random.bits(key, (4,), jnp.uint32)}
        return {name: known[name] for name in cls.arguments}

    @property
    def layout(self) -> Layout:
        return site_layout(self.size, self.interval, ring=bool(dict(self.shared)["ring"]))

    @property
    def differentiable(self) -> bool:
        return self.call.differentiable

    def initial_state(self, parameters: Parameters, key: PRNGKeyArray) -> Array:
        return jax.random.normal(key, (self.size,))

    def spin_up(self, parameters: Mapping[str, np.ndarray]) -> int:
        return _SPIN_UP


class _UserMap(_UserSystem, MapSystem):
    def mean_step(self, state: Array, parameters: Parameters, time: Array) -> Array:
        return self.call(state, **self._named(parameters, time, self.interval, None))


class _UserSampler(_UserSystem):
    def step(self, state: Array, parameters: Parameters, time: Array, key: PRNGKeyArray) -> Array:
        own_key, noise_key = jax.random.split(key)
        moved = self.call(state, **self._named(parameters, time, self.interval, own_key))
        return with_noise(moved, parameters["noise_variance"] if self.noisy else None, noise_key)


def user_system(function: Function) -> type[System]:
    """The system that steps by `function(state, ...)`.

    Arguments named `time`, `interval`, `key` and `rng` are supplied. Others with a float as their
    default are its parameters; a whole number could be a count, which cannot vary.
    """
    step = load_function(function)
    name = function if isinstance(function, str) else getattr(step, "__name__", "function")
    try:
        signature = list(inspect.signature(step).parameters.values())[1:]
    except ValueError:  # compiled code has no signature
        signature = []
    supplied = [each.name for each in signature if each.name in _SUPPLIED]
    settings = {
        "size": size_setting(1),
        "ring": Setting(0, "1 if the sites lie in a circle", 0, 1, whole=True, shared=True),
        **common_settings(interval=1.0),
    }
    for each in signature:
        if each.name == "interval" and isinstance(each.default, Real):
            settings |= common_settings(interval=float(each.default))
    own = {
        each.name: Setting(float(each.default), f"argument of {name}")
        for each in signature
        if isinstance(each.default, float) and each.name not in _SUPPLIED
    }
    if taken := sorted(own.keys() & settings.keys()):
        raise EddycastError(f"{name} has an argument {taken[0]}, which is a setting; rename it")
    base = _UserSampler if {"key", "rng"} & set(supplied) else _UserMap
    members = {"function": (step,), "arguments": (*supplied, *own), "settings": settings | own}
    return type("UserSystem", (base,), members | {"name": name})


def code_fingerprint(function: Function) -> str | None:
    """Of the file that defines a function, so that a job is not resumed after an edit to it."""
    own = load_function(function)
    code = getattr(inspect.unwrap(getattr(own, "func", own)), "__code__", None)
    linecache.checkcache()
    text = "".join(linecache.getlines(code.co_filename)) if code else ""
    return hashlib.sha256(text.encode()).hexdigest()[:16] if text else None
