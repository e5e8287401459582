"""The batch run, through the command that users type. Slow: every notebook runs in a fresh kernel."""

import json
import os
import re
import subprocess
import sys
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

from xmhash.pipeline.catalog import PAPER_ITEMS
from xmhash.study.audit import VERDICTS


def run_command(directory, *arguments, succeeds=True):
    """Run a command with no data, no network, and a "python3" kernel of the user's that cannot start."""
    kernel = directory.parent / "jupyter" / "kernels" / "python3" / "kernel.json"
    kernel.parent.mkdir(parents=True, exist_ok=True)
    kernel.write_text(json.dumps({"argv": ["false"], "display_name": "Broken", "language": "python"}))
    directory.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("XMHASH")}
    env |= {
        "XMHASH_OFFLINE": "1",
        "JUPYTER_PATH": str(kernel.parents[2]),
        "XDG_CACHE_HOME": str(kernel.parent),
    }
    command = [sys.executable, "-m", "xmhash", *arguments]
    process = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
    assert (process.returncode == 0) == succeeds, process.stderr
    return process


@pytest.fixture(scope="module")
def quick_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("run") / "a directory"
    return directory, run_command(directory, "reproduce", "--quick")


def test_a_quick_run_writes_only_under_build_and_prints_a_summary(quick_run):
    directory, process = quick_run
    assert [path.name for path in directory.iterdir()] == ["build"]
    assert re.search(r"emoji: 17 notebooks, \d+ figures, \d+ tables", process.stdout)
    assert "digits: 4 notebooks" in process.stdout and "Skipped" in process.stdout


def test_the_notebooks_write_the_files_that_the_index_expects(quick_run):
    output = quick_run[0] / "build/figures"
    missing = [item.name for item in PAPER_ITEMS if not (output / "emoji" / item.file).is_file()]
    assert missing == ["SCAGH Table 9"]  # notebook 11 does not run on emoji
    links = re.findall(r"\]\((.*?)\)", (output / "README.md").read_text("utf-8"))
    assert links and all((output / unquote(link)).is_file() for link in links)


def test_every_figure_and_table_is_written_in_each_format_with_its_numbers(quick_run):
    directory = quick_run[0] / "build/figures/emoji"
    for suffix, others in [("png", [".pdf"]), ("md", [".csv", ".tex"])]:
        assert all(
            path.with_suffix(s).stat().st_size for path in directory.glob(f"*.{suffix}") for s in others
        )
    for path in directory.glob("*.tex"):  # pdfLaTeX knows few characters beyond ASCII
        assert set(re.findall(r"[^\0-~]", path.read_text("utf-8"))) <= set("–“”"), path
    results = pd.read_csv(directory / "results.csv").query("notebook == '04_results' and method == 'scagh'")
    table = pd.read_csv(directory / "equal_terms_learned.csv").query("label == 'SCAGH'")
    assert sorted(table["mean"]) == sorted(results[results.database == "learned"]["map"].unique())
    assert table["mean"].between(0.65, 0.95).all()
    manifest = json.loads((directory / "manifest.json").read_text())["04_results"]
    assert (
        manifest["seeds"] == [0]
        and manifest["parameters"]["code_lengths"] == [16, 32]
        and manifest["data_hash"]
    )


def test_encoded_scores_come_from_held_out_rows(quick_run):
    directory = quick_run[0] / "build/figures/emoji"
    scores = pd.read_csv(directory / "learned_and_held_out.csv").set_index(["method", "direction"])
    rankhash = scores.loc["RankHash", "text→image"]
    assert rankhash["16 bits, held out"] < rankhash["16 bits, learned"] - 0.1
    assert "757 held-out rows" in (directory / "equal_terms_encoded.md").read_text("utf-8")
    unseen = pd.read_csv(directory / "unseen_classes.csv")
    assert {"Classifier", "ITQ", "Uncoded features", "Chance"} <= set(unseen.method)
    assert unseen.filter(like="fold").shape[1] == 4


def test_the_audit_reaches_each_kind_of_verdict(quick_run):
    audit = pd.read_csv(quick_run[0] / "build/figures/emoji/audit.csv").set_index("id").verdict
    assert audit[["S11", "S14", "S01"]].tolist() == [VERDICTS[True], VERDICTS[False], VERDICTS[None]]


def test_the_report_is_linked_and_needs_no_network(quick_run):
    report = quick_run[0] / "build/report"
    assert len(list(report.glob("*/*.html"))) == 22  # emoji 17, digits 4, emoji-clip 1
    for page in report.rglob("*.html"):
        text = page.read_text("utf-8")
        assert "<script" not in text and not re.search(r'src="(?!data:)', text)
        for link in re.findall(r'href="(?!https?:|#)([^"#]*)', text):
            assert (page.parent / unquote(link)).is_file(), (page, link)
    assert (report / "emoji/01_scagh_derivation.html").read_text("utf-8").count("<math") > 27


