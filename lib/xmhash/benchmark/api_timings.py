"""Every public function, on a small and a large input."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from xmhash.benchmark.profiling import profile_job
from xmhash.data import Dataset, load
from xmhash.evaluation import evaluate
from xmhash.methods import create_method, load_model
from xmhash.retrieval import HammingIndex, mean_average_precision, pack_codes, precision_recall


def _run_python(*arguments: Any) -> None:
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def _build_command(*arguments: Any) -> Callable[[], None]:
    return partial(_run_python, "-m", "xmhash", *arguments)


def measure_api_calls(data: Dataset) -> dict[str, float]:
    """Time the library and the commands with a 64-bit SCAGH model. Commands include starting Python."""
    model = create_method("scagh", "nuswide", n_bits=64, random_state=0).fit(
        data.train.views, data.train.labels
    )
    queries, codes = model.encode(data.query.views["image"], "image"), model.codes_["text"]
    map_arguments = queries, codes, data.query.labels, data.train.labels
    with tempfile.TemporaryDirectory() as directory:
        model_file, data_file = Path(directory, "model.npz"), Path(directory, "data.npz")
        np.save(rows_file := Path(directory, "rows.npy"), data.query.views["image"])
        calls: dict[str, Callable[[], Any]] = {
            "Dataset.save": partial(data.save, data_file),
            "load": partial(load, data_file),
            "encode (queries)": partial(model.encode, data.query.views["image"], "image"),
            "encode_database": partial(model.encode_database, data.database.views),
            "evaluate (learned)": partial(evaluate, model, data),
            "mean_average_precision": partial(mean_average_precision, *map_arguments),
            "mean_average_precision (stable)": partial(mean_average_precision, *map_arguments, ties="stable"),
            "mean_average_precision (at 100)": partial(mean_average_precision, *map_arguments, at=100),
            "precision_recall": partial(precision_recall, *map_arguments),
            "pack_codes": partial(pack_codes, codes),
            "HammingIndex": partial(HammingIndex, codes),
            "HammingIndex.search": partial(HammingIndex(codes).search, queries),
            "save": partial(model.save, model_file),
            "load_model": partial(load_model, model_file),
            "import xmhash": partial(_run_python, "-c", "import xmhash"),
            "xmhash --help": _build_command("--help"),
            "xmhash data": _build_command("data"),
            "xmhash fit": _build_command("fit", data_file, "-o", Path(directory, "fitted.npz")),
            "xmhash evaluate --model": _build_command("evaluate", data_file, "--model", model_file),
            "xmhash encode (queries)": _build_command("encode", model_file, "--features", rows_file),
            "xmhash search": _build_command("search", model_file, "--features", rows_file),
        }
        return {name: profile_job(call, budget=0.2).seconds for name, call in calls.items()}
