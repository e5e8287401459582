"""Experiments: grids of fits, their cache, intervals, tables, published scores and the audit."""

from xmhash._core.parallel import get_thread_count
from xmhash.study import audit, experiments, grid, intervals, protocols, published, tables, unseen_classes
from xmhash.study.audit import (
    Audit,
    compare_with_best,
    compute_published_gaps,
    filter_rows,
    is_significantly_better,
    select_best_group,
)
from xmhash.study.grid import run_grid
from xmhash.study.intervals import compute_paired_difference
from xmhash.study.jobs import Job
from xmhash.study.published import load_published_scores
from xmhash.study.rendering import Table
from xmhash.study.tables import score_table

__all__ = [
    "Audit",
    "Job",
    "Table",
    "audit",
    "compare_with_best",
    "compute_paired_difference",
    "compute_published_gaps",
    "experiments",
    "filter_rows",
    "get_thread_count",
    "grid",
    "intervals",
    "is_significantly_better",
    "load_published_scores",
    "protocols",
    "published",
    "run_grid",
    "score_table",
    "select_best_group",
    "tables",
    "unseen_classes",
]
