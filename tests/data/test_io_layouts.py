"""Roles from names and shapes, joins on ids, and the report of unused arrays."""

import h5py
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import savemat

import xmhash as xm
from xmhash.data.io import flatten_path, read_feature_table

pytestmark = pytest.mark.filterwarnings("error", "ignore:No split was given")

rng = np.random.default_rng(0)
IMAGE, TEXT, AUDIO = (rng.normal(size=(40, width)).round(3) for width in (6, 5, 4))
CLASSES = np.arange(40) % 4
ONE_HOT = np.eye(4, dtype=int)[CLASSES]
TRAIN, QUERY = np.arange(30), np.arange(30, 40)
ORDER = rng.permutation(40)


def build_cells(*values):
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def build_variables(names, arrays=(IMAGE, TEXT, CLASSES + 1)):
    return dict(zip(names.split(), [X[rows] for rows in (TRAIN, QUERY) for X in arrays], strict=True))


def load_mat(directory, variables, **options):
    savemat(directory / "set.mat", variables)
    return xm.load(directory / "set.mat", **options)


def assert_dataset(data, views=(IMAGE, TEXT), query_rows=None):
    assert len(data.database) + len(data.query) == 40
    for split in (data.train, data.query):
        for X, expected in zip(split.views.values(), views, strict=True):
            np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else X, expected[split.rows])
        np.testing.assert_array_equal(split.labels, ONE_HOT[split.rows])
    if query_rows is not None:
        np.testing.assert_array_equal(data.query.rows, query_rows)


@pytest.mark.parametrize(
    "names",
    [
        "train_img train_txt train_img_lab test_img test_txt test_img_lab",
        "img_train text_train label_train img_test text_test label_test",
        "Xtrain Ytrain Ltrain Xtest Ytest Ltest",
        "X1_train X2_train y_train X1_test X2_test y_test",
        "retrieval_x retrieval_y retrieval_L query_x query_y query_L",
        "trainImageFeatures trainTextFeatures trainGnd testImageFeatures testTextFeatures testGnd",
        "Itr Ttr Ltr Ite Tte Lte",
        "gist_tr bow_tr gt_tr gist_te bow_te gt_te",
    ],
)
@pytest.mark.parametrize("one_file_each", [False, True])
def test_names_of_split_variables(tmp_path, names, one_file_each):
    variables = build_variables(names)
    for name, X in variables.items() if one_file_each else ():
        savemat(tmp_path / f"{name}.mat", {"data": X})
    data = xm.load(tmp_path) if one_file_each else load_mat(tmp_path, variables)
    views = (TEXT, IMAGE) if one_file_each and "gist" in names else (IMAGE, TEXT)  # Files are sorted by name.
    assert_dataset(data, views, QUERY)


def test_a_third_view_and_a_separate_database(tmp_path):
    arrays = (IMAGE, TEXT, AUDIO, CLASSES)
    variables = build_variables("I_tr T_tr P_tr L_tr I_te T_te P_te L_te", arrays)
    data = load_mat(tmp_path, variables)
    assert data.view_names == ["image", "text", "P"]
    assert_dataset(data, arrays[:3], QUERY)
    data = load_mat(tmp_path, variables | dict(zip(["I_re", "T_re", "P_re", "L_re"], arrays)))
    np.testing.assert_array_equal(data.database.views["P"], AUDIO)


def test_unused_arrays_and_label_copies_are_reported(tmp_path):
    variables = build_variables("I_tr T_tr L_tr Y_tr I_te T_te L_te Y_te", (IMAGE, TEXT, CLASSES, ONE_HOT))
    with pytest.warns(UserWarning, match="not used: Y_tr .a copy of the labels.*S_tr"):
        data = load_mat(tmp_path, variables | {"S_tr": np.eye(30)})
    assert "S_tr" in data.notes
    assert_dataset(data)


@pytest.mark.parametrize(("views", "labels"), [("fea", "gt"), ("data", "gnd"), ("fea", "truth"), ("X", "Y")])
def test_a_cell_array_of_views(tmp_path, views, labels):
    variables = {views: build_cells(IMAGE, TEXT.T, AUDIO), labels: CLASSES}
    assert_dataset(load_mat(tmp_path, variables), (IMAGE, TEXT, AUDIO))
    assert_dataset(load_mat(tmp_path, variables, views={"X": views}, labels=labels), (IMAGE, TEXT, AUDIO))


