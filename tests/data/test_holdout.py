import numpy as np
import pytest

import xmhash as xm


def build_dataset(labels):
    rows = np.arange(len(labels))
    return xm.Dataset.from_arrays({"image": rows[:, None], "text": -rows[:, None]}, labels, rows % 5 == 0)


def get_classes(split):
    return set(np.flatnonzero(split.labels.any(axis=0)))


def test_hold_out_database_partitions_the_training_rows():
    data = xm.load("emoji")
    held_out = data.hold_out_database(0.25, seed=1)
    assert len(held_out.database) == 378
    assert sorted([*held_out.train.rows, *held_out.database.rows]) == data.train.rows.tolist()
    assert np.array_equal(held_out.database.labels, data.items.labels[held_out.database.rows])
    assert held_out.query is data.query and held_out.has_published_split
    assert held_out.fingerprint == data.hold_out_database(0.25, seed=1).fingerprint
    assert held_out.fingerprint != data.hold_out_database(0.25, seed=2).fingerprint


@pytest.mark.parametrize("fraction", [0, 1, 0.999, float("nan"), "half"])
def test_hold_out_database_rejects_a_fraction(fraction):
    with pytest.raises(ValueError, match="fraction"):
        build_dataset(np.arange(40) % 8).hold_out_database(fraction)


def test_folds_partition_the_classes():
    data = build_dataset(np.arange(90) % 9)
    folds = [data.hold_out_classes(fold) for fold in range(4)]
    assert sorted(index for fold in folds for index in get_classes(fold.query)) == list(range(9))
    for fold in folds:
        assert get_classes(fold.database) == get_classes(fold.query)
        assert get_classes(fold.train) == set(range(9)) - get_classes(fold.query)


def test_items_with_labels_on_both_sides_or_none_are_dropped():
    labels = np.random.default_rng(0).random((300, 8)) < 0.2
    fold = build_dataset(labels).hold_out_classes(1)
    held_out = get_classes(fold.database)
    classes = [set(np.flatnonzero(row)) for row in labels]
    labelled = [row for row in range(300) if classes[row]]
    assert fold.train.rows.tolist() == [row for row in labelled if row % 5 and not classes[row] & held_out]
    assert fold.query.rows.tolist() == [row for row in labelled if not row % 5 and classes[row] <= held_out]


@pytest.mark.parametrize(
    "options", [{"fold": 4}, {"fold": -1}, {"fold": 0.5}, {"n_folds": 1}, {"n_folds": 9}, {"seed": -1}]
)
def test_hold_out_classes_rejects_a_parameter(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} must be"):
        build_dataset(np.arange(40) % 8).hold_out_classes(**options)


def test_degenerate_folds_are_reported():
    with pytest.raises(ValueError, match="leaves no training rows"):
        build_dataset(np.ones((40, 8))).hold_out_classes()
    with pytest.warns(UserWarning, match="holds out one of 4 classes"):
        build_dataset(np.arange(40) % 4).hold_out_classes()


def test_exclude_training_rows():
    rows = np.arange(10)
    data = xm.Dataset.from_arrays({"image": rows[:, None]}, rows % 2, rows < 2, is_train=rows > 5)
    assert data.exclude_training_rows().database.rows.tolist() == [2, 3, 4, 5]
    with pytest.raises(ValueError, match="hold_out_database"):
        build_dataset(rows % 2).exclude_training_rows()
