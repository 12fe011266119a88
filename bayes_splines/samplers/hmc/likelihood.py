"""The log likelihood and its gradient for many chains at once: two matrix products and a family."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayes_splines.families.family import Parameters
from bayes_splines.latent.problem import Problem
from bayes_splines.support.arrays import Array
from bayes_splines.support.indexed import Members
from bayes_splines.support.threads import in_parallel

# So many bytes fit in a core's cache, with the temporaries that a family makes of them.
BLOCK_BYTES = 960_000
# From so many, a second core repays the handing over.
_SHARED_FROM = 40_000

# Coefficients by parameter, with a row for each chain. "groups" are the mean's random effects,
# and "bend" is what a broken stick adds at each row.
type Coefficients = Mapping[str, Array]


class _Block:
    """Some distinct `rows` of a problem, and how many each stands for."""

    def __init__(self, problem: Problem, rows: Array, repeats: Array, dtype: Any) -> None:
        some = problem.take(rows)
        self.rows, self.censoring, self.merged = rows, some.censoring, repeats.max() > 1
        self.y, self.size, self.weight, self.offset, self.repeats = (
            np.asarray(each, dtype)
            for each in (some.y, some.size, some.weight, some.added, repeats)
        )
        self.matrices = {
            name: None if each.constant else np.asfortranarray(each.matrix, dtype)
            for name, each in some.predictors.items()
        }
        self.effects = _Effects(some, dtype) if some.mean.members else None

    def counted(self, values: Array) -> Array:
        return values * self.repeats if self.merged else values


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A problem's rows in blocks. Equal rows are merged, and those of a group lie together."""

    problem: Problem
    chains: int
    blocks: list[_Block]
    dtype: Any

    @classmethod
    def of(cls, problem: Problem, chains: int, dtype: Any = np.float64) -> "Likelihood":
        rows, repeats = _distinct(problem)
        cells = len(rows) * chains
        count = -(-cells * np.dtype(dtype).itemsize // BLOCK_BYTES)
        count += count % 2 if cells >= _SHARED_FROM else 0
        parts = (
            np.array_split(np.arange(len(rows)), min(count, len(rows) // 64 + 1)) if cells else []
        )
        blocks = [_Block(problem, rows[part], repeats[part], dtype) for part in parts]
        return cls(problem, chains, blocks, dtype)

    def in_single_precision_if_safe(self, theta: Coefficients, tolerance: float) -> "Likelihood":
        """In float32, which is far faster, if that misjudges these chains' odds by less."""
        single = Likelihood.of(self.problem, self.chains, np.float32)
        with np.errstate(all="ignore"):
            error = single(theta, True, False)[0] - self(theta, True, False)[0]
            return single if error.std() < tolerance else self

    def __call__(
        self, theta: Coefficients, value: bool, gradient: bool
    ) -> tuple[Array, dict[str, Array]]:
        """The log likelihood of each chain if `value`, and its slopes if `gradient`."""
        cast = {name: each.astype(self.dtype, copy=False) for name, each in theta.items()}
        total = np.zeros(len(theta["mu"]))
        slopes = {name: np.zeros(each.shape) for name, each in theta.items() if gradient}
        found = in_parallel(lambda block: self._block(block, cast, value, gradient), self.blocks)
        for own, parts in found:
            total += own
            for name, (columns, slope) in parts.items():
                slopes[name][:, columns] += slope
        return total, slopes

    def _block(
        self, block: _Block, theta: Coefficients, value: bool, gradient: bool
    ) -> tuple[Any, dict[str, Any]]:
        problem, family = self.problem, self.problem.family
        total, slopes = np.zeros(1), dict[str, Any]()
        linear = {
            name: theta[name] if each is None else theta[name] @ each.T
            for name, each in block.matrices.items()
        }
        if block.effects is not None:
            linear["mu"] += block.effects.at_rows(theta["groups"])
        if "bend" in theta:
            linear["mu"] += theta["bend"][:, block.rows]
        if block.offset.ndim:
            linear["mu"] += block.offset
        at = Parameters(family, linear, block.size, block.weight, block.censoring)
        with np.errstate(all="ignore"):
            if value:
                # A pairwise sum keeps the digits that a dot product in float32 would lose.
                total = block.counted(family.log_density(block.y, at)).sum(axis=1)
            scores = family.scores(block.y, at) if gradient else {}
            if family.scale and (problem.extra_rows or problem.extra_rss):
                # The rows that are not there: see `Problem.extra_log_density`.
                log_scale, share = linear[family.scale], block.repeats.sum() / len(problem.y)
                squares = problem.extra_rss * np.exp(-2 * log_scale)
                total = total - share * (problem.extra_rows * log_scale + squares / 2).mean(axis=1)
                if gradient:
                    scores[family.scale] += (squares - problem.extra_rows) / len(problem.y)
            for name, score in scores.items():
                matrix = block.matrices[name]
                if matrix is None:
                    slopes[name] = slice(None), (score @ block.repeats)[:, None]
                else:
                    scores[name] = block.counted(score)
                    slopes[name] = slice(None), scores[name] @ matrix
        if gradient and block.effects is not None:
            slopes["groups"] = block.effects.columns, block.effects.summed(scores["mu"])
        if gradient and "bend" in theta:
            slopes["bend"] = block.rows, scores["mu"]
        return total, slopes


class _Effects:
    """The `columns` of the random effects or states that some rows touch."""

    def __init__(self, problem: Problem, dtype: Any) -> None:
        members, groups = problem.mean.members, problem.mean.groups
        assert members is not None
        first, count = members.codes.min(), np.ptp(members.codes) + 1
        self.columns: Any = slice(first, first + count)
        if groups and groups.size > 1:
            self.columns = np.arange(groups.width).reshape(groups.size, -1)[:, self.columns].ravel()
        self.matrix = Members(members.codes - first, members.features.astype(dtype)).block(count)
        self.transposed = self.matrix.T
        # Intercepts and states need no product, since the rows are in order of their groups.
        plain = members.features.shape[1] == 1 and (members.features == 1).all()
        self.counts = np.bincount(members.codes - first) if plain else None
        self.one_each = self.counts is not None and bool((self.counts == 1).all())

    def at_rows(self, effects: Array) -> Array:
        if self.counts is None:
            return (self.matrix @ effects.T[self.columns]).T
        own = effects[:, self.columns]
        return own if self.one_each else own.repeat(self.counts, axis=1)

    def summed(self, scores: Array) -> Array:
        return scores if self.one_each else (self.transposed @ scores.T).T


def _distinct(problem: Problem) -> tuple[Array, Array]:
    """One of each set of equal rows, in order of their groups, and how many it stands for."""
    mean, rng, count = problem.mean, np.random.default_rng(0), len(problem.y)
    # Rows differ if a random mixture of their columns does.
    keys: list[Any] = [
        each.matrix @ rng.uniform(1, 2, each.matrix.shape[1])
        for each in problem.predictors.values()
    ]
    keys += [
        problem.y,
        *(
            each
            for each in (problem.size, problem.weight, problem.censoring, problem.added)
            if isinstance(each, np.ndarray)
        ),
    ]
    keys += [mean.stick.x] if mean.stick else []
    if members := mean.members:
        keys += [members.features @ rng.uniform(1, 2, members.features.shape[1]), members.codes]
    order = np.lexsort(keys)
    starts = np.flatnonzero(
        np.any([np.diff(key[order], prepend=np.nan) != 0 for key in keys], axis=0)
    )
    return order[starts], np.diff(starts, append=count)
