"""Read a source without labels only if nothing in it can be labels that were not recognized."""

from xmhash.data.io.assembly import Part
from xmhash.data.io.layouts import Layout
from xmhash.data.io.names import LABEL_HEADINGS, normalize_heading, parse_name, split_words
from xmhash.data.io.source import Source

NO_LABELS = "none"
DOCUMENT_NAMES = {"readme", "license", "licence", "notes", "vocab", "vocabulary"}
ANNOTATION_WORDS = {"annotation", "annotations", "metadata"}


def find_possible_labels(source: Source, parts: list[Part]) -> list[str]:
    """Describe the variables, files and columns that may hold labels, once all other roles are assigned."""
    unused = [name for name in source.variables if name not in source.used]
    candidates = [
        name
        for name in unused
        if parse_name(name).role not in ("names", "item_names") and name.lower() not in DOCUMENT_NAMES
    ]
    return candidates + _find_label_files(source) + _find_columns(parts)


def find_unnamed_views(source: Source, layout: Layout) -> list[str]:
    """Return the detected views whose names do not say that they are features."""
    names = [group[0] for group in layout.views.values()]
    return [name for name in names if name not in source.requested and not parse_name(name).role]


def _find_label_files(source: Source) -> list[str]:
    """Return the entries of a directory that are named like labels, but have an unsupported format."""
    if not source.path.is_dir():
        return []
    listed_paths = {variable.path for variable in source.variables.values()}
    return [
        path.name
        for path in sorted(set(source.path.iterdir()) - listed_paths)
        if not path.name.startswith((".", "~$"))
        and (parse_name(path.stem).role == "labels" or ANNOTATION_WORDS & set(split_words(path.stem)))
    ]


def _find_columns(parts: list[Part]) -> list[str]:
    """Return the text columns that have repeated values, and the columns that are headed like labels."""
    candidates = []
    for table in parts[0].tables.values():
        if table.path is None:
            continue
        headings = [
            heading
            for heading, cells in table.text_columns.items()
            if any(cells) and len(set(cells)) <= len(cells) / 2 and normalize_heading(heading) != "split"
        ]
        headings += [name for name in table.columns or [] if normalize_heading(name) in LABEL_HEADINGS]
        candidates += [f"column {heading!r} of {table.path.name}" for heading in headings]
    return candidates