def test_labels_per_view_must_be_equal(tmp_path):
    variables = {"data": build_cells(IMAGE.T, TEXT.T), "truelabel": build_cells(CLASSES, CLASSES)}
    assert_dataset(load_mat(tmp_path, variables))
    with pytest.raises(ValueError, match="different labels"):
        load_mat(tmp_path, variables | {"truelabel": build_cells(CLASSES, CLASSES[ORDER])})


def test_y_is_a_view_beside_labels(tmp_path):
    data = load_mat(tmp_path, {"X": IMAGE, "Y": TEXT, "labels": CLASSES})
    assert data.view_names == ["image", "text"]
    assert_dataset(data)


@pytest.mark.parametrize("base", [0, 1])
def test_a_struct_with_row_numbers(tmp_path, base):
    split = {"ind_train": ORDER[:30] + base, "ind_test": ORDER[30:] + base}
    variables = {
        "data": {"X1": IMAGE.T, "X2": TEXT.T, "Y": sparse.csc_array(1.0 * ONE_HOT.T), "split": split}
    }
    assert_dataset(load_mat(tmp_path, variables), query_rows=np.sort(ORDER[30:]))
    assert_dataset(load_mat(tmp_path, variables, views={"a": "data.X2", "b": "data.X1"}), (TEXT, IMAGE))
    assert flatten_path(tmp_path / "set.mat")["data.split.ind_test"].shape == (1, 10)


@pytest.mark.parametrize("axis", [0, 2])
def test_stacked_views(tmp_path, axis):
    views = (TEXT, 2 * TEXT, 3 * TEXT)
    variables = {"y_train": CLASSES[TRAIN], "y_test": CLASSES[QUERY]}
    for name, rows in (("x_train", TRAIN), ("x_test", QUERY)):
        variables[name] = np.stack([X[rows] for X in views], axis)
    assert_dataset(load_mat(tmp_path, variables), views, QUERY)


def test_hdf5_groups(tmp_path):
    with h5py.File(tmp_path / "set.h5", "w") as file:
        file.update(build_variables("train/image train/text train/labels test/image test/text test/labels"))
        file["class_names"] = list("abcd")
    data = xm.load(tmp_path / "set.h5")
    assert data.class_names == list("abcd")
    assert_dataset(data, query_rows=QUERY)


def test_a_file_with_one_variable_is_named_by_its_stem(tmp_path):
    savemat(tmp_path / "image.mat", {"feats": IMAGE})
    sparse.save_npz(tmp_path / "text.npz", sparse.csr_array(TEXT))
    savemat(tmp_path / "labels.mat", {"KINDS": CLASSES})
    assert_dataset(xm.load(tmp_path))


@pytest.mark.parametrize("labels", [ONE_HOT, CLASSES[:, None]])
def test_a_list_file(tmp_path, labels):
    np.save(tmp_path / "image", IMAGE)
    np.save(tmp_path / "text", TEXT)
    lines = [f"images/{row}.jpg {' '.join(map(str, values))}\n" for row, values in enumerate(labels)]
    (tmp_path / "labels.txt").write_text("".join(lines))
    data = xm.load(tmp_path)
    assert data.item_names[3] == "images/3.jpg"
    assert_dataset(data)


def test_the_wiki_layout(tmp_path):
    variables = build_variables("I_tr T_tr T_tfidf_tr I_te T_te T_tfidf_te", (IMAGE, TEXT, AUDIO))
    savemat(tmp_path / "raw_features.mat", variables)
    for name, rows in (("trainset", TRAIN), ("testset", QUERY)):
        lines = [f"t{row}\tp{row}\t{CLASSES[row] + 1}\n" for row in rows]
        (tmp_path / f"{name}_txt_img_cat.list").write_text("".join(lines))
    with pytest.warns(UserWarning, match="not used: T_tfidf_tr, T_tfidf_te"):
        data = xm.load(tmp_path)
    assert data.class_names == list("1234")
    assert_dataset(data, query_rows=QUERY)
    (tmp_path / "categories.list").write_text("a\nb\nc\nd\n")
    views = {"image": ("I_tr", "I_te"), "text": ("T_tfidf_tr", "T_tfidf_te")}
    with pytest.warns(UserWarning, match="not used: T_tr, T_te"):
        data = xm.load(tmp_path / "raw_features.mat", views=views)
    assert data.class_names == list("abcd")
    assert_dataset(data, (IMAGE, AUDIO))
    with pytest.raises(ValueError, match="no variable 'absent'"):
        xm.load(tmp_path, labels=("absent", "absent"))


