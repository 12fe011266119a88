"""A label has one identity, whatever its type, its library or the file that it went through."""

import datetime
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import bayes_splines as bs
from bayes_splines.inputs.columns import Column
from bayes_splines.inputs.schema import Request, as_frame, read_table
from tests.cases import bayes, sine

pytestmark = pytest.mark.filterwarnings("ignore:Left out")


def through_parquet(table):
    file = io.BytesIO()
    pl.from_arrow(table).write_parquet(file)
    return pyarrow.parquet.read_table(file)


def as_text(csv):
    return pd.read_csv(io.StringIO(csv), dtype={"g": str}, keep_default_na=False, na_values=[""])


def nullable(table):
    return table.to_pandas(integer_object_nulls=True)


HOLDERS = {
    "arrow": lambda table: table,
    "arrow columns": lambda table: {name: table[name] for name in table.column_names},
    "arrow arrays": lambda table: {name: table[name].chunk(0) for name in table.column_names},
    "arrow dictionary": lambda table: table.set_column(0, "g", table["g"].dictionary_encode()),
    "polars": pl.from_arrow,
    "polars, lazy": lambda table: pl.from_arrow(table).lazy(),
    "polars columns": lambda table: pl.from_arrow(table).to_dict(),
    "lists": lambda table: table.to_pydict(),
    "pandas": nullable,
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas categorical": lambda table: nullable(table).astype({"g": "category"}),
    "parquet": through_parquet,
    "csv of pandas": lambda table: as_text(nullable(table).to_csv()),
    "csv of polars": lambda table: as_text(pl.from_arrow(table).write_csv()),
}
TIMES = st.datetimes(datetime.datetime(1980, 1, 1), datetime.datetime(2035, 1, 1))
TENTHS = st.integers(-9999, 9999).map(lambda n: n / 10)
# For each kind of label: its values, and the Arrow types that hold them all.
KINDS = {
    "small": (st.integers(0, 100), [pa.uint8(), pa.int64(), pa.float32(), pa.float64()]),
    "ids": (st.integers(0, 500).map(lambda n: 12 * 10**17 + n), [pa.int64(), pa.uint64()]),
    "tenths": (TENTHS, [pa.float32(), pa.float64()]),
    "doubles": (st.floats(-1e15, 1e15).map(lambda x: x + 0.0), [pa.float64()]),
    "flags": (st.booleans(), [pa.bool_()]),
    "text": (st.text("abé-_,", min_size=1, max_size=4), [pa.string(), pa.large_string()]),
    "dates": (TIMES.map(datetime.datetime.date), [pa.date32(), pa.timestamp("ms")]),
    "times": (TIMES, [pa.timestamp("us"), pa.timestamp("ns")]),
    "instants": (TIMES, [pa.timestamp("us", "UTC"), pa.timestamp("ns", "America/Lima")]),
    "clock": (st.times(), [pa.time64("us"), pa.time64("ns")]),
}


def table_of(values, dtype):
    column = pa.array([*values, None]).cast(dtype)
    return pa.table({"g": column, "y": np.arange(len(column), dtype=float)})


@pytest.mark.parametrize("kind", KINDS)
@given(data=st.data())
def test_a_label_is_itself_in_every_holder(kind, data):
    labels, dtypes = KINDS[kind]
    values = data.draw(st.lists(labels, min_size=2, max_size=6, unique=True))
    trained = HOLDERS[data.draw(st.sampled_from(list(HOLDERS)))]
    dtype = data.draw(st.sampled_from(dtypes))
    request = Request("y", (("g", "group"),))
    schema, rows = read_table(trained(table_of(values[1:], dtype)), request)
    codes = rows.values["group(g)"]
    assert sorted(codes) == list(range(len(values) - 1))
    if kind in ("small", "ids", "tenths", "dates", "times"):
        assert_array_equal(np.argsort(codes), np.argsort(values[1:]))

    # The first value was not in the training data, and the last row has none.
    new = table_of(values, data.draw(st.sampled_from(dtypes)))
    for name, holder in HOLDERS.items():
        found = schema.read(holder(new))[0].values["group(g)"]
        assert_array_equal(found, [-1, *codes, np.nan], err_msg=name)


@given(st.text(max_size=8))
@example("2024-13-45 10:00")
@example("99999999999 days")
def test_any_text_finds_its_own_level(text):
    data = {"g": [text, "another label"], "y": [0, 1]}
    _, rows = read_table(data, Request("y", (("g", "factor"),)))
    assert sorted(rows.values["factor(g)"]) == [0, 1]


@pytest.mark.parametrize(
    ("level", "value"),
    [
        # As versions 0.2 and 0.3 wrote their levels into saved fits.
        ("1.100000023841858", np.float32(1.1)),
        ("1.1", np.float32(1.1)),
        ("2024-01-31 00:00:00", pd.Timestamp("2024-01-31")),
        ("2024-01-31 00:00:00", datetime.date(2024, 1, 31)),
        ("2024-01-31T10:00", "2024-01-31T10:00"),
        ("2024-01-31 00:00:00-05:00", pd.Timestamp("2024-01-31 05:00Z")),
        ("1 day, 0:00:00", datetime.timedelta(1)),
        ("b'north'", b"north"),
        ("6.0", 6),
        # As other programs write them.
        ("100000", "1e+05"),
        ("1.1", Decimal("1.10")),
        ("True", "TRUE"),
        ("7 days 00:00:00", "7 days"),
    ],
)
def test_a_level_is_found_under_another_spelling(level, value):
    assert Column("g", "factor", ("other", level)).positions(value) == [1]


