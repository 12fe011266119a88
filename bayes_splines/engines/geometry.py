"""Coordinates in which NUTS finds the posterior nearly round. They never change the posterior.

Each penalized block is rotated until the data's information I about it is diagonal. A coordinate
that the data pin down is best sampled as it is, and one that they leave to the prior is best
sampled as u/τ. So each is sampled as u/τ^(1 − w), with w = I/(I + τ₀⁻²) for a low quantile τ₀.
"""

from dataclasses import dataclass

import numpy as np
import scipy

from bayes_splines.arrays import Array
from bayes_splines.engines.penalized import block_spectrum, lam_grid
from bayes_splines.engines.pilot import Working, log_prior_of_lam
from bayes_splines.engines.spectrum import Spectrum

_LOW_QUANTILE = 0.01


@dataclass(frozen=True, eq=False)
class Geometry:
    """θ = origin + axes @ [z, u], with z the whitened free and u the rotated penalized coordinates.

    Attributes
    ----------
    member
        For each block (rows), which of the u (columns) belong to it.
    information, centring, spread, start
        For each u: I, w, and its standard deviation and value in the pilot fit.
    tau
        The pilot's τ for each block.
    funnel
        Whether some τ may well be near zero, which calls for shorter steps.
    """

    origin: Array
    axes: Array
    member: Array
    information: Array
    centring: Array
    spread: Array
    start: Array
    tau: Array
    funnel: bool

    @classmethod
    def of(cls, working: Working) -> "Geometry":
        blocks, lam = working.predictor.blocks, working.solution.lam
        joint = Spectrum.of(working.reduced, blocks >= 0)
        free = joint.free
        rotation = np.zeros((len(blocks), len(blocks) - free))
        owner = np.sort(blocks[blocks >= 0])
        information, low = np.zeros(len(owner)), np.zeros(len(lam))
        for block in range(len(lam)):
            own = block_spectrum(working.reduced, blocks, lam, block)
            rotation[np.ix_(blocks == block, owner == block)] = own.transform[blocks == block, own.free :]
            information[owner == block] = own.information[own.free :]
            low[block] = _low_tau(own, working)

        # The free coefficients follow the penalized ones, so that the two are uncorrelated.
        whiten = joint.transform[:, :free]
        root = working.reduced.root
        shift = whiten @ (root @ whiten).T @ root @ rotation
        return cls(
            origin=whiten @ joint.signal[:free],
            axes=np.hstack([whiten, rotation - shift]),
            member=(owner == np.arange(len(lam))[:, None]).astype(float),
            information=information,
            centring=information / (information + low[owner] ** -2),
            spread=1 / np.sqrt(information + lam[owner]),
            start=rotation.T @ working.latent,
            tau=lam**-0.5,
            funnel=bool((low * np.sqrt(lam) < 0.15).any()),
        )


def _low_tau(spectrum: Spectrum, working: Working) -> float:
    log_lam = lam_grid(spectrum, step=0.1)
    log_prior = log_prior_of_lam(working.predictor, working.unit)(log_lam)
    weights = scipy.special.softmax(log_prior - spectrum.deviance(np.exp(log_lam), True) / 2)
    return float(np.exp(-log_lam[np.searchsorted(np.cumsum(weights), 1 - _LOW_QUANTILE)] / 2))
