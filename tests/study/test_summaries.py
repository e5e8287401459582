"""Intervals, tables, the audit's rules and the published values."""

import io

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from xmhash import Dataset
from xmhash._core.escaping import format_csv
from xmhash.study import (
    Table,
    compute_paired_difference,
    compute_published_gaps,
    experiments,
    is_significantly_better,
    load_published_scores,
    published,
    score_table,
)
from xmhash.study.intervals import standings

DISTINGUISHING_COLUMNS = ["dataset", "data_hash", "database", "ranking", "settings", "method"]


def build_results(label, ap, **columns):
    """Return one result row for each row of per-query APs, which is one seed."""
    common = {"label": label, "database": "learned", "direction": "image→text", "bits": 16} | columns
    return pd.DataFrame(
        common | {"seed": seed, "ap": row, "map": row.mean()} for seed, row in enumerate(np.atleast_2d(ap))
    )


def test_with_one_seed_the_interval_is_the_paired_t_interval():
    a, b = np.random.default_rng(0).random((2, 40))
    difference = compute_paired_difference(build_results("a", a), build_results("b", b))
    assert difference[1:] == pytest.approx(tuple(stats.ttest_rel(a, b).confidence_interval()))


def test_the_interval_covers_the_true_mean_when_seeds_vary_more_than_queries():
    rng, zero = np.random.default_rng(0), build_results("b", np.zeros((5, 100)))
    trials = (rng.normal(size=(5, 1)) + rng.normal(size=100) + rng.normal(size=(5, 100)) for _ in range(200))
    is_covered = [compute_paired_difference(build_results("a", ap), zero).standing == "tied" for ap in trials]
    assert 0.91 < np.mean(is_covered) < 0.99


