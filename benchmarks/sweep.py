"""Whether features compose: 200 combinations, and some hard cases: python -m benchmarks.sweep

Each is fitted at the default draws. Those that raise an error, run out of time, leave a fault or
an ESS under 1,000, or go to NUTS are listed. `benchmarks.combinations.case` gives any one's data.
"""

import argparse
import time

import bayes_splines as bs
from benchmarks.combinations import HARD, case
from benchmarks.health import Sampling
from benchmarks.tables import print_header, print_row, verdict
from benchmarks.workers import Failure, outcomes


def sample(name: int | str, seed: int, sampler: str) -> tuple[float, Sampling]:
    formula, data, keywords = case(name, seed)
    start = time.perf_counter()
    fit = bs.fit(formula, data, sampler=sampler, seed=seed + 1, progress=False, **keywords)
    return time.perf_counter() - start, Sampling.of(fit)


def describe(name: int | str, seed: int) -> list[str]:
    formula, data, keywords = case(name, seed)
    grouped = any(use in " ".join([formula, *keywords.values()]) for use in ("(g", "=g"))
    return [
        f"`{formula}`",
        ", ".join(f"{keyword}={value}" for keyword, value in keywords.items()),
        f"{len(data)} in {data['g'].nunique()} groups" if grouped else str(len(data)),
    ]


def expanded(names: list[str]) -> list[int | str]:
    """The cases that numbers, ranges such as 10-19, names and "hard" stand for."""
    cases = []
    for name in names:
        if name == "hard":
            cases += HARD
        elif name in HARD:
            cases.append(name)
        else:
            first, _, last = name.partition("-")
            cases += range(int(first), int(last or first) + 1)
    return cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases", nargs="*", metavar="CASE", help=f"7, 10-19, hard, {', '.join(HARD)}"
    )
    parser.add_argument("--sampler", choices=["auto", "hmc"], default="auto")
    parser.add_argument("--seed", type=int, default=0, help="another gives other combinations")
    parser.add_argument("--limit", type=float, default=60, help="seconds allowed to one fit")
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--all", action="store_true", help="list the sound fits too")
    options = parser.parse_args()
    names = expanded(options.cases or ["hard", "0-199"])
    tasks = [(name, options.seed, options.sampler) for name in names]

    print_header("Case", "Formula", "Keywords", "Rows", "Route", "Seconds", "ESS", "Problems")
    failed = []
    results = outcomes(sample, tasks, options.limit, options.processes)
    for name, outcome in zip(names, results, strict=True):
        if isinstance(outcome, Failure):
            figures = ["", "", ""]
            problems = [str(outcome)]
        else:
            seconds, sampling = outcome
            figures = [sampling.route, f"{seconds:.2g}", f"{sampling.ess:,.0f}"]
            problems = sampling.problems()
        if problems:
            failed.append(str(name))
        if problems or options.all:
            print_row(name, *describe(name, options.seed), *figures, "; ".join(problems))
    print_header("Cases", "With a problem", "Which", "Target", "")
    print_row(len(names), len(failed), " ".join(failed), "none", verdict(not failed))


if __name__ == "__main__":
    main()
