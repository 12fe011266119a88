"""A distributed lag, `lag(x, n, time=t, by=g)`: an exposure that acts over the next n steps.

    effect at time t = Σₗ f(x at t − l, l)        f(x, l) = Σⱼₖ θⱼₖ aⱼ(x) bₖ(l)

The aⱼ are the functions of `ExposureBasis`, and the bₖ those of `LagBasis`.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from bayes_splines.bases.basis import DEFAULT_K
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.bases.lags import ExposureBasis, LagBasis
from bayes_splines.errors import InputError, require_choice, require_count
from bayes_splines.inputs.columns import Column, Role
from bayes_splines.inputs.histories import History
from bayes_splines.inputs.profile import Profile
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.transforms import Applied
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.terms.calls import Call, Grammar, Record, Setting
from bayes_splines.terms.term import Term
from bayes_splines.terms.views import View
from bayes_splines.terms.writing import quote, written_series

# Each lag is a column of the table. This allows a year of days.
LONGEST = 400


@dataclass(frozen=True, eq=False)
class Lag(Term):
    """The summed effect of an exposure x at the lags 0 to n.

    A row that has no history, as on a curve along x, is taken to have always had its present x. So
    the term's curve is the cumulative effect.

    Attributes
    ----------
    time, by
        The column of times, and those whose combinations each have their own series.
    k
        The size that the exposure's basis was given. Ties among its knots can leave it smaller.
    exposure, delay
        The functions of x and those of the lag. Both are scaled for a unit penalty.
    """

    x: Column
    time: Column
    by: tuple[Column, ...]
    history: History
    k: int
    exposure: ExposureBasis
    delay: LagBasis

    grammar = Grammar(
        "lag",
        keywords=("n", "time", "by", "k", "linear"),
        required=("n", "time"),
        column_keywords={"time": "number", "by": "group"},
        positional=("n",),
    )

    @classmethod
    def history_of(cls, call: Call) -> History:
        """The earlier values that a call of lag() needs from the data."""
        longest = call.options["n"]
        require_count("The longest lag", longest)
        if longest > LONGEST:
            raise InputError(f"The longest lag is {longest:,} and the limit is {LONGEST}.")
        (x, _), (time, _), *by = _uses(call)
        if isinstance(time, Applied) or time == x:
            raise InputError(f"In lag({x}), time= takes the column of times as it is, not {time}.")
        return History(x, longest, time, tuple(name for name, _ in by))

    @classmethod
    def bind(cls, call: Call, setting: Setting) -> "Lag":
        """Build the functions of the exposure over all its values in the rows and their pasts."""
        x_use, time_use, *by_uses = _uses(call)
        x = setting.varying(*x_use)
        time = setting.schema.column(*time_use)
        by = tuple(setting.schema.column(*use) for use in by_uses)
        wanted = cls.history_of(call)
        history = next(each for each in setting.schema.histories if replace(each, step=0) == wanted)

        table = setting.rows
        assert isinstance(table, Table)
        seen = np.concatenate([table.values[key] for key in (x.key, *history.keys)])
        profile = Profile.of(seen)
        k = _size(call.options, profile)
        exposure = ExposureBasis.of(profile, k)
        return cls(x, time, by, history, k, exposure, LagBasis.of(history.longest))

    @classmethod
    def bounded(cls, call: Call) -> list[str]:
        return [call.columns[0][0]]

    def record(self) -> Record:
        return {
            "kind": "lag",
            "x": self.x.key,
            "time": self.time.key,
            "by": [column.key for column in self.by],
            "longest": self.history.longest,
            "k": self.k,
            "step": self.history.step,
            "exposure": vars(self.exposure) | {"splines": vars(self.exposure.splines)},
            "delay": vars(self.delay) | {"splines": vars(self.delay.splines)},
        }

    @classmethod
    def restore(cls, record: Record, columns: Mapping[str, Column]) -> "Lag":
        x = columns[record["x"]]
        time = columns[record["time"]]
        by = tuple(columns[key] for key in record["by"])
        names = tuple(column.name for column in by)
        history = History(x.name, record["longest"], time.name, names, record["step"])
        exposure, delay = (
            record[part] | {"splines": BSplines(**record[part]["splines"])}
            for part in ("exposure", "delay")
        )
        return cls(x, time, by, history, record["k"], ExposureBasis(**exposure), LagBasis(**delay))

    @property
    def predictors(self) -> tuple[Column, ...]:
        return (self.x,)

    @property
    def keys(self) -> tuple[str, ...]:
        """The keys in a table of the exposure at the lags 0 to n."""
        return self.x.key, *self.history.keys

    @property
    def linear(self) -> bool:
        """Whether the effect is straight in the exposure."""
        return self.exposure.size == 1

    @cached_property
    def penalty(self) -> Penalty:
        """A unit penalty, with a λ for the line in x and for the bends of each part of x."""
        if self.linear:
            return Penalty.identity(self.label, self.delay.size)
        counts = Counter(self.exposure.parts)
        return Penalty.joined(
            [
                Penalty.identity(f"{self.label} {part}", count * self.delay.size)
                for part, count in counts.items()
            ]
        )

    def columns(self, table: Table, along: str = "", deriv: int = 0) -> Array:
        """Return Σₗ aⱼ(x at lag l) bₖ(l), or its derivative as x moves alike at every lag."""
        present = table.values[self.x.key]
        if self.history.keys[0] not in table.values:
            of_exposure = self.exposure.columns(present, deriv)
            return _products(of_exposure, self._at_each_lag.sum(axis=0, keepdims=True))
        columns = np.empty((len(table), self.exposure.size, self.delay.size))
        for rows in row_chunks(len(table), self.exposure.size * len(self._at_each_lag)):
            past = np.column_stack([table.values[key][rows] for key in self.keys])
            # Neighbouring rows share nearly all their history, so each value is evaluated once.
            values, places = np.unique(past, return_inverse=True)
            of_exposure = self.exposure.columns(values, deriv)[places]
            columns[rows] = of_exposure.mT @ self._at_each_lag
        return columns.reshape(len(table), self.width)

    def at_lags(self, x: Array, reference: float, lags: Array, deriv: int = 0) -> Array:
        """Return the columns of f(x, lag) − f(reference, lag), or of its derivative in the lag."""
        change = self.exposure.columns(x) - self.exposure.columns(np.array([reference]))
        return _products(change, self.delay.columns(lags, deriv))

    @property
    def label(self) -> str:
        return f"lag({self.x.name})"

    @property
    def written(self) -> str:
        """The term as a formula would state it, such as `lag(x, 21, time=t, by=g, k=12)`."""
        parts = [quote(self.x.name), str(self.history.longest), f"time={quote(self.time.name)}"]
        if self.by:
            parts.append(f"by={written_series(self.by)}")
        parts.append("linear=True" if self.linear else f"k={self.k}")
        return f"lag({', '.join(parts)})"

    @property
    def size(self) -> tuple[int, ...]:
        """The k of the exposure, which counts the constant that it has lost, and of the lag."""
        return self.exposure.size + 1, self.delay.size

    def views(self, percentiles: Mapping[str, Array]) -> list[View]:
        return [View(f"{self.label}, summed over the lags", self.x)]

    def knots(self, x: Column, percentiles: Array) -> Array:
        if x != self.x:
            return np.empty(0)
        return np.unique(self.exposure.splines.breakpoints.clip(percentiles[0], percentiles[-1]))

    @property
    def step_in_words(self) -> str:
        """The length of one lag, such as "1 day" or "7 in week"."""
        step = self.history.step
        if self.time.kind == "number":
            return f"{step:.4g} in {self.time.name}"
        # The mean step falls a little short of a day if the clocks went forward.
        return "1 day" if round(step, 2) == 1 else f"{step:.3g} days"

    def remarks(self, draws: Any, prob: float) -> list[str]:
        longest = self.history.longest
        return [
            f"{self.label} sums over the lags 0 to {longest}, in steps of {self.step_in_words}."
        ]

    @cached_property
    def _at_each_lag(self) -> Array:
        """The functions of the lag at 0 to n, of shape (lags, functions)."""
        return self.delay.columns(np.arange(self.history.longest + 1.0))


def _uses(call: Call) -> list[tuple[str, Role]]:
    """The name and role of a call's exposure, of its time, and of each of its columns of by=."""
    by = [use for keyword, use in call.options.items() if keyword.endswith("by")]
    return [call.columns[0], call.options["time"], *by]


def _size(options: Mapping[str, Any], profile: Profile) -> int:
    """The k of the exposure's basis, which counts the constant. A line has 2."""
    linear = options.get("linear", False)
    require_choice("linear", linear, [True, False])
    if linear and "k" in options:
        raise InputError("A lag() with linear=True is straight in its exposure, so it takes no k=.")
    k = 2 if linear else options.get("k", min(profile.distinct, DEFAULT_K))
    require_count("k", k, 2)
    limits.check_coefficients(k)
    return int(k)


def _products(of_exposure: Array, of_lag: Array) -> Array:
    """Multiply each function of the exposure by each of the lag, row by row."""
    products = of_exposure[:, :, None] * of_lag[:, None]
    return products.reshape(len(products), of_exposure.shape[1] * of_lag.shape[1])
