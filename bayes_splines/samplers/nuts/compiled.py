"""A PyMC model's density and gradient, compiled once for all models of the same form.

The data are arguments and every length is left open, so the machine code serves any rows, any k
and any seed, and PyTensor's disk cache carries it to later processes. nutpie's own PyMC front end
compiles a wrapper again in each process, which takes several times longer than our sampling.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numba
import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from nutpie.compiled_pyfunc import from_pyfunc

from bayes_splines.pymc.model import Built
from bayes_splines.support.arrays import Array
from bayes_splines.support.progress import announce

# With this many numbers in the data, running chains side by side repays a second of compiling.
PARALLEL_FROM = 50_000


@dataclass(frozen=True, eq=False)
class _Functions:
    """Functions of the unconstrained variables and then the data."""

    density: Callable[..., Any]
    report: Callable[..., Any]

    @cached_property
    def unlocked_density(self) -> Callable[..., Any]:
        """`density`, releasing Python's interpreter lock."""
        density = self.density
        return numba.njit(nogil=True)(lambda *arguments: density(*arguments))


_compiled: dict[str, _Functions] = {}


def for_nutpie(built: Built, reported: list[str]) -> tuple[Any, bool]:
    """The model as nutpie takes it, and whether its chains can run side by side."""
    model = built.model
    key = repr(built.form)
    if key not in _compiled:
        announce("Compiling the model")
        _compiled[key] = _compile(built, reported)
    functions = _compiled[key]

    data = [variable.get_value(borrow=True) for variable in built.inputs]
    parallel = sum(each.size for each in data) >= PARALLEL_FROM
    density = functions.unlocked_density if parallel else functions.density
    names = [variable.name for variable in model.value_vars]
    sizes = [built.start[name].size for name in names]
    pieces = [slice(*ends) for ends in pairwise(np.cumsum([0, *sizes]).tolist())]
    centre = np.concatenate([built.start[name].ravel() for name in names])
    reach = np.repeat(
        [0.5 if name.endswith(("_log__", "_logodds__")) else 1.0 for name in names], sizes
    )

    def split(point: Array) -> list[Array]:
        return [
            point[piece].reshape(built.start[name].shape)
            for name, piece in zip(names, pieces, strict=True)
        ]

    def log_density(point: Array) -> tuple[float, Array]:
        value, gradient = density(*split(point), *data)
        return float(value), gradient

    def report(point: Array) -> dict[str, Array]:
        values = functions.report(*split(point), *data)
        return {
            name: np.array(value, order="C") for name, value in zip(reported, values, strict=True)
        }

    def start(seed: int) -> Array:
        # Scattered about the mode, so that R-hat can tell chains that have not met.
        return centre + reach * np.random.default_rng(seed).uniform(-1, 1, len(centre))

    log_density(centre)
    sampler = from_pyfunc(
        len(centre),
        lambda: log_density,
        lambda *seeds: report,
        [np.dtype(float)] * len(reported),
        [value.shape for value in report(centre).values()],
        reported,
        make_initial_point_fn=start,
    )
    return sampler, parallel


def _compile(built: Built, reported: list[str]) -> _Functions:
    model = built.model
    density = pytensor.graph.rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    gradient = pt.concatenate([each.ravel() for each in pt.grad(density, model.value_vars)])
    arguments = {variable: variable.type() for variable in built.inputs}

    def machine_code(outputs: list[Any]) -> Callable[..., Any]:
        inputs = [*model.value_vars, *arguments.values()]
        with model:
            function = pm.pytensorf.compile(
                inputs, outputs, givens=arguments, mode="NUMBA", on_unused_input="ignore"
            )
        return function.vm.jit_fn

    values = model.replace_rvs_by_values([model[name] for name in reported])
    return _Functions(machine_code([density, gradient]), machine_code(values))
