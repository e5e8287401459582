"""Score a fitted model or saved codes."""

from xmhash.evaluation.columns import format_metric_name, get_provenance
from xmhash.evaluation.database import DATABASES, describe_database_rows, get_database_codes
from xmhash.evaluation.models import evaluate
from xmhash.evaluation.pairs import evaluate_pairs
from xmhash.evaluation.queries import EncodedQueries, select_model_views, select_unseen_queries
from xmhash.evaluation.saved_codes import evaluate_codes, rank_codes

__all__ = [
    "DATABASES",
    "EncodedQueries",
    "describe_database_rows",
    "evaluate",
    "evaluate_codes",
    "evaluate_pairs",
    "format_metric_name",
    "get_database_codes",
    "get_provenance",
    "rank_codes",
    "select_model_views",
    "select_unseen_queries",
]
