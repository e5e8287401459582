"""The `data` commands: list, show and build data sets."""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path
from typing import Any

from xmhash._core.config import get_project_root
from xmhash._core.escaping import strip_control_characters
from xmhash.cli.output import check_output_path, print_message, print_rows
from xmhash.cli.parameters import add_command, add_csv_option, add_dataset_arguments, load_dataset


def add_commands(subparsers: Any) -> None:
    """Add `data` and its subcommands."""
    parser = add_command(
        subparsers, "data", list_datasets, "list the named data sets, show one, or build one"
    )
    add_csv_option(parser)
    actions = parser.add_subparsers(metavar="ACTION")

    parser = add_command(
        actions, "show", show_dataset, "show how a data set is read: views, classes and split"
    )
    add_dataset_arguments(parser)

    description = "build a data set from raw images and texts, or from an official distribution"
    parser = actions.add_parser("build", help=description, description=description)
    _add_build_commands(parser.add_subparsers(metavar="SOURCE", required=True))


def _add_build_commands(sources: Any) -> None:
    parser = add_command(sources, "folder", build_from_images, "from a directory of images and a CSV file")
    parser.add_argument("images", type=Path, help="the directory of images")
    parser.add_argument(
        "table", type=Path, help="a CSV file with the columns file, text [, labels] [, split]"
    )
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz file to write")
    parser.add_argument(
        "--features",
        choices=["gist", "edges", "resnet18", "clip"],
        default="gist",
        help="clip also encodes the texts (default: gist)",
    )
    parser.add_argument("--clip-model", metavar="ID_OR_DIRECTORY", help="another model for --features clip")
    parser.add_argument(
        "--all-in-database",
        action=BooleanOptionalAction,
        help="put the queries in the database too (default: if the file has neither labels nor a split)",
    )
    parser.add_argument("--split-seed", type=int, default=0, metavar="N", help="if the file has no split")

    description = "from features in any layout, as one file that loads fast"
    parser = add_command(sources, "file", build_from_features, description)
    add_dataset_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, help="the .npz file to write")
    parser.add_argument("--all-in-database", action="store_true", help="put the queries in the database too")

    parser = add_command(sources, "mirflickr", build_from_mirflickr, "from the official MIRFlickr-25K")
    _add_distribution_arguments(parser, "mirflickr-rebuilt")
    parser.add_argument("--annotations", type=Path, help="their directory, if it is a separate one")
    parser.add_argument(
        "--resnet", action=BooleanOptionalAction, help="ResNet features (default: if possible)"
    )
    parser.add_argument("--clip", action=BooleanOptionalAction, help="CLIP features (default: if possible)")

    parser = add_command(sources, "nuswide", build_from_nuswide, "from the official NUS-WIDE")
    _add_distribution_arguments(parser, "nuswide")


def _add_distribution_arguments(parser: ArgumentParser, dataset_name: str) -> None:
    parser.add_argument("directory", type=Path, help="where the archives are unpacked")
    default_output = get_project_root() / "data" / f"{dataset_name}.npz"
    parser.add_argument(
        "-o", "--output", type=Path, default=default_output, help=f"(default: data/{dataset_name}.npz)"
    )


def list_datasets(args: Namespace) -> None:
    """Print the status of each named data set."""
    from xmhash.data import DATASETS, get_dataset_status

    print_rows([get_dataset_status(name)._asdict() for name in DATASETS], args.csv)


def show_dataset(args: Namespace) -> None:
    """Print a data set's summary, notes, fingerprint and class counts per split."""
    data = load_dataset(args)
    for line in (repr(data), data.notes, f"Fingerprint: {data.fingerprint}"):
        print(strip_control_characters(line))
    if not data.has_labels:
        return
    print()
    class_counts = {
        split: getattr(data, split).labels.sum(axis=0) for split in ("train", "database", "query")
    }
    rows = [
        {"class": name, **{split: int(counts[index]) for split, counts in class_counts.items()}}
        for index, name in enumerate(data.class_names)
    ]
    print_rows(rows)


def build_from_images(args: Namespace) -> None:
    """Build a data set from a directory of images and a table of texts and optional labels."""
    from xmhash.data import build_folder

    data = build_folder(
        args.images,
        args.table,
        args.output,
        args.features,
        args.split_seed,
        all_in_database=args.all_in_database,
        clip_model=args.clip_model,
    )
    print_message(f"Wrote {args.output}: {data!r}")


def build_from_features(args: Namespace) -> None:
    """Save a data set in the library's own format."""
    from xmhash.data.serialization import check_dataset_output_path

    check_output_path(args.output, args.dataset)
    check_dataset_output_path(args.output)
    data = load_dataset(args)
    if args.all_in_database:
        data = data.include_queries_in_database()
    data.save(args.output)
    print_message(f"Wrote {args.output}")


def build_from_mirflickr(args: Namespace) -> None:
    """Build `mirflickr-rebuilt` from the official distribution."""
    from xmhash.data import build_mirflickr

    data = build_mirflickr(args.directory, args.output, args.annotations, args.resnet, args.clip)
    print_message(f"Wrote {args.output}: {data!r}")


def build_from_nuswide(args: Namespace) -> None:
    """Build `nuswide` from the official distribution."""
    from xmhash.data import build_nuswide

    data = build_nuswide(args.directory, args.output)
    print_message(f"Wrote {args.output}: {data!r}")
