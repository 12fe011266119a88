"""A label in a file is the label that it was in the frame."""

import datetime
import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import bayes_splines as bs
from bayes_splines.cli import main

GROUP = np.arange(120) % 12
Y = 3 * np.sin(GROUP) + np.random.default_rng(0).normal(0, 0.1, 120)
LABELS = {
    "ids": pl.Series([12 * 10**17 + int(n) for n in GROUP]),
    "float32": pl.Series(1.1 + GROUP / 10, dtype=pl.Float32),
    "dates": pl.Series([datetime.date(2024, 1, 1 + n) for n in GROUP]),
    "categorical": pl.Series([f"site {11 - n}" for n in GROUP], dtype=pl.Categorical),
}


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("kind", LABELS)
def test_a_fit_to_a_frame_knows_the_groups_in_its_file(kind, suffix, tmp_path, capsys):
    frame = pl.DataFrame({"g": LABELS[kind].clone().scatter(5, None), "y": Y})
    file = tmp_path / f"data.{suffix}"
    getattr(frame, f"write_{suffix}")(file)
    bs.least_squares("y ~ re(g)", frame).save(tmp_path / "fit.nc")
    main(["predict", str(tmp_path / "fit.nc"), str(file)])
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"g": str})
    assert_allclose(found["mean"].drop(5), np.delete(3 * np.sin(GROUP), 5), atol=0.15)
    assert found["g"].nunique() == 12
