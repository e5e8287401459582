"""The `evaluate` command: train methods, or load a model, and score them under a protocol."""

from argparse import Namespace
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xmhash.cli.output import Row, print_message, print_rows
from xmhash.cli.parameters import (
    DATABASE_KINDS,
    MULTIPLE_VALUES,
    add_command,
    add_csv_option,
    add_dataset_arguments,
    add_metric_options,
    add_parameter_option,
    format_bits,
    load_dataset,
    parse_method_parameters,
)

if TYPE_CHECKING:
    import pandas as pd

    from xmhash.data import Dataset
    from xmhash.methods import Hasher

PROTOCOLS = "standard", "held-out", "unseen-classes"
FOLD_COUNT = 4
# Columns of `evaluate_methods` that identify a fit; `evaluate` prints its own form of them.
FIT_COLUMNS = "label", "method", "settings", "bits", "seed", "configuration", "warnings"
SCORE_COLUMNS = "map", "recall", "radius_precision", "radius_recall", "radius_coverage"
COUNT_COLUMNS = "rows", "queries_without_relevant", "excluded_queries"


def add_commands(subparsers: Any) -> None:
    """Add `evaluate`."""
    description = "train methods, or load a saved model, and print their mAP; without labels, pair recall"
    parser = add_command(subparsers, "evaluate", print_scores, description)
    add_dataset_arguments(parser)
    parser.add_argument(
        "--method", **MULTIPLE_VALUES, help="such as vhc or rankhash (default: scagh; without labels, itq)"
    )
    parser.add_argument(
        "--bits", **MULTIPLE_VALUES, help="code lengths; for VHC and MTFH also image=32,text=64 (default: 64)"
    )
    parser.add_argument("--seeds", type=int, metavar="N", help="average over seeds 0 to N-1 (default: 1)")
    add_parameter_option(parser)
    parser.add_argument("--model", type=Path, help="score this saved model instead")
    parser.add_argument(
        "--protocol",
        choices=PROTOCOLS,
        default="standard",
        help="the data set's own split (default), a database held out from training, or "
        f"{FOLD_COUNT} folds of classes held out from training",
    )
    parser.add_argument(
        "--database",
        **MULTIPLE_VALUES,
        choices=DATABASE_KINDS,
        help="its codes (default: learned; under another protocol, encoded)",
    )
    parser.add_argument(
        "--ranking",
        choices=["eq11", "hamming"],
        help="VHC's rule (default: eq11); for pair recall, hamming turns rescoring off",
    )
    add_metric_options(parser)
    add_csv_option(parser)


def print_scores(args: Namespace) -> None:
    """Print one row for each method, code length, database, direction and fold."""
    from xmhash._core.validation import check_count
    from xmhash.evaluation.columns import check_radius
    from xmhash.study.protocols import select_held_out_data

    if args.model and (args.method or args.bits or args.parameter or args.seeds is not None):
        raise ValueError("--model is trained already, so it takes no --method, --bits, --seeds or -p")
    if args.at is not None:
        check_count(args.at, "--at")
    check_radius(args.radius)
    seeds = range(1 if args.seeds is None else check_count(args.seeds, "--seeds"))
    databases = _choose_databases(args)
    data = load_dataset(args)
    if not data.has_labels and (args.protocol != "standard" or set(args.database or ()) - {"encoded"}):
        data.require_labels("a choice of --protocol or --database")

    if args.model:
        rows = _score_saved_model(args, data, databases)
    elif args.protocol == "unseen-classes":
        rows = _score_unseen_classes(args, data, databases, seeds)
    else:
        rows = _score_methods(
            args, select_held_out_data(data) if args.protocol == "held-out" else data, databases, seeds
        )
    print_rows(rows, args.csv)


def _choose_databases(args: Namespace) -> list[str]:
    if args.protocol == "standard":
        return list(dict.fromkeys(args.database or ["learned"]))
    if args.model:
        raise ValueError(
            f"--protocol {args.protocol} chooses the training rows, so give --method, not --model"
        )
    if "learned" in (args.database or ()):
        raise ValueError(
            f"--protocol {args.protocol} has no training rows in its database, so no learned codes; "
            "give --database encoded or fused"
        )
    return list(dict.fromkeys(args.database or ["encoded"]))


