"""Model files and saved data sets.

The files in fixtures/ stand for those that users have saved: never write them again. They were made from
`draw_stripes` images and generated texts, and version1_codes.json holds the codes that the models gave then.
"""

import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse

import xmhash as xm
from xmhash.data import extract
from xmhash.methods import METHODS, Learned, MethodSpec
from xmhash.methods.steps import Linear, Step, get_step_class

FIXTURES = Path(__file__).parents[1] / "fixtures"
TEXTS = ["upright bars", "flat bars", "slanted lines", "thin upright lines"]


def draw_stripes(kind, period):
    """Draw upright (0), flat (1) or slanted (2) stripes."""
    y, x = np.indices((128, 128))
    return Image.fromarray(np.uint8(255 * ([x, y, x + y][kind] // period % 2)))


def encode_raw_items(model):
    items = {"image": [draw_stripes(kind, 6) for kind in range(3)], "text": TEXTS}
    features = {view: extract(model.extractors_[view], items[view]) for view in items}
    codes = {view: model.encode(X, view) for view, X in features.items()}
    codes |= {f"learned {view}": B for view, B in model.codes_.items()}
    return {name: ["".join("01"[int(bit > 0)] for bit in code) for code in B] for name, B in codes.items()}


@pytest.mark.parametrize("method", ["scagh", "vhc"])
def test_version_1_models_give_their_old_codes(method):
    model = xm.load_model(FIXTURES / f"version1_{method}.npz")
    assert encode_raw_items(model) == json.loads((FIXTURES / "version1_codes.json").read_text())[method]
    assert xm.evaluate(model, xm.load(FIXTURES / "version1_dataset.npz"))["map"].min() > 0.9


def test_a_version_1_data_set():
    data = xm.load(FIXTURES / "version1_dataset.npz")
    assert repr(data).endswith("15 train, 18 database, 3 query; image: 150, text: 7; 3 classes)")
    assert data.query.rows.tolist() == [18, 19, 20] and data.class_names == ["upright", "flat", "slanted"]
    assert data.query.labels.tolist() == np.eye(3).tolist()
    assert (data.captions[19], data.item_names[19]) == ("thin flat bars", "19.png")
    image, text = data.query.views.values()
    assert (text.toarray() == extract(data.extractors["text"], data.captions[18:])).all()
    assert (image == extract(data.extractors["image"], [draw_stripes(kind, 9) for kind in range(3)])).all()


@pytest.mark.parametrize("transform", [lambda d: d, lambda d: d.validation(), lambda d: d.resplit(9, 50)])
def test_a_data_set_survives_a_round_trip(tmp_path, toy, transform):
    views, labels = toy(multi_label=True)
    views = {"a/b": views["image"], "labels": sparse.csr_array(views["text"])}
    data = xm.Dataset.from_arrays(views, labels, np.arange(240) % 7 == 0, class_names=list("=<猫$"))
    data = transform(replace(data, captions=[f"é {i}" for i in range(240)]))
    data.save(tmp_path / "set.npz")
    loaded = xm.load(tmp_path / "set.npz")
    for name in ("fingerprint", "view_names", "class_names", "captions", "notes"):
        assert getattr(loaded, name) == getattr(data, name)
    assert loaded.query.rows.tolist() == data.query.rows.tolist()


class CustomHash(xm.Hasher):
    def __init__(self, n_bits=4, layers=(2, 3), random_state=None):
        self.n_bits, self.layers, self.random_state = n_bits, layers, random_state

    def learn(self, views, labels, rng):
        self.cube_ = rng.random((2, 3, 4))
        return Learned({v: [Linear(rng.normal(size=(X.shape[1], self.n_bits)))] for v, X in views.items()})


def test_a_custom_method(tmp_path, toy, monkeypatch):
    (views, labels), path = toy(), tmp_path / "model"
    model = CustomHash(random_state=np.random.default_rng(0)).fit(views, labels)
    with monkeypatch.context() as patch:
        patch.setitem(METHODS, "custom", MethodSpec("CustomHash", CustomHash))
        model.save(path)
        model.table_ = {1: "a key that JSON would turn into text"}
        with pytest.raises(ValueError, match="text keys"):
            model.save(path)
        loaded = xm.load_model(path)
    assert loaded.layers == (2, 3) and (loaded.cube_ == model.cube_).all()
    assert (loaded.encode(views["text"], "text") == model.encode(views["text"], "text")).all()
    with pytest.raises(ValueError, match=r"xm\.register"):
        xm.load_model(path)


def test_every_built_in_step_has_an_explicit_tag():
    for spec in METHODS.values():
        if spec.is_installed:
            spec.load_class()
    built_in = [step for step in Step.__subclasses__() if step.__module__.startswith("xmhash.")]
    assert len(built_in) >= 10
    assert not [step for step in built_in if step._tag.startswith("custom.")]


def test_a_custom_step_does_not_replace_a_built_in_one(tmp_path, toy):
    custom_class = dataclass(type("Linear", (Step,), {}))
    model = xm.make("cca", n_bits=4).fit(*toy())
    model.custom_step_ = custom_class()
    model.save(tmp_path / "model.npz")
    loaded = xm.load_model(tmp_path / "model.npz")
    assert type(loaded.custom_step_) is custom_class
    assert type(loaded.functions_["text"][-1]) is get_step_class("Linear") is Linear


def test_renamed_attributes_and_fields_keep_their_stored_names(tmp_path, toy, monkeypatch):
    @dataclass
    class Shift(Step, tag="OldShift", stored_names={"offset": "b"}):
        offset: float

    monkeypatch.setitem(METHODS, "custom", MethodSpec("CustomHash", CustomHash))
    monkeypatch.setattr(CustomHash, "stored_names", {"shift_": "old_shift_", "layers": "old_layers"})
    model = CustomHash(layers=(5,)).fit(*toy())
    model.shift_ = Shift(2.0)
    model.save(tmp_path / "model.npz")
    with np.load(tmp_path / "model.npz") as file:
        header = json.loads(file["header"].tobytes())
    assert header["state"]["dict"]["old_shift_"] == {"step": "OldShift", "fields": {"dict": {"b": 2.0}}}
    assert "old_layers" in header["parameters"]["dict"]
    loaded = xm.load_model(tmp_path / "model.npz")
    assert (loaded.shift_, loaded.layers) == (Shift(2.0), (5,))


def copy_with_header(tmp_path, name, key, change):
    """Copy a fixture, with a change to its header."""
    with np.load(FIXTURES / f"version1_{name}.npz") as file:
        arrays = dict(file)
    text = json.dumps(json.loads(arrays[key].tobytes()) | change).encode()
    arrays[key] = np.frombuffer(text, np.uint8) if key == "header" else np.array(text)
    np.savez(tmp_path / "changed.npz", **arrays)
    return tmp_path / "changed.npz"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 3}, "version 3, newer.*upgrade"),
        ({"format": "other"}, "not an xmhash model"),
        ({"method": "os.system"}, "unknown method"),
        ({"state": {"dict": {}}}, "lacks functions_"),
        ({"state": {"array": "gone"}}, "damaged"),
        ({"parameters": {"dict": {"surprise": 1}}}, "damaged"),
    ],
)
def test_a_changed_model_is_rejected(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        xm.load_model(copy_with_header(tmp_path, "scagh", "header", change))


@pytest.mark.parametrize(
    ("change", "message"), [({"version": 99}, "newer.*upgrade"), ({"views": 1}, "damaged")]
)
def test_a_changed_data_set_is_rejected(tmp_path, change, message):
    with pytest.raises(ValueError, match=message):
        xm.load(copy_with_header(tmp_path, "dataset", "xmhash_dataset", change))


def test_truncated_altered_and_foreign_files(tmp_path):
    content, path = (FIXTURES / "version1_scagh.npz").read_bytes(), tmp_path / "bad.npz"
    weights = xm.load_model(FIXTURES / "version1_scagh.npz").functions_["image"][-1].weights
    altered = content.replace(weights.tobytes("A")[:8], bytes(8))
    for damaged in [
        b"",
        b"\x80\x04pickle",
        altered,
        *(content[:size] for size in range(1, len(content), 997)),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"bad\.npz is (empty|cut|truncated)"):
            xm.load_model(path)
    with pytest.raises(ValueError, match="not an xmhash model"):
        xm.load_model(FIXTURES / "version1_dataset.npz")
    with pytest.raises(FileNotFoundError):
        xm.load_model(tmp_path / "gone.npz")


@pytest.mark.parametrize(
    ("descr", "shape", "message"),
    [
        ("<f8", (10**6, 10**6), "past the limit"),
        ("<f8", (10**8,), "more than the file"),
        ("|O", (1,), "pickled"),
    ],
)
def test_an_array_that_must_not_be_loaded(tmp_path, descr, shape, message):
    with (
        zipfile.ZipFile(FIXTURES / "version1_vhc.npz") as old,
        zipfile.ZipFile(tmp_path / "m.npz", "w") as new,
    ):
        new.writestr("header.npy", old.read("header.npy"))
        with new.open("a0.npy", "w") as file:
            np.lib.format.write_array_header_1_0(
                file, {"descr": descr, "fortran_order": False, "shape": shape}
            )
    with pytest.raises(ValueError, match=message):
        xm.load_model(tmp_path / "m.npz")
