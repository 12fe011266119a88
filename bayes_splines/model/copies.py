"""Rows that were entered more than once. Counted as new data, they would prove that σ is zero."""

import numpy as np
import pandas as pd

from bayes_splines.errors import warn
from bayes_splines.inputs.profile import EXACT_DISTINCT
from bayes_splines.inputs.table import Table
from bayes_splines.model.training import Training
from bayes_splines.support.arrays import Array

# Where a smaller share of the distinct rows is repeated, the others still show the noise.
_WIDESPREAD = 0.2


def originals(table: Table) -> Array:
    """For each row, the first that equals it in every column."""
    return _firsts([*table.values.values(), table.y, table.w])


def distinct(table: Table) -> Table:
    return table.take(np.unique(originals(table)))


def left_out(training: Training) -> Training:
    """With one of each set of duplicates, and a warning, if they are beyond chance."""
    if not beyond_chance(training):
        return training
    counted = training.on(distinct(training.table))
    warn(remark(training.count, counted.count))
    return counted


def beyond_chance(training: Training) -> bool:
    """Whether the data are in memory, and hold duplicates that no real replication would give."""
    if training.stored is None or not training.numeric or training.table.censoring is not None:
        return False
    most = min(training.count, EXACT_DISTINCT + 1)
    return all(each.distinct < most for each in training.profiles.values()) and _repeated(
        training.table
    )


def _repeated(table: Table) -> bool:
    """Whether all rows are repeated alike, or tied rows always agree where they need not.

    Each set of tied rows is one piece of evidence, however large: twenty controls may all be zero.
    """
    cells = _firsts(list(table.values.values()))
    firsts, sizes = np.unique(cells, return_counts=True)
    if not (ties := int((sizes > 1).sum())):
        return False
    counts = np.unique(originals(table), return_counts=True)[1]
    if len(counts) >= 20 and np.gcd.reduce(counts) > 1:
        return True
    # A rounded response agrees by chance about as often in tied rows as in neighbouring ones.
    y = table.y[firsts][np.lexsort([each[firsts] for each in table.values.values()])]
    chance = (1 + (np.diff(y) == 0).sum()) / len(y)
    widespread = ties >= _WIDESPREAD * len(firsts)
    return len(counts) == len(firsts) >= 10 and widespread and bool(chance**ties < 1e-3)


def remark(rows: int, kept: int) -> str:
    return (
        f"{rows - kept:,} of the {rows:,} rows are duplicates of others, which is beyond chance, "
        "so each repeated row counts once."
    )


def _firsts(columns: list[Array]) -> Array:
    frame = pd.DataFrame(dict(enumerate(columns)))
    kinds = frame.groupby(list(frame), sort=False).ngroup().to_numpy()
    return np.unique(kinds, return_index=True)[1][kinds]
