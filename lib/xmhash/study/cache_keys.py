"""Cache keys: digests of everything that determines a measurement.

The library's code is identified by a digest of its source. Nothing can identify outside code (a user's
class, task or callable parameter), since it may depend on any module, closure or global. A measurement
that involves it has no key, unless the class or function declares a `cache_version` attribute, which
its author changes with every edit.
"""

import hashlib
import inspect
import json
import sys
from typing import Any

import numba
import numpy as np
import scipy
import sklearn

from xmhash._core.source_snapshot import compute_source_digest, is_tracked_module
from xmhash.data import Dataset

# Packages that a library class may inherit from, or take decorators from.
FRAMEWORK_PACKAGES = frozenset({"sklearn", "torch", *sys.stdlib_module_names})


class UnidentifiedValueError(ValueError):
    """A class, function or object cannot be part of a cache key."""


def compute_digest(*parts: Any) -> str:
    """Return a digest of values that JSON can represent."""
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def compute_code_digest() -> str | None:
    """Identify this process's xmhash and numerical libraries; None if the source changed since import."""
    source_digest = compute_source_digest()
    versions = [library.__version__ for library in (np, scipy, numba, sklearn)]
    return None if source_digest is None else compute_digest(source_digest, versions)


def compute_data_digest(data: Dataset) -> str:
    """Identify a data set's current features, labels and split, which may have been modified in place."""
    splits = data.train, data.database, data.query
    digests = {split: split.digest().hex() for split in dict.fromkeys(splits)}
    return compute_digest([digests[split] for split in splits], data.has_published_split)


def describe_value(value: Any, outside_code: list[Any]) -> Any:
    """Return a JSON value that identifies `value`, and append any outside code in it to `outside_code`.

    Raises
    ------
    UnidentifiedValueError
        If `value` holds outside code or an arbitrary object that declares no `cache_version`.
    """
    if isinstance(value, np.integer | np.float64 | np.bool_ | np.str_):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if type(value) in (list, tuple, range):
        return [describe_value(item, outside_code) for item in value]
    if type(value) is dict:
        return {"items": describe_value(list(value.items()), outside_code)}
    if (type(value) is np.ndarray or isinstance(value, np.generic)) and not value.dtype.hasobject:
        return {"array": [str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()]}
    if inspect.isclass(value) or inspect.isfunction(value):
        return _describe_code(value, outside_code)
    if "cache_version" in vars(type(value)) and hasattr(value, "__dict__"):
        return {"object": describe_value([type(value), vars(value)], outside_code)}
    raise UnidentifiedValueError(f"an object of type {type(value).__name__} declares no cache_version")


def _describe_code(code: Any, outside_code: list[Any]) -> dict[str, Any]:
    name = f"{code.__module__}.{code.__qualname__}"
    if _is_library_code(code):
        return {"code": name}
    # An inherited version would not change when the subclass is edited.
    if vars(code).get("cache_version") is None:
        raise UnidentifiedValueError(f"{name} declares no cache_version")
    outside_code.append(code)
    owners = inspect.getmro(code) if inspect.isclass(code) else [code]
    versions = [[owner.__qualname__, repr(vars(owner).get("cache_version"))] for owner in owners]
    return {"code": name, "versions": versions}


def _is_library_code(code: Any) -> bool:
    """Return whether the source digest covers a function, or a class with all of its methods."""
    module_name = str(code.__module__)
    if not is_tracked_module(module_name):
        return False
    is_defined_there = getattr(sys.modules.get(module_name), code.__qualname__, None) is code
    if not is_defined_there:
        return False
    if inspect.isfunction(code):
        return not _is_outside_function(code)
    members = (member for owner in code.__mro__ for member in vars(owner).values())
    return not any(map(_is_outside_function, members))


def _is_outside_function(member: Any) -> bool:
    """Detect a function that was assigned to a library class or module at run time."""
    function = member.fget if isinstance(member, property) else getattr(member, "__func__", member)
    if not inspect.isfunction(function):
        return False
    # Unlike __module__, the globals are not copied by functools.wraps.
    module_name = function.__globals__.get("__name__", "")
    return not is_tracked_module(module_name) and module_name.partition(".")[0] not in FRAMEWORK_PACKAGES
