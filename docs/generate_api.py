"""Write docs/api.md from the docstrings: ./run_all.sh python docs/generate_api.py"""

import inspect
import re
import textwrap
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name
from types import FunctionType
from typing import Any

import xmhash

OUTPUT_PATH = Path(__file__).with_name("api.md")
INTRODUCTION = """# API

Every name here is public and stays across releases; the [changelog](../CHANGELOG.md) gives an upgrade step
for each exception. Rows are samples. Bad input raises `ValueError` or `FileNotFoundError`.

This page is generated from the docstrings by `docs/generate_api.py`.
"""
MEMBER_TYPES = FunctionType, classmethod, property, cached_property
SECTIONS = {
    "The package": [f"xmhash.{name}" for name in sorted(xmhash.__all__, key=str.lower)],
    "Data": ["xmhash.data.Split", "xmhash.data.extract"],
    "Writing a method": [
        "xmhash.methods.Learned",
        "xmhash.methods.CollapseWarning",
        "xmhash.methods.algebra.dense",
        "xmhash.methods.algebra.random_signs",
        "xmhash.methods.features.draw_landmarks",
        "xmhash.methods.features.kernel_features",
        "xmhash.methods.steps.Linear",
    ],
    "Experiments": [
        "xmhash.study.experiments.equal_terms",
        "xmhash.study.intervals.standings",
        "xmhash.study.tables.score_table",
    ],
}


def format_signature(function: Any) -> str:
    """Return the parameter list without annotations and without `self`."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return re.sub(r"<[\w.]+ object at \w+>", "...", str(inspect.Signature(parameters)))


def format_entry(name: str, value: Any, heading: str) -> str:
    """Return a heading, the docstring's summary line, and the signature with the rest of the docstring."""
    summary, _, details = (inspect.getdoc(value) or "").partition("\n\n")
    if not summary:
        raise ValueError(f"{name} is public, but has no docstring")
    lines = []
    if callable(value) and not (inspect.isclass(value) and issubclass(value, Warning)):
        call = name.rpartition(".")[2] + format_signature(value)
        lines.append(textwrap.fill(call, 110, subsequent_indent="    "))
    if details:
        lines.append(details)
    block = "\n```text\n" + "\n\n".join(lines) + "\n```\n" if lines else ""
    return f"{heading} `{name}`\n\n{summary}\n{block}"


def list_members(owner: type) -> list[str]:
    """Return a class's documented public methods and properties, without those of public base classes."""
    members: dict[str, Any] = {}
    for base in owner.__mro__:
        if base is not owner and (
            base.__name__ in xmhash.__all__ or not base.__module__.startswith("xmhash")
        ):
            return [name for name, member in members.items() if member.__doc__ and not hasattr(base, name)]
        for name, member in vars(base).items():
            if not name.startswith("_") and isinstance(member, MEMBER_TYPES):
                members.setdefault(name, member)
    return []


def render_api_page() -> str:
    """Return the whole page as Markdown."""
    parts = [INTRODUCTION]
    for title, names in SECTIONS.items():
        parts.append(f"## {title}\n")
        for name in names:
            value = resolve_name(name)
            parts.append(format_entry(name, value, "###"))
            for member in list_members(value) if inspect.isclass(value) else ():
                parts.append(format_entry(f"{value.__name__}.{member}", getattr(value, member), "####"))
    return "\n".join(parts)


if __name__ == "__main__":
    OUTPUT_PATH.write_text(render_api_page(), encoding="utf-8")
