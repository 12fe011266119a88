"""Seeded combinations of family, terms and keywords, and cases of hard geometry, with their data.

formula, data, keywords = case(17)
fit = bs.fit(formula, data, **keywords)
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from benchmarks.simulation import TYPICAL, WITH_ZEROS, ar1, response

# The families take turns, and the commonest get more of them.
COMMONEST = (*["gaussian"] * 4, "binomial", "binomial", "poisson", "negative_binomial")
FAMILIES = (*TYPICAL, "categorical", *COMMONEST)
CENSORABLE = ("gaussian", "student_t", "shash", "gamma", "beta")
# Each term of x, and the part of the truth that goes with it.
CURVES = {
    "s(x)": "sin(6 * x)",
    "s(x) + s(z)": "sin(6 * x) + (z - 0.5)",
    "s(x, by=f)": "sin(6 * x + (f == 'b'))",
    "te(x, z)": "sin(4 * x) * 2 * z - 0.4",
    "s(x, shape='increasing')": "tanh(6 * x - 3)",
    "s(x, shape='convex')": "6 * (x - 0.4) ** 2 - 0.5",
    "breaks(x)": "4 * abs(x - 0.4) - 1",
}
# The categorical family takes none of these, nor ar().
NOT_FOR_LEVELS = "shape=", "breaks("


class Case(NamedTuple):
    formula: str
    data: pd.DataFrame
    keywords: dict[str, str]


def case(name: int | str, seed: int = 0) -> Case:
    """A combination by its number, or a hard case by its name. Another seed gives other ones."""
    if name in HARD:
        return HARD[name](np.random.default_rng(seed))
    number = int(name)
    rng = np.random.default_rng([seed, number])
    family = FAMILIES[number % len(FAMILIES)]
    grouping = _pick(rng, {"": 4, "re(g)": 3, "re(g, slope=x)": 2, "s(x, group=g)": 1})
    series = _pick(rng, {"": 13, "ar(t)": 3, "ar(t, by=g)": 3, "ar(t, by=g:h)": 1})
    curves = list(CURVES)
    if family == "categorical":
        series = ""
        curves = [curve for curve in curves if not any(map(curve.count, NOT_FOR_LEVELS))]
    data = _predictors(rng, grouping, series)
    terms, eta = _terms(rng, data, grouping, curves)
    eta += _typical(family)[0]
    terms += [series] if series else []
    columns, keywords = _response(rng, family, data, eta, correlated=bool(series))
    return Case(f"y ~ {' + '.join(terms)}", data.assign(**columns), {"family": family} | keywords)


def _typical(family: str) -> tuple[float, float | None]:
    """A family's typical linear predictor and σ."""
    return TYPICAL.get(family, (0, None))


def _pick(rng, odds: dict[str, int]) -> str:
    return str(rng.choice(list(odds), p=np.array([*odds.values()]) / sum(odds.values())))


