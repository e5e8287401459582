"""Extreme columns and cells are repaired, and ordinary views are left unchanged."""

import numpy as np
import pytest
from scipy import sparse

import xmhash as xm
from xmhash.methods.algebra import dense
from xmhash.methods.column_repair import fit_column_repair
from xmhash.methods.steps import apply_steps

ROW_COUNT = 3000  # more than the sample from which the statistics come
EXTREME_COLUMNS = {
    "uniform": lambda rng: rng.uniform(1000, 5000, ROW_COUNT),
    "skewed": lambda rng: rng.lognormal(5, 2, ROW_COUNT),
    "offset": lambda rng: 1e9 + 0.1 * rng.normal(size=ROW_COUNT),
    "mostly zero": lambda rng: 500.0 * (rng.random(ROW_COUNT) < 0.1),
    "rarely nonzero": lambda rng: 500.0 * (rng.random(ROW_COUNT) < 0.005),
    "first cell": lambda rng: 999999.0 * (np.arange(ROW_COUNT) == 0),
    "negative cell": lambda rng: -999999.0 * (np.arange(ROW_COUNT) == 1234),
    "price and tax": lambda rng: rng.uniform(1000, 5000, (ROW_COUNT, 1)) * [1, 0.2],
}


@pytest.mark.parametrize("kind", EXTREME_COLUMNS)
def test_an_extreme_column_becomes_a_small_part_of_the_view(kind):
    rng = np.random.default_rng(0)
    tags = rng.random((ROW_COUNT, 40)) < 0.1
    X = np.column_stack([tags, EXTREME_COLUMNS[kind](rng)])
    repaired = apply_steps(fit_column_repair(X), X)
    assert np.array_equal(repaired[:, :40], tags)
    assert np.square(repaired[:, 40:]).sum() < 0.15 * tags.sum()
    csr = sparse.csr_array(X)
    repaired_csr = apply_steps(fit_column_repair(csr), csr)
    assert sparse.issparse(repaired_csr) and np.array_equal(dense(csr), X)
    np.testing.assert_allclose(dense(repaired_csr), repaired, atol=1e-3)


def test_a_cell_is_found_beside_a_price_column():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(ROW_COUNT, 10)), rng.uniform(1e6, 1e7, ROW_COUNT)])
    X[:5, 2] = 999999
    assert np.abs(apply_steps(fit_column_repair(X), X)).max() < 10


def test_only_an_uncorrelated_column_is_set_to_zero():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 10)) * [1000, *[1] * 9]
    paired_view = X[:, :1] + 1000 * rng.normal(size=(400, 3))
    assert not apply_steps(fit_column_repair(X), X)[:, 0].any()
    repaired = apply_steps(fit_column_repair(X, None, [paired_view]), X)
    assert np.corrcoef(repaired[:, 0], X[:, 0])[0, 1] > 0.98 and repaired[:, 0].std() < 1


def test_a_large_column_that_the_labels_explain_keeps_its_weight():
    rng = np.random.default_rng(0)
    labels = np.eye(4)[np.arange(400) % 4]
    X = rng.normal(size=(400, 10))
    X[:, 0] += 100 * labels.argmax(axis=1)
    variance = apply_steps(fit_column_repair(X, labels), X).var(axis=0)
    assert variance[0] > 100 * variance[1:].sum()


@pytest.mark.parametrize(
    "name",
    [
        "wiki",
        "digits",
        "emoji",
        "labelme-rebuilt",
        "mirflickr-rebuilt",
        "mirflickr-rebuilt-cnn",
        "mirflickr-rebuilt-edges",
    ],
)
def test_named_sets_need_no_repair(shared_data, name):
    train = xm.load(name).train
    assert not [view for view, X in train.views.items() if fit_column_repair(X, train.labels)]
