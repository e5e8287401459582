"""Assign variables their roles as views and labels, from their names and shapes."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import TypeAlias

from xmhash.data.io.flatten import LIST_SUFFIXES
from xmhash.data.io.names import parse_name, remove_split_words
from xmhash.data.io.variables import Variable

Variables: TypeAlias = Mapping[str, Variable]
Group: TypeAlias = tuple[str, ...]
"""The variables of one view or of the labels: one in all, or one for each split."""

# Where labels exist for several of these combinations of splits, the first one is used.
SPLIT_COMBINATIONS = [
    ("train", "database", "query"),
    ("train", "query"),
    ("database", "query"),
    ("train", "validation"),
    ("",),
]
# Collections that hold alternative features beside their usual image and text views.
USUAL_PAIRS = [("xall", "yall"), ("iall", "yall"), ("gist", "tags")]
VIEW_ROLES = ("image", "text", "audio", "x", "y", "")
MAX_STACKED_VIEWS = 16


@dataclass
class Layout:
    """The variables of each view and of the labels.

    `labels` is empty if the source has none.
    `label_copies` have names of the same rank as `labels`, such as one vector per view, and must equal it.
    """

    views: dict[str, Group]
    labels: Group
    label_copies: list[Group] = field(default_factory=list)


def detect_layout(
    variables: Variables, labels: Group | None = None, views: dict[str, Group] | None = None
) -> Layout | None:
    """Return the first layout with labels and at least two views, or else the first with labels.

    `labels` and `views` are kept if they are given.
    """
    given = [labels] if labels else list((views or {}).values())
    variables = {name: variables[name] for name in variables if name not in chain(*(views or {}).values())}
    incomplete = None
    for splits in SPLIT_COMBINATIONS:
        if given and len(given[0]) != len(splits):
            continue
        for label_group, *copies in [[labels]] if labels else _find_labels(variables, splits):
            if views:
                return Layout(views, label_group, copies)
            others = {name: variables[name] for name in variables if name not in label_group}
            label_dimensions = variables[label_group[0]].dimensions
            layout = Layout(_find_views(others, splits, label_dimensions), label_group, copies)
            groups = layout.views.values()
            if len(groups) > 1 or any(is_stack(variables[group[0]]) for group in groups):
                return layout
            incomplete = incomplete or layout
    return incomplete


def detect_unlabelled_layout(variables: Variables, views: dict[str, Group]) -> Layout | None:
    """Return the layout of `views` if they are given, or else the first with at least two views."""
    if views:
        return Layout(views, ())
    for splits in SPLIT_COMBINATIONS:
        if len(found := _find_views(variables, splits, label_dimensions=())) > 1:
            return Layout(found, ())
    return None


def is_stack(variable: Variable) -> bool:
    """Return whether a variable can be several views of one width, along its first or last axis."""
    dimensions = variable.dimensions
    return len(dimensions) == 3 and min(dimensions[0], dimensions[2]) <= MAX_STACKED_VIEWS


def name_numbered_views(count: int) -> list[str]:
    """Return the names of views that have only numbers in their file."""
    return ["image", "text"] if count == 2 else [f"view{number}" for number in range(1, count + 1)]


def _is_list_file(variable: Variable) -> bool:
    return variable.path.suffix.lower() in LIST_SUFFIXES


def _group_by_split(names: Sequence[str], splits: Sequence[str]) -> list[Group]:
    """Return the groups of variables whose names differ only in the split, with one for each of `splits`."""
    groups: dict[tuple[str, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        parsed = parse_name(name)
        words = ("label", *parsed.words[1:]) if parsed.words[:1] == ("category",) else parsed.words
        groups[words][parsed.split].append(name)
    return [
        group
        for members in groups.values()
        for group in zip(*(sorted(members[split], key=str.lower) for split in splits))
    ]


def _find_labels(variables: Variables, splits: Sequence[str]) -> Iterator[list[Group]]:
    """Yield the candidates for the labels from best to worst, each with the others of its rank."""
    has_numbered_views = bool(_find_numbered_views(list(variables)))
    ranks: dict[str, tuple[int, ...]] = {}
    for name, variable in variables.items():
        parsed = parse_name(name)
        last_component = re.sub(r"\{\d+\}", "", name.rpartition(".")[2]).lower()
        if parsed.role == "labels":
            rank = 0 if last_component in ("label", "labels") else 2 if "label" in parsed.words else 3
        elif parsed.role == "y" and not parsed.qualifiers and last_component != "yall":
            rank = 1 if has_numbered_views and last_component == "y" else 4
        elif _is_list_file(variable) and parsed.split and parsed.role in ("", "image"):
            rank = 5  # train.txt and test.txt, with a path and its labels on each line.
        else:
            continue
        is_class_list = last_component in ("classes", "categories", "concepts")
        is_scalar = variable.shape is not None and not variable.dimensions and splits == ("",)
        ranks[name] = (is_scalar, is_class_list, len(parsed.qualifiers), _is_list_file(variable), rank)
    groups = _group_by_split(list(ranks), splits)
    if not groups and len(splits) > 1:  # The splits may name their labels differently: train_label, test_gnd.
        members = [[name for name in ranks if parse_name(name).split == split] for split in splits]
        groups = [tuple(min(names, key=ranks.__getitem__) for names in members)] if all(members) else []
    for rank_key in sorted({ranks[group[0]] for group in groups}):
        yield [group for group in groups if ranks[group[0]] == rank_key]


def _can_be_view(name: str, variable: Variable, label_dimensions: tuple[int, ...]) -> bool:
    """Return whether a variable's name and shape allow it to be a view; `label_dimensions` may be empty."""
    parsed = parse_name(name)
    has_view_name = bool(parsed.role) and not parsed.qualifiers
    if _is_list_file(variable):
        return has_view_name and not variable.problem
    is_own_file = variable.path.suffix.lower() == ".npy" or variable.path.is_dir()
    is_required = has_view_name and parsed.role in ("image", "text") and len(parsed.words) == 1
    if variable.problem:  # Reading it then raises the reason.
        return is_required or is_own_file
    if is_required or variable.is_text_file:
        return True
    dimensions = variable.dimensions
    has_item_axis = not label_dimensions or not set(label_dimensions).isdisjoint(dimensions)
    if len(dimensions) < 2:  # One of X1, X2, … may have a single column.
        is_numbered = re.search(r"\d\}?$", name) and parsed.role in ("x", "") and not parsed.qualifiers
        return bool(is_numbered and dimensions and has_item_axis)
    is_similarity_matrix = parsed.split and len(set(dimensions)) == 1
    return has_view_name or is_own_file or (has_item_axis and not is_similarity_matrix)


