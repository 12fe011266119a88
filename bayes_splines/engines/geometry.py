"""Coordinates in which NUTS finds the posterior nearly round. They never change the posterior.

Each penalized block is rotated until the data's information I about it is diagonal. A coordinate
that the data pin down is best sampled as it is, and one that they leave to the prior is best
sampled as u/τ. Which is which depends on τ itself, so each is standardized by the normal that the
pilot fit gives it at the current τ: variance v = 1/(I + τ⁻²) and mean v · score. It is then
centred as far as the data inform it, and no funnel opens as τ falls to zero.

Terms that can mimic each other, such as a trend and a season, are taken in turn: each block's
normal is conditional on the blocks after it, with those before it integrated out.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.engines.gaussian.penalized import block_spectrum
from bayes_splines.engines.gaussian.reduction import triangular
from bayes_splines.engines.pilot import Working
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Geometry:
    """θ = origin + whitening @ z + rotation @ u, for free coordinates z and penalized ones u.

    Attributes
    ----------
    member
        For each block (rows), which of the u (columns) belong to it.
    information, score
        For each u, the curvature and the slope at zero of the pilot's log-likelihood.
    coupling
        How the later blocks lower each score. It is strictly upper triangular.
    own_information
        The curvatures with all other blocks integrated out, which give each block's edf.
    """

    origin: Array
    whitening: Array
    rotation: Array
    member: Array
    information: Array
    score: Array
    coupling: Array
    own_information: Array

    @classmethod
    def of(cls, working: Working) -> "Geometry":
        blocks, lam = working.predictor.blocks, working.solution.lam
        sizes = np.bincount(blocks[blocks >= 0], minlength=len(lam))
        turns = np.argsort(-sizes, kind="stable")
        owner, free = np.repeat(turns, sizes[turns]), int((blocks < 0).sum())
        order = np.concatenate([np.flatnonzero(blocks == block) for block in (-1, *turns)])
        triangle = triangular(working.reduced.triangle[:, [*order, -1]])

        axes, pull = np.eye(len(owner)), np.zeros((len(owner), len(owner) + 1))
        information, own_information = np.zeros((2, len(owner)))
        rest = triangle[free:, free:]
        for block in turns.tolist():
            size, own = sizes[block], np.flatnonzero(owner == block)
            left, singular, right = np.linalg.svd(rest[:size, :size])
            axes[np.ix_(own, own)], information[own] = right.T, singular**2
            pull[own, own[-1] + 1 :] = singular[:, None] * left.T @ rest[:size, size:]
            prior = np.sqrt(lam[block]) * np.eye(size, len(rest))
            rest = triangular(np.vstack([rest, prior]))[size:, size:]
            own_information[own] = block_spectrum(working.reduced, blocks, lam, block).information[
                -size:
            ]
        # Written in terms of the blocks' unconditional values, so that one product applies it.
        direct = pull[:, :-1] @ axes
        feedback = np.eye(len(owner)) + direct / (information + lam[owner])[:, None]
        coupling = direct @ scipy.linalg.solve_triangular(feedback, np.eye(len(owner)))

        # The free coefficients follow the penalized ones, so that the two are uncorrelated.
        whitening, rotation = np.zeros((len(blocks), free)), np.zeros((len(blocks), len(owner)))
        whitening[order[:free]] = scipy.linalg.solve_triangular(
            triangle[:free, :free], np.eye(free)
        )
        rotation[order[free:]] = axes
        return cls(
            origin=whitening @ triangle[:free, -1],
            whitening=whitening,
            rotation=rotation - whitening @ triangle[:free, free:-1] @ axes,
            member=(owner == np.arange(len(lam))[:, None]).astype(float),
            information=information,
            score=pull[:, -1],
            coupling=coupling,
            own_information=own_information,
        )
