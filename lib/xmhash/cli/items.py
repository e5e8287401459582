"""The items that `encode`, `index add` and `search` take: texts, images or rows of features."""

import os
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xmhash.cli.output import print_message
from xmhash.cli.parameters import MULTIPLE_VALUES

if TYPE_CHECKING:
    from xmhash.methods import Hasher

MAX_WORD_NOTES = 20


class Items(NamedTuple):
    """A view, one row of features per item, and the items' paths, texts or ids if they have any."""

    view: str
    features: Any
    names: list[str] | None


def add_model_argument(parser: ArgumentParser) -> None:
    """Add the positional model file."""
    parser.add_argument("model", type=Path, help="a file from `xmhash fit`")


def add_item_options(parser: ArgumentParser) -> Any:
    """Add the options that `load_items` reads, and return the exclusive group of those that give items."""
    group = parser.add_mutually_exclusive_group(required=True)
    group.add_argument("--words", **MULTIPLE_VALUES, metavar="TEXT", help="texts; quote one of several words")
    group.add_argument(
        "--picture",
        **MULTIPLE_VALUES,
        dest="images",
        type=Path,
        metavar="PATH",
        help="image files or directories",
    )
    group.add_argument("--features", type=Path, metavar="FILE", help="a CSV or NPY file, one row per item")
    parser.add_argument("--view", help="the items' view (default: the one that matches them)")
    return group


def load_items(model: "Hasher", args: Namespace) -> Items:
    """Return the items on the command line. Texts and images pass through the model's extractors."""
    from xmhash.data import extract, get_input_type
    from xmhash.data.features.extractors import BATCH_SIZE, extract_in_batches

    if args.features:
        return _read_feature_file(model, args.features, args.view)
    input_type = "text" if args.words else "image"
    views = [name for name, spec in model.extractors_.items() if get_input_type(spec) == input_type]
    if not views:
        raise ValueError(
            f"this model has no {input_type} feature extractor, since its data set held only features; "
            "give --features, or train on a set from `xmhash data build`"
        )
    view = select_view(args.view, views, "--view")
    spec = model.extractors_[view]
    if args.words:
        features = extract(spec, args.words)
        _report_ignored_words(spec, args.words)
        return Items(view, features, args.words)
    paths = [str(path) for argument in args.images for path in _list_images(argument)]
    return Items(view, extract_in_batches(spec, paths, show_progress=len(paths) > BATCH_SIZE), paths)


def _report_ignored_words(spec: dict[str, Any], texts: list[str]) -> None:
    from xmhash.search import describe_ignored_words

    note_count = 0
    for text in texts:
        if not (note := describe_ignored_words(spec, text)):
            continue
        note_count += 1
        if note_count > MAX_WORD_NOTES:
            print_message("Further texts have ignored words too")
            return
        print_message(f"In {text[:60]!r}: {note}")


def _list_images(path: Path) -> list[Path]:
    """Return a file itself, or the sorted images below a directory, without hidden files and directories."""
    from PIL import Image

    from xmhash.data.features.image import FORMATS

    if not path.exists():
        raise FileNotFoundError(f"there is no image at {path}")
    if not path.is_dir():
        return [path]
    suffixes = {suffix for suffix, name in Image.registered_extensions().items() if name in FORMATS}
    files = []
    for directory, subdirectories, file_names in os.walk(path, onerror=_raise_error):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        files += [Path(directory, name) for name in file_names if not name.startswith(".")]
    images = sorted(file for file in files if file.suffix.lower() in suffixes)
    if not images:
        raise ValueError(f"the directory {path} holds no image in one of the formats {', '.join(FORMATS)}")
    if skipped := sorted(set(files) - set(images)):
        print_message(f"Skipped {len(skipped):,} file(s) of other formats, such as {skipped[0]}")
    return images


def _raise_error(error: OSError) -> None:
    raise error


def _read_feature_file(model: "Hasher", path: Path, view: str | None) -> Items:
    """Return the rows of a file. A header makes them a DataFrame, which `encode` aligns."""
    import pandas as pd

    from xmhash.data.io import read_feature_table

    table = read_feature_table(path)
    features = table.values if table.columns is None else pd.DataFrame(table.values, columns=table.columns)
    names = None if table.ids is None else [str(item_id) for item_id in table.ids]
    if view:
        return Items(select_view(view, model.get_view_names(), "--view"), features, names)

    width, columns = table.values.shape[1], set(table.columns or ())
    views_by_name = [name for name, headings in model.feature_names_.items() if set(headings) == columns]
    views_by_width = [name for name in model.get_view_names() if model.widths_[name] == width]
    if not views_by_width:
        widths = ", ".join(f"{name} has {width}" for name, width in model.widths_.items())
        raise ValueError(f"{path} has {width} features per row, but the model's {widths}")
    return Items(select_view(None, views_by_name or views_by_width, "--view"), features, names)


def select_view(view: str | None, choices: list[str], option: str) -> str:
    """Return `view` if it is among `choices`. Without a `view`, return the only choice."""
    if view is None and len(choices) == 1:
        return choices[0]
    if view is not None and view in choices:
        return view
    received = "" if view is None else f", not {view!r}"
    raise ValueError(f"give {option} as one of {', '.join(choices)}{received}")
