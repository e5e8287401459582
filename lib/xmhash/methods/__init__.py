"""The hashing methods, behind one estimator interface."""

from xmhash.methods.base import Hasher, Learned
from xmhash.methods.diagnostics import CollapseWarning, warn_unconverged
from xmhash.methods.feature_cache import FeatureCache
from xmhash.methods.rankhash import RankHash
from xmhash.methods.registry import create_method, get_method_class, load_model, register
from xmhash.methods.scagh.model import SCAGH
from xmhash.methods.specs import METHODS, MethodSpec, get_method_spec, list_table_methods
from xmhash.methods.vhc.model import VHC

__all__ = [
    "METHODS",
    "SCAGH",
    "VHC",
    "CollapseWarning",
    "FeatureCache",
    "Hasher",
    "Learned",
    "MethodSpec",
    "RankHash",
    "create_method",
    "get_method_class",
    "get_method_spec",
    "list_table_methods",
    "load_model",
    "register",
    "warn_unconverged",
]