def test_recomputing_from_an_empty_cache_gives_the_same_scores(quick_run, tmp_path):
    arguments = "--quick", "--dataset", "emoji", "--notebook", "ablations", "--jobs", "1"
    run_command(tmp_path / "here", "reproduce", *arguments)  # another project root has another cache
    first, second = (root / "build/figures/emoji" for root in (quick_run[0], tmp_path / "here"))
    for name in ("ablations.csv", "ablation_effects.csv"):
        assert (first / name).read_bytes() == (second / name).read_bytes()
    expected, actual = (
        pd.read_csv(directory / "results.csv", dtype=str).query("notebook == '08_ablations'")
        for directory in (first, second)
    )
    columns = ["label", "bits", "seed", "direction", "map", "stable_map", "distinct_codes"]
    assert len(actual) and actual[columns].to_csv(index=False) == expected[columns].to_csv(index=False)
    assert any((tmp_path / "here/build/cache").glob("*.npz"))  # so the fits ran again


def test_a_run_with_parameters_leaves_the_full_runs_figures_and_report(tmp_path):
    root = tmp_path / "project {0}"
    root.mkdir()
    arguments = "reproduce", "--root", str(root), "--dataset", "emoji", "--notebook", "10"
    run_command(tmp_path / "here", *arguments)
    patterns = "figures/emoji/*", "build/executed/emoji/*", "build/report/emoji/*"
    before = {path: path.read_bytes() for pattern in patterns for path in root.glob(pattern)}
    assert {path.suffix for path in before} == {".png", ".pdf", ".json", ".ipynb", ".html"}

    process = run_command(tmp_path / "here", *arguments, "-p", "n_queries=1")
    assert {path: path.read_bytes() for path in before} == before
    assert (root / "build/figures/emoji/examples_by_text.png").is_file()
    assert f"Report: {root / 'build/runs'}" in process.stdout
    assert not any((tmp_path / "here").iterdir())


@pytest.mark.parametrize(
    ("arguments", "message"), [(["--dataset", "wikki"], "unknown data set"), (["--jobs", "0"], "--jobs")]
)
def test_an_invalid_argument_is_rejected_before_anything_is_written(tmp_path, arguments, message):
    process = run_command(tmp_path / "here", "reproduce", *arguments, succeeds=False)
    assert message in process.stderr and "Traceback" not in process.stderr
    assert not any((tmp_path / "here").iterdir())


def test_a_failed_cell_fails_the_command_and_is_named(tmp_path):
    arguments = "--quick", "--dataset", "emoji", "--notebook", "7", "-p", "code_lengths=0"
    process = run_command(tmp_path / "here", "reproduce", *arguments, succeeds=False)
    assert re.search(r"07_anchor_count on emoji, cell In \[\d+\].*n_bits must be", process.stderr)


def test_nuswide_runs_from_a_file_in_its_layout(tmp_path, toy):
    views, labels = toy(700, 10, multi_label=True, widths=(("image", 500), ("text", 1000)), noise=2)
    arrays = {"X{}": np.abs(views["image"]).round(), "Y{}": (views["text"] > 4).astype(np.uint8)}
    parts = {"Database": slice(600), "Test": slice(600, None)}
    variables = {name.format(part): X[rows] for name, X in arrays.items() for part, rows in parts.items()}
    (tmp_path / "here/data").mkdir(parents=True)
    savemat(
        tmp_path / "here/data/nus-wide-clear.mat",
        variables | {"databaseL": labels[:600], "testL": labels[600:]},
    )
    run_command(tmp_path / "here", "reproduce", "--quick", "--dataset", "nuswide")
    output = tmp_path / "here/build/figures"
    table = pd.read_csv(output / "nuswide/scagh_map.csv")
    assert table.label.nunique() == 11 and table[["mean", "printed"]].notna().all(axis=None)
    assert "`nuswide`" not in (output / "README.md").read_text("utf-8")


def test_the_whole_companion_runs_on_the_users_data_and_keeps_its_text_as_text(tmp_path, toy):
    views, labels = toy(260, 5, widths=(("sound", 20), ("$notes_<i>", 12)), noise=1.5)
    names = np.array(["<script>x</script>", "$\\oops$", "a_b & c", "=1+1", "γάτα"])
    (directory := tmp_path / "my data").mkdir()
    for name, X in views.items():
        np.save(directory / f"{name}.npy", X)
    pd.DataFrame({"label": names[labels.argmax(axis=1)]}).to_csv(directory / "labels.csv", index=False)
    process = run_command(
        tmp_path / "here", "reproduce", "--quick", "--dataset", "../my data", "--output", "out"
    )
    assert "my-data: 18 notebooks" in process.stdout
    for page in (tmp_path / "here/build/report").rglob("*.html"):
        assert "<script" not in page.read_text("utf-8") and "notes_<i>" not in page.read_text("utf-8")
    for table in (tmp_path / "here/out").rglob("*.csv"):
        assert not re.search(r'(^|,)"?=', table.read_text("utf-8"), re.MULTILINE)


def test_the_benchmark_runs_and_its_answers_agree(tmp_path):
    run_command(tmp_path / "here", "bench", "--quick")
    peers = pd.read_csv(tmp_path / "here/build/figures/benchmark/peers.csv")
    assert set(peers.peer) == {"faiss", "NumPy loop", "plain NumPy", "dense S"}
    assert peers["answers differ by"].max() < 0.003
