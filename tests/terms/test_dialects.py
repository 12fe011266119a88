import re

import pytest

import bayes_splines as bs
from tests.cases import SIMULATED, bayes


@pytest.mark.parametrize(
    ("terms", "advice"),
    [
        ("s(x, bs='cr')", "basis='natural'"),
        ("s(g, bs='re')", "re(g)"),
        ("x + (1|g)", "re(g)"),
        ("x + (1 + x | g)", "re(g, slope=x)"),
        ("x + (1|g/site)", "re(g) + re(g:site)"),
        ("bs(x, df=5)", "s(x, k=6, penalty=None)"),
        ("s(x, knots=c(2,5))", "[2,5]"),
        ("s(x) - 1", "intercept"),
        ("0 + g", "intercept"),
        ("I(x**2)", "no arithmetic"),
        ("factor(g)", "C(g)"),
        ("s(x, knot=[0.5])", "'knots'"),
    ],
)
def test_another_packages_formula_gets_our_spelling(terms, advice):
    with pytest.raises(bs.InputError, match=re.escape(advice)):
        bayes(f"gaussian ~ {terms}", SIMULATED)


@pytest.mark.parametrize(
    ("options", "advice"),
    [({"famly": "poisson"}, "'family'"), ({"family": "nb"}, "'negative_binomial'")],
)
def test_an_unknown_keyword_suggests_the_nearest(options, advice):
    with pytest.raises((TypeError, bs.InputError), match=advice):
        bayes("poisson ~ s(x)", SIMULATED, **options)
