import os
from pathlib import Path

import numpy as np
import pytest

os.environ["XMHASH_OFFLINE"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """The directory of real data sets. Without one a test skips; with one, a missing file fails it."""
    directory = os.environ.get("XMHASH_DATA")
    if not directory:
        pytest.skip("XMHASH_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def toy():
    """Return a generator of small problems: toy(n, classes, multi_label) gives (views, labels)."""

    def generate_problem(
        n=240, classes=4, multi_label=False, seed=0, widths=(("image", 20), ("text", 12)), noise=0.6
    ):
        rng = np.random.default_rng(seed)
        labels = np.eye(classes, dtype=np.int32)[rng.permutation(n) % classes]
        if multi_label:
            labels |= rng.random((n, classes)) < 0.2
        views = {
            name: labels @ rng.normal(size=(classes, d)) + noise * rng.normal(size=(n, d))
            for name, d in widths
        }
        return views, labels

    return generate_problem
