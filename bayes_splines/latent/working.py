"""The Gaussian observations that stand in for a likelihood, and one predictor's fit to them.

About a fitted predictor η̂, a row's log likelihood is to second order

    ℓ(η) ≈ ℓ(η̂) + s²/2w − ½ w (z − η)²        z = η̂ + s/w

where s is its score and w its information. So z is a *working response* with the precision w. The
first two terms are kept, so that the marginal likelihood is that of the family itself.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.latent.changepoints import Hinges, survey
from bayes_splines.latent.groups import GroupedSolution, Statistics, statistics_of, with_rows
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.marginal import Conditional, Observations
from bayes_splines.latent.mode import Mode
from bayes_splines.latent.pairs import posterior_variance
from bayes_splines.latent.penalized import Solution
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.reduction import Reduced
from bayes_splines.latent.series import Errors, Stacked, States
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Members

# In its own standard errors, the furthest that a working response lies from the fit. Where counts
# separate, the information underflows, and s²/w would swamp every other term of the likelihood.
_FURTHEST = 1e3
# Floors that keep working weights positive: the mean's, and those of the other parameters.
_LEAST_INFORMATION = 1e-12
_LEAST_OTHER_INFORMATION = 1e-3
# The step of a central difference on a link's scale.
_DIFFERENCE_STEP = 1e-3
# The groups' edf is summed over this many bins of their information, and not over every group.
_INFORMATION_BINS = 50


class WorkingRows(NamedTuple):
    """The working response and weights, and what turns their log likelihood into the family's."""

    response: Array
    weights: Array
    log_constant: float

    @classmethod
    def of(cls, eta: Array, score: Array, information: Array, log_density: float) -> "WorkingRows":
        """The Gaussian rows that match a likelihood to second order about the linear predictor η.

        For each row's score s and information w, the response is η + s/w and the weight is w. The
        constant is the family's total `log_density` at η, plus ½ Σ s²/w + (n/2) log 2π, which
        cancels the Gaussian's own terms at η. A weight is raised where the response would lie
        absurdly far away.

        These are the working response and weights of IRLS, by which a Gaussian solver fits any
        family.
        """
        weights = np.maximum(information, (score / _FURTHEST) ** 2)
        residual = score / weights
        log_constant = log_density + (score @ residual + len(score) * np.log(2 * np.pi)) / 2
        return cls(eta + residual, weights, float(log_constant))


def rows_of_mean(problem: Problem, at: Parameters, robustly: bool = False) -> WorkingRows:
    """The working response and weights of the mean's predictor, about the parameters `at`.

    Each step of IRLS (Fisher scoring) fits the mean to these by penalized least squares. A Gaussian
    response is its own working response, exactly. With `robustly`, a family with heavy tails gives
    outliers less weight.
    """
    family = problem.family
    y = problem.y
    information = np.broadcast_to(family.weights(y, at, robustly), len(y))
    # The log likelihood of a tiny extra sum of squares, which keeps σ off zero in an exact fit, and
    # of any rows that a QR reduction set aside. It goes into the result's additive constant.
    floor = problem.extra_log_density(at.linear[family.scale]) if family.scale else 0.0
    if family.conjugate:
        return WorkingRows(y, information, float(np.log(information).sum() / 2 + floor))
    least = _LEAST_INFORMATION * (information.max() if family.scale else 1)
    return WorkingRows.of(
        at.linear["mu"] - problem.added,  # The model's known offset is not to be fitted.
        family.scores(y, at)["mu"],
        np.maximum(information, least),
        family.log_density(y, at).sum() + floor,
    )


