"""What every kind of term in the table must do."""

import re
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.terms import TERMS
from bayes_splines.terms.lag import Lag
from bayes_splines.terms.smooth import Smooth
from tests.cases import SIMULATED, bayes

COLUMNS = {"number": ["x", "z"], "factor": ["g"], "group": ["site"]}
KEYWORDS = {
    "knots": "[0.5]",
    "period": "0.7",
    "slope": "z",
    "group": "site",
    "n": "2",
    "time": "day",
}


def written(function):
    grammar = TERMS[function].grammar
    columns = [COLUMNS[role][n] for n, role in enumerate(grammar.roles[:2])]
    keywords = (f"{key}={KEYWORDS[key]}" for key in grammar.required)
    return f"{grammar.function}({', '.join([*columns, *keywords])})"


EXAMPLES = [*map(written, TERMS), "x:z:g", "s(x, by=g)", "s(x, by=z)", "s(x, shape='increasing')"]
EXAMPLES += ["s(x, shape=['decreasing', 'convex'])", "s(x, penalty='third derivative')"]
EXAMPLES += ["s(x, axis='log', origin=-0.1)", "s(x, adaptive=[[0.2, 0.6], [0.9, 1.1]])"]
EXAMPLES += ["te(x, z, by=g, k=4)", "s(x, z, by=additive, k=9)", "re(site:g, slope=z)"]
EXAMPLES += ["te(x, z, month, period=[None, None, 12], k=[4, 3, 4])", "x + ti(x, z, by=g, k=4)"]
EXAMPLES += ["s(log1p(x))", "sqrt(x):g"]
SMOOTHS = [written(key) for key, kind in TERMS.items() if issubclass(kind, Smooth)]
SMOOTHS += [text for text in EXAMPLES[len(TERMS) :] if re.match(r"s\((?!x, z)", text)]
DATA = SIMULATED.drop_duplicates("x").assign(day=lambda data: range(len(data)))
every_term = pytest.mark.parametrize("text", EXAMPLES)


@cache
def fitted(text):
    return bayes(f"grouped ~ {text}", DATA)


@every_term
def test_columns_match_the_penalty_and_their_own_derivatives(text):
    term, table = fitted(text)._core.design.terms[-1], fitted(text)._core.training.table
    assert term.columns(table).shape == (len(table), term.width)
    assert_allclose(term.columns(table.take(slice(3, 4))), term.columns(table)[3:4])
    for x in (each.key for each in term.predictors if not each.categorical):
        moving = term.keys if isinstance(term, Lag) else [x]  # An exposure moves at every lag.
        below, above = (
            term.columns(
                table.with_values(table.values | {key: table.values[key] + step for key in moving})
            )
            for step in (-1e-7, 1e-7)
        )
        assert_allclose(term.columns(table, x, 1), (above - below) / 2e-7, rtol=1e-4, atol=1e-4)


@every_term
def test_readings_are_named_once_each(text):
    design = fitted(text)._core.design
    names, matrix, _ = design.reading()
    assert len(set(names)) == len(names) == matrix.shape[0]
    assert np.linalg.matrix_rank(matrix @ np.eye(matrix.shape[1])) == design.width


@pytest.mark.parametrize("text", SMOOTHS)
def test_a_smooth_grows_only_within_what_it_allows(text):
    term, profiles = fitted(text)._core.design.terms[-1], fitted(text)._core.training.profiles
    assert isinstance(term, Smooth)
    if term.largest_size(profiles):
        larger = term.rebuilt(profiles, k=term.basis.size + 3)
        assert (larger.label, larger.basis.size) == (term.label, term.basis.size + 3)
    else:
        assert term.largest_size(profiles, even_if_given=True) == 0


@every_term
def test_a_fit_is_shown_and_saved(text, tmp_path):
    fit = fitted(text)
    assert len(fit.plot_terms() if fit._core.design.width > 1 else []) == len(fit.effects())
    assert_allclose(bayes(fit.full_formula, DATA).design_matrix(), fit.design_matrix())
    fit.save(tmp_path / "fit.nc")
    again = bs.load(tmp_path / "fit.nc")
    assert again.predict().equals(fit.predict())
    assert repr(again.summary()) == repr(fit.summary())


@every_term
def test_the_closed_form_agrees_with_the_posterior(text):
    fit = fitted(text)
    if not fit._core.design.linear:
        with pytest.raises(bs.InputError, match="no closed form"):
            bs.least_squares(fit.formula, DATA)
        return
    closed = bs.least_squares(fit.full_formula, DATA)
    # REML may rule a part out, which no posterior does. A lag's tails have too few rows for it.
    if (closed._core.solution.lam > 1e7).any() or fit._core.design.lags:
        closed = closed.with_smoothing(np.median(fit._core.draws["lam"], axis=0))
    band, closed = fit.predict(), closed.predict()
    # Averaging over λ moves the mean by a small part of its sd, which is a quarter of the band.
    assert ((closed["mean"] - band["mean"]).abs() < (band["upper"] - band["lower"]) / 8).all()
