"""Scoring some training rows by fitting the model again without them."""

import math
from collections.abc import Sequence
from typing import Protocol, Self

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.inputs.table import Table
from bayes_splines.loo.scores import Attempt, Scores, Validation
from bayes_splines.model.training import Training
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import tracked

# Past so many doubtful rows, each refit leaves out several.
MOST_REFITS = 20
# A refit may also leave out one row in so many, which costs it next to nothing.
_ROWS_PER_ROW_LEFT_OUT = 1000


class Refittable(Protocol):
    """What `rescore` needs of a fit: a way to fit it again without some rows, and to score them."""

    @property
    def training(self) -> Training:
        """The data to which the model was fitted, from which a refit drops some rows."""

    @property
    def sound(self) -> bool:
        """Whether the sampler passed its diagnostics, so that this fit's scores can be trusted."""

    def with_copies(self, rows: Array) -> Array:
        """Extend the positions of some held-out rows to any copies that were entered twice.

        A copy equals its row in every column, so a refit that kept it would have seen the row.
        """

    def refit(self, table: Table) -> Self:
        """Fit the same model to the rows in `table`, which lacks those that are held out."""

    def score(self, table: Table) -> Scores:
        """Find the log predictive density, predictive mean and quantile of each held-out row."""


def rescore(fit: Refittable, scores: Scores, rows: Array, unseen: Array | None = None) -> bool:
    """Cross-validate some training `rows` exactly, by fitting the model again without them.

    This is the fallback for rows so influential that importance sampling cannot leave them out, and
    it is also how a fold is scored. The rows' log predictive densities in `scores` are overwritten.
    The refit leaves out `unseen`, which by default is just `rows`, with any duplicates of them. It
    is larger when a whole block, such as a series' future, is held out to score a part of it.

    Returns whether the refit's sampler, if it has one, did well enough to be trusted.
    """
    unseen = fit.with_copies(rows if unseen is None else unseen)
    table = fit.training.table
    try:
        refit = fit.refit(table.without(unseen))
        scores.put(rows, refit.score(table.take(rows)))
    except (InputError, np.linalg.LinAlgError) as error:
        raise InputError(
            f"Row {table.index[rows[0]]} cannot be predicted from the other rows. {error}"
        ) from error
    return refit.sound


def with_doubtful_rows_refitted(fits: Sequence[Refittable], attempt: Attempt) -> Validation:
    """Finish leave-one-out by refitting without the rows whose approximate scores are doubtful.

    `fits` are one model with ever longer runs of its sampler. Each is tried until its refit passes
    the sampler's diagnostics.
    """
    validation, doubtful = attempt
    if not len(doubtful):
        return validation
    refits = _refit_count(len(doubtful), fits[0].training.count)
    in_order = _neighbours_together(fits[0].training, doubtful)
    sound = []
    for first in tracked(range(refits), "Refitting"):
        # Neighbours go to different refits, so that rows left out together barely interact.
        rows = in_order[first::refits]
        sound.append(any(rescore(fit, validation.scores, rows) for fit in fits))

    if validation.pareto_k is not None:
        validation.pareto_k[doubtful] = np.nan
    remark = "1 row refitted" if len(doubtful) == 1 else f"{len(doubtful)} rows refitted"
    if len(doubtful) > refits:
        remark += f" in {refits} folds"
    return validation.noting(remark).after_refits(sound)


def _refit_count(doubtful: int, rows: int) -> int:
    """Choose among how many refits to share the `doubtful` rows, out of so many `rows` in all.

    Two rows or more get at least two refits, so that neighbours can be kept apart.
    """
    left_out_together = max(rows // _ROWS_PER_ROW_LEFT_OUT, 1)
    enough = max(math.ceil(doubtful / left_out_together), 2)
    return min(enough, doubtful, MOST_REFITS)


def _neighbours_together(training: Training, rows: Array) -> Array:
    """Sort some training rows so that similar ones are adjacent: by factors, then numeric columns.

    Dealing them out in turn then sends similar rows to different leave-one-out refits.
    """
    columns = sorted(training.schema.predictors, key=lambda column: column.categorical)
    keys = [training.table.values[column.key][rows] for column in columns]
    return rows[np.lexsort([rows, *keys])]
