"""What fits that have a design share: its matrices, and the effect of each term."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayes_splines.errors import InputError, require_choice, require_fraction
from bayes_splines.inputs.schema import Data
from bayes_splines.results.base import Fit
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.terms import Term
from bayes_splines.terms.design import Design
from bayes_splines.terms.parametric import Linear
from bayes_splines.terms.smooth import Smooth

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Lambdas = float | list[float] | Array | Mapping[str, float] | pd.Series


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveFit(Fit):
    """A fit whose mean is a sum of terms."""

    @property
    @abstractmethod
    def design(self) -> Design:
        """The frozen terms of the mean. `design.smooths[0].basis` is the first smooth's basis."""

    def design_matrix(self, new: Data | None = None) -> Array:
        """C at the training rows or at new ones: the intercept, then each term's columns."""
        table, complete, _ = self.read(new, response=False)
        limits.check_draw_cells(len(table), self.design.width)
        matrix = np.full((len(table), self.design.width), np.nan)
        matrix[complete] = self.design.matrix(table.take(complete))
        return matrix

    def penalty_matrix(self, lam: Lambdas = 1.0) -> Array:
        """λP, for which the fit given λ is (CᵀC + λP)⁻¹Cᵀy. Each smooth may have its own λ."""
        return np.diag(np.append(lambdas(lam, self.design), 0.0)[self.design.blocks])

    def effects(self, prob: float = 0.95) -> dict[str, pd.DataFrame]:
        """Each term's part of the predictor, on the link scale: `mean`, `lower` and `upper`.

        Curves are indexed by x, over one period if cyclic, and average zero over the data. Other
        terms have one row for each coefficient, and a factor's first level is zero.
        """
        require_fraction("prob", prob)
        effects = {}
        for prefix, design in self.designs().items():
            for term, columns in design.places():
                index, values = self._display(term)
                matrix = np.zeros((len(index), design.width))
                matrix[:, columns] = values
                band = self._linear_band(prefix, matrix, prob)
                effects[prefix + term.label] = pd.DataFrame(
                    np.column_stack(band), index, ["mean", "lower", "upper"]
                )
        return effects

    def plot_terms(self, axes: Any = None, prob: float = 0.95) -> "list[Axes]":
        """One panel for each term's effect, with its band."""
        from bayes_splines import plots

        return plots.terms(self, axes, prob=prob)

    def designs(self) -> dict[str, Design]:
        """Each linear predictor's design, by the prefix of its terms' labels."""
        return {"": self.design}

    @abstractmethod
    def _linear_band(self, prefix: str, matrix: Array, prob: float) -> tuple[Array, Array, Array]:
        """The mean and interval of linear functions of one predictor's coefficients."""

    def _display(self, term: Term) -> tuple[pd.Index, Array]:
        line = isinstance(term, Linear) and term.keys == term.numbers[:1]
        if not isinstance(term, Smooth) and not (
            line and len(np.unique(self.training.percentiles[term.keys[0]])) > 2
        ):
            names, matrix, _ = term.reading()
            for factor in self.training.schema.predictors:
                if factor.kind == "factor" and term.keys == (factor.key,):
                    names = [f"{factor.name}[{factor.levels[0]}]", *names]
                    matrix = np.vstack([np.zeros(term.width), matrix])
            return pd.Index(names), matrix
        x, held = self.training.axis(term.keys[0]), self.training.held(None)
        if isinstance(term, Smooth) and term.by is not None:
            held[term.by] = 1.0 if term.level is None else term.level
        count = max(200, 4 * term.width)
        grid = self.training.grid(x, count)
        if isinstance(term, Smooth) and term.basis.kind == "cyclic":
            # Every turn of a cycle is the same, so one is shown.
            grid = np.linspace(grid[0], min(grid[-1], grid[0] + term.basis.splines.width), count)
        index = pd.Index(x.decode(grid), name=x.name)
        return index, term.columns(self.training.along(x, grid, held))


def lambdas(lam: Lambdas, design: Design) -> Array:
    """One λ for each smooth, from one number, a list, or a mapping by the smooths' labels."""
    labels = [term.label for term in design.penalized]
    problem = InputError(
        f"lam must be 'reml', 'gcv', 'cv', or a number of zero or more for each of {labels}, "
        f"not {lam!r}."
    )
    for key in lam.keys() if isinstance(lam, Mapping | pd.Series) else ():
        require_choice("smooth in lam:", key, labels)
    try:
        given = [lam[label] for label in labels] if isinstance(lam, Mapping | pd.Series) else lam
        values = np.broadcast_to(np.asarray(given, dtype=float), len(labels))
    except (KeyError, TypeError, ValueError):
        raise problem from None
    if not (np.isfinite(values) & (values >= 0)).all():
        raise problem
    return values.copy()
