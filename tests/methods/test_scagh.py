"""SCAGH against its objective written out with dense matrices, and against cvxpy."""

import warnings
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

import xmhash as xm
from xmhash.methods import CollapseWarning, features
from xmhash.methods.scagh import model as scagh_module
from xmhash.methods.scagh import updates
from xmhash.methods.steps import apply_steps

CASES = {
    "plain": ({}, 16),
    "fewer bits than classes": ({"classes": 7}, 4),
    "multi-label": ({"multi_label": True}, 16),
    "multi-label, fewer bits than classes": ({"classes": 7, "multi_label": True}, 3),
    "three views": ({"widths": (("a", 9), ("b", 12), ("c", 7))}, 8),
    "a view narrower than the classes": ({"classes": 6, "widths": (("a", 3), ("b", 12))}, 8),
}
WEIGHTS = [(1e4, 10, 100), (0.5, 0.01, 0.1), (0, 0, 1)]  # γ, λ, β; small ones let no term hide another


def build_problem(toy, case, weights, n=60):
    options, n_bits = CASES[case]
    views, labels = toy(n, **options)
    p = updates.Problem([features.Features(X) for X in views.values()], labels.astype(float), *weights)
    return p, updates.initialize_state(p, n_bits, 2 * labels.shape[1], np.random.default_rng(0))


def pad_view(Phi, W):
    """Give a narrow view zero columns, and W the rows that complete its orthonormal columns."""
    q, c = W.shape
    if q >= c:
        return Phi, W
    return np.pad(Phi, ((0, 0), (0, c - q))), np.vstack([W, np.linalg.svd(W)[2][q:]])


def compute_dense_terms(p, s):
    B, views = s.B.astype(float), [pad_view(Phi.toarray(), W) for Phi, W in zip(p.Phi, s.W)]
    R = [np.sum((Phi - s.Z @ s.A.T @ W.T) ** 2) for Phi, W in views]
    return {
        "reconstruction": s.alpha**2 @ R,
        "spread": p.beta * np.sum(s.Z**2),
        "graph": -2 * p.graph_weight * np.sum(B * (s.Z @ s.Bs)),
        "label_graph": p.lam * np.sum((s.Z - p.L @ s.A) ** 2),
        "label_codes": p.gamma * np.sum((B - p.L @ s.P) ** 2),
    }


def compute_dense_total(p, s):
    return sum(compute_dense_terms(p, s).values())


def assert_orthonormal(M):
    np.testing.assert_allclose(np.linalg.svd(M, compute_uv=False), 1, atol=1e-9)


@pytest.fixture
def states(monkeypatch):
    """Every (problem, state) whose objective a fit records."""
    recorded = []

    def record(p, s):
        recorded.append((p, replace(s)))
        return updates.compute_objective_terms(p, s)

    monkeypatch.setattr(scagh_module, "compute_objective_terms", record)
    return recorded


@pytest.mark.parametrize("weights", WEIGHTS)
@pytest.mark.parametrize("case", CASES)
def test_no_update_raises_the_objective_or_breaks_a_constraint(toy, case, weights):
    p, s = build_problem(toy, case, weights)
    value, decreases = compute_dense_total(p, s), dict.fromkeys(updates.UPDATES, 0.0)
    for update in updates.UPDATES * 8:
        update(p, s)
        before, value = value, compute_dense_total(p, s)
        assert value <= before + 1e-12 * abs(before), update.__name__
        decreases[update] += before - value
        assert updates.compute_objective_terms(p, s) == pytest.approx(compute_dense_terms(p, s), rel=1e-9)
        for M in (s.A, s.P, *s.W):
            assert_orthonormal(M)
        assert s.Z.min() >= 0 and s.alpha.min() > 0
        np.testing.assert_allclose([*s.Z.sum(axis=1), s.alpha.sum()], 1)
        assert set(np.unique(s.B)) | set(np.unique(s.Bs)) == {-1, 1}
    if weights == WEIGHTS[0]:  # a step that did nothing would pass the checks above
        assert min(decreases.values()) > 1e-8


def test_the_closed_form_steps_reach_their_minima(toy):
    p, s = build_problem(toy, "multi-label", WEIGHTS[1], n=12)
    for update, name in ((updates.update_B, "B"), (updates.update_Bs, "Bs")):
        update(p, s)
        best = compute_dense_total(p, s)
        for index in np.ndindex(getattr(s, name).shape):
            flipped = getattr(s, name).copy()
            flipped[index] *= -1
            assert compute_dense_total(p, replace(s, **{name: flipped})) >= best - 1e-9
    updates.update_alpha(p, s)
    grid = [compute_dense_total(p, replace(s, alpha=np.array([a, 1 - a]))) for a in np.linspace(0, 1, 201)]
    assert compute_dense_total(p, s) <= min(grid) + 1e-9


