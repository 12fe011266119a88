"""Reading and checking the data that a formula names, at the start of a fit."""

from dataclasses import replace

from bayes_splines.errors import InputError
from bayes_splines.families import for_data
from bayes_splines.families.family import Family
from bayes_splines.inputs.columns import LabelsError, Role
from bayes_splines.inputs.histories import History
from bayes_splines.inputs.labels import warn_of_twins
from bayes_splines.inputs.partitions import read_partitions
from bayes_splines.inputs.profile import profile
from bayes_splines.inputs.schema import Data, Request, Schema, is_partitioned, read_table
from bayes_splines.inputs.table import Rows, Table
from bayes_splines.inputs.transforms import Applied, source_of
from bayes_splines.model.references import with_references_first
from bayes_splines.model.time_cells import first_entry
from bayes_splines.model.training import Training
from bayes_splines.terms import TERMS, dialects
from bayes_splines.terms.calls import Call
from bayes_splines.terms.formula import columns_used, parse, taken_as_written
from bayes_splines.terms.lag import Lag
from bayes_splines.terms.writing import quote

# The simplest model has a level, a slope and a noise sd, and needs a row to spare.
MIN_ROWS = 4


def read_training(
    formula: str,
    data: Data,
    family: Family,
    *,
    others: tuple[Call, ...] = (),
    weights: str | None = None,
    se: str | None = None,
    size: str | None = None,
    censored: str | None = None,
    frequency: str | None = None,
    entry: str | None = None,
    plain: Role = "any",
) -> Training:
    """Parse a formula, and read and check the columns that it names.

    `others` holds the terms of the parameters beside the mean. `weights`, `se`, `size` (trials or
    exposure), `censored` and `frequency` name columns. A bare name in the formula has the role
    `plain`. In a hazard model, `censored` names the events and `entry` the times of entry.
    """
    parsed = parse(formula)
    response = parsed.response
    if weights is not None and se is not None:
        raise InputError(
            "Give weights or se, not both: the standard errors already weigh the rows."
        )
    weights = weights if se is None else se
    for name in (weights, size, censored, frequency):
        if not isinstance(name, str | None):
            raise InputError(
                "weights, se, exposure, trials, censored and frequency each take the name of a "
                "column."
            )
    if isinstance(response, Applied) and not family.scale:
        raise InputError(
            f"The {family.name} family has a link of its own, so it takes "
            f"{response.source!r} itself, and not {response}."
        )
    # An offset comes last, so that curves run along another predictor by default.
    calls = tuple(sorted(parsed.terms + others, key=lambda call: call.function == "offset"))
    uses = tuple((name, plain if role == "any" else role) for name, role in columns_used(calls))
    predictor_names = [source_of(name) for name, _ in uses]
    if family.time_to_event:
        # The hazard changes with the response's own time, and must know nothing of its events.
        if censored in predictor_names:
            raise InputError(f"The events {censored!r} cannot also help to predict themselves.")
        predictor_names = [str(entry)]
    if source_of(response) in [weights, size, censored, frequency, *predictor_names]:
        raise InputError(f"The response {response!r} cannot also help to predict itself.")

    request = Request(
        response,
        uses,
        weights,
        size,
        censored,
        family.ordered,
        frequency,
        events=family.time_to_event,
        entry=entry,
        known_errors=se is not None,
        histories=_histories(calls, data),
        nominal=family.nominal,
    )
    schema, rows = _read_rows(data, request, calls)
    schema, rows = with_references_first(schema, rows, calls)

    if family.time_to_event:
        _check_follow_up(schema, rows)
    if isinstance(rows, Table):
        units = family.units(rows.y, rows.sizes) if se is None else (_spread(rows, schema),)
        schema = replace(schema, units=units)
    total_weight = _check_response(response, rows, for_data(family, schema))
    if isinstance(rows, Table) and rows.censoring is not None and rows.uncensored.sum() < 2:
        raise InputError(f"Column {censored!r} leaves under 2 rows uncensored, which is too few.")

    profiles = {column.key: profile(rows, column.key) for column in schema.predictors}
    percentiles = {
        x.key: profiles[x.key].percentiles() for x in schema.predictors if not x.categorical
    }
    if family.time_to_event:
        assert isinstance(rows, Table)
        percentiles[response][0] = first_entry(rows)  # The curves start before the first exit.
    bounded = _bounded_columns(calls)
    periodic = tuple(key for key in percentiles if key not in bounded)
    typical_weight = float(total_weight / len(rows))
    training = Training(formula, schema, rows, len(rows), typical_weight, percentiles, periodic)
    vars(training)["profiles"] = profiles  # Fill the cache, to save a pass over the rows.
    return training


