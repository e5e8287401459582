"""Register, create and load methods by name."""

import os
from typing import Any

from xmhash.methods.base import Hasher
from xmhash.methods.serialization import read_model
from xmhash.methods.specs import METHODS, MethodSpec, get_method_spec


def register(name: str, method: type[Hasher]) -> None:
    """Add a method of your own, for `make`, `load_model` and the comparisons."""
    if not (isinstance(method, type) and issubclass(method, Hasher)):
        raise ValueError(f"a method must be a subclass of Hasher, not {method!r}")
    if not isinstance(name, str) or not name:
        raise ValueError(f"name must be a non-empty string, not {name!r}")
    existing = METHODS.get(name.lower())
    if existing is not None and existing.is_builtin:
        raise ValueError(f"{name!r} is the name of a built-in method; choose another")
    METHODS[name.lower()] = MethodSpec(method.__name__, method)


def get_method_class(name: str) -> type[Hasher]:
    """Return the class registered under a name."""
    return get_method_spec(name).load_class()


def create_method(name: str, family: str | None = None, **parameters: Any) -> Hasher:
    """Return an unfitted method, with its authors' settings for a data set `family`, if they give any.

    Examples
    --------
    >>> create_method("scagh", "labelme", n_bits=16).lam
    10000.0
    """
    method_class = get_method_class(name)
    accepted = method_class._get_param_names()
    if unknown := sorted(set(parameters) - set(accepted)):
        raise ValueError(f"{name} has no parameter {', '.join(unknown)}; it has {', '.join(accepted)}")
    published = method_class.settings.get(family, {}) if family else {}
    return method_class(**{**published, **parameters})


def load_model(path: str | os.PathLike[str]) -> Hasher:
    """Read a model that `model.save` wrote, in the current format version or an earlier one."""
    return read_model(path)
