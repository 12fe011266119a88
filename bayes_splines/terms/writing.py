"""Columns, written as a formula would name them."""

import re

from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.transforms import Applied


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    if isinstance(name, Applied):
        return f"{name.function}({quote(name.source)})"
    return name if re.fullmatch(r"[^\W\d][\w.]*", name) else f"`{name}`"


def written_column(column: Column) -> str:
    """A column as a formula would state it: a factor in C(), with any reference that was given."""
    name = quote(column.name)
    if not column.categorical:
        return name
    if not column.stated_reference:
        return f"C({name})"
    level = column.levels[0]
    mark = '"' if "'" in level else "'"
    return f"C({name}, ref={mark}{level}{mark})"


def written_series(by: tuple[Column, ...]) -> str:
    """The columns whose combinations each have a series, as `by=` would state them: g:C(h)."""
    return ":".join(quote(x.name) if x.kind == "group" else f"C({quote(x.name)})" for x in by)
