"""The contract that every registered method must satisfy."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import xmhash as xm
from xmhash.methods import METHODS, FeatureCache

pytestmark = pytest.mark.filterwarnings(
    "ignore::xmhash.methods.CollapseWarning", "ignore::sklearn.exceptions.ConvergenceWarning"
)
TRAIN_ROWS, QUERY_ROWS = 120, 120
SHORT_SCHEDULES = {
    name: {"n_epochs": 15, "batch_size": 32, "n_hidden": 64} for name in ("dcmh", "prdh", "dgcpn")
}
VARIANTS = [
    ("agh", {"form": "independent"}),
    ("sgh", {"form": "independent"}),
    ("scm", {"solver": "orth"}),
    ("seph", {"anchors": "kmeans"}),
    ("gsph", {"anchors": "kmeans"}),
    ("mtfh", {"as_released": True}),
    ("ocmfh", {"as_released": True}),
    ("ocmfh", {"chunk_size": 50}),
]
CASES = [(name, {}) for name in METHODS] + VARIANTS


@pytest.fixture(params=CASES, ids=lambda case: "-".join([case[0], *map(str, case[1].values())]))
def model(request):
    name, variant = request.param
    if name in SHORT_SCHEDULES:
        pytest.importorskip("torch")
    return xm.make(name, n_bits=16, random_state=0, **SHORT_SCHEDULES.get(name, {}), **variant)


@pytest.fixture
def problem(toy):
    return toy(n=TRAIN_ROWS, noise=0.5)


@pytest.fixture
def problem_with_queries(toy):
    return toy(n=TRAIN_ROWS + QUERY_ROWS, noise=0.5)


def map_views(views, function):
    return {name: function(X) for name, X in views.items()}


def collect_codes(model, views):
    queries = [model.encode(X, name) for name, X in views.items()]
    return np.hstack([*queries, *model.codes_.values(), *model.encode_database(views).values()])


def assert_retrieves_new_rows(model, views, labels, rows=slice(-QUERY_ROWS), convert_labels=np.array):
    """Fit on `rows`, and require a lead over chance among the last QUERY_ROWS, which training never sees.

    Retrieval is across views, or within each view for a method that ignores the pairing.
    """
    model.fit(map_views(views, lambda X: X[rows]), convert_labels(labels[rows]))
    views, labels = map_views(views, lambda X: X[-QUERY_ROWS:]), labels[-QUERY_ROWS:]
    is_unpaired = type(model).__name__ == "ATH" or getattr(model, "form", "") == "independent"
    database, tied_codes = model.encode_database(views), np.ones((QUERY_ROWS // 2, 1))
    chance = xm.mean_average_precision(tied_codes, tied_codes, labels[::2], labels[1::2])
    for view, target in zip(views, views if is_unpaired else reversed(views)):
        queries = model.encode(views[view], view, target)
        score = xm.mean_average_precision(queries[::2], database[target][1::2], labels[::2], labels[1::2])
        assert score > chance + 0.1 * (1 - chance), f"{view} → {target}: {score:.3f}, chance {chance:.3f}"


@pytest.mark.parametrize("n_bits", [1, 13, 40])
def test_codes_are_int8_signs(model, problem, n_bits):
    views, labels = problem
    assert model.set_params(n_bits=n_bits).fit(views, labels) is model
    for name, X in views.items():
        for codes, n in [
            (model.codes_[name], 120),
            (model.encode(X[:7], name), 7),
            (model.encode(X[:1], name), 1),
        ]:
            assert codes.shape == (n, n_bits) and codes.dtype == np.int8
            assert set(np.unique(codes)) <= {-1, 1}


def test_scores_have_the_signs_of_the_query_codes(model, problem):
    views, labels = problem
    model.fit(views, labels)
    if not model.has_scores:
        with pytest.raises(ValueError, match="no decision_function"):
            model.decision_function(views["text"], "text")
        return
    for query in (views["text"], "text"), (views["image"], "image", "image"):
        scores = model.decision_function(*query)
        assert scores.dtype == np.float64 and len(np.unique(np.abs(scores))) > 2
        assert np.array_equal(np.where(scores > 0, 1, -1), model.encode(*query))


def test_seed_clone_and_refit_give_the_same_codes(model, problem):
    views, labels = problem
    parameters = model.get_params()
    first = collect_codes(model.fit(views, labels), views)
    assert model.get_params() == parameters
    assert not hasattr(clone(model), "codes_")
    assert np.array_equal(first, collect_codes(clone(model).fit(views, labels.argmax(axis=1)), views))
    assert np.array_equal(first, collect_codes(model.fit(views, labels), views))
    # WASH and Classifier draw only landmarks, which here are all rows.
    if type(model).__name__ not in ("CCA", "SCM", "WASH", "Classifier"):
        other = collect_codes(model.set_params(random_state=1).fit(views, labels), views)
        assert not np.array_equal(first, other)


@pytest.mark.parametrize("name", ["mtfh", "batch", "dsfh", "classifier"])
def test_cached_features_serve_other_lengths_and_labels(toy, name):
    views, labels = toy(n=TRAIN_ROWS, multi_label=True)
    cache = FeatureCache(views)
    for n_bits, given_labels in (8, labels), (16, labels), (16, labels[::-1]):
        uncached, cached = (xm.make(name, n_bits=n_bits, random_state=0) for _ in range(2))
        cached.feature_cache = cache
        codes = [collect_codes(model.fit(views, given_labels), views) for model in (uncached, cached)]
        assert np.array_equal(*codes)


@pytest.mark.parametrize("convert", [np.array, np.float32, sparse.csr_array])
def test_inputs_are_left_unchanged(model, problem, convert):
    views, labels = problem
    given, given_labels = map_views(views, convert), labels.copy()
    collect_codes(model.fit(given, given_labels), given)
    assert np.array_equal(given_labels, labels)
    assert all((given[name] != convert(X)).sum() == 0 for name, X in views.items())


def test_saved_model_gives_the_same_codes(model, problem, tmp_path):
    views, labels = problem
    model.fit(views, labels).save(tmp_path / "model.npz")
    loaded = xm.load_model(tmp_path / "model.npz")
    assert type(loaded) is type(model) and loaded.get_params() == model.get_params()
    assert np.array_equal(collect_codes(loaded, views), collect_codes(model, views))


def test_multi_label_data(model, toy):
    assert_retrieves_new_rows(model, *toy(n=160 + QUERY_ROWS, classes=5, multi_label=True, noise=0.5))


def test_sparse_tags(model, problem_with_queries):
    views, labels = problem_with_queries
    rng = np.random.default_rng(0)
    tags = np.zeros((len(labels), 150), bool)
    for row, label in enumerate(labels.argmax(axis=1)):
        tags[row, 6 * label + rng.choice(6, 3, replace=False)] = True
    tags[:2] = False
    sparse_views = {**views, "text": sparse.csr_matrix(tags)}
    assert_retrieves_new_rows(model, sparse_views, labels)
    assert (model.encode(tags, "text") == model.encode(sparse_views["text"], "text")).mean() > 0.99


def append_price_column(X):
    return np.column_stack([X, np.random.default_rng(X.shape[1]).lognormal(5, 1.5, len(X))])


def insert_sentinel_cell(X):
    X = X.copy()
    X[7, 3] = 999999
    return X


FEATURE_TRANSFORMS = {
    "plain": lambda X: X,
    "constant columns": lambda X: np.column_stack([X, np.zeros(len(X)), np.full(len(X), 3.0)]),
    "repeated columns": lambda X: np.tile(X, 2),
    "tiny": lambda X: X * 1e-8,
    "huge": lambda X: X * 1e8,
    "huge float32": lambda X: np.float32(X * 1e8),
    "offset": lambda X: X + 1e8,
    "price column": append_price_column,
    "sentinel cell": insert_sentinel_cell,
    "bytes": lambda X: np.uint8((128 + 15 * X).clip(0, 255)),
}


@pytest.mark.parametrize("kind", FEATURE_TRANSFORMS)
def test_feature_ranges(model, problem_with_queries, kind):
    views, labels = problem_with_queries
    if kind == "bytes" and type(model).__name__ == "OCMFH" and model.as_released:
        pytest.skip("the released OCMFH does not center queries, and bytes have an offset of 128")
    assert_retrieves_new_rows(model, map_views(views, FEATURE_TRANSFORMS[kind]), labels)


@pytest.mark.parametrize("rows", [np.arange(120) % 60, np.arange(48)], ids=["duplicates", "few"])
def test_duplicate_or_few_rows(model, problem_with_queries, rows):
    assert_retrieves_new_rows(model, *problem_with_queries, rows)


def test_fewer_rows_than_features(model, problem):
    views, labels = map_views(problem[0], lambda X: X[:16]), problem[1][:16]
    assert len(np.unique(model.fit(views, labels).codes_["text"], axis=0)) >= 4


def test_unlabelled_rows_and_an_empty_class(model, problem_with_queries):
    def remove_labels(labels):
        padded = np.pad(labels, ((0, 0), (0, 1)))
        padded[::5] = 0
        return padded

    views, labels = problem_with_queries
    assert_retrieves_new_rows(model, views, labels, convert_labels=remove_labels)
    if model.supervised:  # the unlabelled training rows must be retrievable too
        queries, query_labels = model.encode(views["text"][-QUERY_ROWS:], "text"), labels[-QUERY_ROWS:]
        codes = model.codes_["image"][::5]
        assert xm.mean_average_precision(queries, codes, query_labels, labels[:TRAIN_ROWS:5]) > 0.6


def test_one_class_or_no_labels(model, problem):
    views, labels = problem
    for given, cause in [(np.zeros(120), "one class"), (0 * labels, "no training row"), (None, "missing")]:
        if model.supervised:
            with pytest.raises(ValueError, match=cause):
                model.fit(views, given)
        else:
            codes = collect_codes(model.fit(views, given), views)
            assert np.array_equal(codes, collect_codes(model.fit(views, labels), views))


def test_bad_training_input_is_rejected(model, problem):
    views, labels = problem
    image, with_nan = views["image"], views["image"].copy()
    with_nan[5, 2] = np.nan
    for X, cause in [
        (with_nan, "'image' has NaN or infinity in row 5"),
        (image[:-1], "unequal row counts"),
        (image.reshape(120, 4, 5), "raw pixels"),
        (np.ones_like(image), "every training row of view 'image' is the same"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit({**views, "image": X}, labels)
    for n_bits in (0, -8, 2.5, 10**6):
        with pytest.raises(ValueError, match="n_bits"):
            model.set_params(n_bits=n_bits).fit(views, labels)


def test_bad_queries_are_rejected(model, problem):
    views, labels = problem
    with pytest.raises(NotFittedError):
        model.encode(views["image"], "image")
    model.fit(views, labels)
    with pytest.raises(ValueError, match="unknown view 'sound'"):
        model.encode(views["image"], "sound")
    with pytest.raises(ValueError, match="trained with 12 features"):
        model.encode(views["image"], "text")
