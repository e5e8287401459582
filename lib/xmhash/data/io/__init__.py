"""Readers that turn files and directories into data sets.

`flatten` lists a source as named variables, `names` and `layouts` assign each a role, and `reader` reads
them, joins them on their ids and reports the unused ones. The formats are described in docs/files.md.
"""

from xmhash.data.io.csv import HEAD_ROW_COUNT, read_records
from xmhash.data.io.flatten import flatten_path
from xmhash.data.io.labels import encode_label_names
from xmhash.data.io.names import IMAGE_HEADINGS, LABEL_HEADINGS, normalize_heading
from xmhash.data.io.reader import read_dataset
from xmhash.data.io.splits import parse_split_names
from xmhash.data.io.tables import read_feature_table, read_features
from xmhash.data.io.variables import Table, Variable

__all__ = [
    "HEAD_ROW_COUNT",
    "IMAGE_HEADINGS",
    "LABEL_HEADINGS",
    "Table",
    "Variable",
    "encode_label_names",
    "flatten_path",
    "normalize_heading",
    "parse_split_names",
    "read_dataset",
    "read_feature_table",
    "read_features",
    "read_records",
]