@pytest.mark.parametrize("weights", WEIGHTS[:2])
def test_repeated_z_steps_reach_the_solution_of_cvxpy(toy, weights):
    import cvxpy as cp

    p, s = build_problem(toy, "multi-label", weights, n=15)
    updates.update_alpha(p, s)
    Z = cp.Variable(s.Z.shape, nonneg=True)
    cost = p.beta * cp.sum_squares(Z) + p.lam * cp.sum_squares(Z - p.L @ s.A)
    cost -= 2 * cp.sum(cp.multiply(s.B.astype(float), Z @ s.Bs.astype(float)))
    for alpha, Phi, W in zip(s.alpha, p.Phi, s.W):
        cost += alpha**2 * cp.sum_squares(Phi.toarray() - Z @ (W @ s.A).T)
    cp.Problem(cp.Minimize(cost), [cp.sum(Z, axis=1) == 1]).solve(
        cp.CLARABEL, tol_gap_abs=1e-12, tol_gap_rel=1e-12
    )
    assert np.abs(s.Z - Z.value).max() > 0.05
    for _ in range(200):
        updates.update_Z(p, s)
    np.testing.assert_allclose(s.Z, Z.value, atol=1e-5)


@pytest.mark.parametrize("variant", scagh_module.VARIANTS)
@pytest.mark.filterwarnings("ignore::xmhash.methods.CollapseWarning")
def test_history_is_the_dense_objective_and_never_rises(toy, states, variant):
    model = xm.SCAGH(16, variant=variant, n_starts=1, random_state=0).fit(*toy(80, multi_label=True))
    assert len(states) == model.n_iter_ > 1
    for name in compute_dense_terms(*states[0]):
        expected = [compute_dense_terms(p, s)[name] for p, s in states]
        np.testing.assert_allclose(model.history_[name], expected, rtol=1e-9)
    total = model.history_["total"]
    np.testing.assert_allclose(total, [compute_dense_total(p, s) for p, s in states], rtol=1e-9)
    assert (np.diff(total) <= 1e-12 * np.abs(total[1:])).all()
    np.testing.assert_array_equal(model.codes_["text"], states[-1][1].B)


@pytest.mark.filterwarnings("ignore::xmhash.methods.CollapseWarning")
def test_each_variant_drops_what_it_names(toy, states):
    views, labels = toy(80)

    def fit(variant):
        states.clear()
        return xm.SCAGH(16, variant=variant, n_starts=1, random_state=0).fit(views, labels).history_

    assert all(term.all() for term in fit("full").values())
    assert not np.allclose(states[0][1].A, states[-1][1].A)
    unlabelled = fit("L")
    assert not unlabelled["label_graph"].any() and not unlabelled["label_codes"].any()
    assert not fit("no-graph")["graph"].any()
    fit("A")
    np.testing.assert_array_equal(states[0][1].A, states[-1][1].A)
    fit("K")
    np.testing.assert_allclose(states[0][0].Phi[0].toarray(), views["image"] - views["image"].mean(axis=0))
    fit("labels-only")
    np.testing.assert_array_equal(states[-1][1].B, np.where(labels @ states[0][1].P > 0, 1, -1))


def test_a_seed_fixes_the_codes(toy):
    views, labels = toy(80)
    a, b, c = (xm.SCAGH(16, random_state=seed).fit(views, labels) for seed in (1, 1, 2))
    np.testing.assert_array_equal(a.codes_["image"], b.codes_["image"])
    np.testing.assert_array_equal(a.encode(views["text"] + 1, "text"), b.encode(views["text"] + 1, "text"))
    assert (a.codes_["image"] != c.codes_["image"]).any()


def test_a_duplicate_codeword_causes_a_restart(toy):
    views, labels = toy(60, classes=6)
    restart_count = 0
    for seed in range(10):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", CollapseWarning)
            once = xm.SCAGH(4, n_starts=1, random_state=seed).fit(views, labels)
        collapsed = len(np.unique(once.codes_["text"], axis=0)) < 6
        assert collapsed == any(w.category is CollapseWarning for w in caught)
        model = xm.SCAGH(4, n_starts=30, random_state=seed).fit(views, labels)
        assert (model.n_starts_ > 1) == collapsed
        assert len(np.unique(model.codes_["text"], axis=0)) == 6
        restart_count += collapsed
    assert restart_count


def test_only_an_unconverged_fit_warns(toy):
    with pytest.warns(ConvergenceWarning, match="SCAGH.*max_iter=2"):
        xm.SCAGH(16, max_iter=2, random_state=0).fit(*toy(80))
    with warnings.catch_warnings():
        warnings.simplefilter("error", ConvergenceWarning)
        assert xm.SCAGH(16, max_iter=2, tol=0, random_state=0).fit(*toy(80)).n_iter_ == 2
        assert xm.SCAGH(16, random_state=0).fit(*toy(80)).n_iter_ < 30


def test_unavoidable_collapse_warns(toy):
    with pytest.warns(CollapseWarning, match="collapsed"):
        xm.SCAGH(2, n_starts=3, random_state=0).fit(*toy(60, classes=6))


