"""Features of images and texts, and data sets built from raw files."""

import sys
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

import xmhash as xm
from xmhash.cli.parser import main
from xmhash.data import build_folder, build_mirflickr, build_nuswide, extract
from xmhash.data.features import image as image_features
from xmhash.data.features import resnet

pytestmark = pytest.mark.filterwarnings("ignore:No split was given")
GIST = {"kind": "gist"}


def generate_noise_image(seed, size=(64, 64)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (*size[::-1], 3), np.uint8))


@pytest.mark.parametrize(
    ("name", "kind"),
    [("labelme", "gist"), ("mirflickr", "gist"), ("mirflickr", "edges"), ("mirflickr", "resnet18")],
)
def test_features_match_the_rebuilt_sets(shared_data, name, kind):
    paths = sorted((shared_data / "sample-images" / name).iterdir())
    if kind == "resnet18":
        try:
            resnet.load_weights()
        except (ValueError, FileNotFoundError) as error:
            pytest.skip(str(error))
    with np.load(shared_data / f"{name}-rebuilt.npz") as file:
        names = file["file_names"].tolist()
        expected = file[kind][[names.index(path.name) for path in paths]]
    actual = extract({"kind": kind}, paths)
    assert min(np.corrcoef(a, b)[0, 1] for a, b in zip(actual, expected)) > 0.999
    np.testing.assert_allclose(actual, expected, atol=0.02 * expected.max())


@pytest.mark.parametrize(
    ("error", "message"),
    [(Exception("peer closed connection"), "failed.*peer closed"), (OverflowError(), "HF_HUB_ETAG_TIMEOUT")],
)
def test_a_failed_weights_download_names_the_cause(monkeypatch, error, message):
    hub = Mock(hf_hub_download=Mock(side_effect=error))
    for name, module in {"huggingface_hub": hub, "safetensors": Mock(), "safetensors.torch": Mock()}.items():
        monkeypatch.setitem(sys.modules, name, module)
    monkeypatch.setenv("XMHASH_OFFLINE", "")
    with pytest.raises(FileNotFoundError, match=message):
        resnet.load_weights.__wrapped__()


def test_vertical_stripes_are_vertical_edges():
    stripes = Image.fromarray(np.tile(np.uint8([0, 0, 255, 255]), (128, 32)))
    assert extract({"kind": "edges"}, stripes).tolist() == [[1, 0, 0, 0, 0] * 30]


def test_encodings_of_one_image_give_the_same_features(tmp_path):
    grey = generate_noise_image(0).convert("L")
    grey.paste(255, (0, 0, 20, 64))
    wide, transparent, exif = generate_noise_image(1, (100, 64)), grey.convert("RGBA"), Image.Exif()
    wide.paste(grey, (18, 0))
    transparent.paste((0, 0, 0, 0), (0, 0, 20, 64))
    exif[0x0112] = 6
    grey.rotate(90).save(tmp_path / "rotated.png", exif=exif)
    sixteen_bit = Image.fromarray(np.asarray(grey, np.uint16) * 257)
    for name, image in {
        "grey": grey,
        "wide": wide,
        "transparent": transparent,
        "sixteen_bit": sixteen_bit,
    }.items():
        image.save(tmp_path / f"{name}.png")
    for path in tmp_path.iterdir():
        np.testing.assert_allclose(extract(GIST, path), extract(GIST, grey), atol=1e-6, err_msg=path.name)
    assert not extract(GIST, Image.new("L", (1, 1))).any()


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(image_features, "MAX_PIXELS", 1000)
    generate_noise_image(0).save(tmp_path / "large.png")
    with pytest.raises(ValueError, match=r"large\.png.*limit"):
        extract(GIST, tmp_path / "large.png")


def test_words_in_other_scripts_and_unknown_ones():
    spec = {"kind": "words", "vocabulary": ["café", "кот", "किताब", "360°"]}
    assert extract(spec, ["CAFE\u0301, Кот!", "किताब 360°"]).tolist() == [[1, 1, 0, 0], [0, 0, 1, 1]]
    with pytest.raises(ValueError, match="no word of 'zebra'"):
        extract(spec, "zebra")


@pytest.fixture
def build_paths(tmp_path):
    lines = ["Caption,File name,Labels,split"]
    for i in range(6):
        generate_noise_image(i).save(tmp_path / f"{i} é.png")
        text, labels = [("a red cat", "cat;pet"), ('"A dog, red"', "dog")][i % 2]
        lines.append(f"{text},{i} é.png,{labels},train" if i < 4 else f"new cat,{i} é.png,{labels},query")
    (tmp_path / "items.csv").write_text("\n".join(lines), encoding="utf-8")
    return tmp_path, tmp_path / "items.csv", tmp_path / "out" / "build_paths.npz"


def test_build_from_a_directory(build_paths):
    data = build_folder(*build_paths)
    assert data.extractors["text"]["vocabulary"].tolist() == ["a", "cat", "dog", "red"]  # none from a query
    assert data.train.views["text"].toarray().tolist() == [[1, 1, 0, 1], [1, 0, 1, 1]] * 2
    assert (data.class_names, data.query.labels.tolist()) == (["cat", "dog", "pet"], [[1, 0, 1], [0, 1, 0]])
    assert (data.captions[1], data.item_names[5]) == ("A dog, red", "5 é.png")
    np.testing.assert_array_equal(
        data.query.views["image"], extract(GIST, [generate_noise_image(4), generate_noise_image(5)])
    )


