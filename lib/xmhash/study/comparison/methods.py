"""The methods of a comparison, their parameters and their sweeps, from the text that names them."""

import inspect
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from xmhash._core.parameters import coerce_parameter, is_file_reference, parse_parameter, parse_value
from xmhash.methods import get_method_spec
from xmhash.study.method_file import REQUIRED_PARAMETERS, MethodFile, read_method_file


@dataclass(eq=False)
class ComparedMethod:
    """A registered method or a class in a user's file, with the arguments that replace its defaults."""

    label: str
    name: str
    parameter_types: dict[str, Any]  # the constructor's annotations, by parameter
    file: MethodFile | None = None
    parameters: dict[str, Any] = field(default_factory=dict)


class Sweep(NamedTuple):
    """The values to try for one parameter of one method."""

    method: ComparedMethod
    parameter: str
    values: list[Any]


def resolve_methods(
    references: Sequence[str], assignments: Sequence[str], base_directory: Path
) -> list[ComparedMethod]:
    """Return the methods that registered names and FILE.py:CLASS references give, with distinct labels.

    Each of `assignments` is NAME=VALUE or METHOD.NAME=VALUE; see `resolve_sweeps` for the former.
    """
    references = [text if is_file_reference(text) else text.lower() for text in references]
    methods = [_resolve_method(reference, base_directory) for reference in dict.fromkeys(references)]
    label_counts = Counter(method.label.lower() for method in methods)
    for method in methods:
        if method.file and label_counts[method.label.lower()] > 1:
            method.label = method.name
    for index, method in enumerate(methods):
        if any(method.label == other.label for other in methods[:index]):
            method.label = f"{method.label} ({index + 1})"
    for assignment in assignments:
        target, value = parse_parameter(assignment)
        for method, name in _find_parameter_owners(target, methods):
            method.parameters[name] = coerce_parameter(name, value, method.parameter_types[name])
    return methods


def _resolve_method(reference: str, base_directory: Path) -> ComparedMethod:
    if is_file_reference(reference):
        file = read_method_file(reference, base_directory)
        with file.register_class(f"importing {file.name}") as method_class:
            return ComparedMethod(file.class_name, file.name, _get_parameter_types(method_class), file)
    try:
        spec = get_method_spec(reference)
    except ValueError as error:
        raise ValueError(f"{error}; write a method of your own as FILE.py:CLASS") from None
    if not spec.is_installed:
        raise ValueError(f"method {reference!r} needs {', '.join(spec.extras)}; install xmhash[deep]")
    return ComparedMethod(spec.label, reference, _get_parameter_types(spec.load_class()))


def _get_parameter_types(method_class: type) -> dict[str, Any]:
    parameters = inspect.signature(method_class).parameters
    return {name: parameters[name].annotation for name in parameters if name not in REQUIRED_PARAMETERS}


def resolve_sweeps(assignments: Sequence[str], methods: Sequence[ComparedMethod]) -> list[Sweep]:
    """Return the sweeps that assignments such as "alpha=0.1,1,10" or "scagh.gamma=1,100" give.

    A name without a method applies to the methods from files that have it or, if none does, to every
    method that has it.
    """
    sweeps: dict[tuple[str, str], Sweep] = {}
    for assignment in assignments:
        target, _, text = (part.strip() for part in assignment.partition("="))
        items = text.split(",")
        if not target or not all(items):
            raise ValueError(f"a sweep is written NAME=VALUE,VALUE, such as alpha=0.1,1, not {assignment!r}")
        values = parse_value(text) if text.startswith("[") else list(map(parse_value, items))
        for method, name in _find_parameter_owners(target, methods):
            sweep = sweeps.setdefault((method.label, name), Sweep(method, name, []))
            for value in values:
                if value not in sweep.values:
                    sweep.values.append(coerce_parameter(name, value, method.parameter_types[name]))
    return list(sweeps.values())


def _find_parameter_owners(
    target: str, methods: Sequence[ComparedMethod]
) -> list[tuple[ComparedMethod, str]]:
    """Return the methods that NAME or METHOD.NAME applies to, each with NAME."""
    method_name, _, name = target.rpartition(".")
    if name in REQUIRED_PARAMETERS:
        raise ValueError(f"{name} cannot be set or swept; give code lengths with --bits, seeds with --seeds")
    candidates = [
        method for method in methods if method_name.lower() in ("", method.label.lower(), method.name.lower())
    ]
    owners = [method for method in candidates if name in method.parameter_types]
    if not owners:
        accepted = "; ".join(
            f"{method.label} has {', '.join(method.parameter_types) or 'none'}"
            for method in candidates or methods
        )
        raise ValueError(f"no compared method has the parameter {target!r}: {accepted}")
    return [(method, name) for method in [owner for owner in owners if owner.file] or owners]
