"""The two papers' published tables, quoted.

published.csv restores the "0." that two cells lost (OCMFH in SCAGH's Table 2, SCAGH in its Table 4),
and writes the papers' GSPF and SEPH as GSPH and SePH.
"""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from xmhash.data import DATASETS, Dataset

UDCMH_NOTE = (
    "Secondary evidence, quoted and not measured: the six UDCMH values in Table 9 equal those in Table 1 of "
    "CCAH (International Journal of Intelligent Systems, 2023, article 7992047), which is captioned mAP@50, "
    "so that row may not be mAP over the whole ranking."
)


class PublishedPart(NamedTuple):
    """Tables of one paper, and the role that a data set needs to be compared with them."""

    role: str
    paper: str
    table_numbers: tuple[int, ...]


PARTS = {
    "scagh": PublishedPart("scagh", "scagh", (2, 3, 4, 5)),
    "training time": PublishedPart("scagh", "scagh", (6,)),
    "query time": PublishedPart("scagh", "scagh", (7,)),
    "ablation": PublishedPart("scagh", "scagh", (8,)),
    "deep": PublishedPart("deep", "scagh", (9,)),
    "vhc": PublishedPart("vhc", "vhc", (1, 2)),
}


def read_published_tables() -> pd.DataFrame:
    """Return every published value, with columns paper, table, dataset, label, direction, bits and value."""
    return pd.read_csv(Path(__file__).with_suffix(".csv"), keep_default_na=False)


def load_published_scores(part: str, dataset: Dataset | str) -> pd.DataFrame:
    """Return the published values of one of `PARTS` for a data set, or for the name of a named set.

    The result is empty if the paper has none, as for a user's own data.
    """
    if part not in PARTS:
        raise ValueError(f"part must be one of {list(PARTS)}, not {part!r}")
    role, paper, table_numbers = PARTS[part]
    source = DATASETS.get(dataset) if isinstance(dataset, str) else dataset
    family = source.family if source is not None and role in source.roles else None
    values = read_published_tables()
    return values[(values.paper == paper) & values.table.isin(table_numbers) & (values.dataset == family)]
