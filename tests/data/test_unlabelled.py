import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

import xmhash as xm
from xmhash.cli.parser import main
from xmhash.data import build_folder

pytestmark = pytest.mark.filterwarnings("ignore:No split was given")

IMAGE, TEXT = np.split(np.random.default_rng(0).random((30, 9)), [5], axis=1)
VIEWS = {"image": IMAGE, "text": TEXT}
CLASSES = np.arange(30) % 3
IS_QUERY = np.arange(30) >= 24


def read_version(path):
    with np.load(path) as file:
        return json.loads(file["xmhash_dataset"].item())["version"]


def write_views(directory, **image_columns):
    ids = [f"p{row}" for row in range(30)]
    pd.DataFrame(IMAGE).add_prefix("f").assign(id=ids, **image_columns).to_csv(
        directory / "image.csv", index=False
    )
    pd.DataFrame(TEXT).add_prefix("w").assign(id=ids)[::-1].to_csv(directory / "text.csv", index=False)
    return ids


def assert_unlabelled(data):
    assert not data.has_labels and data.class_names == [] and data.query.labels is None
    for view, expected in VIEWS.items():
        np.testing.assert_allclose(data.items.views[view], expected)


def test_splits_and_files_without_labels(tmp_path):
    data = xm.Dataset.from_arrays(VIEWS, None, is_query=IS_QUERY)
    assert repr(data).endswith("no labels)")
    for derived in (data.validation(), data.resplit(5), data.hold_out_database()):
        assert derived.database.labels is None
    with pytest.raises(ValueError, match="hold_out_classes requires labels"):
        data.hold_out_classes()
    data.save(tmp_path / "data.npz")
    assert_unlabelled(loaded := xm.load(tmp_path / "data.npz"))
    assert loaded.fingerprint == data.fingerprint and read_version(tmp_path / "data.npz") == 2


def test_the_version_is_raised_only_if_required(tmp_path):
    data = xm.Dataset.from_arrays(VIEWS, CLASSES, IS_QUERY)
    data.save(tmp_path / "disjoint.npz")
    data.include_queries_in_database().save(tmp_path / "all.npz")
    assert [read_version(tmp_path / name) for name in ("disjoint.npz", "all.npz")] == [1, 2]
    loaded = xm.load(tmp_path / "all.npz")
    assert len(loaded.database) == 30 and loaded.database_without_queries is loaded.train


@pytest.mark.parametrize(
    "variables",
    [
        {"image": IMAGE, "text": TEXT, "is_query": IS_QUERY},
        {"X1": IMAGE.T, "X2": TEXT.T},
        {"I_tr": IMAGE[:24], "T_tr": TEXT[:24], "I_te": IMAGE[24:], "T_te": TEXT[24:]},
    ],
)
def test_mat_file_without_labels(tmp_path, variables):
    savemat(tmp_path / "data.mat", variables)
    assert_unlabelled(xm.load(tmp_path / "data.mat"))


def test_csv_files_without_labels_are_joined_and_split(tmp_path):
    ids = write_views(tmp_path)
    assert_unlabelled(xm.load(tmp_path))
    split = pd.DataFrame({"id": ids, "split": np.where(IS_QUERY, "query", "train")})
    split[::-1].to_csv(tmp_path / "labels.csv", index=False)
    with pytest.warns(UserWarning, match="labels.csv has no classes"):
        assert_unlabelled(data := xm.load(tmp_path))
    assert data.query.rows.tolist() == list(range(24, 30))


@pytest.mark.parametrize("extra", [{"klasse": CLASSES}, {"C": np.eye(3)[CLASSES]}, {"L_tr": CLASSES[:24]}])
def test_an_unrecognized_variable_may_be_labels(tmp_path, extra):
    np.savez(path := tmp_path / "data.npz", **VIEWS, **extra)
    with pytest.raises(ValueError, match=f"may be in {next(iter(extra))}"):
        xm.load(path)
    with pytest.warns(UserWarning, match="not used"):
        assert_unlabelled(xm.load(path, views={"image": "image", "text": "text"}, labels="none"))


@pytest.mark.parametrize("name", ["labels.json", "labels.xlsx", "labels.csv", "topics.csv", "topics.txt"])
def test_an_unreadable_label_file_is_an_error(tmp_path, name):
    write_views(tmp_path)
    (tmp_path / name).write_text("")
    with pytest.raises(ValueError, match=name.partition(".")[0]):
        xm.load(tmp_path)


@pytest.mark.parametrize("column", [{"label": CLASSES}, {"topic": np.array(list("abc"))[CLASSES]}])
def test_a_column_of_a_view_may_be_labels(tmp_path, column):
    write_views(tmp_path, **column)
    with pytest.raises(ValueError, match=f"column '{next(iter(column))}' of image.csv"):
        xm.load(tmp_path)


@pytest.mark.parametrize(
    ("columns", "all_in_database", "expected_count", "has_labels"),
    [
        ({}, None, 10, False),
        ({"labels": ""}, None, 10, False),
        ({}, False, 8, False),
        ({"labels": list("ab") * 5}, None, 8, True),
        ({"labels": list("ab") * 5}, True, 10, True),
    ],
)
def test_the_database_of_a_build(tmp_path, columns, all_in_database, expected_count, has_labels):
    Image.new("RGB", (8, 8)).save(tmp_path / "0.png")
    pd.DataFrame({"file": ["0.png"] * 10, "text": "a boat", **columns}).to_csv(tmp_path / "items.csv")
    data = build_folder(
        tmp_path, tmp_path / "items.csv", tmp_path / "data.npz", "edges", all_in_database=all_in_database
    )
    assert (len(data.database), len(data.train), len(data.query)) == (expected_count, 8, 2)
    assert data.has_labels == has_labels


def test_a_build_rejects_labels_under_another_heading(tmp_path):
    items = pd.DataFrame({"file": "0.png", "text": "a boat", "topic": list("ab") * 5})
    items.to_csv(tmp_path / "items.csv", index=False)
    with pytest.raises(ValueError, match="'topic' may hold classes"):
        build_folder(tmp_path, tmp_path / "items.csv", tmp_path / "data.npz")


@pytest.mark.filterwarnings("ignore:.*not used")
def test_the_command_line_can_ignore_labels(tmp_path):
    np.savez(source := tmp_path / "source.npz", **VIEWS, labels=CLASSES)
    output = tmp_path / "data.npz"
    assert main(["data", "build", "file", str(source), "--labels", "none", "-o", str(output)]) == 0
    assert_unlabelled(xm.load(output))
