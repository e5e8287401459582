"""The functions that load each named set from its files."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from xmhash._core.parallel import use_single_thread
from xmhash._core.validation import encode_labels
from xmhash.data.dataset import Dataset
from xmhash.data.io import flatten_path, read_dataset
from xmhash.data.split import build_split, build_splits, draw_split_indices

EMBEDDED_DIRECTORY = Path(__file__).with_name("embedded")
THUMBNAIL_SIDE, SHEET_COLUMNS = 48, 44
VHC_TRAIN_ROWS = 5000
VHC_TEXT_COMPONENTS = 500
WIKI_FILES = ("raw_features.mat", "trainset_txt_img_cat.list", "testset_txt_img_cat.list", "categories.list")
MIRFLICKR_CREDIT = "MIRFlickr-25K (Huiskes and Lew 2008)"
NUSWIDE_CREDIT = "NUS-WIDE (Chua et al. 2009)"
MIRFLICKR_REBUILT_NOTES = f"{MIRFLICKR_CREDIT}, with features computed again from 128-pixel crops."
MIRFLICKR_DLFH_NOTES = f"{MIRFLICKR_REBUILT_NOTES} The split is DLFH's."
TAGGED_ARRAYS = ("tags", "labels", "is_query", "tag_names", "class_names", "file_names")


def read_arrays(path: Path, *names: str) -> list[Any]:
    file = flatten_path(path)
    if missing := [name for name in names if name not in file]:
        raise ValueError(f"{path} lacks {', '.join(missing)}; it holds {', '.join(file)}")
    return [file[name].read() for name in names]


def build_captions(tags: sparse.csr_array, vocabulary: np.ndarray) -> list[str]:
    words = vocabulary.astype(object)[tags.indices].tolist()
    return [" ".join(words[start:stop]) for start, stop in zip(tags.indptr, tags.indptr[1:])]


def find_nonzero_tags(tags: np.ndarray) -> sparse.csr_array:
    """Return the 0/1 indicators of nonzero `tags`; several times faster than SciPy's own conversion."""
    rows, columns = np.divmod(np.flatnonzero(tags != 0), tags.shape[1])
    return sparse.csr_array((np.ones(len(rows)), (rows, columns)), shape=tags.shape)


def load_wiki(path: Path) -> Dataset:
    """Load the published files, which are in the directory of `path`."""
    notes = "Wikipedia articles (Rasiwasia et al. 2010), with the published features and split."
    return replace(read_dataset(path), name="wiki", notes=notes, item_names=None)


def build_tagged_dataset(arrays: Sequence[np.ndarray], image_features: str, notes: str) -> Dataset:
    """Pair image features with tags. `arrays` holds the features, followed by the TAGGED_ARRAYS."""
    X, tags, labels, is_query, vocabulary, class_names, file_names = arrays
    return Dataset.from_arrays(
        {"image": X, "text": tags.astype(np.float32)},
        labels,
        is_query,
        class_names=class_names.tolist(),
        notes=notes,
        extractors={"image": {"kind": image_features}, "text": {"kind": "words", "vocabulary": vocabulary}},
        captions=build_captions(find_nonzero_tags(tags), vocabulary),
        item_names=file_names.tolist(),
    )


def load_mirflickr(path: Path, image_features: str) -> Dataset:
    """Load the rebuilt MIRFlickr file with one kind of image features, under DLFH's split."""
    arrays = read_arrays(path, image_features, *TAGGED_ARRAYS)
    return build_tagged_dataset(arrays, image_features, MIRFLICKR_DLFH_NOTES)


def load_mirflickr_edges(path: Path) -> Dataset:
    """Follow VHC: rows with two or more tags, edge histograms, and the tags' principal components."""
    edges, tags, labels, _, vocabulary, class_names, file_names = read_arrays(path, "edges", *TAGGED_ARRAYS)
    tags = find_nonzero_tags(tags)
    rows = np.flatnonzero(np.diff(tags.indptr) >= 2)
    n_query = max(1, round(0.05 * len(rows)))
    n_train = min(VHC_TRAIN_ROWS, len(rows) - n_query)
    train, database, query = (rows[part] for part in draw_split_indices(len(rows), n_query, n_train, seed=0))
    axes, offset = _fit_principal_components(tags[train])
    text = (tags @ axes - offset).astype(np.float32)
    [labels], _ = encode_labels(labels)
    items = build_split({"image": edges, "text": text}, labels)
    return Dataset(
        path.stem,
        **build_splits(items, train, database, query),
        class_names=class_names.tolist(),
        notes=f"{MIRFLICKR_REBUILT_NOTES} VHC's protocol with seed 0: the rows with two or more tags, "
        f"5% queries, and {n_train:,} training rows, on which the tags' principal components are fitted.",
        extractors={
            "image": {"kind": "edges"},
            "text": {"kind": "words", "vocabulary": vocabulary, "axes": axes, "offset": offset},
        },
        captions=build_captions(tags, vocabulary),
        item_names=file_names.tolist(),
    )


