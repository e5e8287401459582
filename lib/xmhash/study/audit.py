"""Claims with computed verdicts. The claims and their rules are in the audit notebook."""

from collections.abc import Callable

import pandas as pd

from xmhash.data import Dataset
from xmhash.study.grouping import check_single_experiment
from xmhash.study.intervals import Difference, compute_paired_difference

VERDICTS = {True: "reproduced", False: "not reproduced", None: "not testable with this data"}
Finding = tuple[bool | None, str]  # whether the claim holds (None if it is not testable), and the evidence


class Audit:
    """Collects the verdicts on one data set.

    Parameters
    ----------
    data : Dataset
        Its roles select the claims that are tested.
    display_markdown : callable
        Called with a format string and its values, to show each verdict.
    """

    def __init__(self, data: Dataset, display_markdown: Callable[..., object]) -> None:
        self._roles = data.roles
        self._display_markdown = display_markdown
        self._rows: dict[str, dict[str, str]] = {}

    def check_claim(
        self, claim_id: str, role: str, text: str, rule: str
    ) -> Callable[[Callable[[], Finding]], None]:
        """Return a decorator that runs a claim's test at once, if the data set has `role`."""

        def run_test(test: Callable[[], Finding]) -> None:
            if role not in self._roles:
                return
            holds, evidence = test()
            verdict = VERDICTS[None if holds is None else bool(holds)]
            self._rows[claim_id] = {"claim": text, "verdict": verdict, "rule": rule, "evidence": evidence}
            self._display_markdown(
                "**{}: {}.** {}\n\n*Rule:* {} *Evidence:* {}", claim_id, verdict, text, rule, evidence
            )

        return run_test

    def to_frame(self) -> pd.DataFrame:
        """Return one row for each tested claim."""
        return pd.DataFrame([{"id": claim_id, **row} for claim_id, row in sorted(self._rows.items())])


def filter_rows(results: pd.DataFrame, **values: object) -> pd.DataFrame:
    """Return the rows with these values in these columns."""
    return results[results[list(values)].eq(pd.Series(values)).all(axis=1)]


def select_best_group(results: pd.DataFrame, by: str = "label") -> pd.DataFrame:
    """Return the rows of the value of column `by` that has the highest mean mAP."""
    check_single_experiment(results, "results", [by])
    return results[results[by] == results.groupby(by)["map"].mean().idxmax()]


def compare_with_best(
    a: pd.DataFrame, b: pd.DataFrame, predicate: Callable[[Difference], bool], by: str = "label"
) -> Finding:
    """Test whether a minus the best group of b satisfies `predicate` in every direction."""
    outcomes, evidence = [], []
    for direction, rows in a.groupby("direction", sort=False):
        best_rows = select_best_group(filter_rows(b, direction=direction), by)
        difference = compute_paired_difference(rows, best_rows)
        unit = " bits" if by == "bits" else ""
        outcomes.append(predicate(difference))
        evidence.append(f"{direction} {difference} against {best_rows[by].iloc[0]}{unit}")
    return all(outcomes), "; ".join(evidence) + "."


def is_significantly_better(a: pd.DataFrame, b: pd.DataFrame, by: str = "label") -> Finding:
    """Test whether a beats the best group of b in every direction, with the whole interval above zero."""
    return compare_with_best(a, b, lambda difference: difference.low > 0, by)


def compute_published_gaps(results: pd.DataFrame, published: pd.DataFrame, value: str = "value") -> pd.Series:
    """Return our mean minus the published score, by label, direction and code length."""
    keys = ["label", "direction", "bits"]
    check_single_experiment(results, "results", keys)
    return (results.groupby(keys)[value].mean() - published.set_index(keys).value).dropna()
