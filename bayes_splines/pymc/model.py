"""The PyMC model of a problem: the one statement of what every sampler samples.

    link(parameter) = X b + Z u      u ~ Normal(0, τ)      λ = σ²/τ²

for each of the family's parameters. Those beside the mean have a prefix, as in `noise_u`.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy

from bayes_splines.latent.changepoints import POINTS_PER_SEGMENT
from bayes_splines.latent.geometry import Geometry
from bayes_splines.latent.groups import GroupedSolution
from bayes_splines.latent.laplace import Approximation
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.working import Working
from bayes_splines.priors import Prior
from bayes_splines.priors.penalties import Penalty
from bayes_splines.pymc import serial
from bayes_splines.pymc.likelihoods import resolved
from bayes_splines.pymc.variables import Standardized, Tensor, effects, free
from bayes_splines.support.arrays import Array

_INVERSE_LINKS = {"identity": lambda eta: eta, "log": pt.exp, "logit": pt.sigmoid}


@dataclass(eq=False)
class Built:
    """A model under construction, and then whole.

    Attributes
    ----------
    rows
        Labels for the rows. With None, every number and length is a variable in `inputs`, so that
        models of the same `form` can share a compiled sampler.
    start
        The modal value of each unconstrained variable.
    """

    problem: Problem
    approximation: Approximation
    rows: Any
    model: pm.Model = field(default_factory=lambda: pm.Model(check_bounds=False))
    inputs: list[Tensor] = field(default_factory=list)
    start: dict[str, Array] = field(default_factory=dict)
    form: list[object] = field(default_factory=list)

    def data(self, name: str, values: Any) -> Tensor:
        """Numbers that a reader should see. Counts are floats, as PyMC cuts integers to 32 bits."""
        self.inputs.append(pm.Data(name, np.array(values, dtype=float, order="C")))
        return self.inputs[-1]

    def numbers(self, values: Any) -> Tensor:
        """Numbers that a reader need not see."""
        array = np.array(values, dtype=float, order="C")
        if self.rows is not None:
            return pt.constant(array)
        self.inputs.append(pytensor.shared(array))
        return self.inputs[-1]

    def positive(self, name: str, prior: Prior, log_start: Any, **keywords: Any) -> Tensor:
        self.start[f"{name}_log__"] = np.asarray(log_start)
        self.form.append(prior)
        return distribution(name, prior, **keywords)


def build(problem: Problem, approximation: Approximation, rows: Any = None) -> Built:
    built, family = Built(problem, approximation, rows), problem.family
    _, *others = problem.predictors.values()
    linear, typical, taus, edfs = {}, {}, {}, {}
    with built.model as model:
        if problem.labels:
            model.add_coord("smooth", problem.labels)
        # The mean comes last, since its τ may be relative to the family's scale.
        for each in others:
            name = each.parameter.name
            if each.constant:
                linear[name] = typical[name] = _constant(built, each)
                continue
            taus[name] = _tau(built, each)
            linear[name], typical[name], edfs[name] = _predictor(built, each, taus[name], 1.0)
        scale = gain = 1.0
        if family.scale:
            scale = pt.exp(typical[family.scale])
            scale = model[family.scale] if family.scale in model.named_vars else scale
            gain = (built.numbers(np.exp(approximation.typical(family.scale))) / scale) ** 2
        tau = _smoothing(built, scale, [each for each in taus.values() if each is not None])
        linear["mu"], _, edf = _predictor(built, problem.mean, tau, gain)
        if problem.labels:
            parts = [each for each in (edf, *edfs.values()) if each is not None]
            pm.Deterministic("edf", pt.concatenate(parts), dims="smooth")
        if "correlation" in problem.reported and "correlation" not in model.named_vars:
            names = (
                f"{each.parameter.stem or 'mean_'}correlation"
                for each in problem.predictors.values()
            )
            pm.Deterministic(
                "correlation", pt.concatenate([model[n] for n in names if n in model.named_vars])
            )
        if problem.series and problem.series.latent:
            linear["mu"] += serial.states(built, scale)
        _observe(built, linear)
    built.form += [family.name, *model.named_vars, len(built.inputs)]
    return built


def distribution(name: str, prior: Prior, **keywords: Any) -> Tensor:
    """A prior as a variable of the current model."""
    return getattr(pm, prior.name)(name, **prior.parameters, **keywords)


def _constant(built: Built, predictor: Predictor) -> Tensor:
    """A parameter that is one number, on its link's scale."""
    name, link = predictor.parameter.name, predictor.parameter.link
    start = built.approximation.typical(name)
    if predictor.prior is not None and predictor.prior.name == "Normal":
        linked = name if link.name == "identity" else f"{link.name}_{name}"
        built.start[linked], built.form = np.asarray(start), [*built.form, predictor.prior]
        linear = distribution(linked, predictor.prior)
        if linked != name:
            pm.Deterministic(name, _INVERSE_LINKS[link.name](linear))
        return linear
    if predictor.prior is not None:
        return pt.log(built.positive(name, predictor.prior, start))
    linear = free(
        f"{link.name}_{name}",
        None,
        built.numbers([start]),
        built.numbers([[built.approximation.sd(name)]]),
    )[0]
    built.start[f"{link.name}_{name}_whitened__"] = np.zeros(1)
    pm.Deterministic(name, _INVERSE_LINKS[link.name](linear))
    return linear


