"""The engine that compiles nothing. It takes the cheapest route whose draws pass its checks."""

from bayes_splines.latent.laplace import run_pilot
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers import collapsed
from bayes_splines.samplers.draws import Draws, Settings
from bayes_splines.samplers.hmc import surrogate
from bayes_splines.samplers.hmc.density import Density
from bayes_splines.samplers.hmc.sampling import Run


def sample(problem: Problem, settings: Settings) -> Draws:
    pilot = run_pilot(problem)
    if collapsed.suits(problem) and (found := collapsed.sample(problem, pilot, settings)):
        return found
    density = Density(problem, pilot)
    if not surrogate.suits(problem):
        return Run(density, problem, settings).checked()
    cheap = surrogate.sample(density, settings)
    if cheap.efficient or (problem := problem.in_memory()).parts:
        return cheap
    full = Run(density, problem, settings).checked()
    return cheap if cheap.healthier_than(full) else full
