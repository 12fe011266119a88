"""A Bayesian model apart from its rows, and the problem that it poses on some of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import scipy

from bayes_splines.errors import InputError
from bayes_splines.families import for_data
from bayes_splines.families.categorical import Categorical
from bayes_splines.families.family import Family, Parameter
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.latent.groups import Grouped, Statistics, pooled
from bayes_splines.latent.problem import Predictor, Problem
from bayes_splines.latent.reduction import Reduced
from bayes_splines.model import copies, levels
from bayes_splines.model.predictors import predictor_priors
from bayes_splines.model.serial import serial_errors, series_of
from bayes_splines.model.statistics import reduce_checked, rounding_rss
from bayes_splines.model.time_cells import TimeCells, with_time_defaults
from bayes_splines.model.training import Training
from bayes_splines.priors import Priors
from bayes_splines.priors.penalties import Penalty
from bayes_splines.support import limits
from bayes_splines.support.arrays import Array, row_chunks
from bayes_splines.support.indexed import Members
from bayes_splines.support.threads import in_parallel
from bayes_splines.terms.autocorrelation import TimeIndex
from bayes_splines.terms.design import Design
from bayes_splines.terms.formula import parse, parse_terms

# From this many rows on, a model that allows it reads them in chunks and holds no design matrix.
STREAM_FROM = 20_000


@dataclass(frozen=True, eq=False)
class Regression:
    """A family, a design for each of its parameters, and the priors.

    `formulas` holds the right-hand sides that the user wrote for parameters beside the mean, and
    `choices` a sentence on each thing that the fit decided by itself. With `copies`, equal rows
    count once. `noise_weighed` says that the search was free to add ar() or shared noise.
    A hazard model has `cells` of time, within which its hazard is constant.
    """

    family: Family
    designs: dict[str, Design]
    formulas: Mapping[str, str]
    priors: Priors
    typical_weight: float
    choices: tuple[str, ...] = ()
    copies: bool = False
    noise_weighed: bool = False
    cells: TimeCells | None = None

    @classmethod
    def of(
        cls, training: Training, family: Family, formulas: Mapping[str, str], priors: Priors
    ) -> "Regression":
        """Bind the terms of each parameter's formula to the data, at their first basis sizes."""
        family = for_data(family, training.schema)
        calls = parse(training.formula).terms
        response = training.schema.response
        if family.time_to_event:
            calls = with_time_defaults(calls, response, training.table)
        designs = {"mu": training.design(calls)}
        if isinstance(family, Categorical):
            levels.check_design(family, designs["mu"])
            designs = {parameter.name: designs["mu"] for parameter in family.parameters}
            return cls(family, designs, formulas, priors, training.typical_weight)
        for parameter in family.parameters[1:]:
            name = parameter.name
            design = training.design(parse_terms(formulas[name]) if name in formulas else ())
            if design.time_index:
                raise InputError(f"{name}= cannot hold ar(). Put it in the formula.")
            if design.offsets:
                raise InputError(f"{name}= cannot hold offset(). Give that column as a term.")
            if design.extra_parameters:
                raise InputError(f"{name}= cannot hold breaks(). Use s() or piecewise() there.")
            designs[name] = design
        widths = [len(design.ungrouped_penalty.penalized) for design in designs.values()]
        other_intercepts = len(designs) - 1
        limits.check_coefficients(sum(widths) - other_intercepts)
        cells = None
        if family.time_to_event:
            cells = TimeCells.of(training.axis(response), designs["mu"], training.table)
        return cls(family, designs, formulas, priors, training.typical_weight, cells=cells)

    @property
    def design(self) -> Design:
        """The design of the mean."""
        return self.designs["mu"]

    @property
    def modelled(self) -> list[tuple[Parameter, Design]]:
        """The mean, and the other parameters that have terms of their own, with their designs."""
        if self.family.nominal:
            return [(self.family.parameters[0], self.design)]
        pairs = zip(self.family.parameters, self.designs.values(), strict=True)
        return [
            (parameter, design)
            for parameter, design in pairs
            if design.terms or parameter.name == "mu"
        ]

    @property
    def predictors(self) -> list[tuple[Parameter, Design]]:
        """The linear predictors to show: those that are `modelled`, or one for each level."""
        if not isinstance(self.family, Categorical):
            return self.modelled
        pairs = zip(self.family.parameters, self.family.levels, strict=True)
        return [(replace(each, title=level), self.designs[each.name]) for each, level in pairs]

    @property
    def contrast_count(self) -> int:
        """How many sets of coefficients the formula has. Only a categorical one has several."""
        return len(self.designs) - 1 if self.family.nominal else 1

    @property
    def labels(self) -> list[str]:
        """The name of each λ, those of the mean first."""
        return [
            p.qualified(label) for p, design in self.modelled for label in design.penalty.labels
        ]

    @property
    def pairs(self) -> list[int]:
        """The position in `labels` of the first λ of each correlated level and slope."""
        return list(Penalty.joined([design.penalty for _, design in self.modelled]).pairs)

    @property
    def reducible(self) -> bool:
        """Whether sufficient statistics can stand in for the rows."""
        return self._plain_gaussian and not self.design.time_index

    @property
    def _plain_gaussian(self) -> bool:
        """Whether the model is Gaussian with one σ, and has no breaks()."""
        return (
            self.family.conjugate and len(self.modelled) == 1 and not self.design.extra_parameters
        )

    def whole_penalty(self, name: str) -> Penalty:
        """The penalty on all of a parameter's coefficients as they are sampled, groups included."""
        return self.designs[name].penalty.repeated(self.contrast_count)

    def with_design(self, name: str, design: Design) -> "Regression":
        """Return the regression with another design for the parameter of this name.

        A categorical response's levels all have the design of the mean.
        """
        names = list(self.designs) if self.family.nominal else [name]
        return replace(self, designs=self.designs | dict.fromkeys(names, design))

    def refuse_unused(self, priors: list[str]) -> None:
        """Refuse any of these fields of `Priors` that would play no part."""
        causes = {}
        for name in ("sigma", "nu"):
            if name not in self.designs:
                causes[name] = f"the {self.family.name} family has no {name}"
        latent_series = self.design.time_index and self.family.scale and not self.family.conjugate
        if not (self.design.penalty or latent_series):
            causes |= dict.fromkeys(["ratio", "tau"], "it has no penalized term")
        elif self.priors.tau:
            causes["ratio"] = "the prior on tau takes its place"
        elif self.family.tau_unit:
            causes["ratio"] = "sigma may be zero beside se=, so the prior is on tau itself"
        if len(self.labels) == len(self.design.penalty):
            causes["noise_tau"] = "it has no penalized term outside the formula for the mean"
        if self.design.extra_parameters:
            causes["coefficients"] = "it has breaks()"
        if self.family.nominal:
            causes["coefficients"] = "each level has its own"
        for name in priors:
            if name in causes:
                raise InputError(
                    f"The model has no use for a prior on {name}: {causes[name]}. Leave it out."
                )

    @property
    def streamable(self) -> bool:
        """Whether a few passes over the rows will do, so that they need not be held."""
        if self.reducible:
            return True
        design = self.design
        only_a_mean = len(self.family.parameters) == 1 and self.cells is None
        return only_a_mean and design.linear and not design.groups and not design.time_index

    def problem(self, rows: Rows | Statistics) -> Problem:
        """The problem on some rows, through their sufficient statistics if that can be."""
        if isinstance(rows, Reduced | Grouped):
            return self._reduced(rows)
        if isinstance(rows, Table):
            rows = self.counted(rows)
            if self._plain_gaussian and self.design.time_index:
                return self._serial(rows, self.design.time_index)
        if self.reducible:
            return self._reduced(reduce_checked(rows, self.design))
        if not isinstance(rows, Table) or (self.streamable and len(rows) >= STREAM_FROM):
            return self._streamed(rows)
        return self.row_by_row(rows)

    @property
    def may_count_copies_once(self) -> bool:
        """Whether duplicated rows would pass for proof that there is no noise. Counts may agree."""
        may_tie = self.family.time_to_event or self.family.has_mass(np.zeros(1)).any()
        return bool(self.design.penalty) and not may_tie

    def draw_size(self, rows: int) -> int:
        """At most how many coefficients and latent states one draw holds, for so many rows."""
        states = rows if self.design.time_index and not self.family.conjugate else 0
        return states + sum(design.width for design in self.designs.values())

    def counting_copies_once(self, training: Training) -> tuple["Regression", Training]:
        """Leave out duplicated rows, and return a regression that records it and the rows left."""
        if not self.may_count_copies_once:
            return self, training
        counted = copies.left_out(training)
        if counted is training:
            return self, training
        remark = copies.remark(training.count, counted.count)
        return replace(self, copies=True, choices=(remark,)), counted

    def counted(self, table: Table) -> Table:
        """The rows that enter the likelihood."""
        return copies.distinct(table) if self.copies else table

    def row_by_row(self, table: Table) -> Problem:
        """Return the problem with a likelihood term for each row, which suits every family."""
        if isinstance(self.family, Categorical):
            return levels.contrasts_problem(self.family, self.design, self.priors, table)
        width = sum(len(design.ungrouped_penalty.penalized) for design in self.designs.values())
        limits.check_matrix_cells(len(table), width)
        statistics = {}
        for parameter, design in self.modelled:
            statistics[parameter.name] = pooled(reduce_checked(table, design))

        level = self._level(*self._totals(table))
        predictors = {}
        for name in self.designs:
            predictors[name] = self._predictor(name, statistics.get(name), level, table)
        if self.design.breaks:
            predictors["mu"] = replace(predictors["mu"], stick=self.design.breaks[0].stick(table))

        problem = Problem(self.family, table.y, 1.0, 1.0, predictors, self.typical_weight)
        floor = rounding_rss(statistics["mu"]) if self.family.scale else 0.0
        problem = replace(problem, extra_rss=floor, log_weight=statistics["mu"].log_weight)
        problem = self.at_rows(problem, table)

        time_index = self.design.time_index
        if time_index is None:
            return problem
        series, timeline = series_of(time_index, table, latent=not self.family.conjugate)
        return replace(
            problem, series=series, state_of_row=timeline.places if series.latent else None
        )

    def at_rows(self, problem: Problem, table: Table) -> Problem:
        """Return a problem with the same priors, and with the data and columns of these rows."""
        predictors = {}
        for name, predictor in problem.predictors.items():
            design = self.designs[name]
            if predictor.groups:
                matrix, members = design.compact(table)
            else:
                matrix = design.matrix(table)
                members = None
            predictors[name] = replace(predictor, matrix=matrix, members=members)
        if self.cells is not None:
            predictors["mu"] = _with_follow_up(predictors["mu"], self.cells, self.design, table)
        return replace(
            problem,
            # Where the mean is in the units of y, the offset is simply taken from y.
            y=self.design.less_offset(table).y if self.family.scale else table.y,
            predictors=predictors,
            weight=1.0 if table.weights is None else table.weights,
            size=1.0 if table.size is None else table.size,
            censoring=table.censoring,
            offset=self.design.offset(table) if self.design.offsets else 0.0,
        )

    def _totals(self, table: Table) -> tuple[float, ...]:
        """Return the sums of y, of trials or exposures, and of the offset, and the row count.

        A hazard model has events for y, and time at risk for the exposure.
        """
        if self.family.time_to_event:
            at_risk = table.y if table.entry is None else table.y - table.entry
            events = float(table.uncensored.sum())
            return events, at_risk.sum(), self.design.offset(table).sum(), len(table)
        return table.y.sum(), table.sizes.sum(), self.design.offset(table).sum(), len(table)

    def _level(self, total: float, size: float, offset: float, rows: float) -> float:
        """Return the centre of the prior on the mean's predictor, from the sums of `_totals`."""
        mean = total / size
        if mean in self.family.bounds:
            # A fold may hold no event at all, and the link of zero is infinite.
            mean = self.family.rough_mean(np.array([total]), np.array([size])).item()
        return self.family.centre(mean) - offset / rows

    def _reduced(self, statistics: Statistics) -> Problem:
        """Return a Gaussian problem whose rows are the few that hold its sufficient statistics."""
        reduced = pooled(statistics)
        if isinstance(statistics, Grouped):
            rows, members = statistics.as_rows()
            rss = 0.0
        else:
            rows = reduced.triangle[:-1]
            members = None
            rss = reduced.rss
        problem = self._gaussian(reduced, rows, members)
        return replace(
            problem, reduced=statistics, extra_rows=reduced.rows - len(rows), extra_rss=rss
        )

    def _serial(self, table: Table, time_index: TimeIndex) -> Problem:
        """Return a Gaussian problem whose errors are an AR(1) series."""
        reduced = pooled(reduce_checked(table, self.design))
        errors = serial_errors(time_index, self.design, table)
        rows = errors.rows.values
        members = None
        groups = self.design.groups
        if groups and errors.rows.codes is not None:
            # The first columns hold each row's values in its own group.
            members = Members(errors.rows.codes, rows[:, : groups.size])
            rows = rows[:, groups.size :]
        return replace(
            self._gaussian(reduced, rows, members),
            series=errors.series,
            extra_rows=len(table) - len(rows),
            extra_rss=rounding_rss(reduced),
        )

    def _gaussian(self, reduced: Reduced, rows: Array, members: Members | None) -> Problem:
        """Return a problem with one σ on weighted rows [C y], with priors scaled by `reduced`."""
        mean = replace(self._predictor("mu", reduced, 0.0), matrix=rows[:, :-1], members=members)
        sigma = replace(self._predictor("sigma", None, 0.0), matrix=np.ones((len(rows), 1)))
        predictors = {"mu": mean, "sigma": sigma}
        problem = Problem(self.family, rows[:, -1], 1.0, 1.0, predictors, self.typical_weight)
        return replace(problem, log_weight=reduced.log_weight)

    def _streamed(self, rows: Rows) -> Problem:
        """Return a problem that holds no rows, and reads them in chunks for each sum over them."""
        level = self._level(*np.sum(rows.map(self._totals), axis=0))
        mean = self._predictor("mu", pooled(reduce_checked(rows, self.design)), level)
        empty = Problem(self.family, np.empty(0), 1.0, 1.0, {"mu": mean})

        def parts[T](summarize: Callable[[Problem], T]) -> list[T]:
            """Apply `summarize` to the problem on each chunk of each partition."""

            def of_table(table: Table) -> list[T]:
                def of_chunk(chunk: slice) -> T:
                    return summarize(self.at_rows(empty, table.take(chunk)))

                chunks = row_chunks(len(table), self.design.width)
                return list(in_parallel(of_chunk, chunks, "Reading rows"))

            return [summary for summaries in rows.map(of_table) for summary in summaries]

        return replace(empty, extra_rows=len(rows), parts=parts)

    def _predictor(
        self, name: str, reduced: Reduced | None, level: float, table: Table | None = None
    ) -> Predictor:
        """Return the priors of the parameter of this name, as a predictor that has no rows yet."""
        design = self.designs[name]
        return predictor_priors(
            self.family,
            name,
            design,
            self.priors,
            reduced,
            level,
            table,
            serial=bool(self.design.time_index),
        )


def _with_follow_up(mean: Predictor, cells: TimeCells, design: Design, table: Table) -> Predictor:
    """A hazard model's predictor, with its time terms' columns moved from the rows to the nodes."""
    follow_up = cells.follow_up(design, table)
    constant_in_time = np.ones(mean.matrix.shape[1])
    constant_in_time[follow_up.columns] = 0
    matrix = mean.matrix * constant_in_time
    if scipy.sparse.issparse(matrix):
        matrix = matrix.tocsr()
    return replace(mean, matrix=matrix, follow_up=follow_up)
