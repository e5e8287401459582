"""MAT, NPZ and NPY files in every layout, and the ways in which they go wrong."""

import io
import struct
import tracemalloc
import zipfile

import h5py
import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat

import xmhash as xm

pytestmark = pytest.mark.filterwarnings("ignore:No split was given")

rng = np.random.default_rng(0)
N, TRAIN_COUNT = 30, 24
IMAGE, TEXT = rng.normal(size=(N, 7)), (rng.random((N, 5)) < 0.4).astype(float)
CLASSES = np.arange(N) % 3
ONE_HOT = np.eye(3, dtype=int)[CLASSES]


def save_v73(path, variables):
    """Write as MATLAB's -v7.3 does: HDF5 after a 512-byte preamble, with every array transposed."""

    def write_node(group, name, value):
        if sparse.issparse(value):
            value, node = sparse.csc_array(value), group.create_group(name)
            node.attrs["MATLAB_sparse"] = np.uint64(value.shape[0])
            node["data"], node["ir"], node["jc"] = (
                value.data,
                np.uint64(value.indices),
                np.uint64(value.indptr),
            )
        elif isinstance(value, str):
            node = group.create_dataset(name, data=np.frombuffer(value.encode("utf-16-le"), "<u2")[:, None])
            node.attrs["MATLAB_class"] = np.bytes_("char")
        elif value.dtype == object:
            refs = [
                write_node(group.require_group("#refs#"), f"{name}{i}", v).ref
                for i, v in enumerate(value.flat)
            ]
            node = group.create_dataset(name, data=np.array(refs)[:, None], dtype=h5py.ref_dtype)
            node.attrs["MATLAB_class"] = np.bytes_("cell")
        else:
            node = group.create_dataset(name, data=np.atleast_2d(value).T)
        return node

    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            write_node(file, name, value)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


def write_variables(directory, kind, variables, name="set"):
    path = directory / f"{name}.{'npz' if kind == 'npz' else 'mat'}"
    if kind == "npz":
        np.savez_compressed(path, **variables)
    elif kind == "v73":
        save_v73(path, variables)
    else:
        savemat(path, variables, do_compression=kind == "v7")
    return path


def build_cell_array(*values):
    array = np.empty(len(values), object)
    for i, value in enumerate(values):
        array[i] = value
    return array


def build_variables(names, *rows, labels=ONE_HOT):
    parts = [X[index] for index in rows for X in (IMAGE, TEXT, labels)]
    return dict(zip(names.split(), parts, strict=True))


TRAIN, QUERY, ALL = slice(TRAIN_COUNT), slice(TRAIN_COUNT, N), slice(N)
LAYOUTS = {
    "tr te": build_variables("I_tr T_tr L_tr I_te T_te L_te", TRAIN, QUERY),
    "tr db te": build_variables("I_tr T_tr L_tr I_db T_db L_db I_te T_te L_te", TRAIN, TRAIN, QUERY),
    "dlfh": build_variables("XDatabase YDatabase databaseL XTest YTest testL", TRAIN, QUERY),
    "all": build_variables("XAll YAll LAll", ALL),
    "numbered": build_variables("X1 X2 Y", ALL, labels=CLASSES[:, None] + 1),
    "plain": build_variables("image text labels", ALL),
}


