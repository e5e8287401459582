"""Command output: tables on stdout, messages on stderr, and checks of output paths."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from xmhash._core.escaping import escape_spreadsheet_cell, strip_control_characters

Row = dict[str, Any]


def check_output_path(output_path: Path, *input_paths: str | Path | None) -> None:
    """Raise ValueError if `output_path` is a directory or one of the inputs."""
    if output_path.is_dir():
        raise ValueError(f"{output_path} is a directory; give the name of a file to write")
    if not output_path.exists():
        return
    for input_path in (Path(path).expanduser() for path in input_paths if path):
        if input_path.exists() and input_path.samefile(output_path):
            raise ValueError(f"the output {output_path} is also an input; choose another name")


def print_message(message: str) -> None:
    """Print one line to stderr."""
    print(strip_control_characters(message), file=sys.stderr)


def print_rows(rows: Sequence[Row], as_csv: bool = False) -> None:
    """Print rows as CSV that is safe in a spreadsheet, or as a table without its empty columns."""
    if as_csv:
        _print_csv(rows)
    else:
        _print_table(rows)


def _print_csv(rows: Sequence[Row]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(map(_format_csv_cell, rows[0]))
    writer.writerows(map(_format_csv_cell, row.values()) for row in rows)


def _format_csv_cell(value: Any) -> Any:
    if isinstance(value, str | Path):
        return escape_spreadsheet_cell(strip_control_characters(value))
    return value


def _print_table(rows: Sequence[Row]) -> None:
    # tabulate takes three times as long on the long tables of `search`.
    columns = []
    for heading, first_value in rows[0].items():
        cells = [_format_table_cell(row[heading]) for row in rows]
        if any(cells):
            columns.append(_pad_cells([heading, *cells], align_right=isinstance(first_value, int | float)))
    sys.stdout.writelines("  ".join(line).rstrip() + "\n" for line in zip(*columns))


def _format_table_cell(value: Any) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else strip_control_characters(value)


def _pad_cells(cells: list[str], align_right: bool) -> list[str]:
    """Pad cells to one width in terminal columns, of which a wide character takes two."""
    from wcwidth import wcswidth

    widths = [len(cell) if cell.isascii() else wcswidth(cell) for cell in cells]
    column_width = max(widths)
    paddings = [" " * (column_width - width) for width in widths]
    return [padding + cell if align_right else cell + padding for cell, padding in zip(cells, paddings)]