def _find_views(
    variables: Variables, splits: Sequence[str], label_dimensions: tuple[int, ...]
) -> dict[str, Group]:
    names = [name for name in variables if parse_name(name).role in VIEW_ROLES]
    groups = _group_by_split(names, splits) if len(splits) > 1 else [(name,) for name in names]
    groups = [group for group in groups if _can_be_view(group[0], variables[group[0]], label_dimensions)]
    by_first_name = {group[0]: group for group in groups}
    last_components = {name.rpartition(".")[2].lower(): group for name, group in by_first_name.items()}
    for image, text in USUAL_PAIRS:
        if image in last_components and text in last_components:
            return {"image": last_components[image], "text": last_components[text]}
    if numbered := _find_numbered_views(list(by_first_name)):
        return dict(zip(name_numbered_views(len(numbered)), (by_first_name[name] for name in numbered)))
    # Raw pixels and list files are views only if there are too few others.
    matrices = [
        group
        for group in groups
        if len(variables[group[0]].dimensions) <= 2 and not _is_list_file(variables[group[0]])
    ]
    groups = matrices if len(matrices) > 1 else groups
    return _name_split_views(groups) if len(splits) > 1 else _name_unsplit_views(groups)


def _find_numbered_views(names: Sequence[str]) -> list[str]:
    """Return the variables X1, X2, …, or the cells of one cell array, in the order of their numbers."""
    series: dict[tuple[str, ...], dict[int, str]] = defaultdict(dict)
    for name in names:
        parsed = parse_name(name)
        numbers = [word for word in parsed.words if word.isdecimal()]
        is_numbered = name.endswith("}") or (parsed.role == "x" and not parsed.qualifiers)
        if numbers and is_numbered and parsed.role in ("x", ""):
            last = len(parsed.words) - 1 - parsed.words[::-1].index(numbers[-1])
            series[parsed.words[:last] + parsed.words[last + 1 :]].setdefault(int(numbers[-1]), name)
    named_roles = {parse_name(name).role for name in names}
    for words in sorted(series, key=lambda words: ("x" not in words, len(words))):
        if len(series[words]) > 1 and ("x" in words or not named_roles >= {"image", "text"}):
            return [name for _, name in sorted(series[words].items())]
    return []


def _name_unsplit_views(groups: list[Group]) -> dict[str, Group]:
    """Name the views after their variables, with image and text, or else X and Y, first."""
    last_components = {group[0].rpartition(".")[2].lower(): group for group in groups}
    keys = (
        ("x", "y")
        if last_components.keys() & {"x", "y", "image", "text"} == {"x", "y"}
        else ("image", "text")
    )
    views = {
        view: last_components[key] for view, key in zip(("image", "text"), keys) if key in last_components
    }
    return views | {group[0]: group for group in groups if group not in views.values()}


def _name_split_views(groups: list[Group]) -> dict[str, Group]:
    """Name the image and text views, which come first, and name the others after their variables."""
    views: dict[str, Group] = {}
    remaining = list(groups)
    roles = {parse_name(group[0]).role for group in groups}
    for view, letter, other_letter in (("image", "x", "y"), ("text", "y", "x")):
        role = letter if view not in roles and roles & {other_letter, "image", "text"} else view
        matches = [group for group in remaining if parse_name(group[0]).role == role]
        exact = [group for group in matches if not parse_name(group[0]).qualifiers]
        if not exact and len(matches) != 1:
            continue
        views[view] = min(exact or matches, key=lambda group: len(group[0]))
        # T_tfidf_tr beside T_tr is an alternative to it, not a further view.
        alternatives = [group for group in matches if group not in exact]
        remaining = [group for group in remaining if group != views[view] and group not in alternatives]
    for group in remaining:
        name = remove_split_words(group[0])
        views[group[0] if name in views else name] = group
    return views
