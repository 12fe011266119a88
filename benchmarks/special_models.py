"""Real models with a Tweedie or categorical response, known errors, a convex curve or lags.

mgcv has the first two families, and lags by its summation convention. For the others it fits the
nearest model that it has: one with weights, and one with no constraint.
"""

import numpy as np
import pandas as pd

from benchmarks.real_models import RealModel, gam, row_number

VOTE = "s(age) + s(Europe) + Blair + Hague + Kennedy + gender"
LAG_MATRICES = "past <- embed(d$Temperature, 8); lags <- col(past); d <- d[-(1:7), ]"
ELECTRICITY = "Demand ~ te(past, lags, k=c(10, 5)) + s(day) + WorkDay"


def log_risk_ratio(data: pd.DataFrame) -> pd.Series:
    return np.log(data["BCGTB"] / data["BCGVacc"] / (data["NoVaccTB"] / data["NoVacc"]))


def its_standard_error(data: pd.DataFrame) -> pd.Series:
    return data.eval("sqrt(1 / BCGTB - 1 / BCGVacc + 1 / NoVaccTB - 1 / NoVacc)")


MODELS = {
    "rain": RealModel(
        "crch::RainIbk",
        "rain ~ s(forecast) + cyclic(day, period=365.25)",
        gam("rain ~ s(forecast) + s(day, bs='cc')", "tw()"),
        {"family": "tweedie"},
        derived={
            "forecast": lambda data: data.filter(like="rainfc").mean(axis=1),
            "day": lambda data: pd.to_datetime(data["rownames"]).dt.day_of_year,
        },
    ),
    "votes": RealModel(
        "carData::BEPS",
        f"vote ~ {VOTE}",
        gam(f"list(I(as.integer(vote) - 1) ~ {VOTE}, ~ {VOTE})", "multinom(K=2)"),
        {"family": "categorical"},
    ),
    "bcg": RealModel(
        "HSAUR::BCG",
        "effect ~ s(Latitude)",
        "gam(effect ~ s(Latitude, k=5), data = d, weights = error^-2, method = 'REML')",
        {"se": "error"},
        derived={"effect": log_risk_ratio, "error": its_standard_error},
    ),
    "house values": RealModel(
        "MASS::Boston",
        "medv ~ s(lstat, shape=['decreasing', 'convex'])",
        gam("medv ~ s(lstat)"),
    ),
    "electricity": RealModel(
        "fpp2::elecdaily",
        "Demand ~ lag(Temperature, 7, time=day) + s(day) + WorkDay",
        f"{{{LAG_MATRICES}; {gam(ELECTRICITY)}}}",
        derived={"day": row_number},
    ),
}