def _score_saved_model(args: Namespace, data: "Dataset", databases: list[str]) -> list[Row]:
    from xmhash.evaluation import evaluate
    from xmhash.methods import load_model

    model = load_model(args.model)
    rows = []
    for database in databases:
        scores = evaluate(model, data, database, args.ranking, args.ties, args.at, args.radius)
        for _, direction_scores in scores.groupby(["query", "target"], sort=False):
            rows.append(_build_row(data, model, direction_scores, None, args.protocol))
    return rows


def _score_methods(args: Namespace, data: "Dataset", databases: list[str], seeds: range) -> list[Row]:
    from xmhash.factory import make
    from xmhash.study.experiments import evaluate_methods

    methods = args.method or ["scagh" if data.has_labels else "itq"]
    configurations = [
        (method, parse_method_parameters(method, bits, args.parameter))
        for method, bits in product(methods, args.bits or [None])
    ]
    models = [make(method, data, **parameters) for method, parameters in configurations]
    for model in models:
        if model.supervised:
            data.require_labels(type(model).__name__)
    print_message(f"Training {len(models)} configuration(s) with {len(seeds)} seed(s)")
    options = args.ranking, args.ties, args.at, args.radius
    scores = evaluate_methods(data, configurations, seeds, databases, *options)
    groups = scores.groupby(["configuration", "database", "query", "target"], sort=False)
    return [_build_row(data, models[index], group, seeds, args.protocol) for (index, *_), group in groups]


def _score_unseen_classes(args: Namespace, data: "Dataset", databases: list[str], seeds: range) -> list[Row]:
    """Return each fold's rows, followed by the means over the folds."""
    from statistics import fmean

    folds = [data.hold_out_classes(fold, FOLD_COUNT) for fold in range(FOLD_COUNT)]
    fold_rows = [
        [row | {"fold": str(fold)} for row in _score_methods(args, fold_data, databases, seeds)]
        for fold, fold_data in enumerate(folds)
    ]
    mean_rows = []
    for rows in zip(*fold_rows):
        mean_row = rows[0] | {
            name: fmean(row[name] for row in rows) for name in SCORE_COLUMNS if name in rows[0]
        }
        mean_row |= {name: sum(row[name] for row in rows) for name in COUNT_COLUMNS}
        mean_row |= {"fold": "mean", "sd": None, "data_hash": data.fingerprint}
        mean_row["split"] = f"{FOLD_COUNT} folds; counts are their sums"
        mean_row["note"] = "; ".join(dict.fromkeys(row["note"] for row in rows if row["note"]))
        mean_rows.append(mean_row)
    return [row for rows in (*fold_rows, mean_rows) for row in rows]


def _build_row(
    data: "Dataset", model: "Hasher", scores: "pd.DataFrame", seeds: range | None, protocol: str
) -> Row:
    """Average rows of `xm.evaluate` that differ only in the seed, and add their provenance."""
    from xmhash.evaluation import get_provenance

    first_row = scores.to_dict("records")[0]
    score_name = "map" if data.has_labels else "recall"
    provenance = get_provenance(data, model, seeds)
    row: Row = {"data": data.name, "method": type(model).__name__, "bits": format_bits(model.n_bits)}
    if protocol == "unseen-classes":
        row["fold"] = ""
    row |= {
        "query": first_row["query"],
        "target": first_row["target"],
        score_name: None,
        "sd": float(scores[score_name].std()) if len(scores) > 1 else None,
        "seeds": provenance["seeds"],
    }
    row |= {name: value for name, value in first_row.items() if name not in (*row, *FIT_COLUMNS)}
    row |= {name: float(scores[name].mean()) for name in SCORE_COLUMNS if name in scores}
    row["note"] = "; ".join(note for note in scores["note"].unique() if note)
    return row | {"protocol": protocol} | provenance
