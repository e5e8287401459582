"""The commands, against the library calls that they wrap."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import xmhash as xm
from xmhash.cli.output import print_rows
from xmhash.cli.parser import main
from xmhash.data import extract, read_features

CLASS_NAMES = ["<b>&$x_1$", "=1+1", "кот\x1b[2J", "猫"]


@pytest.fixture(scope="module")
def user_directory(tmp_path_factory, toy):
    """A directory with a user's data set, a model of it, and five rows of image features."""
    root, (views, labels) = tmp_path_factory.mktemp("user data"), toy()
    data = xm.Dataset.from_arrays(views, labels, np.arange(240) < 40, class_names=CLASS_NAMES)
    data.save(root / "set.npz")
    np.savetxt(root / "rows.csv", views["image"][:5], delimiter=",")
    assert main(["fit", str(root / "set.npz"), "--bits", "16", "-o", str(root / "model.npz")]) == 0
    return root


@pytest.fixture
def data_and_model(user_directory, monkeypatch):
    monkeypatch.chdir(user_directory)
    return xm.load("set.npz"), xm.load_model("model.npz")


def test_help_does_not_import_numpy():
    result = subprocess.run([sys.executable, "-Ximporttime", "-m", "xmhash", "--help"], capture_output=True)
    assert result.returncode == 0 and b"reproduce" in result.stdout and b"numpy" not in result.stderr


