"""The notebook context, driven as a notebook drives it but without a kernel."""

import json
import signal
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest

from xmhash.reporting import NotebookContext, plots

TABLE = pd.DataFrame({"value": [1]})


@pytest.fixture(autouse=True)
def project_root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in ("XMHASH_ROOT", "XMHASH_CACHE", "XMHASH_OUTPUT_NAME"):
        monkeypatch.delenv(variable, raising=False)


def create_context(notebook="04_results", **parameters):
    return NotebookContext(notebook, {"dataset": "emoji", "output": "out", "n_seeds": 1, **parameters})


def stage_outputs(context, name="scores", score=0.5):
    context.save_table(pd.DataFrame({"map": [score]}), name, "Scores.")
    context.record_results(pd.DataFrame({"label": ["SCAGH"], "map": [score]}))
    return context


def read_files(directory):
    return {path: path.read_bytes() for path in Path(directory).rglob("*") if path.is_file()}


def read_manifest(directory="out/emoji"):
    return json.loads(Path(directory, "manifest.json").read_text("utf-8"))


def write_dataset(path, seed):
    rng = np.random.default_rng(seed)
    Path(path).mkdir(parents=True, exist_ok=True)
    for view in ("image", "text"):
        np.save(Path(path, f"{view}.npy"), rng.normal(size=(40, 5)))
    np.save(Path(path, "labels.npy"), np.arange(40) % 2)
    return path


@pytest.mark.parametrize(
    ("value", "expected"),
    [("[16, 32]", [16, 32]), ("16,32", [16, 32]), (32, [32]), (np.array([8]), [8]), (range(8, 10), [8, 9])],
)
def test_parameters_are_converted_in_the_namespace(value, expected):
    namespace = {"dataset": "emoji", "code_lengths": value, "methods": "[scagh, vhc]"}
    NotebookContext("04_results", namespace)
    assert namespace["code_lengths"] == expected and namespace["methods"] == ["scagh", "vhc"]


def test_the_manifest_records_every_parameter_and_no_other_variable():
    parameters = {"pair_lengths": [16], "sweep_seeds": 1, "deep_seeds": 1, "tolerance": 0.5}
    namespace = {"dataset": "emoji", "output": "out", "n_seeds": 5, "unrelated": 1, **parameters}
    NotebookContext("14_audit", namespace, max_seeds=2, threads=4).close()
    entry = read_manifest()["14_audit"]
    assert entry["parameters"] == {**parameters, "threads": 4} and entry["seeds"] == [0, 1]


@pytest.mark.parametrize(
    ("parameters", "message"),
    [({"dataset": "emojy"}, "unknown data set 'emojy'"), ({"code_lengths": "many"}, "code_lengths takes")],
)
def test_an_invalid_parameter_is_shown_without_a_traceback(parameters, message):
    with pytest.raises(ValueError, match=message) as caught:
        create_context(**parameters)
    assert caught.value._render_traceback_() == [f"ValueError: {caught.value}"]


def test_paths_start_at_the_project_root_in_a_jupyter_kernel(tmp_path, monkeypatch):
    write_dataset("mine", 0)
    Path("notebooks").mkdir()
    Path("notebooks/other.ipynb").touch()
    monkeypatch.chdir("notebooks")
    create_context(dataset="mine").close()
    assert (tmp_path / "out/mine/manifest.json").is_file() and Path.cwd() == tmp_path / "notebooks"


def test_nothing_changes_before_close():
    stage_outputs(create_context()).close()
    before = read_files("out")
    context = stage_outputs(create_context(), score=0.9)
    context.save_figure(plots.create_panels(1, 1)[0], "figure", "Empty axes.")
    assert read_files("out") == before
    context.close()
    assert Path("out/emoji/figure.png").read_bytes().startswith(b"\x89PNG")
    assert Path("out/emoji/figure.pdf").read_bytes().startswith(b"%PDF")


