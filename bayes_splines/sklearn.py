"""Estimators for scikit-learn, which is an extra: pip install "bayes-splines[sklearn]".

Examples
--------
>>> from bayes_splines.sklearn import SplineRegressor
>>> data = bs.datasets.motorcycle()
>>> model = SplineRegressor().fit(data[["times"]], data["accel"])
>>> model.fit_.formula, round(model.score(data[["times"]], data["accel"]), 1)
('y ~ s(times)', 0.8)
"""

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from bayes_splines import api
from bayes_splines.errors import InputError
from bayes_splines.families import GAUSSIAN
from bayes_splines.inputs.columns import describe
from bayes_splines.inputs.histories import looked_up
from bayes_splines.inputs.schema import as_frame, column_names
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import source_of
from bayes_splines.model.intake import MIN_ROWS
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY
from bayes_splines.terms.formula import parse
from bayes_splines.terms.writing import quote

# With fewer distinct values than this, a column gets a straight line.
_CURVED_FROM = 8


class _Estimator(BaseEstimator):
    """What the regressor and the classifier share: reading X, and fitting a formula to it."""

    formula: str | None
    priors: Any
    errors: str
    draws: int
    random_state: Any

    def _fit(self, X: Any, y: Array, weights: Array | None, family: str, **options: Any) -> None:
        """Fit the formula, or one with a term for each column, and keep the result as `fit_`."""
        frame = self._frame(X, reset=True)
        check_consistent_length(frame, y)
        random_state = check_random_state(self.random_state)
        seed = int(random_state.randint(2**31 - 1))

        observed = frame
        weighting = {}
        if weights is not None:
            keyword, weights = _as_keyword(weights, family, random_state)
            options[keyword] = _unused_name("sample_weight", frame)
            weighting[options[keyword]] = weights
            repeats = weights if keyword == "frequency" else weights > 0
            observed = frame.loc[frame.index.repeat(repeats.astype(int))]
        if len(observed) < MIN_ROWS:
            raise InputError(
                f"A fit needs {MIN_ROWS} rows, and there are {len(observed)} sample(s)."
            )

        response = _unused_name("y", frame)
        formula = _one_term_each(observed) if self.formula is None else self.formula
        if "~" not in formula:
            formula = f"{response} ~ {formula}"
        response = source_of(parse(formula).response)
        if response in frame:
            raise InputError(
                f"X has a column {response!r}, which is the formula's response. Drop it."
            )
        data = frame.assign(**{response: y})
        # Markov chains amplify rounding, which depends on the order of the rows. scikit-learn
        # expects the same rows in any order to give one model, so their values decide the order.
        order = pd.util.hash_pandas_object(data, index=False).argsort(kind="stable")
        fit = api.fit(
            formula,
            data.assign(**weighting).take(order),
            family=family,
            priors=self.priors,
            errors=self.errors,
            draws=self.draws,
            seed=seed,
            progress=False,
            **options,
        )
        self.fit_ = _in_order_of_labels(fit)

    def _table(self, X: Any) -> Table:
        """Encode the rows to predict.

        Folds reach beyond each other's ranges and levels, so neither draws a warning or an error.
        """
        check_is_fitted(self)
        schema = self.fit_._core.training.schema
        frame = as_frame(self._frame(X, reset=False), [column.name for column in schema.given])
        values = {
            column.key: column.encode(frame[column.source.name], average_unseen=True)
            for column in schema.predictors
        }
        earlier, has_history = looked_up(schema.histories, frame)
        if not has_history.all():
            raise InputError(
                f"Row {has_history.argmin()} of X lacks a whole history for lag(), so it has no "
                "prediction. Use the fit's own `fit_.predict(X)`, which leaves such rows NaN."
            )
        values |= earlier
        return self.fit_._core.training.informing(Table.of(values, len(frame)))

    def _frame(self, X: Any, reset: bool) -> pd.DataFrame:
        """Check X, and turn it into a frame with named columns. `reset` records those names."""
        if not hasattr(X, "columns"):
            values = validate_data(self, X, reset=reset, dtype=np.float64)
            names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(values.shape[1])])
            return pd.DataFrame(values, columns=names)
        # Labels and dates stay as they are.
        validate_data(self, X, reset=reset, skip_check_array=True)
        names = list(map(str, column_names(X, with_index=False)))
        frame = as_frame(X, names).reset_index(drop=True)
        if not hasattr(self, "feature_names_in_"):
            frame.columns = [f"x{n}" for n in range(len(names))]
        for name in frame:
            if frame[name].isna().any():
                raise InputError(f"Column {name!r} of X holds NaN. Impute it, or drop those rows.")
        return frame


