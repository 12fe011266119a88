import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from tests.cases import bayes, sine

DATA = sine().assign(g=list("ab") * 100)


def test_a_line_and_a_smooth_without_one_are_the_whole_smooth():
    whole = bs.least_squares("y ~ s(x, k=12)", DATA)
    parts = bs.least_squares("y ~ x + s(x, k=12, line=False)", DATA)
    assert_allclose(parts.predict()["mean"], whole.predict()["mean"], atol=1e-6)
    assert parts.edf == pytest.approx(whole.edf)


def test_it_is_sampled_summarized_and_saved(tmp_path):
    fit = bayes("y ~ x + s(x, line=False)", DATA)
    assert_allclose(fit.predict()["mean"], np.sin(2 * np.pi * DATA["x"]), atol=0.2)
    fit.save(tmp_path / "fit.nc")
    assert repr(bs.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.parametrize("other", ["by=g", "shape='increasing'", "penalty=None"])
def test_keywords_that_need_the_line_are_refused(other):
    with pytest.raises(bs.InputError, match="line=False"):
        bayes(f"y ~ s(x, line=False, {other})", DATA)
