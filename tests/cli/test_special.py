"""Lags, amounts, categories and known errors, from the command line."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from benchmarks import lags
from benchmarks.simulation import response


def table(rows=150):
    rng = np.random.default_rng(0)
    x = rng.uniform(size=rows)
    columns = {
        family: response(family, np.sin(5 * x), rng) for family in ("tweedie", "categorical")
    }
    return pd.DataFrame({"x": x, "error": 0.2 + x / 5, "y": rng.normal(x, 0.4), **columns})


def fitted_with_a_whole_report(command, *arguments):
    status, _, errors = command("fit", "data.csv", *arguments, "--out", "out")
    assert status == 0, errors
    assert "Not shown" not in Path("out/report.html").read_text(encoding="utf-8")
    assert {"bands.png", "terms.png", "check.png"} <= {path.name for path in Path("out").iterdir()}
    return bs.load("out/fit.nc")


@pytest.mark.parametrize(
    "arguments",
    [
        ("tweedie ~ s(x)", "--family", "tweedie"),
        ("categorical ~ s(x)", "--family", "categorical"),
        ("y ~ s(x, shape=['increasing', 'concave'], k=6)", "--se", "error"),
    ],
    ids=["tweedie", "categorical", "known errors"],
)
def test_a_fit_is_reported_and_predicts(command, arguments):
    data = table()
    data.to_csv("data.csv", index=False)
    expected = fitted_with_a_whole_report(command, *arguments).predict(data).select_dtypes(float)
    predicted = pd.read_csv(io.StringIO(command("predict", "out/fit.nc", "data.csv")[1]))
    assert_allclose(predicted[expected.columns], expected, rtol=1e-5)


def test_a_level_is_chosen_for_a_ratio(command):
    bs.fit("categorical ~ x", table(), family="categorical", seed=1).save("fit.nc")
    assert "risk ratio for categorical = east" in command("ratio", "fit.nc", "x", "--of", "east")[1]
    assert "Choose a level" in command("ratio", "fit.nc", "x")[2]


def test_lags_are_fitted_along_dates_and_questioned(command):
    data = lags.simulate("heat and cold", 0, days=400)
    data["date"] = pd.date_range("2020-01-13", periods=400).strftime("%d/%m/%Y")
    data[::-1].to_csv("data.csv", index=False)
    fit = fitted_with_a_whole_report(
        command, "y ~ lag(x, 7, time=date, k=6)", "--family", "poisson"
    )
    assert Path("out/lags.png").exists()

    files = "--csv", "table.csv", "--figure", "lags.svg"
    status, output, errors = command("lags", "out/fit.nc", "x", "--reference", 0, *files)
    assert status == 0, errors
    assert str(fit.lags().attributable(0)) in output
    assert_allclose(pd.read_csv("table.csv", index_col=0), fit.lags().cumulative(0).table(), 1e-5)
