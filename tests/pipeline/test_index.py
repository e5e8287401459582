"""The index of an output directory, against a list of the papers' figures and tables."""

import json
import re

from xmhash.pipeline.index import write_index

# Kept apart from the catalog on purpose: each item of the papers, and a file of ours that reproduces it.
EXPECTED_LINKS = {
    "SCAGH Figure 1": "emoji/scagh_figure1.png",
    "SCAGH Figure 2": "wiki/precision_recall.png",
    "SCAGH Figure 3": "wiki/precision_at_n.png",
    "SCAGH Figure 4": "labelme/precision_recall.png",
    "SCAGH Figure 5": "labelme/precision_at_n.png",
    "SCAGH Figure 6": "mirflickr/precision_recall.png",
    "SCAGH Figure 7": "mirflickr/precision_at_n.png",
    "SCAGH Figure 8": "nuswide/precision_recall.png",
    "SCAGH Figure 9": "nuswide/precision_at_n.png",
    "SCAGH Figure 10": "wiki/sensitivity.png",
    "SCAGH Figure 11": "wiki/convergence.png",
    "SCAGH Figure 12": "wiki/anchor_count.png",
    "SCAGH Figure 13": "emoji/examples_by_text.png",
    "SCAGH Figure 14": "emoji/examples_by_image.png",
    "SCAGH Table 1": "emoji/scagh_settings.md",
    "SCAGH Table 2": "wiki/scagh_map.md",
    "SCAGH Table 3": "labelme/scagh_map.md",
    "SCAGH Table 4": "mirflickr/scagh_map.md",
    "SCAGH Table 5": "nuswide/scagh_map.md",
    "SCAGH Table 6": "wiki/training_time.md",
    "SCAGH Table 7": "wiki/query_time.md",
    "SCAGH Table 8": "wiki/ablations.md",
    "SCAGH Table 9": "mirflickr-rebuilt-cnn/scagh_table9.md",
    "VHC Figure 1": "wiki/vhc_precision_recall.png",
    "VHC Figure 2": "wiki/vhc_length_curves.png",
    "VHC Figure 3": "wiki/vhc_length_bars.png",
    "VHC Table 1": "wiki/vhc_map.md",
    "VHC Table 2": "wiki/vhc_map.md",
}


def write_outputs(directory, files_by_notebook):
    directory.mkdir()
    manifest = {name: {"data_hash": "0", "files": files} for name, files in files_by_notebook.items()}
    (directory / "manifest.json").write_text(json.dumps(manifest))
    for files in files_by_notebook.values():
        for name in files:
            (directory / name).touch()


def read_index_rows(output):
    """Return each paper item's links, and the data sets that it still needs."""
    lines = write_index(output).read_text("utf-8").splitlines()
    rows = [line.split("|")[1:-1] for line in lines if line.startswith(("| SCAGH", "| VHC"))]
    assert len(rows) == 28
    return {row[0].strip(): (re.findall(r"\]\((.*?)\)", row[3]), row[4].strip()) for row in rows}


def test_the_index_links_all_28_figures_and_tables_of_the_papers(tmp_path):
    files_by_notebook = {
        "01_scagh_derivation": ["scagh_figure1.png"],
        "04_results": ["scagh_settings.md", "scagh_map.md", "precision_recall.png", "precision_at_n.png"],
        "05_sensitivity": ["sensitivity.png"],
        "06_convergence": ["convergence.png"],
        "07_anchor_count": ["anchor_count.png"],
        "08_ablations": ["ablations.md"],
        "09_timing": ["training_time.md", "query_time.md"],
        "10_retrieval_examples": ["examples_by_text.png", "examples_by_image.png"],
        "11_deep_comparison": ["scagh_table9.md"],
        "12_variable_length": [
            "vhc_map.md",
            *("vhc_precision_recall.png", "vhc_length_curves.png", "vhc_length_bars.png"),
        ],
    }
    for dataset in {link.partition("/")[0] for link in EXPECTED_LINKS.values()}:
        write_outputs(tmp_path / dataset, files_by_notebook)
    rows = read_index_rows(tmp_path)
    assert rows.keys() == EXPECTED_LINKS.keys()
    for item, link in EXPECTED_LINKS.items():
        assert link in rows[item][0], item


def test_only_a_named_set_of_the_same_family_substitutes_for_a_papers_set(tmp_path):
    for dataset in ("mirflickr-rebuilt", "labelme-2024"):
        write_outputs(tmp_path / dataset, {"04_results": ["scagh_map.md"]})
    rows = read_index_rows(tmp_path)
    assert rows["SCAGH Table 4"] == (["mirflickr-rebuilt/scagh_map.md"], "")
    assert rows["SCAGH Table 3"] == ([], "`labelme`")


def test_the_index_and_the_verdicts_leave_the_users_files_alone(tmp_path):
    write_outputs(tmp_path / "emoji", {"14_audit": ["audit.csv"]})
    (tmp_path / "emoji/audit.csv").write_text("id,claim,verdict\nS01,A claim,holds\n")
    (tmp_path / "app").mkdir()
    paths = [tmp_path / name for name in ("README.md", "index.md", "verdicts.md", "app/manifest.json")]
    for path in paths:
        path.write_text('{"mine": 1}')
    assert write_index(tmp_path) == write_index(tmp_path) == tmp_path / "index-2.md"
    assert {path.read_text() for path in paths} == {'{"mine": 1}'}
    assert "(verdicts-2.md)" in (tmp_path / "index-2.md").read_text("utf-8")
    assert "holds" in (tmp_path / "verdicts-2.md").read_text("utf-8")
