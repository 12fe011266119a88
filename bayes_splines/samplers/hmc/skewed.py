"""The shape that skewed noise gives to latent states.

Where the noise is small, a state is the response less the noise, and so has the noise's shape in
mirror image. Each change of the skew would then have to move every state's coordinate with it. So
a standard normal ξ is first bent as the sinh-arcsinh family bends one:

    z = −(sinh A − sinh s)/(t cosh s)        A = t asinh ξ + s

Arrays have a row for each chain.
"""

from collections.abc import Callable

import numpy as np

from bayes_splines.support.arrays import Array

type Backward = Callable[[Array], tuple[Array, Array]]


def skewed(xi: Array, shape: Array) -> tuple[Array, Array, Backward]:
    """Bend HMC's coordinates ξ, (chain, time), into the standardized latent states z.

    `shape` has two columns: the skew s and the log tail weight, log t. Returns z, the log Jacobian
    Σ log(cosh A/(cosh s √(1 + ξ²))), and the function that passes gradients back.
    """
    skew, log_tails = np.hsplit(shape.astype(xi.dtype), 2)
    tails = np.exp(log_tails)
    cosh_skew = np.cosh(skew)
    root = np.sqrt(1 + xi * xi)
    stretched = tails * np.arcsinh(xi)
    sinh = np.sinh(stretched + skew)
    cosh = np.sqrt(1 + sinh * sinh)
    z = (np.sinh(skew) - sinh) / (tails * cosh_skew)
    slope = cosh / (cosh_skew * root)

    def backward(gradient: Array) -> tuple[Array, Array]:
        """Find the gradients along ξ and the shape, adding those of the log Jacobian."""
        # A acts through z and through the Jacobian. s and t also act directly.
        angle_gradient = sinh / cosh - gradient * cosh / (tails * cosh_skew)
        xi_gradient = (angle_gradient * tails - xi / root) / root
        via_divisor = gradient * z
        skew_gradient = angle_gradient + gradient / tails - (via_divisor + 1) * np.tanh(skew)
        log_tails_gradient = angle_gradient * stretched - via_divisor
        shape_gradient = [skew_gradient.sum(axis=1), log_tails_gradient.sum(axis=1)]
        return xi_gradient, np.column_stack(shape_gradient)

    return z, np.log(slope).sum(axis=1), backward
