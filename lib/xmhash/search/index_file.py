"""Index files: NumPy's .npz, with a JSON header and no pickle. docs/search.md gives the format."""

import json
import math
import shutil
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from xmhash._core.atomic_io import replace_atomically
from xmhash._core.npz import LazyArrays, open_npz
from xmhash.search.items import IndexedItems

FORMAT, VERSION = "xmhash-index", 1
HEADER = "index_header"  # differs from the header names of models and data sets


@dataclass
class ItemIndex:
    """The items of each view, and the fingerprint of the model that encoded them."""

    model_fingerprint: str
    views: dict[str, IndexedItems] = field(default_factory=dict)

    def __len__(self) -> int:
        return sum(map(len, self.views.values()))


def read_index(path: Path, model_fingerprint: str | None = None) -> ItemIndex:
    """Return the index in a file. With `model_fingerprint`, reject the index of another model."""
    if not path.exists():
        raise FileNotFoundError(f"there is no index at {path}; create one with `xmhash index add`")
    arrays = open_npz(path, tables_only=False) if zipfile.is_zipfile(path) else {}
    if HEADER not in arrays:
        raise ValueError(
            f"{path} is not an xmhash index, or it is truncated; give a file that `xmhash index add` wrote, "
            "or a new name to create one"
        )
    try:
        index = _parse_index(path, arrays)
    except (KeyError, TypeError, json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ValueError(f"the index in {path} is damaged: {error!r}") from None
    if model_fingerprint not in (None, index.model_fingerprint):
        raise ValueError(
            f"{path} is the index of another model (fingerprint {index.model_fingerprint}; this model's is "
            f"{model_fingerprint}); use that model, or add the items to a new index"
        )
    return index


def _parse_index(path: Path, arrays: LazyArrays) -> ItemIndex:
    header = json.loads(arrays[HEADER]().tobytes())
    if header["version"] > VERSION:
        raise ValueError(
            f"{path} has index format version {header['version']}, newer than the {VERSION} that this xmhash "
            "reads; upgrade xmhash"
        )
    index = ItemIndex(str(header["model_fingerprint"]))
    for entry in header["views"]:
        items = IndexedItems(entry["names"], entry["sources"], arrays[entry["codes"]](), entry["n_bits"])
        has_valid_codes = items.packed.dtype == np.uint8 and items.packed.shape == (
            len(items),
            math.ceil(items.n_bits / 8),
        )
        has_valid_names = all(isinstance(text, str) for text in items.names + items.sources)
        if not (has_valid_codes and has_valid_names and len(items.sources) == len(items)):
            raise ValueError(
                f"the index in {path} is damaged: view {entry['view']!r} lacks one name, source and "
                f"{items.n_bits}-bit code per item"
            )
        index.views[entry["view"]] = items
    return index


@contextmanager
def update_index(path: Path, model_fingerprint: str | None = None) -> Iterator[ItemIndex]:
    """Yield the index in a file under an exclusive lock, and write it atomically if the block succeeds.

    With `model_fingerprint`, a missing file is created.
    """
    if path.exists() or model_fingerprint is None:
        read_index(path, model_fingerprint)  # Fail before a lock file is created.
    path = path.resolve()  # Every symbolic link to an index shares its lock, and remains a link.
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_name(f".{path.name}.lock")):
        if model_fingerprint is not None and not path.exists():
            index = ItemIndex(model_fingerprint)
        else:
            index = read_index(path, model_fingerprint)
        yield index
        _write_index(path, index)


def _write_index(path: Path, index: ItemIndex) -> None:
    arrays: dict[str, Any] = {}
    entries = []
    for view, items in index.views.items():
        if len(items):
            array_name = f"codes{len(arrays)}"
            arrays[array_name] = items.packed
            fields = {"n_bits": items.n_bits, "names": items.names, "sources": items.sources}
            entries.append({"view": view, "codes": array_name, **fields})
    header = {
        "format": FORMAT,
        "version": VERSION,
        "model_fingerprint": index.model_fingerprint,
        "views": entries,
    }
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        if path.exists():
            shutil.copymode(path, temporary_path)
        np.savez(file, **arrays)
