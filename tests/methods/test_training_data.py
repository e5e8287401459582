"""What `Hasher.fit` does for every method, a user's subclass included, with ordinary training data."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

import xmhash as xm
from xmhash._core.validation import encode_labels
from xmhash._core.views import NamedViews
from xmhash.methods import CollapseWarning, Learned, warn_unconverged
from xmhash.methods.algebra import dense, random_signs
from xmhash.methods.steps import Centre, Linear
from xmhash.methods.training_record import hash_rows


class RidgeHash(xm.Hasher):
    """Regress each view on one random codeword per class."""

    def __init__(self, n_bits=16, max_train=None, random_state=0):
        self.n_bits, self.max_train, self.random_state = n_bits, max_train, random_state

    def learn(self, views, labels, rng):
        self.received_labels_ = labels
        B = labels @ random_signs(rng, labels.shape[1], self.n_bits)
        functions = {}
        for name, X in views.items():
            mean = dense(X).mean(axis=0)
            functions[name] = [Centre(mean), Linear(np.linalg.lstsq(dense(X) - mean, B)[0])]
        return Learned(functions, B)


def convert_to_frames(views):
    return {name: pd.DataFrame(X).add_prefix("f") for name, X in views.items()}


def test_named_columns_are_reordered(toy):
    views, labels = toy()
    frames = convert_to_frames(views)
    model = RidgeHash().fit(frames, labels)
    assert model.feature_names_["text"] == [f"f{index}" for index in range(12)]
    expected = model.encode(views["text"], "text")
    rotated = frames["text"].iloc[:, np.roll(np.arange(12), 5)]
    named_sparse = NamedViews({"text": sparse.csr_array(rotated.to_numpy())}, {"text": rotated.columns})
    assert not np.array_equal(model.encode(rotated.to_numpy(), "text"), expected)
    assert np.array_equal(model.encode(rotated, "text"), expected)
    assert np.array_equal(model.encode_database(named_sparse)["text"], expected)
    model.check_training_data({**frames, "text": rotated}, labels)


def test_other_column_names_are_rejected(toy):
    views, labels = toy()
    frames = convert_to_frames(views)
    model = RidgeHash().fit(frames, labels)
    with pytest.raises(ValueError, match="missing: 'f3'; unexpected: 'price'"):
        model.encode(frames["text"].rename(columns={"f3": "price"}), "text")
    with pytest.raises(ValueError, match="missing: 'f3'"):
        model.encode(frames["text"].drop(columns="f3"), "text")
    frames["text"] = frames["text"].rename(columns={"f3": "f0"})
    with pytest.raises(ValueError, match="repeats the feature names 'f0'"):
        model.fit(frames, labels).encode(frames["text"].iloc[:, ::-1], "text")


@pytest.mark.parametrize("precision", ["float32", "float64"])
def test_row_hashes_depend_only_on_values(precision):
    X = np.random.default_rng(0).integers(3, size=(500, 7))
    expected = hash_rows(X, precision)
    assert len(np.unique(expected)) == len(np.unique(X, axis=0))
    negative_zeros = np.where(X == 0, -0.0, X)
    for copy in (np.uint8(X), np.float32(X), np.asfortranarray(X), negative_zeros, sparse.csr_array(X)):
        assert np.array_equal(hash_rows(copy, precision), expected)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_training_rows_are_recognized(toy, offset):
    views, labels = toy()
    views = {name: X + offset for name, X in views.items()}
    model = RidgeHash().fit({name: X[::2] for name, X in views.items()}, labels[::2])
    assert model.find_training_rows(views).tolist() == [True, False] * 120
    assert not model.find_training_rows({**views, "text": np.roll(views["text"], 2, axis=0)}).any()


def test_other_training_data_is_rejected(toy):
    views, labels = toy()
    model = RidgeHash().fit(views, labels)
    model.check_training_data({name: np.float32(X) for name, X in views.items()}, labels.argmax(axis=1))
    model.check_training_data(views, np.pad(labels[:, ::-1], ((0, 0), (1, 0))))
    with pytest.raises(ValueError, match="the labels differ"):
        model.check_training_data(views, np.roll(labels, 1, axis=0))
    views["text"][101, 4] += 0.01
    with pytest.raises(ValueError, match="'text' differs, first in row 101"):
        model.check_training_data(views, labels)


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "", "b", " \t"],
        ["a", None, "b", np.nan],
        ["a", np.nan, "b", ""],
        np.array([b"a", b"", b"b", b" "]),
        [1, "", 2, None],
        [1, np.nan, 2, np.nan],
        pd.Series(["a", None, "b", ""], dtype="string"),
        pd.Series([1, None, 2, None], dtype="Int64"),
        pd.Categorical(["a", None, "b", ""]),
    ],
)
def test_a_blank_label_is_no_class(labels):
    (table, unlabelled), classes = encode_labels(labels, [None])
    assert table.tolist() == [[1, 0], [0, 0], [0, 1], [0, 0]] and unlabelled.tolist() == [[0, 0]]
    assert classes in (["a", "b"], ["1", "2"])


def test_unlabelled_rows_get_fused_codes(toy):
    views, labels = toy()
    names = np.array(list("abcd"))[labels.argmax(axis=1)]
    names[1::2] = ""
    model = RidgeHash().fit(views, names)
    reference = RidgeHash().fit({name: X[::2] for name, X in views.items()}, labels[::2])
    fused = reference.encode_database(views, kind="fused")["text"]
    assert np.array_equal(model.codes_["text"][::2], reference.codes_["text"])
    assert np.array_equal(model.codes_["text"][1::2], fused[1::2])
    assert model.note_ == "trained on 120 of 240 rows; the other rows' codes are fused"
    assert np.array_equal(model.encode_database(views, [None] * 240, "fused")["text"], fused)
    assert RidgeHash(max_train=50).fit(views, names).received_labels_.sum() == 50


def test_unlabelled_rows_of_unpaired_views_are_encoded(toy):
    views, labels = toy()
    views["text"] = views["text"][100:]
    tables = {"image": labels * (np.arange(240) % 2 == 0)[:, None], "text": labels[100:]}
    model = xm.VHC(n_bits=16, random_state=0).fit(views, tables)
    assert model.note_ == "trained on 120 of 240 and 140 of 140 rows; the other rows' codes are encoded"
    queries = model.encode(views["text"], "text")
    assert xm.mean_average_precision(queries, model.codes_["image"][1::2], labels[100:], labels[1::2]) > 0.9


def test_scagh_on_wiki_with_half_the_rows_unlabelled(shared_data):
    data = xm.load("wiki")
    labels = data.train.labels * (np.arange(len(data.train)) % 2 == 0)[:, None]
    model = xm.SCAGH(n_bits=32, random_state=0).fit(data.train.views, labels)
    for view, minimum in [("image", 0.21), ("text", 0.5)]:
        queries = model.encode(data.query.views[view], view)
        score = xm.mean_average_precision(queries, model.codes_[view], data.query.labels, data.train.labels)
        assert score > minimum


def test_repeated_codewords_are_reported(toy):
    with pytest.warns(CollapseWarning, match=r"\d+ of 20 classes repeat another's codeword"):
        RidgeHash(n_bits=4).fit(*toy(classes=20))


@pytest.mark.parametrize("name", ["grh", "dlfh", "cca"])
def test_200_classes_in_16_bits_are_reported(toy, name):
    with pytest.warns(CollapseWarning, match="use more bits"):
        xm.make(name, n_bits=16, random_state=0).fit(*toy(n=1000, classes=200, noise=1.0))


@pytest.mark.filterwarnings("error")
def test_separated_classes_are_not_reported(toy):
    model = RidgeHash().fit(*toy(classes=20, widths=(("image", 40), ("text", 40))))
    assert len(np.unique(model.codes_["text"], axis=0)) == 20


def test_unconverged_warning_names_the_limit():
    with pytest.warns(
        ConvergenceWarning, match=r"Solver did not converge within sweeps=3 \(2 bits flipped\)"
    ):
        warn_unconverged("Solver", 3, "sweeps", "2 bits flipped")
