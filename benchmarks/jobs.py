"""One timed piece of this package's work, in a process of its own. It prints its result as JSON.

    python -m benchmarks.jobs JOB FILE ROWS REPEATS

`seconds` is the median after one warm-up, or with one repeat the first call after imports.
`megabytes` is the peak memory beyond what the imports, the warm-up and the data take (Linux).
"""

import json
import re
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs

ONE = "y ~ s(x, k=40)"
FOUR = ONE + " + s(x2, k=40) + s(x3, k=40) + s(x4, k=40)"
QUIET = {"seed": 1, "progress": False}


def plotted(fit):
    fit.plot().figure.canvas.draw()


def on_a_fit(action):
    """The fit is made beforehand, and only the action is timed."""

    def prepare(data):
        fit = bs.fit(ONE, data, **QUIET)
        return lambda: action(fit, data)

    return prepare


def fitting(formula, **options):
    return lambda data: lambda: bs.fit(formula, data, **QUIET, **options)


def more_draws(data):
    """Seconds for each draw beyond the first thousand: the cost of a draw alone."""
    start = time.perf_counter()
    bs.fit(FOUR, data, draws=500, **QUIET)
    middle = time.perf_counter()
    bs.fit(FOUR, data, draws=3000, **QUIET)
    return (time.perf_counter() - 2 * middle + start) / 10_000


JOBS = {
    "exact": fitting(ONE),
    "default k": fitting("y ~ s(x)"),
    "loo": on_a_fit(lambda fit, data: fit.loo()),
    "predict": on_a_fit(lambda fit, data: fit.predict(data)),
    "plot": on_a_fit(lambda fit, data: plotted(fit)),
    "sigma": fitting("y ~ s(x, k=20)", sigma="s(x, k=20)"),
    "four": fitting(FOUR),
    "draw": lambda data: lambda: more_draws(data),
    "poisson": fitting("y ~ s(x, k=20)", family="poisson"),
    "kernel": lambda data: lambda: bs.kernel_smooth("y ~ x", data),
}


def memory(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def import_everything():
    import arviz_stats  # noqa: F401
    import matplotlib.pyplot  # noqa: F401
    import scipy.interpolate
    import scipy.optimize
    import scipy.stats  # noqa: F401

    from bayes_splines.engines.gaussian import condensation  # noqa: F401
    from bayes_splines.engines.kernel import windows  # noqa: F401
    from bayes_splines.engines.pymc import nuts  # noqa: F401


def measure(job, file, rows, repeats):
    values = np.fromfile(file).reshape(-1, rows)
    names = [*["x", "x2", "x3", "x4"][: len(values) - 1], "y"]
    data = pd.DataFrame(dict(zip(names, values, strict=True)), copy=False)
    import_everything()
    if repeats > 1:
        JOBS[job](data[:30_000])()
    seconds, peaks = [], []
    for _ in range(repeats):
        result, work = None, JOBS[job](data)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
        before, start = memory("VmRSS"), time.perf_counter()
        result = work()
        seconds.append(result if job == "draw" else time.perf_counter() - start)
        peaks.append(memory("VmHWM") - before)
    health = result.draws.health if isinstance(result, bs.BayesianFit) else None
    return {"seconds": np.median(seconds), "megabytes": max(peaks), "ess": health and health.ess}


def distributed(folder, rows):
    """Write Parquet files of two million rows, then fit them on two workers with a memory limit."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    for part in range(rows // 2_000_000):
        x, noise = (
            np.random.default_rng(part).uniform(size=2_000_000),
            np.random.default_rng([part, 1]),
        )
        frame = pd.DataFrame({"x": x, "y": np.sin(2 * np.pi * x) + noise.normal(0, 0.3, len(x))})
        frame.to_parquet(Path(folder, f"{part}.parquet"))
    options = {"threads_per_worker": 1, "memory_limit": "1GB", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, host="127.0.0.1", **options) as cluster,
        Client(cluster) as client,
    ):
        start = time.perf_counter()
        bs.fit(ONE, dd.read_parquet(folder), **QUIET)
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "megabytes": max(client.run(memory, "VmHWM").values())}


if __name__ == "__main__":
    job, file, rows, repeats = *sys.argv[1:3], *map(int, sys.argv[3:])
    print(
        json.dumps(distributed(file, rows) if job == "dask" else measure(job, file, rows, repeats))
    )
