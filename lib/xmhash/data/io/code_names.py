"""Find the variables that hold saved codes and their labels, with the table of names in `names`."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy import sparse

from xmhash.data.io.names import normalize_heading, parse_name, split_words
from xmhash.data.io.variables import Variable

CODE_WORDS = {"b", "h", "code", "codes", "hash", "binary", "packed"}
# The first letter of names such as qBX, rL, tBY and dBX.
SPLIT_PREFIXES = {"q": "query", "t": "query", "r": "database", "d": "database"}
VIEWS = {"image": "image", "x": "image", "text": "text", "y": "text", "audio": "audio"}
SHARED = "codes"  # The role of codes whose name has no view, such as B_tr.
LABELS = "labels"
NAMING_ADVICE = (
    'name the variables, as in variables={"q_img": "A", "r_txt": "B"} or --variables q_img=A r_txt=B; '
    "the roles are q_img, q_txt, r_img, r_txt, q_l and r_l"
)


class CodeName(NamedTuple):
    """The meaning of a variable's name in a file of codes."""

    split: str
    role: str  # a view, SHARED, LABELS, or "" for any other variable
    has_code_word: bool


def parse_code_name(name: str) -> CodeName:
    """Return a name's split and role.

    Examples
    --------
    >>> [parse_code_name(name)[:2] for name in ("result.tBX", "re_BT", "B_tr")]
    [('query', 'image'), ('database', 'text'), ('train', 'codes')]
    """
    if match := re.fullmatch("([qtrd])(b[xyit]?|l)", normalize_heading(name.rpartition(".")[2])):
        name = f"{SPLIT_PREFIXES[match[1]]}_{match[2]}"
    components, has_code_word = [], False
    for component in name.split("."):
        words = []
        for word in split_words(component):
            words += list(word) if re.fullmatch("[bh][xyit]", word) else [word]
        has_code_word = not CODE_WORDS.isdisjoint(words)  # A file or a struct called "codes" does not count.
        components.append("_".join(word for word in words if word not in CODE_WORDS))
    parsed = parse_name(".".join(components))
    if parsed.role == LABELS:
        return CodeName(parsed.split, LABELS, False)
    is_shared = has_code_word and not parsed.role and not parsed.qualifiers
    return CodeName(parsed.split, SHARED if is_shared else VIEWS.get(parsed.role, ""), has_code_word)


def find_candidates(names: Iterable[str], split: str) -> dict[str, list[str]]:
    """Return the variables of a split by role. Codes named as such (BxTest) hide features (I_te)."""
    parsed = {name: parse_code_name(name) for name in names}
    parsed = {name: meaning for name, meaning in parsed.items() if meaning.split == split and meaning.role}
    has_code_word = any(meaning.has_code_word for meaning in parsed.values())
    candidates: dict[str, list[str]] = {}
    for name, meaning in parsed.items():
        if meaning.role == LABELS or meaning.has_code_word == has_code_word:
            candidates.setdefault(meaning.role, []).append(name)
    return candidates


def is_code_file(variables: Mapping[str, Variable]) -> bool:
    """Return whether these are query and database codes of two views, rather than features."""
    query, database = (find_candidates(variables, split) for split in ("query", "database"))
    names = [found[view][0] for found in (query, database) for view in ("image", "text") if view in found]
    if len(names) < 4:
        return False
    if all(parse_code_name(name).has_code_word for name in names):
        return True
    if find_candidates(variables, "train") or variables[names[0]].shape != variables[names[1]].shape:
        return False
    image, text = (variables[name].read() for name in names[:2])
    return image.shape == text.shape and all(
        not sparse.issparse(X) and X.dtype.kind in "biuf" and np.isin(X, (-1, 0, 1)).all()
        for X in (image, text)
    )
