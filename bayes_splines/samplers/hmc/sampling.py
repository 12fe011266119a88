"""A run of many short chains: start, warm up, keep draws, check them, and go on if need be."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayes_splines.latent.changepoints import proposal_pool
from bayes_splines.latent.laplace import with_every_parameter
from bayes_splines.latent.problem import Problem
from bayes_splines.samplers.diagnostics import LARGEST_RHAT, SUPERCHAINS, Health
from bayes_splines.samplers.draws import Draws, Settings, watched
from bayes_splines.samplers.hmc.chains import QUARTER_TURN, Chains, Place
from bayes_splines.samplers.hmc.density import Density
from bayes_splines.samplers.hmc.likelihood import Likelihood, LogLikelihood, of_contrasts
from bayes_splines.samplers.hmc.named import Named
from bayes_splines.samplers.hmc.preconditioner import Preconditioner, WarmUpDraws
from bayes_splines.samplers.variables import reported
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.progress import tracked
from bayes_splines.support.threads import in_parallel

# The size of a run. A chain's work at each step is counted in cells: one for each row, and a few
# for each coordinate, which passes through more arrays.
_CELLS_PER_COORDINATE = 3
# Many chains share NumPy's overhead and each reading of the design, and few take less memory. Each
# pair is a bound on the cells, and the number of chains below it.
_CHAINS_BY_CELLS = (1000, 128), (100_000, 64), (200_000, 32)
_FEWEST_CHAINS = 16
# From so many cells in all the chains, a second core repays the handing over.
_SHARED_FROM = 200_000
# Shorter chains would leave the diagnostics too little to work on.
_FEWEST_DRAWS = 12
# Threads meet, and the progress bar moves, after a few usual chunks of work and a few draws at
# least. Meeting more often would leave them waiting on each other.
_CHUNKS_PER_UPDATE = 4
_DRAWS_PER_UPDATE = 4

# In log density. Rounding errors are as good as random, so ones of this size move no expectation.
ROUNDING = 0.05
# With no more rows than this the time goes on overhead, which float32 would not shorten.
_FEW_ROWS = 100

# Tuning the step. The first is a third of a quarter turn, which suits a fair Laplace approximation.
_FIRST_STEP = 0.5
# The share of transitions that may be rejected, by which the step is tuned. Chains mix slowly where
# they stick, and shorter steps let them through, so a run that must go on aims lower.
_REJECTIONS = 0.14
_CAUTIOUS_REJECTIONS = 0.6 * _REJECTIONS
# A path with less chance than this marks a narrow place, in which chains would stick. So it counts
# as this many further rejections.
_BAD_MISS = 0.02
_BAD_MISS_WEIGHT = 2
# One transition is a noisy guide, so the rate that it shows, and the ratio of the target to that,
# are bounded.
_LEAST_REJECTIONS = 0.01
_RATIO_RANGE = 0.1, 3
# A path's length can cap the steps taken. The tuned step stays within this factor of those.
_STEP_HEADROOM = 1.15
# A chain with less chance than this of leaving its start is stuck.
_STUCK = 1e-3

# The warm-up. Each stage learns from so many draws: enough for skewnesses and correlations. The
# stage before a run is lengthened takes more, since the earlier ones did not suffice.
_STAGE_DRAWS = 320
_LONG_STAGE_DRAWS = 3 * _STAGE_DRAWS
# Transitions that let the chains and the step settle: at the start, and at least after each stage.
_FIRST_SETTLING = 6
_LEAST_SETTLING = 2
# The warm-up goes on, for so many more stages at most, while chains spread over this many sds.
_MOST_EXTRA_STAGES = 4
_SURPRISING_SPREAD = 1.8

# A run that falls short is lengthened by what its ESS asks for, with a margin for the noise in
# that. The factor is large enough to be worth a round, and small enough not to trust a tiny ESS.
_ESS_MARGIN = 1.3
_LENGTHENING_RANGE = 1.5, 3
# Along a direction that is wider than the preconditioner knows, one long path goes as far as many
# short ones, which wander. So between the draws that thinning keeps, a chain holds its course for
# up to so many transitions on average.
_LONGEST_REACH = 3
# A run is not lengthened once each draw that it keeps costs so many steps, which is about what
# NUTS, the only route left, would spend on a draw of so hard a posterior.
_MOST_WORK = 250

# A broken stick's positions get so many Metropolis steps before each transition. Two in three are
# of full size, to cross between modes, and the others are shorter, to move within one.
_JUMPS = 3
_JUMP_SCALES = 1.0, 1.0, 0.3

_STATISTICS = "diverging", "energy", "step_size", "n_steps", "acceptance_rate"


def sample(problem: Problem, settings: Settings) -> Draws:
    """Draw from a problem's posterior by split Hamiltonian Monte Carlo.

    Laplace's approximation supplies the chains' coordinates and their starting points.
    """
    problem = problem.in_memory()
    density = Density(problem, with_every_parameter(problem))
    if problem.levels is not None:
        return Run(density, problem.levels, settings, partial(of_contrasts, problem)).checked()
    return Run(density, problem, settings).checked()


class Run:
    """Many short chains on one posterior, with their tuning and the draws that they have kept.

    Attributes
    ----------
    count, length
        The number of chains, and of the draws that each keeps.
    batches
        The chains, in one batch for each thread.
    kept
        The stored values and statistics by name, each (chain, draw, ...).
    step, rejections
        The step size, and the rate of rejections for which it is tuned.
    reach
        The mean number of transitions for which a chain keeps its momentum.
    """

    def __init__(
        self,
        density: Density,
        rows: Problem,
        settings: Settings,
        wrap: Callable[[LogLikelihood], LogLikelihood] = lambda likelihood: likelihood,
    ) -> None:
        """Start many short HMC chains from Laplace's normal, and choose their floating-point type.

        The likelihood is that of the `rows`. `wrap` may change it, as by adding an approximation
        for data that are not among them. A superchain is a set of chains with one starting point.
        """
        self.density = density
        self.settings = settings
        self.rng = np.random.default_rng(settings.seed)
        # A chain's work at each step, in array cells. A large total is split between two threads.
        cells = len(rows.y) + _CELLS_PER_COORDINATE * density.size
        self.count = _chain_count(cells)
        batch_count = 2 if cells * self.count >= _SHARED_FROM else 1
        self.length = max(math.ceil(settings.chains * settings.draws / self.count), _FEWEST_DRAWS)
        self.kept: Named = {}
        self.step = _FIRST_STEP
        self.rejections = _REJECTIONS
        self.reach = 1.0
        self.warming_up = True
        self.preconditioner = Preconditioner.of(
            density.mode, density.covariance, density.size, density.dense_size
        )

        # Each superchain sets out from its own point, so that R-hat can tell if they have not met.
        copies = self.count // SUPERCHAINS
        q = np.repeat(self.rng.standard_normal((SUPERCHAINS, density.size)), copies, axis=0)
        positions = None
        stick = density.stick
        if stick:
            # Likely changepoints of a piecewise linear term, for the starts and Metropolis jumps.
            self.pool = proposal_pool(stick.hinges, stick.size, len(rows.y), self.rng)
            positions = np.repeat(self.rng.choice(self.pool, SUPERCHAINS), copies, axis=0)

        batch_size = self.count // batch_count
        self.likelihood = wrap(Likelihood(rows, batch_size))
        if len(rows.y) > _FEW_ROWS:
            single = wrap(Likelihood(rows, batch_size, np.float32))
            q = self._in_single_precision_if_safe(single, q, positions)

        self.batches = []
        chains_by_batch = np.array_split(np.arange(self.count), batch_count)
        for chains, rng in zip(chains_by_batch, self.rng.spawn(batch_count), strict=True):
            batch_positions = None if positions is None else positions[chains]
            start = self._target(q[chains], batch_positions, True)
            self.batches.append(Chains(self._target, start, batch_positions, rng))

    def checked(self) -> Draws:
        """Warm up and sample, and lengthen the run until its ESS and R-hat are good enough.

        The number of draws is fixed. So to lengthen a run, the chains are tuned again, the draws so
        far are thinned, and the room is filled with new ones that each take that much more work.
        """
        self._warm_up()
        thinning = 1.0
        draws = self._fill(0, thinning)
        while self.settings.thorough:
            factor = _shortfall(draws)
            if not factor or thinning * self.kept["n_steps"].mean() > _MOST_WORK:
                break
            # Aim for a lower rate of rejections, so that shorter steps get through narrow places.
            self.rejections = _CAUTIOUS_REJECTIONS
            self._learn(_LONG_STAGE_DRAWS)
            survivors = self._thin(factor)
            thinning *= factor
            self.reach = min(thinning, _LONGEST_REACH)
            draws = self._fill(survivors, thinning)
        return draws

    def continued(self) -> Draws:
        """Sample as many draws again from where the tuned chains stand, for a caller short of ESS.

        The earlier draws are left as they are, in the arrays that were returned.
        """
        self.kept = {}
        return self._fill(0, 1.0)

    def _target(self, q: Array, positions: Array | None, with_value: bool) -> Place:
        """Evaluate the log posterior's gradient at the chains' positions q, (chain, coordinate).

            q → state → coefficients        log density = log likelihood + log prior + log Jacobian

        This is HMC's target: q is nearly standard normal, and the state is q after the
        preconditioner. `positions` are the changepoints of any piecewise linear term. The log
        density and the values to keep are computed only `with_value`. The warm-up keeps states and
        their gradients, and sampling keeps draws.
        """
        with np.errstate(all="ignore"):
            state, log_jacobian, backward_preconditioner = self.preconditioner.forward(q)
            trace = self.density.forward(state, positions, with_value)
            log_likelihood, gradients = self.likelihood(trace.values, with_value, True)
            state_gradient = trace.backward(gradients)
            kept = {}
            if with_value and self.warming_up:
                kept = {"state": state.copy(), "gradient": state_gradient.copy()}
            elif with_value:
                kept = self.density.kept(trace)
            log_density = log_likelihood + trace.log_prior + log_jacobian
            return Place(q, log_density, backward_preconditioner(state_gradient), kept)

    def _in_single_precision_if_safe(
        self, single: LogLikelihood, q: Array, positions: Array | None
    ) -> Array:
        """Switch to float32, which is faster, wherever that hardly changes the log density.

        The `single` precision likelihood is tried first, and then the groups and latent states too.
        Returns the starting points q, in the floating-point type that the chains are to have.
        """
        copies = self.count // SUPERCHAINS
        starts = q[::copies].astype(np.float32)
        positions = None if positions is None else positions[::copies]
        exact = self._target(starts.astype(float), positions, True).log_density
        double = self.likelihood
        self.likelihood = single

        def is_accurate(points: Array) -> bool:
            """Test the log density at the starting `points` against its value in float64.

            Only the spread of the errors counts, since a constant cancels in a Metropolis ratio.
            """
            errors = self._target(points, positions, True).log_density - exact
            return bool(np.std(errors) < ROUNDING)

        if not is_accurate(starts.astype(float)):
            self.likelihood = double
        elif self.density.size > self.density.dense_size:
            self.density.cast(np.float32)
            if is_accurate(starts):
                return q.astype(np.float32)
            self.density.cast(np.float64)
        return q

    # Warming up.

    def _warm_up(self) -> None:
        """Tune the step size, and learn the preconditioner in stages until the chains fit it.

        Chains that needed short steps may not yet have shown the posterior's tails, so they get a
        second stage. So do chains that are still spreading out, as where a level has only zeros.
        """
        self._settle(_FIRST_SETTLING, rescuing=True)
        spread = self._learn(_STAGE_DRAWS)
        required_stages = 1 if self.step < QUARTER_TURN / 2 else 0
        for stage in range(_MOST_EXTRA_STAGES):
            if stage >= required_stages and spread < _SURPRISING_SPREAD:
                break
            spread = self._learn(_STAGE_DRAWS)

    def _settle(
        self, transitions: int, rescuing: bool = False, draws: WarmUpDraws | None = None
    ) -> None:
        """Make some warm-up transitions of every chain, and tune the step size after each.

        If `rescuing`, stuck chains are moved to where others are. If `draws` is given, the chains'
        states and gradients are added to it, for learning the preconditioner. Unlike in sampling,
        paths that diverge are not retried with smaller steps (`_advance` is given False).
        """
        for number in range(transitions):
            by_batch = list(in_parallel(lambda batch: self._advance(batch, False), self.batches))
            self._tune_step(by_batch, number)
            for batch, stats in zip(self.batches, by_batch, strict=True):
                if rescuing:
                    _rescue(batch, stats["acceptance_rate"])
                if draws is not None:
                    draws.add(batch.place.kept["state"], batch.place.kept["gradient"])

    def _tune_step(self, by_batch: list[Named], number: int) -> None:
        """Move the step size towards the target rejection rate, from one transition's statistics.

        Rejections grow about as the step squared, so the full correction is √(target/observed).
        It is damped as the transition's `number` rises, so that the step settles. The step is at
        most π/2, the time in which a path on a standard normal reaches an independent point.
        """
        acceptance = np.concatenate([stats["acceptance_rate"] for stats in by_batch])
        # A path with almost no chance marks a place where chains would stick, so it counts extra.
        bad_misses = (acceptance < _BAD_MISS).mean()
        rejections = 1 - acceptance.mean() + _BAD_MISS_WEIGHT * bad_misses
        ratio = np.clip(self.rejections / max(rejections, _LEAST_REJECTIONS), *_RATIO_RANGE)
        exponent = 0.5 / (1 + number / 2)
        # A path's length can cap the steps taken, and the tuned step must not run far beyond them.
        taken = np.median([stats["step_size"] for stats in by_batch])
        current = min(self.step, _STEP_HEADROOM * taken)
        self.step = min(current * ratio**exponent, QUARTER_TURN)

    def _learn(self, draw_count: int) -> float:
        """Learn a new preconditioner from about so many further draws, and settle under it.

        The preconditioner maps HMC's coordinates to the model's, so that the posterior is nearly
        standard normal. Settling tunes the step size again. Returns the chains' widest root mean
        square along a leading coordinate (a hyperparameter or ordinary coefficient), in the sds
        that the old preconditioner expected. Much more than 1 means that it was too narrow.
        """
        self._set_warming_up(True)
        draws = WarmUpDraws(self.preconditioner)
        self._settle(math.ceil(draw_count / self.count), draws=draws)
        leading = len(self.preconditioner.root)
        leading_q = np.vstack([batch.place.q[:, :leading] for batch in self.batches])
        spread = float(np.sqrt((leading_q**2).mean(axis=0).max(initial=0)))

        self.preconditioner = self.preconditioner.learnt(draws)
        for batch in self.batches:
            q = self.preconditioner.whitened(batch.place.kept["state"])
            batch.place = self._target(q, batch.positions, True)
        half_a_stage = _STAGE_DRAWS // 2 // self.count
        self._settle(max(_LEAST_SETTLING, half_a_stage))
        return spread

    def _set_warming_up(self, warming_up: bool) -> None:
        """Switch between warm-up, which stores gradients, and sampling, which stores draws.

        Each chain's current point is evaluated again, since a chain that rejects its next move
        keeps its values.
        """
        if warming_up != self.warming_up:
            self.warming_up = warming_up
            for batch in self.batches:
                batch.place = self._target(batch.place.q, batch.positions, True)

    # Sampling.

    def _fill(self, first: int, thinning: float) -> Draws:
        """Sample every chain's draws from number `first` on, and return all the run's draws.

        `thinning` is the mean number of transitions for each draw kept, and need not be whole.
        """
        self._set_warming_up(False)
        batch_size = self.count // len(self.batches)

        def fill_batch(task: tuple[int, range]) -> None:
            """Sample and store draws in one thread. A `task` is a batch and draw numbers."""
            index, numbers = task
            chains = slice(index * batch_size, (index + 1) * batch_size)
            for number in numbers:
                transitions = int((number + 1) * thinning) - int(number * thinning)
                for name, values in self._next_draw(self.batches[index], transitions).items():
                    self._store(name, values)[chains, number] = values

        # Draws are made in chunks, between which the threads meet and the progress bar moves.
        # The more coordinates there are in all the chains, the fewer draws a chunk has.
        cells = self.count * self.density.size
        chunks = row_chunks(self.length - first, cells // _CHUNKS_PER_UPDATE, _DRAWS_PER_UPDATE)
        for chunk in tracked(chunks, "Sampling"):
            numbers = range(first + chunk.start, first + chunk.stop)
            tasks = [(index, numbers) for index in range(len(self.batches))]
            list(in_parallel(fill_batch, tasks))
        return self._draws()

    def _next_draw(self, batch: Chains, transitions: int) -> Named:
        """Advance a batch of chains by some transitions, and return the values and statistics then.

        A divergence in any of the transitions is reported, though thinning drops its draw.
        """
        history = [self._advance(batch, True) for _ in range(transitions)]
        draw = batch.place.kept | history[-1]
        draw["diverging"] = np.any([stats["diverging"] for stats in history], axis=0)
        if batch.positions is not None:
            draw["positions"] = batch.positions
        return draw

    def _store(self, name: str, like: Array) -> Array:
        """Get the array (chain, draw, ...) that stores one variable, creating it at the first draw.

        `like` is one draw of it, (chain, ...). Values in float32 are stored in float64.
        """
        if name not in self.kept:
            dtype = float if like.dtype == np.float32 else like.dtype
            # Two threads may get here at once, and `setdefault` makes them share one array.
            self.kept.setdefault(name, np.empty((self.count, self.length, *like.shape[1:]), dtype))
        return self.kept[name]

    def _thin(self, factor: float) -> int:
        """Keep one in every `factor` of the stored draws, and move those to each chain's front.

        This makes room to lengthen a run that mixed slowly, without storing more draws. Returns how
        many draws each chain has left.
        """
        survivors = (np.arange(1, self.length // factor + 1) * factor).astype(int) - 1
        for values in self.kept.values():
            values[:, : len(survivors)] = values[:, survivors]
        return len(survivors)

    def _draws(self) -> Draws:
        """Turn the stored values into a fit's variables, diagnose them, and join the short chains.

        The result has the chains and draws that the user asked for. More may have been sampled, so
        the ESS is scaled to the share that is returned.
        """
        density = self.density
        geometries = {name: dense.geometry for name, dense in density.dense.items()}
        points = density.points_by_predictor(self.kept["points"])
        variables = reported(density.problem, density.approximation, geometries, points, self.kept)
        stats = {name: self.kept[name] for name in _STATISTICS}
        divergences = int(stats["diverging"].sum())
        health = Health.of(watched(density.problem, variables), divergences, SUPERCHAINS)
        share = self.settings.chains * self.settings.draws / (self.count * self.length)
        health = replace(health, ess=health.ess * share)
        return Draws.joined(variables, stats, health, self.settings)

    def _advance(self, batch: Chains, careful: bool) -> Named:
        """Update any changepoints of a batch of chains, and then make one Hamiltonian transition.

        Sampling is `careful`: chains keep their momentum, and paths whose energy error blows up
        are retried with smaller steps. Returns the transition's statistics.
        """
        if self.density.stick:
            self._jump(batch)
        return batch.advance(self.step, careful, self.reach if careful else 1.0)

    def _jump(self, batch: Chains) -> None:
        """Update a piecewise linear term's changepoints by Metropolis steps that can cross modes.

        HMC alone could not. A step is the difference of two draws from their approximate posterior,
        so it is symmetric. The other coordinates q are held.
        """
        assert self.density.stick and batch.positions is not None
        rng = batch.rng
        count = len(batch.positions)
        for _ in range(_JUMPS):
            one, other = rng.choice(self.pool, (2, count))
            trial = batch.positions + (one - other) * rng.choice(_JUMP_SCALES, (count, 1))
            allowed = self.density.stick.hinges.allowed(trial)
            trial = np.where(allowed[:, None], trial, batch.positions)
            proposed = self._target(batch.place.q, trial, True)
            log_ratio = proposed.log_density - batch.place.log_density
            accepted = np.flatnonzero(log_ratio > np.log(rng.uniform(size=count)))
            batch.positions[accepted] = trial[accepted]
            batch.place.put(accepted, proposed.take(accepted))


def _chain_count(cells: int) -> int:
    """Choose how many chains to run in step: fewer, the more array `cells` each one works on.

    Many chains share NumPy's overhead for each call, and few take less memory.
    """
    for bound, count in _CHAINS_BY_CELLS:
        if cells < bound:
            return count
    return _FEWEST_CHAINS


def _rescue(batch: Chains, acceptance: Array) -> None:
    """Move the chains that a poor start has left stuck to the places of others, chosen at random.

    `acceptance` is each chain's last acceptance probability. If half or more are stuck, the step is
    at fault and none is moved. This is not reversible, so it is only for the warm-up.
    """
    stuck = np.flatnonzero(acceptance < _STUCK)
    free = np.flatnonzero(acceptance >= _STUCK)
    if 0 < len(stuck) < len(free):
        donors = batch.rng.choice(free, len(stuck))
        batch.place.put(stuck, batch.place.take(donors))
        if batch.positions is not None:
            batch.positions[stuck] = batch.positions[donors]


def _shortfall(draws: Draws) -> float:
    """Find the factor by which to lengthen a run, or 0 if its ESS and R-hat are good enough."""
    assert draws.health is not None
    if draws.health.ess >= draws.wanted_ess and draws.health.rhat <= LARGEST_RHAT:
        return 0.0
    factor = _ESS_MARGIN * draws.wanted_ess / max(draws.health.ess, 1)
    return float(np.clip(factor, *_LENGTHENING_RANGE))
