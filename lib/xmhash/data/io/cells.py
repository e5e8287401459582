"""Classify and convert single cells of a CSV file."""

import re
from collections.abc import Sequence

SPELLINGS = {"true": "1", "false": "0", "na": "nan", "n/a": "nan", "#n/a": "nan", "null": "nan"}
TOTAL = re.compile(r"(grand |sub-?)?totals?( ?\(.*\))?:?", re.IGNORECASE)
STATISTIC = re.compile(r"(sum|mean|average|avg|all)?:?", re.IGNORECASE)
FORMATTED_NUMBER = re.compile(
    r"""[-+−–(<>~'$€£¥\s]* \d[\d.,'’\s]* [-%)*$€£¥\s]*  # with a sign, brackets, a currency or a percent sign
    | [-+−]? \d+ [.,] \d+ \s [A-Za-z]{1,3}               # a decimal with a unit""",
    re.VERBOSE,
)


def parse_number(cell: str) -> float | None:
    """Return the number in a cell, or None. Parentheses mean a negative number, as in accounting.

    Examples
    --------
    >>> [parse_number(cell) for cell in ("1,5", "(1.38)", "TRUE", "1_2")]
    [1.5, -1.38, 1.0, None]
    """
    if "_" in cell:  # Python would read 1_2 as twelve.
        return None
    try:
        return float(cell)
    except ValueError:
        if cell.startswith("(") and cell.endswith(")"):
            cell = "-" + cell[1:-1]
    try:
        return float(SPELLINGS.get(cell.lower(), cell).replace(",", ".").replace("−", "-"))
    except ValueError:
        return None


def looks_like_number(cell: str) -> bool:
    """Return whether a cell is meant as a number, even if its format, such as ``$1.50``, is rejected."""
    if parse_number(cell) is not None:
        return True
    is_date_or_version = cell.count(".") > 1 and "," not in cell
    return not is_date_or_version and FORMATTED_NUMBER.fullmatch(cell) is not None


def is_numbering(cells: Sequence[str] | None) -> bool:
    """Return whether the cells are 0, 1, 2, …, as pandas names rows and columns by default."""
    return bool(cells) and all(cell == str(index) for index, cell in enumerate(cells or ()))


def is_row_numbering(cells: Sequence[str]) -> bool:
    """Return whether the cells count up from 0, as in pandas, or from 1, as in R and in databases."""
    return bool(cells) and (is_numbering(cells) or is_numbering(["0", *cells]))
