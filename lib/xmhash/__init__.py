"""Cross-modal hashing: SCAGH, VHC, their baselines, and the tools to measure them."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# The result cache needs the state of the source files from before any other module loads.
from xmhash._core import source_snapshot as _source_snapshot  # noqa: F401

if TYPE_CHECKING:
    from xmhash.data import Dataset, load
    from xmhash.evaluation import evaluate, evaluate_codes, evaluate_pairs
    from xmhash.factory import make
    from xmhash.methods import SCAGH, VHC, Hasher, RankHash, load_model, register
    from xmhash.retrieval import HammingIndex, mean_average_precision, pack_codes, precision_recall

# Modules are imported on first use, so that `import xmhash` and `xmhash --help` are instant.
_EXPORTS_BY_MODULE = {
    ".data": ["Dataset", "load"],
    ".methods": ["SCAGH", "VHC", "Hasher", "RankHash", "load_model", "register"],
    ".retrieval": ["HammingIndex", "mean_average_precision", "pack_codes", "precision_recall"],
    ".evaluation": ["evaluate", "evaluate_codes", "evaluate_pairs"],
    ".factory": ["make"],
}
__all__ = [
    "SCAGH",
    "VHC",
    "Dataset",
    "HammingIndex",
    "Hasher",
    "RankHash",
    "evaluate",
    "evaluate_codes",
    "evaluate_pairs",
    "load",
    "load_model",
    "make",
    "mean_average_precision",
    "pack_codes",
    "precision_recall",
    "register",
]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            return getattr(import_module(module, __name__), name)
    raise AttributeError(f"module 'xmhash' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
