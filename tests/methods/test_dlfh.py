import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import xmhash as xm
from xmhash.methods.algebra import random_signs
from xmhash.methods.baselines.dlfh import DLFH
from xmhash.methods.latent_factors import update_codes


@pytest.mark.parametrize("r", [5, 16, 33])
def test_sweep_equals_the_formula(r):
    rng = np.random.default_rng(r)
    B, C, S = random_signs(rng, 60, r), random_signs(rng, r, r), rng.random((60, r)) < 0.3
    expected, a = B.astype(float), 8 / r
    for k in range(r):
        gradient = a * (S - expit(a * expected @ C.T)) @ C[:, k]
        expected[:, k] = np.where(gradient + r * a**2 / 4 * expected[:, k] > 0, 1, -1)
    assert (expected != B).any()
    update_codes(B, C, S, 8.0)
    np.testing.assert_array_equal(B, expected)


def test_hash_functions_are_uncentered_least_squares(toy):
    views, labels = toy(multi_label=True)
    tags = sparse.random_array((len(labels), 30), density=0.015, rng=0).toarray()
    views = {"image": views["image"] + 1, "text": tags}
    model = DLFH(16, random_state=0).fit(views, labels)
    for name, X in views.items():
        W = np.linalg.lstsq(X, model.codes_[name], rcond=None)[0]
        varies = np.ptp(model.codes_[name], axis=0) > 0  # the other bits are fixed at their value
        np.testing.assert_allclose(model.functions_[name][-1].weights, W * varies, atol=1e-2)


def test_retrieves_with_fewer_rows_than_bits(toy):
    views, labels = toy(n=50)
    data = xm.Dataset.from_arrays(views, labels, is_query=np.arange(50) < 10)
    model = DLFH(64, random_state=0).fit(data.train.views, data.train.labels)
    assert xm.evaluate(model, data)["map"].min() > 0.9


def test_reference_row_on_mirflickr(shared_data):
    data = xm.load("mirflickr-rebuilt")
    model = DLFH(32, random_state=0).fit(data.train.views, data.train.labels)
    np.testing.assert_allclose(xm.evaluate(model, data)["map"], [0.779, 0.846], atol=0.015)
