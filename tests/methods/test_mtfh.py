"""MTFH's grouped, factored updates against a dense transcription, and its unequal lengths."""

import numpy as np
import pytest
from sklearn.exceptions import ConvergenceWarning

import xmhash as xm
from xmhash.methods.algebra import normalize_rows, sgn
from xmhash.methods.baselines.label_groups import group_label_rows
from xmhash.methods.baselines.mtfh_solver import TriFactorization

LENGTHS = {"image": 12, "text": 20}


def vote_dense(A, T, G, rng, as_released):
    total, codes, r = 0, A.copy(), len(G)
    for _ in range(3):
        codes = codes if as_released else A.copy()
        for _ in range(10):
            previous = codes.copy()
            for k in range(rng.integers(r) + 1) if as_released else rng.permutation(r):
                others = np.arange(r) != k
                codes[:, k] = sgn(T[:, k] - codes[:, others] @ G[others, k])
            if np.array_equal(previous, codes):
                break
        total = total + codes
    return np.sign(total)


@pytest.mark.parametrize("as_released", [False, True])
def test_updates_equal_the_dense_transcription(toy, as_released):
    a, b, lam, r1, r2 = 0.4, 0.3, 0.1, 5, 7
    labels = [toy(n=n, classes=5, multi_label=True, seed=n)[1] for n in (70, 50)]
    groups = [group_label_rows(L) for L in labels]
    rng, dense_rng = np.random.default_rng(0), np.random.default_rng()
    solver = TriFactorization(groups, [r1, r2], a, b, lam, as_released, rng)
    dense_rng.bit_generator.state = rng.bit_generator.state

    def expand_codes():
        return [A[g.group_indices].astype(float) for A, g in zip(solver.B + solver.C, groups * 2)]

    def vote(A, T, G):
        return vote_dense(A, T, G, dense_rng, as_released)

    S = normalize_rows(labels[0]) @ normalize_rows(labels[1]).T
    B1, B2, C1, C2 = expand_codes()
    for _ in range(3):
        M1 = np.linalg.solve(B1.T @ B1 + lam * np.eye(r1), B1.T @ C1)
        M2 = np.linalg.solve(B2.T @ B2 + lam * np.eye(r2), B2.T @ C2)
        B1 = vote(B1, a / r1 * S @ C2 + b * C1 @ M1.T, a / r1**2 * C2.T @ C2 + b * M1 @ M1.T)
        C2 = vote(C2, a / r1 * S.T @ B1 + b * B2 @ M2, a / r1**2 * B1.T @ B1)
        G = (1 - a) / r2**2 * C1.T @ C1 + b * (M1.T @ M1 if as_released else M2 @ M2.T)
        B2 = vote(B2, (1 - a) / r2 * S.T @ C1 + b * C2 @ M2.T, G)
        C1 = vote(C1, (1 - a) / r2 * S @ B2 + b * B1 @ M1, (1 - a) / r2**2 * B2.T @ B2)
        residuals = S - B1 @ C2.T / r1, S - C1 @ B2.T / r2, C1 - B1 @ M1, C2 - B2 @ M2
        objective = np.dot([a, 1 - a, b, b], [np.square(R).sum() for R in residuals])

        solver.update_factors()
        assert all(map(np.array_equal, expand_codes(), (B1, B2, C1, C2)))
        assert np.allclose(solver.M[0], M1) and np.allclose(solver.M[1], M2)
        assert solver.compute_objective() == pytest.approx(objective)


def test_unpaired_views_of_unequal_lengths_retrieve_after_loading(toy, tmp_path):
    views, labels = toy(n=300)
    rows = {"image": slice(0, 80), "text": slice(80, 200)}
    model = xm.make("mtfh", n_bits=LENGTHS, random_state=0)
    model.fit({v: views[v][rows[v]] for v in views}, {v: labels[rows[v]] for v in views})
    model.save(tmp_path / "model.npz")
    loaded = xm.load_model(tmp_path / "model.npz")
    assert {v: B.shape for v, B in loaded.codes_.items()} == {"image": (80, 12), "text": (120, 20)}
    for view, target in ("image", "text"), ("text", "image"):
        queries = loaded.encode(views[view][200:], view)
        own_codes = model.encode(views[view][200:], view, target=view)
        assert np.array_equal(queries, sgn(own_codes @ model.translations_[view]))
        assert (
            xm.mean_average_precision(queries, loaded.codes_[target], labels[200:], labels[rows[target]])
            > 0.9
        )


def test_paired_queries_and_bad_parameters_are_rejected(toy):
    views, labels = toy(n=60)
    with pytest.raises(ValueError, match="cannot be fused"):
        xm.make("mtfh", n_bits=LENGTHS, random_state=0).fit(views, labels).encode(views, target="text")
    with pytest.raises(ValueError, match="alpha must be above 0 and below 1, but is 1"):
        xm.make("mtfh", alpha=1).fit(views, labels)
    with pytest.raises(ValueError, match="n_bits names the views"):
        xm.make("mtfh", n_bits={"image": 8}).fit(views, labels)


def test_iteration_limit_warns(toy):
    with pytest.warns(ConvergenceWarning, match="max_iter=1"):
        xm.make("mtfh", n_bits=16, max_iter=1, random_state=0).fit(*toy(n=60))
