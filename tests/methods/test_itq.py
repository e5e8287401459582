"""ITQ against direct formulas and brute force, and on data of unusual shapes."""

from itertools import product

import numpy as np
import pytest
from scipy import linalg, sparse

import xmhash as xm
from xmhash.methods import FeatureCache
from xmhash.methods.algebra import normalize_rows
from xmhash.methods.itq import canonical, coordinates, quantization


def generate_pairs(row_count, widths=(30, 20), rank=12, noise=0.3, seed=0):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=(row_count, rank))
    return {
        name: latent @ rng.normal(size=(rank, width)) + noise * rng.normal(size=(row_count, width))
        for name, width in zip(("image", "text"), widths)
    }


def take_rows(views, rows):
    return {name: X[rows] for name, X in views.items()}


def compute_top_1_recall(model, views, rescore=True):
    index = xm.HammingIndex(model.encode_database(views)["image"])
    scores = model.decision_function(views["text"], "text") if rescore else None
    _, ids = index.search(model.encode(views["text"], "text"), 1, query_scores=scores)
    return np.mean(ids[:, 0] == np.arange(len(ids)))


@pytest.mark.parametrize("widths", [(7, 4), (4, 7)])
def test_canonical_pairs_solve_the_regularized_eigenproblem(widths):
    C = np.cov(np.hstack(list(generate_pairs(200, widths).values())).T)
    d = widths[0]
    Cxx, Cyy, Cxy = C[:d, :d], C[d:, d:], C[:d, d:]
    Wx, Wy, correlations = canonical.find_canonical_pairs(Cxx, Cyy, Cxy, 0.5)
    Rx, Ry = (M + 0.5 * np.linalg.eigvalsh(M).mean() * np.eye(len(M)) for M in (Cxx, Cyy))
    expected = np.sqrt(linalg.eigvalsh(Cxy @ np.linalg.solve(Ry, Cxy.T), Rx)[::-1][:4])
    np.testing.assert_allclose(Wx.T @ Cxy @ Wy, np.diag(expected), atol=1e-5)
    np.testing.assert_allclose(correlations, expected, atol=1e-5)
    np.testing.assert_allclose([Wx.T @ Rx @ Wx, Wy.T @ Ry @ Wy], [np.eye(4)] * 2, atol=1e-4)


def test_rotation_updates_lower_the_quantization_loss():
    rng = np.random.default_rng(0)
    Z, R = rng.normal(size=(300, 6)), quantization.draw_rotation(6, 10, rng)
    losses = []
    for _ in range(8):
        losses.append(np.square(np.sign(Z @ R) - Z @ R).sum())
        R = quantization.update_rotation(Z, R)
    assert (np.diff(losses) < 0).all()
    np.testing.assert_allclose(R @ R.T, np.eye(6), atol=1e-6)


def test_database_codes_approach_the_brute_force_optimum():
    rng = np.random.default_rng(0)
    Z = normalize_rows(rng.normal(size=(100, 6)))
    D, gain = quantization.fit_decoder(Z, quantization.draw_rotation(6, 8, rng))

    def compute_losses(B):
        return np.square(Z - B @ D).sum(-1) + quantization.GAIN_WEIGHT * ((B @ D * Z).sum(-1) - gain) ** 2

    optimum = compute_losses(np.array(list(product([-1, 1], repeat=8)))[:, None]).min(axis=0)
    found, initial = map(compute_losses, [quantization.quantize_projections(Z, D, gain), np.sign(Z @ D.T)])
    assert (found <= initial + 1e-6).all()
    assert np.isclose(initial, optimum).mean() < 0.5 and np.isclose(found, optimum).mean() > 0.9


def test_new_texts_find_their_images_and_rescoring_helps():
    views = generate_pairs(900)
    model = xm.make("itq", n_bits=16, random_state=0).fit(take_rows(views, slice(600)))
    new_views = take_rows(views, slice(600, None))
    assert compute_top_1_recall(model, new_views) > compute_top_1_recall(model, new_views, False) + 0.1 > 0.4


def test_bits_beyond_the_rank_still_add_precision():
    views = generate_pairs(700, widths=(30, 4), rank=4, noise=0.01)
    models = [xm.make("itq", n_bits=r, random_state=0).fit(take_rows(views, slice(500))) for r in (4, 64)]
    short, long = (compute_top_1_recall(model, take_rows(views, slice(500, None))) for model in models)
    assert models[1].settings_["n_components"] == 4 and long > short + 0.4


def test_validation_selects_alignment_only_for_views_that_share_a_space():
    rng = np.random.default_rng(0)
    image = rng.normal(size=(200, 100))
    text = image + 1.5 * rng.normal(size=image.shape)
    for columns, is_shared in (np.arange(100), True), (rng.permutation(100), False):
        model = xm.make("itq", random_state=0).fit({"image": image, "text": text[:, columns]})
        assert (model.settings_["alignment"] > 0) == is_shared


def test_a_wide_sparse_view_is_reduced_without_densifying(monkeypatch, tmp_path):
    monkeypatch.setattr(coordinates, "SUBSPACE_WIDTH", 64)
    rng = np.random.default_rng(0)
    words = sparse.coo_array(rng.random((500, 40)) < 0.15)
    text = sparse.csr_array((words.data, (words.row, 2500 * words.col)), shape=(500, 100_000))
    views = {"image": words @ rng.normal(size=(40, 50)), "text": text}
    xm.make("itq", random_state=0).fit(take_rows(views, slice(400))).save(tmp_path / "model.npz")
    assert (
        compute_top_1_recall(xm.load_model(tmp_path / "model.npz"), take_rows(views, slice(400, None))) > 0.9
    )


@pytest.mark.parametrize("width", [1, 30, 3000])
@pytest.mark.parametrize("row_count", [2, 3, 12])
def test_tiny_sets_give_distinct_codes(row_count, width):
    views = generate_pairs(row_count, (width, width))
    model = xm.make("itq", n_bits=32, random_state=0).fit(views)
    assert len(np.unique(model.codes_["image"], axis=0)) >= (2 if width == 1 else row_count)


def test_one_analysis_serves_every_length_and_seed(monkeypatch):
    views, calls = generate_pairs(200, (20, 20)), []
    cache, find_pairs = FeatureCache(views), canonical.find_canonical_pairs
    expected = xm.make("itq", n_bits=32, random_state=1).fit(views).codes_["text"]
    monkeypatch.setattr(canonical, "find_canonical_pairs", lambda *a: calls.append(a) or find_pairs(*a))
    for n_bits, seed in (24, 0), (32, 1):
        calls.clear()
        model = xm.make("itq", n_bits=n_bits, random_state=seed)
        model.feature_cache = cache
        model.fit(views)
    assert not calls and np.array_equal(model.codes_["text"], expected)


@pytest.mark.parametrize(
    "parameters",
    [{"alignment": 0.2}, {"ridge": -1}, {"power": "auto"}, {"n_components": 65}, {"n_iter": 1.5}],
)
def test_bad_parameters_are_rejected(parameters):
    with pytest.raises(ValueError, match=next(iter(parameters))):
        xm.make("itq", **parameters).fit(generate_pairs(30))
