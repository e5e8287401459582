"""The classifier control: its code layout, worked by hand, and its predictions."""

import numpy as np
import pytest

import xmhash as xm
from xmhash.methods import METHODS, CollapseWarning
from xmhash.methods.baselines.classifier import PredictionCode, assign_class_bits
from xmhash.methods.steps import apply_steps


def format_bits(rows):
    return " ".join("".join(str(int(bit > 0)) for bit in row) for row in rows)


@pytest.mark.parametrize(
    ("n_bits", "is_multi_label", "expected"),
    [
        (6, False, "010000 000000 100000 001000 000100 000010"),
        (11, True, "01000010000 00000000000 10000100000 00100001000 00010000100 00001000010"),
        (4, False, "1000 0000 0000 0100 1100 0010"),
        (2, False, "10 00 00 01 11 00"),
        (2, True, "01 00 10 00 00 00"),
    ],
)
def test_code_layout(n_bits, is_multi_label, expected):
    assert format_bits(assign_class_bits(np.array([5, 0, 9, 3, 3, 1]), n_bits, is_multi_label)[1]) == expected


@pytest.mark.parametrize(("is_multi_label", "expected"), [(False, "010 001"), (True, "110 001")])
def test_prediction_always_has_a_class(is_multi_label, expected):
    scores = np.array([[1.0, 2.0, -1.0], [-3.0, -2.0, -1.0]])
    assert format_bits(PredictionCode(np.eye(3, dtype=bool), is_multi_label)(scores)) == expected


def test_codes_store_only_the_true_or_predicted_class(toy):
    views, labels = toy(n=200, noise=3.0)
    model = xm.make("classifier", n_bits=9, n_anchors=10, random_state=0).fit(views, labels)
    codewords = np.where(model.class_bits_, 1, -1)
    scores = {name: apply_steps(model.functions_[name][:-1], X) for name, X in views.items()}
    assert np.array_equal(model.codes_["image"], labels @ codewords)
    assert np.array_equal(model.encode(views["text"], "text"), codewords[scores["text"].argmax(axis=1)])
    fused_codes = model.encode_database(views, kind="fused")["image"]
    assert np.array_equal(fused_codes, codewords[sum(scores.values()).argmax(axis=1)])


def test_labelled_items_get_the_code_of_their_label_set(toy):
    views, labels = toy(n=80, multi_label=True)
    model = xm.make("classifier", n_bits=8, random_state=0).fit(views, labels)
    codes = model.encode_database(views, labels[::-1])["text"]
    assert np.array_equal(
        (codes[:, None] != codes).sum(axis=2), 2 * (labels[::-1, None] != labels[::-1]).sum(axis=2)
    )


def test_more_classes_than_codes_warns(toy):
    with pytest.warns(CollapseWarning, match="1 of 5 classes repeat"):
        xm.make("classifier", n_bits=2, random_state=0).fit(*toy(n=60, classes=5))


def test_default_comparisons_omit_the_control():
    compared = {name for name, spec in METHODS.items() if spec.is_compared_on(["deep"])}
    assert {"mtfh", "batch", "dsfh"} <= compared and "classifier" not in compared
