"""The `index` and `search` commands."""

import json
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xmhash as xm
from xmhash.cli import main
from xmhash.search.fingerprint import compute_model_fingerprint
from xmhash.search.index_file import read_index

FIXTURES = Path(__file__).parents[1] / "fixtures"
PATTERNS = "rows", "columns", "checks"


def draw_pattern(path, pattern, seed):
    y, x = np.mgrid[:64, :64] // 8
    stripes = {"rows": y, "columns": x, "checks": x + y}[pattern] % 2
    noise = np.random.default_rng(seed).integers(0, 30, stripes.shape)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((200 * stripes + noise).astype(np.uint8)).save(path)


@pytest.fixture(scope="module")
def collection(tmp_path_factory):
    """A directory with captioned images, their unlabelled data set, and two models of it."""
    root = tmp_path_factory.mktemp("collection")
    lines = ["file,text"]
    for number, pattern in enumerate(PATTERNS * 10):
        draw_pattern(root / "photos" / f"{pattern}{number}.png", pattern, number)
        lines.append(f"{pattern}{number}.png,{pattern}")
    (root / "captions.csv").write_text("\n".join(lines))
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(root)
        assert (
            main(["data", "build", "folder", "photos", "captions.csv", "--features=edges", "-oset.npz"]) == 0
        )
        for seed, name in enumerate(["model.npz", "other.npz"]):
            assert main(["fit", "set.npz", "--bits=32", f"--seed={seed}", "-o", name]) == 0
    return root


@pytest.fixture(autouse=True)
def working_directory(collection, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(collection, tmp_path / "work"))


def list_names():
    return [name for items in read_index(Path("index")).views.values() for name in items.names]


def test_fit_chooses_itq_without_labels_or_with_extractors(run_command, toy):
    assert type(xm.load_model("model.npz")).__name__ == "ITQ"
    views, labels = toy()
    extractors = {"text": {"kind": "words", "vocabulary": np.array(list("abcdefghijkl"))}}
    for metadata, expected in [({}, "SCAGH"), ({"extractors": extractors}, "ITQ")]:
        xm.Dataset.from_arrays(views, labels, np.arange(240) < 40, **metadata).save("toy.npz")
        run_command("fit", "toy.npz", "--bits", 8, "-o", "model.npz")
        assert type(xm.load_model("model.npz")).__name__ == expected


def test_search_finds_every_item_of_a_built_set(run_command):
    rows = run_command("search", "model.npz", "--words", "rows", "--dataset", "set.npz", "-k", 99, "--csv")
    assert sorted(row["item"] for row in rows) == sorted(path.name for path in Path("photos").iterdir())
    assert {row["text"] for row in rows[:10]} == {"rows"}


def test_images_are_added_found_and_removed(run_command):
    draw_pattern(Path("new/2024/late.PNG"), "checks", 99)
    Path("new/notes.txt").write_text("no image")
    Path("new/._late.png").write_text("no image")
    run_command("index", "add", "model.npz", "index", "--picture", "photos")
    Path("index").chmod(0o600)
    run_command("index", "add", "model.npz", "index", "--picture", "new", Path("photos/rows0.png").resolve())
    assert len(list_names()) == 31 and stat.S_IMODE(Path("index").stat().st_mode) == 0o600
    rows = run_command("search", "model.npz", "--index", "index", "--words", "checks", "-k", 11, "--csv")
    expected = {"new/2024/late.PNG", *map(str, Path("photos").glob("checks*"))}
    assert {row["item"] for row in rows} == expected
    run_command("index", "remove", "index", "late.PNG", "./photos/rows0.png", "photos/rows3.png")
    assert len(run_command("index", "list", "index", "--csv")) == 28


def test_equal_relative_paths_of_different_images_are_both_kept(run_command, monkeypatch):
    for seed, directory in enumerate([Path("first").resolve(), Path("second").resolve()]):
        draw_pattern(directory / "a.png", "rows", seed)
        monkeypatch.chdir(directory)
        run_command("index", "add", "../model.npz", "../index", "--picture", "a.png")
    monkeypatch.chdir("..")
    assert list_names() == ["a.png", str(directory / "a.png")]


def test_texts_are_searched_by_image(run_command):
    run_command("index", "add", "model.npz", "index", "--words", *PATTERNS)
    run_command("index", "add", "model.npz", "index", "--dataset", "set.npz")
    rows = run_command("search", "model.npz", "--index", "index", "--picture", "photos/columns1.png", "--csv")
    assert len(rows) == 3 and rows[0]["item"] == "columns"