def test_data_lists_what_is_missing(run_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XMHASH_DATA", str(tmp_path))
    rows = {row["name"]: row for row in run_command("data", "--csv")}
    assert rows["emoji"]["state"] == "present" and "xmhash data build nuswide" in rows["nuswide"]["detail"]


def test_evaluate_equals_the_library(run_command, data_and_model):
    data, _ = data_and_model
    options = "--bits 8 --seeds 2 --database encoded --at 50 -p gamma=1e2 n_landmarks=2e1 --csv"
    rows = run_command("evaluate", "set.npz", *options.split())
    models = [xm.SCAGH(8, gamma=100.0, n_landmarks=20, random_state=seed) for seed in (0, 1)]
    scores = [
        xm.evaluate(m.fit(data.train.views, data.train.labels), data, "encoded", at=50)["map"] for m in models
    ]
    assert [float(row["map"]) for row in rows] == pytest.approx(np.mean(scores, axis=0))
    assert {(row["seeds"], row["database"], row["metric"]) for row in rows} == {("0-1", "encoded", "mAP@50")}


def test_evaluate_a_saved_model(run_command, data_and_model):
    data, model = data_and_model
    rows = run_command("evaluate", "set.npz", "--model", "model.npz", "--csv")
    assert [float(row["map"]) for row in rows] == xm.evaluate(model, data)["map"].tolist()


def test_variables_can_be_named_and_converted(run_command, toy, tmp_path):
    views, labels = toy()
    np.savez(tmp_path / "custom.npz", A=views["image"], B=views["text"], C=labels, Q=np.arange(240) < 9)
    run_command("data", "show", tmp_path / "custom.npz", error="holds A, B, C, Q")
    names = ["--views", "x=A", "y=B", "--labels", "C", "--is-query", "Q"]
    run_command("data", "build", "file", tmp_path / "custom.npz", *names, "-o", tmp_path / "converted.npz")
    assert "9 query; x: 20, y: 12" in run_command("data", "show", tmp_path / "converted.npz")


def test_encode_in_faiss_layout(run_command, data_and_model, tmp_path):
    faiss = pytest.importorskip("faiss")
    data, model = data_and_model
    encode = "encode", "model.npz"
    codes = np.loadtxt(io.StringIO(run_command(*encode, "--features", "rows.csv")), delimiter=",")
    assert (codes == model.encode(data.query.views["image"][:5], "image")).all()
    run_command(*encode, "--features", "rows.csv", "--packed", "-o", tmp_path / "queries.npy")
    run_command(*encode, "--learned", "--view", "text", "--packed", "-o", tmp_path / "database.npy")
    expected = np.empty((5, 2), np.uint8)
    faiss.real_to_binary(80, faiss.swig_ptr(floats := np.float32(codes)), faiss.swig_ptr(expected))
    assert (np.load(tmp_path / "queries.npy") == expected).all()
    index = faiss.IndexBinaryFlat(16)
    index.add(np.load(tmp_path / "database.npy"))
    distances = np.sort((floats[:, None] != model.codes_["text"]).sum(axis=2))
    assert (index.search(expected, 200)[0] == distances).all()


@pytest.mark.parametrize("file", ["codes.npy", "codes.csv"])
@pytest.mark.parametrize("packed", [[], ["--packed"]])
def test_search_new_items_with_vhcs_unequal_lengths(run_command, data_and_model, tmp_path, file, packed):
    data, path, file = data_and_model[0], tmp_path / "vhc.npz", tmp_path / file
    run_command("fit", "set.npz", "--method", "vhc", "--bits", "image=8,text=20", "-o", path)
    np.save(tmp_path / "texts.npy", texts := data.query.views["text"])
    run_command("encode", path, "--features", tmp_path / "texts.npy", "--as", "database", *packed, "-o", file)
    rows = run_command(
        "search", path, "--features", "rows.csv", "--codes", file, "--no-rescore", "-k", 3, "--csv"
    )
    model = xm.load_model(path)
    queries = model.encode(data.query.views["image"][:5], "image")
    distances = (queries[:, None] != model.encode_database({"text": texts})["text"]).sum(axis=2)
    assert [int(row["row"]) for row in rows] == distances.argsort(kind="stable")[:, :3].ravel().tolist()


def test_search_by_words_and_by_image(run_command, tmp_path):
    data, path = xm.load("emoji"), tmp_path / "model.npz"
    run_command("fit", "emoji", "--method", "scagh", "--bits", 32, "-o", path)
    rows = run_command(
        "search", path, "--words", "sweet fruit", "Flag", "--dataset", "emoji", "-k", 2, "--csv"
    )
    assert [row["classes"] for row in rows] == ["food-drink"] * 2 + ["flags"] * 2
    assert [row["text"] for row in rows] == [data.captions[int(row["row"])] for row in rows]
    data.get_thumbnail(0).save(image_path := tmp_path / "face.png")
    model, (row,) = (
        xm.load_model(path),
        run_command("search", path, "--picture", image_path, "--no-rescore", "-k", 1, "--csv"),
    )
    distances = (model.encode(extract({"kind": "gist"}, image_path), "image") != model.codes_["text"]).sum(
        axis=1
    )
    assert (int(row["train_row"]), int(row["distance"])) == (distances.argmin(), distances.min())
    run_command("search", path, "--words", "qqq", error="no word of 'qqq'")


def test_class_names_stay_text(run_command, data_and_model):
    search = "search", "model.npz", "--features", "rows.csv", "--dataset", "set.npz", "-k", 200
    assert {row["classes"] for row in run_command(*search, "--csv")} == {
        "<b>&$x_1$",
        "'=1+1",
        "кот [2J",
        "猫",
    }
    for out in (run_command(*search), run_command("data", "show", "set.npz")):
        assert all(name in out for name in ("<b>&$x_1$", "=1+1", "кот", "猫")) and "\x1b" not in out


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit set.npz -o set.npz", "also an input"),
        ("fit emoji -o set.npz", "is not a model"),
        ("fit set.npz -o rows.csv", "is not a model"),
        ("fit set.npz -o .", "is a directory"),
        ("fit missing.mat -o new/m.npz", "no file or directory"),
        ("fit set.npz -o m.npz --method unknown", "unknown method"),
        ("fit set.npz -o m.npz -p gama=1", "no parameter gama"),
        ("fit set.npz -o m.npz -p gamma=big", "gamma takes a number"),
        ("fit set.npz -o m.npz --bits 0", "whole number"),
        ("fit set.npz -o m.npz --bits image=8,text=8", "n_bits takes an integer"),
        ("fit set.npz -o m.npz --seed -1", "random_state"),
        ("data build file set.npz -o set.npz", "also an input"),
        ("data build file set.npz -o model.npz", "not a data set"),
        ("evaluate set.npz --model model.npz --bits 8", "trained already"),
        ("evaluate set.npz --model set.npz", "not an xmhash model"),
        ("evaluate emoji --model model.npz", "trained with 20 features"),
        ("encode model.npz --features rows.csv -o ./rows.csv", "also an input"),
        ("encode model.npz --features rows.csv -o model.npz", "also an input"),
        ("encode model.npz --features rows.csv -o set.npz", ".npy or .csv"),
        ("encode model.npz --features rows.csv --view text", "trained with 12 features"),
        ("encode model.npz --features rows.csv --view sound", "one of image, text"),
        ("encode model.npz --learned", "one of image, text"),
        ("search model.npz --words cat", "give --features"),
        ("search model.npz --features rows.csv -k 0", "-k must be"),
        ("search model.npz --features rows.csv --codes rows.csv", "neither 16-bit codes"),
        ("search missing.npz --features rows.csv", "no file at missing.npz"),
    ],
)
def test_bad_input_prints_one_line_and_changes_nothing(
    run_command, data_and_model, user_directory, command, message
):
    before = {path: path.read_bytes() for path in user_directory.iterdir()}
    run_command(*command.split(), error=message)
    assert {path: path.read_bytes() for path in user_directory.iterdir()} == before


