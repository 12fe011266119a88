"""The three ways to fit: Bayesian, closed form and kernel."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bayes_splines import samplers
from bayes_splines.checks import sampler_findings
from bayes_splines.classical.core.kernel import KernelCore
from bayes_splines.classical.core.least_squares import LeastSquaresCore, lam_for_edf
from bayes_splines.classical.criteria import CRITERIA
from bayes_splines.classical.kernel_fit import KernelFit
from bayes_splines.classical.kernels import KERNELS
from bayes_splines.classical.least_squares import LeastSquaresFit
from bayes_splines.errors import (
    InputError,
    require_choice,
    require_count,
    require_positive,
    suggesting,
    warn,
)
from bayes_splines.families import FAMILIES, GAUSSIAN
from bayes_splines.families.family import Family
from bayes_splines.inputs.schema import Data, is_partitioned
from bayes_splines.latent.problem import Problem
from bayes_splines.model import copies
from bayes_splines.model.intake import read_training
from bayes_splines.model.plugged import plugged
from bayes_splines.model.regression import Regression
from bayes_splines.model.time_cells import with_baseline
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.results.bayesian import BayesianFit
from bayes_splines.results.core.additive import Lambdas, lambdas
from bayes_splines.results.core.kinds import kind_of_core
from bayes_splines.samplers.draws import Settings
from bayes_splines.search import partitions
from bayes_splines.search.procedure import best_closed_form, best_model
from bayes_splines.support import limits
from bayes_splines.support.progress import reporting
from bayes_splines.support.threads import single_threaded
from bayes_splines.terms import dialects
from bayes_splines.terms.formula import parse_terms, single_predictor


@suggesting
@single_threaded()
def fit(
    formula: str,
    data: Data,
    *,
    family: str = "gaussian",
    sigma: str | None = None,
    zero: str | None = None,
    skew: str | None = None,
    tails: str | None = None,
    censored: str | None = None,
    weights: str | None = None,
    se: str | None = None,
    exposure: str | None = None,
    trials: str | None = None,
    frequency: str | None = None,
    event: str | None = None,
    entry: str | None = None,
    strata: str | None = None,
    priors: Priors | Mapping[str, Any] | None = None,
    errors: str = "auto",
    sampler: str = "auto",
    draws: int = 1000,
    chains: int = 4,
    seed: int | np.random.Generator | None = None,
    progress: bool = True,
) -> BayesianFit:
    """Fit a Bayesian spline model, in which each smooth's λ = σ²/τ² is estimated with the rest.

    link(E y) = Xβ + Zu, with u ~ Normal(0, τ²I) for each smooth.

    Parameters
    ----------
    formula
        Such as "y ~ s(x) + cyclic(month, period=12) + z + re(site)".
    data
        A pandas, Polars or Arrow frame, or a mapping of columns. For a Poisson or binomial model,
        or a Gaussian one with constant noise, it may be a Dask DataFrame.
        Rows with missing values are left out, with a warning.
    family
        "gaussian", "student_t", "shash", "gamma", "hurdle_gamma", "tweedie", "beta", "poisson",
        "negative_binomial", "zero_inflated_poisson", "zero_inflated_negative_binomial", "binomial",
        "ordinal", "categorical", or "hazard" for the time to an event.
    sigma, zero, skew, tails
        Right-hand sides, such as "s(x)": for log σ, for the log odds of an extra zero, and for the
        shash family's skew and the log of its tail weight.
    censored
        A column of "left" where the value is at most y, "right" where at least y, or "none".
    weights
        A column w, for which the Gaussian's variance is σ²/w.
    se
        A column of known standard errors of the formula's response, as in a meta-regression. The
        variance is then se² + σ², so σ is the spread beyond them.
    exposure, trials
        A column that multiplies the mean of a count or an amount, or holds a binomial's number of
        trials.
    frequency
        A column of whole numbers that says how often each row was observed. The fit is that of the
        repeated rows, up to 10 million in all, and none is taken for a duplicate. So `data`,
        `loo()` and `predict()` have a row for each observation, under its row's label.
    event, entry, strata
        For the hazard family, whose response is the time of exit: a column of 1 for an event and 0
        for a censored row; one of the times at which rows come under risk, if not all at 0; and a
        factor whose levels each have their own baseline hazard.
    priors
        A `Priors`, or a dict of its fields.
    errors
        Where the data ask for it, "auto" adds `ar()` along a smooth's x, or `re(x)` for noise that
        rows with one x share, and counts duplicated rows once. "independent" takes every row as it
        is.
    sampler
        "exact", "hmc" or "nuts". By default the first of them that can sample the model.
    draws, chains
        The number of draws that each chain keeps, and the number of chains.
    seed
        Makes the draws repeatable.
    progress
        Whether long work reports on standard error.

    Examples
    --------
    >>> fit = bs.fit("accel ~ s(times)", bs.datasets.motorcycle(), seed=1)
    >>> round(fit.edf), fit.sampler
    (13, 'exact')
    """
    advice = dialects.for_family(str(family))
    if advice:
        raise InputError(f"Unknown family {family!r}. {advice}")
    require_choice("family", family, FAMILIES)
    distribution = FAMILIES[family]
    sides = {"sigma": sigma, "zero": zero, "skew": skew, "tails": tails}
    _check_options(
        distribution, **sides, weights=weights, exposure=exposure, trials=trials, censored=censored
    )
    _check_options(distribution, se=se, event=event, entry=entry, strata=strata)
    if distribution.time_to_event:
        _check_hazard_options(event, entry, strata)
        formula = with_baseline(formula, strata)
    formulas = {name: text for name, text in sides.items() if text is not None}
    require_choice("sampler", sampler, ["auto", *samplers.SAMPLERS, *samplers.ROUTES])
    require_choice("kind of errors", errors, ["auto", "independent"])
    settings = _settings(draws, chains, seed, progress)

    others = tuple(call for text in formulas.values() for call in parse_terms(text))
    if is_partitioned(data):
        _refuse_for_dask(distribution, formulas | {"censored": censored, "se": se})

    with reporting(progress):
        training = read_training(
            formula,
            data,
            distribution,
            others=others,
            weights=weights,
            se=se,
            size=exposure or trials,
            censored=censored or event,
            frequency=frequency,
            entry=entry,
        )
        regression = Regression.of(training, distribution, formulas, Priors.of(priors))
        regression.refuse_unused(Priors.given_in(priors))
        if training.stored is None and not regression.streamable:
            raise _needs_every_row(
                "A model with breaks(), or a model of counts with shape= or with many groups,"
            )
        result = _chosen_and_sampled(regression, training, errors == "auto", sampler, settings)
    for finding in sampler_findings(result._core.draws.health):
        warn(str(finding))
    return result


def _settings(
    draws: int, chains: int, seed: int | np.random.Generator | None, progress: bool
) -> Settings:
    """Check the sampler's options, and turn any kind of seed into one integer that can be saved."""
    require_count("draws", draws, 10)
    require_count("chains", chains)
    if not isinstance(seed, np.random.Generator | None):
        require_count("seed", seed, 0)
    integer_seed = int(np.random.default_rng(seed).integers(2**62))
    return Settings(int(draws), int(chains), integer_seed, bool(progress))


