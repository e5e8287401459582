"""Where a batch run writes: its output directory, and the directory of its executed notebooks and report."""

import hashlib
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from xmhash._core.atomic_io import write_text_atomically
from xmhash.data import DATASETS
from xmhash.reporting.output import read_manifest

FULL_RUN_OUTPUT = "figures"
EXECUTED_DIRECTORY, REPORT_DIRECTORY = "executed", "report"


def select_output_directory(
    root: Path, requested: Path | None, datasets: Sequence[str], has_overrides: bool
) -> Path:
    """Return `requested`; or figures/ for named sets with default parameters; or else build/figures/."""
    if requested:
        output = requested.expanduser().resolve()
    elif has_overrides or any(dataset not in DATASETS for dataset in datasets):
        output = root / "build" / "figures"
    else:
        output = root / FULL_RUN_OUTPUT
    if output.exists() and not output.is_dir():
        raise ValueError(f"{output} is a file; --output takes a directory")
    return output


def claim_build_directory(root: Path, output: Path) -> Path:
    """Return the directory for executed/ and report/ that belongs to `output` alone.

    The first output directory gets build/, and later ones get build/runs/<name>-<hash>/. The full run
    always gets build/, and moves another owner's files to build/runs/.
    """
    build = root / "build"
    owner_file = build / EXECUTED_DIRECTORY / ".owner"
    claimant = str(output.relative_to(root) if output.is_relative_to(root) else output)
    if output.resolve() == (root / FULL_RUN_OUTPUT).resolve():
        claimant = FULL_RUN_OUTPUT
    elif _get_run_directory(build, claimant).exists():
        return _get_run_directory(build, claimant)

    if owner_file.exists():
        owner = owner_file.read_text("utf-8")
    else:  # executed notebooks without a recorded owner may be a full run's
        owner = FULL_RUN_OUTPUT if owner_file.parent.exists() else claimant
    if owner != claimant:
        if claimant != FULL_RUN_OUTPUT:
            return _get_run_directory(build, claimant)
        destination = _get_run_directory(build, owner)
        destination.mkdir(parents=True, exist_ok=True)
        for name in (REPORT_DIRECTORY, EXECUTED_DIRECTORY):
            if (build / name).exists():
                (build / name).rename(destination / name)
    write_text_atomically(owner_file, claimant)
    return build


def remove_orphaned_pages(build: Path, output: Path, names: Iterable[str]) -> None:
    """Delete the executed notebooks and pages of each user's data set in `names` that has no output.

    Its name is then free, and the pages may be those of another data set that had it.
    """
    for name in names:
        if name not in DATASETS and not read_manifest(output / name):
            for directory in (EXECUTED_DIRECTORY, REPORT_DIRECTORY):
                shutil.rmtree(build / directory / name, ignore_errors=True)


def _get_run_directory(build: Path, output: str) -> Path:
    digest = hashlib.sha256(output.encode()).hexdigest()[:8]
    return build / "runs" / f"{Path(output).name}-{digest}"
