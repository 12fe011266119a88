"""The bundled data, and the one download."""

import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pooch
import pytest

import bayes_splines as bs


def test_bundled_data():
    assert bs.datasets.motorcycle().sum().round(1).tolist() == [3348.8, -3397.6]
    assert bs.datasets.nile()["volume"].sum() == 91935
    assert bs.datasets.co2()["date"].dt.year.agg(["min", "max"]).tolist() == [1958, 2001]


def test_lidar_is_downloaded_once_and_checked(tmp_path, monkeypatch):
    content = gzip.compress(b"range logratio\n1 0.5\n")
    (tmp_path / "served").write_bytes(content)
    monkeypatch.setenv("BAYES_SPLINES_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setattr(
            bs.datasets, "LIDAR_URL", f"http://127.0.0.1:{server.server_port}/served"
        )
        monkeypatch.setattr(bs.datasets, "LIDAR_SHA256", hashlib.sha256(content).hexdigest())
        assert bs.datasets.lidar()["logratio"].tolist() == [0.5]
    assert len(bs.datasets.lidar()) == 1
    (tmp_path / "cache/lidar.txt.gz").write_bytes(b"other")
    with pytest.raises(bs.InputError, match="is not the LIDAR file"):
        bs.datasets.lidar()


def test_offline_lidar_says_which_file_to_put_where(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setenv("BAYES_SPLINES_DATA", str(tmp_path))
    monkeypatch.setattr(pooch, "retrieve", offline)
    with pytest.raises(bs.InputError, match=f"Fetch https.*save it as {tmp_path}/lidar.txt.gz"):
        bs.datasets.lidar()