def test_wide_characters_stay_aligned(capsys):
    print_rows(
        [{"name": name, "empty": None, "n": n} for name, n in [("猫猫", 1), ("e\u0301", 20), ("abcde", 3)]]
    )
    assert capsys.readouterr().out.splitlines() == ["name    n", "猫猫    1", "e\u0301      20", "abcde   3"]


def save_matrix(path, matrix):
    if path.suffix == ".npy":
        np.save(path, matrix)
    else:
        np.savetxt(path, matrix, "%g", ",")


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
@pytest.mark.parametrize(
    "matrix",
    [
        np.eye(16, dtype=np.int8),
        np.eye(2, dtype=np.uint8),
        2 * np.eye(16, dtype=np.int8) - 1,
        2 * np.tri(5, dtype=np.int8) - 1,
        np.arange(20, dtype=np.uint8).reshape(10, 2),
        np.arange(200, dtype=np.uint8).reshape(10, 20),
        np.arange(10),
        np.linspace(-1, 1, 32).reshape(2, 16),
    ],
    ids=[
        "labels",
        "two labels",
        "signed labels",
        "signed multi-labels",
        "counts",
        "pixels",
        "classes",
        "features",
    ],
)
def test_encode_keeps_a_file_without_codes(run_command, data_and_model, tmp_path, matrix, suffix):
    path = tmp_path / f"labels{suffix}"
    save_matrix(path, matrix)
    content = path.read_bytes()
    for options in ([], ["--packed"]):
        run_command(
            "encode", "model.npz", "--features", "rows.csv", *options, "-o", path, error="not a code file"
        )
    assert path.read_bytes() == content


@pytest.mark.parametrize("suffix", [".csv", ".npy"])
def test_encode_replaces_only_codes(run_command, data_and_model, tmp_path, suffix):
    path = tmp_path / f"codes{suffix}"
    arguments = "encode", "model.npz", "--features", "rows.csv", "-o", path
    path.write_text("id,class\n1,cat\n")
    run_command(*arguments, error="not a code file")
    save_matrix(path, np.tile([1, -1], (3, 16)))
    for options, width in [([], 16), (["--packed"], 2), (["--packed"], 2), ([], 16)]:
        run_command(*arguments, *options)
        assert read_features(path).shape == (5, width)


def test_feature_columns_are_matched_by_name(run_command, toy, tmp_path):
    views, labels = toy()
    frames = {view: pd.DataFrame(X[:, :12]).add_prefix(f"{view}_") for view, X in views.items()}
    model = xm.SCAGH(16, random_state=0).fit(frames, labels)
    model.save(tmp_path / "model.npz")
    table = frames["text"].iloc[:6, ::-1].rename(index="item {}".format)
    table.loc["Total"] = table.sum()
    arguments = "encode", tmp_path / "model.npz", "--features", tmp_path / "items.csv"

    table.to_csv(tmp_path / "items.csv", index_label="id")
    codes = np.loadtxt(io.StringIO(run_command(*arguments)), delimiter=",")
    np.testing.assert_array_equal(codes, model.encode(views["text"][:6], "text"))

    table.rename(columns={"text_3": "price"}).to_csv(tmp_path / "items.csv", index_label="id")
    run_command(*arguments, "--view", "text", error="text_3")


def test_evaluate_rejects_permuted_labels(run_command, toy, data_and_model, tmp_path):
    views, labels = toy()
    xm.Dataset.from_arrays(views, labels[::-1], np.arange(240) < 40).save(tmp_path / "permuted.npz")
    run_command("evaluate", tmp_path / "permuted.npz", "--model", "model.npz", error="labels")


def test_evaluate_rejects_another_vocabulary(run_command, toy, tmp_path):
    views, labels = toy()
    for prefix in ("word", "tag"):
        names = {"text": [f"{prefix}{index}" for index in range(12)]}
        xm.Dataset.from_arrays(views, labels, np.arange(240) < 40, feature_names=names).save(
            tmp_path / f"{prefix}.npz"
        )
    run_command("fit", tmp_path / "word.npz", "--bits", 8, "-o", tmp_path / "model.npz")
    options = "--model", tmp_path / "model.npz", "--database", "encoded"
    run_command("evaluate", tmp_path / "tag.npz", *options, error="word0")


def test_evaluate_counts_queries_that_were_training_rows(run_command, toy, data_and_model, tmp_path):
    xm.Dataset.from_arrays(*toy(), np.arange(240) < 55).save(tmp_path / "resplit.npz")
    rows = run_command(
        "evaluate", tmp_path / "resplit.npz", "--model", "model.npz", "--database", "encoded", "--csv"
    )
    assert [row["excluded_queries"] for row in rows] == ["15", "15"]
