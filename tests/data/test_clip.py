import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import xmhash as xm
from xmhash.data import build_folder, extract, match_words
from xmhash.data.features import clip
from xmhash.data.features.extractors import are_extractors_compatible


@pytest.fixture(scope="module")
def emoji_clip():
    return xm.load("emoji-clip")


@pytest.fixture
def model_directory(tmp_path):
    """A CLIP model with random weights, one layer, and a vocabulary of letters."""
    pytest.importorskip("torch")
    transformers = pytest.importorskip("transformers")
    letters = "abcdefghijklmnopqrstuvwxyz"
    tokens = [*letters, *(f"{letter}</w>" for letter in letters), "<|startoftext|>", "<|endoftext|>"]
    layer = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    text = {"vocab_size": 54, "bos_token_id": 52, "eos_token_id": 53, "max_position_embeddings": 12}
    config = transformers.CLIPConfig(
        text_config=layer | text, vision_config=layer | {"image_size": 16, "patch_size": 8}, projection_dim=6
    )
    transformers.CLIPModel(config).save_pretrained(directory := tmp_path / "model")
    (directory / "vocab.json").write_text(json.dumps({token: index for index, token in enumerate(tokens)}))
    (directory / "merges.txt").write_text("#version: 0.2\n")
    return directory


def test_emoji_clip_has_the_items_of_emoji(emoji_clip):
    emoji = xm.load("emoji")
    assert np.array_equal(emoji_clip.query.rows, emoji.query.rows)
    assert np.array_equal(emoji_clip.train.labels, emoji.train.labels)
    assert emoji_clip.captions == emoji.captions and emoji_clip.get_thumbnail(7) == emoji.get_thumbnail(7)
    for X in emoji_clip.items.views.values():
        np.testing.assert_allclose(np.linalg.norm(X, axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("word", ["pizza", "dog", "heart"])
def test_a_word_finds_its_image_without_pytorch(emoji_clip, monkeypatch, word):
    monkeypatch.setitem(sys.modules, "torch", None)
    [query] = extract(emoji_clip.extractors["text"], word)
    assert np.linalg.norm(query) == pytest.approx(1, abs=1e-5)
    scores = emoji_clip.items.views["image"] @ (query - emoji_clip.train.views["text"].mean(axis=0))
    assert word in emoji_clip.captions[scores.argmax()]


def test_unknown_words_get_suggestions(emoji_clip):
    spec = emoji_clip.extractors["text"]
    match = match_words(spec, "Red pizzas, qqqq")
    assert match == (["red"], ["pizzas", "qqqq"], {"pizzas": ["pizza"]})
    with pytest.raises(ValueError, match="for 'pizzas', try 'pizza'"):
        extract(spec, "pizzas")


def test_clip_without_pytorch_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ValueError, match=r"xmhash\[deep\]"):
        clip.build_clip_specs("another/model")


def test_mirflickr_clip_protocol(tmp_path, monkeypatch):
    monkeypatch.setenv("XMHASH_DATA", str(tmp_path))
    monkeypatch.setattr("xmhash.data.clip_loaders.CLIP_TRAIN_ROWS", 5)
    rows, names = np.arange(12), np.array(["a", "b"])
    X, file_names, flags = np.c_[rows, rows + 1.0], rows.astype(str), np.eye(2)[rows % 2]
    tagged = {"tags": flags, "labels": flags, "tag_names": names, "class_names": names}
    np.savez(tmp_path / "mirflickr-rebuilt.npz", **tagged, is_query=rows < 3, file_names=file_names)
    np.savez(tmp_path / "mirflickr-rebuilt-clip.npz", clip_image=X, clip_text=X, file_names=file_names)
    data = xm.load("mirflickr-rebuilt-clip")
    assert (len(data.train), len(data.database), len(data.exclude_training_rows().database)) == (5, 9, 4)
    np.testing.assert_allclose(data.database.views["text"][0], [0.6, 0.8], rtol=1e-6)
    assert data.hold_out_database().family == "mirflickr"
    np.savez(tmp_path / "mirflickr-rebuilt-clip.npz", clip_image=X, clip_text=X, file_names=file_names[::-1])
    with pytest.raises(ValueError, match="different file_names"):
        xm.load("mirflickr-rebuilt-clip")


@pytest.mark.filterwarnings("ignore:No split was given")
def test_build_with_a_local_model(model_directory, tmp_path):
    for row in range(35):  # More than one batch.
        Image.new("RGB", (20, 30), (7 * row, 0, 90)).save(tmp_path / f"{row}.png")
    lines = [f"{row}.png,a boat {'x' * (row % 4)}" for row in range(35)]
    (tmp_path / "items.csv").write_text("\n".join(["file,text", *lines]))
    data = build_folder(
        tmp_path, tmp_path / "items.csv", tmp_path / "data.npz", "clip", clip_model=model_directory
    )
    for view, item in (("image", tmp_path / "33.png"), ("text", "a boat x")):
        expected = data.database.views[view][[33]]
        np.testing.assert_allclose(extract(data.extractors[view], item), expected, atol=1e-5)
    assert match_words(data.extractors["text"], "boat at port today").ignored == ["today"]
    other_weights = data.extractors["text"] | {"checksum": "0"}
    assert not are_extractors_compatible(data.extractors["text"], other_weights)
    with pytest.raises(ValueError, match="other weights"):
        extract(other_weights, "boat")


@pytest.mark.parametrize(
    ("file", "message"),
    [("model.safetensors", "pickle"), ("vocab.json", "cannot load"), ("config.json", "model_type")],
)
def test_an_incomplete_model_is_rejected(model_directory, file, message):
    (model_directory / file).rename(model_directory / "pytorch_model.bin")
    with pytest.raises((ValueError, FileNotFoundError), match=message):
        clip.build_clip_specs(model_directory)


def test_a_failed_download_names_the_model(monkeypatch):
    def raise_error(*args, **kwargs):
        raise RuntimeError("connection reset")

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "snapshot_download", raise_error)
    monkeypatch.delenv("XMHASH_OFFLINE", raising=False)
    with pytest.raises(FileNotFoundError, match=r"another/model.*connection reset"):
        clip.find_model_directory("another/model")


def test_the_default_model_reproduces_the_embedded_word_vectors(emoji_clip):
    pytest.importorskip("torch")
    hub = pytest.importorskip("huggingface_hub")
    if not isinstance(path := hub.try_to_load_from_cache(clip.DEFAULT_MODEL, "model.safetensors"), str):
        pytest.skip("the CLIP weights are not in the local cache")
    spec = emoji_clip.extractors["text"]
    vectors = extract(clip.build_clip_specs(Path(path).parent)["text"], spec["words"][[500, 900]].tolist())
    expected = spec["vectors"][500] - spec["vectors"][900]
    assert np.corrcoef(vectors[0] - vectors[1], expected)[0, 1] > 0.999
