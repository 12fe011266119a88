"""One small model for each family, block and pairing of blocks, for the tests of the samplers."""

import numpy as np

import bayes_splines as bs
from bayes_splines.families import FAMILIES
from tests.cases import ADDITIVE, SIMULATED

DATA = SIMULATED.assign(subject=np.arange(len(SIMULATED)) % 110, rounded=SIMULATED["x"].round(1))
DATA["rising"] = DATA["gaussian"] + 7 * DATA["x"]
DATA["t"] = DATA["z"].rank(method="first") ** 1.1
DATA["class"] = np.arange(len(DATA)) % 21
DATA["rater"] = np.arange(len(DATA)) % 101
DATA["far"] = np.append([4, -2], DATA["x"][2:])
DATA["day"] = np.arange(len(DATA))
DATA["beta"], DATA["shash"] = DATA["gamma"] / (1 + DATA["gamma"]), np.log1p(DATA["gamma"])
DATA["ordinal"] = np.clip(DATA["poisson"] // 4, 0, 3) ** 2
for name in ("zero_inflated_poisson", "zero_inflated_negative_binomial", "hurdle_gamma"):
    DATA[name] = DATA[name.split("_", 1 + ("zero" in name))[-1]] * (DATA["z"] > 0.3)
DATA["tweedie"] = DATA["hurdle_gamma"]
DATA["se"] = 0.1 + DATA["z"] / 3
DATA["side"] = np.resize(["none", "left", "none", "right", "none"], len(DATA))
DATA["event"], DATA["entry"] = DATA["side"] == "none", DATA["gamma"] * (DATA["z"] > 0.7) / 2
HAZARD = {"family": "hazard", "event": "event"}
COUNTS = {"family": "poisson"}
MILD = bs.priors.HalfNormal(1)
MODELS = {
    **{
        name: (
            f"{name} ~ s(x, k=6)",
            {"family": name} | ({each.column: "size"} if each.column else {}),
        )
        for name, each in FAMILIES.items()
        if name in DATA
    },
    **{
        f"censored {name}": (
            f"{name} ~ s(x, k=6)",
            {"family": name, "censored": "side", "sigma": "z"},
        )
        for name, each in FAMILIES.items()
        if each.censorable
    },
    "known errors": ("gaussian ~ s(x, k=6) + ar(day)", {"se": "se"}),
    "known errors with tails": (
        "student_t ~ s(x, k=6)",
        {"family": "student_t", "se": "se", "censored": "side", "sigma": "z"},
    ),
    "levels": ("ordinal ~ s(x, k=5) + g + re(site, slope=z)", {"family": "categorical"}),
    "lags": ("poisson ~ lag(z, 3, time=day, k=4)", COUNTS),
    "Tweedie noise": ("tweedie ~ x", {"family": "tweedie", "sigma": "s(z, k=5)"}),
    "zero curve": ("hurdle_gamma ~ x + offset(z)", {"family": "hurdle_gamma", "zero": "s(x, k=5)"}),
    "shape curves": ("shash ~ x", {"family": "shash", "skew": "s(z, k=5)", "tails": "x"}),
    "transforms": ("log(gamma) ~ s(sqrt(x), k=6) + offset(log(size))", {"sigma": "log1p(z)"}),
    "additive": (ADDITIVE, {}),
    "equal rows": ("poisson ~ s(rounded)", {"family": "poisson"}),
    "departures": ("grouped ~ s(x, k=5) + s(x, by=g, k=5) + s(x, by=z, k=5)", {}),
    "noise": ("varying ~ s(x, k=6)", {"sigma": "s(x, k=5) + re(site)", "priors": {"sigma": MILD}}),
    "dispersion": ("negative_binomial ~ x", {"family": "negative_binomial", "sigma": "s(z, k=5)"}),
    "shape": ("rising ~ s(x, k=6, shape='increasing')", {}),
    "convex": ("gaussian ~ s(x, k=6, shape='convex')", {}),
    "rising and concave": ("poisson ~ s(z, k=6, shape=['increasing', 'concave'])", COUNTS),
    "breaks": ("varying ~ breaks(x, n=2) + s(z, k=5)", {"sigma": "x"}),
    "counts with a break": ("poisson ~ breaks(x)", {"family": "poisson"}),
    "priors": (
        "gaussian ~ s(x, k=6) + z",
        {"priors": {"tau": MILD, "coefficients": {"z": bs.priors.Normal(1, 0.1)}}},
    ),
    "rough spot": ("gaussian ~ s(x, k=6, axis='log', adaptive=[[0.2, 0.6]])", {}),
    "series": ("gaussian ~ s(x, k=6) + ar(day, by=g)", {"weights": "size"}),
    "series with noise": ("varying ~ breaks(x) + ar(t)", {"sigma": "s(x, k=5)"}),
    "latent series": (
        "negative_binomial ~ s(x, k=6) + ar(subject)",
        {"family": "negative_binomial"},
    ),
    "latent series with a scale": ("student_t ~ x + ar(rounded, by=g)", {"family": "student_t"}),
    "many groups": ("additive ~ re(subject) + s(x, k=6)", {}),
    "slopes": ("additive ~ re(site, slope=x) + re(g, slope=z)", {"sigma": "re(site, slope=z)"}),
    "skewed noise beside states": ("shash ~ x + ar(t)", {"family": "shash"}),
    "many slopes alone": ("poisson ~ z + re(subject, slope=x)", COUNTS),
    "many slopes": ("poisson ~ re(subject, slope=x) + re(g, slope=z)", {"family": "poisson"}),
    "many curves": ("gamma ~ s(x, k=5) + s(x, group=class, k=5)", {"family": "gamma"}),
    "many Gaussian curves": ("additive ~ x + s(x, group=class, k=5)", {}),
    "tensor product": ("poisson ~ te(x, z, k=4)", {"family": "poisson", "exposure": "size"}),
    "map": ("additive ~ s(x, z, k=12)", {"sigma": "ti(x, z, k=4)"}),
    "many groups of counts": ("poisson ~ x + re(subject)", {"family": "poisson"}),
    "series within groups": ("additive ~ s(x, k=6) + re(subject) + ar(day, by=subject)", {}),
    "series within lines": ("additive ~ re(subject, slope=x) + ar(t, by=subject)", {"sigma": "z"}),
    "series within pairs": ("additive ~ x + re(site:class) + ar(day, by=site:class)", {}),
    "latent series within groups": (
        "negative_binomial ~ s(x, k=6) + re(subject) + ar(day, by=subject)",
        {"family": "negative_binomial"},
    ),
    "latent series with a noise curve": (
        "gamma ~ re(subject, slope=x) + ar(rounded, by=subject)",
        {"family": "gamma", "sigma": "s(z, k=5)"},
    ),
    "groups with a shape": ("rising ~ re(subject) + s(x, k=6, shape='increasing')", {}),
    "groups with a break": ("gaussian ~ breaks(x) + re(subject)", {}),
    "groups in the noise": ("varying ~ x + re(subject)", {"sigma": "s(x, k=5) + re(subject)"}),
    "noise at far rows": ("varying ~ s(far, k=6, axis='linear')", {"sigma": "far"}),
    "latent series with a break": (
        "poisson ~ breaks(x) + re(subject) + ar(day, by=subject)",
        {"family": "poisson"},
    ),
    "hazard": ("gamma ~ s(x, k=6) + offset(z)", HAZARD),
    "changing hazards": ("gamma ~ s(gamma, by=g) + re(subject)", HAZARD | {"entry": "entry"}),
    "hazard with states": ("gamma ~ breaks(x) + ar(rounded)", HAZARD),
    "crossed groups": ("additive ~ x + re(subject) + re(rater)", {}),
    "crossed groups of counts": (
        "poisson ~ re(subject, slope=x) + re(rater)",
        {"family": "poisson"},
    ),
}
