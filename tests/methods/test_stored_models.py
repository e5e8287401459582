"""Model files of every method, as each format version wrote them, give the codes that they gave then.

The files in fixtures/ stand for those that users have saved: never write them again.
"""

from pathlib import Path

import numpy as np
import pytest

import xmhash as xm

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODEL_PATHS = sorted(FIXTURES.glob("version*_models/*.npz"))


def assert_stored_codes(model, path):
    with np.load(FIXTURES / f"{path.parent.name.removesuffix('s')}_codes.npz") as expected:
        views = {view: expected[f"input/{view}"] for view in ("image", "text")}
        codes = {
            "query": {view: model.encode(X, view) for view, X in views.items()},
            "database": model.encode_database(views),
            "labelled": model.encode_database(views, expected["input/labels"]),
            "learned": model.codes_,
        }
        for kind, codes_by_view in codes.items():
            for view in views:
                key = f"{path.stem}/{kind}/{view}"
                np.testing.assert_array_equal(codes_by_view[view], expected[key], err_msg=key)


def test_all_version_1_fixtures_are_present():
    assert sum(path.parent.name == "version1_models" for path in MODEL_PATHS) == 27


@pytest.mark.parametrize("path", MODEL_PATHS, ids=lambda path: f"{path.parent.name[:8]}-{path.stem}")
def test_stored_model_gives_its_codes_before_and_after_saving_again(path, tmp_path):
    if path.stem in ("dcmh", "prdh", "dgcpn"):
        pytest.importorskip("torch")
    model = xm.load_model(path)
    assert_stored_codes(model, path)
    model.save(tmp_path / "model.npz")
    assert_stored_codes(xm.load_model(tmp_path / "model.npz"), path)
