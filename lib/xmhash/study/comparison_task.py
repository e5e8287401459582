"""What `xmhash compare` measures for one fit."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from xmhash.data import Dataset
from xmhash.evaluation import get_provenance
from xmhash.methods import Hasher
from xmhash.methods.feature_cache import NO_CACHE
from xmhash.study.cache import Measurement
from xmhash.study.tasks import measure_retrieval


def measure_comparison(model: Hasher, data: Dataset, **options: Any) -> Measurement:
    """Return `measure_retrieval`'s rows with the fit's time, the parameters, and the history by term."""
    model.feature_cache = NO_CACHE  # features from an earlier fit would shorten the measured time
    parameters = get_provenance(data, model)["parameters"]
    rows, arrays = measure_retrieval(model, data, record_time=True, **options)
    columns = {"parameters": parameters, "history": convert_history(rows[0]["history"]), "flips": None}
    return [row | columns for row in rows], arrays


def convert_history(history: Any) -> dict[str, list[float]]:
    """Return a model's `history_` as a list of values for each term.

    Examples
    --------
    >>> convert_history([3, 2]), convert_history([{"loss": 3}, {"loss": 2}])
    ({'objective': [3.0, 2.0]}, {'loss': [3.0, 2.0]})
    """
    if history is None:
        return {}
    try:
        if not isinstance(history, Mapping):
            frame = pd.DataFrame(history)
            history = frame.rename(columns={0: "objective"}) if frame.shape[1] == 1 else frame
        return {str(term): [float(value) for value in values] for term, values in history.items()}
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"history_ must hold one number per iteration, as a list or a dict of lists by term ({error})"
        ) from None
