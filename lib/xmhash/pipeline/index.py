"""The pages that span an output directory's data sets: its index, and the audit's verdicts side by side."""

import itertools
from pathlib import Path
from urllib.parse import quote

import pandas as pd

from xmhash._core.atomic_io import write_text_atomically
from xmhash._core.escaping import escape_markdown
from xmhash.data import DATASETS
from xmhash.pipeline.catalog import PAPER_ITEMS, PaperItem
from xmhash.reporting.output import MANIFEST_FILE, read_manifest
from xmhash.study.rendering import Table

# A page that starts with one of these two is generated, and may be replaced.
INDEX_MARKER = "<!-- Written by xmhash reproduce. -->"
VERDICTS_CAPTION = (
    "Each data set's audit.md gives the rules and the evidence. "
    "A blank means that a paper's experiments do not run on that set."
)
INTRODUCTION = (
    "Figures come as PNG and PDF, and tables as Markdown, CSV and LaTeX (with booktabs and adjustbox). "
    "Each data set's `results.csv` holds the per-seed numbers, and its `manifest.json` the data hash, "
    "parameters, seeds and versions. A `-rebuilt` set has the paper's images, tags and labels with "
    "features computed again. Emoji are drawn by OpenMoji (openmoji.org), CC BY-SA 4.0.\n"
)

OutputFiles = dict[str, dict[str, list[str]]]  # data set -> notebook -> file names


def list_output_files(output: Path) -> OutputFiles:
    """Return the files that each notebook wrote for each data set, if they still exist."""
    return {
        path.parent.name: {
            notebook: [name for name in entry["files"] if (path.parent / name).is_file()]
            for notebook, entry in manifest.items()
        }
        for path in sorted(output.glob(f"*/{MANIFEST_FILE}"))
        if (manifest := read_manifest(path.parent))
    }


def _select_page_path(output: Path, stems: list[str], marker: str) -> Path:
    """Return the first path that is not a user's file: `stems` in order, then the last one numbered."""
    numbered_stems = (f"{stems[-1]}-{number}" for number in itertools.count(2))
    paths = (output / f"{stem}.md" for stem in itertools.chain(stems, numbered_stems))
    return next(
        path
        for path in paths
        if not path.exists() or (path.is_file() and path.read_bytes().startswith(marker.encode()))
    )


def _format_link(text: str, dataset: str, file_name: str) -> str:
    return f"[{escape_markdown(text)}]({quote(dataset)}/{quote(file_name)})"


def _get_family_or_name(dataset: str) -> str:
    return (DATASETS[dataset].family if dataset in DATASETS else None) or dataset


def _format_item_row(item: PaperItem, files: OutputFiles) -> str:
    """Return a paper item's table row. Any data set of the same family substitutes for the paper's."""
    available = [dataset for dataset in files if item.file in files[dataset].get(item.notebook, ())]
    links, missing = [], []
    for expected in item.datasets:
        matches = [name for name in available if _get_family_or_name(name) == _get_family_or_name(expected)]
        links += [_format_link(name, name, item.file) for name in matches]
        if not matches:
            missing.append(f"`{expected}`")
    cells = item.name, item.description, f"`{item.notebook}`", ", ".join(links), ", ".join(missing)
    return f"| {' | '.join(cells)} |"


def _write_verdicts(output: Path, files: OutputFiles) -> Path | None:
    """Write the audit's verdicts with a column per data set, if there are any, and return the path."""
    datasets = [name for name in files if "audit.csv" in files[name].get("14_audit", ())]
    if not datasets:
        return None
    audits = pd.concat(pd.read_csv(output / name / "audit.csv").assign(dataset=name) for name in datasets)
    audits["claim"] = audits.groupby("id").claim.transform("last")  # one row, if runs differ in wording
    verdicts = audits.pivot(index=["id", "claim"], columns="dataset", values="verdict").fillna("")
    path = _select_page_path(output, ["verdicts"], VERDICTS_CAPTION)
    table = Table.from_frame(verdicts.reset_index(allow_duplicates=True))
    write_text_atomically(path, table.to_markdown(VERDICTS_CAPTION))
    return path


def write_index(output: Path) -> Path:
    """Write the index as README.md, or as index.md beside a user's README, and return its path."""
    files = list_output_files(output)
    lines = [INDEX_MARKER, "# Figures and tables\n", INTRODUCTION]
    if verdicts_path := _write_verdicts(output, files):
        lines.append(f"The audit's [verdicts on every data set]({verdicts_path.name}) stand side by side.\n")
    lines += [
        "## The papers' figures and tables\n",
        "| In the paper | Shows | Notebook | Here | Needs the data set |",
        "| --- | --- | --- | --- | --- |",
        *(_format_item_row(item, files) for item in PAPER_ITEMS),
        "\n## Everything, by data set",
    ]
    for dataset, notebooks in files.items():
        lines.append(f"\n### {escape_markdown(dataset)}\n")
        for notebook, names in notebooks.items():
            listed = [name for name in names if name.endswith((".png", ".md")) and "/" not in name]
            if listed:
                links = ", ".join(_format_link(name, dataset, name) for name in listed)
                lines.append(f"- `{notebook}`: {links}")
    path = _select_page_path(output, ["README", "index"], INDEX_MARKER)
    write_text_atomically(path, "\n".join(lines) + "\n")
    return path