DATA = sine(120)
GROUP = np.arange(120) % 12
Y = DATA["y"].to_numpy() + 3 * np.sin(GROUP)
IDS = [12 * 10**17 + 100 * int(n) for n in GROUP]


@pytest.mark.parametrize(
    "g",
    [(1.1 + GROUP / 10).astype("float32"), pl.Series(IDS, dtype=pl.Int128)],
    ids=["float32", "int128"],
)
def test_the_fit_is_that_of_plain_codes(g):
    fit = bayes("y ~ s(x) + re(g)", {"x": DATA["x"], "y": Y, "g": g})
    plain = bayes("y ~ s(x) + re(g)", {"x": DATA["x"], "y": Y, "g": GROUP})
    assert_allclose(fit.predict()["mean"], plain.predict()["mean"])
    assert fit.check().passed == plain.check().passed


def test_ids_that_floats_have_rounded_are_refused_but_round_numbers_are_not():
    with pytest.raises(bs.InputError, match=r"'g' holds labels such as 1\.2.*as text or as int"):
        bs.least_squares("y ~ re(g)", {"y": Y, "g": np.array(IDS, dtype=float)})
    fit = bs.least_squares("y ~ C(g)", {"y": Y, "g": 10.0 ** (10 + GROUP)})
    assert len(fit.coefficients) == 12


def test_the_order_of_the_rows_does_not_choose_the_reference_level():
    frame = pl.DataFrame({"y": Y, "g": ["10", "2", "3"] * 40}).cast({"g": pl.Categorical})
    for rows in (frame, frame.reverse(), frame.reverse().to_arrow(), frame.to_dict()):
        names = bs.least_squares("y ~ g", rows).coefficients.index
        assert names.tolist() == ["Intercept", "g[3]", "g[10]"]


def test_an_order_that_was_chosen_is_kept():
    order = ["low", "mid", "high"]
    enum = pl.Series(order[::-1] * 40, dtype=pl.Enum(order))
    table = pa.table(pd.DataFrame({"y": Y, "g": pd.Categorical(order[::-1] * 40, order)}))
    for data in ({"y": Y, "g": enum}, {"y": Y, "g": enum.to_arrow()}, table):
        names = bs.least_squares("y ~ g", data).coefficients.index
        assert names.tolist() == ["Intercept", "g[mid]", "g[high]"]


@pytest.mark.parametrize("column", [pl.from_pandas, pa.array, lambda t: pa.chunked_array([t])])
def test_a_mapping_keeps_the_time_zone(column):
    times = pd.Series(pd.date_range("2024", periods=1200, freq="7h", tz="America/New_York"))
    y = np.cos(2 * np.pi * times.dt.hour.to_numpy() / 24) + np.tile(DATA["y"], 10) / 100
    formula = "y ~ cyclic(t, period='24h')"
    fit = bs.least_squares(formula, {"t": column(times), "y": y})
    assert fit.data["t"].dt.hour.tolist() == times.dt.hour.tolist()
    assert_allclose(fit.predict()["mean"], y, atol=0.05)


@pytest.mark.parametrize("name", ["x", "y", "g"])
@pytest.mark.parametrize("masked", [False, True])
def test_nan_is_missing_in_a_column_that_also_has_nulls(name, masked):
    data = DATA.assign(g=GROUP * 1.0)
    values = data[name].mask(data.index == 5).to_numpy()
    if masked:
        column = pd.arrays.FloatingArray(values, np.zeros(120, dtype=bool))
    else:
        column = pd.arrays.ArrowExtensionArray(pa.array(values))
    with pytest.warns(bs.FitWarning, match="Left out 1 of 120"):
        fit = bs.least_squares("y ~ s(x) + C(g)", data.assign(**{name: column}))
    expected = bs.least_squares("y ~ s(x) + C(g)", data.drop(5))
    assert_allclose(fit.coefficients, expected.coefficients)


@pytest.mark.parametrize("index", [["x"], ["g"], ["g", "x"]])
def test_an_arrow_table_that_had_a_named_index(index):
    data = DATA.assign(g=list("abc") * 40)
    frame = as_frame(pa.table(data.set_index(index)), ["x", "y", "g"])
    pd.testing.assert_frame_equal(frame, data[["x", "y", "g"]])


def test_an_arrow_table_whose_index_was_a_range():
    table = pa.table(DATA.set_axis(pd.RangeIndex(1900, 2020, name="year")))
    assert as_frame(table, ["year"])["year"].tolist() == list(range(1900, 2020))


@pytest.mark.parametrize("term", ["g", "re(g)"])
def test_a_nul_is_part_of_its_label(term, tmp_path):
    data = DATA.assign(g=["a", "a\0", "a\0b", "a\0c"] * 30, y=Y)
    fit = bayes(f"y ~ x + {term}", data)
    fit.save(tmp_path / "fit.nc")
    fit.plot_terms()[0].figure.canvas.draw()
    assert fit.data["g"].nunique() == 4
    assert_allclose(bs.load(tmp_path / "fit.nc").predict(data)["mean"], fit.predict()["mean"])
