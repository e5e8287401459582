"""`evaluate`'s protocols and provenance, and `score`."""

import io
import json

import numpy as np
import pandas as pd
import pytest

import xmhash as xm
from xmhash.cli.parser import main


@pytest.fixture
def read_results(capsys):
    def read_results(*argv):
        assert main([*map(str, argv), "--csv"]) == 0, capsys.readouterr().err
        return pd.read_csv(io.StringIO(capsys.readouterr().out))

    return read_results


@pytest.fixture
def data(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    classes = np.arange(200) % 8
    views = {
        name: rng.normal(size=(8, 10))[classes] + rng.normal(size=(200, 10)) for name in ("image", "text")
    }
    monkeypatch.chdir(tmp_path)
    xm.Dataset.from_arrays(views, classes, np.arange(200) < 40).save("set.npz")
    xm.Dataset.from_arrays(views, None, np.arange(200) < 40).save("pairs.npz")
    return xm.load("set.npz")


def evaluate_method(method, data, **options):
    model = xm.make(method, n_bits=8, random_state=0).fit(data.train.views, data.train.labels)
    return xm.evaluate(model, data, "encoded", **options)


@pytest.mark.parametrize(("protocol", "rows"), [("standard", "training rows"), ("held-out", "held-out rows")])
def test_rows_carry_their_provenance(read_results, data, protocol, rows):
    options = f"--method scm --bits 8 --database encoded --radius 2 --protocol {protocol}"
    result = read_results("evaluate", "set.npz", *options.split())
    data = data.hold_out_database() if protocol == "held-out" else data
    columns = ["map", "radius_precision"]
    np.testing.assert_allclose(result[columns], evaluate_method("scm", data, radius=2)[columns])
    row = result.iloc[0]
    assert (row["data_hash"], row["database_rows"], row["seeds"]) == (data.fingerprint, rows, 0)
    assert json.loads(row["parameters"])["n_bits"] == 8 and row["split"].startswith(
        f"{len(data.train)} train"
    )


def test_unseen_classes_gives_each_fold_and_the_mean(read_results, data):
    result = read_results(
        "evaluate", "set.npz", "--method", "scm", "--bits", 8, "--protocol", "unseen-classes"
    )
    expected = [evaluate_method("scm", data.hold_out_classes(fold))["map"] for fold in range(4)]
    np.testing.assert_allclose(result["map"], np.ravel([*expected, np.mean(expected, axis=0)]))
    assert result["fold"].tolist()[::2] == ["0", "1", "2", "3", "mean"]


@pytest.mark.usefixtures("data")
def test_evaluate_without_labels_names_pair_recall(read_results):
    result = read_results("evaluate", "pairs.npz", "--bits", 8, "--at", 5)
    np.testing.assert_allclose(result["recall"], evaluate_method("itq", xm.load("pairs.npz"), at=5)["recall"])
    assert set(result["metric"]) == {"pair recall@5"} and "map" not in result


def test_score_takes_named_variables_and_a_data_set(read_results, data):
    queries, database = np.sign(data.query.views["image"]), np.sign(data.database.views["image"])
    np.savez("codes.npz", A=queries, B=database)
    result = read_results(
        "score", "codes.npz", "--variables", "q_img=A", "r_txt=B", "--data", "set.npz", "--at", 9
    )
    expected = xm.mean_average_precision(queries, database, data.query.labels, data.database.labels, at=9)
    assert result["map"].tolist() == pytest.approx([expected])
