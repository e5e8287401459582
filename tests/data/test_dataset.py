"""Datasets and splits: construction, indexing, feature names and the file format."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import xmhash as xm


@pytest.fixture
def data():
    ids = np.arange(8.0)[:, None]
    views = {"a": pd.DataFrame({"price": ids[:, 0]}), "b": sparse.csr_array(-ids), "c": pd.DataFrame(ids)}
    return xm.Dataset.from_arrays(views, np.arange(8) % 2, np.arange(8) >= 5, feature_names={"b": ["loss"]})


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (np.array([-2, -1]), [3, 4]),
        ([-1, 0, 1], [4, 0, 1]),
        ([-1], [4]),
        (2, [2]),
        ([], []),
        ([False, True, True, False, True], [1, 2, 4]),
        (np.zeros(5, bool), []),
        (slice(None, None, -2), [4, 2, 0]),
    ],
)
def test_take_follows_numpy_indexing(data, index, expected):
    split = data.train.take(index)
    assert split.rows.tolist() == split.views["a"].ravel().tolist() == expected
    assert (-split.views["b"].toarray()).ravel().tolist() == expected
    assert split.labels.argmax(axis=1).tolist() == [row % 2 for row in expected]


@pytest.mark.parametrize("index", [[4, 5], [-6], [True, False], [0.5], [[0, 1]]])
def test_take_rejects_an_invalid_index(data, index):
    with pytest.raises(ValueError, match="index must"):
        data.train.take(index)


def test_a_contiguous_range_shares_memory(data):
    assert np.shares_memory(data.train.take([-3, -2]).views["a"], data.train.views["a"])


def test_feature_names_are_kept(data, tmp_path):
    data.save(tmp_path / "saved.npz")
    copies = [data.resplit(2, 3), data.validation(), xm.load(tmp_path / "saved.npz")]
    for copy in [data, *copies, pickle.loads(pickle.dumps(data))]:
        for split in (copy.train, copy.database, copy.query):
            assert split.views.feature_names == {"a": ["price"], "b": ["loss"]}


def test_a_vocabulary_names_the_columns():
    data = xm.load("emoji")
    assert data.feature_names == {"text": data.extractors["text"]["vocabulary"].tolist()}


def test_a_version_1_file_loads_whole():
    path = Path(__file__).parents[1] / "fixtures" / "version1_dataset.npz"
    data = xm.load(path)
    with np.load(path) as file:
        for name in ("train", "database", "query"):
            split, indices = getattr(data, name), file[name]
            np.testing.assert_array_equal(split.rows, file["rows"][indices])
            np.testing.assert_array_equal(split.labels, file["labels"][indices])
            np.testing.assert_array_equal(split.views["image"], file["view0"][indices])


def test_validation_uses_no_query():
    data = xm.load("emoji")
    tuning = data.validation(0.25, seed=1)
    assert sorted([*tuning.train.rows, *tuning.query.rows]) == data.train.rows.tolist()
    assert len(tuning.query) == 378 and tuning.fingerprint != data.fingerprint


def test_resplit_keeps_each_item_whole():
    ids = np.arange(20.0)[:, None]
    data = xm.Dataset.from_arrays({"a": ids, "b": -ids}, np.arange(20) % 2, np.arange(20) < 5).resplit(3, 10)
    assert (len(data.train), len(data.database), len(data.query)) == (10, 17, 3)
    for split in (data.train, data.database, data.query):
        assert split.views["b"].ravel().tolist() == (-split.rows).tolist()
        assert split.labels.argmax(axis=1).tolist() == (split.rows % 2).tolist()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"is_query": [0, 2]}, "row numbers into a mask"),
        ({"is_query": [1, 1, 1]}, "no database rows"),
        ({"is_query": [0, 0, 1], "is_train": [0, 1, 1]}, "row 2 is in both"),
        ({"class_names": ["a"]}, "1 class names"),
        ({"captions": ["a"]}, "1 captions for 3 rows"),
        ({"feature_names": {"a": ["x"]}}, "3 columns, but 1 feature names"),
        ({"feature_names": {"z": ["x"]}}, "unknown view 'z'"),
        ({"seed": None}, "seed must be"),
    ],
)
def test_invalid_arrays_are_rejected(options, message):
    with pytest.raises(ValueError, match=message):
        xm.Dataset.from_arrays({"a": np.eye(3), "b": np.eye(3)}, [0, 1, 1], **options)


def test_item_ids_are_not_classes():
    with pytest.raises(ValueError, match="limits are 10,000 classes"):
        xm.Dataset.from_arrays({"a": np.ones((50_000, 1))}, np.arange(50_000))
