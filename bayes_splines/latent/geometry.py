"""Coordinates in which a sampler finds the posterior nearly round. They never change the posterior.

Each penalized block is rotated until the data's information I about it is diagonal. A coordinate
that the data pin down is best sampled as it is, and one that they leave to the prior is best
sampled as u/τ. Which is which depends on τ itself, so each is standardized by the normal that the
pilot fit gives it at the current τ: variance v = 1/(I + τ⁻²) and mean v · score. It is then
centred as far as the data inform it, and no funnel opens as τ falls to zero.

Terms that can mimic each other, such as a trend and a season, are taken in turn: each block's
normal is conditional on the blocks after it, with those before it integrated out.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.latent.penalized import partial_spectrum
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
        For each w, the curvature and the slope at zero of the pilot's log-likelihood.
    coupling
        How the later blocks lower each score. It is strictly upper triangular.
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
    coupling: Array
    own_information: Array

    @classmethod
    def of(cls, working: Working) -> "Geometry":
        penalty, precision = working.predictor.penalty, working.solution.precision
        # A block is integrated out at the pilot's τ, so those whose τ is best known go first.
        parts = [part for block in penalty.blocks for part in _parts(block, working)]
        blocks = sorted(parts, key=lambda block: -working.solution.column_edf[block].sum())
        order = np.concatenate([np.flatnonzero(each) for each in (~penalty.penalized, *blocks)])
        free, count = int((~penalty.penalized).sum()), int(penalty.penalized.sum())
        triangle = triangular(working.reduced.triangle[:, [*order, -1]])

        axes, pull = np.eye(count), np.zeros((count, count + 1))
        information, own_information, level = np.zeros((3, count))
        rest, start = triangle[free:, free:], 0
        for block in blocks:
            size = int(block.sum())
            own, start = slice(start, start + size), start + size
            # Stretched so, the pilot's prior is a multiple of I, and no rotation can change it.
            level[own] = precision[block].mean()
            stretch = np.sqrt(level[own] / precision[block])
            columns, rotation = rest[:size, :size] * stretch, np.eye(size)
            if not (block & _unrotated(working)).any():
                rotation = np.linalg.svd(columns)[2].T
            columns = columns @ rotation
            axes[own, own], information[own] = stretch[:, None] * rotation, (columns**2).sum(axis=0)
            pull[own, start:] = columns.T @ rest[:size, size:]
            prior = np.sqrt(precision[block])[:, None] * np.eye(size, len(rest))
            rest = triangular(np.vstack([rest, prior]))[size:, size:]
            alone = partial_spectrum(working.reduced, precision * block, precision * ~block)
            own_information[own] = alone.information[-size:] * level[own]
        # Written in terms of the blocks' unconditional values, so that one product applies it.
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
            coupling=direct @ scipy.linalg.solve_triangular(feedback, np.eye(count)),
            own_information=own_information,
        )

    def edf(self, lam: Any, gain: Any) -> Any:
        """For each λ = 1/τ², if the data hold `gain` times the information that the pilot saw."""
        precision, information = lam @ self.weights, gain * self.own_information
        return self.free_edf + lam * (
            information / (information + precision) / precision @ self.weights.T
        )


def _parts(block: Array, working: Working) -> list[Array]:
    """A tensor product's coefficients by which λ reach them, and by whether they are rotated."""
    reach = np.vstack([working.predictor.penalty.weights > 0, _unrotated(working)])
    kinds = np.unique(reach[:, block], axis=1)
    return [block & (reach == kind[:, None]).all(axis=0) for kind in kinds.T]


def _unrotated(working: Working) -> Array:
    """Those under several λ that the data say little of. Their prior then stays diagonal."""
    shared = (working.predictor.penalty.weights > 0).sum(axis=0) > 1
    return shared & (working.solution.column_edf < _INFORMED)
