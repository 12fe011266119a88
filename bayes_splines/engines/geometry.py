"""Coordinates in which NUTS finds the posterior nearly round. They never change the posterior.

Each penalized block is rotated until the data's information I about it is diagonal. A coordinate
that the data pin down is best sampled as it is, and one that they leave to the prior is best
sampled as u/τ. Which is which depends on τ itself, so each is standardized by the normal that the
pilot fit gives it at the current τ: variance v = 1/(I + τ⁻²) and mean v · score. It is then
centred as far as the data inform it, and no funnel opens as τ falls to zero.
"""

from dataclasses import dataclass

import numpy as np

from bayes_splines.arrays import Array
from bayes_splines.engines.penalized import block_spectrum
from bayes_splines.engines.pilot import Working
from bayes_splines.engines.spectrum import Spectrum


@dataclass(frozen=True, eq=False)
class Geometry:
    """θ = origin + whitening @ z + rotation @ u, for free coordinates z and penalized ones u.

    Attributes
    ----------
    member
        For each block (rows), which of the u (columns) belong to it.
    information, score
        For each u, the curvature and the slope at zero of the pilot's log-likelihood.
    """

    origin: Array
    whitening: Array
    rotation: Array
    member: Array
    information: Array
    score: Array

    @classmethod
    def of(cls, working: Working) -> "Geometry":
        blocks, lam = working.predictor.blocks, working.solution.lam
        joint = Spectrum.of(working.reduced, blocks >= 0)
        owner = np.sort(blocks[blocks >= 0])
        rotation = np.zeros((len(blocks), len(owner)))
        information, signal = np.zeros((2, len(owner)))
        for block in range(len(lam)):
            own = block_spectrum(working.reduced, blocks, lam, block)
            columns, rotated = blocks == block, owner == block
            rotation[np.ix_(columns, rotated)] = own.transform[columns, own.free :]
            information[rotated], signal[rotated] = (
                own.information[own.free :],
                own.signal[own.free :],
            )

        # The free coefficients follow the penalized ones, so that the two are uncorrelated.
        whiten, root = joint.transform[:, : joint.free], working.reduced.root
        shift = whiten @ (root @ whiten).T @ root @ rotation
        return cls(
            origin=whiten @ joint.signal[: joint.free],
            whitening=whiten,
            rotation=rotation - shift,
            member=(owner == np.arange(len(lam))[:, None]).astype(float),
            information=information,
            score=np.sqrt(information) * signal,
        )
