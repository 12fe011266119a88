"""Drawing from a regression's posterior, and turning the draws into values at rows."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy

from bayes_splines.engines.draws import Draws, Settings
from bayes_splines.engines.gaussian.changepoints import Hinges, draw_exactly
from bayes_splines.engines.gaussian.quadrature import ExactPosterior
from bayes_splines.engines.gaussian.reduction import Reduced
from bayes_splines.families import Parameters
from bayes_splines.inputs.table import Table
from bayes_splines.model.regression import Regression, identified
from bayes_splines.model.training import Training
from bayes_splines.posterior.bands import Mixture
from bayes_splines.support.arrays import Array
from bayes_splines.support.caches import prepare_for_pymc
from bayes_splines.terms.design import Design

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False)
class Posterior:
    """A regression, its data and its draws. Values at rows have the shape (rows, draws)."""

    regression: Regression
    training: Training
    draws: Draws

    def predictor(
        self,
        table: Table,
        noise: bool = False,
        *,
        along: str = "",
        deriv: int = 0,
        paired: bool = False,
        rng: np.random.Generator | None = None,
    ) -> Array:
        """The linear predictor of the mean or of log σ, or its derivative along one column.

        With `paired`, row s is taken in draw s alone and the result has one row. Unseen groups
        take their intercepts from `rng`, or else all share one fixed set of normal scores.
        """
        design = self.regression.noise if noise else self.regression.design
        constant = noise and not design.terms
        theta = (
            np.log(self.draws["sigma"])[:, None]
            if constant
            else self.draws["noise_coef" if noise else "coef"]
        )
        matrix = design.matrix(table, along, deriv)
        values = (matrix * theta).sum(axis=1)[None] if paired else matrix @ theta.T

        def oriented(column: Array) -> Array:
            return column[None] if paired else column[:, None]

        if design.breaks is not None and (deriv == 0 or (deriv, along) == (1, design.breaks.x.key)):
            x = oriented(table.values[design.breaks.x.key])
            for position, change in zip(
                self.draws["changepoint"].T, self.draws["slope_change"].T, strict=True
            ):
                values += change * (x >= position if deriv else np.maximum(x - position, 0))
        first = len(self.regression.design.penalized) if noise else 0
        for block, groups in enumerate(design.new_groups(table).T, first):
            if groups.any() and deriv == 0:
                if rng is None:
                    scores = _normal_scores(self.draws.count, block) * oriented(groups > 0)
                else:
                    fresh = rng.standard_normal((groups.max() + 1, self.draws.count))
                    scores = fresh[groups] * oriented(groups > 0)
                values += self.draws["tau"][:, block] * scores
        return values

    def parameters(self, table: Table, rng: np.random.Generator | None = None) -> Parameters:
        family, sigma = self.regression.family, np.ones(1)
        if family.has_sigma:
            sigma = (
                self.draws["sigma"]
                if "sigma" in self.draws
                else np.exp(self.predictor(table, True, rng=rng))
            )
        return Parameters(
            family.link.inverse(self.predictor(table, rng=rng)),
            sigma / np.sqrt(self.training.weights(table))[:, None],
            table.sizes[:, None],
            self.draws["nu"] if family.has_nu else None,
        )

    def predictive(self, table: Table) -> Mixture:
        equal = np.full(self.draws.count, -np.log(self.draws.count))
        return Mixture(self.regression.family, self.parameters(table), equal)

    def labelled(self, values: Array, dimension: str, labels: Any) -> "xr.DataArray":
        """Values as an array with the dimensions (chain, draw, `dimension`)."""
        import xarray as xr

        chains, length = self.draws.variables["coef"].shape[:2]
        coordinates = {"chain": np.arange(chains), "draw": np.arange(length), dimension: labels}
        return xr.DataArray(values.T.reshape(chains, length, -1), coordinates, list(coordinates))


def sample(
    regression: Regression,
    table: Table | None,
    reduced: Reduced | None,
    sampler: str,
    settings: Settings,
) -> Draws:
    """Draws by NUTS, from the sufficient statistics if there are any, or of a broken stick."""
    if reduced is not None:
        problem = regression.reduced_problem(reduced)
    else:
        assert table is not None
        if sampler == "exact":
            return _broken_stick_draws(regression, table, settings)
        problem = regression.problem(table)
    prepare_for_pymc()
    from bayes_splines.engines.pymc import nuts

    return nuts.sample(problem, settings)


def exact_draws(exact: ExactPosterior, design: Design, settings: Settings) -> Draws:
    rng = np.random.default_rng(settings.seed)
    lam, sigma, theta = exact.draw(settings.chains * settings.draws, rng)
    variables = {"coef": theta, "sigma": sigma}
    for term in design.penalized:
        edf = exact.spectrum.edf(lam) - exact.spectrum.free + term.free
        per_smooth = {"lam": lam, "tau": sigma / np.sqrt(lam), "edf": edf}
        variables |= {name: values[:, None] for name, values in per_smooth.items()}
    return _in_chains(variables, settings)


def prior_draws(posterior: Posterior, seed: int) -> Draws:
    """The draws, with τ, the penalized coefficients and any proper σ replaced by prior draws."""
    regression, rng = posterior.regression, np.random.default_rng(seed)
    problem = regression.problem(posterior.training.table)
    draws = {name: posterior.draws[name].copy() for name in posterior.draws.variables}
    count = posterior.draws.count
    if problem.sigma_prior is not None and "sigma" in draws:
        draws["sigma"] = problem.sigma_prior.quantile(rng.uniform(size=count))
    unit = np.ones(count)
    if problem.prior_on_ratio:
        sigma = draws["sigma"] if "sigma" in draws else np.exp(draws["noise_coef"][:, 0])
        unit = sigma / np.sqrt(problem.typical_weight)

    first = 0
    for name, predictor, scale in (("coef", problem.mean, unit), ("noise_coef", problem.noise, 1)):
        if predictor is None or name not in draws:
            continue
        for each in predictor.rectifiers:
            draws[name][:, each.columns] = each.invert(draws[name][:, each.columns])
        for block in range(len(predictor.labels)):
            tau = scale * predictor.scale_prior.quantile(rng.uniform(size=count))
            columns = predictor.blocks == block
            draws[name][:, columns] = tau[:, None] * rng.standard_normal((count, columns.sum()))
            draws["tau"][:, first + block] = tau
        if predictor.rectifiers:
            draws[name] = np.array([predictor.rectified(latent)[0] for latent in draws[name]])
        first += len(predictor.labels)
    shapes = posterior.draws.variables
    return Draws({name: values.reshape(shapes[name].shape) for name, values in draws.items()})


def _broken_stick_draws(regression: Regression, table: Table, settings: Settings) -> Draws:
    identified(table, regression.design)
    stick = regression.stick(table)
    assert stick is not None
    hinges = Hinges.of(stick.x, regression.design.matrix(table), table.y, table.w)
    rng = np.random.default_rng(settings.seed)
    positions, changes, theta, sigma = draw_exactly(
        hinges, stick.count, len(table), settings.chains * settings.draws, rng
    )
    variables = {
        "coef": theta,
        "sigma": sigma,
        "changepoint": stick.lower + stick.width * positions,
        "slope_change": changes / stick.width,
    }
    return _in_chains(variables, settings)


def _in_chains(variables: dict[str, Array], settings: Settings) -> Draws:
    shape = settings.chains, settings.draws
    return Draws({name: each.reshape(*shape, *each.shape[1:]) for name, each in variables.items()})


def _normal_scores(count: int, block: int) -> Array:
    """Evenly spaced normal quantiles, in an order that is fixed for each block."""
    return np.random.default_rng(block).permutation(
        scipy.special.ndtri((np.arange(count) + 0.5) / count)
    )
