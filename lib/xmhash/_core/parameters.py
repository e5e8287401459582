"""Parsing NAME=VALUE parameters, such as gamma=1e4, and coercing values to a parameter's type."""

import re
from types import NoneType, UnionType
from typing import Any, get_args

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_KEYWORDS = {"true": True, "false": False, "none": None, "null": None}
_TYPE_DESCRIPTIONS = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "text",
    dict: "a dict",
    NoneType: "none",
}


def parse_parameter(assignment: str) -> tuple[str, Any]:
    """Parse NAME=VALUE into the name and the value that `parse_value` returns.

    Examples
    --------
    >>> parse_parameter("gamma=1e4"), parse_parameter("methods=[scagh, vhc]")
    (('gamma', 10000.0), ('methods', ['scagh', 'vhc']))
    """
    name, equals_sign, text = assignment.partition("=")
    if not name.strip() or not equals_sign:
        raise ValueError(f"a parameter is written NAME=VALUE, such as gamma=1e4, not {assignment!r}")
    return name.strip(), parse_value(text)


def is_file_reference(method: str) -> bool:
    """Return whether `method` names a file instead of a registered method."""
    return ":" in method or method.lower().endswith(".py")


def parse_value(text: str) -> Any:
    """Parse a number, true, false, none, a list or a dict. Anything else, and quoted text, is a string.

    Examples
    --------
    >>> parse_value("16,32"), parse_value("false"), parse_value("'12'")
    ([16, 32], False, '12')
    """
    text = text.strip()
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if text.startswith(("[", "{")):
        import yaml

        try:  # BaseLoader leaves every scalar a string; the other loaders misread 1e4, 010 and "no".
            return _convert_scalars(yaml.load(text, yaml.BaseLoader))
        except (yaml.YAMLError, RecursionError):
            raise ValueError(f"cannot parse {text!r}; write a list as [a, b], a dict as {{a: 1}}") from None
    items = [item.strip() for item in text.split(",")]
    is_number_list = len(items) > 1 and all(map(_NUMBER.fullmatch, items))
    return _convert_scalars(items if is_number_list else text)


def _convert_scalars(value: Any) -> Any:
    if isinstance(value, list):
        return [_convert_scalars(item) for item in value]
    if isinstance(value, dict):
        return {name: _convert_scalars(item) for name, item in value.items()}
    if _NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdecimal() else float(value)
    return _KEYWORDS.get(value.lower(), value)


def coerce_parameter(name: str, value: Any, annotation: Any) -> Any:
    """Return `value` in the type of `annotation`, or raise ValueError.

    Only built-in scalar types, dict and their unions are checked; any other annotation accepts every value.

    Examples
    --------
    >>> coerce_parameter("n_anchors", 1e3, int | None)
    1000
    """
    types = get_args(annotation) if isinstance(annotation, UnionType) else (annotation,)
    if not all(member in _TYPE_DESCRIPTIONS for member in types):
        return value
    if type(value) in types or (type(value) is int and float in types):
        return value
    if int in types and type(value) is float and value.is_integer():
        return int(value)
    if types == (str,):
        return str(value)
    expected = " or ".join(_TYPE_DESCRIPTIONS[member] for member in types)
    raise ValueError(f"{name} takes {expected}, not {value!r}")


def coerce_to_default_type(name: str, value: Any, default: Any) -> Any:
    """Return `value` in the type of `default`, or raise ValueError. A list parameter accepts a single item.

    Examples
    --------
    >>> coerce_to_default_type("code_lengths", 1e2, [16, 32])
    [100]
    """
    if default is None:
        return value
    if not isinstance(default, list):
        return coerce_parameter(name, value, type(default))
    items = list(value) if isinstance(value, list | tuple) else [value]
    if not default:
        return items
    if not items:
        raise ValueError(f"{name} needs at least one value, such as {default}")
    return [coerce_to_default_type(name, item, default[0]) for item in items]
