"""The table of names: what the words in a variable's name or a column's heading say about its role."""

import re
from dataclasses import dataclass
from functools import lru_cache


def _index_words(**groups: str) -> dict[str, str]:
    return {word: meaning for meaning, words in groups.items() for word in words.split()}


SPLIT_WORDS = _index_words(
    train="train training trainset trainingset trn tr",
    database="database db dbase retrieval retrieve retri ret re r gallery",
    query="query queries queryset qry qu q test testing testset tst te ts",
    validation="validation valid val dev",
)
ROLE_WORDS = _index_words(
    # "label" words mark labels in any name; "category" words only in a name with no unknown word.
    label="label labels lab labs lbl gnd gt truth groundtruth truelabel truelabels",
    category="l class classes cat cats category categories target targets concept concepts",
    image="image images img imgs im i visual vis picture pictures photo photos",
    text="text texts txt t tag tags textual caption captions",
    audio="audio video",
    x="x",
    y="y",
    index="index indices indexes idx ind inds rows mask is",
    ids="id ids file files filename filenames path paths item items",
    names="name names meaning",
    split="split splits partition",
)
FILLER_WORDS = {"all", "data", "dataset", "set", "fea", "feas", "feat", "feats", "feature", "features"}
FILLER_WORDS |= {"list", "true", "ground", "matrix", "onehot"}
KNOWN_WORDS = {*SPLIT_WORDS, *ROLE_WORDS, *FILLER_WORDS}

FILE_HEADINGS = {"file", "filename", "path", "filepath", "imagepath", "imagename"}
IMAGE_HEADINGS = FILE_HEADINGS | {"image", "picture", "photo"}
ID_HEADINGS = FILE_HEADINGS | {"", "id", "index", "row", "item", "itemid", "imageid", "unnamed0"}
ID_LAST_WORDS = {"id", "sku", "uid", "uuid", "guid", "isbn", "ean", "upc", "asin", "idx"}
LABEL_HEADINGS = {"label", "labels", "class", "classes", "category", "categories"}


@dataclass(frozen=True)
class Name:
    """The meaning of a variable's name.

    Attributes
    ----------
    role : str
        "labels", "class_names", "item_names", "names" (of something else), "split", "rows" (a mask or row
        numbers of one split), a kind of view ("image", "text", "audio", "x" or "y"), or "" if unknown.
    split : str
        "train", "database", "query", "validation", or "" for all rows.
    words : tuple of str
        The words other than the split and fillers. Synonyms are replaced by their group in ROLE_WORDS,
        so that the variables of one view have the same `words` in every split.
    qualifiers : tuple of str
        The words of the name's last component that are neither known nor numbers.
    """

    role: str
    split: str
    words: tuple[str, ...]
    qualifiers: tuple[str, ...]


def split_words(name: str) -> list[str]:
    """Split a name at punctuation, digits and changes of case, and between two known words.

    Examples
    --------
    >>> [split_words(name) for name in ("XDatabase", "testL", "ytrain", "I_tr", "X1")]
    [['x', 'database'], ['test', 'l'], ['y', 'train'], ['i', 'tr'], ['x', '1']]
    """
    words = []
    for token in re.findall(r"\d+|[^\W\d_]+", name):
        for parts in ([token], re.split(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", token)):
            segments = [_split_known_words(part.lower()) for part in parts]
            if all(segments):
                break
        words += [word for part, known in zip(parts, segments) for word in known or [part.lower()]]
    return words


def _split_known_words(token: str) -> list[str]:
    """Return `token` as one or two known words, or an empty list."""
    if token in KNOWN_WORDS:
        return [token]
    for index in range(1, min(len(token), 16)):
        first, second = token[:index], token[index:]
        is_distinctive = len(token) > 3 or second in ("tr", "te", "db")
        if (
            is_distinctive
            and first in KNOWN_WORDS
            and second in KNOWN_WORDS
            and token not in ("tall", "vall", "rest")
        ):
            return [first, second]
    return []


@lru_cache(maxsize=4096)
def parse_name(name: str) -> Name:
    """Look up the words of a variable's name in the table.

    Examples
    --------
    >>> [(parse_name(name).role, parse_name(name).split) for name in ("I_re", "train_img_lab", "gnd")]
    [('image', 'database'), ('labels', 'train'), ('labels', '')]
    """
    all_words = split_words(name)
    split = next((SPLIT_WORDS[word] for word in reversed(all_words) if word in SPLIT_WORDS), "")
    words = _get_meaningful_words(all_words)
    # The name of a struct or a group decides only if that of the array says nothing.
    last_words = _get_meaningful_words(split_words(name.rpartition(".")[2]))
    qualifiers = tuple(
        word for word in last_words if word not in ROLE_WORDS.values() and not word.isdecimal()
    )
    role = _find_role(set(last_words), split, qualifiers) or _find_role(set(words), split, qualifiers)
    return Name(role, split, words, qualifiers)


def _get_meaningful_words(words: list[str]) -> tuple[str, ...]:
    return tuple(
        ROLE_WORDS.get(word, word) for word in words if word not in FILLER_WORDS | SPLIT_WORDS.keys()
    )


def _find_role(words: set[str], split: str, qualifiers: tuple[str, ...]) -> str:
    if "names" in words:
        if words & {"label", "category"}:
            return "class_names"
        return "item_names" if words <= {"names", "ids", "image"} else "names"
    if "label" in words or ("category" in words and not qualifiers):
        return "labels"
    if split and words & {"index", "split"}:
        return "rows"
    if "split" in words and not qualifiers:
        return "split"
    if "ids" in words and not qualifiers:
        return "item_names"
    return next((role for role in ("image", "text", "audio", "x", "y") if role in words), "")


def remove_split_words(name: str) -> str:
    """Return the name of a view given that of its variable in one split: ``P_tr`` gives ``P``."""
    words = [word for word in split_words(name) if word not in SPLIT_WORDS]
    spellings = [re.search(re.escape(word), name, re.IGNORECASE) for word in words]
    return "_".join(match[0] for match in spellings if match) or name


def normalize_heading(heading: str) -> str:
    """Reduce a column's heading to its lowercase letters and digits."""
    return re.sub(r"[\W_]", "", heading.casefold())


def is_id_heading(heading: str) -> bool:
    """Return whether a heading, such as ``file``, ``product_id`` or ``SKU``, is usual for an id column."""
    last_word = re.split(r"[\W_]+|(?<=[a-z])(?=[A-Z])", heading.strip(" .#"))[-1]
    return normalize_heading(heading) in ID_HEADINGS or last_word.lower() in ID_LAST_WORDS


def parse_flag_heading(heading: str) -> str:
    """Return the split that a heading such as ``is_query`` or ``isTrain`` flags, or an empty string."""
    words = split_words(heading)
    return SPLIT_WORDS.get(words[1], "") if len(words) == 2 and words[0] == "is" and len(words[1]) > 2 else ""