@pytest.mark.parametrize("fault", ["truncated", "text", "missing"])
def test_an_unreadable_image_is_named(build_paths, fault):
    path = build_paths[0] / "3 é.png"
    path.write_bytes(path.read_bytes()[:300] if fault == "truncated" else b"<html>")
    if fault == "missing":
        path.unlink()
    with pytest.raises((ValueError, FileNotFoundError), match=r"3 é\.png"):
        build_folder(*build_paths)
    assert not build_paths[2].parent.exists()


def test_a_build_keeps_other_files(build_paths):
    np.savez(own := build_paths[0] / "own.npz", x=[1])
    for output in (own, build_paths[1]):
        before = output.read_bytes()
        with pytest.raises(ValueError, match=output.name):
            build_folder(*build_paths[:2], output)
        assert output.read_bytes() == before


@pytest.fixture
def empty_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("XMHASH_DATA", raising=False)
    return tmp_path


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())


def test_build_mirflickr(empty_project):
    root, ids = empty_project / "raw" / "mirflickr", range(1, 25)
    write_lines(root / "doc" / "common_tags.txt", ["sky 9", "360° 5", "dog 4"])
    for i in ids:
        tags = [] if i == 1 else ["rare"] if i == 2 else ["sky", "rare", ["dog", "360°"][i % 2]]
        write_lines(root / "meta" / "tags" / f"tags{i}.txt", tags)
        generate_noise_image(i, (40, 30)).save(root / f"im{i}.jpg")
    for name, lines in {"animals": ids[:10], "sky": ids[8:23], "sky_r1": [24], "README": ["About"]}.items():
        write_lines(empty_project / "raw" / "annotations" / f"{name}.txt", lines)
    assert main(["data", "build", "mirflickr", "raw", "--no-resnet", "--no-clip"]) == 0

    data = xm.load("mirflickr-rebuilt")
    assert data.item_names == [f"im{i}.jpg" for i in range(3, 24)] and data.class_names == ["animals", "sky"]
    for split in (data.train, data.query):
        assert split.labels.tolist() == [[i <= 10, i >= 9] for i in split.rows + 3]
        assert split.views["text"].tolist() == [[i % 2, 1 - i % 2, 1] for i in split.rows + 3]
    paths = [root / data.item_names[row] for row in data.query.rows]
    np.testing.assert_allclose(data.query.views["image"], extract(GIST, paths), atol=1e-3)
    assert (xm.load("data/mirflickr-rebuilt.npz").train.views["text"] == data.train.views["text"]).all()
    assert xm.load("mirflickr-rebuilt-edges").train.views["image"].shape == (20, 150)
    with pytest.raises(FileNotFoundError, match="`deep` extra"):
        xm.load("mirflickr-rebuilt-cnn")
    with pytest.raises(FileNotFoundError, match=r"found no doc/common_tags\.txt"):
        build_mirflickr("data")


def test_build_nuswide(empty_project):
    rng, raw = np.random.default_rng(0), empty_project / "raw"
    # The last ten of twelve concepts are the most frequent.
    flags = np.arange(60)[:, None] < np.arange(20, 44, 2)
    flags[-1, 0] = True
    words, tags = rng.integers(0, 400, (60, 5)), rng.integers(0, 2, (60, 4))
    write_lines(raw / "Low_Level_Features" / "BoW_int.dat", [" ".join(map(str, row)) + " " for row in words])
    write_lines(raw / "NUS_WID_Tags" / "AllTags1k.txt", ["\t".join(map(str, row)) + "\t" for row in tags])
    for j, column in enumerate(flags.T):
        write_lines(raw / "Groundtruth" / "AllLabels" / f"Labels_c{j:02}.txt", column * 1)
    assert main(["data", "build", "nuswide", "raw"]) == 0

    data = xm.load("nuswide")
    assert data.class_names == [f"c{j:02}" for j in range(11, 1, -1)] and len(data.train) == 41
    assert (data.train.labels == flags[data.train.rows, :1:-1]).all()
    assert (data.train.views["image"] == words[data.train.rows]).all()
    assert (data.train.views["text"].toarray() == tags[data.train.rows]).all()
    assert len(xm.load("nuswide-vhc").query) == 1
    write_lines(raw / "NUS_WID_Tags" / "AllTags1k.txt", ["0 1"] * 59)
    with pytest.raises(ValueError, match=r"AllTags1k\.txt has 59 lines"):
        build_nuswide(raw)
    (raw / "Low_Level_Features" / "BoW_int.dat").unlink()
    with pytest.raises(FileNotFoundError, match="separate Low_Level_Features archive"):
        build_nuswide(raw)


def test_nuswides_official_labels_give_186577_rows(shared_data, tmp_path):
    with zipfile.ZipFile(shared_data / "packagings" / "nuswide_Groundtruth.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if name.startswith("AllLabels")])
    for name in ("BoW_int.dat", "AllTags1k.txt"):
        write_lines(tmp_path / name, ["0 1 "] * 269_648)
    data = build_nuswide(tmp_path, tmp_path / "nuswide.npz")
    labels = np.vstack([data.train.labels, data.query.labels])
    assert labels.shape == (186_577, 10) and len(np.unique(labels @ 2 ** np.arange(10))) == 418
