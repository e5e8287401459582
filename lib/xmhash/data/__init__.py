"""Data sets: named ones, the user's files, and features from raw images and texts."""

from xmhash.data.builders import build_folder
from xmhash.data.dataset import DEFAULT_ROLES, Dataset
from xmhash.data.distributions import build_mirflickr, build_nuswide
from xmhash.data.features.extractors import IMAGE_KINDS, extract, get_input_type, get_known_words, match_words
from xmhash.data.features.words import WordMatch
from xmhash.data.io import read_features
from xmhash.data.registry import DatasetStatus, get_dataset_status, load
from xmhash.data.specs import DATASETS, NAMES, DatasetSpec, get_dataset_roles
from xmhash.data.split import Split

__all__ = [
    "DATASETS",
    "DEFAULT_ROLES",
    "IMAGE_KINDS",
    "NAMES",
    "Dataset",
    "DatasetSpec",
    "DatasetStatus",
    "Split",
    "WordMatch",
    "build_folder",
    "build_mirflickr",
    "build_nuswide",
    "extract",
    "get_dataset_roles",
    "get_dataset_status",
    "get_input_type",
    "get_known_words",
    "load",
    "match_words",
    "read_features",
]
