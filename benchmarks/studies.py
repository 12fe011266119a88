"""What the studies of the automatic choices share: their options, their seeds and a quick fit."""

import argparse
import sys
from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks.workers import Failure, outcomes


def parser(description: str, sets: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--sets", type=int, default=sets, help="data sets, or splits, of each case")
    parser.add_argument(
        "--seed",
        type=int,
        default=0,
        help="that of the first set: settle a design on some seeds, and report it on others",
    )
    parser.add_argument("--limit", type=float, default=120, help="seconds allowed to one set")
    parser.add_argument("--processes", type=int, default=2)
    return parser


def by_case(
    measure: Callable[..., list[dict]], cases: list[tuple], sets: int, options: argparse.Namespace
) -> Iterator[tuple[tuple, pd.DataFrame, int]]:
    """Each case when it is done, the rows of `measure(*case, seed)`, and how many sets failed."""
    seeds = range(options.seed, options.seed + sets)
    tasks = [(*case, seed) for case in cases for seed in seeds]
    results = outcomes(measure, tasks, options.limit, options.processes)
    try:
        for case in cases:
            rows = []
            failed = 0
            for seed, outcome in zip(seeds, islice(results, sets), strict=True):
                if isinstance(outcome, Failure):
                    print(f"{case}, seed {seed}: {outcome}", file=sys.stderr)
                    failed += 1
                else:
                    rows += outcome
            yield case, pd.DataFrame(rows), failed
    finally:
        results.close()


def quick_fit(formula: str, data, draws: int = 100, **keywords) -> bs.BayesianFit:
    """Enough draws for the choices and a mean. A band needs some hundreds."""
    return bs.fit(formula, data, draws=draws, chains=1, seed=1, progress=False, **keywords)


def covered(curve: bs.Curve, truth: np.ndarray) -> float:
    """The share of a curve's points at which its 95% band holds the truth."""
    band = curve.band()
    return np.mean((band["lower"] <= truth) & (truth <= band["upper"]))


def column_mean(rows: pd.DataFrame, column: str) -> float:
    """The mean, which is NaN if every set failed."""
    return float(rows[column].mean()) if len(rows) else np.nan


def geometric_mean(values) -> float:
    """NaN if any value is, so that a failure cannot improve the figure."""
    return float(np.exp(np.mean(np.log(np.asarray(values, dtype=float)))))
