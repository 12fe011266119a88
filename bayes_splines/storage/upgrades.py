"""Upgrades of a saved fit's document, each from one format version to the next."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_splines.inputs.columns import Column
from bayes_splines.terms.calls import Call
from bayes_splines.terms.formula import parse, parse_terms

type Document = dict[str, Any]


def read_version_1(path: Path) -> Document:
    """Read a file of version 1: a tree of records, each as a dict with its `record` name."""
    import xarray as xr

    # Nanoseconds, the default, reach back only to 1677.
    times = xr.coders.CFDatetimeCoder(time_unit="s")
    tree = xr.load_datatree(path.resolve(), engine="h5netcdf", decode_times=times)

    def decode(value: Any) -> Any:
        """Replace the tagged values in parsed JSON by arrays, row labels and dicts, recursively."""
        match value:
            case {"array": where}:
                return tree[where].to_numpy()
            case {"range": ends}:
                return pd.RangeIndex(*ends)
            case {"index": labels}:
                return pd.Index(decode(labels))
            case {"dict": items}:
                return {key: decode(each) for key, each in items.items()}
            case {"record": name, "fields": content}:
                return {"record": name} | decode({"dict": content})
        return list(map(decode, value)) if isinstance(value, list) else value

    fit, loo = decode(json.loads(tree["bayes_splines/fit"].item()))
    return fit | {"loo": loo}


def _from_1(fit: Document) -> Document:
    """Upgrade a document from version 1, whose keys were the names in the code of its time."""
    data = _data_from_1(fit["training"])
    formula = fit["training"]["formula"]
    calls = parse(formula).terms
    document = fit | {"formula": formula, "data": data}
    if fit["record"] == "KernelFit":
        return document | {"method": "kernel"}

    loo = fit.get("selection") or fit["loo"]
    # An interrupted refit could leave a score that is not a number.
    if loo and np.isfinite(loo["scores"]["log_density"]).all():
        document["loo"] = loo | loo["scores"]
    else:
        document["loo"] = None
    if fit["record"] == "LeastSquaresFit":
        solution = fit["solution"] | {"precision": fit["solution"]["penalty"]}
        return document | {
            "method": "least_squares",
            "terms": _terms(fit["terms"], calls, data),
            "solution": solution,
        }
    return document | _bayesian_from_1(fit, calls, data)


def _data_from_1(training: Document) -> Document:
    """Turn version 1's record of the training data into version 2's "data"."""
    table = training["stored"]
    rows = None
    if table:
        rows = table | {
            "labels": table["index"],
            "predictors": table["values"],
            "response": table["y"],
            "censoring": None,
        }
    data = training | training["schema"] | {"mean_weight": training["typical_weight"], "rows": rows}
    return data | {"censored": None, "levels": [], "transforms": {}}


def _bayesian_from_1(fit: Document, calls: tuple[Call, ...], data: Document) -> Document:
    """The keys that version 2 has for a Bayesian fit, from version 1's record of one."""
    model = fit["regression"]
    draws = fit["draws"]
    noise = model["noise_formula"]
    priors = model["priors"]
    quadrature = None
    if fit.get("exact"):
        quadrature = fit["exact"]["spectrum"] | {"log_lam": fit["exact"]["log_lam"]}
    return {
        "method": "bayesian",
        "family": model["family_name"],
        "terms": {
            "mu": _terms(model["design"], calls, data),
            "sigma": _terms(model["noise"], parse_terms(noise or "1"), data),
        },
        "formulas": {"sigma": noise} if noise else {},
        "choices": [],
        "copies": False,
        "priors": {name: priors[name] for name in ("ratio", "tau", "sigma", "noise_tau", "nu")},
        "coefficient_priors": priors["coefficients"],
        "draws": draws["variables"],
        "sample_stats": draws["stats"],
        "health": draws["health"],
        "statistics": fit["reduced"],
        "quadrature": quadrature,
    }


