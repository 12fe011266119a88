"""The engine that compiles nothing. It takes the cheapest route whose draws pass its checks."""

from bayes_splines.engines.draws import Draws, Settings
from bayes_splines.engines.gaussian import collapsed
from bayes_splines.engines.hmc import surrogate
from bayes_splines.engines.hmc.density import Density
from bayes_splines.engines.hmc.sampling import Run
from bayes_splines.engines.pilot import run_pilot
from bayes_splines.engines.problem import Problem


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
