"""The papers' experiments, as grids of jobs. The notebooks and the audit share their cached results."""

import platform
import warnings
from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from xmhash._core.parallel import get_thread_count
from xmhash.data import Dataset
from xmhash.evaluation import DATABASES
from xmhash.methods import METHODS, get_method_class, get_method_spec, list_table_methods
from xmhash.retrieval import mean_average_precision
from xmhash.study.grid import build_result_rows, run_grid
from xmhash.study.jobs import Job, PreparedJob, run_job
from xmhash.study.protocols import get_shared_options, run_on_equal_terms, select_held_out_data
from xmhash.study.tasks import (
    measure_map,
    measure_paired_queries,
    measure_runtime,
    measure_whole_and_held_out,
)

# The label of each row of the ablation table, and SCAGH's `variant` for it.
ABLATIONS = {
    "SCAGH_K": "K",
    "SCAGH_L": "L",
    "SCAGH_A": "A",
    "SCAGH": "full",
    "No graph term": "no-graph",
    "Label codes alone": "labels-only",
}
# The ranges of SCAGH's Figure 10.
SWEEPS = {
    name: tuple(10.0**exponent for exponent in range(lowest_exponent, 5))
    for name, lowest_exponent in (("gamma", -3), ("lam", -3), ("beta", 0), ("theta", -3))
}

Ints = Sequence[int]


def can_run(method: str, data: Dataset) -> bool:
    """Return whether a method accepts the data set's number of views, and its extras are installed."""
    accepts_views = len(data.view_names) == 2 or get_method_class(method).any_number_of_views
    return accepts_views and get_method_spec(method).is_installed


def select_methods(data: Dataset) -> list[str]:
    """Return the names of the methods that are compared on a data set by default."""
    return [name for name, spec in METHODS.items() if spec.is_compared_on(data.roles) and can_run(name, data)]


def _build_jobs(
    method: str, lengths: Sequence[Any], seeds: Ints, label: str = "", **fields: Any
) -> list[Job]:
    """Return a job for each code length and seed; `fields` are further fields of `Job`."""
    label = label or get_method_spec(method).label
    return [Job(label, method.lower(), bits, seed, **fields) for bits, seed in product(lengths, seeds)]


def equal_terms(
    data: Dataset,
    lengths: Ints,
    seeds: Ints,
    methods: Sequence[str] | None = None,
    *,
    databases: Sequence[str] = DATABASES,
    held_out_lengths: Ints | None = None,
) -> pd.DataFrame:
    """Score every method with its defaults, on the same rows, with each kind of database codes.

    Returns one row per method, code length, seed, database and direction. The "learned" database holds the
    training rows. The "encoded" and "fused" ones hold rows that are held out of a second fit; see
    `select_held_out_data`.

    Parameters
    ----------
    methods : names for `xm.make`; the default is `select_methods(data)`
    held_out_lengths : restricts the second fit to the members of `lengths` that are nearest to these
    """
    names = methods or select_methods(data)

    def run_databases(kinds: Sequence[str], job_lengths: Ints) -> pd.DataFrame:
        jobs = [job for name in names for job in _build_jobs(name, job_lengths, seeds)]
        return run_on_equal_terms(data, jobs, kinds)

    held_out_kinds = [kind for kind in databases if kind != "learned"]
    if held_out_lengths is None or not held_out_kinds:
        return run_databases(databases, lengths)
    frames = [run_databases(["learned"], lengths)] if "learned" in databases else []
    frames.append(run_databases(held_out_kinds, select_nearest_lengths(lengths, held_out_lengths)))
    return pd.concat(frames, ignore_index=True)


def evaluate_methods(
    data: Dataset,
    configurations: Sequence[tuple[str, Mapping[str, Any]]],
    seeds: Ints,
    databases: Sequence[str] = ("learned",),
    ranking: str | None = None,
    ties: str = "average",
    at: int | None = None,
    radius: int | None = None,
) -> pd.DataFrame:
    """Fit each (method name, parameters) with each seed, and return the rows of `xm.evaluate`.

    Fits run in this process on all threads, and nothing is written to disk. Column `configuration` holds
    the index in `configurations`. A configuration's first collapse or convergence warning is issued once.
    """
    options = {"databases": databases, "ranking": ranking, "ties": ties, "at": at, "radius": radius}
    prepared_jobs = []  # every model is created before the first fit, so that a wrong name fails at once
    for index, (method, arguments) in enumerate(configurations):
        parameters = dict(arguments)
        lengths = [parameters.pop("n_bits", None)]
        jobs = _build_jobs(method, lengths, seeds, parameters=parameters, options=options, task=measure_map)
        prepared_jobs += [(index, PreparedJob(job, job.create_model(data))) for job in jobs]
    rows = [
        {"configuration": index, **row}
        for index, prepared in prepared_jobs
        for row in build_result_rows(prepared, run_job(data, prepared))
    ]
    for message in {row["configuration"]: row["warnings"] for row in rows[::-1] if row["warnings"]}.values():
        warnings.warn(message, stacklevel=2)
    return pd.DataFrame(rows)


