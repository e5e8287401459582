"""The pieces of a hash function. A list of steps turns features into real scores, whose signs are the code.

Steps are dataclasses of arrays and numbers. Their tags and stored field names are part of the model format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import sparse

from xmhash._core.validation import Matrix
from xmhash.methods.algebra import dense, normalize_rows

UNTAGGED_PREFIX = "custom."
_STEP_CLASSES: dict[str, type["Step"]] = {}


class Step:
    """One row-wise map. It takes dense or sparse rows, and never modifies its input.

    In `class Shift(Step, tag="Shift", stored_names={"offset": "b"})`, `tag` identifies the step in model
    files, and `stored_names` maps a renamed field to its name there. A class without a tag is stored under
    its own name, with a prefix that keeps it from replacing a built-in step.
    """

    _tag: ClassVar[str]
    _stored_names: ClassVar[Mapping[str, str]] = {}

    def __init_subclass__(cls, tag: str | None = None, stored_names: Mapping[str, str] | None = None) -> None:
        # dataclass(slots=True) creates the class a second time, without the keywords.
        cls._tag = tag or vars(cls).get("_tag", UNTAGGED_PREFIX + cls.__name__)
        cls._stored_names = {**cls._stored_names, **(stored_names or {})}
        _STEP_CLASSES[cls._tag] = cls

    def __call__(self, X: Matrix) -> Matrix:
        raise NotImplementedError


def get_step_class(tag: str) -> type[Step]:
    """Return the step class that a model file names. Version 1 stored untagged classes without a prefix."""
    step_class = _STEP_CLASSES.get(tag) or _STEP_CLASSES.get(UNTAGGED_PREFIX + tag)
    if step_class is None:
        raise ValueError(
            f"the model uses the unknown step {tag.removeprefix(UNTAGGED_PREFIX)!r}; if it is your own, "
            "import its class before loading the model"
        )
    return step_class


def apply_steps(steps: Sequence[Step], X: Matrix) -> Matrix:
    """Pass rows through each step in turn."""
    for step in steps:
        X = step(X)
    return X


@dataclass
class Centre(Step, tag="Centre"):
    """x − mean."""

    mean: np.ndarray

    def __call__(self, X: Matrix) -> np.ndarray:
        return (X.toarray() if sparse.issparse(X) else X) - self.mean


@dataclass
class Scale(Step, tag="Scale"):
    """x·factor."""

    factor: float

    def __call__(self, X: Matrix) -> Matrix:
        return X.astype(np.float64) * self.factor


@dataclass
class RescaleColumns(Step, tag="RescaleColumns"):
    """(clip(x, lower, upper) − shift)·factor in the given columns. Sparse rows stay sparse."""

    columns: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    shift: np.ndarray
    factor: np.ndarray

    def __call__(self, X: Matrix) -> Matrix:
        values = (dense(X[:, self.columns]).clip(self.lower, self.upper) - self.shift) * self.factor
        result = X.astype(np.result_type(X.dtype, np.float32))
        if not sparse.issparse(X):
            result[:, self.columns] = values
            return result
        result.data[np.isin(result.indices, self.columns)] = 0
        block = sparse.csr_array(values, dtype=result.dtype)
        indices = self.columns[block.indices].astype(result.indices.dtype)
        return result + sparse.csr_array((block.data, indices, block.indptr), X.shape)


@dataclass
class Unit(Step, tag="Unit"):
    """x/‖x‖."""

    def __call__(self, X: Matrix) -> np.ndarray:
        return normalize_rows(dense(X))


@dataclass
class Linear(Step, tag="Linear"):
    """x·weights + offset."""

    weights: np.ndarray
    offset: np.ndarray | float = 0.0

    def __call__(self, X: Matrix) -> np.ndarray:
        return X @ self.weights + self.offset


@dataclass
class Kernel(Step, tag="Kernel"):
    """exp(−‖x′ − u_j‖²/width) for each landmark u_j, where x′ = (x − origin)/scale.

    The change of coordinates keeps the distances accurate whatever the features' offset and scale.
    Mostly empty features, such as tags, have no origin and are multiplied as sparse matrices.
    """

    landmarks: np.ndarray  # (d, q), in the coordinates of x′; their type sets the precision
    origin: np.ndarray | None
    scale: float
    width: float

    def __post_init__(self) -> None:
        self._norms = np.einsum("ij,ij->j", self.landmarks, self.landmarks)

    def squared_distances(self, X: Matrix) -> np.ndarray:
        """Return ‖x′ − u_j‖² as a new (n, q) array."""
        dtype = self.landmarks.dtype
        if self.origin is None:
            X = (convert_to_csr(X) / self.scale).astype(dtype)
            norms = X.multiply(X).sum(axis=1)
        else:
            X = Centre(self.origin)(X)
            X = np.divide(X, self.scale, out=np.empty(X.shape, dtype), casting="same_kind")
            norms = np.einsum("ij,ij->i", X, X)
        D = (-2 * X) @ self.landmarks
        D += norms[:, None]
        D += self._norms
        return np.abs(D, out=D)  # rounding can leave a zero distance slightly negative

    def from_squared_distances(self, D: np.ndarray) -> np.ndarray:
        """Turn squared distances into kernel values, in place."""
        D *= -1 / self.width
        return np.exp(D, out=D)

    def __call__(self, X: Matrix) -> np.ndarray:
        return self.from_squared_distances(self.squared_distances(X))


def convert_to_csr(X: Matrix) -> sparse.csr_array:
    """Return float64 CSR rows, several times faster than SciPy's general conversion."""
    if sparse.issparse(X):
        return X.astype(np.float64)
    row, column = np.divmod(np.flatnonzero(X != 0), X.shape[1])
    return sparse.csr_array((dense(X[row, column]), column, np.searchsorted(row, range(len(X) + 1))), X.shape)
