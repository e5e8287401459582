"""Held-out databases and unseen classes, against direct fits and cases worked by hand."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.metrics import average_precision_score

import xmhash as xm
from xmhash.study import experiments, filter_rows, unseen_classes
from xmhash.study.protocols import select_held_out_data


def fit_scagh(data):
    return xm.make("scagh", data, n_bits=16, random_state=0).fit(data.train.views, data.train.labels)


@pytest.mark.parametrize("database", ["learned", "encoded", "fused"])
def test_equal_terms_scores_only_learned_codes_on_training_rows(data, database):
    results = experiments.equal_terms(data, [16], [0], ["scagh"])
    is_learned = database == "learned"
    split = data if is_learned else data.hold_out_database(0.5, seed=0)
    expected = xm.evaluate(fit_scagh(split), split, database)
    rows = filter_rows(results, database=database)
    assert rows["map"].tolist() == pytest.approx(expected["map"].tolist())
    assert set(rows.database_rows) == {"training rows" if is_learned else "held-out rows"}
    assert set(rows.training_rows) == {192 if is_learned else 96}
    assert results.data_hash.nunique() == 1


@pytest.mark.parametrize(
    ("train_count", "expected_sizes"), [(200, (100, 100)), (190, (95, 95)), (120, (120, 80))]
)
def test_the_held_out_database_has_no_training_row(toy, train_count, expected_sizes):
    index = np.arange(240)
    data = xm.Dataset.from_arrays(*toy(), is_query=index >= 200, is_train=index < train_count)
    held_out = select_held_out_data(data)
    assert (len(held_out.train), len(held_out.database)) == expected_sizes
    assert set(held_out.train.rows).isdisjoint(held_out.database.rows)
    assert held_out.query is data.query and select_held_out_data(held_out) is held_out


def test_held_out_lengths_limit_the_second_fit_and_a_papers_row_shares_the_first(data, computed_jobs):
    results = experiments.equal_terms(data, [8, 16], [0], ["cca"], held_out_lengths=[64])
    assert set(zip(results.database, results.bits)) == {
        ("learned", 8), ("learned", 16), ("encoded", 16), ("fused", 16)
    }  # fmt: skip
    paper_rows = experiments.run_paper_protocols(data, "vhc", [8, 16], [0], ["cca"])
    experiments.equal_terms(data, [16], [0], ["cca"], databases=["fused"])
    assert len(computed_jobs) == 3
    assert set(paper_rows.protocol) == {"encoded (training rows)"}


def test_equal_terms_rejects_an_unknown_database_and_data_without_labels(data, toy):
    with pytest.raises(ValueError, match="databases must list"):
        experiments.equal_terms(data, [16], [0], ["cca"], databases=["held-out"])
    unlabelled = xm.Dataset.from_arrays(toy()[0], None, is_query=np.arange(240) < 40)
    with pytest.raises(ValueError, match="requires labels"):
        experiments.equal_terms(unlabelled, [16], [0], ["cca"])


def test_radius_curves_and_queries_without_relevant_items_match_brute_force(toy):
    views, labels = toy(noise=3)
    is_query = (np.arange(240) % 5 == 0) | (labels[:, 0] > 0)  # no database row has class 0
    data = xm.Dataset.from_arrays(views, labels, is_query=is_query)
    row = experiments.equal_terms(data, [16], [0], ["scagh"], databases=["learned"]).iloc[0]
    model = fit_scagh(data)
    view, target = data.view_names
    distances = (model.encode(data.query.views[view], view)[:, None] != model.codes_[target]).sum(axis=2)
    is_relevant = data.query.labels @ data.train.labels.T > 0
    for radius in range(17):
        is_retrieved = distances <= radius
        hits = (is_retrieved & is_relevant).sum(axis=1)
        precision, recall = (hits / np.maximum(mask.sum(axis=1), 1) for mask in (is_retrieved, is_relevant))
        expected = precision.mean(), recall.mean(), is_retrieved.any(axis=1).mean()
        assert row.radius_curves[:, radius] == pytest.approx(expected, abs=1e-6)
    assert row.queries_without_relevant == labels[:, 0].sum() > 0


@pytest.mark.parametrize(("class_count", "fold_count"), [(3, 0), (5, 2), (9, 4)])
def test_every_fold_has_two_classes(toy, class_count, fold_count):
    data = xm.Dataset.from_arrays(*toy(240, class_count), is_query=np.arange(240) < 80)
    folds = unseen_classes.build_class_folds(data)
    assert len(folds.datasets) == fold_count and bool(folds.skipped) == (fold_count == 0)
    assert all(fold.database.labels.any(axis=0).sum() >= 2 for fold in folds.datasets.values())


def test_each_fold_is_fitted_once_and_has_its_references(toy):
    data = xm.Dataset.from_arrays(*toy(240, 4, noise=1), is_query=np.arange(240) < 80)
    folds = unseen_classes.build_class_folds(data).datasets
    results = unseen_classes.run_class_folds(folds, ["scagh"], 16, [5, 0])
    assert set(zip(results.fold, results.seed)) == {(0, 5), (1, 0)}
    expected = xm.evaluate(fit_scagh(folds[1]), folds[1], "encoded")
    assert filter_rows(results, fold=1)["map"].tolist() == pytest.approx(expected["map"].tolist())
    means = unseen_classes.measure_references(folds, 16, [0]).groupby("label")["map"].mean()
    assert means["Chance"] == pytest.approx(0.5, abs=0.06) and means["Uncoded features"] > 0.9


def test_cosine_map_matches_scikit_learn():
    rng = np.random.default_rng(0)
    queries, items = rng.normal(size=(7, 5)), rng.normal(size=(40, 5))
    query_labels, item_labels = (np.eye(3)[np.arange(count) % 3] for count in (7, 40))
    similarities = queries @ items.T / np.linalg.norm(items, axis=1)
    expected = average_precision_score(query_labels @ item_labels.T, similarities, average="samples")
    assert unseen_classes.compute_cosine_map(queries, items, query_labels, item_labels) == pytest.approx(
        expected
    )


def test_the_difference_over_folds_is_a_paired_t_interval():
    a = pd.DataFrame({"fold": range(4), "map": [0.6, 0.7, 0.55, 0.9]})
    b = a.assign(map=[0.5, 0.65, 0.56, 0.7])
    expected = stats.ttest_rel(a["map"], b["map"]).confidence_interval()
    assert unseen_classes.compute_fold_difference(a, b)[1:] == pytest.approx(tuple(expected))
    with pytest.raises(ValueError, match="same two or more folds"):
        unseen_classes.compute_fold_difference(a, b[:3])
