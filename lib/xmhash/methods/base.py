"""The base class of every method: the parts of training that they share."""

import os
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from xmhash._core.parallel import limit_scipy_blas
from xmhash._core.validation import check_count, check_views, count_rows, encode_labels
from xmhash._core.views import get_feature_names
from xmhash.methods.algebra import sgn, solve_ridge
from xmhash.methods.conditioning import condition_view, require_variation
from xmhash.methods.diagnostics import CollapseWarning, describe_collapse
from xmhash.methods.encoder import HashEncoder, Views
from xmhash.methods.feature_cache import NO_CACHE, FeatureCache
from xmhash.methods.serialization import write_model
from xmhash.methods.steps import Linear, Step
from xmhash.methods.training_labels import require_classes, select_training_rows
from xmhash.methods.training_record import build_training_record, find_mismatch, find_recorded_rows

MAX_BITS = 4096


class Learned(NamedTuple):
    """What a method's `learn` returns."""

    functions: dict[str, list[Step]]  # per view, the steps from features to real scores
    codes: np.ndarray | dict[str, np.ndarray] | None = None  # for all views, per view, or none


class Hasher(HashEncoder):
    """A cross-modal hashing method. A subclass stores its constructor's arguments and implements `learn`.

    If it has a `max_train` argument, it learns from a seeded sample of at most that many rows.

    Attributes
    ----------
    codes_ : dict of (n, r) int8 arrays
        The training rows' codes, per view.
    functions_ : dict of lists of steps
        The hash functions.
    feature_names_ : dict of lists of str
        The column names of each view that had any in training.
    note_ : str
        Describes any rows of `codes_` that hold hash function outputs instead of learned codes.
    """

    supervised: ClassVar[bool] = True
    any_number_of_views: ClassVar[bool] = False  # otherwise exactly two
    handles_unlabelled_rows: ClassVar[bool] = False  # otherwise `learn` receives only labelled rows
    settings: ClassVar[dict[str, dict[str, Any]]] = {}  # constructor arguments by data set family
    stored_names: ClassVar[dict[str, str]] = {}  # renamed attribute or parameter → its name in model files
    feature_cache: FeatureCache = NO_CACHE  # assign one to share intermediate results between fits
    n_bits: Any
    random_state: Any

    def learn(self, views: Views, labels: Any, rng: np.random.Generator) -> Learned:
        """Train on checked views, dense or sparse, and (n, c) 0/1 labels (None if unsupervised)."""
        raise NotImplementedError

    @property
    def scale_free(self) -> bool:
        """Whether `learn` accepts any scale and offset; otherwise extreme ones are removed first."""
        return False

    def fit(self, views: Mapping[str, Any], labels: Any = None) -> Self:
        """Learn from a dict of (n, d) views and their labels, and return the model.

        docs/training.md describes what happens to column names, unlabelled rows and extreme values.
        """
        given_views, views = views, check_views(views)
        if len(views) != 2 and not self.any_number_of_views:
            raise ValueError(f"{type(self).__name__} takes exactly two views, but got {list(views)}")
        self._check_parameters(list(views))
        is_paired = not isinstance(labels, Mapping)
        labels, classes = self._check_labels(views, labels)
        all_tables = labels if isinstance(labels, dict) else dict.fromkeys(views, labels)
        tables = {name: table if self.supervised else None for name, table in all_tables.items()}

        rng = np.random.default_rng(self.random_state)
        rows = self._select_rows(views, tables, is_paired, rng)
        conditioning, training_views = {}, {}
        for name, X in views.items():
            require_variation(X, name)
            paired_views = [views[other] for other in views if is_paired and other != name]
            conditioning[name], training_views[name] = condition_view(
                X, tables[name], paired_views, self.scale_free
            )
        training_tables = tables
        if rows is not None:
            training_views, training_tables = _take_rows(training_views, rows), _take_rows(tables, rows)
            for name, X in training_views.items():
                require_variation(X, name)
        training_labels = training_tables if isinstance(labels, dict) else training_tables[next(iter(views))]
        with limit_scipy_blas():
            learned = self.learn(training_views, training_labels, rng)

        self.functions_ = {name: [*conditioning[name], *_fix_constant_bits(learned, name)] for name in views}
        self.widths_ = {name: X.shape[1] for name, X in views.items()}
        self.feature_names_ = get_feature_names(given_views)
        self.training_record_ = build_training_record(views, tables, is_paired)
        self.classes_ = classes if self.supervised else None
        self.extractors_: dict[str, Any] = {}
        self._store_codes(views, learned.codes, rows)
        # Per view, a (c, r) matrix M such that sgn(labels @ M) is a labelled item's code.
        self.label_maps_ = {
            name: solve_ridge(table, self.codes_[name], 1e-3)
            for name, table in tables.items()
            if table is not None
        }
        self._warn_if_collapsed(views, all_tables)
        return self

    def _select_rows(
        self, views: Views, tables: dict[str, Any], is_paired: bool, rng: np.random.Generator
    ) -> dict[str, np.ndarray] | None:
        """Return the indices of the rows to learn from in each view, or None for all rows."""
        max_train = getattr(self, "max_train", None)
        rows: dict[str, np.ndarray] = {}
        for name, X in views.items():
            if is_paired and rows:
                rows[name] = next(iter(rows.values()))
            else:
                required_labels = None if self.handles_unlabelled_rows else tables[name]
                rows[name] = select_training_rows(X.shape[0], required_labels, max_train, rng)
        return None if all(len(rows[name]) == X.shape[0] for name, X in views.items()) else rows

    def _check_parameters(self, views: list[str]) -> None:
        self._get_code_lengths(views)
        for name, value in self.get_params().items():
            if isinstance(value, int | float | np.number) and not 0 <= value < np.inf:
                raise ValueError(f"{name} must be finite and not negative, but is {value}")

    def _get_code_lengths(self, views: list[str]) -> dict[str, int]:
        return dict.fromkeys(views, check_count(self.n_bits, "n_bits", MAX_BITS))

    def _check_labels(self, views: Views, labels: Any) -> tuple[Any, list[str] | None]:
        if isinstance(labels, Mapping):
            raise ValueError(
                f"{type(self).__name__} needs paired views with one set of labels; VHC and MTFH do not"
            )
        if labels is None and not self.supervised:
            count_rows(views)
            return None, None
        (table,), classes = encode_labels(labels)
        count_rows(views, table)
        return (require_classes(table) if self.supervised else table), classes

    def _store_codes(self, views: Views, codes: Any, rows: dict[str, np.ndarray] | None) -> None:
        """Set `codes_` and `note_`: the learned codes for `rows`, and hash function outputs for the rest."""
        if codes is not None:
            codes = codes if isinstance(codes, dict) else dict.fromkeys(views, codes)
            codes = {name: sgn(B) for name, B in codes.items()}
        if codes is not None and rows is None:
            self.codes_, self.note_ = codes, ""
            return
        if self.can_fuse and self.training_record_.get("is_paired", True):
            kind, self.codes_ = "fused", self.encode_database(views, kind="fused")
        else:
            kind, self.codes_ = "encoded", self.encode_database(views)
        self.note_ = f"learns no codes, so they are {kind}"
        if rows is None:
            return
        for name in codes or ():
            self.codes_[name][rows[name]] = codes[name]
        counts = dict.fromkeys(f"{len(rows[name]):,} of {X.shape[0]:,}" for name, X in views.items())
        remainder = self.note_ if codes is None else f"the other rows' codes are {kind}"
        self.note_ = f"trained on {' and '.join(counts)} rows; {remainder}"

    def _warn_if_collapsed(self, views: Views, tables: dict[str, Any]) -> None:
        def encode_rows(name: str, rows: np.ndarray) -> np.ndarray:
            return self.encode(views[name][rows], name, target=name)

        if problem := describe_collapse(self.codes_, tables, encode_rows, self.supervised):
            warnings.warn(
                f"{type(self).__name__}'s codes collapsed: {problem}", CollapseWarning, stacklevel=3
            )

    def find_training_rows(self, views: Mapping[str, Any]) -> np.ndarray | None:
        """Return a mask of the items that equal one training item in all the given views.

        Returns None for a model from a version-1 file, which has no row hashes.
        """
        views = self._check_views(views)
        return find_recorded_rows(self.training_record_, views)

    def check_training_data(self, views: Mapping[str, Any], labels: Any = None) -> None:
        """Raise ValueError unless these are the rows and labels that the model was fitted on, in order.

        Labels are not compared if they are None, or if the model is unsupervised or from a version-1 file.
        """
        views = self._check_views(views)
        if mismatch := find_mismatch(self.training_record_, views, labels):
            raise ValueError(
                f"the model was not fitted on this data set's training rows and labels ({mismatch}), so "
                "its learned codes are not theirs"
            )

    def save(self, path: str | os.PathLike[str], extractors: dict[str, Any] | None = None) -> None:
        """Write the model to a file for `load_model`. With a data set's `extractors` it takes raw input."""
        self.get_view_names()
        write_model(self, path, extractors)


def _take_rows(arrays: dict[str, Any], rows: dict[str, np.ndarray]) -> dict[str, Any]:
    return {name: None if array is None else array[rows[name]] for name, array in arrays.items()}


def _fix_constant_bits(learned: Learned, view: str) -> list[Step]:
    """Return a view's steps, with each bit that never varies in the learned codes fixed at its value.

    A regression on centred features scores such a bit as 0, and rounding would then choose its sign.
    """
    steps = learned.functions[view]
    B = learned.codes[view] if isinstance(learned.codes, dict) else learned.codes
    last_step = steps[-1] if steps else None
    if B is None or not isinstance(last_step, Linear):
        return steps
    is_constant = (B.min(axis=0) > 0) == (B.max(axis=0) > 0)
    if is_constant.shape != last_step.weights.shape[1:] or not is_constant.any():
        return steps
    offset = np.where(is_constant, sgn(B[0]), last_step.offset)
    return [*steps[:-1], Linear(last_step.weights * ~is_constant, offset)]
