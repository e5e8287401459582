"""Saved codes in a comparison: the data set and database rows that they belong to, and their scores."""

import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from xmhash.data import Dataset
from xmhash.data.io.codes import SavedCodes, read_codes
from xmhash.evaluation import rank_codes
from xmhash.methods.training_record import build_training_record, find_recorded_rows
from xmhash.study.tasks import summarize_rankings

CODE_VIEWS = "image", "text"


class ComparedCodes(NamedTuple):
    """A file of codes, checked against the data set that it was computed on."""

    label: str
    path: Path
    codes: SavedCodes  # with the data set's view names
    data: Dataset
    database: str  # compared with "learned" databases if its rows are the training rows, else "encoded"


def resolve_codes(
    assignments: Sequence[str],
    datasets: Sequence[Dataset],
    base_directory: Path,
    labels: Collection[str] = (),
) -> list[ComparedCodes]:
    """Read each NAME=FILE, and find its data set. A name may recur for other lengths and data sets.

    Raises
    ------
    ValueError
        If a file's labels are not those of exactly one data set, or NAME is among the methods' `labels`.
    """
    entries: dict[tuple[str, str, str], ComparedCodes] = {}
    for assignment in assignments:
        label, _, file = (part.strip() for part in assignment.partition("="))
        if not label or not file:
            raise ValueError(f"saved codes are written NAME=FILE, such as Mine=codes.mat, not {assignment!r}")
        if label in labels:
            raise ValueError(f"the codes {assignment!r} have the name of a compared method; choose another")
        entry = _match_dataset(label, base_directory / Path(file).expanduser(), datasets)
        key = label, entry.data.name, str(entry.codes.n_bits)
        if entries.setdefault(key, entry) is not entry:
            raise ValueError(
                f"{entries[key].path} and {entry.path} both hold {key[2]}-bit codes of {label!r} on "
                f"{entry.data.name}; give each run its own name"
            )
    return list(entries.values())


def _match_dataset(label: str, path: Path, datasets: Sequence[Dataset]) -> ComparedCodes:
    # Item counts alone cannot tell data sets apart, so only a single one supplies missing labels.
    codes = read_codes(path, default_labels=datasets[0] if len(datasets) == 1 else None)
    matches = [data for data in datasets if codes.has_labels_of(data)]
    if not matches:
        sizes = "; ".join(
            f"{data.name} has {len(data.query):,} and {len(data.database_without_queries):,}"
            for data in datasets
        )
        raise ValueError(
            f"the codes in {path} cannot be paired with other methods: their labels are not those of the "
            f"data set's queries and database, row for row. The file has {len(codes.query_labels):,} queries "
            f"and {len(codes.database_labels):,} database rows; {sizes}. Encode the data set's own split in "
            "its order, or score the file alone with `xmhash score`"
        )
    if len(matches) > 1:
        names = " and ".join(data.name for data in matches)
        raise ValueError(f"the labels in {path} fit both {names}; compare on one of them at a time")
    data = matches[0]
    has_training_rows = codes.has_labels_of(replace(data, database=data.train))
    database = "learned" if has_training_rows else "encoded"
    return ComparedCodes(label, path, _rename_views(codes, data, path), data, database)


def _rename_views(codes: SavedCodes, data: Dataset, path: Path) -> SavedCodes:
    """Give "image" and "text" the names of the data set's other views, in order, if it lacks them."""
    if len(data.view_names) != 2 or {*codes.query, *codes.database} != set(CODE_VIEWS):
        raise ValueError(
            f"a comparison needs image and text codes on a data set of two views, but {path} has the "
            f"directions {codes.directions} and {data.name} has the views {data.view_names}"
        )
    other_names = (name for name in data.view_names if name not in CODE_VIEWS)
    names = {view: view if view in data.view_names else next(other_names) for view in CODE_VIEWS}
    query, database = ({names[view]: B for view, B in part.items()} for part in (codes.query, codes.database))
    return replace(codes, query=query, database=database)


def score_saved_codes(entry: ComparedCodes, cutoffs: Sequence[int]) -> list[dict[str, Any]]:
    """Return a result row per direction, on the queries that a model fitted on the data set is scored on."""
    codes, data = entry.codes, entry.data
    if not data.has_published_split:
        record = build_training_record(data.train.views, {}, is_paired=True)
        is_seen: Any = find_recorded_rows(record, data.query.views)
        query = {view: B[~is_seen] for view, B in codes.query.items()}
        codes = replace(codes, query=query, query_labels=codes.query_labels[~is_seen])
    columns = {
        "label": entry.label,
        "method": entry.path.name,
        "seed": None,
        "database": "saved",
        "ranking": "hamming",
        "excluded_queries": len(data.query) - len(codes.query_labels),
        "parameters": json.dumps({"codes_hash": entry.codes.fingerprint}),
        "note": "; ".join(filter(None, ["saved codes, one run; training not verified", codes.note])),
    }
    summaries = summarize_rankings(partial(rank_codes, codes), len(codes.database_labels), cutoffs)
    lengths = [codes.query[view].shape[1] for view, _ in codes.directions]
    return [{**columns, "bits": bits, **summary} for bits, summary in zip(lengths, summaries)]
