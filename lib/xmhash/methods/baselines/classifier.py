"""The control of Sablayrolles, Douze, Jégou and Usunier (arXiv:1609.06753): store a predicted class."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from xmhash._core.parallel import acquire_thread_pool, map_parallel
from xmhash._core.validation import Matrix
from xmhash.methods.algebra import sgn
from xmhash.methods.base import Hasher, Learned, Views
from xmhash.methods.baselines.classifiers import build_anchor_kernels, fit_kernel_logistic
from xmhash.methods.steps import Step, apply_steps


@dataclass
class PredictionCode(Step, tag="PredictionCode"):
    """The ±1 code of the class with the highest score and, if multi-label, of all that score above 0."""

    class_bits: np.ndarray  # (c, r), the bits that each class sets
    is_multi_label: bool

    def __call__(self, X: Matrix) -> np.ndarray:
        is_predicted = (X > 0) & self.is_multi_label
        is_predicted[np.arange(len(X)), X.argmax(axis=1)] = True
        return encode_label_sets(is_predicted, self.class_bits).astype(np.float64)


class Classifier(Hasher):
    """A code that stores only an item's predicted class or label set; a training row stores its true labels.

    Each view has one kernel logistic regression per class. A fused code adds the views' class scores before
    the prediction. `assign_class_bits` gives the layout of the code.

    Parameters
    ----------
    n_bits : the code length r
    n_anchors, anchors, penalty : the kernel's anchors, "random" or "kmeans", and the regression's penalty

    Attributes
    ----------
    class_bits_ : (c, r) bool array
        The bits that each class sets to +1.
    """

    def __init__(
        self,
        n_bits: int = 64,
        *,
        n_anchors: int = 500,
        anchors: str = "random",
        penalty: float = 0.01,
        random_state: Any = None,
    ) -> None:
        self.n_bits, self.n_anchors, self.anchors, self.penalty = n_bits, n_anchors, anchors, penalty
        self.random_state = random_state

    @property
    def has_scores(self) -> bool:
        return False

    @acquire_thread_pool()
    def learn(self, views: Views, labels: np.ndarray, rng: np.random.Generator) -> Learned:
        kernels = build_anchor_kernels(views, self.n_anchors, self.anchors, rng, self.feature_cache)
        is_multi_label = bool(labels.sum(axis=1).max() > 1)
        classes, self.class_bits_ = assign_class_bits(labels.sum(axis=0), self.n_bits, is_multi_label)
        targets = sgn(labels[:, classes])
        code_step = PredictionCode(self.class_bits_[classes], is_multi_label)
        classifiers = map_parallel(
            lambda kernel: fit_kernel_logistic(*kernel, targets, self.penalty), kernels
        )
        functions = {name: [*steps, code_step] for name, steps in zip(views, list(classifiers))}
        return Learned(functions, encode_label_sets(labels, self.class_bits_))

    def _compute_item_scores(self, views: Views, space: str) -> np.ndarray:
        class_scores = [apply_steps(self.functions_[name][:-1], X) for name, X in views.items()]
        return self.functions_[space][-1](np.sum(class_scores, axis=0))

    def _compute_label_codes(self, labels: np.ndarray, view: str) -> np.ndarray:
        return encode_label_sets(labels, self.class_bits_)


def assign_class_bits(
    class_sizes: np.ndarray, n_bits: int, is_multi_label: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the classes that the code stores, and the (c, n_bits) bits that each class sets.

    Classes with training rows get one bit each, largest class first. If they outnumber the bits, multi-label
    data keeps the `n_bits` largest classes, and single-label data stores the class's rank in binary, modulo
    2^n_bits. The pattern repeats as often as it fits whole; no class sets the remaining bits.

    Examples
    --------
    >>> assign_class_bits(np.array([3, 0, 7]), 5, False)[1].astype(int).tolist()
    [[0, 1, 0, 1, 0], [0, 0, 0, 0, 0], [1, 0, 1, 0, 0]]
    """
    classes = np.argsort(-class_sizes.astype(np.int64), kind="stable")[: np.count_nonzero(class_sizes)]
    if is_multi_label:
        classes = classes[:n_bits]
    if len(classes) <= n_bits:
        pattern = np.eye(len(classes), dtype=bool)
    else:
        digit_count = min(n_bits, (len(classes) - 1).bit_length())
        pattern = (np.arange(len(classes))[:, None] >> np.arange(digit_count)) % 2 == 1
    repeated = np.tile(pattern, n_bits // pattern.shape[1])
    class_bits = np.zeros((len(class_sizes), n_bits), bool)
    class_bits[classes, : repeated.shape[1]] = repeated
    return classes, class_bits


def encode_label_sets(labels: np.ndarray, class_bits: np.ndarray) -> np.ndarray:
    """Return ±1 codes with +1 in each bit that one of a row's classes sets."""
    return sgn(labels.astype(np.float32) @ class_bits.astype(np.float32))
