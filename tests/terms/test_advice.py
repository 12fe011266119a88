"""A refusal names the term or family that does what was meant."""

import re

import pytest

import bayes_splines as bs
from tests.cases import bayes, sine

DATA = sine(60).assign(g=list("abc") * 20)


@pytest.mark.parametrize("fitter", [bayes, bs.least_squares])
@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.parametrize("term", ["s(x, g)", "te(x, g)", "ti(g, x)", "s(x, C(g))"])
def test_labels_as_an_axis_are_sent_to_by_and_group(fitter, dtype, term):
    with pytest.raises(bs.InputError, match=r"s\(x, by=(g|C\(g\))\).*s\(x, group=g\)"):
        fitter(f"y ~ {term}", DATA.astype({"g": dtype}))


def test_one_stray_cell_in_an_axis_is_still_named():
    z = DATA["x"].astype(object).mask(DATA.index == 7, "n.d.")
    with pytest.raises(bs.InputError, match=re.escape("'n.d.' in row 7")):
        bayes("y ~ te(x, z)", DATA.assign(z=z))


@pytest.mark.parametrize(
    ("family", "advice"), [("ziplss", "hurdle"), ("ziP()", "hurdle"), ("cnorm", "censored=")]
)
def test_a_family_of_mgcv_is_not_mistaken_for_ours(family, advice):
    with pytest.raises(bs.InputError, match=advice):
        bayes("y ~ x", DATA, family=family)
