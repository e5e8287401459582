"""The `encode` command."""

import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from xmhash.cli.items import add_item_options, add_model_argument, load_items, select_view
from xmhash.cli.output import check_output_path, print_message
from xmhash.cli.parameters import add_command


def add_commands(subparsers: Any) -> None:
    """Add `encode`."""
    parser = add_command(subparsers, "encode", encode_items, "convert texts, images or features into codes")
    add_model_argument(parser)
    item_group = add_item_options(parser)
    item_group.add_argument("--learned", action="store_true", help="the training rows' codes for --view")
    parser.add_argument("--target", help="the view that queries search (default: the other one)")
    parser.add_argument(
        "--as", dest="role", choices=["query", "database"], default="query", help="(default: query)"
    )
    parser.add_argument("--packed", action="store_true", help="eight bits a byte, in faiss's layout")
    parser.add_argument("-o", "--output", type=Path, help="a .npy or .csv file (default: CSV on stdout)")


def encode_items(args: Namespace) -> None:
    """Print or write the codes of the items on the command line."""
    import numpy as np

    from xmhash.cli.code_files import write_codes
    from xmhash.methods import load_model
    from xmhash.retrieval import pack_codes
    from xmhash.search.fingerprint import compute_model_fingerprint

    if args.output:
        check_output_path(args.output, args.model, args.features, *(args.images or []))
        if args.output.suffix.lower() not in (".npy", ".csv"):
            raise ValueError(f"codes are written to a .npy or .csv file, not to {args.output}")
    if args.target and (args.learned or args.role == "database"):
        raise ValueError("--target is for queries; database codes belong to their own --view")

    model, fingerprint = load_model(args.model), compute_model_fingerprint(args.model)
    if args.learned:
        codes = model.codes_[select_view(args.view, model.get_view_names(), "--view")]
    else:
        view, features, _ = load_items(model, args)
        if args.role == "query":
            codes = model.encode(features, view, args.target)
        else:
            codes = model.encode_database({view: features})[view]
    row_count, n_bits = codes.shape
    if args.packed:
        codes = pack_codes(codes)
    if args.output:
        write_codes(args.output, codes, n_bits, fingerprint)
        print_message(f"Wrote {args.output}: {row_count:,} codes of {n_bits} bits")
    else:
        np.savetxt(sys.stdout, codes, "%d", ",")
