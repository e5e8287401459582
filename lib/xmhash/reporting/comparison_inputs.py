"""The compare notebook's parameters, checked and resolved before the first fit."""

import re
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from xmhash._core import config
from xmhash.data import Dataset
from xmhash.reporting.context import NotebookContext
from xmhash.study.comparison import (
    ComparedCodes,
    ComparedMethod,
    Sweep,
    resolve_codes,
    resolve_methods,
    resolve_sweeps,
)


class ComparisonInputs(NamedTuple):
    """What a comparison runs. The data sets have distinct names, which are valid in file names."""

    datasets: list[Dataset]
    methods: list[ComparedMethod]
    codes: list[ComparedCodes]
    sweeps: list[Sweep]

    @property
    def subjects(self) -> list[str]:
        """The labels to test against the others: those of files and saved codes, or else the first."""
        own_labels = [method.label for method in self.methods if method.file]
        own_labels += [entry.label for entry in self.codes]
        return list(dict.fromkeys(own_labels)) or [self.methods[0].label]

    @property
    def labels(self) -> list[str]:
        """Every label, starting with the subjects."""
        return list(dict.fromkeys([*self.subjects, *(method.label for method in self.methods)]))


def read_comparison_inputs(context: NotebookContext) -> ComparisonInputs:
    """Import the methods and read the saved codes that a notebook's parameters name."""
    parameters, root = context.parameters, config.get_project_root()
    if parameters["curve_length"] not in (None, *parameters["code_lengths"]):
        raise ValueError(
            f"the length for curves must be one of the code lengths {parameters['code_lengths']}, not "
            f"{parameters['curve_length']!r}"
        )
    datasets = _assign_distinct_names(context.datasets)
    for data in datasets:
        data.require_labels("a comparison by mAP")
    methods = resolve_methods(parameters["methods"], parameters["method_parameters"], root)
    codes = resolve_codes(parameters["codes"], datasets, root, [method.label for method in methods])
    return ComparisonInputs(datasets, methods, codes, resolve_sweeps(parameters["sweeps"], methods))


def _assign_distinct_names(datasets: list[Dataset]) -> list[Dataset]:
    renamed: dict[str, Dataset] = {}
    for data in datasets:
        stem = re.sub(r"[^\w.-]+", "-", data.name).strip(".-") or "data"
        candidates = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in candidates if name.casefold() not in renamed)
        renamed[name.casefold()] = replace(data, name=name)
    return list(renamed.values())
