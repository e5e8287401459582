"""Saved codes in every spelling and encoding, against `mean_average_precision` on the plain arrays."""

import numpy as np
import pytest
from scipy.io import loadmat, savemat

import xmhash as xm
from xmhash.data.io.codes import read_codes

ROLES = "q_img", "q_txt", "r_img", "r_txt", "q_l", "r_l"


def generate_codes(query_count=12, row_count=40, n_bits=16):
    rng = np.random.default_rng(0)
    centers = rng.normal(size=(4, n_bits))
    arrays = {}
    for split, count in (("q", query_count), ("r", row_count)):
        classes = rng.permutation(count) % 4
        arrays[f"{split}_l"] = np.eye(4)[classes]
        for view in ("img", "txt"):
            arrays[f"{split}_{view}"] = np.sign(centers[classes] + rng.normal(size=(count, n_bits)))
    return arrays


CODES = generate_codes()


def compute_expected_maps(codes=CODES, **options):
    pairs = ("q_img", "r_txt"), ("q_txt", "r_img")
    return [
        xm.mean_average_precision(codes[a], codes[b], codes["q_l"], codes["r_l"], **options) for a, b in pairs
    ]


def compute_maps(source, **options):
    return xm.evaluate_codes(source, **options)["map"].tolist()


def convert_codes(convert):
    return {name: X if name.endswith("_l") else convert(X) for name, X in CODES.items()}


def pack_bytes(B):
    return np.packbits(B > 0, axis=1)


@pytest.mark.parametrize(
    "names",
    [
        "q_img q_txt r_img r_txt q_l r_l",
        "qBX qBY rBX rBY query_L retrieval_L",
        "tBX tBY dBX dBY testL databaseL",
        "qu_BI qu_BT re_BI re_BT qu_L re_L",
        "qB_img qB_txt rB_img rB_txt qL rL",
        "BxTest ByTest BxTrain ByTrain L_te L_tr",
        "Query_Image_Codes Query_Text_Codes db_image_codes db_text_codes query_labels db_labels",
        "test.image test.text database.image database.text test.label database.label",
    ],
)
def test_usual_names_are_recognized(names):
    result = xm.evaluate_codes({name: CODES[role] for name, role in zip(names.split(), ROLES)})
    assert result[["query", "target"]].values.tolist() == [["image", "text"], ["text", "image"]]
    assert result["map"].tolist() == compute_expected_maps()


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize(
    "convert",
    [
        lambda B: B > 0,
        lambda B: (B > 0).astype(np.uint8),
        lambda B: B * np.random.default_rng(0).uniform(0.1, 3, B.shape),
        pack_bytes,
        lambda B: pack_bytes(B).view(np.uint16),
    ],
)
def test_encodings_and_orientations_agree(convert, is_transposed, tmp_path):
    savemat(
        tmp_path / "codes.mat",
        {name: X.T if is_transposed else X for name, X in convert_codes(convert).items()},
    )
    result = xm.evaluate_codes(tmp_path / "codes.mat", at=7, ties="stable")
    assert result["map"].tolist() == compute_expected_maps(at=7, ties="stable")
    assert result["bits"].tolist() == [16, 16]


@pytest.mark.parametrize("sizes", [(16, 40, 16), (20, 20, 4), (12, 14, 64)])
def test_orientation_with_coinciding_sizes(sizes):
    codes = generate_codes(*sizes)
    assert (
        compute_maps(codes)
        == compute_maps({name: X.T for name, X in codes.items()})
        == compute_expected_maps(codes)
    )


@pytest.mark.parametrize(
    ("suffix", "write"), [("npy", np.save), ("csv", lambda *a: np.savetxt(*a, "%d", ","))]
)
def test_a_directory_with_class_numbers(suffix, write, tmp_path):
    for name, X in CODES.items():
        write(tmp_path / f"{name}.{suffix}", X.argmax(axis=1) + 1 if name.endswith("_l") else X)
    assert compute_maps(tmp_path) == compute_expected_maps()