def test_a_paired_difference_rejects_rows_that_are_not_paired():
    a = build_results("a", [[0.1, 0.2], [0.3, 0.4]], dataset="wiki")
    for b, message in [
        (a.drop(columns="ap"), "each query's AP"),
        (a.assign(ap=np.nan), "each query's AP"),
        (a.assign(dataset="emoji"), "same queries"),
        (build_results("b", np.ones((2, 3))), "same queries"),
        (a.assign(seed=[0, 2]), "same seeds"),
        (a.assign(label=["b", "c"]), "mixes the labels"),
        (a[:0], "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            compute_paired_difference(a, b)


def test_significance_needs_a_lead_over_the_best_other_method_in_every_direction():
    ap = np.random.default_rng(0).random((2, 3, 200))

    def build_directions(label, first_offset, second_offset):
        second = build_results(label, ap[1] + second_offset, direction="text→image")
        return pd.concat([build_results(label, ap[0] + first_offset), second])

    others = pd.concat([build_directions("weak", -0.2, -0.2), build_directions("strong", 0.1, 0.1)])
    assert is_significantly_better(build_directions("ours", 0.2, 0.2), others)[0]
    assert not is_significantly_better(build_directions("ours", 0.1, 0.1), others)[0]
    holds, evidence = is_significantly_better(build_directions("ours", 0.2, 0.0), others)
    assert not holds and "-0.1000" in evidence


def test_a_score_table_worked_by_hand():
    scores = {"SCAGH": [[0.3], [0.5]], "WASH": [[0.6], [0.6]], "AGH": [[0.1]]}
    results = pd.concat(build_results(label, ap) for label, ap in scores.items())
    quoted = load_published_scores("scagh", "wiki").query("direction == 'image→text'")
    table = score_table(results, printed=quoted)
    text = table.to_markdown()
    assert "<ins>0.400 ± 0.141 (paper 0.359, +0.041)</ins>" in text
    assert "**0.600 ± 0.000 (paper 0.165, +0.435)**" in text
    assert "| RDMH | (paper 0.168) | quoted only |" in text
    assert ",".join(table.numbers) == "direction,label,bits,mean,sd,seeds,printed,difference,note"
    assert compute_published_gaps(results, quoted, "map")["SCAGH"].item() == pytest.approx(0.041, abs=5e-4)


def test_a_table_of_equal_terms_has_a_row_for_each_database(data):
    results = experiments.equal_terms(data, [16], [0], ["scagh", "cca"])
    table = score_table(results)
    keys = ["database", "direction", "label"]
    assert table.numbers.set_index(keys)["mean"].to_dict() == results.set_index(keys)["map"].to_dict()
    assert list(table.cells) == ["database", "direction", "method", "16 bits", "note"]
    assert "±" not in table.to_markdown()
    assert list(table.marks.values()).count("best") == 6


@pytest.mark.parametrize("column", DISTINGUISHING_COLUMNS)
def test_only_seeds_are_averaged(column):
    low = build_results("ours", [[0.1, 0.1], [0.3, 0.3]], **{column: "x"})
    high = build_results("ours", [[0.7, 0.7], [0.9, 0.9]], **{column: "y"})
    ours = pd.concat([low, high])
    numbers = score_table(ours).numbers
    assert numbers[[column, "seeds"]].to_numpy().tolist() == [["x", 2], ["y", 2]]
    assert numbers["mean"].tolist() == pytest.approx([0.2, 0.8])

    others = pd.concat(build_results("other", np.full((2, 2), 0.5), **{column: value}) for value in "xy")
    comparison = standings(pd.concat([ours, others]), "ours")
    assert comparison[column].tolist() == ["x", "y"]
    assert [difference.mean for difference in comparison.difference] == pytest.approx([-0.3, 0.3])
    with pytest.raises(ValueError, match=f"column '{column}'"):
        compute_paired_difference(ours, others)


@pytest.mark.filterwarnings("error")
def test_results_read_from_csv_give_the_same_table():
    results = pd.concat(
        build_results("a", [[0.3]], settings="", database=kind) for kind in ("learned", "fused")
    )
    restored = pd.read_csv(io.StringIO(results.to_csv()))
    assert score_table(restored).to_markdown() == score_table(results).to_markdown()


def test_a_repeated_row_is_not_another_seed():
    results = build_results("a", [[0.3], [0.5]])
    pd.testing.assert_frame_equal(score_table(pd.concat([results] * 2)).numbers, score_table(results).numbers)
    with pytest.raises(ValueError, match="its own label"):
        score_table(pd.concat([results, results.assign(map=0.9)]))


def test_the_published_tables_are_complete():
    values = published.read_published_tables()
    sizes = values.groupby(["paper", "table"]).size()
    assert sizes["scagh"].to_dict() == {2: 110, 3: 110, 4: 110, 5: 110, 6: 88, 7: 88, 8: 160, 9: 48}
    assert sizes["vhc"].to_dict() == {1: 60, 2: 60}
    scores = values[~values.table.isin([6, 7])].value
    assert scores.between(0.05, 1).all()
    assert {0.5842, 0.7007} <= set(scores)


def test_a_users_data_set_has_no_published_scores_whatever_its_name(toy):
    data = Dataset.from_arrays(*toy(), is_query=np.arange(240) < 40, name="wiki")
    assert load_published_scores("scagh", data).empty


def test_text_is_escaped_in_every_form():
    table = Table.from_frame(pd.DataFrame({"<b>": ["=1+1", "a_b & $x$ | <i>", "猫 100%", "007"]}))
    assert "<b>" not in table.to_html("<b>")
    assert "<i>" not in table.to_html() + table.to_markdown("<i>")
    assert r"a\_b &amp; \$x\$ \| &lt;i&gt;" in table.to_markdown()
    assert "| 007 |" in table.to_markdown()
    assert r"a\_b \& \$x\$ \textbar{} \textless{}i\textgreater{}" in table.to_latex()
    assert r"猫 100\%" in table.to_latex()
    assert pd.read_csv(io.StringIO(format_csv(table.numbers)))["<b>"][0] == "'=1+1"