def compute_reference_kernel(X, U, new):
    sigma = cdist(X, U).mean()
    train, other = (np.exp(-cdist(rows, U, "sqeuclidean") / (2 * sigma**2)) for rows in (X, new))
    return train - train.mean(axis=0), other - train.mean(axis=0)


def test_hash_functions_are_ridge_regressions_on_the_kernel_features(toy):
    views, labels = toy(100, classes=10)
    model = xm.SCAGH(16, theta=0.3, random_state=0).fit({v: X[:70] for v, X in views.items()}, labels[:70])
    for view, X in views.items():
        train, new = compute_reference_kernel(X[:70], X[:70], X[70:])  # so few rows are all landmarks
        F = np.linalg.solve(train.T @ train + 0.3 * np.eye(70), train.T @ model.codes_[view])
        np.testing.assert_allclose(apply_steps(model.functions_[view], X[70:]), new @ F, atol=1e-6)
        np.testing.assert_array_equal(model.encode(X[70:], view), np.where(new @ F > 0, 1, -1))


@pytest.mark.parametrize("method", ["scagh", "vhc", "srlch", "rdmh", "gsph"])
def test_a_bit_that_all_classes_share_is_the_same_for_new_items(toy, method):
    views, labels = toy(100, classes=2)
    model = xm.make(method, n_bits=32, random_state=0).fit({v: X[:70] for v, X in views.items()}, labels[:70])
    for view, B in model.codes_.items():
        shared = np.ptp(B, axis=0) == 0
        assert set(B[0, shared]) == {-1, 1}
        assert (model.encode(views[view][70:], view, target=view)[:, shared] == B[0, shared]).all()


def test_a_float32_fit_in_blocks_matches_the_float64_one(toy, monkeypatch):
    views, labels = toy(4200)  # more rows than any step takes at once
    options = {"n_landmarks": 20, "max_iter": 5, "tol": 0, "random_state": 0}
    start = updates.initialize_state

    def initialize_in_float64(p, *args):  # a generator draws other numbers in float32
        s = start(replace(p, L=p.L.astype(float)), *args)
        return replace(s, Z=s.Z.astype(p.L.dtype))

    monkeypatch.setattr(scagh_module, "initialize_state", initialize_in_float64)
    double = xm.SCAGH(16, **options).fit(views, labels)
    monkeypatch.setattr(features, "MAX_FLOAT64_ENTRIES", 0)
    monkeypatch.setattr(features, "MAX_HELD_BYTES", 100_000)
    single = xm.SCAGH(16, **options).fit(views, labels)
    assert (single.graph_.dtype, double.graph_.dtype) == (np.float32, np.float64)
    np.testing.assert_array_equal(single.codes_["text"], double.codes_["text"])
    for name, values in double.history_.items():
        np.testing.assert_allclose(single.history_[name], values, rtol=1e-3)


@pytest.mark.parametrize("method", [xm.SCAGH, xm.VHC])
def test_bad_data_gets_a_clear_error(toy, method):
    views, labels = toy(40)
    with_nan = views["text"].copy()
    with_nan[3, 2] = np.nan
    model = method(16, random_state=0).fit(views, labels)
    for call, message in [
        (lambda: method().fit({**views, "text": with_nan}, labels), "text.*NaN"),
        (lambda: method().fit({**views, "text": views["text"][:39]}, labels), "39"),
        (lambda: method().fit(views, labels[:39]), "39"),
        (lambda: method().fit(views, np.zeros(40, int)), "one class"),
        (lambda: model.encode(with_nan, "text"), "NaN"),
        (lambda: model.encode(views["text"], "image"), "20 features, not 12"),
        (lambda: model.encode(views["text"], "audio"), "unknown view 'audio'"),
        (lambda: method().encode(views["text"], "text"), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize(
    "bad",
    [{"n_bits": 0}, {"n_anchors": 3}, {"variant": "Z"}, {"gamma": -1}, {"beta": np.nan}, {"max_iter": 0}],
)
def test_a_bad_parameter_is_named(toy, bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        xm.SCAGH(**bad).fit(*toy(40))


@pytest.mark.parametrize(
    ("n_bits", "learned", "encoded"),
    [(16, (0.366, 0.742), (0.271, 0.392)), (64, (0.396, 0.758), (0.299, 0.444))],
)
def test_wiki_matches_an_independent_implementation(shared_data, n_bits, learned, encoded):
    """The expected mAPs, image→text and text→image, are 5-seed means from plain float64 code."""
    data = xm.load("wiki")
    models = [xm.SCAGH(n_bits, random_state=s).fit(data.train.views, data.train.labels) for s in range(3)]
    for database, expected in (("learned", learned), ("encoded", encoded)):
        actual = np.mean([xm.evaluate(model, data, database)["map"] for model in models], axis=0)
        np.testing.assert_allclose(actual, expected, atol=0.02)