def rows_of_other(problem: Problem, name: str, at: Parameters, leverage: Array) -> WorkingRows:
    """The working response and weights of a parameter other than the mean, such as log σ.

    Each step of Fisher scoring fits that parameter's terms to these. The mean has absorbed some of
    the noise. As in REML, each row's log density allows for that with −½ × its `leverage` × the log
    of its information about the mean. The score includes the derivative of that term.

    A row that the mean fits exactly says nothing of its own noise. So, again as in REML, a Gaussian
    row keeps the share 1 − leverage of its information about log σ.
    """
    family = problem.family
    eta = at.linear[name]
    adjustment = leverage * information_slope(problem, name, at) / 2
    score = family.scores(problem.y, at)[name] - adjustment
    count = len(score)
    if name == family.scale:
        # A tiny `extra_rss` keeps σ off zero in an exact fit. It adds −rss/(2σ²) to the log
        # likelihood, and the rows share that term's derivative in log σ equally.
        score = score + problem.extra_rss / count * np.exp(-2 * eta)
    information = np.broadcast_to(family.information(name, at), count)
    if name == "sigma":
        # The adjustment is −leverage for a Gaussian, and less where σ is only part of the noise.
        information = information * np.minimum(1 + adjustment, 1)
    information = np.maximum(information, _LEAST_OTHER_INFORMATION)
    # The family's own log density is counted once, with the mean.
    return WorkingRows.of(np.broadcast_to(eta, count), score, information, 0.0)


def information_slope(problem: Problem, name: str, at: Parameters) -> Array:
    """How each row's log information about the mean changes with another parameter's predictor.

    It is ∂ log w/∂η by a central difference, where η is the linear predictor of the parameter
    `name`. For a Gaussian's log σ it is −2. It gives the REML-like correction, to a parameter such
    as σ, for the noise that the fitted mean has absorbed.
    """

    def log_information(change: float) -> Array:
        """Each row's log information about the mean, with the other predictor moved this far."""
        moved = at.moved(name, at.linear[name] + change)
        return np.log(problem.family.information("mu", moved) + 1e-300)

    below = log_information(-_DIFFERENCE_STEP)
    above = log_information(_DIFFERENCE_STEP)
    return np.broadcast_to((above - below) / (2 * _DIFFERENCE_STEP), len(problem.y))


def observed(problem: Problem, predictor: Predictor, rows: WorkingRows) -> Observations:
    """Combine a predictor's columns with its working rows, as a Gaussian model's observations.

    The `rows` are the working response and weights of IRLS, and the result gives their marginal
    likelihood. Independent rows are reduced to sufficient statistics at once. The mean of a model
    with an ar() keeps its rows, as serial errors or beside latent states, since they must be
    whitened at each ρ.
    """
    matrix = predictor.matrix
    members = predictor.members
    groups = predictor.groups
    if problem.series is None or predictor is not problem.mean:
        statistics = statistics_of(matrix, members, rows.response, rows.weights, groups)
        return Observations(statistics, rows.log_constant)
    stacked = Stacked.of(matrix, rows.response, members, groups)
    if problem.state_of_row is None:
        return Observations(Errors.of(stacked, rows.weights, problem.series), rows.log_constant)
    states = States.of(stacked, rows.weights, problem.state_of_row, problem.series)
    return Observations(states, rows.log_constant)


def observed_over_time(problem: Problem, at: Parameters, rows: WorkingRows) -> Observations:
    """Approximate a hazard model's likelihood by Gaussian observations, about the fit `at`.

    Laplace's method needs these. `rows` holds the IRLS working response and weights, with each row
    taken as a Poisson count of events. The columns that change with time enter as their mean over
    the row's time at risk, and a few further rows hold how they vary within that time. That equals
    IRLS on rows that are split into cells of time, without the splitting.
    """
    mean = problem.mean
    assert mean.follow_up is not None
    time_terms = mean.follow_up.working(at.linear["time"], at["mu"], problem.uncensored)
    width = mean.matrix.shape[1]
    # `in_place` pads the time columns with zeros to the design's width. A last column follows,
    # which is the time terms' part of the working response.
    added = time_terms.in_place(time_terms.means, width)
    columns = added[:, :-1]
    if scipy.sparse.issparse(mean.matrix):
        columns = scipy.sparse.csr_array(columns)
    averaged = replace(mean, matrix=mean.matrix + columns)
    problem = replace(problem, predictors={"mu": averaged})
    between = observed(problem, averaged, rows._replace(response=rows.response + added[:, -1]))

    # The further rows join the sufficient statistics, or are kept beside any latent AR(1) states.
    within = time_terms.in_place(time_terms.rows, width)
    if isinstance(between.rows, States):
        whole: Statistics | States = replace(between.rows, further=within)
    else:
        assert not isinstance(between.rows, Errors)
        whole = with_rows(between.rows, within)
    return Observations(whole, between.log_constant + time_terms.log_constant)


