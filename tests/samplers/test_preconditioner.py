"""What the warm-up learns from draws that a hard posterior has spoilt."""

import numpy as np

from bayes_splines.samplers.hmc.preconditioner import _geometric_root


def test_one_chain_far_from_the_rest_still_gives_a_root():
    draws, gradients = np.random.default_rng(0).normal(size=(2, 300, 20))
    draws[0] *= 1e12
    assert np.isfinite(_geometric_root(draws, gradients)).all()
