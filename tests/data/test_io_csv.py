"""CSV files as people and spreadsheets save them."""

import numpy as np
import pandas as pd
import pytest

import xmhash as xm
from xmhash.data import read_features
from xmhash.data.io import csv

pytestmark = pytest.mark.filterwarnings("ignore:No split was given")

X = [[0.5, -2, 3], [4, 5.25, 6], [7, 8, 1e-3], [1, 1, 1]]
PLAIN = "0.5,-2,3\n4,5.25,6\n7,8,1e-3\n1,1,1\n"
NAMED = "".join(f"im{i},{line}\n" for i, line in enumerate(PLAIN.split()))
NUMBERED = NAMED.replace("im", "")


def read_text_features(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_features(tmp_path / "x.csv").tolist()


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.strip(),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", ",,\n,,,\n  \n"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " , "),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("-2", "−2").replace("5.25", '"5.25"'),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "a,b,c\n" + PLAIN,
        "0,1,2\n" + PLAIN,
        "Export of May\n\na,b,c\n" + PLAIN,
        "a,b,c\n,,kg\n" + PLAIN,
        NAMED,
        "a,b,c\n" + NAMED,
        "id,a,b,c\n,,,kg\n" + NAMED,
        "id,10,20,30\n" + NAMED,
        "ID,a,b,c\n" + NUMBERED,
        ",a,b,c\n" + NUMBERED,
        ",0,1,2\n" + NUMBERED,
    ],
)
def test_spellings_of_one_table(tmp_path, text):
    assert read_text_features(tmp_path, text) == X


