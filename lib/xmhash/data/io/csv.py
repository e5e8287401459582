"""Parse CSV and list files as people save them: any usual separator, titles, headers and empty rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from xmhash._core.npz import MAX_COLUMNS, MAX_ROWS, FileFormatError, check_shape, translate_read_errors
from xmhash.data.io.cells import TOTAL, is_numbering, is_row_numbering, looks_like_number, parse_number
from xmhash.data.io.joins import MIN_ROWS_TO_INFER_IDS
from xmhash.data.io.names import ID_HEADINGS, is_id_heading, normalize_heading
from xmhash.data.io.variables import Table

MAX_CSV_BYTES = 2 * 2**30
HEAD_ROW_COUNT = 100  # The rows that decide the separator, the header and the column types.
MAX_EXACT_DIGITS = 15  # Longer integers can change when they are converted to float64.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Structure:
    """The header of a table, the index of its first data record, its width and its non-feature columns."""

    header: list[str] | None
    start: int
    width: int
    text_indices: list[int]


def read_records(path: Path, keep_empty_strings: bool = False) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each non-empty row. Call it inside `translate_read_errors`.

    With `keep_empty_strings`, a line of just ``""``, which is how pandas writes a missing value in a table
    of one column, is a row.
    """
    if path.stat().st_size > MAX_CSV_BYTES:
        raise FileFormatError(f"the limit for a CSV file is {MAX_CSV_BYTES // 2**30} GiB; save it as NPY")
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = ("\n" if line.isspace() else line for line in file)
            reader = csv.reader(lines, delimiter=_detect_separator(path), skipinitialspace=True, strict=True)
            for row in reader:
                cells = [cell.strip() for cell in row]
                while cells and not cells[-1]:
                    cells.pop()
                if len(cells) > MAX_COLUMNS or reader.line_num > MAX_ROWS:
                    raise FileFormatError(f"the limits are {MAX_ROWS:,} lines and {MAX_COLUMNS:,} columns")
                if cells or (keep_empty_strings and row == [""]):
                    yield reader.line_num, cells or [""]
    except UnicodeDecodeError:
        raise FileFormatError('it is not UTF-8 text; save it as "CSV UTF-8"') from None
    except csv.Error as error:
        raise FileFormatError(
            f"line {reader.line_num} has a stray or unclosed quotation mark, or a huge cell ({error})"
        ) from None


