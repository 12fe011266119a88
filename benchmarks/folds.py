"""Four-fold RMSE of the default call on real models, over mgcv's: python -m benchmarks.folds

Name some models to run just those, or "shared" (the default) or "fresh" for a whole collection.
Errors are on the scale of the formula's response, and a binomial's are in proportions. mgcv's are
kept in results/folds/, and computed only once.
"""

import hashlib
import warnings
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import real_models, studies
from benchmarks.peers.mgcv import Mgcv
from benchmarks.real import MODELS, chosen, data_of
from benchmarks.tables import print_header, print_row, verdict

FOLDS = 4
CACHE = Path("results/folds")


def splits(name: str, seed: int) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """The rows to fit and to predict. Those with a label that is new to the fit are dropped."""
    data = data_of(name)
    fold = np.random.default_rng(seed).permutation(len(data)) % FOLDS
    for left_out in range(FOLDS):
        train = data[fold != left_out]
        test = data[fold == left_out]
        for column in data.select_dtypes(exclude="number"):
            test = test[test[column].isin(train[column])]
        yield train, test


def scored_scale(name: str, y: pd.Series, rows: pd.DataFrame) -> np.ndarray:
    """Values in the units of y, on the scale on which mgcv predicts."""
    model = MODELS[name]
    if "trials" in model.keywords:
        y = y / rows[model.keywords["trials"]]
    return np.log(y.to_numpy()) if model.formula.startswith("log(") else y.to_numpy()


def observed(name: str, rows: pd.DataFrame) -> np.ndarray:
    response = MODELS[name].formula.partition(" ~")[0].removeprefix("log(").removesuffix(")")
    return scored_scale(name, rows[response], rows)


def our_errors(name: str, seed: int) -> list[dict]:
    """For each fold, the mean squared error of the prediction, and of the curve alone."""
    model = MODELS[name]
    folds = []
    for train, test in splits(name, seed):
        fit = studies.quick_fit(model.formula, train, draws=200, **model.keywords)
        with warnings.catch_warnings(action="ignore"):  # Some rows are beyond the others' range.
            predicted = fit.predict(test)
        # Releases up to 0.3.0 have no pred_mean.
        centres = {"prediction": predicted.get("pred_mean", predicted["mean"])}
        centres["curve"] = predicted["mean"]
        y = observed(name, test)
        folds.append(
            {
                kind: np.mean((scored_scale(name, centre, test) - y) ** 2)
                for kind, centre in centres.items()
            }
            | {"seed": seed}
        )
    return folds


def mgcv_error(name: str, seed: int, mgcv: Mgcv) -> float:
    """The mean over the folds of mgcv's mean squared error."""
    code = MODELS[name].mgcv
    path = CACHE / f"{name}-{seed}-{hashlib.sha256(code.encode()).hexdigest()[:8]}.txt"
    if path.exists():
        return float(path.read_text())
    error = np.mean(
        [
            np.mean((mgcv.predictions(code, train, test) - observed(name, test)) ** 2)
            for train, test in splits(name, seed)
        ]
    )
    if np.isfinite(error):
        CACHE.mkdir(parents=True, exist_ok=True)
        path.write_text(str(error))
    return float(error)


def report(collection: str, names: list[str], options, mgcv: Mgcv) -> None:
    print_header(
        f"Model ({collection})", "RMSE", "mgcv's", "Ratio (≤ 1.08)", "The curve alone", "Failed"
    )
    ratios = pd.Series(dtype=float)
    cases = [(name,) for name in names]
    for (name,), folds, failed in studies.by_case(our_errors, cases, options.sets, options):
        if folds.empty:
            ratios[name] = np.nan
            print_row(name, "", "", "", "", failed)
            continue
        theirs = np.sqrt(np.mean([mgcv_error(name, seed, mgcv) for seed in folds["seed"].unique()]))
        ours, curve = np.sqrt(folds[["prediction", "curve"]].mean(skipna=False))
        ratios[name] = np.nan if failed else ours / theirs
        figures = f"{ours:.4g}", f"{theirs:.4g}", f"{ours / theirs:.3f}", f"{curve / theirs:.3f}"
        print_row(name, *figures, failed or "")

    print_header(f"Over {len(ratios)} models", "Figure", "Target", "")
    unscored = ratios.index[ratios.isna()].tolist()
    print_row("Not scored", ", ".join(unscored) or "none", "none", verdict(not unscored))
    if len(unscored) < len(ratios):
        mean = studies.geometric_mean(ratios.dropna())
        worst = f"{ratios.max():.3f} ({ratios.idxmax()})"
        print_row(
            "RMSE over mgcv's, geometric mean", f"{mean:.3f}", "≤ 0.96", verdict(mean <= 0.96)
        )
        print_row("Worst", worst, "≤ 1.08", verdict(ratios.max() <= 1.08))


def main() -> None:
    parser = studies.parser(__doc__, sets=1)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(real_models.MODELS))
    options = parser.parse_args()
    with closing(Mgcv()) as mgcv:
        for collection, names in chosen(options.names).items():
            report(collection, names, options, mgcv)


if __name__ == "__main__":
    main()
