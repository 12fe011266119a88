"""Saved fits: old ones open, bad ones are refused, and a failed save loses nothing."""

import json
import pickle
import subprocess
import sys
from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import bayes_splines as bs
from tests.cases import MOTORCYCLE, ROOT, motorcycle_fit
from tests.references.make_saved import answers

SAVED = sorted((ROOT / "tests/references").glob("format_*/*.nc"))
# The frozen fits have few draws, so some hold scores whose refits mixed poorly, and say so.
with_short_refits = pytest.mark.filterwarnings("ignore:The sampler diverged or mixed poorly in")


@pytest.fixture
def path(tmp_path):
    motorcycle_fit().save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@with_short_refits
@pytest.mark.parametrize("saved", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_every_released_format_opens(saved):
    expected, found = (
        json.loads((saved.parent / "answers.json").read_text())[saved.stem],
        answers(bs.load(saved)),
    )
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-6)


@with_short_refits
@pytest.mark.parametrize("saved", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_upgraded_fit_saves_again(saved, path):
    fit = bs.load(saved)
    fit.save(path)
    assert answers(bs.load(path)) == answers(fit)


@pytest.mark.filterwarnings("ignore:This fit kept no rows")
@with_short_refits
@pytest.mark.parametrize("saved", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_old_fit_keeps_its_draws_and_its_methods(saved):
    fit = bs.load(saved)
    assert fit.formula in repr(fit.summary())
    if not isinstance(fit, bs.BayesianFit):
        return
    with xr.open_dataset(saved, group="posterior") as written:
        for name, values in fit._core.draws.variables.items():
            assert_array_equal(values, written[name])
    assert {each.name for each in fit.model.free_RVs} <= set(fit.idata["posterior"])
    if fit._core.training.stored is not None:
        assert repr(fit.check())
        assert len(fit.loo().elpd_i) == fit._core.training.count


def test_old_statistics_with_a_column_for_each_group_serve_without_the_rows():
    old = bs.load(ROOT / "tests/references/format_2/groups_and_shape.nc")
    as_from_dask = replace(
        old, _core=replace(old._core, training=replace(old._core.training, rows=None))
    )
    names = [{each.name for each in fit.model.free_RVs} for fit in (as_from_dask, old)]
    assert names[0] == names[1]
    assert "group_u" in names[0]


def test_arviz_opens_it(path):
    with az.from_netcdf(path) as tree:
        assert az.summary(tree, var_names="sigma")["mean"].item() == pytest.approx(22.7, abs=0.3)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"é{n}" for n in range(133)]),
        pd.date_range("2020", periods=133),
        pd.date_range("1659", periods=133, freq="YS", unit="s"),
        pd.date_range("2020", periods=133, freq="1001ns"),
        pd.Index(range(133))[::-1],
    ],
)
def test_row_labels_survive(index, path):
    bs.least_squares("accel ~ times", MOTORCYCLE.set_axis(index)).save(path, labels=True)
    assert bs.load(path).predict().index.tolist() == index.tolist()


def rewrite(path, change):
    tree = xr.load_datatree(path)
    change(tree)
    tree.to_netcdf(path)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "cut short"),
        (lambda path: path.write_text("x,y\n1,2\n"), "not a netCDF file"),
        (lambda path: path.write_bytes(pickle.dumps([1])), "not a netCDF file"),
        (lambda path: path.unlink(), "no file"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path), "not a saved fit"),
        (
            lambda path: rewrite(path, lambda tree: tree.attrs.update(bayes_splines_format=99)),
            "version 99",
        ),
    ],
)
def test_other_files_are_refused(path, spoil, message):
    spoil(path)
    with pytest.raises(bs.InputError, match=message):
        bs.load(path)


def test_a_file_cannot_name_code(path):
    marker = path.with_name("ran")
    text = json.dumps([{"record": "open", "fields": {"file": str(marker), "mode": "w"}}, None])
    rewrite(
        path,
        lambda tree: tree["bayes_splines"].update(
            {"fit": xr.DataArray(np.frombuffer(text.encode(), np.uint8))}
        ),
    )
    with pytest.raises(bs.InputError, match="damaged"):
        bs.load(path)
    assert not marker.exists()


FULL_DISK = """
import resource, sys, bayes_splines as bs
fit = bs.load("fit.nc")
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
try:
    fit.save("fit.nc")
except OSError as error:
    print(error, len(fit.predict()))
"""


def test_a_save_that_runs_out_of_room_loses_nothing(path):
    before = path.read_bytes()
    said = subprocess.check_output([sys.executable, "-c", FULL_DISK], cwd=path.parent, text=True)
    assert "Could not write in" in said
    assert "File too large" in said
    assert said.endswith(" 133\n")
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_a_flipped_bit_is_refused_or_harmless(path):
    fit = bs.fit("accel ~ s(times, k=8)", MOTORCYCLE, draws=50, seed=1)
    fit.save(path)
    whole, refused, rng = path.read_bytes(), 0, np.random.default_rng(0)
    for place in rng.integers(len(whole), size=150):
        spoilt = bytearray(whole)
        spoilt[place] ^= 1 << rng.integers(8)
        path.write_bytes(spoilt)
        try:
            loaded = bs.load(path)
        except bs.InputError:
            refused += 1
        else:
            assert loaded.summary().equals(fit.summary())
            assert loaded.curve().band().equals(fit.curve().band())
    assert refused > 50