def _terms(design: Document, calls: tuple[Call, ...], data: Document) -> list[Document]:
    """Turn a design of version 1 into version 2's list of terms.

    In version 1, each level of a smooth with `by` was a term of its own, in the formula's order,
    and breaks were kept apart from the terms. `calls` are the formula's parsed terms.
    """
    splines = (call for call in calls if call.function in ("s", "piecewise", "cyclic"))
    terms: list[Document] = []
    for old in design["terms"]:
        if old["record"] == "RandomIntercepts":
            terms.append({"kind": "re", "group": f"group({old['group']['name']})"})
        elif old["record"] == "Linear":
            terms.append(old | {"kind": "C", "columns": _in_order(old, data)})
        elif not old["level"]:
            terms.append(_smooth(old, next(splines)))
        elif old["level"] == 1 and old["free"] > terms[-1]["free"]:
            terms[-1] |= {
                "shared": "first line",
                "coefficients": old["coefficients"],
                "free": old["free"],
            }
    breaks = design["breaks"]
    if breaks:
        # The term for breaks takes the place of any straight line in its x, and holds that line.
        x = breaks["x"]["name"]
        term = {"kind": "breaks", "x": x, "count": breaks["count"], "line": None}
        for place, line in enumerate(terms):
            if line.get("columns") == [x]:
                terms[place] = term | {"line": line}
                break
        else:
            terms.append(term)
    return terms


def _smooth(old: Document, call: Call) -> Document:
    """Flatten version 1's record of a smooth, and add the options from its call in the formula."""
    options = {name: value for name, value in call.options.items() if name != "by"}
    written = {
        "kind": call.function,
        "name": f"{call.function}({old['x']['name']})",
        "options": options,
    }
    spline = {"x": old["x"]["name"], "basis": old["basis"]["kind"], "wall_clock": False}
    spline |= {"axis": None, "spots": []}
    return old | old["basis"] | old["basis"]["splines"] | written | spline | {"shared": "nothing"}


def _in_order(linear: Document, data: Document) -> list[str]:
    """The keys of a product's columns, in the order in which the formula wrote them.

    Version 1 listed numbers and factors apart, so only the label, such as "a:x:b", has the order.
    """
    names = {f"{x['kind']}({x['name']})": x["name"] for x in data["predictors"]}
    numbers = list(linear["numbers"])
    factors = list(linear["factors"])
    keys = []
    unread = linear["label"] + ":"
    while numbers or factors:
        number_is_next = numbers and unread.startswith(numbers[0] + ":")
        key = numbers.pop(0) if number_is_next else factors.pop(0)
        keys.append(key)
        unread = unread.removeprefix(names.get(key, key) + ":")
    return keys


def _from_2(document: Document) -> Document:
    """Upgrade a document from version 2, which noted no failed refits or empty ordinal levels."""
    for term in _all_terms(document):
        # Every spline went on as a straight line, and none was held to be convex or concave.
        term.get("spline", term).setdefault("curvature", 0)
        term.get("spline", term).setdefault("trend", None)
        if term["kind"] == "random curves":
            term.update(pin=None, pin_slope=False)
    loo = document.get("loo")
    data = document["data"] | {"scale": document["data"]["levels"], "informs": False}
    data |= {"frequency": None, "events": False, "entry": None, "typical_se": None, "units": []}
    data["release"] = "0.3.0 or earlier"
    data |= {"histories": [], "without_history": 0, "incomplete": 0, "nominal": False}
    if data["rows"] is not None:
        data["rows"] = data["rows"] | {"entry": None}
    document = _with_series_and_route(document)
    if loo:
        loo = loo | {"faults": ""}
    return document | {"data": data, "loo": loo}


def _all_terms(document: Document) -> list[Document]:
    """Every term in a document, whether they are listed by parameter, in one list or not at all."""
    terms = document.get("terms", [])
    if isinstance(terms, dict):
        return [term for of_parameter in terms.values() for term in of_parameter]
    return terms


def _with_series_and_route(document: Document) -> Document:
    """Make each ar()'s `by` a list, which in version 2 was one column, and add an empty route."""
    names = {}
    for predictor in document["data"]["predictors"]:
        column = Column(predictor["name"], predictor["kind"])
        names[column.key] = [column.name] if column.kind == "group" else []

    def upgraded_term(term: Document) -> Document:
        if term["kind"] != "ar":
            return term
        by = [term["by"]] if term["by"] else []
        # Every ρ then had a uniform prior.
        return term | {"by": by, "within": names.get(term["by"], []), "state_rho_prior": [1, 1]}

    def upgraded(terms: list[Document]) -> list[Document]:
        return [upgraded_term(term) for term in terms]

    if document["method"] == "least_squares":
        return document | {"terms": upgraded(document["terms"])}
    if document["method"] == "bayesian":
        terms = {name: upgraded(listed) for name, listed in document["terms"].items()}
        return document | {"terms": terms, "route": "", "noise_weighed": False, "time_cells": None}
    return document


# By the version that each upgrades from.
UPGRADES: dict[int, Callable[[Document], Document]] = {1: _from_1, 2: _from_2}
