"""The codes of a database, and whether its rows were training rows."""

import numpy as np

from xmhash.data import Dataset
from xmhash.evaluation.queries import select_model_views
from xmhash.methods import Hasher
from xmhash.methods.algebra import solve_ridge

DATABASES = "learned", "encoded", "fused"
VERSION_1_LABEL_PENALTY = 1e-3  # The ridge penalty with which version-1 files' label maps were fitted.


def get_database_codes(
    model: Hasher, data: Dataset, kind: str
) -> tuple[dict[str, np.ndarray], np.ndarray, str]:
    """Return a database's codes per view, its labels, and a note that describes any fallback."""
    if kind not in DATABASES:
        raise ValueError(f"database must be one of {DATABASES}, not {kind!r}")
    if kind == "learned":
        _check_learned_database(model, data)
        return model.codes_, data.train.labels, model.note_
    note = ""
    if kind == "fused" and not model.can_fuse:
        kind, note = "encoded", "the views share no code space, so codes are encoded"
    database = data.database_without_queries
    codes = model.encode_database(select_model_views(model, data, database), kind=kind)
    return codes, database.labels, note


def _check_learned_database(model: Hasher, data: Dataset) -> None:
    """Raise unless the model's learned codes are those of `data`'s training rows and labels."""
    # This call rejects other columns, for which no database would work.
    first_row = select_model_views(model, data, data.train.take([0]))
    has_row_hashes = model.find_training_rows(first_row) is not None
    try:
        model.check_training_data(select_model_views(model, data, data.train), data.train.labels)
    except ValueError as error:
        alternative = ", or use database='encoded', which excludes the queries that were training rows"
        raise ValueError(f"{error}; fit it on them{alternative if has_row_hashes else ''}") from None
    if not has_row_hashes:
        _check_version_1_labels(model, data.train.labels)


def _check_version_1_labels(model: Hasher, labels: np.ndarray) -> None:
    """Reject labels that do not reproduce the model's regression from labels to codes."""
    for view, stored in model.label_maps_.items():
        refitted = solve_ridge(labels, model.codes_[view], VERSION_1_LABEL_PENALTY)
        # These Gram matrices do not depend on the order of the classes.
        if not np.allclose(refitted.T @ refitted, stored.T @ stored, rtol=1e-5, atol=1e-5):
            raise ValueError(
                "the model was not fitted on this data set's training labels, so its learned codes are not "
                "theirs; fit it on them"
            )


def describe_database_rows(data: Dataset, kind: str, model: Hasher | None = None) -> str:
    """Return "training rows", "held-out rows" or "N of M are training rows" for a kind of database.

    Without `model`, the training rows are `data.train`. A fitted `model` may have been trained on another
    split, so its row hashes decide; the result is "unknown" if it has none and `data.train` is not its own.
    """
    if kind == "learned":
        return "training rows"
    database = data.database_without_queries
    if model is None or _is_fitted_on(model, data):
        is_training_row = np.isin(database.rows, data.train.rows)
    elif (mask := model.find_training_rows(select_model_views(model, data, database))) is not None:
        is_training_row = mask
    else:
        return "unknown"
    if is_training_row.all():
        return "training rows"
    if not is_training_row.any():
        return "held-out rows"
    return f"{is_training_row.sum():,} of {len(database):,} are training rows"


def _is_fitted_on(model: Hasher, data: Dataset) -> bool:
    try:
        model.check_training_data(select_model_views(model, data, data.train))
    except ValueError:
        return False
    return True