def _fit_principal_components(tags: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Return the axes and offset for which `tags @ axes - offset` are the leading principal components."""
    row_count = tags.shape[0]
    mean = tags.sum(axis=0) / row_count
    covariance = (tags.T @ tags).toarray() / row_count - np.outer(mean, mean)
    with use_single_thread():  # The last digits of eigenvectors depend on the number of threads.
        _, eigenvectors = np.linalg.eigh(covariance)
    axes = eigenvectors[:, ::-1][:, :VHC_TEXT_COMPONENTS]
    largest_entries = axes[np.abs(axes).argmax(axis=0), range(axes.shape[1])]
    axes = (axes * np.sign(largest_entries)).astype(np.float32, "C")  # Fixes each axis's arbitrary sign.
    return axes, (mean[:, None] * axes).sum(axis=0)


def load_labelme(path: Path) -> Dataset:
    """Load the rebuilt LabelMe file, with the thumbnails in its directory if there are any."""
    notes = (
        "Oliva and Torralba's scenes, with GIST computed again and, as text, each object's share of the "
        "pixels in SIFT Flow (Liu et al.). A fixed quarter of the scenes are the queries."
    )
    data = build_tagged_dataset(read_arrays(path, "gist", *TAGGED_ARRAYS), "gist", notes)
    data.extractors["text"]["shares"] = True
    archive = path.with_name("labelme-thumbnails.zip")
    if not archive.is_file():
        return data
    return replace(data, thumbnails=partial(_read_zipped_thumbnail, archive, data.item_names))


def _read_zipped_thumbnail(archive: Path, names: Any, row: int) -> Any:
    from PIL import Image

    with zipfile.ZipFile(archive) as file:
        return Image.open(io.BytesIO(file.read(names[row]))).convert("RGB")


def load_published_features(path: Path, credit: str) -> Dataset:
    """Load a file of published features, and put `credit` in its notes."""
    data = read_dataset(path)
    return replace(data, notes=f"{credit}. {data.notes}")


def load_mirflickr_seph(path: Path) -> Dataset:
    """Follow VHC: the file's database and queries, and 5,000 of its training rows."""
    data = load_published_features(path, f"{MIRFLICKR_CREDIT}, with SePH's features")
    if len(data.train) <= VHC_TRAIN_ROWS:
        return data
    sample = np.random.RandomState(0).permutation(len(data.train))[:VHC_TRAIN_ROWS]
    notes = f"{data.notes} VHC's protocol with seed 0: {VHC_TRAIN_ROWS:,} training rows."
    return replace(data, train=data.train.take(np.sort(sample)), notes=notes)


def load_nuswide_vhc(path: Path) -> Dataset:
    """Follow VHC: 1% queries, and 5,000 of the other rows for training."""
    data = read_dataset(path)
    row_count = len(data.database) + len(data.query)
    n_query = max(1, round(row_count / 100))
    data = data.resplit(n_query, min(VHC_TRAIN_ROWS, row_count - n_query), seed=0)
    notes = f"VHC's protocol with seed 0: 1% queries and {len(data.train):,} training rows."
    return replace(data, notes=f"{NUSWIDE_CREDIT}, read from {path.name}. {notes}")


def load_emoji(path: Path) -> Dataset:
    """Load the embedded emoji set with its thumbnails."""
    return replace(read_dataset(path), thumbnails=_crop_emoji_thumbnail)


def get_thumbnail_box(row: int) -> tuple[int, int, int, int]:
    """Return the box of an emoji on the sheet of thumbnails."""
    sheet_row, sheet_column = divmod(row, SHEET_COLUMNS)
    top, left = THUMBNAIL_SIDE * sheet_row, THUMBNAIL_SIDE * sheet_column
    return left, top, left + THUMBNAIL_SIDE, top + THUMBNAIL_SIDE


@cache
def _load_emoji_sheet() -> Any:
    from PIL import Image

    with Image.open(EMBEDDED_DIRECTORY / "emoji.webp") as sheet:
        return sheet.convert("RGB")


def _crop_emoji_thumbnail(row: int) -> Any:
    return _load_emoji_sheet().crop(get_thumbnail_box(row))
