"""This package and its peers on the same data, one process at a time: make speed

Name some of the sections to run just those. Run it on an idle Linux machine.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import peers
from benchmarks.tables import markdown

SCRATCH = tempfile.TemporaryDirectory()
ABSENT = {"seconds": np.nan, "megabytes": np.nan, "ess": np.nan}
LIDAR = 221
PATIENCE = 600


@cache
def data_file(kind, rows):
    rng, path = np.random.default_rng(1), Path(SCRATCH.name, f"{kind}-{rows}")
    x = rng.uniform(size=(4 if kind == "four" else 1, rows))
    mean = np.sin(2 * np.pi * x[0])
    if kind == "four":
        mean += np.exp(2 * x[1]) / 3 + np.sin(6 * np.pi * x[2]) / 2 + x[3]
    y = rng.poisson(np.exp(1 + mean)) if kind == "counts" else mean + rng.normal(0, 0.3, rows)
    columns = bs.datasets.lidar().to_numpy(float).T if rows == LIDAR else np.vstack([x, y])
    np.ascontiguousarray(columns).tofile(path)
    return path


def run(command, *arguments, **environment):
    if command is None:
        return ABSENT
    command = ["timeout", str(PATIENCE), *command, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE)
    if done.returncode == 124 and str(arguments[0]).startswith("brms"):
        # Had it ended just then, with every draw effective: a bound in its favour.
        return {"seconds": PATIENCE, "ess": 4000, "unfinished": True}
    done.check_returncode()
    result = json.loads(done.stdout.splitlines()[-1])
    print(arguments[0], f"{arguments[2]:,} rows:", shown(result), file=sys.stderr)
    return result


@cache
def ours(job, rows, repeats=5, kind="one", cold=False):
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        source = empty if job == "dask" else data_file(kind, rows)
        return run(
            [sys.executable, "-m", "benchmarks.jobs"],
            job,
            source,
            rows,
            repeats,
            **(caches if cold else {}),
        )


@cache
def in_r(job, rows, repeats=1, kind="one"):
    command = peers.r_command("brms" if job.startswith("brms") else "mgcv", "speed.R")
    # mgcv is faster on one BLAS thread than on two.
    return run(command, job, data_file(kind, rows), rows, repeats, OPENBLAS_NUM_THREADS="1")


def shown(result):
    seconds = result["seconds"]
    if np.isnan(seconds):
        return "not installed"
    if "unfinished" in result:
        return f"unfinished after {PATIENCE} s"
    text = f"{1000 * seconds:.3g} ms" if seconds < 1 else f"{seconds:.3g} s"
    text += f", ESS {result['ess']:,.0f}" if result.get("ess") else ""
    return text + (f", {result['megabytes']:,.0f} MB" if "megabytes" in result else "")


def row(work, mine, peer, theirs, target):
    """The ratio is the peer's time over ours, for each effective draw if both sample."""
    ratio = (
        theirs["seconds"]
        / mine["seconds"]
        * (mine["ess"] / theirs["ess"] if theirs.get("ess") else 1)
    )
    return (
        work,
        shown(mine),
        f"{peer}: {shown(theirs)}",
        f"{'> ' * ('unfinished' in theirs)}{ratio:.3g}×",
        target,
    )


def exact():
    gam = in_r("gam", LIDAR, 21)
    yield row("LIDAR, k = 40", ours("exact", LIDAR, 21), "gam", gam, "≥ 0.5×")
    yield row("LIDAR, default k", ours("default k", LIDAR, 21), "gam", gam, "")
    pygam = run(peers.pygam_command(), "speed", data_file("one", LIDAR), LIDAR, 5)
    yield row("LIDAR, k = 40", ours("exact", LIDAR, 21), "pyGAM", pygam, "")
    pygam = run(peers.pygam_command(), "speed", data_file("one", 10**5), 10**5, 1)
    yield row("1e5 rows, k = 40", ours("exact", 10**5), "pyGAM", pygam, "")
    bam = in_r("bam", 10**6, 3)
    yield row("1e6 rows, k = 40", ours("exact", 10**6), "bam", bam, "≥ 10×")
    yield row("1e6 rows, k = 40, cold", ours("exact", 10**6, 1, cold=True), "bam", bam, "")
    yield row("1e6 rows, default k", ours("default k", 10**6), "bam", bam, "≥ 3×")
    yield row(
        "1e7 rows, k = 40", ours("exact", 10**7), "bam", in_r("bam", 10**7), "≥ 20×, ≤ 200 MB"
    )
    yield row("1e6 rows, exact LOO", ours("loo", 10**6, 2), "bam's fit", bam, "≥ 0.2×, < 500 MB")
    yield row(
        "1e6 rows, both bands", ours("predict", 10**6, 2), "bam's fit", bam, "≥ 0.2×, < 500 MB"
    )
    yield row("1e5 rows, kernel by CV", ours("kernel", 10**5, 2), "gam", in_r("gam", 10**5), "≥ 1×")


