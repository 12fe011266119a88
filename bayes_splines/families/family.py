"""What a family is: named parameters with their links, a density, and its derivatives."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np

from bayes_splines.errors import InputError
from bayes_splines.priors import Prior
from bayes_splines.support.arrays import Array
from bayes_splines.support.links import IDENTITY, Link

# PyMC's tensors by name. PyMC is imported only when a model needs it, so they have no type here.
type Tensors = Mapping[str, Any]
# The name of one of PyMC's distributions, and the keywords with which to call it.
type PymcCall = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family. On its link's scale it is a constant, or a sum of terms.

    Attributes
    ----------
    stem
        The prefix of its variables among the draws, as in `noise_coef`. The mean has none.
    prior
        The prior on its typical value, unless `Priors` has another. A Normal is on the link's
        scale. None is flat there.
    spread
        The prior sd, on the link's scale, of the root mean square of each unpenalized direction
        of its predictor. None gives those directions a flat prior.
    takes_terms
        Whether `fit` accepts a right-hand side for it.
    start
        A typical value, from which Laplace's method sets out.
    moves_peak
        Whether it changes the height of the density's peak at a given information. Laplace's
        method cannot judge such a parameter beside latent states, which can put every row there.
    title
        What to show before the labels of its terms, if not its name.
    """

    name: str
    link: Link
    stem: str = ""
    prior: Prior | None = None
    spread: float | None = None
    takes_terms: bool = True
    start: float = 0.5
    moves_peak: bool = False
    title: str = ""

    @property
    def coef(self) -> str:
        """The name of the parameter's coefficients among the draws."""
        return f"{self.stem}coef"

    def qualified(self, label: str) -> str:
        """The label that users see for a term of this parameter, such as `sigma: s(x)`."""
        return f"{self.title or self.name}: {label}" if self.stem or self.title else label


@dataclass(frozen=True, eq=False)
class Parameters:
    """A family's parameters at some rows, in arrays that broadcast together.

    `at[name]` is a parameter on its natural scale, which is computed once and kept.

    Attributes
    ----------
    linear
        Each parameter's linear predictor: its value on the scale of its link.
    size
        The exposure, or the number of trials.
    weight
        The row's weight, which divides its variance.
    censoring
        −1 for a row that lies below its y, 1 for one that lies above, and 0 for one that was
        observed. None if the data have no censoring.
    """

    family: "Family"
    linear: Mapping[str, Any]
    size: Any = 1.0
    weight: Any = 1.0
    censoring: Any = None
    _natural: dict[str, Any] = field(default_factory=dict, init=False)

    def __getitem__(self, name: str) -> Any:
        if name not in self._natural:
            self._natural[name] = self.family.parameter(name).link.inverse(self.linear[name])
        return self._natural[name]

    def moved(self, name: str, linear: Array | float) -> "Parameters":
        """A copy of the parameters in which one has a new linear predictor."""
        return replace(self, linear={**self.linear, name: linear})

    def map(self, change: Callable[[Any], Any]) -> "Parameters":
        """Apply a function, such as a selection of rows, to every array or scalar held here."""
        linear = {name: change(values) for name, values in self.linear.items()}
        censoring = None if self.censoring is None else change(self.censoring)
        return Parameters(self.family, linear, change(self.size), change(self.weight), censoring)


