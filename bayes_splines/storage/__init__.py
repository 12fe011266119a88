"""Saving a fit as one netCDF file, and loading it without running or recomputing anything.

A fit is a tree of frozen records. The tree goes into one JSON text and its arrays into variables.
Loading builds only the records named in `RECORDS`, so a file can hold no code. Those names and the
records' fields are the file format: to change one, raise `FORMAT_VERSION` and migrate old files.
"""

import json
from dataclasses import fields
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.bases.basis import Basis
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.engines.draws import Draws, Health, Settings
from bayes_splines.engines.gaussian.penalized import Solution
from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.engines.gaussian.spectrum import Spectrum
from bayes_splines.errors import InputError
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Schema
from bayes_splines.inputs.table import Table
from bayes_splines.model.regression import Regression
from bayes_splines.model.training import Training
from bayes_splines.posterior.loo import Scores, Validation, plain_labels
from bayes_splines.posterior.summaries import data_tree
from bayes_splines.priors import Prior, Priors
from bayes_splines.results.base import Fit
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.results.exact import ExactFit
from bayes_splines.results.kernel import KernelFit
from bayes_splines.results.least_squares import LeastSquaresFit
from bayes_splines.storage import netcdf
from bayes_splines.terms.design import Breaks, Design
from bayes_splines.terms.parametric import Linear, RandomIntercepts
from bayes_splines.terms.smooth import Smooth

FORMAT_VERSION = 2
GROUP = "bayes_splines"
RECORDS: dict[str, Any] = {
    record.__name__: record
    for record in (
        *(BayesianFit, ExactFit, LeastSquaresFit, KernelFit),
        *(Training, Schema, Column, Table),
        *(
            Regression,
            Priors,
            Prior,
            Design,
            Breaks,
            Smooth,
            Linear,
            RandomIntercepts,
            Basis,
            BSplines,
        ),
        *(Draws, Health, Settings, ExactPosterior, Spectrum, Reduced, Solution, Validation, Scores),
    )
}


def save(fit: Fit, path: str | PathLike[str]) -> None:
    """Write a fit. A file already at that path is replaced only once the new one is whole."""
    import xarray as xr

    bayesian = isinstance(fit, BayesianFit)
    tree = (
        data_tree(fit.regression, fit.training, fit.draws)
        if isinstance(fit, BayesianFit)
        else xr.DataTree()
    )
    written = {
        id(variable.data): f"{group.name}/{name}"
        for group in tree.children.values()
        for name, variable in group.data_vars.items()
    }
    own: dict[str, Any] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            if id(value) not in written:
                name = f"array_{len(own)}"
                plain = value.view(np.int64) if value.dtype.kind == "M" else value
                own[name] = [f"{name}_{axis}" for axis in range(value.ndim)], plain
                written[id(value)] = f"{GROUP}/{name}"
            return {"array": written[id(value)], "dtype": value.dtype.name}
        if isinstance(value, pd.RangeIndex):
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, pd.Index):
            labels = plain_labels(value)
            return {
                "index": labels.tolist() if labels.dtype == object else encode(labels.to_numpy())
            }
        if isinstance(value, dict):
            return {"dict": {key: encode(each) for key, each in value.items()}}
        if isinstance(value, tuple):
            return [encode(each) for each in value]
        if type(value).__name__ in RECORDS:
            content = {each.name: encode(getattr(value, each.name)) for each in fields(value)}
            return {"record": type(value).__name__, "fields": content}
        return value.item() if isinstance(value, np.generic) else value

    # These LOO scores may need refits, which a loaded fit must not have to sample for.
    sampled = bayesian and not isinstance(fit, ExactFit) and fit.training.stored is not None
    text = json.dumps(encode((fit, _validation(fit) if sampled else None)))
    tree[GROUP] = xr.Dataset(own | {"fit": ("byte", np.frombuffer(text.encode(), np.uint8))})
    tree.attrs = {"bayes_splines_format": FORMAT_VERSION, "formula": fit.formula}
    netcdf.write(tree, Path(path))


def load(path: str | PathLike[str]) -> Any:
    """Read the fit that `save` wrote.

    Examples
    --------
    >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle())
    >>> fit.save(folder / "fit.nc")
    >>> bs.load(folder / "fit.nc").predict().equals(fit.predict())
    True
    """
    file = Path(path).expanduser()
    with netcdf.opened(file) as stored:
        version = np.ravel(stored.attrs.get("bayes_splines_format", "none"))[0]
        if not isinstance(version, np.integer):
            raise InputError(f"{file} is not a saved fit. Give a file that fit.save() wrote.")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{file} has format version {version}, and this release reads up to "
                f"{FORMAT_VERSION}. Upgrade bayes_splines to open the newer format."
            )
        if version == 1:
            import xarray as xr

            # Nanoseconds, the default, reach back only to 1677.
            times = xr.coders.CFDatetimeCoder(time_unit="s")
            stored = xr.load_datatree(file.resolve(), engine="h5netcdf", decode_times=times)
        text = stored[f"{GROUP}/fit"]
        fit, validation = _decoded(
            json.loads(text.item() if version == 1 else text[()].tobytes()), stored
        )
        if not isinstance(fit, Fit):
            raise TypeError(type(fit))
    # An interrupted refit could once leave a score that is not a number.
    if validation is not None and np.isfinite(validation.scores.log_density).all():
        vars(fit)["validation"] = validation
    return fit


def _decoded(value: Any, stored: Any) -> Any:
    match value:
        case {"array": where}:
            return np.asarray(stored[where][()]).astype(value.get("dtype", stored[where].dtype))
        case {"range": ends}:
            return pd.RangeIndex(*ends)
        case {"index": labels}:
            return pd.Index(labels if isinstance(labels, list) else _decoded(labels, stored))
        case {"dict": items}:
            return {key: _decoded(each, stored) for key, each in items.items()}
        case {"record": name, "fields": content}:
            return RECORDS[name](**_decoded({"dict": content}, stored))
    return tuple(_decoded(each, stored) for each in value) if isinstance(value, list) else value


def _validation(fit: Fit) -> Validation | None:
    try:
        return fit.validation
    except InputError:
        return None  # The fit has no LOO, and the loaded one will say why when it is asked.
