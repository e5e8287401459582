"""Create a method with the hyperparameters that its authors give for a data set."""

from typing import Any

from xmhash.data import DATASETS, Dataset
from xmhash.methods import Hasher
from xmhash.methods.registry import create_method


def make(name: str, dataset: Dataset | str | None = None, **parameters: Any) -> Hasher:
    """Return an unfitted method, with the settings that its authors give for `dataset`, if any.

    `dataset` is a data set, or the name of a named set. The settings are those of its family, so
    "mirflickr-rebuilt" takes the ones for "mirflickr". A user's data set has no family, whatever its name.

    Examples
    --------
    >>> make("scagh", n_bits=16, dataset="labelme-rebuilt").lam
    10000.0
    """
    return create_method(name, _get_family(dataset), **parameters)


def _get_family(dataset: Dataset | str | None) -> str | None:
    if isinstance(dataset, Dataset):
        return dataset.family
    spec = DATASETS.get(dataset.lower()) if isinstance(dataset, str) else None
    return spec.family if spec else None
