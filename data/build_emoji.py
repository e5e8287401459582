"""Build the embedded `emoji` set from OpenMoji 17.0.0 (CC BY-SA 4.0).

pip install resvg-py
npm pack openmoji@17.0.0 && tar xzf openmoji-17.0.0.tgz
python data/build_emoji.py package
"""

import io
import json
import sys
from pathlib import Path

import numpy as np
import resvg_py
from PIL import Image

from xmhash.data import Dataset, extract
from xmhash.data.features.words import build_vocabulary, compute_word_indicators
from xmhash.data.loaders import EMBEDDED_DIRECTORY, SHEET_COLUMNS, THUMBNAIL_SIDE, get_thumbnail_box
from xmhash.data.serialization import write_dataset_fields
from xmhash.data.split import draw_split_indices

EXCLUDED_GROUPS = {"component", "extras-openmoji", "extras-unicode"}


def render_svg(svg: Path, side: int) -> Image.Image:
    png = resvg_py.svg_to_bytes(
        svg_string=svg.read_text("utf-8"),
        width=side,
        height=side,
        background="#ffffff",
        skip_system_fonts=True,
    )
    return Image.open(io.BytesIO(bytes(png))).convert("RGB")


def read_entries(package: Path) -> list[dict]:
    entries = json.loads((package / "data" / "openmoji.json").read_text("utf-8"))
    return [entry for entry in entries if not entry["skintone"] and entry["group"] not in EXCLUDED_GROUPS]


def get_drawing_path(package: Path, entry: dict) -> Path:
    return package / "color" / "svg" / f"{entry['hexcode']}.svg"


def get_entry_text(entry: dict) -> str:
    return " ".join(entry[key] for key in ("annotation", "tags", "openmoji_tags"))


def main(package: Path) -> None:
    entries = read_entries(package)
    drawings = [get_drawing_path(package, entry) for entry in entries]
    texts = [get_entry_text(entry) for entry in entries]
    vocabulary = build_vocabulary(texts)
    views = {
        "image": extract({"kind": "gist"}, [render_svg(svg, 128) for svg in drawings]).astype(np.float16),
        "text": compute_word_indicators(texts, vocabulary).toarray().astype(np.float16),
    }
    data = Dataset.from_arrays(
        views,
        [entry["group"] for entry in entries],
        is_query=np.isin(range(len(entries)), draw_split_indices(len(entries), 400, None, seed=0)[2]),
        notes="OpenMoji 17.0.0 (openmoji.org, CC BY-SA 4.0): GIST of each drawing, and the words of its name "
        "and tags. The 400 queries were drawn with seed 0.",
        extractors={"image": {"kind": "gist"}, "text": {"kind": "words", "vocabulary": vocabulary}},
        captions=[entry["annotation"] for entry in entries],
    )
    write_dataset_fields(vars(data), EMBEDDED_DIRECTORY / "emoji.npz", {name: name for name in views}, views)

    sheet = Image.new(
        "RGB", (THUMBNAIL_SIDE * SHEET_COLUMNS, get_thumbnail_box(len(entries) - 1)[3]), "white"
    )
    for row, svg in enumerate(drawings):
        sheet.paste(render_svg(svg, THUMBNAIL_SIDE), get_thumbnail_box(row))
    sheet.save(EMBEDDED_DIRECTORY / "emoji.webp", quality=85, method=6)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
