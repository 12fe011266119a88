"""One margin of a tensor product: splines that are orthonormal, and whose penalty is diagonal.

The products of two margins' functions are then orthonormal too, and each margin's penalty is
diagonal in them. It is each function's ∫f″² to the power 1.5, which grows as a penalty on third
derivatives would, but leaves only straight lines free. Rows say less of each wiggle of a surface
than of a curve, so it pays to shrink the roughest harder.
"""

from dataclasses import dataclass

import numpy as np

from bayes_splines.bases.basis import Basis
from bayes_splines.bases.bsplines import BSplines
from bayes_splines.bases.mixed import mixed_model_form
from bayes_splines.support.arrays import Array


@dataclass(frozen=True, eq=False)
class Margin:
    """A constant, then a line unless it is cyclic, and then ever rougher functions.

    Attributes
    ----------
    coefficients
        The B-spline coefficients of each function.
    roughness
        The penalty on each. Those that are not zero have reciprocals that sum to one.
    """

    splines: BSplines
    coefficients: Array
    roughness: Array

    @classmethod
    def of(cls, basis: Basis) -> "Margin":
        free, rough = mixed_model_form(basis)
        values = basis.splines.evaluate(
            basis.splines.within((np.arange(4) + 0.5) / 4).ravel(), rough
        )
        _, sizes, axes = np.linalg.svd(values / np.sqrt(len(values)), full_matrices=False)
        coefficients = np.column_stack([np.ones(len(free)), free, rough @ axes.T / sizes])
        roughness = np.append(np.zeros(basis.unpenalized), (sizes**3).sum() / sizes**3)
        return cls(basis.splines, coefficients, roughness)

    @property
    def size(self) -> int:
        return len(self.roughness)

    def columns(self, x: Array, deriv: int = 0) -> Array:
        return self.splines.evaluate(x, self.coefficients, deriv)