@dataclass(frozen=True, eq=False)
class Working:
    """A predictor's fit to its working rows, at the mode of its hyperparameters.

    Attributes
    ----------
    latent
        The dense coefficients, before any shape is applied.
    response, weights
        The working rows, with any `bend` of a broken stick's hinges taken from the response. They
        are empty where sufficient statistics stand in for them.
    """

    predictor: Predictor
    mode: Mode
    latent: Array
    response: Array = field(default_factory=lambda: np.empty(0))
    weights: Array = field(default_factory=lambda: np.empty(0))
    bend: Array | float = 0.0

    @property
    def conditional(self) -> Conditional:
        """The Gaussian posterior of the coefficients, given the hyperparameters at their mode."""
        return self.mode.conditional

    @property
    def hyper(self) -> Hyperparameters:
        """The layout and the priors of the predictor's hyperparameters."""
        return self.conditional.model.hyper

    @property
    def reduced(self) -> Reduced:
        """The QR reduction of the penalized regression that approximates the posterior at its mode.

        Any AR(1) series and grouped random effects are integrated out, and the priors of
        unpenalized coefficients are added as rows. The samplers' coordinates are built from it.
        """
        return self.conditional.eliminated.with_priors

    @property
    def solution(self) -> Solution:
        """The penalized least-squares fit of the dense columns, at the modal hyperparameters.

        It is the mean and covariance of the coefficients' Gaussian approximation. "Dense" leaves
        out random effects of many groups, which are integrated out.
        """
        return self.conditional.solution

    @property
    def grouped(self) -> GroupedSolution | None:
        """The fit at the mode with its random effects of many groups, or None if it has none.

        `solution` has those effects integrated out, but leverages and the edf need them.
        """
        return self.conditional.grouped

    @cached_property
    def theta(self) -> Array:
        """The coefficients θ at the posterior mode, which multiply the design matrix.

        They come from the unconstrained `latent` ones by any shape constraint, such as
        monotonicity. Random effects that are held by group index are not among them.
        """
        return self.predictor.rectified(self.latent)

    @cached_property
    def effects(self) -> Array:
        """The posterior mean of any random effects that are held by group index, not as columns.

        They are integrated out while the model is fitted, and recovered here for its fitted values.
        """
        return self.conditional.effects(self.theta) if self.grouped else np.empty(0)

    @cached_property
    def states(self) -> tuple[Array, Array]:
        """The posterior mean of each latent AR(1) state, and its variance given the other terms.

        The states are smoothed from the residuals that the coefficients and any random effects
        leave in each time point's mean working response. They are integrated out while the model is
        fitted, and recovered here for fitted values and leverages.
        """
        observations = self.conditional.model.observations(self.mode.point).rows
        assert isinstance(observations, States)
        means = observations.means
        # The columns are [F C y], where F has `size` columns for the random effects.
        size = means.groups.size if means.groups else 0
        residuals = means.values[:, size:] @ np.append(-self.theta, 1)
        if means.codes is not None:
            residuals -= self._of_groups(Members(means.codes, means.values[:, :size]))
        logit_rho = self.mode.point[self.hyper.place["rho"].start]
        log_tau = self.mode.point[self.hyper.place["state"].start]
        return observations.conditional(logit_rho, log_tau, residuals)

    def fitted(self, state_of_row: Array | None = None) -> Array:
        """The fitted linear predictor at each row: Cθ, any hinges, and any random effects.

        Fisher scoring steps towards it. `bend` is the part of a piecewise linear term that its
        hinges (x − knot)₊ fit. Given `state_of_row`, which holds each row's time point, the latent
        AR(1) states are added too.
        """
        eta = self.predictor.matrix @ self.theta + self.bend
        if self.predictor.members is not None:
            eta += self._of_groups(self.predictor.members)
        return eta if state_of_row is None else eta + self.states[0][state_of_row]

    def leverage(self, state_of_row: Array | None) -> Array:
        """Each row's share in its own fitted value, which is the diagonal of the hat matrix.

        For independent rows it is h = w cᵀΣc, where the coefficients have the covariance Σ.
        `state_of_row` gives each row's time point if the model has latent AR(1) states. The fit of
        a parameter such as σ(x) uses h to allow for the noise that the mean has absorbed.
        """
        predictor = self.predictor
        if not self.hyper.serial:
            return self.weights * self._variance(predictor.matrix, predictor.members)
        observations = self.conditional.model.observations(self.mode.point).rows
        if isinstance(observations, Errors):
            return self._leverage_of_innovations(observations)
        assert isinstance(observations, States) and state_of_row is not None
        return self._leverage_beside_states(observations, state_of_row)

    def _leverage_of_innovations(self, errors: Errors) -> Array:
        """The leverages under AR(1) errors: cᵀΣc for each weighted row c, once it is whitened.

        Σ is the coefficients' posterior covariance. A noise curve σ(x) is fitted to the whitened
        residuals, and needs these to allow for the noise that the mean has absorbed.
        """
        logit_rho = self.mode.point[self.hyper.place["rho"].start]
        whitened = errors.series.whitened(errors.rows.values, logit_rho)
        return self._variance(*replace(errors.rows, values=whitened).columns())

    def _leverage_beside_states(self, states: States, state_of_row: Array) -> Array:
        """The leverages in a model with latent AR(1) states: h = w (v + cᵀΣc).

        v is the variance of the row's state given the coefficients, whose own covariance is Σ. c is
        what is left of the row's columns once the states have been fitted to each of them. w is the
        row's weight, and `state_of_row` its time point. The fit of a parameter such as σ(x) uses h
        to allow for the noise that the mean has absorbed.
        """
        predictor = self.predictor
        logit_rho = self.mode.point[self.hyper.place["rho"].start]
        log_tau = self.mode.point[self.hyper.place["state"].start]
        smoothed, state_variance = states.conditional(logit_rho, log_tau, states.means.values)
        rows = Stacked.of(predictor.matrix, self.response, predictor.members, predictor.groups)
        residuals = replace(rows, values=rows.values - smoothed[state_of_row])
        return self.weights * (state_variance[state_of_row] + self._variance(*residuals.columns()))

    def _variance(self, matrix: Array, members: Members | None) -> Array:
        """The posterior variance of the linear predictor at some rows, from which leverages follow.

        `matrix` holds the rows' ordinary columns, and `members` their groups in any large random
        effect. A shape constraint is taken at its tangent, as in the fit.
        """
        tangent = self.conditional.model.tangent
        if tangent is not None:
            matrix = matrix @ tangent.jacobian
        solution = self.grouped or self.solution
        regression = self.conditional.regression
        return posterior_variance(solution, self.predictor.penalty, regression, matrix, members)

    def edf(self, geometry: Any, lam: Any, gain: Any, numbers: Any = np.asarray) -> Any:
        """The effective degrees of freedom of each λ, for draws of λ along the last axis.

        This reports how flexible each term is in every posterior draw, without a refit. Each
        coefficient about which the data hold the information I adds I/(I + λ). `gain` rescales I
        from the mode to the draw: for a Gaussian it is σ² at the mode over the draw's σ².

        `geometry`, if given, does this sum for the design matrix's columns. Random effects of many
        groups have no columns, and are added here in bins: `counts` of them have the information
        `levels`, and the factor `share` makes their sum exact at the mode. `numbers` converts a
        constant to a NumPy array or a PyMC tensor, as the caller needs.
        """
        edf = geometry.edf(lam, gain) if geometry else 0
        if self.grouped is None:
            return edf
        for position, (levels, counts, share) in self._group_information.items():
            information = gain * numbers(levels)
            of_groups = information / (information + lam[..., [position]]) @ numbers(counts)
            indicator = np.eye(len(self.solution.lam))[position]
            edf = edf + of_groups[..., None] * numbers(share * indicator)
        return edf

    def penalized_part(self) -> Array:
        """The fitted values of the penalized, shape-constrained and random terms alone.

        They are held fixed while the knots of a piecewise linear term (a broken stick) are
        searched. That search refits the unpenalized columns and the hinges' part, `bend`, so those
        are left out.
        """
        unpenalized = self.predictor.matrix @ (self.theta * self.predictor.plain)
        return self.fitted() - self.bend - unpenalized

    def hinges(self) -> tuple[Hinges, Array]:
        """The regression that scores a piecewise linear term's knot positions, and its response.

        Samplers use it to propose changepoints. The response is the working response of IRLS, with
        the current hinges' fit (`bend`) put back, less the penalized terms, which are held at their
        fit.
        """
        response = self.response + self.bend - self.penalized_part()
        return _hinges(self.predictor, response, self.weights), response

    def _of_groups(self, members: Members) -> Array:
        """The random effects' part of each row's fit: its features times its group's effects.

        The features are 1 for a random intercept and x for a random slope. Looking effects up by
        group spares the fit a column for each group.
        """
        effects = self.effects.reshape(members.features.shape[1], -1)
        return np.vecdot(members.features, effects.T[members.codes])

    @cached_property
    def _group_information(self) -> dict[int, tuple[Array, Array, float]]:
        """A compact summary of the data's information about the random effects, for their edf.

        For the position of each of the groups' λ, it has three things: the mean information I in
        each bin of effects, the number in each bin, and the factor that makes Σ I/(I + λ) equal the
        exact edf at the mode. That factor allows for what the dense columns could fit as well.

        The edf at every posterior draw of λ is then a sum over a few bins, and not over every
        group.
        """
        assert self.grouped is not None
        groups = self.grouped.statistics.groups
        edf = self.grouped.column_edf[groups.columns].reshape(groups.size, -1).sum(axis=1)
        summaries = {}
        for position in np.unique(groups.positions):
            penalized = groups.positions == position
            lam = self.solution.lam[position]
            covariances = self.grouped.covariances[:, penalized][:, :, penalized]
            # Each eigenvalue of a group's covariance is 1/(I + λ).
            variances = np.linalg.eigvalsh(covariances).ravel()
            information = np.sort(np.maximum(1 / variances - lam, 1e-12 * lam))

            edges = np.linspace(0, len(information), _INFORMATION_BINS, endpoint=False)
            starts = np.unique(edges.astype(int))
            counts = np.diff(starts, append=len(information))
            levels = np.add.reduceat(information, starts) / counts
            share = edf[penalized].sum() / (levels / (levels + lam) @ counts)
            summaries[position] = levels, counts, share
        return summaries


