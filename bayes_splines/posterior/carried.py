"""What a model with ar() adds to its parameters at some rows, given the training rows near them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy

from bayes_splines.families.family import Parameters
from bayes_splines.inputs.table import Table
from bayes_splines.inputs.timeline import Timeline
from bayes_splines.model.serial import carried_to, in_steps
from bayes_splines.priors import series as ar
from bayes_splines.support.arrays import Array
from bayes_splines.terms.term import Clock


@dataclass(frozen=True, eq=False)
class Noise:
    """The series in each draw of a `posterior`. Arrays have the shape (rows, draws)."""

    posterior: Any
    clock: Clock

    @property
    def timeline(self) -> Timeline:
        return Timeline.of(self.posterior.training.table, self.clock.t, self.clock.by)

    @property
    def latent(self) -> bool:
        return "ar_coef" in self.posterior.draws

    def added_to(self, at: Parameters, table: Table, scores: Array | None) -> Parameters:
        """The parameters, with what is known of the noise. The normal `scores` fill in a state."""
        if self.latent and table.given == "own":
            own = self.posterior.draws["ar_coef"][:, self.timeline.around(table)[1].place].T
            return at.moved("mu", at.linear["mu"] + own)
        mean, share = self.expected(table)
        if self.latent:
            fresh = 0 if scores is None else np.sqrt(share) * scores
            return at.moved("mu", at.linear["mu"] + self._sd(at) * (mean + fresh))
        at = at.moved("mu", at.linear["mu"] + self._sd(at) * mean)
        return at.moved("sigma", at.linear["sigma"] + np.log(share) / 2)

    def expected(self, table: Table) -> tuple[Any, Any]:
        """The mean and variance of the noise, in units of its sd where nothing is known."""
        if table.given == "nothing":
            return 0.0, 1.0
        if table.given == "last":
            before, later, _ = self.timeline.around(table)
            if not (np.isfinite(before.gap) & np.isinf(later.gap)).any():
                return 0.0, 1.0  # No row comes after the end of its series.
        places, weights, share = carried_to(
            table, self.clock, self.posterior.training.table, self._logit, self.latent
        )
        pairs = zip(places, weights, strict=True)
        return sum(weight * self._at(place) for place, weight in pairs if weight.any()), share

    def simulated(self, at: Parameters, table: Table, rng: np.random.Generator) -> Array:
        """New observations, as correlated among themselves as the model says."""
        mean, share = self.expected(table)
        timeline = Timeline.of(table, self.clock.t, self.clock.by)
        share = np.broadcast_to(share, at.linear["mu"].shape)[timeline.rows]
        known = np.isinf(self.timeline.around(table)[1].gap)[timeline.rows]
        # A forecast sets out from the last training row, and not from the new row before it.
        gaps = np.where(np.diff(known, prepend=True), np.inf, timeline.gaps)
        paths = rng.standard_normal(share.shape)
        for moment, gap in enumerate(in_steps(self.clock, gaps)):
            phi, left = ar.carried(self._logit, gap)
            left = share[moment] if gap == ar.NEVER else left
            paths[moment] = phi * paths[moment - 1] + np.sqrt(left) * paths[moment]
        at = at.moved("mu", at.linear["mu"] + self._sd(at) * (mean + paths[timeline.places]))
        return at.family.draw(at, rng) if self.latent else at.linear["mu"]

    @property
    def _logit(self) -> Array:
        return scipy.special.logit(self.posterior.draws["rho"])

    def _sd(self, at: Parameters) -> Array:
        return self.posterior.draws["ar_tau"] if self.latent else at.family.sd(at)

    def _at(self, places: Array) -> Array:
        """The standardized noise at some of the training moments."""
        if self.latent:
            return self.posterior.draws["ar_coef"][:, places].T / self.posterior.draws["ar_tau"]
        rows = self.posterior.training.table.take(self.timeline.rows[places])
        at = self.posterior.without_noise(rows)
        return (rows.y[:, None] - at["mu"]) / at.family.sd(at)
