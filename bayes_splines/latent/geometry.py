"""Coordinates in which a sampler finds the posterior nearly round. They never change the posterior.

Each penalized block is rotated until the data's information I about it is diagonal. A coordinate
that the data pin down is best sampled as it is, and one that they leave to the prior is best
sampled as u/τ. Which is which depends on τ itself, so each is standardized by the normal that
Laplace's method gives it at the current τ: variance v = 1/(I + τ⁻²) and mean v · score. It is then
centred as far as the data inform it, and no funnel opens as τ falls to zero.

Terms that can mimic each other, such as a trend and a season, are taken in turn: each block's
normal is conditional on the blocks after it, with those before it integrated out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.reduction import triangular
from bayes_splines.latent.working import Working
from bayes_splines.support.arrays import Array

# A coefficient's own edf, from which it is worth rotating.
_INFORMED = 0.1


@dataclass(frozen=True, eq=False)
class Geometry:
    """The penalized coefficients are u = axes @ w, and the free ones origin + following @ u +
    whitening @ z. Methods take leading axes, and work as well when the fields are tensors.

    Attributes
    ----------
    weights, free_edf
        The penalty's weights on w, and each λ's unpenalized degrees of freedom.
    information, score
        For each w, the curvature and the slope at zero of the working log likelihood.
    pull, ends
        How the later blocks' w lower each score, and where each block ends.
    coupling
        The same in terms of the values that those blocks would have alone, so that one product
        applies it. That is exact at the mode.
    own_information
        The curvatures with all other blocks integrated out, which give each block's edf.
    """

    origin: Array
    following: Array
    whitening: Array
    axes: Array
    weights: Array
    free_edf: Array
    information: Array
    score: Array
    pull: Array
    ends: Array
    coupling: Array
    own_information: Array

    @classmethod
    def of(cls, working: Working) -> "Geometry":
        """From one QR decomposition of the posterior's root, with the blocks in their order.

        A block's own triangle R then has RᵀR = I + Λ, where I is its information with the earlier
        blocks integrated out. Its rows of the later columns give their pull on it.
        """
        penalty, solution = working.predictor.penalty, working.solution
        precision, edf = solution.precision, solution.column_edf
        # A block is integrated out at the modal τ, so those whose τ is best known go first.
        parts = [part for block in penalty.blocks for part in _parts(block, working)]
        blocks = sorted(parts, key=lambda block: -edf[block].sum())
        order = np.concatenate([np.flatnonzero(each) for each in (~penalty.penalized, *blocks)])
        count = int(penalty.penalized.sum())
        free = len(order) - count
        ridge = np.diag(np.sqrt(np.append(precision, 0)))
        triangle = triangular(np.vstack([working.reduced.triangle, ridge])[:, [*order, -1]])

        axes = np.eye(count)
        pull = np.zeros((count, count + 1))
        information, own_information, level = np.zeros((3, count))
        start = 0
        for block in blocks:
            own = slice(start, start + int(block.sum()))
            start = own.stop
            rows = triangle[free:, free:][own]
            # Stretched so, the modal prior is a multiple of I, and no rotation can change it.
            level[own] = precision[block].mean()
            stretch = np.sqrt(level[own] / precision[block])
            rotation = np.eye(len(rows))
            if not (block & _unrotated(working)).any():
                rotation = np.linalg.svd(rows[:, own] * stretch)[2].T
            axes[own, own] = stretch[:, None] * rotation
            columns = rows[:, own] @ axes[own, own]
            information[own] = np.maximum((columns**2).sum(axis=0) - level[own], 0)
            pull[own, start:] = columns.T @ rows[:, start:]
            # The block's marginal covariance, in units of its prior's, is (1 + information/λ)⁻¹.
            spread = np.sqrt(precision[block])[:, None] * solution.root[block]
            shrinkage = np.linalg.svd(spread, compute_uv=False)[::-1] ** 2
            own_information[own] = level[own] * np.maximum(1 / shrinkage - 1, 0)
        direct = pull[:, :-1] @ axes
        feedback = np.eye(count) + direct / (information + level)[:, None]

        # The free coefficients follow the penalized ones, so that the two are uncorrelated.
        whitening = scipy.linalg.solve_triangular(triangle[:free, :free], np.eye(free))
        in_order = np.argsort(order[free:])
        return cls(
            origin=whitening @ triangle[:free, -1],
            following=-whitening @ triangle[:free, free:-1][:, in_order],
            whitening=whitening,
            axes=axes[in_order],
            weights=penalty.weights[:, order[free:]] @ axes**2,
            free_edf=np.array(penalty.free, dtype=float),
            information=information,
            score=pull[:, -1],
            pull=direct,
            ends=np.cumsum([block.sum() for block in blocks], dtype=int),
            coupling=direct @ scipy.linalg.solve_triangular(feedback, np.eye(count)),
            own_information=own_information,
        )

    def edf(self, lam: Any, gain: Any) -> Any:
        """The edf of each λ = 1/τ², if the data hold `gain` times the information at the mode."""
        precision, information = lam @ self.weights, gain * self.own_information
        return self.free_edf + lam * (
            information / (information + precision) / precision @ self.weights.T
        )


def _parts(block: Array, working: Working) -> list[Array]:
    """A tensor product's coefficients by which λ reach them, and by whether they are rotated."""
    if working.predictor.penalty.weights[:, block].any(axis=1).sum() == 1:
        return [block]
    reach = np.vstack([working.predictor.penalty.weights > 0, _unrotated(working)])
    kinds = np.unique(reach[:, block], axis=1)
    return [block & (reach == kind[:, None]).all(axis=0) for kind in kinds.T]


def _unrotated(working: Working) -> Array:
    """The coefficients under several λ that the data say little of. Their prior stays diagonal."""
    shared = (working.predictor.penalty.weights > 0).sum(axis=0) > 1
    return shared & (working.solution.column_edf < _INFORMED)