def _tau(built: Built, predictor: Predictor) -> Tensor:
    """The variable that has the predictor's `tau_prior`."""
    if not predictor.penalty:
        return None
    working = built.approximation.fits[predictor.parameter.name]
    start = working.mode.point[working.hyper.place["tau"]]
    if predictor.relative:
        start = start - working.hyper.log_unit - built.approximation.typical("sigma")
    name = built.problem.tau_name(predictor)
    shape = (len(start),) if built.rows is not None else built.numbers(start).shape
    dims = "smooth" if name == "tau" else None
    return built.positive(name, predictor.tau_prior, start, shape=shape, dims=dims)


def _smoothing(built: Built, scale: Tensor, others: list[Tensor]) -> Tensor:
    """Declare τ and λ for all the smooths, and return the mean's τ."""
    mean, own = built.problem.mean, []
    if mean.penalty:
        unit = scale / built.numbers(built.problem.typical_weight**0.5) if mean.relative else 1
        own = [_tau(built, mean) * unit]
    if not own + others:
        return None
    if "tau" not in built.model.named_vars:
        pm.Deterministic("tau", pt.concatenate(own + others), dims="smooth")
    tau = built.model["tau"]
    of_mean = np.arange(len(built.problem.labels)) < len(mean.penalty)
    pm.Deterministic("lam", (pt.where(built.numbers(of_mean), scale, 1) / tau) ** 2, dims="smooth")
    return (
        None if not own else tau[: built.numbers(len(mean.penalty)).astype(int)] if others else tau
    )


def _predictor(built: Built, predictor: Predictor, tau: Tensor, gain: Tensor) -> tuple[Tensor, ...]:
    """Its value at each row, its intercept, and the edf of each λ."""
    stem, penalized = predictor.parameter.stem, predictor.penalty.penalized
    working, numbers = built.approximation.fits[predictor.parameter.name], built.numbers
    geometry = Geometry(*map(numbers, vars(Geometry.of(working)).values()))
    root, mean = predictor.prior_rows[:, :-1], numbers(predictor.prior_rows[:, -1])
    matrix = (
        predictor.matrix.toarray() if scipy.sparse.issparse(predictor.matrix) else predictor.matrix
    )
    X = built.data(f"{stem}X", matrix[:, ~penalized])
    centre, eta, u, edf = geometry.origin, 0.0, pt.zeros(0), None
    r = _correlation(built, predictor, working)
    if tau is not None and not penalized.any():
        edf = working.edf(None, tau**-2, gain, numbers)
    elif tau is not None:
        Z = built.data(f"{stem}Z", matrix[:, penalized])
        weights = predictor.penalty.weights[:, penalized]
        plain = built.rows is not None and len(weights) == 1 and (weights == 1).all()
        sd = tau if plain else (tau**-2 @ numbers(weights)) ** -0.5
        transform = Standardized(geometry)
        # Written so, the shape also brings the transform's numbers into the model's graph.
        shape = transform.backward(geometry.score, 1.0).shape
        u = pm.Normal(f"{stem}u", 0, sd, shape=shape, default_transform=transform)
        built.start[f"{stem}u_standardized__"] = np.zeros(penalized.sum())
        u = _correlated(built, u, predictor.penalty, tau, r)
        centre, edf = centre + geometry.following @ u, working.edf(geometry, tau**-2, gain, numbers)
        if root[:, penalized].any():
            mean = mean - numbers(root[:, penalized]) @ u
    if predictor.stick is not None:
        shift, eta = _hinges(built, working, X)
        centre = centre - shift
    prior = (mean, numbers(root[:, ~penalized])) if len(root) else None
    b = free(f"{stem}b", prior, centre, geometry.whitening)
    built.start[f"{stem}b_whitened__"] = np.zeros((~penalized).sum())

    order = np.argsort(penalized, kind="stable")
    theta = pt.concatenate([b, u])[numbers(np.argsort(order)).astype("int64")]
    if predictor.rectifiers:
        theta = _rectified(numbers, predictor, theta)
        b, u = pt.split(theta[numbers(order).astype("int64")], [b.shape[0], u.shape[0]], n_splits=2)
    if working.grouped is not None:
        of_groups, theta = _with_groups(built, predictor, working.grouped, tau, r, theta)
        eta = eta + of_groups
    pm.Deterministic(predictor.parameter.coef, theta)
    if predictor.prior is not None:
        typical = getattr(pm, predictor.prior.name).dist(**predictor.prior.parameters)
        linked = predictor.prior.name == "Normal"
        density = pm.logp(typical, b[0]) if linked else pm.logp(typical, pt.exp(b[0])) + b[0]
        pm.Potential(f"{predictor.parameter.name}_prior", density)
    built.form += [
        predictor.prior,
        bool(prior),
        bool(predictor.rectifiers),
        predictor.groups,
        predictor.penalty.pairs,
    ]
    return eta + X @ b + (Z @ u if penalized.any() else 0), b[0], edf


