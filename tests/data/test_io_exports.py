"""Ids, splits and extra columns as databases, R and pandas export them."""

import numpy as np
import pandas as pd
import pytest

import xmhash as xm

pytestmark = pytest.mark.filterwarnings("ignore:No split was given", "ignore:.*not used")

ROW_COUNT = 24
ROWS = np.arange(ROW_COUNT)
IMAGE, TEXT = np.random.default_rng(0).normal(size=(2, ROW_COUNT, 3)).round(3)
CLASSES = ROWS % 3
SPECIES = np.array(["bird", "cat", "dog"])[CLASSES]
NAMES = [f"p{row}" for row in ROWS]
IS_QUERY = ROWS >= 18


def create_frames(ids=NAMES, heading="id", labels=None, is_shuffled=True):
    frames = {
        "image": pd.DataFrame(IMAGE).add_prefix("a"),
        "text": pd.DataFrame(TEXT).add_prefix("b"),
        "labels": pd.DataFrame(labels or {"label": SPECIES}),
    }
    for seed, (name, frame) in enumerate(frames.items()):
        frame.insert(0, heading, ids)
        if is_shuffled and name != "image":
            frames[name] = frame.sample(frac=1, random_state=seed)
    return frames


def load_frames(directory, frames):
    for name, frame in frames.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    return xm.load(directory)


def assert_expected_items(data):
    for split in (data.database, data.query):
        np.testing.assert_allclose(split.views["image"], IMAGE[split.rows], atol=1e-6)
        np.testing.assert_allclose(split.views["text"], TEXT[split.rows], atol=1e-6)
        np.testing.assert_array_equal(split.labels, np.eye(3)[CLASSES[split.rows]])


@pytest.mark.parametrize(
    ("counter", "heading", "ids"),
    [("", "id", NAMES), ("id", "name", NAMES), ("id", "product_id", 5 + 2 * ROWS), ("No.", "sku", NAMES)],
)
def test_ids_take_precedence_over_row_numbers(tmp_path, counter, heading, ids):
    frames = create_frames(ids, heading)
    for frame in frames.values():
        frame.insert(0, counter, ROWS + 1)
    data = load_frames(tmp_path, frames)
    assert_expected_items(data)
    assert data.item_names == list(map(str, ids))


def test_row_numbers_pair_tables_despite_an_unrelated_id_column(tmp_path):
    frames = create_frames(ROWS + 1, is_shuffled=False)
    frames["text"]["author_id"] = 3 * ROWS + 2
    assert_expected_items(load_frames(tmp_path, frames))


def test_a_row_counter_in_one_table_is_not_a_feature(tmp_path):
    frames = {name: frame.drop(columns="id") for name, frame in create_frames(is_shuffled=False).items()}
    frames["image"].insert(0, "No.", ROWS + 1)
    assert_expected_items(load_frames(tmp_path, frames))


def test_ids_beyond_float_precision_are_joined(tmp_path):
    assert_expected_items(load_frames(tmp_path, create_frames(10**18 + ROWS, "tweet")))


@pytest.mark.parametrize(
    ("name", "ids", "message"),
    [("labels", "", "id column 'id' of .* is empty"), ("text", ROWS + 500, "text shares no ids with image")],
)
def test_a_table_that_cannot_be_joined_is_rejected(tmp_path, name, ids, message):
    frames = create_frames(ROWS + 100)
    frames[name]["id"] = ids
    with pytest.raises(ValueError, match=message):
        load_frames(tmp_path, frames)


@pytest.mark.parametrize("extra", [2000 + ROWS % 2, np.where(ROWS % 2, "web", "scan")])
def test_several_possible_class_columns_are_rejected(tmp_path, extra):
    with pytest.raises(ValueError, match=r"several columns.*'species', 'origin'"):
        load_frames(tmp_path, create_frames(labels={"species": SPECIES, "origin": extra}))


@pytest.mark.parametrize(
    "labels", [{"label": SPECIES}, {"species": SPECIES}, {str(name): name == SPECIES for name in SPECIES[:3]}]
)
@pytest.mark.parametrize(
    "split",
    [{"is_query": IS_QUERY}, {"is_train": 1 - IS_QUERY}, {"subset": np.where(IS_QUERY, "valid", "train")}],
)
def test_split_columns_beside_the_labels(tmp_path, labels, split):
    data = load_frames(tmp_path, create_frames(labels=labels | split))
    assert_expected_items(data)
    assert data.query.rows.tolist() == ROWS[IS_QUERY].tolist()


def test_validation_rows_of_a_view_are_only_in_the_database(tmp_path):
    frames = create_frames()
    frames["image"]["split"] = ["train"] * 12 + ["val"] * 6 + ["test"] * 6
    data = load_frames(tmp_path, frames)
    assert [split.rows.tolist() for split in (data.train, data.database)] == [
        list(range(12)),
        list(range(18)),
    ]


def test_different_split_columns_are_rejected(tmp_path):
    frames = create_frames(labels={"label": SPECIES, "is_query": IS_QUERY})
    frames["image"]["is_query"] = ~IS_QUERY
    with pytest.raises(ValueError, match="split columns of image and labels differ"):
        load_frames(tmp_path, frames)


def test_validation_indices_are_the_queries_if_there_are_no_others(tmp_path):
    indices = {"train_idx": ROWS[~IS_QUERY], "val_idx": ROWS[IS_QUERY]}
    np.savez(tmp_path / "x.npz", VAll=IMAGE, YAll=TEXT, LAll=CLASSES, **indices)
    assert xm.load(tmp_path / "x.npz").query.rows.tolist() == ROWS[IS_QUERY].tolist()


def test_the_similarity_matrix_of_the_labels_is_not_a_view(tmp_path):
    np.savez(tmp_path / "x.npz", image=IMAGE, text=TEXT, labels=CLASSES, S=np.equal.outer(CLASSES, CLASSES))
    with pytest.warns(UserWarning, match="S .a copy of the labels"):
        assert xm.load(tmp_path / "x.npz").view_names == ["image", "text"]