def run_paper_protocols(
    data: Dataset, part: str, lengths: Ints, seeds: Ints, methods: Sequence[str] | None = None
) -> pd.DataFrame:
    """Score the rows of a paper's table, each under its own protocol; the score is in column `value`.

    `part` is "scagh", "vhc" or "deep". Methods that cannot run on `data` are omitted, and a method with
    no published protocol is scored on its learned database. As in the papers, an encoded or fused database
    may hold training rows; the columns `database_rows` and `protocol` say so.
    """
    names = [name.lower() for name in methods or list_table_methods(part) if can_run(name, data)]
    protocols = {name: get_method_spec(name).protocol for name in names}
    jobs = []
    for name, protocol in protocols.items():
        options = get_shared_options(name)
        if not options["stable"]:
            options = {"databases": [protocol.database], "stable": [protocol.database]}
        jobs += _build_jobs(name, lengths, seeds, parameters=dict(protocol.parameters), options=options)
    results = run_grid(data, jobs)
    frames = []
    for name, protocol in protocols.items():
        rows = results[(results.method == name) & (results.database == protocol.database)]
        metric = f"mAP@{protocol.at}" if protocol.at else ""
        database = protocol.database
        if database != "learned":
            database += f" ({rows.database_rows.iloc[0]})"
        description = ", ".join(filter(None, [database, metric, rows.settings.iloc[0]]))
        column = f"stable_map_at_{protocol.at}" if protocol.at else "stable_map"
        frames.append(rows.assign(value=rows[column], protocol=description))
    return pd.concat(frames, ignore_index=True)


def run_whole_and_held_out(
    data: Dataset, method: str, settings: dict[str, dict[str, Any]], lengths: Ints, seeds: Ints
) -> pd.DataFrame:
    """Score each label's parameters on the whole encoded database and on its held-out rows, with one fit."""
    jobs = []
    for label, parameters in settings.items():
        jobs += _build_jobs(
            method, lengths, seeds, label, parameters=parameters, task=measure_whole_and_held_out
        )
    return run_grid(data, jobs)


def run_variants(
    data: Dataset,
    method: str,
    settings: dict[str, dict[str, Any]],
    lengths: Sequence[Any],
    seeds: Ints,
    **options: Any,
) -> pd.DataFrame:
    """Score one method with each label's parameters in `settings`; `options` go to `measure_retrieval`."""
    jobs = []
    for label, parameters in settings.items():
        jobs += _build_jobs(method, lengths, seeds, label, parameters=parameters, options=options)
    return run_grid(data, jobs)


def run_ablations(data: Dataset, lengths: Ints, seeds: Ints) -> pd.DataFrame:
    """Score the variants of SCAGH's Table 8, and two controls."""
    settings = {label: {"variant": variant} for label, variant in ABLATIONS.items()}
    return run_variants(data, "scagh", settings, lengths, seeds)


def sweep_parameters(
    data: Dataset, ranges: Mapping[str, Sequence[float]], lengths: Ints, seeds: Ints
) -> pd.DataFrame:
    """Vary SCAGH's parameters one at a time; columns `parameter` and `setting` give the name and value."""
    points = {f"{name}={value:g}": (name, value) for name, values in ranges.items() for value in values}
    # n_starts=1: a sweep measures what a setting gives, and restarts would only repeat a collapse.
    settings = {label: {name: value, "n_starts": 1} for label, (name, value) in points.items()}
    results = run_variants(data, "scagh", settings, lengths, seeds)
    parameter, setting = zip(*results.label.map(points))
    return results.assign(parameter=parameter, setting=setting)


def sweep_anchor_counts(
    data: Dataset, lengths: Ints, seeds: Ints, multiples: Ints = range(1, 11)
) -> pd.DataFrame:
    """Vary the number of anchors per class, as in SCAGH's Figure 12."""
    return sweep_parameters(data, {"anchors_per_class": multiples}, lengths, seeds)


