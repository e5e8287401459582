"""The columns that result rows share: scores, metric names and provenance."""

import json
from collections.abc import Iterable
from typing import Any

import numpy as np

from xmhash.data import Dataset
from xmhash.methods import Hasher
from xmhash.retrieval.metrics import RankingMetrics

RADIUS_COLUMNS = "radius_precision", "radius_recall", "radius_coverage"


def format_metric_name(ties: str, at: int | None) -> str:
    """Return a metric's name as the tables show it."""
    return ("mAP" if at is None else f"mAP@{at}") + (", stable ties" if ties == "stable" else "")


def check_radius(radius: Any) -> None:
    """Raise ValueError unless `radius` is None or a Hamming distance."""
    is_integer = isinstance(radius, int | np.integer) and not isinstance(radius, bool)
    if radius is not None and not (is_integer and radius >= 0):
        raise ValueError(f"radius must be an integer of at least 0, not {radius!r}")


def summarize_metrics(metrics: RankingMetrics, radius: int | None) -> dict[str, Any]:
    """Return one direction's score columns. `map` is that of the first cut-off."""
    columns: dict[str, Any] = {"map": metrics.ap[:, 0].mean()}
    if radius is not None:
        if not len(metrics.radius_precision):
            raise ValueError(f"radius={radius} is a Hamming distance, so it requires ranking='hamming'")
        index = min(radius, len(metrics.radius_precision) - 1)
        columns["radius"] = radius
        columns |= {name: getattr(metrics, name)[index] for name in RADIUS_COLUMNS}
    return columns | {"queries_without_relevant": metrics.queries_without_relevant}


def get_provenance(data: Dataset, model: Hasher | None, seeds: Iterable[int] | None = None) -> dict[str, Any]:
    """Return the columns `data_hash`, `split`, `parameters` (JSON) and `seeds` of a result row.

    `model` need not be fitted, and is None for saved codes. `seeds` defaults to its `random_state`.
    """
    parameters = {} if model is None else model.get_params(deep=False)
    model_seed = parameters.pop("random_state", None)
    database = data.database_without_queries
    return {
        "data_hash": data.fingerprint,
        "split": f"{len(data.train)} train, {len(database)} database, {len(data.query)} query",
        "parameters": json.dumps(parameters, default=_convert_parameter, ensure_ascii=False),
        "seeds": model_seed if seeds is None else _format_seeds(list(seeds)),
    }


def _convert_parameter(value: Any) -> Any:
    """Return a JSON value for a parameter of another type."""
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    return getattr(value, "__qualname__", None) or repr(value)


def _format_seeds(seeds: list[int]) -> int | str:
    if len(seeds) == 1:
        return seeds[0]
    is_range = bool(seeds) and seeds == list(range(seeds[0], seeds[-1] + 1))
    return f"{seeds[0]}-{seeds[-1]}" if is_range else " ".join(map(str, seeds))
