"""`evaluate` rejects or corrects models and data sets that do not belong together."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import xmhash as xm
from xmhash.data.split import concatenate_splits
from xmhash.evaluation import DATABASES

FIXTURES = Path(__file__).parent / "fixtures"
IS_QUERY = np.arange(240) >= 180


def fit_model(data, method="scm"):
    return xm.make(method, n_bits=8, random_state=0).fit(data.train.views, data.train.labels)


def compute_expected_map(model, data, is_scored):
    """Return image→text mAP on the encoded database, without `evaluate`."""
    return xm.mean_average_precision(
        model.encode(data.query.views["image"][is_scored], "image"),
        model.encode_database(data.database.views)["text"],
        data.query.labels[is_scored],
        data.database.labels,
    )


def load_version_1_files():
    return xm.load_model(FIXTURES / "version1_scagh.npz"), xm.load(FIXTURES / "version1_dataset.npz")


@pytest.fixture(scope="module")
def data(toy):
    return xm.Dataset.from_arrays(*toy(noise=2), IS_QUERY)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("is_saved", [False, True])
def test_training_rows_are_excluded_after_resplit(data, version, is_saved, tmp_path):
    model, data = load_version_1_files() if version == 1 else (fit_model(data), data)
    other = data.resplit(len(data.train) // 2)
    if is_saved:
        other.save(tmp_path / "other.npz")
        other = xm.load(tmp_path / "other.npz")
    is_seen = np.isin(other.query.rows, data.train.rows)
    result = xm.evaluate(model, other, "encoded")
    assert 0 < is_seen.sum() == result["excluded_queries"][0]
    assert result["map"][0] == pytest.approx(compute_expected_map(model, other, ~is_seen))
    with pytest.raises(ValueError, match="not fitted on this data set") as error:
        xm.evaluate(model, other)
    assert ("encoded" in str(error.value)) == (version == 2)


@pytest.mark.parametrize("database", DATABASES)
def test_duplicates_are_excluded_for_every_database(data, database):
    model = fit_model(data)
    expected = xm.evaluate(model, data, database)
    views = {name: np.vstack([X, data.query.views[name], X[:7]]) for name, X in data.train.views.items()}
    labels = np.vstack([data.train.labels, data.query.labels, data.train.labels[:7]])
    result = xm.evaluate(model, xm.Dataset.from_arrays(views, labels, np.arange(247) >= 180), database)
    assert expected["excluded_queries"].tolist() == [0, 0] and result["excluded_queries"].tolist() == [7, 7]
    assert result["map"].tolist() == expected["map"].tolist()
    with pytest.raises(ValueError, match=r"all 5 queries .* none remains"):
        xm.evaluate(model, replace(data, query=data.train.take(range(5))), database)


def test_a_published_split_keeps_duplicates_but_not_other_training_rows(data):
    duplicated = replace(data, query=data.train.take(range(5)), has_published_split=True)
    assert xm.evaluate(fit_model(data), duplicated)["excluded_queries"][0] == 0
    other = data.resplit(60)
    result = xm.evaluate(fit_model(other), replace(data, has_published_split=True), "encoded")
    assert result["excluded_queries"][0] == np.isin(data.query.rows, other.train.rows).sum() > 0


def test_a_version_1_model_reports_an_unknown_overlap():
    model, data = load_version_1_files()
    subset = data.train.take(slice(1, None))
    with pytest.warns(UserWarning, match="may include training rows"):
        result = xm.evaluate(model, replace(data, train=subset, database=subset), "encoded")
    assert result["excluded_queries"].isna().all() and "may include training rows" in result["note"][0]


@pytest.mark.parametrize("version", [1, 2])
def test_permuted_labels_are_rejected(data, version):
    model, data = load_version_1_files() if version == 1 else (fit_model(data), data)
    permuted = replace(data.train, labels=np.random.default_rng(0).permutation(data.train.labels))
    with pytest.raises(ValueError, match="labels"):
        xm.evaluate(model, replace(data, train=permuted, database=permuted))


@pytest.mark.parametrize("database", DATABASES)
@pytest.mark.parametrize("method", ["scm", "vhc"])
def test_named_columns_are_reordered_or_rejected(toy, database, method):
    views, labels = toy(noise=2)
    text = pd.DataFrame(views["text"]).add_prefix("word")
    original, reordered, renamed = (
        xm.Dataset.from_arrays({**views, "text": frame}, labels, IS_QUERY)
        for frame in (text, text.iloc[:, ::-1], text.add_prefix("other"))
    )
    model = fit_model(original, method)
    pd.testing.assert_frame_equal(
        xm.evaluate(model, reordered, database), xm.evaluate(model, original, database)
    )
    with pytest.raises(ValueError, match="'otherword0'"):
        xm.evaluate(model, renamed, database)


def test_a_version_1_vocabulary_names_the_columns():
    model, data = load_version_1_files()
    words, items = data.feature_names["text"], concatenate_splits(data.database, data.query)

    def evaluate_reversed_columns(vocabulary):
        other = xm.Dataset.from_arrays(
            {"image": items.views["image"], "text": items.views["text"][:, ::-1]},
            items.labels,
            np.isin(items.rows, data.query.rows),
            np.isin(items.rows, data.train.rows),
            extractors={"text": {"kind": "words", "vocabulary": vocabulary}},
        )
        return xm.evaluate(model, other, "encoded")["map"].tolist()

    assert evaluate_reversed_columns(words[::-1]) == xm.evaluate(model, data, "encoded")["map"].tolist()
    with pytest.raises(ValueError, match="other feature names"):
        evaluate_reversed_columns(["zebra", *words[1:]])


def test_another_extractor_of_the_same_width_is_rejected(data):
    model = fit_model(data)
    model.extractors_ = {"image": {"kind": "gist"}}
    with pytest.raises(ValueError, match=r"'resnet18'.*'gist'"):
        xm.evaluate(model, replace(data, extractors={"image": {"kind": "resnet18"}}), "encoded")
