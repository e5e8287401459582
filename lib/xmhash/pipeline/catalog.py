"""Which notebook runs on which data set, and where each of the papers' figures and tables is produced."""

from typing import NamedTuple

from xmhash.data import get_dataset_roles

QUICK_PARAMETERS = {
    "code_lengths": [16, 32],
    "held_out_lengths": [16],
    "pair_lengths": [16, 32],
    "extra_methods": ["cca"],
    "n_seeds": 1,
    "scale": 0.01,
}
ALL_EXPERIMENT_ROLES = "scagh", "vhc", "views", "deep"
# Each notebook runs on the data sets that have one of these roles; see `DatasetSpec`.
NOTEBOOKS = {
    "00_start": ("course",),
    "01_scagh_derivation": ("course",),
    "02_vhc_derivation": ("course",),
    "03_measuring_retrieval": ("scagh",),
    "04_results": ("scagh", "views"),
    "05_sensitivity": ("scagh",),
    "06_convergence": ("scagh",),
    "07_anchor_count": ("scagh",),
    "08_ablations": ("scagh",),
    "09_timing": ("scagh",),
    "10_retrieval_examples": ("course", "images"),
    "11_deep_comparison": ("deep", "own"),
    "12_variable_length": ("vhc", "views"),
    "13_rankhash": ALL_EXPERIMENT_ROLES,
    "14_audit": ALL_EXPERIMENT_ROLES,
    "15_your_own_data": ("course",),
    "16_benchmark": (),
    "17_item_search": ("course", "search", "clip", "own"),
    "18_unseen_classes": ("scagh",),
    "19_clip_features": ("clip",),
}
LABEL_FREE_NOTEBOOKS = "00_start", "17_item_search"  # all others need a data set with labels
TIMING_NOTEBOOK, BENCHMARK_NOTEBOOK = "09_timing", "16_benchmark"
TIMING_CONSUMERS = "13_rankhash", "14_audit"


def is_scheduled_on(notebook: str, dataset: str) -> bool:
    """Return whether a full run executes a notebook on a data set, given by its name or path."""
    return not set(get_dataset_roles(dataset)).isdisjoint(NOTEBOOKS[notebook])


class PaperItem(NamedTuple):
    """A published figure or table, the file that reproduces it, and the named data sets that it shows."""

    name: str
    description: str
    notebook: str
    file: str
    datasets: tuple[str, ...]


SCAGH_SETS = "wiki", "labelme", "mirflickr", "nuswide"
VHC_SETS = "wiki", "nuswide-vhc", "mirflickr-seph"
TIMED_SETS = "wiki", "mirflickr"
_RESULT_ITEMS = [
    PaperItem(f"SCAGH {name}", description, "04_results", file, (dataset,))
    for i, dataset in enumerate(SCAGH_SETS)
    for name, description, file in [
        (f"Table {2 + i}", "mAP", "scagh_map.md"),
        (f"Figure {2 + 2 * i}", "precision–recall", "precision_recall.png"),
        (f"Figure {3 + 2 * i}", "precision@N", "precision_at_n.png"),
    ]
]
PAPER_ITEMS = [
    PaperItem("SCAGH Figure 1", "the framework", "01_scagh_derivation", "scagh_figure1.png", ("emoji",)),
    PaperItem("SCAGH Table 1", "settings", "04_results", "scagh_settings.md", ("emoji",)),
    *_RESULT_ITEMS,
    PaperItem("SCAGH Figure 10", "sensitivity", "05_sensitivity", "sensitivity.png", SCAGH_SETS),
    PaperItem("SCAGH Figure 11", "convergence", "06_convergence", "convergence.png", SCAGH_SETS),
    PaperItem("SCAGH Table 6", "training time", "09_timing", "training_time.md", TIMED_SETS),
    PaperItem("SCAGH Table 7", "query time", "09_timing", "query_time.md", TIMED_SETS),
    PaperItem("SCAGH Figure 12", "anchor count", "07_anchor_count", "anchor_count.png", SCAGH_SETS),
    PaperItem("SCAGH Table 8", "ablations", "08_ablations", "ablations.md", SCAGH_SETS),
    PaperItem("SCAGH Figure 13", "text queries", "10_retrieval_examples", "examples_by_text.png", ("emoji",)),
    PaperItem(
        "SCAGH Figure 14", "image queries", "10_retrieval_examples", "examples_by_image.png", ("emoji",)
    ),
    PaperItem(
        "SCAGH Table 9", "deep methods", "11_deep_comparison", "scagh_table9.md", ("mirflickr-rebuilt-cnn",)
    ),
    PaperItem("VHC Table 1", "mAP, image→text", "12_variable_length", "vhc_map.md", VHC_SETS),
    PaperItem("VHC Table 2", "mAP, text→image", "12_variable_length", "vhc_map.md", VHC_SETS),
    PaperItem("VHC Figure 1", "precision–recall", "12_variable_length", "vhc_precision_recall.png", VHC_SETS),
    PaperItem("VHC Figure 2", "curves by lengths", "12_variable_length", "vhc_length_curves.png", VHC_SETS),
    PaperItem("VHC Figure 3", "mAP by lengths", "12_variable_length", "vhc_length_bars.png", VHC_SETS),
]