def _check_hazard_options(event: object, entry: object, strata: object) -> None:
    """Refuse a hazard model with no column of events, or with an option that names no column."""
    if event is None:
        raise InputError(
            "family='hazard' needs event=, a column of 1 for an event and 0 for a censored row. "
            "If every row had its event, give a column of ones."
        )
    if not all(isinstance(name, str | None) for name in (event, entry, strata)):
        raise InputError("event, entry and strata each take the name of a column.")


def _refuse_for_dask(family: Family, options: Mapping[str, str | None]) -> None:
    """Refuse the families and keywords that cannot be fitted one partition at a time."""
    for keyword, given in options.items():
        if given is not None:
            raise _needs_every_row(f"A model with {keyword}=")
    if family.time_to_event or not (family.conjugate or len(family.parameters) == 1):
        raise _needs_every_row(f"A model with the {family.name} family")


def _chosen_and_sampled(
    written: Regression, training: Training, noise_too: bool, sampler: str, settings: Settings
) -> BayesianFit:
    """Make the automatic choices, and sample the model that they lead to.

    `written` is the model as the user gave it. With `noise_too`, the choices include correlated
    errors, and counting duplicated rows once.
    """
    in_memory = training.stored is not None
    counted = training
    if noise_too:
        training = partitions.collected(training)
        written, counted = written.counting_copies_once(training)
    best = best_model(written, counted, noise_too=noise_too)
    if noise_too:
        partitions.refuse_dependent_rows(best)
    regression = best.regression
    problem = best.problem
    limits.check_draw_cells(settings.draws * settings.chains, regression.draw_size(counted.count))

    if sampler == "exact" and regression.choices:
        sampler = _exact_if_possible(written.problem(counted.readable), problem)
    draws = samplers.sample(problem, sampler, settings)

    training = training.with_groups(best.training.schema.predictors)
    # A fit to a Dask DataFrame keeps its rows only if its predictions need them.
    needs_rows = in_memory or regression.design.time_index or regression.copies
    if not needs_rows:
        training = replace(training, rows=None)
    kind = kind_of_core(regression, draws)
    used = samplers.ROUTES[draws.route].sampler
    core = kind(training, regression, settings, used, draws, problem.reduced)
    return BayesianFit(core.finished())