def assert_dataset(data, labels=ONE_HOT):
    assert data.view_names == ["image", "text"] and data.database is data.train
    assert sorted([*data.train.rows, *data.query.rows]) == list(range(N))
    for split in (data.train, data.query):
        for X, expected in zip(split.views.values(), (IMAGE, TEXT)):
            np.testing.assert_array_equal(X.toarray() if sparse.issparse(X) else X, expected[split.rows])
        np.testing.assert_array_equal(split.labels, labels[split.rows])


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("kind", ["v5", "v7", "v73", "npz", "v7 sparse", "v73 sparse"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(tmp_path, layout, kind, transpose):
    convert = sparse.csc_array if "sparse" in kind else np.asarray
    variables = {name: convert(1.0 * (X.T if transpose else X)) for name, X in LAYOUTS[layout].items()}
    data = xm.load(write_variables(tmp_path, kind.split()[0], variables))
    assert_dataset(data)
    assert sparse.issparse(data.train.views["text"]) == ("sparse" in kind)
    if len(variables) > 3:
        assert data.query.rows.tolist() == list(range(TRAIN_COUNT, N))


@pytest.mark.parametrize("kind", ["v7", "v73"])
@pytest.mark.parametrize("name", ["y", "Y"])
def test_cell_arrays_of_views_and_names(tmp_path, kind, name):
    names = ["ant", "bee", "猫"]
    variables = {
        "X": build_cell_array(IMAGE.T, sparse.csc_array(TEXT.T)),
        name: build_cell_array(*(names[c] for c in CLASSES)),
    }
    data = xm.load(write_variables(tmp_path, kind, variables))
    assert_dataset(data)
    assert data.class_names == names


def test_three_files_in_mixed_versions_beside_raw_pixels(tmp_path):
    write_variables(tmp_path, "v73", {"IAll": np.zeros((N, 3, 4, 4), np.uint8)}, "iall")
    write_variables(tmp_path, "v73", {"YAll": TEXT}, "yall")
    write_variables(tmp_path, "v5", {"LAll": ONE_HOT.T}, "lall")
    with pytest.raises(ValueError, match=r"IAll.*raw pixels"):
        xm.load(tmp_path)
    write_variables(tmp_path, "v7", {"XAll": IMAGE}, "xall")
    assert_dataset(xm.load(tmp_path))


def test_a_database_larger_than_the_training_rows(tmp_path):
    variables = build_variables("I_tr T_tr L_tr I_db T_db L_db I_te T_te L_te", slice(9), TRAIN, QUERY)
    data = xm.load(write_variables(tmp_path, "v7", variables))
    assert (len(data.train), len(data.database), len(data.query)) == (9, TRAIN_COUNT, N - TRAIN_COUNT)
    np.testing.assert_array_equal(data.database.views["image"], IMAGE[TRAIN])


@pytest.mark.parametrize("kind", ["v7", "npz"])
@pytest.mark.parametrize(
    "labels",
    [
        CLASSES,
        CLASSES + 1,
        CLASSES[:, None] + 1.0,
        np.array(["a", "bb", "c"])[CLASSES],
        ONE_HOT > 0,
        2 * ONE_HOT - 1,
    ],
)
def test_label_forms_mean_the_same(tmp_path, kind, labels):
    variables = build_variables("I_tr T_tr L_tr I_te T_te L_te", TRAIN, QUERY, labels=labels)
    assert_dataset(xm.load(write_variables(tmp_path, kind, variables)))


@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("n_query", [1, 3, 5, 7])
def test_as_many_queries_as_features_or_classes(tmp_path, n_query, transpose):
    variables = build_variables("I_tr T_tr L_tr I_te T_te L_te", slice(N - n_query), slice(N - n_query, N))
    assert_dataset(
        xm.load(
            write_variables(tmp_path, "v7", {name: X.T if transpose else X for name, X in variables.items()})
        )
    )


def test_classes_line_up_when_a_split_lacks_one(tmp_path):
    classes = np.r_[CLASSES[:TRAIN_COUNT] + 1, [3, 3, 2, 2, 4, 4]]
    variables = build_variables("I_tr T_tr L_tr I_te T_te L_te", TRAIN, QUERY, labels=classes)
    assert_dataset(xm.load(write_variables(tmp_path, "v7", variables)), np.eye(4)[classes - 1])


def test_a_column_of_zeros_and_ones_is_two_classes():
    data = xm.Dataset.from_arrays({"image": IMAGE, "text": TEXT}, (CLASSES[:, None] > 0) * 1)
    assert_dataset(data, np.eye(2)[(CLASSES > 0) * 1])


def test_unknown_variables_are_listed_and_can_be_named(tmp_path):
    path = write_variables(tmp_path, "v7", {"A": IMAGE, "B": TEXT, "C": CLASSES, "Q": np.arange(N) < 4})
    with pytest.raises(ValueError, match="holds A, B, C, Q"):
        xm.load(path)
    with pytest.raises(ValueError, match="no variable 'D'; it holds A, B, C, Q"):
        xm.load(path, views={"image": "A", "text": "D"}, labels="C")
    data = xm.load(path, views={"image": "A", "text": "B"}, labels="C", is_query="Q")
    assert_dataset(data)
    assert data.query.rows.tolist() == [0, 1, 2, 3]


def test_a_missing_split_is_seeded_and_reported(tmp_path):
    path = write_variables(tmp_path, "npz", LAYOUTS["all"])
    with pytest.warns(UserWarning, match="6 of 30 rows were drawn as queries with seed 0"):
        data = xm.load(path)
    assert "seed 0" in data.notes
    assert data.fingerprint == xm.load(path).fingerprint != xm.load(path, seed=1).fingerprint


def test_a_directory_of_npy_files_ignores_saved_models_and_sets(tmp_path):
    for name, X in {
        "image": IMAGE,
        "text": TEXT.T,
        "labels": CLASSES,
        "is_query": np.arange(N) >= TRAIN_COUNT,
    }.items():
        np.save(tmp_path / name, X)
    data = xm.load(tmp_path)
    data.save(tmp_path / "copy.npz")
    xm.SCAGH(8).fit(data.train.views, data.train.labels).save(tmp_path / "model.npz")
    assert_dataset(xm.load(tmp_path))
    with pytest.raises(ValueError, match="saved model, not a data set"):
        xm.load(tmp_path / "model.npz")


def test_a_missing_path_creates_nothing(tmp_path):
    with pytest.raises(FileNotFoundError, match="no file or directory"):
        xm.load(tmp_path / "a" / "set.mat")
    assert not list(tmp_path.iterdir())
    with pytest.raises(ValueError, match=r"unknown data set 'wikki'.*wiki"):
        xm.load("wikki")


@pytest.mark.parametrize("kind", ["v5", "v7", "v73", "npz"])
def test_every_truncation_of_a_file_is_rejected_by_name(tmp_path, kind):
    path = write_variables(tmp_path, kind, LAYOUTS["all"])
    content = path.read_bytes()
    for size in range(0, len(content) - 8, len(content) // 40):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match=path.name):
            xm.load(path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"I_tr": np.zeros((TRAIN_COUNT, 4, 4, 3))}, "I_tr.*raw pixels"),
        ({"T_te": np.where(np.arange(6)[:, None] == 4, np.inf, TEXT[QUERY])}, "query.*'text'.*row 4"),
        (
            {"I_tr": np.where(np.arange(TRAIN_COUNT)[:, None] == 2, np.nan, IMAGE[TRAIN])},
            "'image'.*NaN.*row 2",
        ),
        ({"T_tr": TEXT[: TRAIN_COUNT - 1]}, "unequal row counts.*'text' has 23"),
        ({"I_te": IMAGE[QUERY, :4]}, "7 columns in training but 4"),
        ({"L_te": ONE_HOT[QUERY, :2]}, "same classes"),
        ({"L_tr": 2 * ONE_HOT[TRAIN]}, "only 0/1 or only ±1"),
        ({"I_tr": IMAGE[TRAIN] * 1j}, "complex"),
    ],
)
@pytest.mark.parametrize("kind", ["v7", "v73", "npz"])
def test_bad_content_is_named(tmp_path, kind, change, message):
    with pytest.raises(ValueError, match=message):
        xm.load(write_variables(tmp_path, kind, LAYOUTS["tr te"] | change))