def _detect_separator(path: Path) -> str:
    """Return the separator that gives the most lines the same number of cells."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = list(islice(filter(str.strip, file), HEAD_ROW_COUNT))

    def count_agreeing_lines(separator: str) -> int:
        widths: Counter[int] = Counter()
        with suppress(csv.Error):
            widths.update(len(row) for row in csv.reader(lines, delimiter=separator) if len(row) > 1)
        return max(widths.values(), default=0)

    if lines and not re.search(r"[,;|\t]", lines[-1]) and len(cells := lines[-1].split()) > 1:
        is_numeric = [parse_number(cell) is not None for cell in cells]
        # A list file starts each line with another item; a class name such as "grade 1" repeats its start.
        starts_with_ids = len({line.split()[0] for line in lines}) == len(lines)
        starts_with_path = re.search(r"[/\\]|\.[A-Za-z]", cells[0])
        is_regular = all(len(line.split()) > 1 for line in lines[1:]) and len(lines) > 1
        if all(is_numeric) or (starts_with_ids and is_regular and (is_numeric[-1] or starts_with_path)):
            return " "
    return max("\t;,|", key=count_agreeing_lines)


def read_numeric_table(path: Path) -> Table:
    """Read a table of numbers, with its header and its columns of ids or other text."""
    with translate_read_errors(path):
        records = read_records(path)
        head = list(islice(records, HEAD_ROW_COUNT))
        structure = _detect_structure([cells for _, cells in head])
        try:
            values, texts = _parse_with_pandas(path, head[structure.start][0], structure)
        except ValueError:
            values, texts = _parse_by_line(chain(head[structure.start :], records), structure)
        check_shape(path.stem, values.shape)
    header, text_indices = structure.header, structure.text_indices
    headings = [header[index] if header else f"column {index + 1}" for index in text_indices]
    columns = header and [heading for index, heading in enumerate(header) if index not in text_indices]
    return Table(values, columns, dict(zip(headings, texts)), path=path)


def _parse_with_pandas(path: Path, line: int, structure: Structure) -> tuple[np.ndarray, list[list[str]]]:
    """Parse a table of plainly written numbers from `line` on, or raise ValueError."""
    import pandas as pd

    separator = _detect_separator(path)
    # Before version 3.1, the default conversion can change a number's last digit.
    is_exact = tuple(map(int, pd.__version__.split(".")[:2])) >= (3, 1)
    options: dict[str, Any] = {} if is_exact else {"float_precision": "round_trip"}
    dtypes: Any = dict.fromkeys(range(structure.width), np.dtype(float))
    dtypes |= dict.fromkeys(structure.text_indices, object)
    with path.open(encoding="utf-8-sig") as file:
        for _ in range(line - 1):
            file.readline()
        frame = pd.read_csv(
            file,
            sep=r"\s+" if separator == " " else separator,
            header=None,
            dtype=dtypes if structure.text_indices else float,
            na_filter=False,
            skipinitialspace=True,
            low_memory=structure.width < 1000,  # Chunks of a wide table have too few rows to be efficient.
            **options,
        )
    if frame.shape[1] != structure.width:
        raise ValueError("the first row has another width than the others")
    texts = [[cell.strip() for cell in frame.pop(index).tolist()] for index in structure.text_indices]
    return np.array(frame.to_numpy(float), order="C"), texts


def _parse_by_line(
    records: Iterable[tuple[int, list[str]]], structure: Structure
) -> tuple[np.ndarray, list[list[str]]]:
    """Parse numbers in other spellings too, or name the line and column of the cell that is wrong."""
    width, text_indices = structure.width, structure.text_indices
    number_indices = [index for index in range(width) if index not in text_indices]
    rows, texts = [], []
    first_comma, has_decimal_comma = "", False
    for line, cells in records:
        is_complete = len(cells) == width and "" not in cells
        if TOTAL.fullmatch(next(filter(None, cells))) and not (is_complete and 0 in text_indices):
            continue
        if not max(number_indices, default=0) < len(cells) <= width:
            raise FileFormatError(f"line {line} has {len(cells):,} cells, but other lines have {width:,}")
        texts.append([cells[index] if index < len(cells) else "" for index in text_indices])
        numbers = [cells[index] for index in number_indices] if text_indices else cells
        rows.append(_parse_row(numbers, number_indices, line))
        if not has_decimal_comma and (commas := [cell for cell in numbers if "," in cell]):
            first_comma = first_comma or f"line {line} holds {commas[0]!r}"
            has_decimal_comma = not all(THOUSANDS.fullmatch(cell.strip("()")) for cell in commas)
    if first_comma and not has_decimal_comma:
        raise FileFormatError(
            f"{first_comma}, where the comma may mark decimals or thousands; write 1.234 or 1234"
        )
    return np.array(rows), [list(column) for column in zip(*texts)]


def _parse_row(cells: list[str], column_indices: list[int], line: int) -> np.ndarray:
    with suppress(ValueError):
        return np.array([float(cell.replace(",", ".")) for cell in cells])
    numbers = [parse_number(cell) for cell in cells]
    if None in numbers:
        index = numbers.index(None)
        raise FileFormatError(
            f"line {line}, column {column_indices[index] + 1} holds {cells[index][:40]!r}, "
            "not a number such as -1234.5"
        )
    return np.array(numbers)


def _detect_structure(head: list[list[str]]) -> Structure:
    """Find the header and the column types from the first rows."""
    is_numeric = [[looks_like_number(cell) for cell in row] for row in head]
    widths = Counter(len(flags) for flags in reversed(is_numeric) if any(flags))
    if not widths:
        raise FileFormatError("it holds no numbers; for raw texts or images, use `xmhash data build`")
    [(width, _)] = widths.most_common(1)
    start = 0
    for row, flags in zip(head, is_numeric):
        is_title = not flags[0] and len(row) < width and sum(map(bool, row)) <= 2
        if any(flags) and not is_title:
            break
        start += 1
    if start == len(head):
        raise FileFormatError("it holds no rows of numbers")
    header = head[start - 1] if start else []
    above = head[start - 2] if start > 1 else []
    if len(above) == len(header) > 2 or len(above) == width > len(header):
        header = above  # The row below it holds units.
    if width > 2:
        header = header[:width]  # The last columns may be empty.
    if len(header) == width - 1 and not is_numeric[start][0]:  # R writes no heading over row names.
        header = ["", *header]
    if len(header) != width and start < len(head) - 1 and _is_numeric_header(head[start], head[start + 1 :]):
        header, start = head[start], start + 1
    has_header = len(header) == width
    body = [row for row in head[start:] if len(row) == width and not TOTAL.fullmatch(row[0])]
    text_indices: list[int] = []
    for index, cells in enumerate(zip(*body)):
        is_leading = index == len(text_indices)
        if _is_text_column(cells, is_leading) or (
            has_header and width > 1 and _is_id_column(header[index], cells, is_leading)
        ):
            text_indices.append(index)
    return Structure(header if has_header else None, start, width, text_indices)


def _is_numeric_header(row: list[str], body: list[list[str]]) -> bool:
    """Return whether a row that holds numbers is a header: pandas numbers unnamed columns from 0."""
    if not normalize_heading(row[0]):
        return is_numbering(row[1:])
    if len(row) > 2 and is_numbering(row):
        return True
    if is_id_heading(row[0]) and row[0] != body[-1][0] and not re.search(r"\d", row[0]):
        return True
    numbers = [cell for cell in row if parse_number(cell) is not None]
    if len(numbers) > 2 and is_numbering(numbers):  # Numbered columns beside a named one.
        return not any(re.search(r"\d", cell) for cell in row if cell not in numbers)
    # A vocabulary may hold a few numbers, or words such as "null" and "inf", among its other words.
    return len(row) > 2 * len(numbers) + 2 and sum(map(looks_like_number, body[-1])) > len(row) / 2


def _is_text_column(cells: Sequence[str], is_leading: bool) -> bool:
    """Return whether a column holds text, as opposed to numbers of which some are missing or misspelled."""
    if looks_like_number(cells[0]) and looks_like_number(cells[-1]):
        return False
    numbers = [cell for cell in cells if looks_like_number(cell)]
    texts = [cell for cell in cells if re.search(r"\w", cell) and not looks_like_number(cell)]
    if not all(map(str.isdecimal, numbers)):
        return False
    return len(texts) > (len(numbers) if is_leading else len(cells) / 2)


def _is_id_column(heading: str, cells: Sequence[str], is_leading: bool) -> bool:
    """Return whether a column of numbers holds ids, and is not a word count headed "id"."""
    key, distinct_count = normalize_heading(heading), len(set(cells))
    if not is_id_heading(heading):
        has_long_integers = all(map(str.isdecimal, cells)) and max(map(len, cells)) > MAX_EXACT_DIGITS
        is_row_counter = is_leading and is_row_numbering(cells)
        return distinct_count == len(cells) >= MIN_ROWS_TO_INFER_IDS and (has_long_integers or is_row_counter)
    if is_leading and key and key in ID_HEADINGS and distinct_count == len(cells):
        return True
    is_integer = all(re.fullmatch(r"[\w-]+(\.0)?", cell) for cell in cells)
    return is_integer and (is_leading or bool(key)) and distinct_count > 0.8 * len(cells)