def _correlation(built: Built, predictor: Predictor, working: Working) -> Tensor:
    """That of each group's level with its slope, for each term that has both."""
    if not (pairs := predictor.penalty.pairs):
        return None
    name = built.problem.correlation_name(predictor)
    built.start[f"{name}_interval__"] = 2 * working.mode.point[working.hyper.place["correlation"]]
    return pm.Uniform(name, -1, 1, shape=len(pairs))


def _correlated(built: Built, u: Tensor, penalty: Penalty, tau: Tensor, r: Tensor) -> Tensor:
    """The penalized coefficients, with each slope made to follow its level."""
    places = np.cumsum(penalty.penalized) - 1
    for pair, (first, columns) in enumerate(
        zip(penalty.pairs, penalty.paired_columns, strict=True)
    ):
        a, b = (built.numbers(places[each]).astype("int64") for each in columns)
        u = u[b].set(_following(u[a], u[b], tau[first + 1] / tau[first], r[pair]))
    return u


def _following(level: Tensor, own: Tensor, ratio: Tensor, r: Tensor) -> Tensor:
    return r * ratio * level + pt.sqrt(1 - r**2) * own


def _with_groups(
    built: Built, predictor: Predictor, fit: GroupedSolution, tau: Tensor, r: Tensor, theta: Tensor
) -> tuple[Tensor, Tensor]:
    """What the groups that have no columns add to each row, and all the coefficients."""
    statistics, stem, numbers = fit.statistics, predictor.parameter.stem, built.numbers
    groups, sums = statistics.groups, statistics.groups.flat(statistics.sums).copy()
    assert predictor.members is not None
    # Each effect is standardized as if the others of its group stood at their mode.
    information = groups.diagonal(statistics.information)
    own = information.diagonal()
    sums[:, -1] -= information @ fit.effects - own * fit.effects
    sd = tau[np.repeat(groups.positions, groups.count) if groups.size > 1 else groups.position]
    variance, score = (
        1 / (numbers(own) + sd**-2),
        numbers(sums[:, -1]) - numbers(sums[:, :-1]) @ theta,
    )
    u = effects(f"{stem}group_u", sd, variance * score, pt.sqrt(variance)).reshape(
        (groups.size, -1)
    )
    built.start[f"{stem}group_u_scaled__"] = np.zeros(groups.width)
    if groups.size > 1:
        ratio, pair = (
            tau[groups.position + 1] / tau[groups.position],
            predictor.penalty.pairs.index(groups.position),
        )
        u = u[1].set(_following(u[0], u[1], ratio, r[pair]))
    codes = built.data(f"{stem}group", predictor.members.codes).astype("int64")
    eta = (built.data(f"{stem}group_Z", predictor.members.features) * u[:, codes].T).sum(axis=1)
    return eta, pt.concatenate([theta[: groups.start], u.ravel(), theta[groups.start :]])


