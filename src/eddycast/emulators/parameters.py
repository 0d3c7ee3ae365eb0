"""Match the parameters of some data to those that an emulator was trained on."""

import warnings
from collections.abc import Mapping

import numpy as np

from eddycast.emulators.interface import Emulator
from eddycast.errors import EddycastError, EddycastWarning


def parameters_for(
    model: Emulator, given: Mapping[str, np.ndarray], members: int
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Each member's value of each of the model's parameters, and the warnings issued for them.

    A parameter that never varied in training may be left out.
    """
    parameters, notes = {}, []
    for name, (least, most) in model.ranges.items():
        if name not in given and least != most:
            raise EddycastError(
                f"the model needs {name}, which the data does not give; add it as a coordinate "
                f"along 'member', or forecast with --set {name}=VALUE "
                f"(trained from {least:g} to {most:g})"
            )
        values = parameters[name] = np.broadcast_to(given.get(name, least), members).astype(float)
        excess = np.maximum(least - values, values - most)
        if excess.max() > 1e-6 * max(abs(least), abs(most)):
            effect = "the result is an extrapolation"
            if least == most:
                effect = "it never varied in training, so the model ignores it"
            notes.append(
                f"{name} = {values[excess.argmax()]:g} is outside the trained range, "
                f"{least:g} to {most:g}; {effect}"
            )
            warnings.warn(notes[-1], EddycastWarning, stacklevel=3)
    return parameters, notes
