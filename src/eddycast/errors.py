"""What eddycast raises and warns with when the cause lies in its input."""

import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class EddycastError(ValueError):
    """A mistake that the user can mend. The message is one line: the cause, then the remedy."""


class EddycastWarning(UserWarning):
    """The result stands, but the user should know something about it."""


def issue_warnings(lines: str) -> None:
    """One warning for each line, from the caller of the public function that calls this."""
    for line in lines.splitlines():
        warnings.warn(line, EddycastWarning, stacklevel=3)


def unknown_name(kind: str, name: str, known: Iterable[str]) -> EddycastError:
    """The error for a name that is not among `known`, with the likeliest spelling."""
    choices = list(known)
    close = get_close_matches(name.lower(), choices, n=1)
    guess = f" (did you mean {close[0]!r}?)" if close else ""
    remedy = f"choose from {', '.join(choices)}" if choices else "there are none here"
    return EddycastError(f"unknown {kind} {name!r}{guess}; {remedy}")


def require_count(name: str, value: object, least: int = 1, most: int = 2**31 - 1) -> None:
    """Refuse anything but a whole number from `least` to `most`."""
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise EddycastError(f"{name} is {value}; give a whole number from {least} to {most:,}")
