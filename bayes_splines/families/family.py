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


@dataclass(frozen=True)
class Parameter:
    """One parameter of a family. On its link's scale it is a constant, or a sum of terms.

    Attributes
    ----------
    stem
        What the names of its variables start with, as in `noise_coef`.
    prior
        On its typical value, unless `Priors` has another. A Normal is on the link's scale.
        None is flat there.
    spread
        On that scale, the prior sd of each unpenalized direction's root mean square. None is flat.
    takes_terms
        Whether `fit` accepts a right-hand side for it.
    start
        A typical value, from which Laplace's method sets out.
    """

    name: str
    link: Link
    stem: str = ""
    prior: Prior | None = None
    spread: float | None = None
    takes_terms: bool = True
    start: float = 0.5

    @property
    def coef(self) -> str:
        """The name of its coefficients among the draws."""
        return f"{self.stem}coef"

    def qualified(self, label: str) -> str:
        """The label of one of its terms or coefficients, as users see it."""
        return f"{self.name}: {label}" if self.stem else label


@dataclass(frozen=True, eq=False)
class Parameters:
    """A family's parameters at some rows, in arrays that broadcast together.

    `linear[name]` is one on its link's scale, and `[name]` on its own. `size` is the exposure or
    the number of trials. `censoring` is −1 for a row that lies below its y, 1 for one above, or 0.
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

    def moved(self, name: str, linear: Any) -> "Parameters":
        return replace(self, linear={**self.linear, name: linear})

    def map(self, change: Callable[[Any], Any]) -> "Parameters":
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
    mean_link, meanings
        If mu is not the mean: a scale on which the mean's draws are nearly normal, and the
        parameters in words, with a place for the response's name.
    censorable, ordered
        Whether it takes `censored=`, and whether its response is ordered levels.
    column
        The keyword of `fit` that names its weights, exposure or trials.
    scale
        The parameter that has the units of mu, if one has. Then λ = scale²/τ².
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
    conjugate: ClassVar[bool] = False
    remedies: ClassVar[Mapping[str, str]] = {}
    if_invalid: ClassVar[str] = "Correct that row, or choose another family."
    mean_link: ClassVar[Link | None] = None
    meanings: ClassVar[Mapping[str, str]] = {}
    censorable: ClassVar[bool] = False
    ordered: ClassVar[bool] = False

    @abstractmethod
    def log_density(self, y: Array, at: Parameters) -> Array:
        """The log density at y, or for counts the log probability."""

    @abstractmethod
    def scores(self, y: Array, at: Parameters) -> dict[str, Array]:
        """The derivative of the log density along each parameter, on its link's scale."""

    @abstractmethod
    def information(self, name: str, at: Parameters) -> Array:
        """The variance of one of those scores, or something near it."""

    @abstractmethod
    def cdf(self, y: Array, at: Parameters) -> Array: ...

    @abstractmethod
    def sd(self, at: Parameters) -> Array:
        """The standard deviation or, where that may be infinite, the scale."""

    @abstractmethod
    def draw(self, at: Parameters, rng: np.random.Generator) -> Array:
        """One observation for each value of mu."""

    @abstractmethod
    def in_pymc(self, at: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """PyMC's name and keywords, from tensors of the parameters, "eta", "size" and "weight"."""

    def mean(self, at: Parameters) -> Array:
        return at["mu"] * at.size if np.ndim(at.size) or at.size != 1 else at["mu"]

    def weights(self, y: Array, at: Parameters, robustly: bool = False) -> Array:
        """Each row's information about mu, for Laplace's method. Early steps go `robustly`."""
        return self.information("mu", at)

    def survival(self, y: Array, at: Parameters) -> Array:
        """P(Y > y). A family that can be censored keeps its digits far into the tail."""
        return 1 - self.cdf(y, at)

    def drifts(self, y: Array, at: Parameters) -> dict[str, Array]:
        """How fast the quantile at y moves along those parameters for which that is known."""
        return {}

    def has_mass(self, y: Array) -> Array:
        """The responses to which it gives a probability, and not a density."""
        return np.full(np.shape(y), self.discrete)

    def centre(self, level: float) -> float:
        """Where the prior on the mean's predictor is centred, given the response's mean."""
        return float(self.link.forward(level))

    def reported(self, constants: dict[str, Array]) -> dict[str, Array]:
        """Its constant parameters, as a summary shows them."""
        return constants

    def describe(self, name: str, response: str, on_link: bool) -> str:
        """A parameter in words, such as "log σ of y"."""
        usual = "{}" if name == "mu" else f"{name} of {{}}"
        text, link = self.meanings.get(name, usual).format(response), self.parameter(name).link
        return f"{link.name} {text}" if on_link and link is not IDENTITY else text

    def valid(self, y: Array, size: Array) -> Array:
        """Which responses it can produce."""
        return (self.bounds[0] < y) & (y < self.bounds[1])

    def rough_mean(self, y: Array, size: Array) -> Array:
        """A guess at mu from each row alone, which the link keeps finite."""
        return y

    @property
    def link(self) -> Link:
        return self.parameters[0].link

    @property
    def keywords(self) -> list[str | None]:
        """Those of `fit` that it takes."""
        formulas = [each.name for each in self.parameters[1:] if each.takes_terms]
        return [self.column, *formulas, *["censored"] * self.censorable]

    def parameter(self, name: str) -> Parameter:
        return next(each for each in self.parameters if each.name == name)

    def check(self, name: str, y: Array, size: Array, labels: Any) -> None:
        """Refuse responses that this family cannot produce."""
        invalid = ~self.valid(y, size)
        if invalid.any():
            row = invalid.argmax()
            raise InputError(
                f"Column {name!r} is {y[row]:g} in row {labels[row]}, but the {self.name} family "
                f"needs {self.support}. {self.if_invalid}"
            )