def test_a_matlab_string_object_in_hdf5(tmp_path):
    with h5py.File(tmp_path / "set.mat", "w") as file:
        file.update({"image": IMAGE.T, "text": TEXT.T, "labels": ONE_HOT.T, "class_names": np.ones((1, 6))})
        file["class_names"].attrs.update({"MATLAB_class": "string", "MATLAB_object_decode": 3})
    with pytest.raises(ValueError, match=r"'class_names' is a MATLAB string object.*cellstr\(\)"):
        xm.load(tmp_path / "set.mat")


def test_a_matlab_string_object_in_version_5(tmp_path):
    def pack_element(element_type, content):
        return np.array([element_type, len(content)], "<u4").tobytes() + content + bytes(-len(content) % 8)

    savemat(tmp_path / "set.mat", {"image": IMAGE, "text": TEXT})
    flags = pack_element(6, np.array([17, 0], "<u4").tobytes())
    names = b"".join(pack_element(1, name) for name in (b"labels", b"MCOS", b"string"))
    with open(tmp_path / "set.mat", "ab") as file:
        file.write(pack_element(14, flags + names + pack_element(14, b"")))
    with pytest.raises(ValueError, match=r"'labels' is a MATLAB string object.*cellstr\(\)"):
        xm.load(tmp_path / "set.mat")


def test_a_huge_array_declared_inside_a_struct(tmp_path):
    path = tmp_path / "set.mat"
    savemat(path, {"data": {"X": build_cells(IMAGE, TEXT, AUDIO), "Y": CLASSES}})
    declared, huge = (np.array(shape, "<i4").tobytes() for shape in ((1, 3), (20_000, 20_000)))
    path.write_bytes(path.read_bytes().replace(declared, huge, 1))
    with pytest.raises(ValueError, match="declares shape"):
        xm.load(path)


@pytest.mark.parametrize("name", ["set.mat", "set.npz", "set.h5"])
def test_a_git_lfs_pointer(tmp_path, name):
    (tmp_path / name).write_text("version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n")
    for path in (tmp_path / name, tmp_path):
        with pytest.raises(ValueError, match="Git LFS pointer"):
            xm.load(path)


def test_an_empty_label_is_no_class(tmp_path):
    names = np.array(["a", "b", "c", ""])[CLASSES]
    data = load_mat(tmp_path, {"image": IMAGE, "text": TEXT, "labels": build_cells(*names)})
    assert data.class_names == list("abc")
    np.testing.assert_array_equal(data.train.labels, ONE_HOT[data.train.rows, :3])


def build_frames():
    splits = np.where(np.arange(40) < 30, "train", "query")
    return {
        "image": pd.DataFrame(IMAGE).add_prefix("f"),
        "text": pd.DataFrame(TEXT).add_prefix("w"),
        "labels": pd.DataFrame({"label": np.array(list("abcd"))[CLASSES], "split": splits}),
    }


def load_frames(directory, frames):
    for name, frame in frames.items():
        frame.to_csv(directory / f"{name}.csv", index=False)
    return xm.load(directory)


@pytest.mark.parametrize("label_heading", ["label", "species"])
@pytest.mark.parametrize("position", ["first", "middle", "last"])
@pytest.mark.parametrize(
    ("headings", "patterns"),
    [
        ("product_id product_id product_id", "{} {} {}"),
        ("artikel nummer ref", "{} {} {}"),
        ("sku sku sku", "p{} p{} p{}"),
        ("file file id", "images/p{}.jpg p{}.txt p{}"),
        ("a b c", "im{}.jpg tags{}.txt {}"),
    ],
)
def test_tables_are_joined_on_their_ids(tmp_path, headings, patterns, position, label_heading):
    frames = build_frames()
    orders = (np.arange(40), ORDER, ORDER[::-1])
    for name, heading, pattern, order in zip(frames, headings.split(), patterns.split(), orders):
        frame = frames[name].rename(columns={"label": label_heading})
        index = {"first": 0, "middle": 1, "last": frame.shape[1]}[position]
        frame.insert(index, heading, [pattern.format(1000 + 7 * row) for row in range(40)])
        frames[name] = frame.iloc[order]
    data = load_frames(tmp_path, frames)
    assert_dataset(data, query_rows=QUERY)
    assert data.feature_names["text"] == ["w0", "w1", "w2", "w3", "w4"]


