"""What the usual names and attributes of dimensions, variables and columns mean."""

import re
from collections.abc import Collection, Hashable, Iterable

import numpy as np
import xarray as xr

from eddycast.errors import unknown_name


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


TIME = _words("time times date dates datetime date_time timestamp time_stamp valid_time")
PERHAPS_TIME = _words(
    "t step steps timestep time_step time_counter xtime ocean_time lead lead_time leadtime "
    "forecast_period year years month months week day days hour hours seconds decimal_year "
    "decimal_date snapshot frame iteration"
)
MEMBER = _words(
    "member members member_id realization realisation ens ensemble ensemble_member run runs "
    "sequence trajectory replicate"
)
MEMBER_DIMENSION = MEMBER | _words("number nens sample batch simulation")
_LONGITUDE = _words("lon long longitude")
_ROLES = {"Y": _words("y lat latitude"), "X": _LONGITUDE | {"x"}}
PLACES = _words("z lev level plev pressure depth height altitude site position station").union(
    *_ROLES.values()
)
_BOOKKEEPING = re.compile(
    r"id|index|row|#|wmo(_id)?|quality|qc_.*|(.*_)?(qc|flags?|bnds|bounds)"
    r"|station(_(id|no|number|code|name|lat|latitude|lon|longitude|altitude|elevation|height))?"
)
_ABOUT_ANOTHER = re.compile(r"(.*)_(error|quality|uncertainty)")
_NOT_A_STATE = re.compile(r"platform_\w+|.*\b(status_flag|quality_flag|standard_error)")
_UNITS = re.compile(r"(.*\S)\s*[(\[]([^()\[\]]*)[)\]]")


def split_units(label: object) -> tuple[str, str]:
    """ "Wind (m/s)" as "Wind" and "m/s"."""
    match = _UNITS.fullmatch(str(label)[:500])
    return (match[1], match[2].strip()) if match else (str(label), "")


def bare(label: object) -> str:
    """Without its case, units and spaces."""
    return re.sub(r"[\s-]+", "_", split_units(label)[0].strip().lower())


def find(name: str, among: Iterable[Hashable], kind: str) -> Hashable:
    """The label that a user means by `name`."""
    labels = list(among)
    exact = [label for label in labels if str(label) == name]
    close = exact or [label for label in labels if bare(label) == bare(name)]
    if len(close) != 1:
        raise unknown_name(kind, name, map(str, labels[:40]))
    return close[0]


def is_longitude(name: Hashable, axis: xr.Variable) -> bool:
    east = re.fullmatch(r"degrees?_?(east|e)", str(axis.attrs.get("units")).lower())
    return bool(east) or bare(name) in _LONGITUDE or axis.attrs.get("standard_name") == "longitude"


def axis_rank(name: Hashable, axis: xr.Variable) -> int:
    """Its place in the order (others, y, x)."""
    if is_longitude(name, axis):
        return 2
    for rank, (role, names) in enumerate(_ROLES.items(), 1):
        if axis.attrs.get("axis") == role or bare(name) in names:
            return rank
    return 0


def _is_numbering(field: xr.Variable) -> bool:
    """Whole numbers that stay or run one way, as nitric oxide does not."""
    if field.dtype.kind not in "fiu" or "time" not in field.dims:
        return True
    values = field[{each: slice(1000) if each == "time" else 0 for each in field.dims}].to_numpy()
    values = values[np.isfinite(values)].astype(float)
    steps = np.diff(values)
    return not (values % 1).any() and min((steps > 0).sum(), (steps < 0).sum()) <= len(steps) / 20


def describes_others(dataset: xr.Dataset) -> Collection[str]:
    """The variables that say when, where or how well the others were measured."""
    named = {
        name
        for each in dataset.variables.values()
        for key in ("bounds", "climatology", "ancillary_variables")
        for name in str(each.attrs.get(key, each.encoding.get(key, ""))).split()
    }
    spellings = set(map(bare, dataset.data_vars))
    for name in dataset.data_vars:
        attributes, about = dataset.variables[name].attrs, _ABOUT_ANOTHER.fullmatch(bare(name))
        if (
            _BOOKKEEPING.fullmatch(bare(name))
            or (bare(name) in ("no", "no.") and _is_numbering(dataset.variables[name]))
            or bare(name) in PERHAPS_TIME - {"t", "lead"}
            or (about and about[1] in spellings)
            or _NOT_A_STATE.fullmatch(str(attributes.get("standard_name")))
            or attributes.keys() & {"flag_values", "flag_masks", "flag_meanings", "cf_role"}
        ):
            named.add(str(name))
    return named