def test_pickled_arrays_are_not_loaded(tmp_path):
    with pytest.raises(ValueError, match="pickled"):
        xm.load(write_variables(tmp_path, "npz", LAYOUTS["all"] | {"LAll": CLASSES.astype(object)}))


def build_npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f8", "fortran_order": False, "shape": shape})
    return header.getvalue()


@pytest.mark.parametrize("shape", [(100_000, 5_000), (1_000_000, 1_000_000), (2_000_000_000, 2)])
@pytest.mark.parametrize("kind", ["npy", "npz", "v5", "v73"])
def test_a_small_file_that_declares_a_huge_array(tmp_path, kind, shape):
    write_variables(tmp_path, "npz", {"YAll": TEXT, "LAll": ONE_HOT}, "rest")
    if kind == "npy":
        (tmp_path / "XAll.npy").write_bytes(build_npy_header(shape))
    elif kind == "npz":
        with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
            archive.writestr("XAll.npy", build_npy_header(shape))
    elif kind == "v5":
        path = write_variables(tmp_path, "v5", {"XAll": IMAGE})
        path.write_bytes(path.read_bytes().replace(struct.pack("<2i", N, 7), struct.pack("<2i", *shape), 1))
    else:
        with h5py.File(tmp_path / "x.mat", "w") as file:
            file.create_dataset("XAll", shape, "f8", chunks=(2, 2))
    tracemalloc.start()
    with pytest.raises(ValueError, match="declares shape"):
        xm.load(tmp_path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**25


@pytest.mark.parametrize("kind", ["v7", "v73"])
def test_a_huge_empty_sparse_array(tmp_path, kind):
    huge = sparse.csc_array(([1.0], ([0], [0])), shape=(2_000_000_000, 7))
    with pytest.raises(ValueError, match="declares shape"):
        xm.load(write_variables(tmp_path, kind, LAYOUTS["all"] | {"XAll": huge}))


@pytest.mark.parametrize("name", ["cell_array", "integer_labels", "one_hot", "v73"])
def test_wiki_as_people_circulate_it(shared_data, name):
    wiki, data = xm.load("wiki"), xm.load(shared_data / "packagings" / f"wiki_{name}.mat")
    if name != "cell_array":  # which has no split
        assert data.fingerprint == wiki.fingerprint
    for split in (data.train, data.query):
        for view, X in split.views.items():
            assert (np.vstack([wiki.train.views[view], wiki.query.views[view]])[split.rows] == X).all()
        assert (split.labels == np.vstack([wiki.train.labels, wiki.query.labels])[split.rows]).all()


def test_mirflickrs_circulated_tags_and_labels(shared_data, tmp_path):
    for part in ("yall", "lall"):
        (tmp_path / f"{part}.mat").symlink_to(shared_data / "packagings" / f"mirflickr25k-{part}.mat")
    np.save(tmp_path / "XAll.npy", np.zeros((20015, 2)))
    assert "18,015 database, 2,000 query; image: 2, text: 1,386; 24 classes" in repr(xm.load(tmp_path))


def test_a_struct_beside_the_features_is_reported(tmp_path):
    with pytest.warns(UserWarning, match="not used: about.year"):
        assert_dataset(xm.load(write_variables(tmp_path, "v7", LAYOUTS["plain"] | {"about": {"year": 2010}})))


def test_names_stored_as_bytes(tmp_path):
    names = np.array([name.encode() for name in ("a", "b", "é")])
    data = xm.load(write_variables(tmp_path, "npz", LAYOUTS["plain"] | {"labels": names[CLASSES]}))
    assert_dataset(data)
    assert data.class_names == ["a", "b", "é"]