def measure_convergence(
    data: Dataset, lengths: Ints, seeds: Ints, iteration_counts: Ints = (1, 2, 3, 5, 10, 20, 30)
) -> pd.DataFrame:
    """Score SCAGH after each number of iterations, with its convergence test disabled."""
    settings = {
        f"{count} iterations": {"max_iter": count, "tol": 0, "n_starts": 1} for count in iteration_counts
    }
    return run_variants(data, "scagh", settings, lengths, seeds)


def run_length_pairs(data: Dataset, lengths: Ints, seeds: Ints, method: str = "vhc") -> pd.DataFrame:
    """Score VHC or MTFH with every pair of lengths: `first` for the first view, `second` for the others."""
    first_view, *other_views = data.view_names
    pairs = [
        {first_view: first, **dict.fromkeys(other_views, second)}
        for first, second in product(lengths, lengths)
    ]
    results = run_grid(data, _build_jobs(method, pairs, seeds))
    view_lengths = results.bits.str.split("×")
    return results.assign(first=view_lengths.str[0].astype(int), second=view_lengths.str[1].astype(int))


def run_vhc_initializations(data: Dataset, lengths: Ints, seeds: Ints) -> pd.DataFrame:
    """Score VHC, its initial codes alone, a random initialization, and the other two similarities."""
    settings: dict[str, dict[str, Any]] = {
        "VHC": {},
        "FSDH start, no iterations": {"max_iter": 0},
        "Random start": {"init": "random"},
        "Similarity II": {"similarity": "II"},
        "Similarity III": {"similarity": "III"},
    }
    return run_variants(data, "vhc", settings, lengths, seeds)


def run_vhc_protocols(data: Dataset, bits: int, seeds: Ints) -> pd.DataFrame:
    """Score VHC under each protocol that its paper leaves open, on the data set's own database rows."""
    jobs = _build_jobs("vhc", [bits], seeds, options={"databases": DATABASES})
    jobs += _build_jobs("vhc", [bits], seeds, options={"databases": DATABASES, "ranking": "hamming"})
    jobs += _build_jobs("vhc", [bits], seeds, task=measure_paired_queries)
    return run_grid(data, jobs)


def run_vhc_unpaired(data: Dataset, bits: int, seeds: Ints) -> pd.DataFrame:
    """Score VHC trained on pairs, and on views that share no item, with an encoded held-out database."""
    jobs = _build_jobs("vhc", [bits], seeds, "Paired")
    jobs += _build_jobs("vhc", [bits], seeds, "Unpaired", options={"unpaired": True})
    return run_on_equal_terms(data, jobs, ["encoded"])


def measure_timings(
    data: Dataset,
    lengths: Ints,
    methods: Sequence[str] | None = None,
    fraction: float = 1.0,
    seeds: Ints = (0,),
) -> pd.DataFrame:
    """Time each method's fit on `fraction` of the training rows, and its queries, alone on the machine."""
    options = {"fraction": fraction, "machine": [platform.node(), get_thread_count()]}
    jobs = []
    for name in methods or select_methods(data):
        jobs += _build_jobs(name, lengths, seeds, options=options, task=measure_runtime)
    return run_grid(data, jobs)


def measure_scaling(data: Dataset, bits: int, method: str = "scagh") -> pd.DataFrame:
    """Time a method on increasing fractions of the training rows."""
    fractions = 0.25, 0.5, 0.75, 1.0
    return pd.concat([measure_timings(data, [bits], [method], fraction) for fraction in fractions])


def compute_random_map(data: Dataset, held_out: bool = False) -> float:
    """Return the expected mAP of a random order of the training rows, or of the held-out database."""
    database = select_held_out_data(data).database_without_queries if held_out else data.train
    # Constant codes tie every item, and mAP averages over the orders of ties.
    query_codes, database_codes = (np.ones((len(split), 1), np.int8) for split in (data.query, database))
    return mean_average_precision(query_codes, database_codes, data.query.labels, database.labels)


def find_nearest_length(lengths: Ints, target: int) -> int:
    """Return the code length that is nearest to `target`."""
    return min(lengths, key=lambda bits: abs(bits - target))


def select_nearest_lengths(lengths: Ints, targets: Ints) -> list[int]:
    """Return the code length that is nearest to each of `targets`, sorted and without repetitions."""
    return sorted({find_nearest_length(lengths, target) for target in targets})
