"""A posterior's parameters as tables, and as ArviZ's DataTree."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayes_splines.engines.draws import Draws, mixing
from bayes_splines.errors import InputError
from bayes_splines.model.regression import Regression
from bayes_splines.model.training import Training
from bayes_splines.posterior.bands import tails
from bayes_splines.posterior.loo import plain_labels
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.report import Report

if TYPE_CHECKING:
    import xarray as xr

_DIMENSIONS = {
    "lam": "smooth",
    "tau": "smooth",
    "edf": "smooth",
    "beta": "term",
    "coef": "column",
    "noise_coef": "noise_column",
    "changepoint": "break",
    "slope_change": "break",
}


def data_tree(regression: Regression, training: Training, draws: Draws) -> "xr.DataTree":
    """The groups `posterior`, `sample_stats` for Markov chains, and `observed_data`."""
    import xarray as xr

    names, beta = _parametric(regression, draws)
    chains, length = beta.shape[:2]
    axes = {"chain": np.arange(chains), "draw": np.arange(length)}
    variables = {
        name: (("chain", "draw", *([_DIMENSIONS[name]] if name in _DIMENSIONS else [])), values)
        for name, values in (draws.variables | {"beta": beta}).items()
    }
    labels = {"term": names} | ({"smooth": regression.labels} if regression.labels else {})
    groups = {"posterior": xr.Dataset(variables, axes | labels)}
    if draws.stats:
        stats = {name: (("chain", "draw"), values) for name, values in draws.stats.items()}
        groups["sample_stats"] = xr.Dataset(stats, axes)
    if (table := training.stored) is not None:
        y = table.y.astype(np.int64) if regression.family.discrete else table.y
        groups["observed_data"] = xr.Dataset({"y": ("obs", y)}, {"obs": plain_labels(table.index)})
    return xr.DataTree.from_dict(groups)


def parameters(posterior: Posterior, sampler: str, prob: float) -> Report:
    regression, draws, training = posterior.regression, posterior.draws, posterior.training
    variables = draws.variables
    series = {
        f"{name}[{label}]": variables[name][..., position]
        for position, label in enumerate(regression.labels)
        for name in ("lam", "tau", "edf")
    }
    series |= {name: variables[name] for name in ("sigma", "nu") if name in draws}
    names, beta = _parametric(regression, draws)
    rows = [*series.items(), *zip(names, np.moveaxis(beta, -1, 0), strict=True)]
    stacked = np.stack([values for _, values in rows], axis=-1)
    joined = stacked.reshape(draws.count, -1)
    table = _intervals(joined, [name for name, _ in rows], prob)
    table = table.assign(mean=joined.mean(axis=0), sd=joined.std(axis=0))
    if draws.health is not None:
        rhat, ess = mixing(stacked)
        table = table.assign(ess=ess.round(), r_hat=rhat)

    noise = f", sigma ~ {regression.noise_formula}" if regression.noise.terms else ""
    title = (
        f"{training.formula}{noise}: {regression.family_name} family, {training.count:,} rows, "
        f"{draws.count:,} {'exact' if sampler == 'exact' else 'NUTS'} draws"
    )
    smooths = [*regression.design.smooths, *regression.noise.smooths]
    sizes = ", ".join(dict.fromkeys(f"k = {s.basis.size} for {s.x.name}" for s in smooths))
    notes = [f"Intervals hold {100 * prob:g}%." + (f" Bases: {sizes}." if sizes else "")]
    if (breaks := regression.design.breaks) is not None:
        for positions in np.quantile(draws["changepoint"], [0.5, *tails(prob)], axis=0).T:
            notes.append(f"Break at {breaks.x.name} = {breaks.x.show_interval(*positions)}.")
    return Report.of(table, title, notes)


def changepoints(posterior: Posterior, prob: float) -> Report:
    breaks = posterior.regression.design.breaks
    if breaks is None:
        raise InputError("The model has no change points. Fit one such as 'y ~ breaks(x, n=1)'.")
    names = [f"break {number + 1}" for number in range(breaks.count)]
    encoded = _intervals(posterior.draws["changepoint"], names, prob)
    table = pd.DataFrame(
        {name: breaks.x.decode(encoded[name].to_numpy()) for name in encoded}, names
    )
    segments = slopes(posterior, prob)["median"].to_numpy()
    table = table.assign(slope_before=segments[:-1], slope_after=segments[1:])
    title = f"Breaks in {breaks.x.name}, with {100 * prob:g}% intervals"
    return Report.of(table, title, [f"Slopes are per {breaks.x.unit}."])


def slopes(posterior: Posterior, prob: float) -> pd.DataFrame:
    design, training, draws = posterior.regression.design, posterior.training, posterior.draws
    if design.breaks is not None:
        x = design.breaks.x
        edges, changes = training.percentiles[x.key][[0, -1]], draws["slope_change"]
    elif len(design.smooths) == 1:
        x, edges = design.smooths[0].x, design.smooths[0].basis.splines.breakpoints
        changes = np.empty((draws.count, 0))
    else:
        raise InputError("slopes() needs a model with breaks(), or with one piecewise() term.")
    at_edges = design.matrix(training.along(x, edges, training.held(None)))
    if design.breaks is not None:
        at_edges *= design.blocks < 0  # A season or a wiggle in x is no part of the segments.
    chords = draws["coef"] @ np.diff(at_edges, axis=0).T / np.diff(edges)
    values = chords + np.cumsum(np.pad(changes, ((0, 0), (1, 0))), axis=1)
    return _intervals(values, [f"segment {n + 1}" for n in range(values.shape[1])], prob)


def _parametric(regression: Regression, draws: Draws) -> tuple[list[str], Array]:
    """Draws of the unpenalized coefficients of both predictors, in the user's units."""
    names, reading = regression.design.parametric()
    values = [draws.variables["coef"] @ reading.T]
    if "noise_coef" in draws:
        noise_names, reading = regression.noise.parametric()
        names = names + [f"sigma: {name}" for name in noise_names]
        values.append(draws.variables["noise_coef"] @ reading.T)
    return names, np.concatenate(values, axis=-1)


def _intervals(draws: Array, names: list[str], prob: float) -> pd.DataFrame:
    quantiles = np.quantile(draws, [0.5, *tails(prob)], axis=0)
    return pd.DataFrame(quantiles.T, names, ["median", "lower", "upper"])
