import nbformat
import pandas as pd
import pytest

import xmhash as xm
from xmhash.cli import main

METHOD_SOURCE = """
import xmhash as xm
from helper import ITERATION_COUNT

class Mine(xm.SCAGH):
    def learn(self, views, labels, rng):
        self.max_iter = ITERATION_COUNT
        return super().learn(views, labels, rng)
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable in "XMHASH_ROOT", "XMHASH_CACHE", "XMHASH_SCHEDULER":
        monkeypatch.delenv(variable, raising=False)


def test_a_method_file_becomes_a_report(toy, tmp_path, capsys):
    data = xm.Dataset.from_arrays(*toy(noise=3), is_query=[i % 5 == 0 for i in range(240)])
    data.save("toy.npz")
    (tmp_path / "mine.py").write_text(METHOD_SOURCE)
    (tmp_path / "helper.py").write_text("ITERATION_COUNT = 2")
    options = "--method mine.py:Mine cca --bits 8 --seeds 2 --at 10 --sweep theta=0.1,1 --jobs 1 -o out"
    assert main(["compare", "toy.npz", *options.split()]) == 0, capsys.readouterr().err

    results = pd.read_csv("out/results.csv")
    assert results[["data_hash", "split", "parameters", "seeds", "map_at_10"]].notna().all(axis=None)
    assert set(results.database + ", " + results.database_rows) == {
        "learned, training rows",
        "encoded, held-out rows",
    }
    rows = results.query("label == 'Mine' and experiment == 'comparison' and seed == 1")
    for database, split in ("learned", data), ("encoded", data.hold_out_database(0.5, seed=0)):
        model = xm.SCAGH(n_bits=8, max_iter=2, random_state=1).fit(split.train.views, split.train.labels)
        expected = xm.evaluate(model, split, database)["map"].tolist()
        assert rows["map"][rows.database == database].tolist() == pytest.approx(expected, abs=1e-5)

    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert page.count("data:image/png") == 6 and "NotebookContext" not in page
    assert page.index("Findings") < page.index("<table")
    nbformat.validate(nbformat.read("out/compare.ipynb", 4))


@pytest.mark.parametrize("name", ["index.html", "results.csv", "compare.ipynb"])
def test_a_file_of_the_user_is_not_replaced(tmp_path, capsys, name):
    (tmp_path / name).write_text("mine")
    assert main(["compare", "emoji", "-o", "."]) == 1
    assert f"{name} was not written by xmhash" in capsys.readouterr().err
    assert (tmp_path / name).read_text() == "mine"
