"""The default call on real models, beside mgcv's default call: python -m benchmarks.real

Name some models to run just those, or "shared" (the default), "fresh" or "special" for a whole
collection. Run it on an idle machine.
"""

import argparse
import time
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import fresh_models, real_models, special_models
from benchmarks.cores import core_of
from benchmarks.health import TARGET_ESS, Sampling
from benchmarks.peers.mgcv import Mgcv
from benchmarks.tables import print_header, print_row, verdict
from benchmarks.workers import Failure, OutOfTime, Worker

COLLECTIONS = {
    "shared": real_models.MODELS,
    "fresh": fresh_models.MODELS,
    "special": special_models.MODELS,
}
MODELS = real_models.MODELS | fresh_models.MODELS | special_models.MODELS
# Work that takes over this many seconds is repeated less.
SLOW = 10
LIMIT = 60
SEEDS = 3


def chosen(names: list[str]) -> dict[str, list[str]]:
    """The models that these names of models or collections stand for, by collection."""
    names = names or ["shared"]
    if unknown := set(names) - {*MODELS, *COLLECTIONS}:
        raise SystemExit(f"Unknown models: {', '.join(sorted(unknown))}")
    selections = {
        collection: [name for name in models if name in names or collection in names]
        for collection, models in COLLECTIONS.items()
    }
    return {collection: models for collection, models in selections.items() if models}


@cache
def data_of(name: str) -> pd.DataFrame:
    return MODELS[name].data()


# The worker's latest fit, which stays there for `time_questions`.
_latest = {}


def time_fit(name: str, seed: int) -> tuple[float, Sampling]:
    model = MODELS[name]
    data = data_of(name)
    _latest.clear()
    start = time.perf_counter()
    fit = bs.fit(model.formula, data, seed=seed, progress=False, **model.keywords)
    seconds = time.perf_counter() - start
    _latest["fit"] = fit
    return seconds, Sampling.of(fit)


def time_questions() -> float:
    """The time of what most users ask of a fit."""
    fit = _latest["fit"]
    start = time.perf_counter()
    str(fit.summary())
    fit.loo()
    fit.check()
    of = fit.probabilities(fit.data[:1]).columns[0] if core_of(fit).family.nominal else "mean"
    fit.curve(average=True, of=of).band()
    return time.perf_counter() - start


@dataclass
class Measurement:
    """One model's times in seconds, and how each seed's sampling went.

    Work that was stopped counts as having taken the time limit, which is a bound in its favour.
    """

    mgcv: float
    fits: list[float] = field(default_factory=list)
    questions: float = np.nan
    samplings: list[Sampling] = field(default_factory=list)
    fit_failure: str = ""
    questions_failure: str = ""

    @property
    def seconds(self) -> float:
        """The median time of the fits but the first, which warms the process up."""
        return float(np.median(self.fits[1:] or self.fits or [np.nan]))

    @property
    def ratio(self) -> float:
        return self.seconds / self.mgcv

    @property
    def ess(self) -> float:
        return min((sampling.ess for sampling in self.samplings), default=np.nan)

    @property
    def sampling_problems(self) -> list[str]:
        problems = [problem for sampling in self.samplings for problem in sampling.problems()]
        return list(dict.fromkeys(filter(None, [*problems, self.fit_failure])))

    @property
    def questions_are_quick(self) -> bool:
        return not self.questions_failure and self.questions <= max(2 * self.seconds, 1)


def measure(name: str, worker: Worker, mgcv: Mgcv, seeds: int) -> Measurement:
    found = Measurement(mgcv.seconds(MODELS[name].mgcv, data_of(name)))
    # Seed 1 is fitted twice, first to warm up. The questions follow both of those fits.
    for count, seed in enumerate([1, *range(1, seeds + 1)]):
        try:
            seconds, sampling = worker(time_fit, name, seed)
        except Failure as failure:
            found.fit_failure = str(failure)
            if isinstance(failure, OutOfTime):
                found.fits.append(worker.limit)
            break
        found.fits.append(seconds)
        found.samplings.append(sampling)
        if count == 0 or (count == 1 and found.questions < SLOW):
            try:
                found.questions = worker(time_questions)
            except Failure as failure:
                found.questions = worker.limit if isinstance(failure, OutOfTime) else np.nan
                found.questions_failure = f"afterwards, {failure}"
        if count == 1 and seconds > SLOW:
            break
    return found


def print_targets(found: dict[str, Measurement]) -> None:
    ratios = pd.Series({name: each.ratio for name, each in found.items()}).dropna()
    print_header(f"Over {len(found)} models", "Figure", "Target", "")
    if len(ratios):
        mean = np.exp(np.log(ratios).mean())
        decile = ratios.quantile(0.9, interpolation="higher")
        worst = f"{ratios.max():.3g}× ({ratios.idxmax()})"
        label = f"Time over mgcv's, geometric mean of {len(ratios)}"
        print_row(label, f"{mean:.3g}×", "≤ 4×", verdict(mean <= 4))
        print_row("Ninth decile", f"{decile:.3g}×", "≤ 25×", verdict(decile <= 25))
        finished = not any(each.fit_failure for each in found.values())
        print_row("Worst", worst, "≤ 100×, all finished", verdict(finished and ratios.max() <= 100))
    shortfalls = {
        f"Unfinished, faults, NUTS, or ESS under {TARGET_ESS:,}": [
            name for name, each in found.items() if each.sampling_problems
        ],
        "Questions take over twice the fit, and over a second": [
            name for name, each in found.items() if not each.questions_are_quick
        ],
    }
    for label, names in shortfalls.items():
        print_row(label, ", ".join(names) or "none", "none", verdict(not names))


def report(names: list[str], limit: float = LIMIT, seeds: int = SEEDS) -> None:
    """Print a table of models and one of targets, for each collection that has a named model."""
    with closing(Worker(limit)) as worker, closing(Mgcv()) as mgcv:
        for collection, models in chosen(names).items():
            print_header(
                f"Model ({collection})",
                "Rows",
                "Route",
                "Seconds",
                "mgcv's",
                "Ratio",
                f"Smallest ESS (≥ {TARGET_ESS:,})",
                "Questions, s (≤ 2× the fit, or 1)",
                "Problems",
            )
            found = {}
            for name in models:
                found[name] = each = measure(name, worker, mgcv, seeds)
                print_row(
                    name,
                    f"{len(data_of(name)):,}",
                    ", ".join(dict.fromkeys(sampling.route for sampling in each.samplings)),
                    f"{each.seconds:.3g}",
                    f"{each.mgcv:.3g}",
                    f"{each.ratio:,.1f}×",
                    f"{each.ess:,.0f}",
                    f"{each.questions:.3g}",
                    "; ".join(filter(None, [*each.sampling_problems, each.questions_failure])),
                )
            print_targets(found)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(real_models.MODELS))
    parser.add_argument("--limit", type=float, default=LIMIT, help="seconds allowed to one fit")
    parser.add_argument("--seeds", type=int, default=SEEDS, help="warm fits of each model")
    options = parser.parse_args()
    report(options.names, options.limit, options.seeds)


if __name__ == "__main__":
    main()