class SplineRegressor(RegressorMixin, _Estimator):
    """A Bayesian additive model. After fitting, `fit_` is the whole `BayesianFit`.

    Parameters
    ----------
    formula
        Such as "s(age) + sex", or "log(y) ~ s(age)". An array's columns are x0, x1, ... By default
        each column gets a smooth, a factor, or with under 8 distinct values a line. One that
        overlaps those before it gets `re()` or a smooth without its line, and only one that adds
        nothing is left out. An unseen level is predicted as the average of the levels.
    family, sigma, priors, errors, draws
        As for `fit`.
    random_state
        Makes the draws repeatable.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        family: str = "gaussian",
        sigma: str | None = None,
        priors: Any = None,
        errors: str = "auto",
        draws: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.family = family
        self.sigma = sigma
        self.priors = priors
        self.errors = errors
        self.draws = draws
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior of the model of y, and return this estimator.

        A `sample_weight` of whole numbers says how often each row was observed, as `frequency` does
        in `fit`. Other weights are relative, and are scaled to average 1. The Gaussian family takes
        them for precisions. For any other, each is rounded up or down at random, to a frequency
        whose expected value is that weight.
        """
        if self.family == "categorical":
            raise InputError("A categorical response has no mean. Use SplineClassifier.")
        y = check_array(_target(y), ensure_2d=False, dtype=np.float64, input_name="y")
        self._fit(X, y, _checked_weights(sample_weight, y), self.family, sigma=self.sigma)
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The mean of a new observation, `pred_mean`, and with `return_std` its sd.

        For a transformed response they are the median, and half of the central 68% interval.
        """
        table = self._table(X)
        core = self.fit_._core
        link = core.training.schema.link
        mean = link.inverse(core.fitted(table))
        if not return_std:
            return mean
        heavy_tailed = self.family in ("student_t", "shash")
        if link is IDENTITY and not heavy_tailed:
            _, sd = core.moments(table)
            return mean, sd
        # These two centiles of a normal distribution lie one sd either side of its mean.
        lower, upper = core.centiles(table, scipy.special.ndtr([-1, 1]), None)[..., 0].T
        return mean, (upper - lower) / 2


class SplineClassifier(ClassifierMixin, _Estimator):
    """A Bayesian additive logistic model. See `SplineRegressor`.

    Two classes get the binomial family, and more the categorical.
    """

    def __init__(
        self,
        formula: str | None = None,
        *,
        priors: Any = None,
        errors: str = "auto",
        draws: int = 1000,
        random_state: Any = None,
    ) -> None:
        self.formula = formula
        self.priors = priors
        self.errors = errors
        self.draws = draws
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Sample the posterior of the classes' log odds, and return this estimator.

        A `sample_weight` of whole numbers says how often each row was observed. Other weights, such
        as "balanced" class weights, are scaled to average 1. Each is then rounded up or down at
        random, to a frequency whose expected value is that weight.
        """
        y = check_array(_target(y), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        weights = _checked_weights(sample_weight, y)
        counted = codes if weights is None else codes[weights > 0]
        if len(np.unique(counted)) < 2:
            raise InputError("The target has only 1 class, so there is nothing to tell apart.")
        self._fit(X, codes, weights, "binomial" if len(self.classes_) == 2 else "categorical")
        return self

    def predict_proba(self, X: Any) -> Array:
        """The posterior mean of each class's probability, in the order of `classes_`."""
        table = self._table(X)
        core = self.fit_._core
        if not core.family.nominal:
            second = core.fitted(table)
            return np.column_stack([1 - second, second])
        # A class whose rows all have no weight is not a level of the fit, and has no chance.
        chances = np.zeros((len(table), len(self.classes_)))
        chances[:, list(map(int, core.levels))] = core.chances(table, None)[..., 0]
        return chances

    def predict(self, X: Any) -> Array:
        """The more probable class of each row."""
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]


