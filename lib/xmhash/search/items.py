"""The named codes of one view in an index, and the rules for adding and removing them."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import PurePath

import numpy as np


@dataclass(frozen=True, eq=False)
class IndexedItems:
    """Items with distinct names.

    Attributes
    ----------
    sources : the resolved path of each image file, and "" for any other item
    packed : the codes, as `pack_codes` returns them
    """

    names: list[str]
    sources: list[str]
    packed: np.ndarray
    n_bits: int

    def __len__(self) -> int:
        return len(self.names)

    def take(self, rows: Sequence[int]) -> "IndexedItems":
        """Return the items at the indices `rows`."""
        names, sources = [self.names[row] for row in rows], [self.sources[row] for row in rows]
        return IndexedItems(names, sources, self.packed[list(rows)], self.n_bits)


def merge_items(existing: IndexedItems, added: IndexedItems) -> IndexedItems:
    """Return `existing` followed by `added`. An item with a known source or name replaces that entry.

    If another image file that still exists has an image's name, the image is named by its absolute path.
    """
    names, sources = list(existing.names), list(existing.sources)
    row_by_name = {name: row for row, name in enumerate(names)}
    row_by_source = {source: row for row, source in enumerate(sources) if source}
    packed = np.concatenate([existing.packed, added.packed])
    for name, source, code in zip(added.names, added.sources, added.packed):
        row = row_by_source.get(source)
        if row is None:
            if source and name in row_by_name and os.path.exists(sources[row_by_name[name]]):
                name = source
            row = row_by_name.setdefault(name, len(names))
        if row == len(names):
            names.append(name)
            sources.append(source)
        sources[row], packed[row] = source, code
        if source:
            row_by_source[source] = row
    return IndexedItems(names, sources, packed[: len(names)], existing.n_bits)


def find_conflicting_name(groups: Iterable[IndexedItems]) -> str | None:
    """Return a name that occurs with different codes in `groups`, or None."""
    code_by_name: dict[str, bytes] = {}
    for items in groups:
        for name, code in zip(items.names, map(bytes, items.packed)):
            if code_by_name.setdefault(name, code) != code:
                return name
    return None


def resolve_names(groups: Collection[IndexedItems], requests: Iterable[str]) -> set[str]:
    """Return the item names that `requests` identify: by name, by path, or by an unambiguous file name."""
    all_names = {name for items in groups for name in items.names}
    name_by_source: dict[str, str] = {}
    names_by_file_name = defaultdict(list)
    for items in groups:
        for name, source in zip(items.names, items.sources):
            if source:
                name_by_source[source] = name
                names_by_file_name[PurePath(name).name].append(name)

    names = set()
    for request in requests:
        if request in all_names:
            names.add(request)
        elif (path := os.path.realpath(request)) in name_by_source:
            names.add(name_by_source[path])
        elif len(candidates := names_by_file_name[request]) == 1:
            names.update(candidates)
        elif candidates:
            raise ValueError(
                f"{len(candidates):,} items have the file name {request!r}; give a full name, such as "
                f"{candidates[0]!r} or {candidates[1]!r}"
            )
        else:
            raise ValueError(f"the index has no item named {request!r}; `xmhash index list` shows the names")
    return names
