"""The `index` commands: add, remove and list the items of an index file."""

import os
from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xmhash.cli.items import add_item_options, add_model_argument, load_items, select_view
from xmhash.cli.output import print_message, print_rows
from xmhash.cli.parameters import MULTIPLE_VALUES, add_command, add_csv_option

if TYPE_CHECKING:
    from xmhash.methods import Hasher


def add_commands(subparsers: Any) -> None:
    """Add `index` and its subcommands."""
    description = "maintain a file of named codes for `search --index`"
    parser = subparsers.add_parser("index", help=description, description=description)
    actions = parser.add_subparsers(metavar="ACTION", required=True)

    parser = add_command(actions, "add", add_items, "add images, texts or features to an index")
    add_model_argument(parser)
    parser.add_argument("index", type=Path, help="the index file, which is created if it is missing")
    item_group = add_item_options(parser)
    item_group.add_argument("--dataset", help="every item of a data set, in --view (default: the first view)")
    parser.add_argument(
        "--database", choices=["encoded", "fused"], help="the codes of --dataset (default: as in `search`)"
    )
    parser.add_argument(
        "--names", **MULTIPLE_VALUES, metavar="NAME", help="one per item (default: its path, text or id)"
    )

    parser = add_command(actions, "remove", remove_items, "remove items from an index")
    parser.add_argument("index", type=Path, help="the index file")
    parser.add_argument("names", nargs="+", metavar="NAME", help="an item's name, or an image's path")

    parser = add_command(actions, "list", list_items, "list the items of an index")
    parser.add_argument("index", type=Path, help="the index file")
    add_csv_option(parser)


def add_items(args: Namespace) -> None:
    """Encode the items on the command line, and add all of them to the index or none."""
    from xmhash.methods import load_model
    from xmhash.retrieval import pack_codes
    from xmhash.search.fingerprint import compute_model_fingerprint
    from xmhash.search.index_file import read_index, update_index
    from xmhash.search.items import IndexedItems, find_conflicting_name, merge_items

    if args.database and not args.dataset:
        raise ValueError("--database needs --dataset")
    model, fingerprint = load_model(args.model), compute_model_fingerprint(args.model)
    if args.index.exists():
        read_index(args.index, fingerprint)  # Fail before the slow feature extraction.
    view, codes, own_names = _encode_dataset(model, args) if args.dataset else _encode_items(model, args)
    item_count, n_bits = codes.shape
    names = args.names or own_names
    if names is None:
        file_name = Path(args.dataset or args.features).name
        names = [f"{file_name}:{row}" for row in range(item_count)]
    if len(names) != item_count:
        raise ValueError(f"--names has {len(names):,} values for {item_count:,} items")
    sources = (
        list(map(os.path.realpath, own_names))
        if args.images and own_names and not args.names
        else [""] * item_count
    )
    added = IndexedItems(names, sources, pack_codes(codes), n_bits)
    if (name := find_conflicting_name([added])) is not None:
        raise ValueError(f"different items have the name {name!r}; give each its own id or --names value")

    with update_index(args.index, fingerprint) as index:
        existing = index.views.get(view, added.take([]))
        # A row number does not identify an item: the file may hold another batch by now.
        if not (args.names or own_names) and (name := find_conflicting_name([existing, added])):
            raise ValueError(
                f"{args.index} has another item named {name!r}; rename the file, or give ids or --names"
            )
        index.views[view] = merge_items(existing, added)
    new_count = len(index.views[view]) - len(existing)
    print_message(
        f"Added {new_count:,} and replaced {item_count - new_count:,} {view} item(s); "
        f"{args.index} holds {len(index):,}"
    )


def _encode_items(model: "Hasher", args: Namespace) -> tuple[str, Any, list[str] | None]:
    """Return the view, the database codes and the names of the items on the command line."""
    view, features, names = load_items(model, args)
    return view, model.encode_database({view: features})[view], names


def _encode_dataset(model: "Hasher", args: Namespace) -> tuple[str, Any, list[str] | None]:
    """Return the view, the database codes and the names of a data set's items."""
    from xmhash.data import load
    from xmhash.search import encode_all_items

    data, view_names = load(args.dataset), model.get_view_names()
    view, items = select_view(args.view or view_names[0], view_names, "--view"), data.items
    names = [data.item_names[row] for row in items.rows] if data.item_names else None
    return view, encode_all_items(model, data, items, view, args.database), names


def remove_items(args: Namespace) -> None:
    """Remove all the named items from the index, or none if a name is unknown."""
    from xmhash.search.index_file import update_index
    from xmhash.search.items import resolve_names

    with update_index(args.index) as index:
        previous_count = len(index)
        names = resolve_names(index.views.values(), args.names)
        for view, items in index.views.items():
            index.views[view] = items.take([row for row, name in enumerate(items.names) if name not in names])
    print_message(f"Removed {previous_count - len(index):,} item(s); {args.index} holds {len(index):,}")


def list_items(args: Namespace) -> None:
    """Print the view and the name of each item."""
    from xmhash.search.index_file import read_index

    index = read_index(args.index)
    print_message(f"{args.index} holds {len(index):,} item(s) of the model {index.model_fingerprint}")
    if rows := [{"view": view, "item": name} for view, items in index.views.items() for name in items.names]:
        print_rows(rows, args.csv)
