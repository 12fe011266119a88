"""Groups that have no columns give the answers of those that have."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_splines as bs
from bayes_splines.samplers.hmc import chains, sampling
from bayes_splines.support import arrays
from bayes_splines.terms import design
from tests.cases import assert_same_draws, bayes, sine


@cache
def subjects(rows=420, groups=120):
    rng, data = np.random.default_rng(1), sine(rows)
    g = np.append(np.arange(groups), rng.integers(groups, size=rows - groups))
    y = data["y"] + rng.normal(0, 0.4, groups)[g]
    return data.assign(
        g=g, y=y, arm=g % 2, w=rng.uniform(0.5, 2, rows), n=rng.poisson(np.exp(2 + y))
    )


NEW = {"x": [0.2, 0.5], "g": [3, 999], "arm": [1, 0]}


@pytest.mark.parametrize(
    ("terms", "lam"),
    [("re(g) + s(x, k=8) + arm", each) for each in ("reml", "gcv", "cv", [0.3, 0.1])]
    + [("x + re(g)", "reml")],
)
def test_least_squares(terms, lam, monkeypatch, tmp_path):
    def answers(fit):
        found = [
            fit.summary(),
            fit.coefficients,
            fit.predict(NEW),
            *fit.effects().values(),
            fit.leverage,
        ]
        return [
            np.array(each, dtype=float) for each in (*found, fit.smoother_matrix()[:3], fit.aic)
        ]

    monkeypatch.setattr(arrays, "CELLS_PER_CHUNK", 2000)
    bs.least_squares(f"y ~ {terms}", subjects(), lam=lam, weights="w").save(tmp_path / "fit.nc")
    fit = bs.load(tmp_path / "fit.nc")
    found, held = answers(fit), fit.with_smoothing(fit._core.solution.lam).loo().elpd_i
    assert fit._core.design.groups is not None
    monkeypatch.setattr(design, "INDEXED_FROM", np.inf)
    plain = bs.least_squares(f"y ~ {terms}", subjects(), lam=lam, weights="w")
    assert plain._core.design.groups is None
    for ours, theirs in zip(found, answers(plain), strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-5)
    assert_allclose(held, plain.with_smoothing(fit._core.solution.lam).loo().elpd_i, atol=1e-8)


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ re(g) + s(x, k=8) + arm", {"weights": "w"}),
        ("y ~ s(x, k=8) + re(g)", {"priors": {"sigma": bs.priors.HalfNormal(1)}}),
        ("y ~ s(x, k=8) + re(g)", {"sigma": "x"}),
        ("n ~ s(x, k=8) + re(g)", {"family": "poisson"}),
    ],
)
def test_posteriors(formula, options, monkeypatch):
    fit = bayes(formula, subjects(), **options)
    assert fit._core.design.groups is not None
    assert fit.curve().peak().median == pytest.approx(0.25, abs=0.05)
    assert np.isfinite(fit.prior_curve().values).all()
    monkeypatch.setattr(design, "INDEXED_FROM", np.inf)
    plain = bayes(formula, subjects(), **options)
    assert_same_draws(fit, plain)
    assert fit.edf == pytest.approx(plain.edf, rel=0.01)


def test_small_groups_of_binary_rows_take_few_steps():
    rng, g = np.random.default_rng(0), np.repeat(np.arange(1000), 5)
    x = rng.uniform(size=len(g))
    y = rng.logistic(np.sin(6 * x) + rng.normal(size=1000)[g]) > 0
    fit = bayes(
        "y ~ s(x, k=8) + re(g)", {"x": x, "g": g, "y": y}, family="binomial", sampler="split hmc"
    )
    assert not fit._core.draws.health.faults()
    assert fit._core.draws.stats["n_steps"].mean() < 6
    assert fit._core.draws["tau"][:, 1].mean() == pytest.approx(
        1, abs=3 * fit._core.draws["tau"][:, 1].std()
    )


def test_steps_in_single_precision_change_nothing(monkeypatch):
    def fit():
        return bayes(
            "n ~ s(x, k=8) + re(g)", subjects(5000, 1000), family="poisson", sampler="split hmc"
        )

    kinds, advance = set(), chains.Chains.advance

    def watched(self, *arguments):
        kinds.add(self.place.q.dtype.name)
        return advance(self, *arguments)

    monkeypatch.setattr(chains.Chains, "advance", watched)
    single = fit()
    assert kinds == {"float32"}
    assert all(each.dtype == float for each in single._core.draws.variables.values())
    monkeypatch.setattr(sampling, "ROUNDING", 0)
    assert_same_draws(single, fit())
    assert kinds == {"float32", "float64"}


def test_one_lambda_is_still_exact(monkeypatch):
    fit = bayes("y ~ x + re(g)", subjects())
    monkeypatch.setattr(design, "INDEXED_FROM", np.inf)
    assert fit.sampler == "exact"
    assert_frame_equal(fit.predict(NEW), bayes("y ~ x + re(g)", subjects()).predict(NEW))


def test_groups_do_not_count_as_coefficients(tmp_path):
    data = subjects(10_000, 4500)
    bayes("y ~ s(x, k=8) + re(g)", data, draws=500).save(tmp_path / "fit.nc")
    fit, closed = bs.load(tmp_path / "fit.nc"), bs.least_squares("y ~ s(x, k=8) + re(g)", data)
    tau = fit._core.draws["tau"][:, 1]
    assert abs(tau.mean() - 0.4) < 4 * tau.std()
    assert_allclose(fit.effects()["re(g)"]["mean"], closed.effects()["re(g)"]["mean"], atol=0.05)
    with pytest.raises(bs.InputError, match="60,000 groups and the limit is 50,000"):
        bs.least_squares("y ~ re(g)", sine(60_000).assign(g=range(60_000)))