def test_one_row_and_one_column(tmp_path):
    assert read_text_features(tmp_path, "1,2,3\n") == [[1, 2, 3]]
    assert read_text_features(tmp_path, "1\n2\n3\n") == [[1], [2], [3]]
    assert read_text_features(tmp_path, "a,b,c\n0,1,2\n3,4,5\n") == [[0, 1, 2], [3, 4, 5]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b,c\n", "no numbers"),
        (PLAIN[3:], "line 1, column 1 holds ''"),
        ("a,b,c\n" + PLAIN[3:], "line 2, column 1 holds ''"),
        (PLAIN.replace("5.25", ""), "line 2, column 2 holds ''"),
        (PLAIN.replace("5.25", "#DIV/0!"), "line 2, column 2 holds '#DIV/0!'"),
        (PLAIN.replace("5.25", "NA"), "NaN or infinity in row 1"),
        (PLAIN[:-3], "line 4 has 2 cells"),
        (PLAIN * 50 + "1,2,3,4\n", "line 201 has 4 cells"),
        ('1,"1,234"\n2,3\n', "decimals or thousands"),
        (PLAIN + '"1,2,3\n', "quotation mark"),
        (PLAIN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_table_is_rejected_with_its_line(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read_text_features(tmp_path, text)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(csv, "MAX_CSV_BYTES", 10)
    with pytest.raises(ValueError, match="save it as NPY"):
        read_text_features(tmp_path, PLAIN)


def load_tables(directory, labels, **files):
    for name, text in {"image": NAMED, "text": PLAIN, "labels": labels, **files}.items():
        (directory / f"{name}.csv").write_text(text, encoding="utf-8")
    return xm.load(directory)


def get_labels(data):
    rows = np.r_[data.database.rows, data.query.rows]
    return np.vstack([data.database.labels, data.query.labels])[rows.argsort()].tolist()


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("0\n1\n1\n0\n", ["0", "1"]),
        ("2\n10\n10\n2\n", ["2", "10"]),
        ("label\n2\n10\n10.0\n2\n", ["2", "10"]),
        ("y\n-1\n1\n1\n-1\n", ["-1", "1"]),
        ("big cat\ndog\ndog\nbig cat\n", ["big cat", "dog"]),
        ("animal\ncat\ndog\ndog\ncat\n", ["cat", "dog"]),
        ("Class\ncaf\u00e9\ntea\ntea\ncafe\u0301\n", ["café", "tea"]),
        ('"cat, wild"\ndog\ndog\n"cat, wild"\n', ["cat, wild", "dog"]),
        ("im0,cat\nim1,dog\nim2,dog\nim3,cat\n", ["cat", "dog"]),
        ("label,id,note\ncat,im0,ok\ndog,im1,ok\ndog,im2,\ncat,im3,ok\n", ["cat", "dog"]),
        ("1,0\n0,1\n0,1\n1,0\n", ["0", "1"]),
        ("cat,dog\n1,-1\n-1,1\n-1,1\n1,-1\n", ["cat", "dog"]),
        ("id;cat;dog\nim0;TRUE;FALSE\nim1;FALSE;TRUE\nim2;FALSE;TRUE\nim3;TRUE;FALSE\n", ["cat", "dog"]),
    ],
)
def test_label_forms_mean_the_same(tmp_path, text, names):
    data = load_tables(tmp_path, text)
    assert (get_labels(data), data.class_names) == ([[1, 0], [0, 1], [0, 1], [1, 0]], names)
    assert data.item_names == ["im0", "im1", "im2", "im3"]


@pytest.mark.parametrize("both", ["cat;dog", "cat|dog", "cat,dog", '"cat, dog"'])
def test_several_labels_or_none(tmp_path, both):
    data = load_tables(tmp_path, f"id,labels\nim0,cat\nim1,{both}\nim2,\nim3,dog\n")
    assert get_labels(data) == [[1, 0], [1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("cat\ndog\ndog\n", "unequal row counts.*labels has 3"),
        ("label\n1\n2\nnan\n1\n", "'nan' in row 2"),
        ("1\n2\n2.5\n1\n", "whole numbers"),
        ("cat\ndog\nDog\ncat\n", "'Dog' and 'dog' look like one class"),
        ("id,label\nim0,cat\nim2,dog\nim1,dog\nim3,cat\n", "image has item 'im1' where labels has 'im2'"),
        ("cat,seen\ndog,seen\ndog,seen\ncat,seen\n", "every row has the label 'seen'"),
        ("class,category\na,b\na,c\nb,b\nb,c\n", "keep one"),
    ],
)
def test_ambiguous_labels_are_rejected(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        load_tables(tmp_path, text)


def test_labels_cannot_be_a_feature(tmp_path):
    with pytest.raises(ValueError, match="column of labels"):
        load_tables(tmp_path, "0\n1\n1\n0\n", text="a,b,label\n" + PLAIN)


@pytest.mark.parametrize(
    "files",
    [
        {"split": "train\ndatabase\ntest\ntrain\n"},
        {"split": "split\nTrain\ndatabase\nquery\ntrain\n"},
        {"labels": "label,split\na,train\nb,database\nb,query\na,train\n"},
        {"is_query": "0\n0\n1\n0\n", "is_train": "is_train\nTrue\nFalse\nFalse\nTrue\n"},
    ],
)
def test_the_split_of_a_directory(tmp_path, files):
    data = load_tables(tmp_path, **{"labels": "a\nb\nb\na\n"} | files)
    assert [split.rows.tolist() for split in (data.train, data.database, data.query)] == [
        [0, 3],
        [0, 1, 3],
        [2],
    ]


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("labels", [[0, 1, 1, 0], list("abba"), np.eye(2, dtype=int)[[0, 1, 1, 0]]])
def test_what_pandas_writes_by_default(tmp_path, index, labels):
    for name, values in {"audio": X, "image": X, "text": np.array(X)[:, :2], "labels": labels}.items():
        pd.DataFrame(values).to_csv(tmp_path / f"{name}.csv", index=index)
    data = xm.load(tmp_path)
    assert data.view_names == ["image", "text", "audio"]
    assert data.train.views["text"].tolist() == [X[i][:2] for i in data.train.rows]
    assert get_labels(data) == [[1, 0], [0, 1], [0, 1], [1, 0]]


@pytest.mark.parametrize("text", ["1990\n2000\n", "name\n1990\n2000\n", "1990,2000\n"])
def test_class_names_for_class_numbers(tmp_path, text):
    assert load_tables(tmp_path, "0\n1\n1\n0\n", class_names=text).class_names == ["1990", "2000"]
