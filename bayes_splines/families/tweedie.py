"""The Tweedie family, for amounts that may be zero: catches, rainfall and insurance claims."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy

from bayes_splines.families import tweedie_series
from bayes_splines.families.family import Family, Parameter, Parameters, PymcCall, Tensors
from bayes_splines.priors import Normal
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import LOG, SCALED_LOGIT

# The distribution function sums over the numbers of amounts that lie within so many sds of their
# mean, and a few more for a small mean's long tail. Numbers that are rarer than this are skipped.
_SDS_SUMMED = 7
_TAIL_SUMMED = 8
_NEGLIGIBLE = 1e-11
# The number of Gauss–Hermite nodes at which a squared score is averaged.
_NODES = 16


class _Compound(NamedTuple):
    """The Poisson–gamma form of some rows' distribution, in units of the typical response."""

    log_mean: Array
    log_dispersion: Array  # log φ, for the variance φ × mean^p.
    log_rate: Array  # log λ, the log of the expected number of amounts.
    shape: Array  # α, that of each amount's gamma distribution.


@dataclass(frozen=True)
class Tweedie(Family):
    """The sum of a Poisson number of gamma amounts, whose variance is a power p of its mean.

    With the exposure e, the mean is eμ and the variance is φ e μ^p, for 1 < p < 2. The number of
    amounts has the mean λ = e μ^(2 − p)/(φ (2 − p)), so P(0) = exp(−λ), and each amount has the
    shape α = (2 − p)/(p − 1).

    The units of φ change with p. So the parameter is σ, the coefficient of variation of a row with
    the `typical_response` m and the `typical_exposure` ē: φ = σ² m^(2 − p) ē^(p − 1).
    """

    typical_response: float = 1.0
    typical_exposure: float = 1.0

    name = "tweedie"
    parameters = (
        Parameter("mu", LOG, spread=5),
        Parameter("sigma", LOG, "noise_", start=1.0),
        # This prior is nearly uniform over the range of the power.
        Parameter("power", SCALED_LOGIT, "power_", Normal(0.0, 1.5), takes_terms=False, start=1.5),
    )
    support = "numbers of zero or more, with a positive exposure"
    bounds = (0, np.inf)
    column = "exposure"
    remedies = {"tails": "correct any error, or try family='hurdle_gamma'"}

    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log probability −λ of a zero, and the log density of any other response.

        With n = y^(2 − p)/(φ (2 − p)), r = log(y/mean) and the series g, that is

            g(log n, α) − log y − n [expm1(−(2 − p) r) + α expm1((p − 1) r)]
        """
        compound = self._compound(at)
        log_y, log_count, scaled_deviance = self._departure(y, at, compound)
        series = _series(y, log_count, compound.shape, derivatives=False)
        of_positive = series.value - log_y - scaled_deviance
        if (y < 0).any():
            of_positive = np.where(y < 0, -np.inf, of_positive)
        return np.where(y == 0, -np.exp(compound.log_rate), of_positive)

    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The Tweedie scores. With x = αλ y/mean, the log density is g − log y − λ − x + (1 + α) n.

        At a zero, x and n are zero and there is no g. Each of λ, x and n is proportional to 1/φ, so

            log μ:  (p − 1) x − (2 − p) λ
            log φ:  λ + x − (1 + α) n − ∂g/∂ log n

        Along p, with φ held, log λ has the derivative 1/(2 − p) − log mean, log x has
        −1/(p − 1) − log mean, log n has 1/(2 − p) − log y, and log(1 + α) has −1/(p − 1).
        """
        p = at["power"]
        compound = self._compound(at)
        log_mean, _, log_rate, shape = compound
        log_y, log_count, _ = self._departure(y, at, compound, with_deviance=False)
        _, by_log_count, by_log_shape = _series(y, log_count, shape, derivatives=True)
        rate = np.exp(log_rate)
        x = shape * np.exp(log_rate - log_mean) * (y / self.typical_response)
        count_term = (1 + shape) * np.exp(log_count) * (y > 0)

        dispersion_score = rate + x - count_term - by_log_count
        log_count_by_power = 1 / (2 - p) - (log_y - self._log_unit)
        power_score = (
            rate * (log_mean - 1 / (2 - p))
            + x * (log_mean + 1 / (p - 1))
            + count_term * (log_count_by_power - 1 / (p - 1))
            + by_log_count * log_count_by_power
            - by_log_shape / ((2 - p) * (p - 1))
            - dispersion_score * self._log_exposure(at)
        )
        return {
            "mu": (p - 1) * x - (2 - p) * rate,
            "sigma": 2 * dispersion_score,
            "power": power_score * SCALED_LOGIT.slope(p),
        }

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Working weights for log μ: the observed information, (2 − p)² λ + (p − 1)² x."""
        p = at["power"]
        relative = y / self.mean(at)
        return self.information("mu", at) * ((2 - p) + (p - 1) * relative)

    def information(self, name: str, at: Parameters) -> Array:
        """The Fisher information, which for log μ is (2 − p) λ.

        The other parameters' has no closed form. Their squared score is averaged over a zero, and
        over a gamma distribution that has the mean and variance of the positive responses.
        """
        p = at["power"]
        rate = np.exp(self._compound(at).log_rate)
        if name == "mu":
            return (2 - p) * rate
        chance_positive = -np.expm1(-rate)
        mean = self.mean(at) / chance_positive
        gamma_shape = 1 / (chance_positive * (1 + 1 / ((2 - p) * rate)) - 1)
        information = (1 - chance_positive) * self.scores(np.zeros(1), at)[name] ** 2
        normal_scores, node_weights = scipy.special.roots_hermitenorm(_NODES)
        for z, weight in zip(normal_scores, node_weights / node_weights.sum(), strict=True):
            quantile = scipy.special.gammaincinv(gamma_shape, scipy.special.ndtr(z))
            y = np.maximum(mean * quantile / gamma_shape, 1e-300)
            information = information + chance_positive * weight * self.scores(y, at)[name] ** 2
        return information

    def cdf(self, y: Array, at: Parameters) -> Array:
        """P(Y ≤ y) = exp(−λ) + Σⱼ Poisson(j; λ) P(Gamma(jα) ≤ x), where x = αλ y/mean.

        The terms change smoothly over √(λ (p − 1)) values of j, so for a large λ a few will do.
        """
        _, _, log_rate, shape = self._compound(at)
        x = shape * np.exp(log_rate) * np.maximum(y, 0) / self.mean(at)
        log_rate, shape, x = np.broadcast_arrays(log_rate.astype(float), shape, x)
        rate = np.exp(log_rate)
        reach = _SDS_SUMMED * np.sqrt(rate) + _TAIL_SUMMED
        stride = np.maximum(np.floor(np.sqrt(rate / (1 + shape)) / 2), 1)
        j = np.maximum(np.floor(rate - reach), 1)

        total = np.array(np.exp(-rate))
        pending = np.flatnonzero((x > 0) & np.isfinite(rate))
        columns = np.array([j, stride, log_rate, rate, shape, x]).reshape(6, -1)[:, pending]
        while len(pending):
            j, stride, log_rate, rate, shape, x = columns
            chance = stride * np.exp(j * log_rate - rate - scipy.special.gammaln(j + 1))
            below = scipy.special.gammainc(j * shape, x)
            total.flat[pending] += chance * below
            # More amounts are less likely to stay below y, and past λ are rarer too.
            goes_on = np.where(j > rate, chance, 1) * below > _NEGLIGIBLE
            columns[0] += stride
            pending = pending[goes_on]
            columns = columns[:, goes_on]
        return np.minimum(total, 1) * (y >= 0)

    def sd(self, at: Parameters) -> Array:
        """The root of the variance, which is mean²/((2 − p) λ)."""
        return self.mean(at) / np.sqrt(self.information("mu", at))

    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        return compound_draws(rng, self.mean(at), np.exp(self._compound(at).log_rate), at["power"])

    def in_pymc(self, at: Tensors) -> PymcCall:
        """A Tweedie distribution with the row's own mean, and the variance phi × mean^power."""
        exposure = at.get("size", 1)
        phi = self._phi(at["sigma"], at["power"]) * exposure ** (1 - at["power"])
        return "Tweedie", {"mu": at["mu"] * exposure, "phi": phi, "power": at["power"]}

    @property
    def built_in(self) -> tuple[float, ...]:
        return self.typical_response, self.typical_exposure

    def has_mass(self, y: Array) -> Array:
        return y == 0

    def valid(self, y: Array, size: Array) -> Array:
        return (y >= 0) & (size > 0)

    def rough_mean(self, y: Array, size: Array) -> Array:
        """Midway between each row's rate and the typical one, so that a zero's log is finite."""
        return (y / size + self.typical_response / self.typical_exposure) / 2

    def units(self, y: Array, size: Array) -> tuple[float, ...]:
        """The typical response and the typical exposure, which are their means."""
        return float(y.mean()), float(size.mean())

    def reported(self, constants: dict[str, Array]) -> dict[str, Array]:
        """The constants, and for a constant σ the dispersion φ, which other software reports."""
        if "sigma" not in constants:
            return constants
        return constants | {"phi": self._phi(constants["sigma"], constants["power"])}

    @property
    def _log_unit(self) -> float:
        """The log of the typical response."""
        return float(np.log(self.typical_response))

    def _phi(self, sigma: Any, power: Any) -> Any:
        """The dispersion for one unit of exposure, φ = σ² m^(2 − p) ē^(p − 1)."""
        units = self.typical_response ** (2 - power) * self.typical_exposure ** (power - 1)
        return sigma**2 * units

    def _log_exposure(self, at: Parameters) -> Any:
        """The log of each row's exposure over the typical one."""
        log_exposure = np.log(at.size / self.typical_exposure)
        return log_exposure if np.ndim(log_exposure) else float(log_exposure)

    def _compound(self, at: Parameters) -> _Compound:
        """Find the Poisson–gamma form of each row's distribution, for y over the typical y."""
        p = at["power"]
        log_exposure = self._log_exposure(at)
        log_rate_unit = self._log_unit - float(np.log(self.typical_exposure))
        log_mean = at.linear["mu"] + (log_exposure - log_rate_unit)
        log_dispersion = 2 * at.linear["sigma"] + (1 - p) * log_exposure
        log_rate = (2 - p) * log_mean - (log_dispersion + np.log(2 - p))
        return _Compound(log_mean, log_dispersion, log_rate, (2 - p) / (p - 1))

    def _departure(
        self, y: Array, at: Parameters, compound: _Compound, with_deviance: bool = True
    ) -> tuple[Array, Array, Any]:
        """Return log y, log n, and the deviance over 2φ. A zero stands in as a typical response."""
        p = at["power"]
        log_y = np.log(np.where(y > 0, y, self.typical_response))
        log_relative_y = log_y - self._log_unit
        log_count = (2 - p) * log_relative_y - (compound.log_dispersion + np.log(2 - p))
        if not with_deviance:
            return log_y, log_count, None
        r = log_relative_y - compound.log_mean
        departure = np.expm1((p - 2) * r) + compound.shape * np.expm1((p - 1) * r)
        return log_y, log_count, np.exp(log_count) * departure


def compound_draws(rng: np.random.Generator, mean: Array, rate: Array, power: Array) -> Array:
    """Simulate sums of a Poisson number of gamma amounts, given their mean and the Poisson rate."""
    shape = (2 - power) / (power - 1)
    return rng.gamma(shape * rng.poisson(rate), mean / (rate * shape))


def _series(y: Array, log_count: Array, shape: Array, derivatives: bool) -> tweedie_series.Series:
    """Look up the density's series at the positive responses. It is 0 at the others."""
    shapes, which = np.unique(shape, return_inverse=True)
    positive, log_count, which = np.broadcast_arrays(
        y > 0, log_count, which.reshape(np.shape(shape))
    )
    found = tweedie_series.interpolated(log_count[positive], shapes, which[positive], derivatives)
    parts = []
    for values in found:
        if np.ndim(values):
            at_every_row = np.zeros(positive.shape, log_count.dtype)
            at_every_row[positive] = values
            values = at_every_row
        parts.append(values)
    return tweedie_series.Series(*parts)
