"""No work is lost to an interrupt, a process boundary, an edit, a thread or a read-only home."""

import os
import signal
import threading
import time
from dataclasses import replace

import numpy as np
import pytest

import bayes_splines as bs
from tests.cases import bayes, sine


def interrupted(work, after):
    timer = threading.Timer(after, os.kill, [os.getpid(), signal.SIGINT])
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            work()
    finally:
        timer.cancel()


@pytest.mark.filterwarnings("ignore::bayes_splines.FitWarning")
@pytest.mark.parametrize(
    "formula", ["y ~ s(x, k=8)", pytest.param("y ~ breaks(x)", marks=pytest.mark.slow)]
)
def test_ctrl_c_stops_a_fit(formula):
    def fit(draws):
        return bayes(formula, sine(), sampler="nuts", draws=draws, chains=2)

    fit(10)
    start = time.perf_counter()
    fit(10)
    interrupted(lambda: fit(1_000_000), after=time.perf_counter() - start + 0.5)


def test_ctrl_c_in_a_refit_leaves_no_score_behind():
    data = sine(60)
    data.loc[5, "y"] += 3
    fit = bayes("y ~ s(x, k=12)", data, sampler="nuts")
    endless = replace(fit, settings=replace(fit.settings, draws=1_000_000))
    interrupted(endless.loo, after=1.5)
    assert "validation" not in vars(endless)


def test_a_score_that_is_not_a_number_is_neither_kept_nor_saved(monkeypatch, tmp_path):
    fit = bayes("y ~ breaks(x)", sine())
    spoilt = replace(fit).validation
    spoilt.scores.log_density[3] = np.nan
    with monkeypatch.context() as patch:
        patch.setattr(type(fit), "_leave_one_out", lambda _: spoilt)
        with pytest.raises(bs.InputError, match="row 3 no finite"):
            fit.loo()
        fit.save(tmp_path / "fit.nc")
    assert bs.load(tmp_path / "fit.nc").loo().elpd == fit.loo().elpd