def _target(y: Any) -> Array:
    """Check that y is given and is one column, in the words that scikit-learn's checks expect."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    return column_or_1d(y, warn=True)


def _checked_weights(sample_weight: Any, y: Array) -> Array | None:
    """Check that any weights are one number for each row, with none negative and some positive."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(len(y), sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
    )
    if weights.shape != y.shape:
        raise InputError(f"sample_weight has shape {weights.shape}, and y has shape {y.shape}.")
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative in row {(weights < 0).argmax()}.")
    if not weights.any():
        raise InputError("Every sample_weight is zero, so there is nothing to fit.")
    return weights


def _as_keyword(
    weights: Array, family: str, random_state: np.random.RandomState
) -> tuple[str, Array]:
    """The keyword of `fit` that stands for these sample weights, and the column to give it."""
    if (weights == np.round(weights)).all():
        limits.check_repeated_rows("sample_weight", weights.sum())
        return "frequency", weights
    relative = weights / weights[weights > 0].mean()
    if family == GAUSSIAN.name:
        # With weights that average 1, Π N(y | μ, σ²/w) is proportional to Π N(y | μ, σ²)ʷ.
        return "weights", relative
    # For a uniform u, ⌊w + u⌋ has the mean w, so the weighted log likelihood is unbiased.
    return "frequency", np.floor(relative + random_state.uniform(size=len(weights)))


def _in_order_of_labels(fit: BayesianFit) -> BayesianFit:
    """The fit with its training rows sorted by their labels, which are their positions in X."""
    training = fit._core.training
    table = training.table.take(training.table.index.argsort(kind="stable"))
    return BayesianFit(replace(fit._core, training=training.on(table)))


def _unused_name(name: str, frame: pd.DataFrame) -> str:
    """A name for a new column, with as many underscores after it as make it new to the frame."""
    while name in frame:
        name += "_"
    return name


def _one_term_each(frame: pd.DataFrame) -> str:
    """A right-hand side that has a term for each column, unless that column adds nothing.

    Lines and factors have no penalty, so the data must tell each from the others. A column for
    which they cannot, such as a city beside its region, gets a term that is wholly penalized.
    """
    terms = []
    unpenalized = np.ones((len(frame), 1))
    numbers: list[Array] = []
    for name in frame:
        column = describe(name, frame[name], "any")
        values = column.encode(frame[name])
        distinct, codes = np.unique(values, return_inverse=True)
        if len(distinct) == 1:
            continue
        if column.categorical:
            columns = column.indicators(values, distinct[1:])
        else:
            columns = ((values - values.mean()) / values.std())[:, None]
            if any(_added_rank(earlier, columns) == 0 for earlier in numbers):
                continue  # It is an earlier column in other units.
            numbers.append(columns)
        curved = not column.categorical and len(distinct) >= _CURVED_FROM

        # A fit needs two more rows than unpenalized columns, and refuses more lines than that.
        width = columns.shape[1]
        too_many_levels = column.categorical and unpenalized.shape[1] + width + 2 > len(frame)
        if not too_many_levels and _added_rank(unpenalized, columns) == width:
            terms.append(f"s({quote(name)})" if curved else quote(name))
            unpenalized = np.hstack([unpenalized, columns])
        elif curved:
            terms.append(f"s({quote(name)}, line=False)")
        elif _added_rank(unpenalized, codes[:, None] == np.arange(1, len(distinct))):
            terms.append(f"re({quote(name)})")
    return " + ".join(terms) or "1"


def _added_rank(held: Array, columns: Array) -> int:
    """How many dimensions some columns add to independent ones that are already held."""
    return int(np.linalg.matrix_rank(np.hstack([held, columns]), rtol=1e-8)) - held.shape[1]
