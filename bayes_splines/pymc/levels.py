"""The likelihood of a categorical response in PyMC: a multinomial logit with no reference level."""

import pymc as pm
import pytensor.tensor as pt

from bayes_splines.families.categorical import Categorical
from bayes_splines.pymc.built import Built
from bayes_splines.pymc.likelihoods import resolved


def observe_levels(built: Built) -> None:
    """Declare y, whose levels have the chances softmax(C θ G).

    `coef` holds the columns of θ end to end, one for each contrast of the levels. C is the design
    matrix, and G takes the contrasts to the levels.
    """
    levels = built.problem.levels
    assert levels is not None
    family = levels.family
    assert isinstance(family, Categorical)
    theta = built.model["coef"].reshape((len(family.contrasts), -1)).T
    eta = built.data("C", levels.mean.matrix) @ theta @ built.numbers(family.contrasts)

    dims = None
    if built.rows is not None:
        dims = "obs"
        built.model.add_coords({dims: built.rows, "level": family.levels})
        pm.Deterministic("mu", pt.special.softmax(eta, axis=1), dims=(dims, "level"))
    name, keywords = family.in_pymc({"eta": eta})
    keywords["values"] = built.data("levels", keywords["values"])
    likelihood, keywords = resolved(name, keywords)
    likelihood("y", **keywords, observed=built.data("observed", levels.y), dims=dims)
    built.form.append(len(family.levels))
