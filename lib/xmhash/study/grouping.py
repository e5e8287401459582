"""Which rows of results are repetitions of one experiment with different seeds, and which are not."""

from collections.abc import Sequence

import pandas as pd

# Scores are comparable only where these columns agree.
DATA_COLUMNS = ("dataset", "data_hash")
CONDITION_COLUMNS = (*DATA_COLUMNS, "database", "database_rows", "metric")
# These columns distinguish variants that share a label.
VARIANT_COLUMNS = ("ranking", "method", "settings", "protocol", "rows")


def check_columns(results: pd.DataFrame, required: Sequence[str]) -> None:
    """Raise ValueError unless `results` has rows and all of the `required` columns."""
    if results.empty:
        raise ValueError("results has no rows; check the selection that produced it")
    if missing := [column for column in required if column not in results]:
        raise ValueError(f"results has no column {', '.join(missing)}; it has {list(results.columns)}")


def find_distinguishing_columns(results: pd.DataFrame, keys: Sequence[str]) -> list[str]:
    """Return the columns, besides `keys`, that rows must share to be seeds of the same experiment.

    A column that the earlier ones determine is omitted. So is one that differs only between groups, such
    as the database when each method follows its own protocol, unless it identifies the data set.
    """
    found: list[str] = []
    for column in (*CONDITION_COLUMNS, *VARIANT_COLUMNS):
        if column in keys or column not in results:
            continue
        group_keys = found if column in DATA_COLUMNS else [*keys, *found]
        if _count_combinations(results, [*group_keys, column]) > _count_combinations(results, group_keys):
            found.append(column)
    return found


def fill_missing_keys(results: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Replace missing values in the columns `keys` by "", so that grouping keeps their rows."""
    incomplete = [key for key in keys if results[key].isna().any()]
    return results.assign(**{key: results[key].astype(object).fillna("") for key in incomplete})


def _count_combinations(results: pd.DataFrame, columns: list[str]) -> int:
    return len(fill_missing_keys(results[columns], columns).drop_duplicates()) if columns else 1


def drop_repeated_rows(results: pd.DataFrame, keys: Sequence[str], value: str) -> pd.DataFrame:
    """Return one row for each seed of each group, and reject rows of one seed whose `value` differs."""
    if "seed" not in results:
        return results
    results = results.drop_duplicates([*keys, "seed", value])
    conflicts = results[results.duplicated([*keys, "seed"])]
    if len(conflicts):
        where = ", ".join(f"{key}={conflicts[key].iloc[0]}" for key in [*keys, "seed"])
        raise ValueError(
            f"results has several values of {value!r} for {where}, which are not seeds of one experiment; "
            "give each experiment its own label"
        )
    return results


def check_single_experiment(results: pd.DataFrame, name: str, keys: Sequence[str] = ()) -> None:
    """Raise ValueError if rows that share `keys` mix data sets, databases, rankings or settings."""
    if columns := find_distinguishing_columns(results, keys):
        values = results[columns[0]].unique().tolist()
        raise ValueError(
            f"{name} mixes the values {values} of column {columns[0]!r}, which would be averaged as if they "
            "were seeds; select the rows of one value"
        )
