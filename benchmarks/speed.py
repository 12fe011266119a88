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
from functools import cache, partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

import bayes_splines as bs
from benchmarks import everyday, peers, real, real_models
from benchmarks.simulation import ar1
from benchmarks.tables import markdown, print_header, print_row

SCRATCH = tempfile.TemporaryDirectory()
ABSENT = {"seconds": np.nan, "megabytes": np.nan, "ess": np.nan}
LIDAR = 221
PATIENCE = 600
RATINGS = 73_421


def visits(rows):
    """The columns t, id and y of subjects with ten visits, their own lines, and AR(1) errors."""
    rng = np.random.default_rng(1)
    subject, t = np.divmod(np.arange(rows), 10)
    level, slope = rng.normal(size=(2, rows // 10))[:, subject]
    line = 0.5 * level + (0.03 * level + 0.1 * slope) * (t - 4.5)
    errors = 0.3 * ar1(rng, (rows // 10, 10), 0.6).ravel()
    return np.vstack([t, subject, np.sin(t / 2) + line + errors])


def ratings(rows):
    """The columns service, student, lecturer and y of lme4's InstEval."""
    data = real_models.dataset("lme4::InstEval")
    return data[["service", "s", "d", "y"]].head(rows).to_numpy(float).T


@cache
def data_file(kind, rows):
    path = Path(SCRATCH.name, f"{kind}-{rows}")
    make = {"visits": visits, "ratings": ratings}.get(kind, partial(curves, kind))
    np.ascontiguousarray(make(rows)).tofile(path)
    return path


def curves(kind, rows):
    """The predictors' columns, and then that of a response which is a sum of curves of them."""
    rng = np.random.default_rng(1)
    x = rng.uniform(size=({"four": 4, "binary": 3}.get(kind, 1 + ("groups" in kind)), rows))
    mean = np.sin(2 * np.pi * x[0])
    if len(x) > 2:
        mean += np.exp(2 * x[1]) / 3 + np.sin(6 * np.pi * x[2]) / 2 + (x[3] if len(x) > 3 else -1)
    if "groups" in kind:
        x[1] = np.arange(rows) // 10
        mean += np.repeat(rng.normal(0, 0.5, rows // 10), 10)
    if "curves" in kind:
        mean += np.repeat(rng.normal(0, 0.4, rows // 10), 10) * np.sin(2 * np.pi * x[0])
    y = rng.poisson(np.exp(1 + mean)) if "counts" in kind else mean + rng.normal(0, 0.3, rows)
    y = rng.binomial(1, 1 / (1 + np.exp(-mean))) if kind == "binary" else y
    return bs.datasets.lidar().to_numpy(float).T if rows == LIDAR else np.vstack([x, y])


def run(command, *arguments, **environment):
    if command is None:
        return ABSENT
    command = ["timeout", str(PATIENCE), *command, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, stdout=subprocess.PIPE)
    if done.returncode == 124:
        # Had it ended just then, with every draw effective: a bound in its favour.
        return {"seconds": PATIENCE, "ess": 4000, "unfinished": True}
    if done.returncode:  # Its error is on the screen, and the other rows are still wanted.
        return ABSENT | {"failed": True}
    return json.loads(done.stdout.splitlines()[-1])


@cache
def ours(job, rows, repeats=5, kind="one", cold=False):
    with tempfile.TemporaryDirectory() as empty:
        caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
        source = empty if job.startswith("dask") else data_file(kind, rows)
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
    package = {"brms_sigma": "brms", "lme": "nlme", "lmer": "lme4"}.get(job, "mgcv")
    command = peers.r_command(package, "speed.R")
    return run(command, job, data_file(kind, rows), rows, repeats)


def shown(result):
    seconds = result["seconds"]
    if np.isnan(seconds):
        return "FAILED" if "failed" in result else "not installed"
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
    yield row("LIDAR, default k", ours("default k", LIDAR, 21), "gam", gam, "≥ 0.25×")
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


def hmc():
    brms = in_r("brms_sigma", LIDAR)
    yield row("LIDAR, `sigma=`", ours("sigma", LIDAR), "brms", brms, "≥ 500×")
    bam = in_r("bam_binary", 10**5, 3, "binary")
    yield row(
        "1e5 binary rows, three smooths", ours("binary", 10**5, 3, "binary"), "bam", bam, "≥ 0.2×"
    )
    groups = ours("groups", 50_000, 3, "groups")
    yield row(
        "50,000 rows, 5,000 groups", groups, "gamm", in_r("gamm", 50_000, 1, "groups"), "≥ 50×"
    )
    counts = ours("groups of counts", 50_000, 3, "groups of counts")
    yield row(
        "The same with Poisson counts", counts, "our Gaussian", groups | {"ess": None}, "≥ 0.2×"
    )


def subjects():
    few, bam = (
        ours("curves", 5000, 3, "groups of curves"),
        in_r("bam_curves", 5000, 1, "groups of curves"),
    )
    yield row("500 subjects' curves", few, "bam", bam, "≥ 1×")
    many = ours("curves", 50_000, 3, "groups of curves")
    yield row("5,000 subjects' curves", many, "our 500", few | {"ess": None}, "≥ 0.083×")


def longitudinal(count):
    work = "subjects, `s(t) + re(id, slope=t) + ar(t, by=id)`"
    few = ours("longitudinal", count, 3, "visits")
    lme = in_r("lme", count, 1, "visits")
    yield row(f"{count // 10:,} {work}", few, "lme", lme, "")
    many = ours("longitudinal", 10 * count, 3, "visits")
    lme = in_r("lme", 10 * count, 1, "visits")
    yield row(f"{count:,} {work}", many, "lme", lme, "≥ 1×, < 2,000 MB")
    tenth = few | {"ess": None}
    yield row("The same, for growth", many, f"our {count // 10:,}", tenth, "≥ 0.083×")


def crossed(rows):
    work = f"InstEval, {rows:,} rows, `service + re(student) + re(lecturer)`"
    lmer = in_r("lmer", rows, 3, "ratings")
    yield row(work, ours("crossed", rows, 3, "ratings"), "lmer", lmer, "≥ 0.33×")


def models(chosen):
    """Each everyday model's time beside mgcv's, and those of its default k and of its LOO."""
    jobs, found = [sys.executable, "-m", "benchmarks.jobs"], {}
    for name, (source, *_) in chosen.items():
        if (data := everyday.load(source)) is None:
            continue
        default = (
            ABSENT
            if name not in everyday.MODELS | everyday.OTHERS
            else run(jobs, name, "default", len(data), 5)
        )
        found[name] = {"Seconds": default["seconds"], "Smallest ESS": default["ess"]}
        if name not in everyday.OTHERS:
            data.to_csv(file := Path(SCRATCH.name, "everyday.csv"), index=False)
            mgcv = run(
                None if name in everyday.ALONE else peers.r_command("mgcv", "everyday.R"),
                name,
                file,
                len(data),
                5,
            )
            given = run(jobs, name, "given", len(data), 5)
            found[name] = {
                "Seconds": given["seconds"],
                "Smallest ESS": given["ess"],
                "mgcv's seconds": mgcv["seconds"],
                "Over mgcv's": given["seconds"] / mgcv["seconds"],
                "Default k, over k = 20": default["seconds"] / given["seconds"],
                "LOO, over the fit": given["loo"] / given["seconds"],
            }
    table = pd.DataFrame(found).T.dropna(axis=1, how="all")
    table.loc["Geometric mean"] = np.exp(np.log(table.iloc[:, 3:]).mean())
    return table.map(
        lambda value: "" if np.isnan(value) else f"{value:,.0f}" if value > 99 else f"{value:.3g}"
    )


def start():
    def timed(*arguments, program=(sys.executable,)):
        seconds = []
        for _ in range(9):
            with tempfile.TemporaryDirectory() as empty:
                caches = {"NUMBA_CACHE_DIR": empty, "PYTENSOR_FLAGS": f"base_compiledir={empty}"}
                begun = time.perf_counter()
                subprocess.run(
                    [*program, *arguments], check=True, capture_output=True, env=os.environ | caches
                )
                seconds.append(time.perf_counter() - begun)
        return {"seconds": np.median(seconds)}

    source, formula, options = everyday.MODELS["trade union"]
    if (data := everyday.load(source)) is not None and (r := peers.r_command("mgcv", "everyday.R")):
        data.to_csv(file := str(Path(SCRATCH.name, "start.csv")), index=False)
        fit = f"bs.fit({everyday.with_k(formula)!r}, pandas.read_csv({file!r}), **{options})"
        mine = timed("-c", f"import pandas, bayes_splines as bs; {fit}")
        theirs = timed("trade union", file, "0", "1", program=r)
        yield row("A new process, to a binomial fit", mine, "Rscript and gam", theirs, "≥ 0.33×")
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
        ("Four smooths", "four", 10**5, 1, "four"),
        ("Binary, three smooths", "binary", 10**5, 1, "binary"),
        ("Groups of ten rows", "groups", 20_000, 1, "groups"),
        ("Dask, Gaussian (the largest worker)", "dask gaussian", 10**7, 1, "one"),
    ):
        small, large = (ours(job, count, repeats, kind) for count in (rows, 10 * rows))
        yield (
            work,
            f"{rows:,}",
            shown(small),
            shown(large),
            f"{large['seconds'] / small['seconds']:.1f}×",
        )
    yield (
        "Dask, Poisson (the largest worker)",
        f"{10**7:,}",
        shown(ours("dask poisson", 10**7, 1)),
        "",
        "",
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
    everything = [
        "real",
        "fresh",
        "exact",
        "models",
        "terms",
        "families",
        "subjects",
        "longitudinal",
        "crossed",
        "hmc",
        "start",
        "growth",
        "figure",
    ]
    parser.add_argument(
        "sections", nargs="*", choices=everything, metavar="SECTION", help=", ".join(everything)
    )
    parser.add_argument("--subjects", type=int, default=10_000, help="of the longitudinal model")
    parser.add_argument("--ratings", type=int, default=RATINGS, help="rows of the crossed model")
    options = parser.parse_args()
    wanted = options.sections or everything
    for section, collection in (("real", "shared"), ("fresh", "fresh")):
        if section in wanted:
            real.report([collection])
            print()
    beside_peers = {
        "exact": exact(),
        "hmc": hmc(),
        "subjects": subjects(),
        "longitudinal": longitudinal(options.subjects),
        "crossed": crossed(options.ratings),
        "start": start(),
    }
    if parts := [rows for section, rows in beside_peers.items() if section in wanted]:
        print_header("Work", "bayes_splines", "Peer", "Speed-up", "Target")
        for cells in chain(*parts):
            print_row(*cells)
        print()
    for section, chosen in (
        ("models", everyday.MODELS | everyday.OTHERS),
        ("terms", everyday.TERMS),
        ("families", everyday.FAMILIES),
    ):
        if section in wanted:
            print(markdown(models(chosen).rename_axis("Model")), flush=True)
    if "growth" in wanted:
        columns = ["Work", "Rows", "At that size", "At ten times it", "Time grows"]
        print(markdown(pd.DataFrame(growth(), columns=columns).set_index("Work")), flush=True)
    if "figure" in wanted:
        figure(Path("results/speed.png"))


if __name__ == "__main__":
    main()
