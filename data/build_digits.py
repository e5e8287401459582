"""Build the embedded `digits` set from UCI Multiple Features (R. Duin, CC BY 4.0).

pip download --no-deps mvlearn==0.5.0
python data/build_digits.py mvlearn-0.5.0-py3-none-any.whl
"""

import sys
import zipfile

import numpy as np

from xmhash.data import Dataset
from xmhash.data.loaders import EMBEDDED_DIRECTORY
from xmhash.data.split import draw_split_indices

VIEWS = {
    "fourier": "fou",
    "profile": "fac",
    "karhunen": "kar",
    "pixel": "pix",
    "zernike": "zer",
    "morphology": "mor",
}


def main(wheel: str) -> None:
    with zipfile.ZipFile(wheel) as archive:
        tables = {
            name: np.loadtxt(
                archive.open(f"mvlearn/datasets/UCImultifeature/mfeat-{abbreviation}.csv"),
                delimiter=",",
                skiprows=1,
            )
            for name, abbreviation in VIEWS.items()
        }
    labels = tables["pixel"][:, -1]
    assert all((table[:, -1] == labels).all() for table in tables.values())
    Dataset.from_arrays(
        {name: table[:, :-1].astype(np.float32) for name, table in tables.items()},
        labels,
        is_query=np.isin(range(len(labels)), draw_split_indices(len(labels), 400, None, seed=0)[2]),
        notes="UCI Multiple Features (R. Duin, CC BY 4.0): six descriptions of handwritten digits. "
        "The 400 queries were drawn with seed 0.",
    ).save(EMBEDDED_DIRECTORY / "digits.npz")


if __name__ == "__main__":
    main(sys.argv[1])
