"""A model as the numerics see it: a family, and for each of its parameters a matrix and a prior."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Family, Parameter, Parameters
from bayes_splines.latent.follow_up import FollowUp, Moment
from bayes_splines.latent.groups import Statistics
from bayes_splines.latent.hyperparameters import Hyperparameters
from bayes_splines.latent.series import Errors, Stacked
from bayes_splines.priors import HalfNormal, Prior
from bayes_splines.priors.penalties import Penalty
from bayes_splines.priors.series import UNIFORM, Series
from bayes_splines.priors.shapes import BrokenStick, Rectifier
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.indexed import Groups, Members
from bayes_splines.support.threads import in_parallel


@dataclass(frozen=True, eq=False)
class Predictor:
    """The linear predictor Cθ of one of a family's parameters, and the prior on its coefficients.

    Attributes
    ----------
    matrix
        C. It is sparse if it holds the columns of a second large grouping.
    tau_prior
        On each τ = 1/√λ of the penalty or, if `relative`, on τ over the family's scale.
    prior_rows
        Rows [L m] that give the unpenalized coefficients the prior Lθ ~ Normal(m, I). The rest is
        flat.
    prior
        On the parameter's typical value, which is the inverse link of the intercept.
    groups, members
        Random effects that have no columns, and each row's part in them. The other fields leave
        their columns out, and the penalty has rows of zeros for their λ.
    terms
        Where each term lies among all the coefficients, those of the groups included.
    log_normalizer
        What makes the evidence the same for any coding of the unpenalized columns. It is the log
        of their prior's normalizing constant, but for a part that depends only on their number.
    follow_up
        In a hazard model, the rows' times at risk and the columns of the terms that change with
        time. `matrix` has zeros in those columns.
    """

    parameter: Parameter
    matrix: Any
    penalty: Penalty
    tau_prior: Prior
    relative: bool
    prior_rows: Array
    prior: Prior | None = None
    rectifiers: tuple[Rectifier, ...] = ()
    stick: BrokenStick | None = None
    groups: Groups | None = None
    members: Members | None = None
    terms: tuple[slice, ...] = ()
    log_normalizer: float = 0.0
    follow_up: FollowUp | None = None

    @property
    def constant(self) -> bool:
        """Whether this is a parameter other than the mean with only an intercept, as σ often is.

        Such a parameter needs no regression of its own, and is estimated among the mean's
        hyperparameters.
        """
        return self.parameter.name != "mu" and self.matrix.shape[1] == 1 and not self.groups

    @property
    def plain(self) -> Array:
        """The mask of the columns that have neither a penalty nor a shape constraint.

        They are the intercept and the linear terms, which are refitted by least squares wherever
        the knots of a piecewise linear term are tried. A hazard's time terms are not among them.
        """
        plain = ~self.penalty.penalized
        if self.follow_up is not None:
            plain[self.follow_up.columns] = False
        for rectifier in self.rectifiers:
            plain[rectifier.columns] = False
        return plain

    def rectified(self, latent: Array) -> Array:
        """The coefficients θ of the columns, from the unconstrained ones ℓ that carry the prior.

        A term with a shape constraint, such as a monotone spline, has θ = B softplus(Sℓ). S takes
        the slopes, softplus makes them positive, and B maps them back, so every ℓ gives a curve of
        that shape. Any other term has θ = ℓ. The coefficients lie along the last axis.
        """
        theta = latent.copy()
        for rectifier in self.rectifiers:
            theta[..., rectifier.columns] = rectifier.apply(latent[..., rectifier.columns])
        return theta

    def on_dense(self, change: Callable[[Array], Array], coefficients: Array) -> Array:
        """Map coefficients to or from a shape constraint, leaving any random effects alone.

        `change` is `rectified`, which imposes a constraint such as monotonicity, or its inverse
        `latent`. Both expect only the "dense" coefficients, without the effects that are held by
        group index. So those are taken out, and put back unchanged.
        """
        if self.groups is None or not self.rectifiers:
            return change(coefficients)
        dense = change(self.groups.others(coefficients))
        return self.groups.joined(dense, coefficients[..., self.groups.columns])

    def latent(self, theta: Array) -> Array:
        """The unconstrained coefficients ℓ that carry the prior, from the columns' coefficients θ.

        This inverts θ = B softplus(Sℓ) for each term with a shape constraint. Elsewhere ℓ = θ. A
        constraint such as monotonicity holds because softplus is positive. The prior is Gaussian in
        ℓ, so its density must be evaluated there.
        """
        latent = theta.copy()
        for rectifier in self.rectifiers:
            latent[..., rectifier.columns] = rectifier.invert(theta[..., rectifier.columns])
        return latent


@dataclass(frozen=True, eq=False)
class Problem:
    """Everything that defines a posterior: the family, the data, the matrices and the priors.

    Attributes
    ----------
    y, weight, size, censoring
        Each row's response, weight, number of trials, and censoring if there is any.
    predictors
        By the names of the family's parameters, the mean first.
    reduced
        The sufficient statistics, if R and f stand in for C and y. Then `extra_rows` and
        `extra_rss` make up the rest of the likelihood.
    parts
        For rows that are too many to hold: it applies a function to the problem on each part of
        them. The arrays here then have no rows, and `extra_rows` counts them.
    series, state_of_row
        The order of correlated errors or of latent states, and for the latter each row's state.
    log_weight
        Σ log w over the rows of the data.
    offset
        A known part of the mean's predictor. If the family has a scale, y is already without it.
    levels
        For a categorical response: the rows, with a predictor for each level. The mean here then
        has the coefficients of all the contrasts of the levels, and no rows.
    """

    family: Family
    y: Array
    weight: Array | float
    size: Array | float
    predictors: dict[str, Predictor]
    typical_weight: float = 1.0
    reduced: Statistics | None = None
    extra_rows: int = 0
    extra_rss: float = 0.0
    parts: Callable[[Callable[["Problem"], Any]], list[Any]] | None = None
    series: Series | None = None
    censoring: Array | None = None
    offset: Array | float = 0.0
    state_of_row: Array | None = None
    log_weight: float = 0.0
    levels: "Problem | None" = None
    # Its Laplace approximation, once that is known. A changed problem starts without.
    known: dict[str, Any] = field(default_factory=dict, init=False)

    @classmethod
    def joined(cls, parts: Sequence["Problem"]) -> "Problem":
        """One problem on the rows of several, which must be parts of the same model.

        This brings partitioned data into memory, for samplers that need every row at once.
        """

        def stacked(field_of: Callable[[Problem], Any]) -> Any:
            """One field's rows from every part. A field without rows is the same in all parts."""
            values = [field_of(part) for part in parts]
            if scipy.sparse.issparse(values[0]):
                return scipy.sparse.vstack(values, "csr")
            if np.ndim(values[0]) == 0:
                return values[0]
            return np.concatenate(values)

        return parts[0]._with_rows(stacked)

    def take(self, rows: Array | slice) -> "Problem":
        """The problem on a subset of its rows, with the same model and priors.

        It lets a large model be worked on a chunk of rows at a time.
        """

        def selected(field_of: Callable[[Problem], Any]) -> Any:
            """One field's values at the chosen rows. A scalar or None applies to every row."""
            values = field_of(self)
            return values[rows] if np.ndim(values) else values

        return self._with_rows(selected)

    def each_part[T](self, summarize: Callable[["Problem"], T]) -> list[T]:
        """Apply a function to the problem on each chunk of its rows, and list the results.

        Rows that are too many to hold are read part by part. Rows in memory are cut into chunks,
        which are summarized in parallel. Sums over the data, such as a likelihood or its gradient,
        are thus found in bounded memory.
        """
        if self.parts is not None:
            return self.parts(summarize)
        chunks = row_chunks(len(self.y), 2 * self.mean.matrix.shape[1])
        return list(in_parallel(lambda rows: summarize(self.take(rows)), chunks, "Reading rows"))

    def in_memory(self) -> "Problem":
        """The problem with all its rows loaded, or unchanged if its matrix would be too large.

        Sampling is far quicker if partitioned data need not be read again at every step.
        """
        if self.parts is None or self.count * self.mean.matrix.shape[1] > limits.MATRIX_CELLS:
            return self
        return Problem.joined(self.parts(lambda part: part))

    def _with_rows(self, new_rows: Callable[[Callable[..., Any]], Any]) -> "Problem":
        """A copy of the problem in which every field that has a value for each row is replaced.

        `new_rows` is given a function that reads one such field from a problem, and returns the
        field's new value. So one list of the fields serves both to select rows and to join them.
        """
        predictors = {name: self._predictor_with_rows(name, new_rows) for name in self.predictors}
        keys = "y", "weight", "size", "censoring", "offset", "state_of_row"
        columns = {key: new_rows(attrgetter(key)) for key in keys}
        return replace(self, predictors=predictors, **columns)

    def _predictor_with_rows(
        self, name: str, new_rows: Callable[[Callable[..., Any]], Any]
    ) -> Predictor:
        """A copy of one predictor with other rows in its matrix and in its group memberships.

        `new_rows` is given a function that reads one of those arrays from a problem, and returns
        the array's new value. This serves both to take a chunk of a model's rows and to join
        chunks.
        """
        predictor = self.predictors[name]
        matrix = new_rows(lambda problem: problem.predictors[name].matrix)
        if predictor.follow_up is not None:
            predictor = replace(predictor, follow_up=_follow_up_with(predictor.follow_up, new_rows))
        if predictor.members is None:
            return replace(predictor, matrix=matrix)
        codes = new_rows(lambda problem: problem.predictors[name].members.codes)
        features = new_rows(lambda problem: problem.predictors[name].members.features)
        return replace(predictor, matrix=matrix, members=Members(codes, features))

    @property
    def added(self) -> Array | float:
        """The offset that must still be added to the mean's linear predictor.

        It is zero for a family with a noise scale in the units of y, such as the Gaussian, whose
        offset was subtracted from y instead.
        """
        return 0.0 if self.family.scale else self.offset

    @property
    def count(self) -> int:
        """The number of rows in the data, including those that are summarized or not in memory."""
        return len(self.y) + self.extra_rows

    @property
    def uncensored(self) -> Array:
        """The mask of the rows whose y is exact. In a hazard model, they have an event."""
        return np.ones(len(self.y), bool) if self.censoring is None else self.censoring == 0

    @property
    def conjugate(self) -> bool:
        """Whether the model is Gaussian with priors under which θ and σ integrate out exactly.

        Such a model has a closed-form marginal likelihood, and needs no Fisher scoring. The prior
        on each term's sd τ must be stated on τ/σ. There must be no stated prior on a coefficient or
        on σ, and no shape constraint.
        """
        has_prior_rows = len(self.mean.prior_rows) > 0
        has_stated_prior = any(predictor.prior for predictor in self.predictors.values())
        if has_prior_rows or has_stated_prior or self.mean.rectifiers:
            return False
        return self.family.conjugate and self.mean.relative

    @cached_property
    def sufficient(self) -> Statistics | Errors | None:
        """The sufficient statistics of a Gaussian model with constant noise, which spare it IRLS.

        With independent errors they are the QR reduction. With AR(1) errors they are the weighted
        rows, which can be whitened at any ρ. Any other model has None, and needs its rows. So has
        one with AR(1) errors and a piecewise linear term (`stick`), whose knots are estimated.
        """
        if self.series is None:
            return self.reduced
        if self.series.latent or self.varying or self.mean.stick:
            return None
        rows = Stacked.of(self.mean.matrix, self.y, self.mean.members, self.mean.groups)
        errors = Errors.of(rows, np.broadcast_to(self.weight, len(self.y)), self.series)
        # These rows may stand in for more, so the data's total weight is given. The extra sum of
        # squares is a floor that keeps σ off zero.
        return replace(errors, weight=self.typical_weight * self.count, rss=self.extra_rss)

    @property
    def varying(self) -> list[str]:
        """The names of the parameters beside the mean that have terms, such as a noise curve.

        Each needs a penalized regression of its own in every round of Fisher scoring.
        """
        return [
            name
            for name, predictor in self.predictors.items()
            if name != "mu" and not predictor.constant
        ]

    def hyperparameters(self, name: str) -> Hyperparameters:
        """The layout and the priors of the hyperparameters of one parameter's predictor.

        They are what remains to optimize or sample once the coefficients are integrated out. Every
        predictor has its terms' prior sds τ and any correlations of random effects. The mean's also
        include those of an AR(1) series, and the family's parameters that have no terms.

        A `relative` prior is on τ over the noise sd of a row of mean weight w, which is σ/√w.
        `log_unit` is the log of that factor 1/√w.
        """
        predictor = self.predictors[name]
        of_penalty = Hyperparameters(predictor.penalty, predictor.groups, predictor.tau_prior)
        if name != "mu":
            return of_penalty
        constants = {key: other.prior for key, other in self.predictors.items() if other.constant}
        return replace(
            of_penalty,
            relative=predictor.relative,
            log_unit=-np.log(self.typical_weight) / 2 if predictor.relative else 0.0,
            serial=self.series is not None,
            rho_prior=self.series.rho_prior if self.series else UNIFORM,
            state_prior=self.state_prior if self.series and self.series.latent else None,
            constants=constants,
        )

    @property
    def held_beside_states(self) -> list[Parameter]:
        """The constants, such as a skew, that Laplace's method cannot judge beside latent states.

        The states can put every row at the peak of its density. The method would then reward any
        shape that raises the peak, once for each row.
        """
        if self.state_of_row is None:
            return []
        constants = [each.parameter for each in self.predictors.values() if each.constant]
        return [parameter for parameter in constants if parameter.moves_peak]

    @property
    def state_prior(self) -> Prior:
        """The prior on the sd of the latent AR(1) series that ar() adds to the linear predictor.

        If the family has a noise scale in the units of y, as the Student-t has, the series gets the
        same prior as the sd τ of the mean's smooths. For any other family, such as the Poisson or
        binomial, the series is on the log or logit scale and gets HalfNormal(1). That tail is light
        because binary rows say little about the sd, and could not rule out huge values.
        """
        return self.mean.tau_prior if self.family.scale else HalfNormal(1.0)

    @property
    def mean(self) -> Predictor:
        """The linear predictor of the family's mean, "mu"."""
        return self.predictors["mu"]

    @property
    def labels(self) -> list[str]:
        """The name of each smoothing parameter λ, over all the predictors in order."""
        labels = []
        for predictor in self.predictors.values():
            labels += [predictor.parameter.qualified(label) for label in predictor.penalty.labels]
        return labels

    def tau_name(self, predictor: Predictor) -> str:
        """The name of the sampled variable on which a predictor's `tau_prior` is placed.

        τ is a penalized term's prior sd, and samplers and exported draws must agree on its name. It
        is "ratio" if the prior is on τ/σ. Otherwise it is "tau", with a prefix if another predictor
        has penalties too.
        """
        if predictor.relative:
            return "ratio"
        if len(predictor.penalty) == len(self.labels):
            return "tau"
        return f"{predictor.parameter.stem or 'mean_'}tau"

    def correlation_name(self, predictor: Predictor) -> str:
        """The variable name for the correlations of a predictor's random intercepts and slopes.

        It has a prefix if another predictor has such correlations too. The PyMC model and the
        exported draws must agree on this name.
        """
        correlated = [other for other in self.predictors.values() if other.penalty.pairs]
        if len(correlated) == 1:
            return "correlation"
        return f"{predictor.parameter.stem or 'mean_'}correlation"

    @property
    def reported(self) -> list[str]:
        """The names of the variables of which every sampler must return draws for this model.

        Results are built from these names, so they do not depend on which sampler ran.
        """
        names = []
        for predictor in self.predictors.values():
            parameter = predictor.parameter
            names.append(parameter.name if predictor.constant else parameter.coef)
        if self.labels:
            names += ["lam", "tau", "edf"]
        if any(predictor.penalty.pairs for predictor in self.predictors.values()):
            names.append("correlation")
        if self.series:
            names.append("rho")
            if self.series.latent:
                names += ["ar_tau", "ar_coef"]
        if self.mean.stick:
            names += ["changepoint", "slope_change"]
        return names

    def at(self, linear: dict[str, Any]) -> Parameters:
        """The family's parameters at each row, from their linear predictors by name.

        The mean's predictor is given without the offset, which is added here. The result also has
        the rows' weights, trials and censoring, which is all that the family needs to evaluate its
        likelihood. In a hazard model, "time" holds what the terms that change with time add to the
        log hazard in each cell of time, which sets each row's exposure.
        """
        shifted = {"mu": linear["mu"] + self.added} if linear else {}
        follow_up = self.mean.follow_up
        size = self.size if follow_up is None else follow_up.integrated(np.exp(linear["time"]))
        return Parameters(self.family, linear | shifted, size, self.weight, self.censoring)

    def at_coefficients(self, coefficients: dict[str, Array]) -> Parameters:
        """The family's parameters at each row, from each predictor's coefficients, by name.

        The likelihood is evaluated at these. It is for models with a column for every coefficient.
        In a hazard model, the terms that change with time add nothing to the rows' own predictor.
        They are evaluated in each cell of time, under the key "time", and integrated over the time
        at risk.
        """
        linear = {name: self.predictors[name].matrix @ coefficients[name] for name in coefficients}
        if self.mean.follow_up is not None:
            linear["time"] = self.mean.follow_up.log_hazard(coefficients["mu"])
        return self.at(linear)

    def floored(self, log_scale: float) -> bool:
        """Whether the likelihood needs a term for the squares that the stored rows leave out.

        It does if a QR reduction has replaced the data by fewer rows (`extra_rows` > 0). Otherwise
        `extra_rss` is only a tiny floor that keeps σ off zero in an exact fit. That matters only if
        σ = exp(`log_scale`) is nearly as small.
        """
        return bool(self.extra_rows or self.extra_rss > 1e-9 * np.exp(2 * log_scale))

    def extra_log_density(self, log_scale: Any) -> Any:
        """The part of a Gaussian log likelihood that the rows in memory leave out, at this log σ.

        It is −m log σ − rss/(2σ²), for the m rows and the sum of squares that a reduction set
        aside. If σ varies by row, each term is averaged over the rows.
        """
        mean_precision = np.exp(-2 * log_scale).mean()
        return -self.extra_rows * np.mean(log_scale) - self.extra_rss * mean_precision / 2


def _follow_up_with(follow_up: FollowUp, new_rows: Callable[[Callable[..., Any]], Any]) -> FollowUp:
    """A hazard model's times of entry and exit, for a subset of its rows or a join of several.

    It lets a large survival model be cut into chunks, or its chunks be joined. `new_rows` takes a
    function that gets one array from a problem, and returns its new rows. Each time is a `Moment`,
    which is two such arrays: the cell of the time grid, and how far into that cell the time lies.
    """

    def moment(name: str) -> Moment:
        fields = (attrgetter(f"mean.follow_up.{name}.{field}") for field in Moment._fields)
        return Moment(*map(new_rows, fields))

    entry = None if follow_up.entry is None else moment("entry")
    return replace(follow_up, entry=entry, exit=moment("exit"))