def _histories(calls: tuple[Call, ...], data: Data) -> tuple[History, ...]:
    """List the earlier values that the calls of lag() need, which must all be in memory."""
    histories = tuple(dict.fromkeys(Lag.history_of(c) for c in calls if c.function == "lag"))
    if histories and is_partitioned(data):
        raise InputError(
            "lag() needs every row in memory, so it cannot use a Dask DataFrame. "
            "Call .compute() on the data."
        )
    series_of: dict[str, tuple[str, ...]] = {}
    for history in histories:
        series = (history.time, *history.by)
        if series_of.setdefault(history.x, series) != series:
            raise InputError(f"Every lag() of {history.x} must have the same time= and by=.")
    return histories


def _read_rows(data: Data, request: Request, calls: tuple[Call, ...]) -> tuple[Schema, Rows]:
    """Read the requested columns. Refuse too few rows, and warn of labels that look alike."""
    read = read_partitions if is_partitioned(data) else read_table
    try:
        schema, rows = read(data, request)
    except LabelsError as error:
        advice = dialects.for_labels(calls, error.column)
        if advice:
            raise InputError(f"Column {error.column!r} holds labels, {advice}.") from None
        raise
    if len(rows) < MIN_ROWS:
        raise InputError(f"Too few rows: a fit needs {MIN_ROWS} and there are {len(rows)}.")

    for column in schema.predictors:
        if column.name not in taken_as_written(calls):
            remedy = f"write C({quote(column.name)}) in place of {quote(column.name)}"
            warn_of_twins(column.name, column.levels, remedy)
    if schema.nominal:
        warn_of_twins(schema.response, schema.levels, "give them names that differ more")
    return schema, rows


def _check_follow_up(schema: Schema, rows: Rows) -> None:
    """Refuse times to an event that are dates, or that have too few events to give a hazard."""
    assert isinstance(rows, Table)
    if schema.column(schema.response).kind != "number":
        raise InputError(
            f"Column {schema.response!r} must hold the time from each row's start as a number, "
            "as in (data['exit'] - data['start']).dt.days."
        )
    count = rows.uncensored.sum()
    if count < 2:
        raise InputError(f"Column {schema.censored!r} holds {count} events, and a fit needs 2.")
    if rows.entry is not None and (rows.entry == rows.y).all():
        raise InputError(f"Every {schema.entry!r} equals its time of exit, so no row is at risk.")
    if rows.entry is not None:
        never_at_risk = rows.uncensored & (rows.entry == rows.y) & (rows.entry > 0)
        if never_at_risk.any():
            raise InputError(
                f"Row {rows.index[never_at_risk.argmax()]} has its event at its own "
                f"{schema.entry!r}, so it was never at risk. If the times are rounded down, add "
                "one unit to every time of exit. Otherwise leave such rows out."
            )


def _check_response(response: str, rows: Rows, family: Family) -> float:
    """Refuse a response that is constant or outside the family's support, in one pass.

    Returns the total weight of the rows, which the same pass gives.
    """

    def survey(table: Table) -> tuple[float, float, float]:
        family.check(response, table.y, table.sizes, table.index)
        rate = table.y if table.size is None else table.y / table.size
        weight = len(table) if table.weights is None else table.w.sum()
        return rate.min(), rate.max(), weight

    lows, highs, weights = zip(*rows.map(survey), strict=True)
    if min(lows) == max(highs):
        raise InputError(f"The response {response!r} is constant, so there is nothing to fit.")
    return sum(weights)


def _spread(table: Table, schema: Schema) -> float:
    """The sd of estimates that have standard errors, or the typical error if that is larger."""
    assert schema.typical_se is not None
    return max(float(table.y.std()), schema.typical_se)


def _bounded_columns(calls: tuple[Call, ...]) -> set[str]:
    """Return the columns along which some term can be extrapolated, as a cycle cannot."""
    names = {name for call in calls for name in TERMS[call.function].bounded(call)}
    return names | set(map(source_of, names))