def best_bend(predictor: Predictor, response: Array, weights: Array) -> Array:
    """The fitted values of a broken stick's hinges, at the likeliest positions of its knots.

    A broken stick is a piecewise linear term, with a hinge (x − knot)₊ for each change of slope. It
    is not linear in its knots, so Fisher scoring holds these values as an offset while it fits the
    rest.

    The knots go at the peak of a coarse histogram of their posterior, whose bins (`cells`) are
    split until none holds 30% of it. There the hinges are fitted by weighted least squares. Their
    projection on the unpenalized (`plain`) columns is removed, so that those columns' coefficients
    need not change when the knots move.
    """
    stick = predictor.stick
    assert stick is not None
    hinges = _hinges(predictor, response, weights)
    cells = survey(hinges, stick.count, len(response), largest_share=0.3)
    density = cells.shares / cells.widths**stick.count
    positions = cells.centres[[np.argmax(density)]]

    fit = hinges.solve(positions)
    # With the normal equations LLᵀb = Hᵀy of the hinges H, `lower` is L and `scores` is L⁻¹Hᵀy.
    # Back-substitution gives the changes of slope b.
    changes = np.linalg.solve(fit.lower[0].T, fit.scores[0])
    projection = hinges.to_coefficients @ fit.overlap[0].T @ changes
    free = predictor.matrix[:, predictor.plain]
    return np.maximum(stick.x[:, None] - positions, 0) @ changes - free @ projection


def _hinges(predictor: Predictor, response: Array, weights: Array) -> Hinges:
    """Prepare the regression of a response on a predictor's hinges and its unpenalized columns.

    A hinge (x − knot)₊ is one change of slope in a piecewise linear term. The result gives the
    residual sum of squares at any knots quickly, for the search over their positions.
    """
    assert predictor.stick is not None
    return Hinges.of(predictor.stick.x, predictor.matrix[:, predictor.plain], response, weights)
