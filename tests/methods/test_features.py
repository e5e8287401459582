"""Feature matrices, their cache and the shared numerics, against direct formulas."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from xmhash.methods import features, spill
from xmhash.methods.algebra import compute_rms_spread, is_mostly_zero, random_signs
from xmhash.methods.baselines.linear_features import IncrementalProduct, build_linear_features
from xmhash.methods.feature_cache import MAX_CACHED_RESULTS, NO_CACHE, FeatureCache
from xmhash.methods.steps import apply_steps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("density", "offset"), [(1.0, 0), (1.0, 1e5), (0.03, 0)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("memory_limit", [0, 15_000, 10**9])
def test_kernel_features_equal_the_formula(monkeypatch, rng, density, offset, dtype, memory_limit):
    monkeypatch.setattr(features, "BLOCK_ROWS", 64)  # two blocks that stack, and one that does not
    monkeypatch.setattr(features, "MAX_HELD_BYTES", memory_limit)
    monkeypatch.setattr(features, "MAX_FLOAT64_ENTRIES", 0 if dtype == np.float32 else 10**9)
    X = rng.random((170, 200)) * (rng.random((170, 200)) < density) + offset
    view = sparse.csr_array(X) if density < 1 else X
    landmarks = features.draw_landmarks(view[:150], 25, rng)
    Phi = features.kernel_features(view[:150], landmarks)

    distances = cdist(X, landmarks)
    K = np.exp(-(distances**2) / (2 * distances[:150].mean() ** 2))
    train, new = np.split(K - K[:150].mean(axis=0), [150])
    W, T = rng.normal(size=(25, 3)), rng.normal(size=(150, 3))
    assert Phi.dtype == dtype
    tolerance = 2e-4 if dtype == np.float32 else 1e-7
    for actual, expected in [
        (Phi.toarray(), train),
        (apply_steps(Phi.steps, view[150:]), new),
        (Phi @ W, train @ W),
        (Phi.multiply_transposed(T), train.T @ T),
        (Phi.multiply_transposed_difference(T, T.clip(max=1)), train.T @ (T - T.clip(max=1))),
        (Phi.gram, train.T @ train),
        (Phi.ridge(T, 0.1), np.linalg.solve(train.T @ train + 0.1 * np.eye(25), train.T @ T)),
    ]:
        np.testing.assert_allclose(actual, expected, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("density", [0.02, 1.0])
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_linear_features_equal_the_centered_matrix(rng, density, convert):
    X = rng.random((200, 30)) * (rng.random((200, 30)) < density)
    Phi, expected = build_linear_features(convert(X)), X - X.mean(axis=0)
    W, B, M = rng.normal(size=(30, 5)), random_signs(rng, 200, 5), rng.random((200, 200))
    assert sparse.issparse(Phi.get_rows()) == (density < 1)
    assert np.allclose(Phi.toarray(), expected)
    assert np.allclose(apply_steps(Phi.steps, X), expected)
    assert np.allclose(Phi @ W, expected @ W)
    assert np.allclose(Phi.build_linear_step(W)(X), expected @ W)
    assert np.allclose(Phi.gram, expected.T @ expected)
    assert np.allclose(
        Phi.compute_quadratic_form(sparse.csr_array(M + M.T)), expected.T @ (M + M.T) @ expected
    )
    product = IncrementalProduct(Phi)
    for flipped_fraction in (0.5, 0.01, 0, 0.01):
        B = np.where(rng.random(B.shape) < flipped_fraction, -B, B)
        assert np.allclose(product(B), expected.T @ B)


@pytest.mark.parametrize(("free_bytes", "expected_call_count"), [(10**9, 3), (1500, 7), (0, 9)])
def test_blocks_are_recomputed_when_the_disk_is_full(monkeypatch, rng, free_bytes, expected_call_count):
    monkeypatch.setattr(spill.shutil, "disk_usage", lambda _: SimpleNamespace(free=free_bytes))
    blocks, calls, file = rng.random((3, 10, 8)), [], spill.SpillFile()
    for key in 3 * [0, 1, 2]:
        block = file.get_or_compute(key, lambda key=key: calls.append(key) or blocks[key])
        np.testing.assert_array_equal(block, blocks[key])
    assert len(calls) == expected_call_count


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_rms_spread_equals_the_root_of_the_total_variance(rng, convert):
    X = rng.random((600, 7)) * (rng.random((600, 7)) < 0.3) + [1e6, 0, 0, 0, 0, 0, 0]
    assert compute_rms_spread(convert(X)) == pytest.approx(np.sqrt(X.var(axis=0).sum()))
    assert compute_rms_spread(convert(X), np.zeros(7)) == pytest.approx(np.linalg.norm(X) / np.sqrt(600))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_mostly_zero_means_under_five_percent(convert):
    assert is_mostly_zero(convert(np.eye(21)))
    assert not is_mostly_zero(convert(np.eye(19)))


def test_cache_shares_kernel_features_only_for_the_same_view_and_parameters(rng):
    X, Y, unregistered = rng.random((3, 20, 4))
    cache = FeatureCache({"image": X, "text": Y})

    def get_features(view, landmarks=X[:5], sigma="mean"):
        return features.kernel_features(view, landmarks, sigma, cache=cache)

    Phi = get_features(X)
    assert get_features(X, X[:5].copy()) is Phi
    assert all(
        other is not Phi for other in (get_features(Y), get_features(X, X[1:6]), get_features(X, sigma=1))
    )
    assert get_features(unregistered) is not get_features(unregistered)


def test_derived_views_have_their_own_results():
    X = np.eye(2)
    cache = FeatureCache({"image": X})
    doubled = cache.derive_view([X], "doubled", lambda: 2 * X)
    assert cache.derive_view([X], "doubled", lambda: 2 * X) is doubled
    assert [cache.get_or_compute([view], "sum", view.sum) for view in (X, doubled)] == [2, 4]
    assert cache.get_or_compute([doubled], "sum", object) == 4


def test_cache_evicts_the_least_recently_used_result():
    X = np.eye(2)
    cache = FeatureCache({"image": X})
    results = [cache.get_or_compute([X], key, object) for key in range(MAX_CACHED_RESULTS)]
    cache.get_or_compute([X], 0, object)
    cache.get_or_compute([X], "new", object)
    assert cache.get_or_compute([X], 0, object) is results[0]
    assert cache.get_or_compute([X], 1, object) is not results[1]


@pytest.mark.parametrize("views", [[], [np.eye(2)]])
def test_the_default_cache_stores_nothing(views):
    assert NO_CACHE.get_or_compute(views, "key", object) is not NO_CACHE.get_or_compute(views, "key", object)
