"""Writes small saved fits in the current format, and what they answer. Later releases must agree.

Run it once for each new format version: python -m tests.references.make_saved
It adds the fits that the version's folder lacks, and never replaces one.
"""

import json
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from bayes_splines.storage import FORMAT_VERSION
from tests.cases import KINDS, SIMULATED

FEW = {"draws": 20, "chains": 2, "seed": 1, "progress": False}
few = partial(bs.fit, **FEW)


def answers(fit):
    rows = SIMULATED[:4] if fit._core.training.stored is None else None
    nominal = fit._core.family.nominal
    predictions = fit.probabilities(rows) if nominal else fit.predict(rows)
    found = {
        "predictions": predictions.iloc[:4, :5].to_numpy().tolist(),
        "summary": fit.summary().iloc[:, 0].tolist(),
        "edf": fit.edf,
    }
    if rows is None:
        found["elpd"] = fit.loo().elpd
    if isinstance(fit, bs.BayesianFit):
        curve = fit.curve(of=predictions.columns[0] if nominal else "mean")
        found["peak"] = float(np.median(curve.peak().positions))
        found["simulated"] = fit.posterior_predictive(rows)[0, 0, :4].to_numpy().tolist()
    return found


def zoned(data):
    hours = pd.date_range("2024-03-29", periods=len(data), freq="2h", tz="Europe/Oslo")
    return few("gaussian ~ cyclic(t, period='24h', k=5)", data.assign(t=hours))


def partitioned(data):
    import dask.dataframe as dd

    return few("gaussian ~ s(x, k=6) + g", dd.from_pandas(SIMULATED, npartitions=2))


def old_dates(data):
    years = pd.DatetimeIndex(np.datetime64("1659", "Y") + np.arange(len(data)), dtype="M8[s]")
    return few("gaussian ~ s(x, k=6)", data.set_axis(years))


def of_subjects(make, formula, **options):
    """A case with 100 groups, which is enough for them to have no columns."""
    rows = np.arange(len(SIMULATED))
    data = SIMULATED.assign(subject=rows % 100, day=rows // 100).eval("y = additive + 7 * x")
    return lambda _: make(formula, data, **options)


def cases():
    """One fit of each kind in the contract suite, and some that store what those do not."""
    contract = {
        f"kind {name}": partial(make, **FEW) if getattr(make, "func", None) is bs.fit else make
        for name, make in KINDS.items()
    }
    priors = {"tau": bs.priors.HalfNormal(2), "coefficients": {"z": bs.priors.Normal(0, 3)}}
    return contract | {
        "groups and series": of_subjects(few, "y ~ x + re(subject) + ar(day, by=subject)"),
        "groups and series reml": of_subjects(
            bs.least_squares, "y ~ x + re(subject) + ar(day, by=subject)"
        ),
        "groups and shape": of_subjects(few, "y ~ re(subject) + s(x, k=5, shape='increasing')"),
        "groups in the noise": of_subjects(few, "y ~ x", sigma="re(subject)"),
        "zoned cycle": zoned,
        "dask": partitioned,
        "old dates": old_dates,
        "departures": partial(few, "grouped ~ s(x, k=5) + s(x, by=g, k=5)"),
        "sticks by group": partial(bs.least_squares, "grouped ~ piecewise(x, knots=[0.5], by=g)"),
        "breaks and noise": partial(few, "varying ~ breaks(x)", sigma="x"),
        "priors": partial(few, "gaussian ~ s(x, k=6) + z", priors=priors),
        "rough spot": partial(few, "gaussian ~ s(x, k=6, adaptive=[[0.2, 0.6]])"),
        "log axis": partial(few, "gaussian ~ s(x, k=6, axis='log', origin=-0.1)"),
        "series": partial(few, "gaussian ~ s(x, k=6) + ar(x, by=g)"),
        "latent series": partial(few, "poisson ~ s(x, k=6) + ar(x)", family="poisson"),
        "slopes": partial(few, "additive ~ re(g, slope=x) + re(g:site)"),
        "group curves": partial(few, "grouped ~ s(x, k=5) + s(x, group=g, k=5)"),
        "tensor": partial(few, "additive ~ te(x, z, k=4)"),
        "interaction": partial(bs.least_squares, "additive ~ x + z + ti(x, z, k=4)"),
        "map": partial(few, "additive ~ s(x, z, k=8)"),
        "transforms": partial(few, "log(gamma) ~ s(x, k=6) + offset(log(size))"),
        "shash": partial(few, "gamma ~ s(x, k=6)", family="shash", skew="x"),
        "zeros": partial(few, "poisson ~ s(x, k=6)", family="zero_inflated_poisson", zero="x"),
        "hurdle": partial(few, "poisson ~ s(x, k=6)", family="hurdle_gamma"),
        "beta": lambda data: few(
            "y ~ s(x, k=6)", data.eval("y = gamma / (1 + gamma)"), family="beta"
        ),
        "ordinal": lambda data: few(
            "y ~ s(x, k=6)",
            data.assign(y=pd.qcut(data["gaussian"], 3, list("abc"))),
            family="ordinal",
        ),
        "hazard": lambda data: few(
            "gamma ~ s(x, k=6)",
            data.assign(event=np.arange(len(data)) % 4 > 0, entry=data["gamma"] / 3),
            family="hazard",
            event="event",
            entry="entry",
        ),
        "frequencies": lambda data: few(
            "poisson ~ s(x, k=6) + C(g, ref='b')",
            data.assign(n=np.arange(len(data)) % 3),
            family="poisson",
            frequency="n",
        ),
        "trend": lambda data: few(
            "gaussian ~ s(t, k=6, trend=True)", data.assign(t=np.arange(len(data)))
        ),
        "series within pairs": of_subjects(few, "y ~ x + ar(day, by=subject:g)"),
        "tweedie": partial(few, "poisson ~ s(x, k=6)", family="tweedie", exposure="size"),
        "categorical": partial(few, "g ~ s(x, k=6) + z", family="categorical"),
        "convex": partial(few, "gaussian ~ s(x, k=6, shape=['decreasing', 'convex'])"),
        "known errors": lambda data: few(
            "gaussian ~ s(x, k=6)", data.assign(se=0.1 + data["z"] / 4), se="se"
        ),
        "lag": lambda data: few(
            "poisson ~ lag(log1p(x), 2, time=t, by=half, k=5)",
            data.assign(t=np.arange(len(data)) // 2, half=np.arange(len(data)) % 2),
            family="poisson",
        ),
        "censored": lambda data: few(
            "gaussian ~ s(x, k=6)",
            data.assign(c=np.resize(["none", "left", "none", "right"], len(data))),
            censored="c",
        ),
    }


def main():
    warnings.simplefilter("ignore", bs.FitWarning)
    folder = Path(__file__).parent / f"format_{FORMAT_VERSION}"
    folder.mkdir(exist_ok=True)
    record = folder / "answers.json"
    found = json.loads(record.read_text()) if record.exists() else {}
    for name, make in cases().items():
        if (stem := name.replace(" ", "_")) not in found:
            fit = make(SIMULATED[::10])
            # The answers come first, so that the file holds any scores that took refits.
            found[stem] = answers(fit)
            fit.save(folder / f"{stem}.nc")
            record.write_text(json.dumps(found))


if __name__ == "__main__":
    main()
