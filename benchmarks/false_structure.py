"""Whether the default finds structure in plain truths: python -m benchmarks.false_structure

Even seeds have a straight truth, and odd ones a gently curved one. The data may be spoilt in ways
that the model does not know of. Each default fit is set beside a plain one with k = 10. Name some
families or conditions to run just those.
"""

import re
from functools import cache

import numpy as np
import pandas as pd

from benchmarks import studies
from benchmarks.simulation import CUTS, TYPICAL, response
from benchmarks.tables import print_header, print_row, verdict

PLAIN = "y ~ s(x, k=10, axis='linear', penalty='curvature', adaptive=False)"
WITH_SIGMA = [family for family, (_, sigma) in TYPICAL.items() if sigma]
# The families to which each condition applies.
CONDITIONS = {
    "clean": list(TYPICAL),
    "outliers": list(TYPICAL),
    "uneven_noise": WITH_SIGMA,
    "rare_events": ["binomial", "poisson", "negative_binomial"],
    "skewed_x": list(TYPICAL),
    "skewed_x_uneven_noise": ["gaussian", "student_t", "gamma"],
    "skewed_x_outliers": ["gaussian", "poisson"],
}
# A larger k than this many times the usual one is growth. A gap in x may add a few knots.
GROWTH = 1.4