def test_a_packed_struct_with_separate_labels(tmp_path):
    path, labels = tmp_path / "16bits.mat", (CODES["q_l"], CODES["r_l"])
    result = {name: pack_bytes(CODES[role]) for name, role in zip(["tBX", "tBY", "dBX", "dBY"], ROLES)}
    savemat(path, {"result": result | {"codeX": CODES["r_img"], "trainTime": 1.5}})
    np.savez(tmp_path / "labels.npz", L_te=labels[0], L_db=labels[1])
    all_labels = np.vstack(labels)
    data = xm.Dataset.from_arrays({"a": all_labels, "b": all_labels}, all_labels, np.arange(52) < 12)
    for given in (labels, tmp_path / "labels.npz", data):
        assert compute_maps(path, labels=given) == compute_expected_maps()
    assert compute_maps(loadmat(path), labels=labels) == compute_expected_maps()
    codes = read_codes(path, default_labels=data)
    assert codes.has_labels_of(data) and not codes.has_labels_of(data.resplit(12))
    with pytest.raises(ValueError, match="cannot identify the query labels"):
        xm.evaluate_codes(path)
    with pytest.warns(UserWarning, match="chance"):
        xm.evaluate_codes(path, labels=(np.roll(labels[0], 1, axis=1), labels[1]))
    with pytest.raises(ValueError, match="xmhash score"):
        xm.load(path)


def test_named_variables_and_one_direction():
    arrays = {"A": CODES["q_txt"], "B": CODES["r_img"], "C": CODES["q_l"], "r_l": CODES["r_l"]}
    assert (
        compute_maps(arrays, variables={"q_txt": "A", "r_img": "B", "q_l": "C"})
        == compute_expected_maps()[1:]
    )
    with pytest.raises(ValueError, match="cannot identify the query codes"):
        xm.evaluate_codes(arrays)


def test_shared_database_codes_beside_features():
    arrays = {
        "Bx_te": CODES["q_img"],
        "By_te": CODES["q_txt"],
        "B_tr": CODES["r_img"],
        "I_te": np.ones((12, 16)),
    }
    expected = compute_expected_maps(CODES | {"r_txt": CODES["r_img"]})
    assert compute_maps(arrays | {"L_te": CODES["q_l"], "L_tr": CODES["r_l"]}) == expected


def test_each_direction_may_have_its_own_length():
    codes = CODES | {name: CODES[name][:, :8] for name in ("q_txt", "r_img")}
    assert compute_maps(codes) == compute_expected_maps(codes)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (convert_codes(lambda B: B / 4 + 0.5), "subtract 0.5"),
        (convert_codes(lambda B: B.astype(np.int8).astype(np.uint8)), "only the values 1 and 255"),
        (convert_codes(lambda B: pack_bytes(B).astype(float)), "packed=True"),
        (CODES | {"q_img": CODES["q_img"] * np.nan}, "NaN"),
        (CODES | {"q_img": CODES["q_img"][:, :8]}, "do not match"),
        (CODES | {"r_l": CODES["r_l"][1:]}, "do not match the codes"),
        (CODES | {"query_image": CODES["q_img"]}, "several variables"),
    ],
)
def test_ambiguous_or_inconsistent_arrays_are_rejected(arrays, message):
    with pytest.raises(ValueError, match=message):
        xm.evaluate_codes(arrays)


def test_bytes_in_another_type_are_read_on_request():
    assert compute_maps(convert_codes(lambda B: pack_bytes(B) * 1.0), packed=True) == compute_expected_maps()


def test_load_points_to_score(tmp_path):
    np.savez(tmp_path / "codes.npz", **CODES)
    with pytest.raises(ValueError, match="xmhash score"):
        xm.load(tmp_path / "codes.npz")


@pytest.mark.parametrize("radius", [0, 3, 8, 99])
def test_radius_metrics_equal_brute_force(radius):
    codes = CODES | {"q_l": CODES["q_l"] * [1, 1, 1, 0]}
    is_within = (codes["q_img"][:, None] != codes["r_txt"]).sum(axis=2) <= radius
    is_relevant = codes["q_l"] @ codes["r_l"].T > 0
    hit_counts = (is_within & is_relevant).sum(axis=1)
    row = xm.evaluate_codes(codes, radius=radius).iloc[0]
    assert row["radius_precision"] == pytest.approx(np.mean(hit_counts / is_within.sum(axis=1).clip(1)))
    assert row["radius_recall"] == pytest.approx(np.mean(hit_counts / is_relevant.sum(axis=1).clip(1)))
    assert row["radius_coverage"] == pytest.approx(is_within.any(axis=1).mean())
    assert row["queries_without_relevant"] == 3