def test_rescored_ranking_equals_brute_force(run_command):
    model, rng = xm.load_model("model.npz"), np.random.default_rng(0)
    np.save("batch.npy", images := rng.random((40, model.widths_["image"])))
    np.save("queries.npy", texts := rng.random((2, 3)))
    run_command("index", "add", "model.npz", "index", "--features", "batch.npy")
    rows = run_command("search", "model.npz", "--index", "index", "--features", "queries.npy", "--csv")
    scores = model.decision_function(texts, "text") @ model.encode_database({"image": images})["image"].T
    assert [float(row["score"]) for row in rows] == pytest.approx(-np.sort(-scores)[:, :10].ravel())
    np.save("batch.npy", images[::-1])
    run_command("index", "add", "model.npz", "index", "--features", "batch.npy", error="another item named")


def test_concurrent_adds_lose_no_item():
    def add_text(number):
        return main(["index", "add", "model.npz", "index", "--words", "rows", "--names", str(number)])

    with ThreadPoolExecutor(6) as pool:
        assert not any(pool.map(add_text, range(12)))
    assert sorted(map(int, list_names())) == list(range(12))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("index add other.npz index --words rows", "another model"),
        ("search other.npz --index index --words rows", "another model"),
        ("search other.npz --codes codes.npy --words rows", "another model"),
        ("index add model.npz model.npz --words rows", "not an xmhash index"),
        ("index add model.npz set.npz --words rows", "not an xmhash index"),
        ("index add model.npz captions.csv --words rows", "not an xmhash index"),
        ("index add model.npz index --picture photos captions.csv", "cannot read the image"),
        ("index add model.npz index --words rows checks --names a", "1 values for 2 items"),
        ("index add model.npz index --words rows checks --names a a", "different items"),
        ("index remove index rows unknown", "no item named 'unknown'"),
        ("index remove missing rows", "no index at missing"),
        ("fit set.npz -o index", "not a model"),
        ("search model.npz --index index --words check", "try 'checks'"),
    ],
)
def test_bad_input_changes_nothing(run_command, command, message):
    def read_files():
        return {path: path.read_bytes() for path in Path().glob("[!.]*") if path.is_file()}

    run_command("index", "add", "model.npz", "index", "--words", "rows")
    run_command("encode", "model.npz", "--words", "rows", "-o", "codes.npy")
    before = read_files()
    run_command(*command.split(), error=message)
    assert read_files() == before


def test_notes_name_ignored_words_and_ties(capsys):
    main(["search", "model.npz", "--words", "rows check"])
    notes = capsys.readouterr().err
    assert "ignored 'check' (try 'checks')" in notes and "tied" in notes and "class-level" not in notes


def test_csv_codes_of_another_model_cause_a_warning(capsys, toy):
    views, labels = toy()
    np.save("texts.npy", views["text"][:2])
    for seed in (0, 1):
        model = xm.SCAGH(32, random_state=seed).fit(views, labels)
        np.savetxt(f"codes{seed}.csv", model.encode(views["image"], "image"), "%d", ",")
    model.save("model.npz")
    for seed in (0, 1):
        assert main(["search", "model.npz", "--features", "texts.npy", "--codes", f"codes{seed}.csv"]) == 0
        notes = capsys.readouterr().err
        assert ("do not resemble" in notes) == (seed == 0) and "class-level only" in notes


def test_stored_version_1_index_opens_and_matches_its_model():
    model_path = FIXTURES / "version1_scagh.npz"
    xm.load_model(model_path).save("saved_again.npz")
    for path in (model_path, Path("saved_again.npz")):
        index = read_index(FIXTURES / "version1_index.npz", compute_model_fingerprint(path))
        assert {view: items.names for view, items in index.views.items()} == {
            "image": ["a.jpg", "кот.png"],
            "text": ["first", "second"],
        }
    model = xm.load_model(model_path)
    for view, items in index.views.items():
        codes = model.encode_database({view: np.eye(2, model.widths_[view])})[view]
        np.testing.assert_array_equal(items.packed, xm.pack_codes(codes))


def test_newer_index_version_is_rejected(run_command):
    np.savez("index.npz", index_header=np.frombuffer(json.dumps({"version": 2}).encode(), np.uint8))
    run_command("index", "list", "index.npz", error="upgrade xmhash")