@pytest.mark.parametrize(
    ("last_id", "message"), [("other", "image has item 'p39', which text lacks"), ("p0", "'p39', which text")]
)
def test_ids_that_do_not_match(tmp_path, last_id, message):
    frames = {
        name: frame.assign(id=[f"p{row}" for row in range(40)]) for name, frame in build_frames().items()
    }
    frames["text"].loc[39, "id"] = last_id
    with pytest.raises(ValueError, match=message):
        load_frames(tmp_path, frames)


@pytest.mark.parametrize("heading", ["class", "target", "kind"])
def test_classes_in_a_view(tmp_path, heading):
    frames = build_frames()
    frames["text"].insert(2, heading, 10 * CLASSES)
    with pytest.raises(ValueError, match=f"text.csv has a column of labels, '{heading}'"):
        load_frames(tmp_path, frames)


def test_a_vocabulary_may_hold_words_such_as_class_and_id(tmp_path):
    counts = (TEXT > 0.5).astype(int)
    text = pd.DataFrame(counts, columns=["id", "class", "index", "category", "total"])
    assert_dataset(load_frames(tmp_path, build_frames() | {"text": text}), (IMAGE, counts))


def test_labels_without_classes(tmp_path):
    frames = build_frames()
    frames["labels"] = frames["labels"].drop(columns="label").assign(id=[f"p{row}" for row in range(40)])
    with pytest.warns(UserWarning, match=r"labels.csv has no classes"):
        assert not load_frames(tmp_path, frames).has_labels


@pytest.mark.parametrize(
    "text",
    [
        "item,a,b\np,-1.38,2\nq,-4,5\nTotal,-5.38,7\n",
        "item,a,b\np,-1.38,2\nq,-4,5\nTOTAL:,,7\n",
        "item,a,b\np,-1.38,2\nq,-4,5\nMean,-2.69,3.5\n",
        "a,b\n-1.38,2\n-4,5\nTotal,7\n",
        "a,b\n(1.38),2\n(4),5\n",
    ],
)
def test_summary_rows_and_accounting_negatives(tmp_path, text):
    (tmp_path / "x.csv").write_text(text)
    table = read_feature_table(tmp_path / "x.csv")
    assert (table.values.tolist(), table.columns) == ([[-1.38, 2], [-4, 5]], ["a", "b"])


@pytest.mark.parametrize("pattern", ["${}", "{}%", "{} kg"])
def test_formatted_numbers_are_not_ids(tmp_path, pattern):
    (tmp_path / "x.csv").write_text(f"a,b\n{pattern.format(1.5)},2\n{pattern.format(2.5)},5\n")
    with pytest.raises(ValueError, match="line 2, column 1"):
        read_feature_table(tmp_path / "x.csv")


@pytest.mark.parametrize("head", ["a,b,c,order_id\n,kg\n", "a,b,c,order_id,empty\n"])
def test_a_header_longer_than_the_row_below_it(tmp_path, head):
    (tmp_path / "x.csv").write_text(head + "1,2,3,70\n4,5,6,71\n")
    table = read_feature_table(tmp_path / "x.csv")
    assert (table.values.tolist(), table.ids) == ([[1, 2, 3], [4, 5, 6]], ["70", "71"])


def test_labels_with_only_numeric_ids(tmp_path):
    with pytest.warns(UserWarning, match="has no classes"):
        data = load_frames(tmp_path, build_frames() | {"labels": pd.DataFrame({"id": 100 + np.arange(40)})})
    assert not data.has_labels


def test_unused_columns_and_files_are_reported(tmp_path):
    frames = build_frames()
    frames["labels"]["colour"] = "red"
    (tmp_path / "labels.xlsx").write_text("unread")
    with pytest.warns(UserWarning, match=r"not used: labels.xlsx .*'colour' of labels.csv"):
        assert load_frames(tmp_path, frames).item_names is None


def test_two_versions_of_a_file_are_not_merged(tmp_path):
    for name in ("a.mat", "b.mat"):
        savemat(tmp_path / name, build_variables("I_tr T_tr L_tr I_te T_te L_te"))
    with pytest.raises(ValueError, match=r"both .*a.mat and .*b.mat hold 'I_tr'"):
        xm.load(tmp_path)
