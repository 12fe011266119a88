"""The summary of a Bayesian fit: its tables of numbers, and the text in which they print."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from bayes_splines.model.time_cells import TimeCells
from bayes_splines.posterior.bands import tails
from bayes_splines.posterior.values import Posterior
from bayes_splines.questions.ratios import coefficient_ratio
from bayes_splines.results import summary_text
from bayes_splines.results.importance import Entry, Importance, entries
from bayes_splines.results.parameters import parameter_table
from bayes_splines.results.r_squared import RSquared
from bayes_splines.support.links import LOG
from bayes_splines.support.report import Report
from bayes_splines.terms.linear import Linear

_TERM_COLUMNS = ["edf", "size", "size_lower", "size_upper", "share", "p", "p_linear"]
_INTERVAL = ["median", "lower", "upper"]


class Summary(Report):
    """A row for each parameter, unrounded. It prints as a row for each term, and then the rest.

    `pd.DataFrame(summary)` prints every row and column.
    """

    @property
    def terms(self) -> pd.DataFrame:
        """A row for each term, and for each level of a factor in `by=`, with these columns.

        - `edf`: the posterior mean of the effective degrees of freedom.
        - `size`, `size_lower`, `size_upper`: the standard deviation over the rows of what the term
          adds to its linear predictor, as a median and an interval.
        - `share`: the square of `size`, over the sum of those of that predictor's terms.
        - `p`: the posterior probability outside the largest credible region that excludes "no
          effect". For one coefficient, p < 0.05 when its 95% interval excludes zero.
        - `p_linear`: the same probability for "a straight line".
        """
        return pd.DataFrame(**self.attrs["terms"], dtype=float)

    @property
    def ratios(self) -> pd.DataFrame:
        """The `median`, `lower` and `upper` of exp(coefficient), for linear terms and factors.

        They are odds ratios under a logit link, and ratios of rates or means under a log link.
        Under any other there are no rows.
        """
        return pd.DataFrame(**self.attrs["ratios"], dtype=float)


def summarize(
    posterior: Posterior,
    sampler: str,
    prob: float,
    effects: Mapping[str, Importance],
    r_squared: RSquared | None = None,
) -> Summary:
    """Summarize a posterior, with intervals of probability `prob`.

    `effects` holds what has been measured of each term. If it is empty, only their edf are shown.
    """
    listed = entries(posterior)
    parameters = parameter_table(posterior, prob)
    terms = _term_table(listed, effects, prob, posterior.regression.cells)
    ratios = _ratio_table(posterior, parameters)

    notes = summary_text.legend(posterior, listed, terms)
    notes += summary_text.remarks(posterior, prob)
    if r_squared is not None and posterior.regression.design.terms:
        notes.append(summary_text.r_squared_sentence(r_squared))
    notes.append(summary_text.sampling_sentence(posterior.draws, sampler))

    title = summary_text.title(posterior)
    summary = Summary.of(parameters, title, notes, opening=posterior.regression.choices)
    printed = [
        summary_text.term_table(listed, terms, parameters, prob),
        summary_text.parameter_table(posterior, parameters, ratios, prob),
    ]
    # pandas compares and copies attrs, so they hold plain lists in place of DataFrames.
    summary.attrs["display"] = [table.to_dict("split") for table in printed]
    summary.attrs["terms"] = terms.to_dict("split")
    summary.attrs["ratios"] = ratios.to_dict("split")
    if r_squared is not None:
        summary.attrs["r_squared"] = r_squared._asdict()
    return summary


def _term_table(
    listed: list[Entry], effects: Mapping[str, Importance], prob: float, cells: TimeCells | None
) -> pd.DataFrame:
    """Build the table that `Summary.terms` describes. What was not measured is NaN."""
    rows = []
    for entry in listed:
        effect = effects.get(entry.name, Importance(None))
        row = {"edf": entry.edf, "p": effect.p, "p_linear": effect.p_linear}
        if effect.size is not None:
            median, lower, upper = np.quantile(effect.size, [0.5, *tails(prob)])
            row |= {"size": median, "size_lower": lower, "size_upper": upper}
        rows.append(row)
    table = pd.DataFrame(rows, [entry.name for entry in listed], _TERM_COLUMNS, dtype=float)

    # A level is part of its term, so it has no share of its own.
    is_whole_term = np.array([entry.level is None for entry in listed], dtype=bool)
    if cells is not None:  # Nor has the baseline hazard, which is the same for every row.
        is_whole_term &= [entry.term.predictors != (cells.time,) for entry in listed]
    variances = table["size"].where(is_whole_term) ** 2
    predictors = np.array([entry.parameter.name for entry in listed])
    return table.assign(share=variances / variances.groupby(predictors).transform("sum"))


def _ratio_table(posterior: Posterior, parameters: pd.DataFrame) -> pd.DataFrame:
    """Exponentiate the mean's linear coefficients, if its link makes them logs of ratios."""
    names = []
    if coefficient_ratio(posterior):
        for term in posterior.regression.design.terms:
            if isinstance(term, Linear):
                # A column that is named like a parameter, such as sigma, is listed in backticks.
                for name in term.reading().names:
                    names.append(f"`{name}`" if f"`{name}`" in parameters.index else name)
    logs = parameters.loc[names, _INTERVAL]
    return pd.DataFrame(LOG.inverse(logs.to_numpy()), logs.index, _INTERVAL)
