"""Identify the model that produced a set of codes."""

import hashlib
from pathlib import Path

import numpy as np

from xmhash._core.npz import open_npz
from xmhash.retrieval import HammingIndex

SAMPLE_SIZE, MIN_SAMPLE_SIZE, FLIP_COUNT = 200, 5, 8
MAX_DISTANCE_RATIO = 0.85
MIN_CHANCE_DISTANCE = 2  # below it, the training codes fill the code space, and any code is near one


def compute_model_fingerprint(path: Path) -> str:
    """Return a hash of the arrays in a model file. Index files store it, so it must never change.

    It is independent of the arrays' names and order, so a model that is loaded and saved again keeps it.
    """
    digests = set()
    for name, read_array in open_npz(path.expanduser(), tables_only=False).items():
        if name != "header":
            array = read_array()
            digests.add(hashlib.sha256(repr(array.shape).encode() + array.tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:16]


def are_codes_unrelated(codes: np.ndarray, training_codes: np.ndarray) -> bool:
    """Return whether ±1 `codes` are hardly nearer to `training_codes` than they are with bits inverted.

    Inverting random columns preserves the distances among `codes`, as another model's arbitrary bits would.
    The result is False for too few or too short codes.
    """
    if len(codes) < MIN_SAMPLE_SIZE:
        return False
    rng, index = np.random.default_rng(0), HammingIndex(training_codes)
    sample = codes[rng.choice(len(codes), min(len(codes), SAMPLE_SIZE), replace=False)]
    signs = rng.choice([-1, 1], (FLIP_COUNT, codes.shape[1]))
    chance_distance = np.mean([index.search(sample * row, 1)[0].mean() for row in signs])
    distance = index.search(sample, 1)[0].mean()
    return bool(chance_distance >= MIN_CHANCE_DISTANCE and distance > MAX_DISTANCE_RATIO * chance_distance)