def simulate(family: str, condition: str, seed: int) -> pd.DataFrame:
    """The columns x and y, and the `truth` on the link scale, in order of x."""
    rng = np.random.default_rng([seed, *f"{family} {condition}".encode()])
    rows = 5000 if condition == "rare_events" else rng.choice([100, 300, 1000])
    x = np.sort(rng.lognormal(0, 0.8, rows) if "skewed_x" in condition else rng.uniform(size=rows))
    along = x / x.max()
    shape = np.sin(2.2 * along) if seed % 2 else along
    level, sigma = TYPICAL[family]
    truth = 2.5 * shape - 5.5 if condition == "rare_events" else level + 1.5 * (shape - 0.5)
    if condition == "uneven_noise":
        sigma = sigma * np.exp(2 * along - 1.2)
    if condition == "skewed_x_uneven_noise":
        sigma = sigma * (0.1 + 4 * along)
    y = response(family, truth, rng, sigma).astype(float)
    if "outliers" in condition:
        # With skewed x they are in its tail, where few rows can contradict them.
        candidates = np.arange(rows)[-10:] if "skewed_x" in condition else rows
        wrong = rng.choice(candidates, 2 if "skewed_x" in condition else rows // 50, replace=False)
        y[wrong] = outlying(family, y[wrong], truth[wrong], rng)
    # An ordinal fit puts its first cut at zero.
    return pd.DataFrame({"x": x, "y": y, "truth": truth - CUTS[0] * (family == "ordinal")})


def outlying(family: str, y: np.ndarray, eta: np.ndarray, rng) -> np.ndarray:
    """Values that the family would hardly give at these linear predictors."""
    match family:
        case "gaussian" | "student_t" | "shash":
            return eta + rng.choice([-1, 1], len(y)) * rng.uniform(3, 6, len(y))
        case "beta":
            return rng.choice([0.005, 0.995], len(y))
        case "binomial":
            return eta < 0
        case "ordinal":
            return np.where(eta < 0, len(CUTS) + 1, 1)
    return np.ceil(np.exp(eta) * rng.uniform(5, 10, len(y)))


def k_of(fit) -> int:
    return int(re.search(r"\bk=(\d+)", fit.full_formula)[1])


@cache
def usual_k(family: str, rows: int) -> int:
    """The k that the default has where there is nothing to find."""
    rng = np.random.default_rng(0)
    flat = np.full(rows, float(TYPICAL[family][0]))
    sets = [{"x": rng.uniform(size=rows), "y": response(family, flat, rng)} for _ in range(2)]
    return min(k_of(studies.quick_fit("y ~ s(x)", data, 10, family=family)) for data in sets)


def squared_error(fit, data: pd.DataFrame) -> float:
    curve = fit.curve("x", of="mu", scale="link", grid=data["x"])
    return np.mean((curve.values.mean(axis=1) - data["truth"]) ** 2)


def measure(family: str, condition: str, seed: int) -> list[dict]:
    data = simulate(family, condition, seed)
    default = studies.quick_fit("y ~ s(x)", data, family=family)
    plain = studies.quick_fit(PLAIN, data, family=family, errors="independent")
    spot = "adaptive=[" in default.full_formula
    growth = k_of(default) > GROWTH * usual_k(family, len(data))
    # The error falls with the rows, so this gives sets of each size the same weight.
    weight = len(data)
    return [
        {
            "spot": spot,
            "growth": growth,
            "either": spot or growth,
            "default": weight * squared_error(default, data),
            "plain": weight * squared_error(plain, data),
        }
    ]


def typo(seed: int) -> pd.DataFrame:
    """30 to 100 rows of sin 6x with noise 0.3, of which the first is mistyped as 10."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(size=rng.integers(30, 101))
    y = rng.normal(np.sin(6 * x), 0.3)
    y[0] = 10
    return pd.DataFrame({"x": x, "y": y})


def measure_typo(formula: str, seed: int) -> list[dict]:
    """Whether the curve goes over half of the way from the truth to the typo."""
    data = typo(seed)
    x = data.loc[0, "x"]
    fitted = studies.quick_fit(formula, data).curve("x", grid=[x]).values.mean()
    return [{"spike": fitted > (np.sin(6 * x) + 10) / 2}]


def report(cases: list[tuple[str, str]], options) -> None:
    print_header(
        "Family",
        "Condition",
        "A spot",
        "Growth",
        "Either (≤ 5%)",
        "RMSE over k = 10's (≤ 1.1)",
        "Failed",
    )
    found = []
    for case, sets, failed in studies.by_case(measure, cases, options.sets, options):
        shares = [studies.column_mean(sets, column) for column in ("spot", "growth", "either")]
        ratio = np.sqrt(studies.column_mean(sets, "default") / studies.column_mean(sets, "plain"))
        found.append({"either": shares[-1], "ratio": ratio, "failed": failed})
        print_row(*case, *(f"{share:.0%}" for share in shares), f"{ratio:.2f}", failed or "")

    table = pd.DataFrame(found, [", ".join(case) for case in cases]).fillna(np.inf)
    print_header(f"Over {len(cases)} cases", "All", "Worst case", "Target", "")
    share = table["either"].mean()
    worst = f"{table['either'].max():.0%} ({table['either'].idxmax()})"
    print_row("A spot, or growth", f"{share:.1%}", worst, "≤ 5%", verdict(share <= 0.05))
    ratio = studies.geometric_mean(table["ratio"])
    worst = f"{table['ratio'].max():.2f} ({table['ratio'].idxmax()})"
    print_row("RMSE over k = 10's", f"{ratio:.3f}", worst, "≤ 1.1", verdict(ratio <= 1.1))
    failed = table["failed"].sum()
    print_row("Sets that failed", failed, "", "none", verdict(failed == 0))


def report_typo(options) -> None:
    print_header("One y mistyped", "A spike through it", "Failed", "Target")
    cases = {("y ~ s(x)",): "none", (PLAIN,): ""}
    for case, sets, failed in studies.by_case(measure_typo, list(cases), options.sets, options):
        spikes = f"{int(sets['spike'].sum())} of {len(sets)}" if len(sets) else ""
        print_row(f"`{case[0]}`", spikes, failed or "", cases[case])


def main() -> None:
    names = [*TYPICAL, *CONDITIONS, "typo"]
    parser = studies.parser(__doc__, sets=40)
    parser.add_argument("names", nargs="*", choices=names, metavar="NAME", help=", ".join(names))
    options = parser.parse_args()
    families = [name for name in options.names if name in TYPICAL] or list(TYPICAL)
    conditions = [name for name in options.names if name in CONDITIONS] or list(CONDITIONS)
    cases = [
        (family, condition)
        for family in families
        for condition in conditions
        if family in CONDITIONS[condition]
    ]
    if cases and options.names != ["typo"]:
        report(cases, options)
    if "typo" in options.names or not options.names:
        report_typo(options)


if __name__ == "__main__":
    main()
