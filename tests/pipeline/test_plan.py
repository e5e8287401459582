"""Planning a batch run, and choosing its directories. No notebook is executed here."""

import ast
from pathlib import Path

import nbformat
import pytest

import xmhash as xm
from xmhash._core import config
from xmhash.pipeline.catalog import NOTEBOOKS
from xmhash.pipeline.directories import claim_build_directory, remove_orphaned_pages, select_output_directory
from xmhash.pipeline.execution import build_batch_environment, split_stages
from xmhash.pipeline.plan import build_plan, check_parameters
from xmhash.reporting.parameters import get_notebook_directory, read_default_parameters


@pytest.fixture(autouse=True)
def project_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for variable in ("XMHASH_ROOT", "XMHASH_DATA"):
        monkeypatch.delenv(variable, raising=False)


@pytest.mark.parametrize(
    ("datasets", "notebooks", "overrides", "message"),
    [
        ([], [], {"n_seed": 2}, "unknown parameter 'n_seed'"),
        ([], [], {"n_seeds": "many"}, "n_seeds takes an integer"),
        ([], [], {"dataset": "wiki"}, "--dataset"),
        ([], ["99"], {}, "is not a notebook"),
        ([], ["derivation"], {}, "could be any of"),
        (["wikki"], [], {}, "unknown data set"),
        (["nuswide"], [], {}, "data/nuswide.mat"),
        (["no/such.mat"], [], {}, "no file or directory"),
    ],
)
def test_invalid_arguments_are_rejected(datasets, notebooks, overrides, message):
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        build_plan(datasets, notebooks, overrides, Path("out"), quick=False)


def test_a_users_results_file_is_rejected_before_any_notebook_runs():
    Path("out/emoji").mkdir(parents=True)
    Path("out/emoji/results.csv").write_text("mine")
    with pytest.raises(ValueError, match="was not written by xmhash"):
        build_plan(["emoji"], [], {}, Path("out"), quick=False)


def test_parameters_take_the_type_of_their_defaults():
    values = check_parameters(["04_results"], {"n_seeds": 1e1, "code_lengths": 8}, quick=True)["04_results"]
    assert values == {"n_seeds": 10, "code_lengths": [8], "held_out_lengths": [16]}
    assert type(values["n_seeds"]) is int


def test_data_sets_with_one_name_get_separate_directories(tmp_path, toy):
    for year in (2023, 2024):
        views, labels = toy(40, seed=year)
        data = xm.Dataset.from_arrays(views, labels, is_query=[True] * 8 + [False] * 32)
        data.save(f"{year}/data.npz")
    runs, _ = build_plan(["2023/data.npz", "2024/data.npz", "./2023/data.npz"], ["4"], {}, Path("out"), False)
    assert [(run.dataset, run.parameters["dataset"]) for run in runs] == [
        ("data", str(tmp_path / "2023/data.npz")),
        ("data-2", str(tmp_path / "2024/data.npz")),
    ]


def test_notebooks_that_measure_time_run_alone():
    runs, _ = build_plan([], [], {}, Path("out"), quick=True)
    _, exclusive, dependent = ([run[:2] for run in stage] for stage in split_stages(runs))
    assert exclusive == [("09_timing", "emoji"), ("13_rankhash", "digits"), ("14_audit", "digits")]
    assert dependent == [("13_rankhash", "emoji"), ("14_audit", "emoji")]


@pytest.mark.parametrize(
    ("requested", "datasets", "has_overrides", "expected"),
    [
        (None, [], False, "figures"),
        (None, ["wiki"], False, "figures"),
        (None, ["wiki"], True, "build/figures"),
        (None, ["mine.npz"], False, "build/figures"),
        (None, ["wiki", "./wiki"], False, "build/figures"),
        (Path("figures"), ["mine.npz"], True, "figures"),
    ],
)
def test_only_default_runs_on_named_sets_write_to_figures(
    tmp_path, requested, datasets, has_overrides, expected
):
    assert select_output_directory(tmp_path, requested, datasets, has_overrides) == tmp_path / expected


def test_each_output_directory_keeps_its_own_report(tmp_path):
    build, trial, full = tmp_path / "build", tmp_path / "build/figures", tmp_path / "figures"
    assert claim_build_directory(tmp_path, trial) == claim_build_directory(tmp_path, trial) == build
    (build / "executed/trial.ipynb").touch()
    assert claim_build_directory(tmp_path, full) == build and not (build / "executed/trial.ipynb").exists()
    assert (claim_build_directory(tmp_path, trial) / "executed/trial.ipynb").exists()
    outputs = full, trial, tmp_path / "2023/out", tmp_path / "2024/out"
    assert len({claim_build_directory(tmp_path, output) for output in outputs}) == 4


def test_executed_notebooks_without_an_owner_belong_to_the_full_run(tmp_path):
    (tmp_path / "build/executed").mkdir(parents=True)
    assert claim_build_directory(tmp_path, tmp_path / "build/figures").parent == tmp_path / "build/runs"
    assert claim_build_directory(tmp_path, tmp_path / "figures") == tmp_path / "build"


def test_a_reused_name_does_not_inherit_another_data_sets_pages(tmp_path):
    for name in ("emoji", "data", "other"):
        Path("build/executed", name).mkdir(parents=True)
    Path("out/other").mkdir(parents=True)
    Path("out/other/manifest.json").write_text('{"04_results": {"data_hash": "0", "files": []}}')
    remove_orphaned_pages(tmp_path / "build", tmp_path / "out", ["emoji", "data", "other"])
    assert {path.name for path in Path("build/executed").iterdir()} == {"emoji", "other"}


def test_options_reach_the_kernels_environment_and_not_this_process(tmp_path, monkeypatch):
    monkeypatch.setenv("XMHASH_DATA", "shared")
    with config.use_project_root(Path("project")):
        environment = build_batch_environment(3)
    assert environment["XMHASH_ROOT"] == str(tmp_path / "project") and environment["XMHASH_JOBS"] == "3"
    assert environment["XMHASH_DATA"] == str(tmp_path / "shared")
    assert config.get_project_root() == tmp_path and not config.is_batch_run()


def test_the_catalog_lists_every_notebook():
    assert sorted(path.stem for path in get_notebook_directory().glob("[0-9]*.ipynb")) == list(NOTEBOOKS)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_has_parameters_a_context_and_no_outputs(name):
    path = get_notebook_directory() / f"{name}.ipynb"
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    required = {"output"} if name == "16_benchmark" else {"dataset", "code_lengths", "n_seeds", "output"}
    assert required <= read_default_parameters(path).keys()
    statements = [ast.unparse(node) for cell in cells for node in ast.parse(cell.source).body]
    assert any(line.startswith(f"context = NotebookContext('{name}', globals()") for line in statements)
    assert statements[-1] == "context.close()"


def test_a_data_set_without_labels_runs_only_the_notebooks_that_need_none(toy):
    xm.Dataset.from_arrays(toy(40)[0], None, is_query=[i < 8 for i in range(40)]).save("pairs.npz")
    runs, skipped = build_plan(["pairs.npz"], [], {}, Path("out"), quick=True)
    assert {run.notebook for run in runs} == NOTEBOOKS.keys() & {"00_start", "17_item_search"}
    assert "no labels" in skipped["pairs"]
    with pytest.raises(ValueError, match="notebook 04_results requires labels"):
        build_plan(["pairs.npz"], ["4"], {}, Path("out"), quick=True)
