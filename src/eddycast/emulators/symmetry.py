"""The mirror symmetry that the variables of a layout declare by `reflection`."""

from dataclasses import replace

import numpy as np
from jaxtyping import Float

from eddycast.data.layout import Layout
from eddycast.errors import EddycastError, unknown_name

_SIGNS = {"even": 1.0, "odd": -1.0, "none": 0.0}


def mirror_signs(layout: Layout) -> Float[np.ndarray, "variable 1"] | None:
    """The sign that each variable takes when the grid is reversed, if all of them declare one."""
    words = [str(each.attributes.get("reflection", "none")) for each in layout.variables]
    for word in words:
        if word not in _SIGNS:
            raise unknown_name("reflection", word, _SIGNS)
    if "none" in words or len(layout.grid) != 1:
        return None
    return np.array([[_SIGNS[word]] for word in words], np.float32)


def with_reflection(layout: Layout, words: str) -> Layout:
    """The layout with "even", "odd" or "none" declared: once, or for each variable by commas."""
    each = [word.strip() for word in words.split(",")]
    if len(each) not in (1, len(layout.variables)):
        raise EddycastError(
            f"reflection is {words}; give one word, or one for each of {', '.join(layout.names)}"
        )
    if len(layout.grid) > 1 and set(each) != {"none"}:
        raise EddycastError("a reflection needs a grid of one dimension; leave it out")
    variables = tuple(
        replace(variable, attributes=variable.attributes | {"reflection": word})
        for variable, word in zip(layout.variables, each * len(layout.variables), strict=False)
    )
    return replace(layout, variables=variables)
