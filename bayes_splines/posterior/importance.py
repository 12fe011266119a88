"""Leave-one-out from the full posterior's draws, in which draw s has the weight 1/p(yᵢ | θₛ).

The largest weights are smoothed by a Pareto fit (PSIS), whose shape k tells where they cannot be
trusted. A row that much moves its own random intercept has that intercept integrated out.
"""

from collections.abc import Callable

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.inputs.table import Table
from bayes_splines.posterior.bands import average
from bayes_splines.posterior.loo import Scores, Validation, good_k
from bayes_splines.posterior.mixtures import Mixture
from bayes_splines.posterior.values import Posterior
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.threads import in_parallel

_IMPOSSIBLE = -1e300
_FEWEST_FOR_A_TAIL = 25
_CELLS = 4_000_000
_NODES = np.linspace(-1, 1, 31)
# With this share of what is known of its intercept, a row's weights mislead, whatever their k.
_LEVERAGE = 0.22
_ROWS_AT_ONCE = 16


def by_importance(posterior: Posterior, rough: bool) -> tuple[Validation, Array]:
    """The scores, and the rows at which they fail. `rough` ones only truncate their weights."""
    table = posterior.own_rows
    if rough and posterior.noise and not posterior.noise.latent:
        table = table.knowing("before")  # Checks need residuals that are independent.
    # Among many rows each moves the posterior little, so fewer draws weigh it as well.
    posterior = posterior.thinned(1000 if rough else max(_CELLS // len(table), 1000))
    count = posterior.draws.count
    components = int(np.clip(100_000 // len(table), 24, 500))

    def weigh(rows: slice) -> tuple[Scores, Array, float]:
        part = table.take(rows)
        at = posterior.parameters(part)
        likelihood = np.maximum(at.family.log_density(part.y[:, None], at), _IMPOSSIBLE)
        weights, shape = smoothed_weights(likelihood, rough)
        top = likelihood.max(axis=1)
        density = np.exp(likelihood - top[:, None])
        scores = _scores(at, weights, part.y, components)
        scores.log_density[:] = top + np.log(np.vecdot(density, weights) + 1e-300)
        return scores, shape, (top + np.log(density.mean(axis=1))).sum()

    found = in_parallel(weigh, row_chunks(len(table), 4 * count), "Leaving one out")
    pieces, shapes, fitted = zip(*found, strict=True)
    validation = Validation(
        Scores.joined(pieces), "PSIS", float(sum(fitted)), np.concatenate(shapes)
    )
    assert validation.pareto_k is not None
    if not rough and count >= _FEWEST_FOR_A_TAIL:
        validation = _with_groups_integrated(posterior, validation, validation.pareto_k)
    return validation, np.flatnonzero(np.asarray(validation.pareto_k) > good_k(count))


def smoothed_weights(likelihood: Array, rough: bool = False) -> tuple[Array, Array]:
    """Each row's normalized weights and Pareto k, as ArviZ gives them one row at a time."""
    count = likelihood.shape[1]
    weights, shape = (
        np.exp(likelihood.min(axis=1, keepdims=True) - likelihood),
        np.full(len(likelihood), np.inf),
    )
    if rough or count < _FEWEST_FOR_A_TAIL:
        weights = np.minimum(weights, weights.mean(axis=1, keepdims=True) * np.sqrt(count))
        return weights / weights.sum(axis=1, keepdims=True), shape
    length = int(3 * np.sqrt(count) if count > 225 else count / 5)
    places = np.argpartition(weights, -length - 1, axis=1)[:, -length - 1 :]
    places = np.take_along_axis(places, np.argsort(np.take_along_axis(weights, places, 1)), 1)
    cutoff, tail = np.hsplit(np.take_along_axis(weights, places, 1), [1])
    with np.errstate(all="ignore"):
        k, scale = _generalized_pareto(tail - cutoff)
        levels = np.log1p(-(np.arange(length) + 0.5) / length)
        quantiles = np.minimum(cutoff + scale * np.expm1(-k * levels) / k, 1)
    # A row that every draw predicts alike has no tail to fit, and needs no smoothing.
    level, fitted = cutoff[:, 0] > 1 - 1e-9, np.isfinite(quantiles).all(axis=1)
    np.put_along_axis(weights, places[:, 1:], np.where(fitted[:, None], quantiles, tail), 1)
    shape[fitted], shape[level] = k[fitted, 0], 0
    return weights / weights.sum(axis=1, keepdims=True), shape


def _generalized_pareto(excess: Array) -> tuple[Array, Array]:
    """The shape and scale for each row of sorted values, by a grid over the profile likelihood."""
    count, size = excess.shape[1], 30 + int(np.sqrt(excess.shape[1]))
    quartile = excess[:, [int(count / 4 + 0.5) - 1]]
    grid = (1 - np.sqrt(size / (np.arange(size) + 0.5))) / (3 * quartile) + 1 / excess[:, -1:]
    shapes = np.log(1 - grid[..., None] * excess[:, None]).mean(axis=2)
    profile = count * (np.log(-grid / shapes) - shapes - 1)
    best = np.vecdot(grid, scipy.special.softmax(profile, axis=1))[:, None]
    shape = np.log1p(-best * excess).mean(axis=1, keepdims=True)
    return (count * shape + 5) / (count + 10), -shape / best


def _scores(at: Parameters, weights: Array, y: Array, components: int) -> Scores:
    """Distribution functions are dear, so they are taken at a few draws picked by weight."""
    rows = np.arange(len(y))[:, None]
    passed = (np.cumsum(weights, axis=1) + rows).ravel()
    picked = (
        np.searchsorted(passed, rows + (np.arange(components) + 0.5) / components)
        % weights.shape[1]
    )

    def pick(values: Array) -> Array:
        wide = np.ndim(values) and values.shape[-1] > 1
        return np.broadcast_to(values, weights.shape)[rows, picked] if wide else values

    few = Scores.of(Mixture(at.map(pick), np.full(components, -np.log(components))), y)
    return Scores(
        few.log_density, average(at.family.mean(at), at.family.link, weights), few.below, few.up_to
    )


def _with_groups_integrated(
    posterior: Posterior, validation: Validation, pareto_k: Array
) -> Validation:
    table, few = posterior.own_rows, posterior.thinned(500)
    if (found := _effects(few)) is None:
        return validation
    codes, prior, what = found
    own = _information(few.thinned(10).parameters(table)).mean(axis=1)
    typical = np.median(prior(np.arange(0, codes.max() + 1, codes.max() // 50 + 1))[1])
    leverage = own / (np.bincount(codes, own)[codes] + typical**-2)
    wanted = (leverage > _LEVERAGE) | (pareto_k > good_k(posterior.draws.count))
    if not wanted.any():
        return validation

    def integrate(rows: Array) -> None:
        groups, group = np.unique(codes[rows], return_inverse=True)
        found, shape = _integrated(few, table.take(rows), group, wanted[rows], *prior(groups))
        validation.scores.put(rows[wanted[rows]], found)
        pareto_k[rows[wanted[rows]]] = np.where(shape <= good_k(few.draws.count), shape, np.inf)

    rows = np.flatnonzero(np.isin(codes, codes[wanted]))
    rows = rows[np.argsort(codes[rows], kind="stable")]
    batch = np.searchsorted(codes[rows], codes[rows]) // _ROWS_AT_ONCE
    batches = np.split(rows, np.flatnonzero(np.diff(batch)) + 1)
    list(in_parallel(integrate, batches, "Integrating over groups"))
    return validation.noting(f"{what} integrated out")


def _effects(
    posterior: Posterior,
) -> tuple[Array, Callable[[Array], tuple[Array, Array]], str] | None:
    """Each row's code, and for some codes their effects less the prior mean, and the prior sd."""
    design, table, draws, noise = (
        posterior.regression.design,
        posterior.training.table,
        posterior.draws,
        posterior.noise,
    )
    if noise is not None:

        def given_neighbours(moments: Array) -> tuple[Array, Array]:
            rows = table.take(noise.timeline.rows[moments]).knowing("neighbours")
            (mean, share), tau = noise.expected(rows), draws["ar_tau"]
            return draws["ar_coef"][:, moments].T - tau * mean, tau * np.sqrt(share)

        return (noise.timeline.places, given_neighbours, "states") if noise.latent else None
    if not (terms := [term for term in design.terms if term.indexed]):
        return None
    term = max(terms, key=lambda each: each.width)
    intercepts = draws["coef"][:, design.place(term)]
    tau = draws["tau"][:, design.penalty.labels.index(term.label)]
    return np.asarray(term.codes(table)), lambda groups: (intercepts[:, groups].T, tau), "groups"


def _information(at: Parameters) -> Array:
    return np.broadcast_to(at.family.information("mu", at), at.linear["mu"].shape)


def _integrated(
    posterior: Posterior, table: Table, group: Array, wanted: Array, u: Array, tau: Array
) -> tuple[Scores, Array]:
    """Scores and Pareto k of the wanted rows of whole groups, by quadrature over intercepts u."""
    at, family = posterior.parameters(table), posterior.regression.family
    firsts = np.searchsorted(group, np.arange(len(u)))
    # The nodes are close about each draw's own u, and spread out to cover the prior.
    close = 2 / np.sqrt(np.add.reduceat(_information(at), firsts) + tau**-2)
    reach = np.arcsinh((np.abs(u) + 6 * tau) / close)[..., None] * _NODES
    offset = close[..., None] * np.sinh(reach)
    log_prior = np.log(np.cosh(reach)) - ((u[..., None] + offset) / tau[..., None]) ** 2 / 2

    def repeated(values: Array) -> Array:
        wide = np.ndim(values) and values.shape[1] > 1
        return np.repeat(values, len(_NODES), axis=1) if wide else values

    at = at.map(repeated)
    at = at.moved("mu", at.linear["mu"] + offset[group].reshape(len(table), -1))
    each = family.log_density(table.y[:, None], at).reshape(len(table), *offset.shape[1:])
    each = np.maximum(each, _IMPOSSIBLE)
    rest = np.add.reduceat(each, firsts)[group[wanted]] - each[wanted]
    others = scipy.special.log_softmax(log_prior[group[wanted]] + rest, axis=2)
    likelihood = scipy.special.logsumexp(others + each[wanted], axis=2)
    weights, shape = smoothed_weights(likelihood)
    joint = (weights[..., None] * np.exp(others)).reshape(len(weights), -1)
    own = Mixture(at).take(np.flatnonzero(wanted)).parameters
    scores = _scores(own, joint, table.y[wanted], 200)
    scores.log_density[:] = scipy.special.logsumexp(likelihood, axis=1, b=weights)
    return scores, shape
