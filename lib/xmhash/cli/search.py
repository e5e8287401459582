"""The `search` command."""

import warnings
from argparse import BooleanOptionalAction, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from xmhash.cli.items import add_item_options, add_model_argument, load_items, select_view
from xmhash.cli.output import Row, print_message, print_rows
from xmhash.cli.parameters import (
    DATABASE_KINDS,
    add_command,
    add_csv_option,
    add_layout_options,
    get_layout_options,
    load_dataset,
)

if TYPE_CHECKING:
    import numpy as np

    from xmhash.methods import Hasher


class Database(NamedTuple):
    """The packed codes to search, their view, and a function that gives the output columns of a row."""

    target: str
    packed: "np.ndarray"
    description: str
    describe_item: Callable[[int], Row]


def add_commands(subparsers: Any) -> None:
    """Add `search`."""
    parser = add_command(
        subparsers, "search", search_items, "find the nearest items to texts, images or features"
    )
    add_model_argument(parser)
    add_item_options(parser)
    parser.add_argument("--target", help="the view to search (default: the other one)")
    parser.add_argument("-k", type=int, default=10, help="results for each query (default: 10)")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--index", type=Path, help="search a file from `index add`")
    source.add_argument("--dataset", help="search every item of a data set (default: the model's codes)")
    source.add_argument("--codes", type=Path, help="search a file from `encode --as database`")
    parser.add_argument(
        "--database",
        choices=DATABASE_KINDS,
        help="one kind of codes for --dataset; learned: training rows only",
    )
    parser.add_argument(
        "--rescore",
        action=BooleanOptionalAction,
        default=True,
        help="rank by the query's real scores, not by Hamming distance (default: if the method has scores)",
    )
    add_layout_options(parser)
    add_csv_option(parser)


def search_items(args: Namespace) -> None:
    """Print each query's best items, and notes on ignored words, ties and class-level codes."""
    from xmhash._core.validation import check_count
    from xmhash.methods import load_model
    from xmhash.search import describe_ties, find_matches

    check_count(args.k, "-k")
    if not args.dataset and (args.database or get_layout_options(args)):
        raise ValueError("--database and the names of variables need --dataset")

    model = load_model(args.model)
    view, features, names = load_items(model, args)
    database = _open_index(args, view) if args.index else _open_database(model, args, view)
    print_message(f"Searching {len(database.packed):,} {database.description}")
    matches = find_matches(model, features, view, database.target, database.packed, args.k, args.rescore)

    rows = []
    for query_index, query in enumerate(range(len(matches.indices)) if args.features or not names else names):
        distances, indices = matches.distances[query_index].tolist(), matches.indices[query_index].tolist()
        scores = [None] * len(indices) if matches.scores is None else matches.scores[query_index].tolist()
        for rank, (distance, item_index, score) in enumerate(zip(distances, indices, scores), 1):
            item = database.describe_item(item_index)
            rows.append({"query": query, "rank": rank, "distance": distance, **item, "score": score})
    if note := describe_ties(matches):
        print_message(f"Note: {note}")
    if model.supervised:
        print_message(
            f"Note: {type(model).__name__} learns from class labels, so its results are class-level only; "
            "to find particular items, fit with --method itq"
        )
    print_rows(rows, args.csv)


def _open_index(args: Namespace, view: str) -> Database:
    from xmhash.search.fingerprint import compute_model_fingerprint
    from xmhash.search.index_file import read_index

    index = read_index(args.index, compute_model_fingerprint(args.model))
    if not len(index):
        raise ValueError(f"{args.index} holds no items; add some with `xmhash index add`")
    other_views = [name for name in index.views if args.target or name != view]
    target = select_view(args.target, other_views or [view], "--target")
    items = index.views[target]
    return Database(
        target, items.packed, f"{target} items of {args.index}", lambda row: {"item": items.names[row]}
    )


def _open_database(model: "Hasher", args: Namespace, view: str) -> Database:
    from xmhash.retrieval import pack_codes

    targets = [name for name in model.get_view_names() if args.target or name != view]
    target = select_view(args.target, targets, "--target")
    if args.dataset:
        return _open_dataset(model, args, target)
    if args.codes:
        return _open_code_file(model, args, target)
    description = f"learned {target} codes; --dataset or --index gives all items, with their names"
    return Database(target, pack_codes(model.codes_[target]), description, lambda row: {"train_row": row})


def _open_code_file(model: "Hasher", args: Namespace, target: str) -> Database:
    from xmhash.cli.code_files import read_model_fingerprint, read_packed_codes
    from xmhash.retrieval import unpack_codes
    from xmhash.search.fingerprint import are_codes_unrelated, compute_model_fingerprint

    n_bits = model.codes_[target].shape[1]
    packed, fingerprint = read_packed_codes(args.codes, n_bits), read_model_fingerprint(args.codes)
    if fingerprint not in (None, expected := compute_model_fingerprint(args.model)):
        raise ValueError(
            f"{args.codes} holds the codes of another model (fingerprint {fingerprint}; this model's is "
            f"{expected}); use that model, or encode the items again"
        )
    if fingerprint is None:
        print_message(f"Note: {args.codes} does not record its model; an index (`xmhash index add`) does")
        if are_codes_unrelated(unpack_codes(packed, n_bits), model.codes_[target]):
            warnings.warn(
                f"the codes in {args.codes} do not resemble this model's; if another model encoded them, "
                "the results are meaningless",
                stacklevel=2,
            )
    return Database(target, packed, f"codes of {args.codes}", lambda row: {"row": row})


def _open_dataset(model: "Hasher", args: Namespace, target: str) -> Database:
    from xmhash.evaluation import get_database_codes
    from xmhash.retrieval import pack_codes
    from xmhash.search import encode_all_items

    data = load_dataset(args)
    if args.database == "learned":
        split, codes = data.train, get_database_codes(model, data, "learned")[0][target]
    else:
        split = data.items
        codes = encode_all_items(model, data, split, target, args.database)

    def describe_item(index: int) -> Row:
        source_row = int(split.rows[index])
        class_indices = split.labels[index].nonzero()[0] if data.has_labels else []
        return {
            "row": source_row,
            "item": data.item_names[source_row] if data.item_names else None,
            "classes": "; ".join(data.class_names[class_index] for class_index in class_indices),
            "text": data.captions[source_row] if data.captions else None,
        }

    description = f"{args.database} {target} codes" if args.database else f"{target} items of {data.name}"
    return Database(target, pack_codes(codes), description, describe_item)