def nuts():
    for work, job, rows, kind, peer, theirs, target in (
        ("LIDAR, `sigma=`", "sigma", LIDAR, "one", "brms", "brms_sigma", "≥ 20×"),
        ("1e5 rows, four smooths", "four", 10**5, "four", "gam", "gam_four", "≥ 0.1×"),
        ("1e4 rows, Poisson", "poisson", 10**4, "counts", "brms", "brms_poisson", "≥ 10×"),
    ):
        ours.__wrapped__(job, rows, 1, kind)  # Fills the disk cache.
        yield row(work, ours(job, rows, 1, kind), peer, in_r(theirs, rows, 1, kind), target)
        yield row(
            f"{work}, cold",
            ours(job, rows, 1, kind, cold=True),
            peer,
            in_r(theirs, rows, 1, kind),
            "",
        )


def start():
    def timed(*arguments):
        seconds = []
        for _ in range(9):
            begun = time.perf_counter()
            subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
            seconds.append(time.perf_counter() - begun)
        return {"seconds": np.median(seconds)}

    floor = "pandas and scipy.linalg", timed("-c", "import pandas, scipy.linalg"), "≥ 0.67×"
    yield row("`import bayes_splines`", timed("-c", "import bayes_splines"), *floor)
    yield row("`bayes-splines --help`", timed("-m", "bayes_splines", "--help"), *floor)


def growth():
    for work, job, rows, repeats, kind in (
        ("Fit, k = 40", "exact", 10**6, 5, "one"),
        ("Fit, default k", "default k", 10**6, 5, "one"),
        ("Exact LOO", "loo", 10**5, 2, "one"),
        ("Both bands", "predict", 10**5, 2, "one"),
        ("Plot", "plot", 10**5, 2, "one"),
        ("Kernel by CV", "kernel", 10**5, 2, "one"),
        ("Four smooths, whole fit", "four", 10**5, 1, "four"),
        ("Four smooths, each draw", "draw", 10**4, 2, "four"),
        ("Poisson", "poisson", 10**3, 1, "counts"),
        ("Dask (memory of the largest worker)", "dask", 10**7, 1, "one"),
    ):
        small, large = (ours(job, count, repeats, kind) for count in (rows, 10 * rows))
        yield (
            work,
            f"1e{np.log10(rows):.0f}",
            shown(small),
            shown(large),
            f"{large['seconds'] / small['seconds']:.1f}×",
        )


def figure(path):
    import matplotlib.pyplot as plt

    sizes = [10**power for power in range(3, 8)]
    lines = {
        "bayes_splines, 4,000 exact draws": {rows: ours("exact", rows) for rows in sizes},
        "mgcv bam, discrete": {
            rows: in_r("bam", rows, 3) if rows < 10**7 else in_r("bam", rows) for rows in sizes
        },
    }
    figure, ax = plt.subplots(figsize=(6.8, 4), layout="constrained")
    for (name, results), colour, marker in zip(
        lines.items(), bs.plots.style.COLOURS, "os^", strict=False
    ):
        ax.loglog(
            list(results),
            [each["seconds"] for each in results.values()],
            color=colour,
            marker=marker,
            label=name,
        )
    ax.set(xlabel="rows", ylabel="seconds to fit one smooth, k = 40")
    ax.legend(frameon=False)
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    everything = ["exact", "nuts", "start", "growth", "figure"]
    parser.add_argument(
        "sections", nargs="*", choices=everything, metavar="SECTION", help=", ".join(everything)
    )
    wanted = parser.parse_args().sections or everything
    if rows := [
        each for part in (exact, nuts, start) if part.__name__ in wanted for each in part()
    ]:
        columns = ["Work", "bayes_splines", "Peer", "Speed-up", "Target"]
        print(markdown(pd.DataFrame(rows, columns=columns).set_index("Work")), flush=True)
    if "growth" in wanted:
        columns = ["Work", "Rows", "At that size", "At ten times it", "Time grows"]
        print(markdown(pd.DataFrame(growth(), columns=columns).set_index("Work")), flush=True)
    if "figure" in wanted:
        figure(Path("results/speed.png"))


if __name__ == "__main__":
    main()
