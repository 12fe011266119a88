"""Coverage of Tweedie, categorical, known-error and convex fits: python -m benchmarks.special

Name some of tweedie, categorical, errors and convex to run just those.
"""

from itertools import product

import numpy as np
import scipy

from benchmarks import studies
from benchmarks.simulation import LEVELS, POWER, level_log_odds, response
from benchmarks.studies import covered
from benchmarks.tables import print_header, print_row

GRID = np.linspace(0.025, 0.975, 20)
DRAWS = 500
# Each truth has an sd of about one, and the shape that it is fitted with.
CONVEX = {
    "parabola": (lambda x: 10 * (x - 0.4) ** 2, "convex"),
    "hyperbola": (lambda x: 0.9 / (x + 0.17), "convex"),
    "saturation": (lambda x: -4.5 * np.exp(-5 * x), ["increasing", "concave"]),
    "soft hinge": (lambda x: np.logaddexp(0, 14 * (x - 0.55)) / 2, ["increasing", "convex"]),
    "corner": (lambda x: 6.5 * abs(x - 0.45), "convex"),
    "line": (lambda x: 3.5 * x, "convex"),
}


def random_curve(rng):
    """A wave of a half to two cycles, on a slope."""
    cycles, phase, slope = rng.uniform([0.5, 0, -1], [2, 2 * np.pi, 1])
    return lambda x: 0.7 * np.sin(2 * np.pi * cycles * x + phase) + slope * (x - 0.5)


def holds(fit, name: str, truth: float) -> bool:
    """Whether a parameter's interval holds its true value."""
    lower, upper = fit.summary().loc[name, ["lower", "upper"]]
    return lower <= truth <= upper


def tweedie(rows: int, level: float, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, rows])
    truth = random_curve(rng)
    x = rng.uniform(size=rows)
    y = response("tweedie", level + truth(x), rng)
    fit = studies.quick_fit("y ~ s(x)", {"x": x, "y": y}, DRAWS, family="tweedie")
    curve = covered(fit.curve(grid=GRID), np.exp(level + truth(GRID)))
    return [{"Curve": curve, "Power": holds(fit, "power", POWER), "Zeros": np.mean(y == 0)}]


def categorical(rows: int, size: float, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, rows])
    truth = random_curve(rng)
    x = rng.uniform(size=rows)
    y = response("categorical", size * truth(x), rng)
    fit = studies.quick_fit("y ~ s(x)", {"x": x, "y": y}, DRAWS, family="categorical")
    chances = scipy.special.softmax(level_log_odds(size * truth(GRID)), axis=1).T
    pairs = zip(LEVELS, chances, strict=True)
    return [{"Chances": covered(fit.curve(of=level, grid=GRID), true)} for level, true in pairs]


def errors(rows: int, sigma: float, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, rows])
    truth = random_curve(rng)
    x = rng.uniform(size=rows)
    se = rng.uniform(0.1, 0.6, rows)
    data = {"x": x, "se": se, "y": rng.normal(truth(x), np.hypot(se, sigma))}
    fit = studies.quick_fit("y ~ s(x)", data, DRAWS, se="se")
    found = {"Curve": covered(fit.curve(grid=x), truth(x))}
    # No interval of a positive σ can hold zero.
    return [found | {"σ": holds(fit, "sigma", sigma) if sigma else np.nan}]


def convex(name: str, rows: int, seed: int) -> list[dict]:
    rng = np.random.default_rng([seed, rows])
    truth, shape = CONVEX[name]
    x = rng.uniform(size=rows)
    data = {"x": x, "y": rng.normal(truth(x), 0.5)}
    free, shaped = (
        studies.quick_fit(f"y ~ s(x, shape={each!r})", data, DRAWS).curve(grid=x)
        for each in (None, shape)
    )
    found = {"Curve": covered(shaped, truth(x))}
    for label, curve in (("shaped", shaped), ("free", free)):
        found[label] = np.mean((curve.band()["mean"] - truth(x)) ** 2)
    return [found]


STUDIES = {
    "tweedie": (tweedie, ["Rows", "Log of the typical mean"], product((150, 1000), (-1.5, 1))),
    "categorical": (categorical, ["Rows", "Size of the effect"], product((200, 1500), (1, 2))),
    "errors": (errors, ["Rows", "σ"], product((25, 150), (0, 0.15, 0.5))),
    "convex": (convex, ["Truth", "Rows"], product(CONVEX, (100, 500))),
}


def report(name: str, options) -> None:
    """Print the share of points, or of data sets, at which each 95% interval holds the truth."""
    measure, headings, cases = STUDIES[name]
    results = studies.by_case(measure, list(cases), options.sets, options)
    for number, (case, sets, failed) in enumerate(results):
        means = sets.mean()
        shares = means.drop(["shaped", "free"], errors="ignore").dropna()
        figures = dict.fromkeys(means.index.drop(["shaped", "free"], errors="ignore"), "")
        figures |= {label: f"{share:.1%}" for label, share in shares.items()}
        if "free" in means:
            figures["RMSE over a free smooth's"] = f"{np.sqrt(means['shaped'] / means['free']):.2f}"
        if number == 0:
            print_header(*headings, *figures, "Failed")
        print_row(*case, *figures.values(), failed or "")


def main() -> None:
    parser = studies.parser(__doc__, sets=100)
    parser.add_argument("names", nargs="*", choices=list(STUDIES))
    options = parser.parse_args()
    for name in options.names or STUDIES:
        report(name, options)
    print("\nIntervals should cover 92% to 98%.")


if __name__ == "__main__":
    main()
