"""The experiments of `xmhash compare`: users' methods, registered methods and saved codes on equal terms."""

from xmhash.study.comparison.methods import ComparedMethod, Sweep, resolve_methods, resolve_sweeps
from xmhash.study.comparison.runs import EXTRA_RESULT_COLUMNS, run_comparison, run_sweeps
from xmhash.study.comparison.saved_codes import ComparedCodes, resolve_codes
from xmhash.study.comparison.summaries import (
    build_map_table,
    build_sweep_table,
    build_test_table,
    collect_curves,
    collect_histories,
    compute_mean_ranks,
    compute_paired_tests,
    select_common_length,
    summarize_standings,
    summarize_training_times,
)

__all__ = [
    "EXTRA_RESULT_COLUMNS",
    "ComparedCodes",
    "ComparedMethod",
    "Sweep",
    "build_map_table",
    "build_sweep_table",
    "build_test_table",
    "collect_curves",
    "collect_histories",
    "compute_mean_ranks",
    "compute_paired_tests",
    "resolve_codes",
    "resolve_methods",
    "resolve_sweeps",
    "run_comparison",
    "run_sweeps",
    "select_common_length",
    "summarize_standings",
    "summarize_training_times",
]