def _rectified(numbers: Callable[[Any], Tensor], predictor: Predictor, latent: Tensor) -> Tensor:
    identity = np.eye(predictor.matrix.shape[1])
    slopes = np.vstack([each.slopes @ identity[each.columns] for each in predictor.rectifiers])
    back = np.hstack(
        [identity[:, each.columns] @ each.from_slopes for each in predictor.rectifiers]
    )
    return numbers(~back.any(axis=1)) * latent + numbers(back) @ pt.softplus(
        numbers(slopes) @ latent
    )


def _hinges(built: Built, working: Working, X: Tensor) -> tuple[Tensor, Tensor]:
    """What the hinges take from the free coefficients, and what they add to the predictor.

    The changes of slope are sampled as whitened departures from their least-squares values at the
    current positions, so the positions can jump between modes while all else stays where it is.
    """
    predictor, stick, numbers = working.predictor, working.predictor.stick, built.numbers
    assert stick is not None
    hinges, response = working.hinges()
    positions = pt.cumsum(pm.Dirichlet("gaps", np.ones(stick.count + 1)))[:-1]
    changepoint = pm.Deterministic("changepoint", stick.lower + stick.width * positions)
    passed = (numbers(hinges.x)[:, None] < positions).sum(axis=0)
    held = pt.diff(pt.concatenate([[0], passed, [len(hinges.x)]]))
    pm.Potential("segments", pt.switch((held >= POINTS_PER_SEGMENT).all(), 0.0, -np.inf))

    projector = np.zeros(predictor.matrix.shape[::-1])
    inverse_gram = hinges.to_coefficients @ hinges.to_coefficients.T
    projector[predictor.plain] = (
        inverse_gram @ predictor.matrix[:, predictor.plain].T * working.weights
    )
    raw = pt.maximum(built.data("x", stick.lower + stick.width * stick.x)[:, None] - changepoint, 0)
    overlap = numbers(projector[~predictor.penalty.penalized]) @ raw
    own = raw - X @ overlap
    weighted = own.T * numbers(working.weights)
    nudge = 1e-14 * working.weights.sum() * stick.width**2 * np.eye(stick.count)
    root = pt.linalg.cholesky(weighted @ own + nudge).T
    pm.Potential("jeffreys", pt.log(pt.diagonal(root)).sum())
    whitening = pt.linalg.solve_triangular(root, np.eye(stick.count), lower=False)
    scores = whitening.T @ weighted @ numbers(response)
    # Under a log or logit link, a wide prior keeps counts that separate finite.
    prior = None if built.problem.family.scale else (scores / 30, root / 30)
    changes = free("slope_change", prior, whitening @ scores, whitening)
    built.start["slope_change_whitened__"] = np.zeros(stick.count)
    return overlap @ changes, raw @ changes


def _observe(built: Built, linear: dict[str, Tensor]) -> None:
    problem, family, named = built.problem, built.problem.family, built.model.named_vars
    y = problem.y
    if np.ndim(problem.offset):
        linear = linear | {"mu": linear["mu"] + built.data("offset", problem.offset)}
        y = y + (problem.offset if family.scale else 0)
    at = {"eta": linear["mu"]} | {
        each.name: named.get(each.name, _INVERSE_LINKS[each.link.name](linear[each.name]))
        for each in family.parameters
    }
    for key, values in (("weight", problem.weight), ("size", problem.size)):
        if np.ndim(values):
            at[key] = built.data(str(family.column), values)
    observed, serial_errors = (
        built.data("observed", y),
        problem.series and not problem.series.latent,
    )
    if family.scale and (
        built.rows is None or problem.floored(built.approximation.typical(family.scale))
    ):
        rows, rss = (
            built.numbers(0 if serial_errors else problem.extra_rows),
            built.numbers(problem.extra_rss),
        )
        log_scale = linear[family.scale]
        extra = -rows * log_scale.mean() - rss * pt.exp(-2 * log_scale).mean() / 2
        pm.Potential("other_residuals", extra)
    name, keywords = family.in_pymc(at)
    if family.ordered:
        keywords["values"] = built.data("levels", keywords["values"])
    if serial_errors:
        keywords, observed = serial.given_previous(built, observed, **keywords)
    dims = None
    if built.rows is not None:
        built.model.add_coord(dims := "obs", built.rows)
    kind, keywords = resolved(name, keywords)
    if problem.censoring is not None:
        lower = built.data("lower", np.where(problem.censoring < 0, y, -np.inf))
        upper = built.data("upper", np.where(problem.censoring > 0, y, np.inf))
        kind, keywords = (
            pm.Censored,
            {"dist": kind.dist(**keywords), "lower": lower, "upper": upper},
        )
    kind("y", **keywords, observed=observed, dims=dims)
