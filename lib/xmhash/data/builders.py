"""Build a data set file from a directory of images and a CSV file of texts and optional labels."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from xmhash._core.npz import translate_read_errors
from xmhash._core.validation import Matrix
from xmhash.data.dataset import Dataset
from xmhash.data.features.clip import DEFAULT_MODEL, build_clip_specs
from xmhash.data.features.extractors import (
    IMAGE_KINDS,
    extract_image_files,
    extract_in_batches,
    get_vocabularies,
)
from xmhash.data.features.short_texts import estimate_word_offset
from xmhash.data.features.words import build_vocabulary, compute_word_indicators
from xmhash.data.io import (
    HEAD_ROW_COUNT,
    IMAGE_HEADINGS,
    LABEL_HEADINGS,
    encode_label_names,
    normalize_heading,
    parse_split_names,
    read_records,
)
from xmhash.data.io.names import parse_name
from xmhash.data.registry import load
from xmhash.data.serialization import check_dataset_output_path
from xmhash.data.split import build_split, build_splits

PathLike: TypeAlias = str | os.PathLike[str]
HEADINGS_BY_ROLE = {
    "file": IMAGE_HEADINGS,
    "text": {"text", "caption", "description", "tags"},
    "labels": LABEL_HEADINGS,
    "split": {"split"},
}


def check_directory(path: PathLike) -> Path:
    """Return the path of an existing directory."""
    if not (path := Path(path).expanduser()).is_dir():
        raise FileNotFoundError(f"there is no directory at {path}")
    return path


def build_folder(
    image_directory: PathLike,
    csv: PathLike,
    output: PathLike,
    image_features: str = "gist",
    seed: int = 0,
    *,
    all_in_database: bool | None = None,
    clip_model: PathLike | None = None,
) -> Dataset:
    """Build a data set from a directory of images and a CSV file, write it to `output`, and return it.

    Parameters
    ----------
    csv : path
        Has the columns `file` and `text`, and may have `labels` (several joined by ; or |) and `split`
        (train, database or query).
    image_features : "gist", "edges", "resnet18" or "clip"
        With "clip", the texts are CLIP vectors too; otherwise they are word indicators.
    all_in_database : bool, optional
        Whether the database has every item, including the queries, which are never training rows. By
        default, it does if the CSV file has neither labels nor a split.
    clip_model : str or path, optional
        A Hugging Face model id or a local directory, instead of the default CLIP model.
    """
    if image_features not in IMAGE_KINDS:
        raise ValueError(f"unknown image features {image_features!r}; known: {', '.join(IMAGE_KINDS)}")
    if clip_model is not None and image_features != "clip":
        raise ValueError(f"a CLIP model ({clip_model}) requires the features 'clip', not {image_features!r}")
    check_dataset_output_path(output)
    image_directory = check_directory(image_directory)
    table = _read_items(Path(csv).expanduser())
    texts = table["text"]
    labels, class_names = None, None
    if any(table.get("labels", ())):
        labels, class_names = encode_label_names([(cell,) for cell in table["labels"]])
    masks = parse_split_names(table["split"]) if "split" in table else {}
    notes = (
        f"Images from {image_directory.resolve().name} ({image_features}), "
        f"texts{'' if labels is None else ' and labels'} from {Path(csv).name}."
    )
    # Split first: an invalid split must fail before the slow extraction, and the vocabulary excludes queries.
    placeholder = {"placeholder": np.zeros((len(texts), 1))}
    data = Dataset.from_arrays(placeholder, labels, **masks, class_names=class_names, seed=seed, notes=notes)
    if all_in_database or (all_in_database is None and labels is None and not masks):
        data = data.include_queries_in_database()
    if image_features == "clip":
        extractors = build_clip_specs(clip_model or DEFAULT_MODEL)
    else:
        vocabulary = build_vocabulary(texts[row] for row in data.train.rows)
        extractors = {"image": {"kind": image_features}, "text": {"kind": "words", "vocabulary": vocabulary}}
    image_paths = [image_directory / file.replace("\\", "/") for file in table["file"]]
    views = {
        "image": extract_image_files(image_paths, [extractors["image"]])[image_features],
        "text": _extract_item_texts(extractors["text"], texts),
    }
    if image_features == "clip":
        training_texts = [texts[row] for row in data.train.rows]
        encode_texts = partial(extract_in_batches, extractors["text"])
        extractors["text"] |= estimate_word_offset(
            training_texts, views["text"][data.train.rows], encode_texts
        )
    items = build_split(views, labels, feature_names=get_vocabularies(extractors))
    splits = build_splits(items, data.train.rows, data.database.rows, data.query.rows)
    replace(data, **splits, extractors=extractors, captions=texts, item_names=table["file"]).save(output)
    return load(Path(output))


def _extract_item_texts(spec: dict[str, Any], texts: list[str]) -> Matrix:
    """Return the features of the items' texts, which, unlike queries, may have no known word."""
    if spec["kind"] == "words":
        return compute_word_indicators(texts, spec["vocabulary"])
    return extract_in_batches(spec, texts, show_progress=True)


def _read_items(path: Path) -> dict[str, list[str]]:
    """Return the columns of a CSV file of items, under the names in HEADINGS_BY_ROLE."""
    with translate_read_errors(path):
        rows = list(read_records(path))
    for start, (_, header) in enumerate(rows[:HEAD_ROW_COUNT], 1):
        candidates = {
            role: [index for index, cell in enumerate(header) if normalize_heading(cell) in names]
            for role, names in HEADINGS_BY_ROLE.items()
        }
        if candidates["file"] and candidates["text"]:
            body = [(line, cells) for line, cells in rows[start:] if cells != header]
            break
    else:
        first_row = ", ".join(rows[0][1])[:200] if rows else ""
        raise ValueError(f"{path} needs a header with the columns file and text; it starts {first_row!r}")
    columns: dict[str, int] = {}
    for role, indices in candidates.items():
        exact = [
            index for index in indices if normalize_heading(header[index]) in (role, role.removesuffix("s"))
        ]
        matches = exact or indices
        if len(matches) > 1:
            headings = ", ".join(header[index] for index in matches)
            raise ValueError(f"{path} has several columns that could be `{role}`: {headings}")
        if matches:
            columns[role] = matches[0]
    if not body:
        raise ValueError(f"{path} has a header, but no items")
    for line, cells in body:
        if len(cells) > len(header):
            raise ValueError(
                f"{path}: line {line} has more cells than the header; quote texts that hold the separator"
            )
        cells += [""] * (len(header) - len(cells))
        if not cells[columns["file"]]:
            raise ValueError(f"{path}: line {line} names no image")
    if "labels" not in columns:
        _check_no_label_column(path, header, [cells for _, cells in body], set(columns.values()))
    return {role: [cells[index] for _, cells in body] for role, index in columns.items()}


def _check_no_label_column(path: Path, header: list[str], rows: list[list[str]], used: set[int]) -> None:
    """Reject an unused column that may hold labels under another heading, judged by its name or repeats."""
    for index, heading in enumerate(header):
        cells = [row[index] for row in rows if row[index]]
        if index in used or not cells:
            continue
        if parse_name(heading).role == "labels" or 1 < len(set(cells)) <= len(cells) / 2:
            raise ValueError(
                f"{path} has no column `labels`, but its column {heading!r} may hold classes; rename it to "
                "`labels`, or add an empty column `labels` to build a data set without labels"
            )
