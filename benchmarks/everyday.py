"""The everyday models, for which `make speed` sets our time beside mgcv's."""

import re

import numpy as np
import pandas as pd

from benchmarks import sampling

# Those of `make sampling` that mgcv can fit, and three more. peers/everyday.R has mgcv's calls.
FROM_SAMPLING = (
    *("lidar, sigma", "motorcycle, sigma", "line, sigma", "fossil", "ragweed", "trade union"),
    *("bone density", "cairo", "chicago"),
)
MODELS = {name: sampling.MODELS[name] for name in FROM_SAMPLING} | {
    "three smooths": ("three", "y ~ s(a) + s(b) + s(c)", {}),
    "Student-t": ("motorcycle", "accel ~ s(times)", {"family": "student_t"}),
    "gamma": ("trade_union", "wage ~ s(age) + s(years.experience)", {"family": "gamma"}),
}
OTHERS = {name: sampling.MODELS[name] for name in ("lidar, decreasing", "lidar, breaks")}
TERMS = {
    "random slopes": ("sleep_study", "Reaction ~ Days + re(Subject, slope=Days)", {}),
    "random curves": ("sleep_study", "Reaction ~ s(Days, k=8) + s(Days, group=Subject, k=8)", {}),
    "te": ("quakes", "depth ~ te(long, lat, k=10)", {}),
    "ti": ("quakes", "depth ~ s(long, k=10) + s(lat, k=10) + ti(long, lat, k=6)", {}),
    "map": ("quakes", "depth ~ s(long, lat, k=100)", {}),
    "te, counts": ("quakes", "stations ~ te(mag, depth, k=6)", {"family": "negative_binomial"}),
}
FAMILIES = {
    "beta": ("gasoline_yield", "yield ~ s(temp, k=10) + gravity + pressure", {"family": "beta"}),
    "beta, 1,000 rows": ("shares", "y ~ s(x, k=20)", {"family": "beta"}),
    "zero-inflated": (
        "biochemists",
        "art ~ s(ment, k=10) + kid5",
        {"family": "zero_inflated_poisson", "zero": "s(ment, k=10)"},
    ),
    "ordinal": ("world_values", "level ~ s(age, k=20) + gender + country", {"family": "ordinal"}),
    "shash": (
        "bone_density",
        "spnbmd ~ s(age, k=20)",
        {"family": "shash", "sigma": "s(age, k=10)"},
    ),
    "zero-inflated negative binomial": (
        "biochemists",
        "art ~ s(ment, k=10) + kid5",
        {"family": "zero_inflated_negative_binomial", "zero": "ment"},
    ),
    "hurdle": (
        "affairs",
        "affairs ~ s(age, k=8) + rating",
        {"family": "hurdle_gamma", "zero": "s(age, k=8)"},
    ),
    "censored": ("affairs", "affairs ~ s(age, k=8) + rating", {"censored": "side"}),
}
# This mgcv has no such family.
ALONE = "zero-inflated negative binomial", "hurdle", "censored"
ALL = MODELS | OTHERS | TERMS | FAMILIES
LEVELS = {"Too Little": 1, "About Right": 2, "Too Much": 3}


def load(source):
    rng = np.random.default_rng(0)
    if source == "shares":
        mean = 0.5 + 0.4 * np.sin(6 * (x := rng.uniform(size=1000)))
        return pd.DataFrame({"x": x, "y": rng.beta(20 * mean, 20 * (1 - mean))})
    if source != "three":
        data = sampling.load(source)
        if data is not None and source == "world_values":
            return data.assign(level=data["poverty"].map(LEVELS))
        if data is not None and source == "affairs":
            return data.assign(side=np.where(data["affairs"] == 0, "left", "none"))
        return data
    data = pd.DataFrame(rng.uniform(size=(111, 3)), columns=list("abc"))
    return data.assign(y=data.eval("sin(6 * a) + b**2 + c") + rng.normal(0, 0.3, 111))


def with_k(text):
    """The formula with k = 20 in each spline, unless it gives a k."""
    return text if "k=" in text else re.sub(r"\b(s|cyclic)\(([\w.]+)", r"\1(\2, k=20", text)