def _exact_if_possible(written: Problem, chosen: Problem) -> str:
    """The sampler to use when exact draws were asked for, and the search changed the model.

    If only the search's choices rule out exact draws, this warns and gives "auto". Otherwise it
    gives "exact", which refuses a model that had no exact sampler as written.
    """
    obstacle = samplers.ROUTES["quadrature"].obstacle
    if obstacle(written) is not None or obstacle(chosen) is None:
        return "exact"
    warn(
        f"The automatic choices led to a model with {obstacle(chosen)}, which has no exact "
        "sampler, so Markov chains are used. The summary says how to override each choice."
    )
    return "auto"


@suggesting
@single_threaded()
def least_squares(
    formula: str,
    data: Data,
    *,
    lam: str | Lambdas = "reml",
    edf: float | None = None,
    weights: str | None = None,
    frequency: str | None = None,
) -> LeastSquaresFit:
    """Fit the closed form (CᵀWC + λP)⁻¹CᵀWy, with λ plugged in.

    The formula, data, weights and frequency are as for `fit`, and give the same basis. So a λ from
    that posterior gives its conditional mean here.

    Parameters
    ----------
    lam
        "reml", "gcv" or "cv" (leave-one-out) to choose each λ. Or a number, or one for each smooth.
    edf
        Chooses λ so that tr S, which counts the intercept, has this value.

    Examples
    --------
    >>> data = bs.datasets.motorcycle()
    >>> stick = bs.least_squares("accel ~ piecewise(times, knots=[14, 21, 32])", data)
    >>> stick.slopes()["estimate"].round(1).tolist()
    [-0.8, -17.3, 15.3, -2.4]
    """
    if isinstance(lam, str):
        require_choice("way to choose lam", lam, CRITERIA)
    if edf is not None:
        require_positive("edf", edf)
        if not isinstance(lam, str) or lam != "reml":
            raise InputError("Give lam or edf, not both: each fixes the other.")
    training = read_training(formula, data, GAUSSIAN, weights=weights, frequency=frequency)
    regression = Regression.of(training, GAUSSIAN, {}, Priors())
    if not regression.design.linear:
        raise InputError("breaks() and shape= have no closed form. Use fit() for them.")
    if isinstance(lam, str) and edf is None and regression.design.penalty:
        training = copies.left_out(training)
    design = best_closed_form(regression, training).design
    if edf is not None:
        design = plugged(design, training.readable)
        lam = lam_for_edf(training.readable, design, edf)
        core = LeastSquaresCore.of(training, design, lambdas(lam, design), plug=False)
        return LeastSquaresFit(core)
    smoothing = lam if isinstance(lam, str) else lambdas(lam, design)
    return LeastSquaresFit(LeastSquaresCore.of(training, design, smoothing))


@suggesting
@single_threaded()
def kernel_smooth(
    formula: str,
    data: Data,
    *,
    kernel: str = "gaussian",
    bandwidth: Any = "cv",
    degree: int = 0,
    frequency: str | None = None,
) -> KernelFit:
    """Smooth one predictor with a moving window.

    Parameters
    ----------
    formula
        "y ~ x".
    kernel
        "gaussian", or "box" for a moving average.
    bandwidth
        "cv" for leave-one-out cross-validation, or a width as in R's `ksmooth`: the box's whole
        width, or the Gaussian's sd divided by 0.3706506. For times, days or a duration.
    degree
        0 for a local constant (Nadaraya–Watson), or 1 for a local line.
    frequency
        A column that says how often each row was observed, as for `fit`.

    Examples
    --------
    >>> data = {"x": [1, 2, 3, 4], "y": [1, 3, 8, 4]}
    >>> fit = bs.kernel_smooth("y ~ x", data, kernel="box", bandwidth=2)
    >>> fit.predict()["mean"].tolist()
    [2.0, 4.0, 5.0, 6.0]
    """
    require_choice("kernel", kernel, KERNELS)
    require_choice("degree", degree, [0, 1])
    if is_partitioned(data):
        raise _needs_every_row("A kernel smoother")
    name = single_predictor(formula, "A kernel smoother")
    training = read_training(formula, data, GAUSSIAN, frequency=frequency, plain="number")
    x = training.axis(name)
    if isinstance(bandwidth, str) and bandwidth == "cv":
        width = None
        training = copies.left_out(training)
    else:
        width = x.span(bandwidth)
        require_positive("bandwidth", width)
    return KernelFit(KernelCore.of(training, kernel, int(degree), width))


def _check_options(family: Family, **options: str | None) -> None:
    """Refuse options that the family would otherwise ignore."""
    for keyword, given in options.items():
        takers = [name for name, other in FAMILIES.items() if keyword in other.keywords]
        if given is not None and family.name not in takers:
            raise InputError(
                f"The {family.name} family takes no {keyword}. "
                f"The families that do are: {', '.join(takers)}."
            )


def _needs_every_row(what: str) -> InputError:
    """The error for a model, described by `what`, that cannot be fitted to a Dask DataFrame."""
    return InputError(
        f"{what} needs every row in memory, so it cannot use a Dask DataFrame. "
        "Call .compute() on the data, or on a sample of them."
    )
