"""How far the default's curve moves when one row is dropped: python -m benchmarks.stability

A move is the largest change of the posterior mean over the rows, in posterior sds of the fit to
all of them. The cases are close calls, in which one row might change an automatic choice.
"""

from functools import partial

import numpy as np
import pandas as pd

from benchmarks import studies
from benchmarks.shapes import standardized
from benchmarks.simulation import ar1, response
from benchmarks.tables import print_header, print_row, verdict

ROWS = 80


def series(rng, rho: float, shape: str = "sine") -> pd.DataFrame:
    x = np.arange(ROWS)
    truth = standardized(shape, x / ROWS)
    return pd.DataFrame({"x": x, "y": truth + 0.7 * ar1(rng, ROWS, rho), "truth": truth})


def scatter(rng, shape: str, noise: str = "gaussian") -> pd.DataFrame:
    x = np.sort(rng.uniform(size=ROWS))
    truth = 1 + 0.7 * standardized(shape, x)
    return pd.DataFrame({"x": x, "y": response(noise, truth, rng), "truth": truth})


# Each case's data, and the family that is fitted.
CASES = {
    "series": (partial(series, rho=0.8), "gaussian"),
    "mild_series": (partial(series, rho=0.4), "gaussian"),
    "series_with_step": (partial(series, rho=0.6, shape="step"), "gaussian"),
    "bump": (partial(scatter, shape="bump"), "gaussian"),
    "heavy_tails": (partial(scatter, shape="sine", noise="student_t"), "gaussian"),
    "counts": (partial(scatter, shape="onset", noise="poisson"), "poisson"),
}


def measure(name: str, drops: int, seed: int) -> list[dict]:
    simulate, family = CASES[name]
    rng = np.random.default_rng([seed, *name.encode()])
    data = simulate(rng)
    fit = partial(studies.quick_fit, "y ~ s(x)", draws=400, family=family)
    whole = fit(data)
    before = whole.curve("x", scale="link", grid=data["x"]).values
    moves = []
    for row in rng.choice(ROWS, drops, replace=False):
        rest = data.drop(index=row)
        refit = fit(rest)
        after = refit.curve("x", scale="link", grid=rest["x"]).values
        kept = before[rest.index]
        move = np.abs(after.mean(axis=1) - kept.mean(axis=1)) / kept.std(axis=1)
        switched = ("ar(" in refit.full_formula) != ("ar(" in whole.full_formula)
        moves.append({"move": move.max(), "large": move.max() > 2, "switched": switched})
    return moves


def main() -> None:
    parser = studies.parser(__doc__, sets=20)
    parser.add_argument("cases", nargs="*", choices=CASES, metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--drops", type=int, default=8, help="rows to drop in turn from each set")
    options = parser.parse_args()
    cases = [(name, options.drops) for name in options.cases or CASES]
    print_header("Case", "Drops", "Over 2 sd (≤ 1%)", "Largest move", "`ar()` switched", "Failed")
    shares = []
    for (name, _), drops, failed in studies.by_case(measure, cases, options.sets, options):
        share = studies.column_mean(drops, "large")
        shares.append(np.nan if failed else share)
        largest = f"{drops['move'].max():.1f} sd" if len(drops) else ""
        switched = f"{studies.column_mean(drops, 'switched'):.1%}"
        print_row(name, len(drops), f"{share:.1%}", largest, switched, failed or "")
    share = np.mean(shares)
    print_header("Over all cases", "Figure", "Target", "")
    print_row(
        "Drops that move the curve by over 2 sd", f"{share:.1%}", "≤ 1%", verdict(share <= 0.01)
    )


if __name__ == "__main__":
    main()