def _predictors(rng, grouping: str, series: str) -> pd.DataFrame:
    """40 to 600 rows in the groups g, at the times t of each series. h cuts across g."""
    if grouping and rng.uniform() < 0.3:
        rows = int(rng.integers(450, 601))
        groups = int(rng.integers(101, 151))
    else:
        rows = round(40 * 15 ** rng.uniform())
        groups = int(rng.integers(5, min(rows // 6, 40) + 1))
    data = pd.DataFrame(
        {
            "x": rng.uniform(size=rows),
            "z": rng.uniform(size=rows),
            "month": rng.integers(12, size=rows),
            "f": rng.permutation(np.resize(["a", "b", "c"], rows)),
            "g": np.arange(rows) * groups // rows,
            "h": rng.integers(2 if "g:h" in series else 6, size=rows),
        }
    )
    within = [column for column in "gh" if column in series]
    data["t"] = data.groupby(within).cumcount() if within else np.arange(rows)
    if series and data["t"].max() >= 10 and rng.uniform() < 0.5:
        data["x"] = data["t"] / data["t"].max()  # The curve is a trend, which the series can mimic.
    return data


def _terms(rng, data: pd.DataFrame, grouping: str, curves: list[str]):
    """The terms but for a series, and a true linear predictor that has each of them."""
    curve = _pick(rng, dict.fromkeys(curves, 1) | {"s(x)": 3})
    terms = [curve]
    eta = data.eval(CURVES[curve]).to_numpy(float, copy=True)
    x = data["x"].to_numpy()
    if rng.uniform() < 0.2:
        terms.append("cyclic(month, period=12)")
        eta += 0.5 * np.cos(np.pi * data["month"].to_numpy() / 6)
    if rng.uniform() < 0.1:
        # The exposure is a series over all the rows, so the first three have no whole history.
        terms.append("lag(heat, 3, time=day)")
        data["day"] = np.arange(len(data))
        data["heat"] = ar1(rng, len(data), 0.6)
        eta += np.convolve(np.tanh(data["heat"]), [0.1, 0.2, 0.15, 0.05])[: len(data)]
    if grouping:
        terms.append(grouping)
        # A small sd is the harder case: the groups' τ then has a funnel.
        sd = rng.choice([0.1, 0.5])
        level, slope, wiggle = rng.normal(0, sd, (3, data["g"].max() + 1))[:, data["g"]]
        eta += level
        eta += 2 * slope * (x - 0.5) if "x" in grouping else 0
        eta += wiggle * np.cos(6 * x) if "group=" in grouping else 0
        if rng.uniform() < 0.3:
            terms.append("re(h)")
            eta += rng.normal(0, 0.4, 6)[data["h"]]
    return terms, eta


def _response(rng, family: str, data: pd.DataFrame, eta: np.ndarray, correlated: bool):
    """The keywords, and the columns that they and the response need."""
    rows = len(data)
    columns = {}
    keywords = {}
    sigma = _typical(family)[1]
    zero = 0.25
    size = 1
    if sigma and rng.uniform() < 0.35:
        log_ratios = {
            "s(x)": 0.5 * np.sin(4 * data["x"]),
            "f": 0.5 * (data["f"] == "c"),
            "re(g)": rng.normal(0, 0.3, rows)[data["g"]],
        }
        keywords["sigma"] = _pick(rng, {"s(x)": 2, "f": 1, "re(g)": 1})
        sigma = sigma * np.exp(np.asarray(log_ratios[keywords["sigma"]]))
    if family in WITH_ZEROS and rng.uniform() < 0.6:
        keywords["zero"] = _pick(rng, {"s(z)": 2, "f": 1})
        zero = expit(2 * data["z"].to_numpy() - 2)
    if family == "gaussian" and rng.uniform() < 0.2:
        keywords["weights"] = "w"
        columns["w"] = rng.uniform(0.3, 3, rows)
        sigma = sigma / np.sqrt(columns["w"])
    if family.endswith(("poisson", "binomial", "tweedie")) and rng.uniform() < 0.4:
        keywords["trials" if family == "binomial" else "exposure"] = "n"
        columns["n"] = size = rng.integers(1, 12, rows)

    noise = _series(rng, data) if correlated else 0
    if correlated and family == "gaussian":
        y = eta + sigma * noise
    else:
        y = response(family, eta + 0.4 * noise, rng, sigma, zero, size)
    if family in ("gaussian", "student_t") and "weights" not in keywords and rng.uniform() < 0.15:
        keywords["se"] = "error"
        columns["error"] = rng.uniform(0.1, 0.6, rows)
        y = rng.normal(y, columns["error"])
    if family in CENSORABLE and rng.uniform() < 0.2:
        keywords["censored"] = "side"
        limit = np.quantile(y, 0.25)
        columns["side"] = np.where(y < limit, "left", "none")
        y = np.maximum(y, limit)
    return columns | {"y": y}, keywords


def _series(rng, data: pd.DataFrame) -> np.ndarray:
    """AR(1) noise of unit variance. The rows that share a time are in different series."""
    t = data["t"].to_numpy()
    rho = rng.choice([0.3, 0.8])
    if data["t"].is_unique:
        return ar1(rng, len(t), rho)
    across_h = data.duplicated(["g", "t"]).any()
    series = data.groupby(["g", "h"] if across_h else "g").ngroup().to_numpy()
    return ar1(rng, (series.max() + 1, t.max() + 1), rho)[series, t]


def sigma_beside_states(rng) -> Case:
    """Large counts, whose overdispersion either σ or weakly correlated states could explain."""
    t = np.arange(200)
    eta = 5 + 0.3 * np.sin(t / 30) + 0.1 * ar1(rng, 200, 0.4)
    data = pd.DataFrame({"t": t, "y": response("negative_binomial", eta, rng, sigma=0.05)})
    return Case("y ~ s(t) + ar(t)", data, {"family": "negative_binomial"})


def noise_at_a_far_row(rng) -> Case:
    """The curve can pass through the far row, and σ there can then shrink without limit."""
    x = np.append(rng.lognormal(0, 0.4, 200), 6)
    y = rng.normal(2 * np.sqrt(x), 0.15 * x)
    return Case("y ~ s(x)", pd.DataFrame({"x": x, "y": y}), {"sigma": "s(x)"})


def one_row_level(rng) -> Case:
    """One level of the factor that σ depends on has a single row."""
    x = rng.uniform(size=91)
    g = np.repeat(["a", "b", "c", "d"], [30, 30, 30, 1])
    y = rng.normal(np.sin(6 * x), np.where(g == "b", 0.6, 0.3))
    return Case("y ~ s(x)", pd.DataFrame({"x": x, "g": g, "y": y}), {"sigma": "g"})


def heavy_censoring(rng) -> Case:
    """Seven rows in ten are below the limit, and over a stretch of x all are."""
    x = rng.uniform(size=300)
    y = rng.normal(np.sin(6 * x), 0.2 * np.exp(x))
    limit = np.quantile(y, 0.7)
    side = np.where(y < limit, "left", "none")
    data = pd.DataFrame({"x": x, "y": np.maximum(y, limit), "side": side})
    return Case("y ~ s(x)", data, {"sigma": "s(x)", "censored": "side"})


HARD = {
    hard.__name__: hard
    for hard in (sigma_beside_states, noise_at_a_far_row, one_row_level, heavy_censoring)
}
