"""Checks of the response's distribution: its spread, its tails and its zeros."""

from collections.abc import Iterator

import numpy as np
import scipy

from bayes_splines.checks.findings import ALPHA, BAND, Finding, evenly_thinned, term_for
from bayes_splines.families import FAMILIES
from bayes_splines.families.family import Parameters
from bayes_splines.inputs.columns import Column
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY
from bayes_splines.terms.writing import quote

# A band is at fault if its coverage differs by so much between two thirds of a predictor, and is so
# far from its level in one of them.
_UNEVEN_COVERAGE = 0.06
_WRONG_COVERAGE = 0.05
# A finding names at most this many outlying rows, so that it stays one sentence.
_MOST_NAMED = 6
# The test for excess zeros refits a model, so it uses at most this many rows.
_MOST_ROWS = 20_000


def coverage(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Test whether the residuals are equally large in each third of each predictor.

    The test is Kruskal and Wallis's, on their absolute values. The clearest fault comes first.
    """
    training = posterior.training
    inside = np.abs(residuals) < scipy.special.ndtri((1 + BAND) / 2)
    faults = []
    for column in training.numeric:
        x = training.table.values[column.key]
        cuts = np.quantile(x, [1 / 3, 2 / 3])
        third = np.searchsorted(cuts, x)
        parts = [part for part in range(3) if (third == part).sum() >= 5]
        if len(parts) < 2:
            continue
        p_value = scipy.stats.kruskal(*(np.abs(residuals[third == part]) for part in parts)).pvalue
        if not p_value < ALPHA / len(training.numeric):
            continue

        # The fault lies where the band is furthest from its level, whether too narrow or too wide.
        shares = np.array([inside[third == part].mean() for part in parts])
        worst = np.abs(shares - BAND).argmax()
        if np.ptp(shares) <= _UNEVEN_COVERAGE or abs(shares[worst] - BAND) <= _WRONG_COVERAGE:
            continue
        low, high = (column.show(cut, np.ptp(x) / 20) for cut in cuts)
        where = (f"up to {low}", f"between {low} and {high}", f"above {high}")[parts[worst]]
        fault = "narrow" if shares[worst] < BAND else "wide"
        problem = (
            f"The {BAND:.0%} band is too {fault} for {column.name} {where}, where it covers "
            f"{shares[worst]:.0%}, against {inside[third != parts[worst]].mean():.0%} elsewhere"
        )
        faults.append((p_value, Finding("coverage", problem, _for_uneven_noise(posterior, column))))
    yield from (finding for _, finding in sorted(faults))


def _for_uneven_noise(posterior: Posterior, column: Column) -> str:
    """Advice for residuals whose spread changes along a column, to suit the kind of response."""
    regression = posterior.regression
    table = posterior.training.table
    family = regression.family
    counts = FAMILIES["poisson"].valid(table.y, table.sizes).all()
    if "sigma" not in regression.designs:
        binary = (table.sizes == family.bounds[1]).all() or family.ordered
        if binary:
            return "look for a predictor or an interaction that the formula lacks"
        return family.remedies["overdispersion"]
    if counts and table.y.max() == 1:
        return "try family='binomial'"
    if column.key in regression.designs["sigma"].keys:
        return "try a larger k in sigma=, or another family"
    remedy = f"try sigma='{term_for(column, table)}'"
    if counts and not family.discrete:
        return f"{remedy} or, for counts, family='negative_binomial'"
    if family.scale and FAMILIES["beta"].valid(table.y, table.sizes).all():
        return f"{remedy} or, for proportions, family='beta'"
    return remedy


def kind_of_response(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Does a response that is taken for continuous have a few levels, or pile up at one end?"""
    table = posterior.training.table
    y = posterior.training.schema.link.inverse(table.y)
    exact = ~posterior.regression.family.has_mass(y)
    exact = exact & table.uncensored
    values, counts = np.unique(y[exact], return_counts=True)
    if exact.sum() < 30:
        return
    if 2 < len(values) <= 7 and np.allclose(values, np.round(values)):
        problem = f"The response takes only {len(values)} values"
        yield Finding(
            "levels", problem, "for ratings try family='ordinal', and for counts 'poisson'"
        )
        return
    if len(values) <= 4:
        return
    # A pile holds 5% of the rows, at least ten, and three times as many as the next three values.
    for end, inner, side in ((0, slice(1, 4), "left"), (-1, slice(-4, -1), "right")):
        if counts[end] >= max(0.05 * len(y), 10, 3 * counts[inner].max()):
            problem = f"{counts[end] / len(y):.0%} of the rows are exactly {values[end]:g}"
            remedy = f"if that is a limit, mark them '{side}' in a column for censored="
            if end == 0 and values[0] == 0:
                whole = np.allclose(values, np.round(values))
                other = "zero_inflated_negative_binomial" if whole else "hurdle_gamma"
                remedy += f", and otherwise try family={other!r}"
            yield Finding("limit", problem, remedy)


def skewness(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Test the residuals for skew, by quantiles that a few outliers cannot move.

    The statistic is (q₉₅ + q₅ − 2 q₅₀) / (q₉₅ − q₅).
    """
    family = posterior.regression.family
    if not family.scale or "skew" in family.keywords or len(residuals) < 40:
        return
    lower, middle, upper = np.quantile(residuals, [0.05, 0.5, 0.95])
    skew = (upper + lower - 2 * middle) / (upper - lower)
    # A gross outlier pulls the curve towards it, which leaves its neighbours far on the other side.
    furthest = residuals[np.abs(residuals).argmax()]
    if abs(furthest) > _outlier_threshold(len(residuals)) and furthest * skew < 0:
        return
    # Under normality the statistic has a standard error of 1.07/√n. Under 0.12 it hardly matters.
    critical = -scipy.special.ndtri(ALPHA / 4) * 1.07 / np.sqrt(len(residuals))
    if abs(skew) > max(0.12, critical):
        problem = f"The residuals have a long {'right' if skew > 0 else 'left'} tail"
        yield Finding("skew", problem, _for_skew(posterior, to_the_right=skew > 0))


def _for_skew(posterior: Posterior, to_the_right: bool) -> str:
    """A family or a transform of the response that allows for skewed residuals."""
    table = posterior.training.table
    schema = posterior.training.schema
    remedy = "try family='shash'"
    if schema.link is not IDENTITY:
        return remedy
    if FAMILIES["beta"].valid(table.y, table.sizes).all():
        return f"{remedy} or, for proportions, 'beta'"
    if not to_the_right or table.y.min() < 0:
        return remedy
    transformed = f"{'log' if table.y.min() > 0 else 'sqrt'}({quote(schema.response)})"
    if posterior.regression.design.time_index:
        # In any other family the series stays Gaussian, and only noise on top of it is skewed.
        return f"try {transformed} in the formula"
    families = f"{remedy} or 'gamma'" if table.y.min() > 0 else remedy
    return f"{families}, or {transformed} in the formula"


def tails(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Report heavy tails: an excess kurtosis of the residuals that is significant, and above 1."""
    remedy = posterior.regression.family.remedies.get("tails")
    if remedy is None or len(residuals) < 20:
        return
    excess = scipy.stats.kurtosis(residuals)
    if excess > 1 and scipy.stats.kurtosistest(residuals, alternative="greater").pvalue < ALPHA:
        row = posterior.training.table.index[np.abs(residuals).argmax()]
        problem = (
            f"The residuals have heavy tails (excess kurtosis {excess:.1f}, worst in row {row})"
        )
        yield Finding("tails", problem, remedy)


def overdispersion(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Report counts whose residuals' mean square is above 1.15, and significantly above 1.

    If the family is right, the sum of squares of n quantile residuals is χ² with n degrees.
    """
    remedy = posterior.regression.family.remedies.get("overdispersion")
    spread = float(np.mean(residuals**2))
    p_value = scipy.special.chdtrc(len(residuals), spread * len(residuals))
    if remedy and spread > 1.15 and p_value < ALPHA:
        problem = f"The counts are overdispersed (the residuals' variance is {spread:.1f}, not 1)"
        yield Finding("overdispersion", problem, remedy)


def outliers(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """Are any residuals too large for so many rows? The worst rows are named."""
    rows = np.flatnonzero(np.abs(residuals) > _outlier_threshold(len(residuals)))
    if not len(rows):
        return
    table = posterior.training.table
    predictive = posterior.thinned(200).predictive(table.take(rows))
    order = predictive.log_density(table.y[rows]).argsort()
    worst, *others = rows[order[:_MOST_NAMED]]
    ends = (end[0] for end in predictive.take(order[:1]).interval(0.95))
    y, lower, upper = posterior.training.schema.link.inverse(np.array([table.y[worst], *ends]))
    some = f"{len(rows)} rows are gross outliers" if others else "One row is a gross outlier"
    band = " to ".join(f"{float(f'{end:.3g}'):g}" for end in (lower, upper))
    detail = f"row {table.index[worst]} holds {y:g}, against a 95% band of {band}"
    if others:
        detail += f"; next worst: {', '.join(str(table.index[row]) for row in others)}"
    remedy = "correct any error in the data, or add a 0/1 predictor that marks the unusual rows"
    yield Finding("outliers", f"{some} ({detail})", remedy)


def _outlier_threshold(rows: int) -> float:
    """The size of residual that hardly any of so many rows would reach by chance."""
    return float(-scipy.special.ndtri(ALPHA / 10 / rows))


def zeros(posterior: Posterior, residuals: Array) -> Iterator[Finding]:
    """A likelihood-ratio test of a zero-inflated negative binomial against a plain one.

    Dispersion can mimic excess zeros, so both models refit a shift in log μ and one in log σ.
    """
    family = posterior.regression.family
    table = posterior.training.table
    table = table.take(evenly_thinned(len(table), _MOST_ROWS))
    of_counts = family.discrete and family.column == "exposure"
    if not of_counts or "zero" in family.keywords or (table.y == 0).sum() < 5:
        return
    linear = posterior.thinned(40).parameters(table.knowing(posterior.own_rows.given)).linear
    log_mu = linear["mu"].mean(axis=1)
    # A Poisson fit has no σ, so its search starts from log σ = −1.
    log_sigma = np.mean(linear.get("sigma", [[-1.0]]), axis=1)

    def loss(mu_shift: float, sigma_shift: float, zero_share: float = 0.0) -> float:
        """The mean negative log likelihood of P(y) = (1 − π) NB(y) + π [y = 0]."""
        shifted = {"mu": log_mu + mu_shift, "sigma": log_sigma + sigma_shift}
        at = Parameters(FAMILIES["negative_binomial"], shifted, table.sizes)
        as_count = at.family.log_density(table.y, at) + np.log1p(-zero_share)
        as_either = np.log(np.exp(as_count) + zero_share + 1e-300)
        return -float(np.where(table.y == 0, as_either, as_count).mean())

    shift_bounds = [(-2, 3), (-4, 3)]
    plain = scipy.optimize.minimize(lambda point: loss(*point), [0, 0], bounds=shift_bounds)
    inflated = scipy.optimize.minimize(
        lambda point: loss(*point), [0, 0, 0.1], bounds=[*shift_bounds, (0, 0.99)]
    )
    _, sigma_shift, zero_share = inflated.x
    statistic = 2 * len(table) * (plain.fun - inflated.fun)
    if zero_share > 0.03 and statistic > scipy.special.chdtri(1, ALPHA / 5):
        problem = f"About {zero_share:.0%} of the rows are zeros that the family cannot explain"
        dispersed = "sigma" in linear or np.median(log_sigma) + sigma_shift > np.log(0.25)
        counts = "negative_binomial" if dispersed else "poisson"
        yield Finding("zeros", problem, f"try family='zero_inflated_{counts}'")