def test_a_failed_write_changes_nothing(monkeypatch):
    stage_outputs(create_context()).close()
    before, write_bytes = read_files("out"), Path.write_bytes

    def fail_on_manifest(path, content):
        if path.suffix == ".json":
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", fail_on_manifest)
    with pytest.raises(OSError, match="No space"):
        stage_outputs(create_context(), score=0.9).close()
    assert read_files("out") == before


def test_ctrl_c_during_the_renames_waits_for_all_of_them(monkeypatch):
    stage_outputs(create_context()).close()
    replace = Path.replace

    def interrupt_and_replace(path, target):
        signal.raise_signal(signal.SIGINT)
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", interrupt_and_replace)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    try:
        with pytest.raises(KeyboardInterrupt):
            stage_outputs(create_context(), score=0.9).close()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert [pd.read_csv(f"out/emoji/{name}.csv")["map"].item() for name in ("scores", "results")] == [0.9] * 2


def test_a_run_replaces_only_its_own_notebooks_output():
    stage_outputs(create_context("08_ablations"), "ablations", 0.1).close()
    stage_outputs(create_context(), "obsolete", 0.2).close()
    stage_outputs(create_context(), "scores", 0.3).close()
    assert {path.stem for path in read_files("out")} == {"ablations", "scores", "results", "manifest"}
    assert pd.read_csv("out/emoji/results.csv")["map"].tolist() == [0.3, 0.1]
    create_context().close()
    assert pd.read_csv("out/emoji/results.csv").notebook.tolist() == ["08_ablations"]


def test_cells_can_run_again_after_close():
    context = stage_outputs(create_context())
    context.close()
    stage_outputs(context).save_table(TABLE, "extra", "Another table.")
    context.close()
    assert len(pd.read_csv("out/emoji/results.csv")) == 1
    assert {"scores.md", "extra.md"} <= set(read_manifest()["04_results"]["files"])


@pytest.mark.parametrize("name", ["scores.md", "results.csv", "manifest.json"])
def test_a_users_file_is_not_replaced(name):
    path = Path("out/emoji", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"mine": 1}')
    with pytest.raises(ValueError, match=f"{name} was not written by xmhash"):
        stage_outputs(create_context()).close()
    assert read_files("out") == {path: b'{"mine": 1}'}


def test_data_sets_with_one_name_keep_separate_directories():
    first, second = write_dataset("2023/data", 0), write_dataset("2024/data", 1)
    for source, expected in [(first, "data"), (second, "data-2"), (first, "data"), (second, "data-2")]:
        context = create_context(dataset=source)
        context.close()
        assert context.output_directory.name == expected


def test_concurrent_runs_do_not_merge_two_data_sets():
    first, second = (create_context(dataset=write_dataset(f"{year}/data", year)) for year in (2023, 2024))
    first.close()
    with pytest.raises(ValueError, match="another data set"):
        second.close()


def test_an_edited_data_set_keeps_its_directory_only_if_no_stale_output_remains():
    create_context(dataset=write_dataset("data", 0)).close()
    write_dataset("data", 1)
    assert create_context(dataset="data").output_directory.name == "data"
    assert create_context("08_ablations", dataset="data").output_directory.name == "data-2"


def test_results_are_not_written_into_the_data_sets_own_directory():
    assert create_context(dataset=write_dataset("mine", 0), output=".").output_directory.name == "mine-2"


def test_a_notebook_with_several_data_sets_writes_to_its_output_directory():
    cell = nbformat.v4.new_code_cell('datasets = ["emoji"]\noutput = "x"', metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "mine.ipynb")
    context = NotebookContext("mine", {"datasets": "[emoji, digits]", "output": "out"})
    context.save_table(TABLE, "both", "All.")
    context.save_table(TABLE, "one", "One.", data=context.datasets[1])
    context.close()
    assert "Data: emoji, digits; seed 0." in Path("out/both.md").read_text("utf-8")
    assert "Data: digits; seed 0." in Path("out/one.md").read_text("utf-8")
