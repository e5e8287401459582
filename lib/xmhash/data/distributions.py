"""Build the MIRFlickr-25K and NUS-WIDE data set files from their official distributions."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from tqdm import tqdm

from xmhash._core.config import get_project_root
from xmhash._core.npz import translate_read_errors
from xmhash.data import clip_loaders, loaders
from xmhash.data.builders import PathLike, check_directory
from xmhash.data.dataset import Dataset
from xmhash.data.features.clip import DEFAULT_MODEL, load_clip_model
from xmhash.data.features.extractors import extract_image_files, extract_in_batches
from xmhash.data.features.resnet import load_weights
from xmhash.data.registry import load
from xmhash.data.serialization import check_dataset_output_path, write_dataset_fields

MAX_SEARCH_DEPTH = 3
MATLAB_DEFAULT_SEED = 5489
NUSWIDE_CONCEPT_COUNT = 10


def build_mirflickr(
    directory: PathLike,
    output: PathLike | None = None,
    annotations: PathLike | None = None,
    resnet: bool | None = None,
    clip: bool | None = None,
) -> Dataset:
    """Build the files of the four `mirflickr-rebuilt` sets from the official MIRFlickr-25K.

    Parameters
    ----------
    directory : path
        Holds the unpacked images and, unless `annotations` names their directory, the annotations.
    output : path, optional
        By default data/mirflickr-rebuilt.npz under the project root.
    resnet, clip : bool, optional
        Whether to compute these features; by default, if PyTorch and the weights are available. CLIP's are
        written beside `output`, with "-clip" added to its name.
    """
    output = Path(output or get_project_root() / "data" / "mirflickr-rebuilt.npz")
    check_dataset_output_path(output)
    clip_output = output.with_stem(f"{output.stem}-clip")
    directory = check_directory(directory)
    common_tags = _find_archive_file(directory, "doc/common_tags.txt", "the archive of images")
    root = common_tags.parent.parent
    annotations = annotations or _find_archive_file(directory, "animals.txt", "the annotations").parent
    ids_by_class = _read_mirflickr_annotations(check_directory(annotations))
    vocabulary = sorted(line.split()[0] for line in _read_lines(common_tags))
    image_ids, tags = _read_mirflickr_tags(root, sorted(set().union(*ids_by_class.values())), vocabulary)

    file_names = [f"im{image_id}.jpg" for image_id in image_ids]
    image_paths = [root / name for name in file_names]
    kinds = ["gist", "edges"]
    if _is_network_enabled(resnet, load_weights, "mirflickr-rebuilt-cnn"):
        kinds.append("resnet18")
    if clip := _is_network_enabled(clip, partial(load_clip_model, DEFAULT_MODEL), "mirflickr-rebuilt-clip"):
        check_dataset_output_path(clip_output)
    features = extract_image_files(image_paths, [{"kind": kind} for kind in kinds])
    labels = [[image_id in ids for ids in ids_by_class.values()] for image_id in image_ids]
    arrays: dict[str, Any] = {kind: X.astype(np.float16) for kind, X in features.items()}
    arrays |= {
        "tags": tags,
        "labels": np.array(labels, np.uint8),
        "is_query": _draw_query_mask(len(tags), min(2000, len(tags) // 10)),
        "file_names": np.array(file_names),
        "tag_names": np.array(vocabulary),
        "class_names": np.array(list(ids_by_class)),
    }
    tagged_arrays = [arrays[name] for name in ("gist", *loaders.TAGGED_ARRAYS)]
    data = loaders.build_tagged_dataset(tagged_arrays, "gist", loaders.MIRFLICKR_DLFH_NOTES)
    write_dataset_fields(vars(data), output, {"image": "gist", "text": "tags"}, arrays)
    if clip:
        _write_mirflickr_clip(image_paths, data.captions or [], arrays, clip_output)
    return load(output)


def _write_mirflickr_clip(
    image_paths: list[Path], captions: list[str], arrays: dict[str, Any], output: Path
) -> None:
    """Write the file of `mirflickr-rebuilt-clip`; `arrays` are those of mirflickr-rebuilt.npz."""
    specs = clip_loaders.MIRFLICKR_CLIP_EXTRACTORS
    image = extract_in_batches(specs["image"], image_paths, show_progress=True).astype(np.float16)
    text = extract_in_batches(specs["text"], captions, show_progress=True).astype(np.float16)
    tagged_arrays = [arrays[name] for name in loaders.TAGGED_ARRAYS]
    data = clip_loaders.build_mirflickr_clip_dataset(image, text, tagged_arrays)
    clip_arrays = {"clip_image": image, "clip_text": text, "file_names": arrays["file_names"]}
    write_dataset_fields(vars(data), output, {"image": "clip_image", "text": "clip_text"}, clip_arrays)


def _read_mirflickr_annotations(directory: Path) -> dict[str, set[int]]:
    """Return the image ids of each class."""
    paths = [path for path in sorted(directory.glob("*.txt")) if not path.stem.endswith(("README", "_r1"))]
    if not paths:
        raise FileNotFoundError(f"found no annotation files, such as animals.txt, in {directory}")
    return {path.stem: set(_read_integers(path).ravel().tolist()) for path in paths}


def _read_mirflickr_tags(
    root: Path, image_ids: list[int], vocabulary: list[str]
) -> tuple[list[int], np.ndarray]:
    """Return the ids of the images that have a tag in `vocabulary`, and their 0/1 table of tags."""
    column_by_tag = {tag: column for column, tag in enumerate(vocabulary)}
    columns_by_image = {}
    for image_id in image_ids:
        image_tags = _read_lines(root / "meta" / "tags" / f"tags{image_id}.txt")
        if columns := [column_by_tag[tag] for tag in image_tags if tag in column_by_tag]:
            columns_by_image[image_id] = columns
    if not columns_by_image:
        raise ValueError(f"no image in {root} has both a label and a common tag")
    tags = np.zeros((len(columns_by_image), len(vocabulary)), np.uint8)
    for row, columns in enumerate(columns_by_image.values()):
        tags[row, columns] = 1
    return list(columns_by_image), tags


def _is_network_enabled(option: bool | None, load_network: Callable[[], Any], dataset_name: str) -> bool:
    """Resolve an option whose default, None, means that a network is used if it can be loaded."""
    if option is False:
        return False
    try:
        load_network()
    except (ValueError, FileNotFoundError) as error:
        if option:
            raise
        warnings.warn(f"building without {dataset_name}: {error}", stacklevel=3)
        return False
    return True


def build_nuswide(directory: PathLike, output: PathLike | None = None) -> Dataset:
    """Build `nuswide` from the official visual words, tags and labels, unpacked in `directory`.

    It keeps the ten most frequent concepts and the items that have one; 1% of these are queries.
    `output` is by default data/nuswide.npz under the project root.
    """
    output = Path(output or get_project_root() / "data" / "nuswide.npz")
    check_dataset_output_path(output)
    directory = check_directory(directory)
    image_path = _find_archive_file(directory, "BoW_int.dat", "the separate Low_Level_Features archive")
    text_path = _find_archive_file(directory, "AllTags1k.txt", "the archive of tags")
    label_directory = _find_archive_file(directory, "AllLabels/Labels_*.txt", "the ground truth").parent
    label_paths = sorted(label_directory.glob("Labels_*.txt"))

    dtypes = dict.fromkeys(label_paths, np.uint8) | {image_path: np.int32, text_path: np.uint8}
    tables = {path: _read_integers(path, dtypes[path]) for path in tqdm(list(dtypes), "files", unit="")}
    expected_count = len(tables[label_paths[0]])
    for path, table in tables.items():
        if len(table) != expected_count:
            raise ValueError(f"{path} has {len(table):,} lines, but {label_paths[0]} has {expected_count:,}")

    label_paths.sort(key=lambda path: -np.count_nonzero(tables[path]))
    label_paths = label_paths[:NUSWIDE_CONCEPT_COUNT]
    labels = np.hstack([tables[path] for path in label_paths])
    is_labelled = labels.any(axis=1)
    row_count = int(is_labelled.sum())
    views = {
        "image": tables[image_path][is_labelled].astype(np.float32),
        "text": sparse.csr_array(tables[text_path][is_labelled]).astype(np.float32),
    }
    Dataset.from_arrays(
        views,
        labels[is_labelled],
        _draw_query_mask(row_count, round(row_count / 100)),
        class_names=[path.stem.removeprefix("Labels_") for path in label_paths],
        notes="Official visual words and tags of the ten most frequent concepts; a seeded 1% are queries.",
    ).save(output)
    return load(output)


def _find_archive_file(directory: Path, pattern: str, archive: str) -> Path:
    """Return the first match of `pattern` under `directory`; `archive` describes where it comes from."""
    for depth in range(MAX_SEARCH_DEPTH + 1):
        if matches := sorted(directory.glob("*/" * depth + pattern)):
            return matches[0]
    raise FileNotFoundError(f"found no {pattern} under {directory}; unpack {archive} there")


def _read_lines(path: Path) -> list[str]:
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").split("\n") if line.strip()]


def _read_integers(path: Path, dtype: type = np.int32) -> np.ndarray:
    if not path.stat().st_size:
        return np.empty((0, 1), dtype)
    with translate_read_errors(path):
        return np.loadtxt(path, dtype, ndmin=2)


def _draw_query_mask(row_count: int, n_query: int) -> np.ndarray:
    """Draw queries as DLFH's MATLAB code does for MIRFlickr."""
    permutation = np.argsort(np.random.RandomState(MATLAB_DEFAULT_SEED).rand(row_count))
    return np.isin(range(row_count), permutation[: max(1, n_query)])
