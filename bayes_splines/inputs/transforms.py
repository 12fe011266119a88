"""The closed list of functions that a formula may apply to a column."""

from typing import Any, NamedTuple

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, LOG, LOG1P, LOG10, SQRT, Link


class Transform(NamedTuple):
    """A function, the `edge` below which it has no value, and its domain in words."""

    link: Link
    edge: float
    domain: str


TRANSFORMS = {
    "log": Transform(LOG, 0.0, "numbers above 0"),
    "log1p": Transform(LOG1P, -1.0, "numbers above −1"),
    "log10": Transform(LOG10, 0.0, "numbers above 0"),
    "sqrt": Transform(SQRT, 0.0, "numbers of 0 or more"),
}


class Applied(str):
    """A name such as "log(x)", which remembers its `function` and the name of its `source`."""

    function: str
    source: str

    def __new__(cls, function: str, source: str) -> "Applied":
        name = super().__new__(cls, f"{function}({source})")
        name.function, name.source = function, source
        return name

    def __getnewargs__(self) -> Any:
        return self.function, self.source


def source_of(name: str) -> str:
    return name.source if isinstance(name, Applied) else name


def link_of(name: str) -> Link:
    return TRANSFORMS[name.function].link if isinstance(name, Applied) else IDENTITY


def applied(name: str, values: Array, rows: Any = None) -> Array:
    """Values of a name's source as those of the name, if they lie in its function's domain."""
    if not isinstance(name, Applied):
        return values
    with np.errstate(all="ignore"):
        result = link_of(name).forward(values)
    if (outside := ~np.isfinite(result) & ~np.isnan(values)).any():
        first = outside.argmax()
        where = "" if rows is None else f" in row {rows[first]}"
        remedy = "For zeros, try log1p()." if values[first] == 0 else "Correct that value."
        raise InputError(
            f"Column {name.source!r} is {values[first]:g}{where}, but {name.function}() needs "
            f"{TRANSFORMS[name.function].domain}. {remedy}"
        )
    return result
