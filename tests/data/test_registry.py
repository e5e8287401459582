"""The named sets and their downloads."""

import hashlib
import http.server
import io
import threading
from dataclasses import replace

import numpy as np
import pytest
from scipy.io import savemat

import xmhash as xm
from xmhash.data import DATASETS, DEFAULT_ROLES, extract, get_dataset_status, registry


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("emoji", "1,514 train, 1,514 database, 400 query; image: 512, text: 1,919; 9 classes"),
        ("digits", "1,600 train, 1,600 database, 400 query; fourier: 76, profile: 216, karhunen: 64"),
    ],
)
def test_embedded_sets(name, shape):
    assert shape in repr(xm.load(name))


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("wiki", "2,173 train, 2,173 database, 693 query; image: 128, text: 10; 10 classes"),
        ("labelme-rebuilt", "2,016 train, 2,016 database, 672 query; image: 512, text: 33; 8 classes"),
        ("mirflickr-rebuilt", "18,015 database, 2,000 query; image: 512, text: 1,386; 24 classes"),
        ("mirflickr-rebuilt-cnn", "18,015 database, 2,000 query; image: 512, text: 1,386; 24 classes"),
        ("mirflickr-rebuilt-edges", "5,000 train, 15,901 database, 837 query; image: 150, text: 500"),
    ],
)
def test_real_sets(shared_data, name, shape):
    data = xm.load(name)
    assert shape in repr(data) and "differs" not in data.notes
    assert not np.isin(data.query.rows, data.database.rows).any()
    if name.startswith("mirflickr"):  # Extracting an item's caption gives its features.
        extracted = extract(data.extractors["text"], [data.captions[row] for row in data.query.rows])
        np.testing.assert_allclose(extracted, data.query.views["text"], atol=1e-5)


def test_only_named_sets_have_a_family(tmp_path):
    data = xm.load("emoji").resplit(10)
    assert (data.family, data.roles, data.has_published_split) == (None, DATASETS["emoji"].roles, False)
    default = xm.make("scagh").get_params()
    assert xm.make("scagh", "labelme-rebuilt").get_params() != default
    assert xm.make("scagh", "labelme-2024").get_params() == default
    arrays = xm.Dataset.from_arrays({"a": np.eye(3)}, [0, 1, 1], [0, 0, 1], name="labelme")
    arrays.save(tmp_path / "labelme 2024.npz")
    for own in (arrays, xm.load(tmp_path / "labelme 2024.npz")):
        assert (own.family, own.roles) == (None, DEFAULT_ROLES)
        assert xm.make("scagh", own).get_params() == default


@pytest.mark.filterwarnings("ignore:.*not the published file")
def test_mirflickr_seph_trains_on_5000_rows(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "mirflickr25k.mat").write_bytes(build_mat_file(5100))
    monkeypatch.setenv("XMHASH_ROOT", str(tmp_path))
    monkeypatch.delenv("XMHASH_DATA", raising=False)
    data = xm.load("mirflickr-seph")
    assert (len(set(data.train.rows)), len(data.database), len(data.query)) == (5000, 5100, 5100)
    assert np.isin(data.train.rows, data.database.rows).all()
    assert data.family == data.resplit(10).family == data.validation().family == "mirflickr"


def build_mat_file(row_count):
    file, X = io.BytesIO(), np.arange(2.0 * row_count).reshape(row_count, 2)
    savemat(file, {f"{v}_{s}": X % 4 > 1 if v == "L" else X for v in "ITL" for s in ("tr", "te")})
    return file.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serve `labelme` from the loopback address, with every data directory inside tmp_path."""
    content = build_mat_file(6)

    class Handler(http.server.BaseHTTPRequestHandler):
        body, length, code, requests = content, len(content), 200, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.code)
            self.send_header("Content-Length", str(self.length))
            self.end_headers()
            self.wfile.write(self.body)

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=[0.01], daemon=True).start()
        blob = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
        downloads = {"labelme_sigir14.mat": (f"http://127.0.0.1:{httpd.server_port}/x.mat", f"git:{blob}")}
        spec = DATASETS["labelme"]
        monkeypatch.setitem(
            DATASETS, "labelme", replace(spec, source=replace(spec.source, downloads=downloads))
        )
        monkeypatch.setattr(registry, "get_download_directory", lambda: tmp_path / "cache")
        for name, value in {
            "XMHASH_OFFLINE": "",
            "XMHASH_DATA": tmp_path / "shared",
            "no_proxy": "*",
        }.items():
            monkeypatch.setenv(name, str(value))
        monkeypatch.chdir(tmp_path)
        yield Handler
        httpd.shutdown()


def list_files(directory):
    return [path.relative_to(directory).as_posix() for path in directory.rglob("*") if path.is_file()]


def test_a_download_is_made_once(server, tmp_path):
    assert get_dataset_status("labelme").state == "download" and not server.requests
    assert len(xm.load("labelme").train) == len(xm.load("labelme").query) == 6
    assert (server.requests, list_files(tmp_path)) == (1, ["cache/labelme_sigir14.mat"])
    assert get_dataset_status("labelme").state == "present"


@pytest.mark.parametrize("fault", ["truncated", "wrong", "absent"])
def test_a_failed_download_is_not_kept(server, tmp_path, fault):
    server.body = {"truncated": server.body[:200], "wrong": server.body[:-1] + b"!", "absent": server.body}[
        fault
    ]
    server.code = 404 if fault == "absent" else 200
    with pytest.raises((ValueError, FileNotFoundError), match=r"wrong checksum|could not download"):
        xm.load("labelme")
    assert server.requests == 1 and not list_files(tmp_path)


@pytest.mark.parametrize("directory", ["shared", "data", "cache"])
def test_a_users_own_file_is_used_and_kept(server, tmp_path, directory):
    path = tmp_path / directory / "labelme_sigir14.mat"
    path.parent.mkdir()
    path.write_bytes(own := build_mat_file(8))
    with pytest.warns(UserWarning, match="not the published file"):
        data = xm.load("labelme")
    assert len(data.train) == 8 and "differs" in data.notes
    assert path.read_bytes() == own and not server.requests


def test_offline_gives_instructions(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XMHASH_OFFLINE", "1")
    with pytest.raises(FileNotFoundError, match=r"save labelme_sigir14\.mat from http://127"):
        xm.load("labelme")
    assert not server.requests and not list(tmp_path.iterdir())
