"""Lags are found by time, whatever the order of the rows, their gaps or their series."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import bayes_splines as bs
from bayes_splines.inputs.histories import History

pytestmark = pytest.mark.filterwarnings("error::bayes_splines.FitWarning")


def earlier(frame, longest=2, by=()):
    history = History("x", longest, "t", by).measured(frame)
    return np.column_stack(list(history.look_up(frame).values()))


def days(count=40):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"t": range(count), "x": rng.normal(size=count), "y": rng.normal(size=count)}
    )


def closed_form(data, term="lag(x, 3, time=t, linear=True)"):
    return bs.least_squares(f"y ~ {term}", data, lam=1.0)


@given(seed=st.integers(0, 1000), step=st.sampled_from([1, 7, 0.1]))
def test_each_lag_is_the_value_of_the_same_series_so_many_steps_before(seed, step):
    rng = np.random.default_rng(seed)
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2], range(15)], names=["g", "h", "number"])
    frame = index.to_frame(index=False).sample(frac=0.8, random_state=rng)
    frame = frame.assign(t=1990 + step * frame["number"], x=rng.normal(size=len(frame)))
    frame.loc[frame.index[:3], "x"] = np.nan
    values = frame.set_index(["g", "h", "number"])["x"].to_dict()
    expected = [
        [values.get((row.g, row.h, row.number - lag), np.nan) for lag in (1, 2)]
        for row in frame.itertuples()
    ]
    assert_array_equal(earlier(frame, by=("g", "h")), expected)


@pytest.mark.parametrize(
    "times",
    [
        pd.date_range("2001-01-01", periods=300, freq="MS"),
        pd.date_range("2024-03-01", periods=300, freq="D", tz="Europe/Oslo"),
        pd.date_range("2024-10-20", periods=300, freq="h", tz="America/Chicago"),
        pd.period_range("1950Q1", periods=300, freq="Q"),
        pd.date_range("2024-01-01", periods=300).strftime("%Y-%m-%d"),
    ],
    ids=["months", "days across a change of clocks", "hours", "quarters", "text"],
)
def test_a_step_of_the_calendar_is_one_lag(times):
    frame = pd.DataFrame({"t": times, "x": np.arange(300.0)})
    assert_array_equal(earlier(frame, 24)[:, -1], frame["x"].shift(24))


def test_a_row_with_no_response_still_gives_its_exposure():
    data = days()
    with pytest.warns(bs.FitWarning, match="1 of 40 rows with missing values"):
        fit = closed_form(data.assign(y=data["y"].mask(data["t"] == 20)))
    assert fit.data.index.tolist() == [t for t in range(3, 40) if t != 20]


def test_the_rows_after_a_gap_are_left_out_and_counted():
    with pytest.warns(bs.FitWarning, match="Left out 6 of 39 rows without a whole history"):
        fit = closed_form(days().drop(20))
    assert fit.data.index.tolist() == [*range(3, 20), *range(24, 40)]


def test_the_order_of_the_rows_does_not_matter():
    shuffled = closed_form(days().sample(frac=1, random_state=0)).predict().sort_index()
    pd.testing.assert_frame_equal(shuffled, closed_form(days()).predict(), check_index_type=False)


def test_rows_at_one_time_may_share_an_exposure_but_not_differ_in_it():
    strata = pd.concat([days(), days().assign(y=0.0)], ignore_index=True)
    assert len(closed_form(strata).data) == 74
    cities = strata.assign(x=np.arange(80.0) % 7, city=np.repeat(["a", "b"], 40))
    with pytest.raises(bs.InputError, match=r"Rows 0 and 40 have the same 't'.*by="):
        closed_form(cities)
    assert len(closed_form(cities, "lag(x, 3, time=t, by=city)").data) == 74


def test_new_rows_take_their_history_from_the_new_data():
    fit = closed_form(days())
    with pytest.warns(bs.FitWarning, match="3 of 10 rows lack a whole history"):
        predicted = fit.predict(days()[10:20].drop(columns="y"))["mean"]
    assert predicted[:3].isna().all()
    np.testing.assert_allclose(predicted[3:], fit.predict()["mean"].loc[13:19])
    with pytest.raises(bs.InputError, match="No row has a whole history"):
        fit.predict(days()[:2])


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("lag(x, 3)", "needs time="),
        ("lag(x, time=t)", "needs n="),
        ("lag(x, 0, time=t)", "longest lag"),
        ("lag(x, 2.5, time=t)", "longest lag"),
        ("lag(x, 1000000, time=t)", "the limit is 400"),
        ("lag(x, 50, time=t)", "No row has x at each of the 50 earlier steps"),
        ("lag(x, 3, time=t, by=t)", "no series has rows at two times"),
        ("lag(x, 3, time=log1p(t))", "as it is"),
        ("lag(x, 3, time=t, linear=True, k=5)", "takes no k="),
        ("lag(x, 3, time=t) + lag(x, 2, time=t)", "appears twice"),
    ],
)
def test_a_lag_that_cannot_be_built_is_refused(term, words):
    with pytest.raises(bs.InputError, match=words):
        closed_form(days(), term)
