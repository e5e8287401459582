from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import xmhash as xm
from xmhash.methods import METHODS
from xmhash.reporting.comparison_plots import assign_distinct_styles
from xmhash.study import comparison
from xmhash.study.intervals import adjust_holm, estimate_mean_difference


def test_holm_matches_a_case_worked_by_hand():
    # Sorted: .005 × 4 = .02, .01 × 3 = .03, .03 × 2 = .06, and .04 × 1 is raised to the preceding .06.
    np.testing.assert_allclose(adjust_holm([0.01, 0.04, 0.03, 0.005]), [0.03, 0.06, 0.06, 0.02])
    assert adjust_holm([0.6, 0.7]).tolist() == [1, 1]


def test_one_seed_gives_the_paired_t_test():
    differences = np.random.default_rng(0).normal(0.2, size=(1, 30))
    expected = stats.ttest_1samp(differences[0], 0)
    difference, p_value = estimate_mean_difference(differences)
    np.testing.assert_allclose([*difference[1:], p_value], [*expected.confidence_interval(), expected.pvalue])
    assert estimate_mean_difference(np.zeros((2, 5)))[1] == 1


def test_mean_ranks_share_ties_and_omit_incomplete_methods():
    scores = {
        ("first", 16): {"A": 0.9, "B": 0.5, "C": 0.1, "Codes": 1.0},
        ("first", 32): {"A": 0.5, "B": 0.5, "C": 0.1},
        ("second", 16): {"A": 0.1, "B": 0.2, "C": 0.3},
    }
    results = pd.DataFrame(
        {"dataset": dataset, "bits": bits, "label": label, "map": value, "protocol": "p", "direction": "d"}
        for (dataset, bits), cell in scores.items()
        for label, value in cell.items()
    )
    ranks = comparison.compute_mean_ranks(results).set_index("method")
    assert ranks["rank on first"].to_dict() == {"A": 1.25, "B": 1.75, "C": 3}
    assert ranks["mean rank"].to_dict() == {"A": 2.125, "B": 1.875, "C": 2}


def test_line_styles_differ_in_at_least_two_properties():
    labels = ["Mine", "Theirs", *(spec.label for spec in METHODS.values())]
    for first, second in combinations(assign_distinct_styles(labels).values(), 2):
        assert sum(first[name] != second[name] for name in first) >= 2
    assert len({style["color"] for style in assign_distinct_styles(labels[:8]).values()}) == 8


def test_sweeps_find_their_methods(tmp_path):
    methods = comparison.resolve_methods(["SCAGH", "dlfh"], ["scagh.gamma=1e4"], tmp_path)
    (sweep,) = comparison.resolve_sweeps(["variant=K,full"], methods)
    assert (sweep.method.parameters, sweep.values) == ({"gamma": 1e4}, ["K", "full"])
    with pytest.raises(ValueError, match="no compared method has the parameter 'alfa': SCAGH has"):
        comparison.resolve_sweeps(["alfa=1,2"], methods)


def save_codes(path, data, query_order=slice(None)):
    model = xm.make("scagh", n_bits=8, random_state=0).fit(data.train.views, data.train.labels)
    query = data.query.take(np.arange(len(data.query))[query_order])
    arrays = {"q_l": query.labels, "r_l": data.train.labels}
    for suffix, view in ("img", "image"), ("txt", "text"):
        arrays |= {f"q_{suffix}": model.encode(query.views[view], view), f"r_{suffix}": model.codes_[view]}
    np.savez(path, **arrays)


def test_saved_codes_tie_exactly_with_the_model_that_made_them(data, tmp_path):
    save_codes(tmp_path / "codes.npz", data)
    codes = comparison.resolve_codes(["Saved=codes.npz"], [data], tmp_path)
    methods = comparison.resolve_methods(["scagh"], [], tmp_path)
    results = comparison.run_comparison(data, methods, codes, [8], [0])
    tests = comparison.compute_paired_tests(results, ["Saved"])
    assert tests.protocol.tolist() == ["learned database, training rows"] * 2
    assert (tests.difference == 0).all() and (tests.standing == "tied").all()


def test_codes_of_other_queries_are_rejected(data, tmp_path):
    save_codes(tmp_path / "codes.npz", data, slice(None, None, -1))
    with pytest.raises(ValueError, match="not those of the data set's queries"):
        comparison.resolve_codes(["Saved=codes.npz"], [data], tmp_path)