class Family(ABC):
    """A distribution of the response.

    Attributes
    ----------
    parameters
        The first is "mu", which the formula describes: the mean for one trial or unit of exposure,
        unless the family has a `mean_link`.
    support, if_invalid
        For error messages: the responses that it can produce, and what to do about any other.
    bounds
        The lower and upper limits of the response, for one trial.
    mean_link
        If mu is not the mean, a scale on which the mean's draws are nearly normal.
    meanings
        Parameters in words, with `{}` for the response's name.
    ratio
        What its effects are called as ratios: of odds under a logit link, and otherwise of means.
    censorable
        Whether it takes `censored=`.
    takes_se
        Whether it takes `se=`.
    ordered
        Whether its response is ordered levels.
    nominal
        Whether its response is levels with no order, each of which has a linear predictor.
    time_to_event
        Whether its response is a time of exit, along which its mean may also change.
    column
        The keyword of `fit` that names its weights, exposure or trials.
    scale
        The parameter that has the units of mu, if one has. Then λ = scale²/τ².
    tau_unit
        If the scale may be zero, the unit that takes its place in the prior on a smooth's τ.
    conjugate
        Whether it is Gaussian in mu, so that sufficient statistics can stand in for the rows.
    remedies
        What `check()` advises for "tails" and "overdispersion". It looks only for those named.
    """

    name: ClassVar[str]
    parameters: ClassVar[tuple[Parameter, ...]]
    support: ClassVar[str] = "finite numbers"
    bounds: ClassVar[tuple[float, float]] = (-np.inf, np.inf)
    discrete: ClassVar[bool] = False
    column: ClassVar[str | None] = None
    scale: ClassVar[str | None] = None
    tau_unit: ClassVar[float | None] = None
    conjugate: ClassVar[bool] = False
    remedies: ClassVar[Mapping[str, str]] = {}
    if_invalid: ClassVar[str] = "Correct that row, or choose another family."
    mean_link: ClassVar[Link | None] = None
    meanings: ClassVar[Mapping[str, str]] = {}
    ratio: ClassVar[str] = "ratio of means"
    censorable: ClassVar[bool] = False
    takes_se: ClassVar[bool] = False
    ordered: ClassVar[bool] = False
    nominal: ClassVar[bool] = False
    time_to_event: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log density at y, or for counts the log probability."""

    @abstractmethod
    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The score ∂ log p(y)/∂η for each parameter, where η is on the parameter's link scale."""

    @abstractmethod
    def information(self, name: str, at: Parameters) -> Array:
        """A row's Fisher information E[(∂ log p/∂η)²] about one parameter, or an approximation."""

    @abstractmethod
    def cdf(self, y: Array, at: Parameters) -> Array:
        """The distribution function P(Y ≤ y)."""

    @abstractmethod
    def sd(self, at: Parameters) -> Array:
        """The response's standard deviation or, where that may be infinite, its scale."""

    @abstractmethod
    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        """Simulate one response for each value of mu."""

    @abstractmethod
    def in_pymc(self, at: Tensors) -> PymcCall:
        """The family as a PyMC distribution.

        `at` has each parameter on its natural scale, the mean's linear predictor as "eta", and
        "size" and "weight" if the data have them.
        """

    @property
    def built_in(self) -> tuple[float, ...]:
        """Any numbers from the data that `in_pymc`, and so compiled code, holds as constants."""
        return ()

    def mean(self, at: Parameters) -> Array:
        """The expected response: mu times the exposure or the number of trials."""
        if np.ndim(at.size) == 0 and at.size == 1:
            return at["mu"]
        return at["mu"] * at.size

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Each row's working weight in iteratively reweighted least squares for mu.

        By default it is the Fisher information. Laplace's method asks for weights `robustly` in
        its early steps, when a family with heavy tails should discount outliers.
        """
        return self.information("mu", at)

    def typical_noise(self, sigma: Any) -> Any:
        """The scale of the noise in a row of weight 1, from an array or a tensor of `scale`."""
        return sigma

    def units(self, y: Array, size: Array) -> tuple[float, ...]:
        """Any sizes of the training data that its parameters are measured against."""
        return ()

    def survival(self, y: Array, at: Parameters) -> Array:
        """P(Y > y). A family that can be censored keeps its digits far into the tail."""
        return 1 - self.cdf(y, at)

    def quantile_gradients(self, y: Array, at: Parameters) -> dict[str, Array]:
        """∂y/∂η with P(Y ≤ y) held fixed, for those parameters that have it in closed form.

        It gives the scores of censored rows, since ∂P(Y > y)/∂η = p(y) ∂y/∂η.
        """
        return {}

    def has_mass(self, y: Array) -> Array:
        """The mask of the responses that have a probability, and not a density."""
        return np.full(np.shape(y), self.discrete)

    def centre(self, level: float) -> float:
        """Where the prior on the mean's predictor is centred, given the response's mean."""
        return float(self.link.forward(level))

    def reported(self, constants: dict[str, Array]) -> dict[str, Array]:
        """Convert draws of the family's constant parameters to the form that a summary shows."""
        return constants

    def describe(self, name: str, response: str, on_link: bool) -> str:
        """A parameter in words, such as "log sigma of y"."""
        if name in self.meanings:
            text = self.meanings[name].format(response)
        elif name == "mu":
            text = response
        else:
            text = f"{name} of {response}"
        link = self.parameter(name).link
        if on_link and link is not IDENTITY:
            return f"{link.name} {text}"
        return text

    def valid(self, y: Array, size: Array) -> Array:
        """The mask of the responses that the family can produce."""
        lower, upper = self.bounds
        return (lower < y) & (y < upper)

    def rough_mean(self, y: Array, size: Array) -> Array:
        """A starting guess at mu from each row alone, which is finite on the link's scale."""
        return y

    @property
    def link(self) -> Link:
        """The link function of mu."""
        return self.parameters[0].link

    @property
    def keywords(self) -> list[str | None]:
        """The keywords of `fit` that the family accepts, beyond those that every family does."""
        keywords = [self.column]
        keywords += [parameter.name for parameter in self.parameters[1:] if parameter.takes_terms]
        if self.censorable:
            keywords.append("censored")
        if self.takes_se:
            keywords.append("se")
        return keywords

    def parameter(self, name: str) -> Parameter:
        """Look up one of the family's parameters by name."""
        return next(parameter for parameter in self.parameters if parameter.name == name)

    def check(self, name: str, y: Array, size: Array, labels: Any) -> None:
        """Refuse responses that the family cannot produce, naming the column and the first row."""
        invalid = ~self.valid(y, size)
        if invalid.any():
            row = invalid.argmax()
            raise InputError(
                f"Column {name!r} is {y[row]:g} in row {labels[row]}, but the {self.name} family "
                f"needs {self.support}. {self.if_invalid}"
            )
