"""Build the embedded `emoji-clip` set from OpenMoji 17.0.0 (CC BY-SA 4.0). Run build_emoji.py first.

pip install resvg-py 'xmhash[deep]'
npm pack openmoji@17.0.0 && tar xzf openmoji-17.0.0.tgz
python data/build_emoji_clip.py package
"""

import sys
from pathlib import Path

import numpy as np
from build_emoji import get_drawing_path, get_entry_text, read_entries, render_svg

from xmhash._core.atomic_io import replace_atomically
from xmhash.data import extract, get_known_words, load
from xmhash.data.clip_loaders import quantize_vectors
from xmhash.data.features.clip import build_clip_specs
from xmhash.data.loaders import EMBEDDED_DIRECTORY

CLIP_SIDE = 224


def compute_vectors(package: Path, entries: list[dict], words: list[str]) -> dict[str, np.ndarray]:
    specs = build_clip_specs()
    drawings = [render_svg(get_drawing_path(package, entry), CLIP_SIDE) for entry in entries]
    return {
        "image": extract(specs["image"], drawings),
        "text": extract(specs["text"], [get_entry_text(entry) for entry in entries]),
        "words": extract(specs["text"], words),
    }


def write_vectors(vectors: dict[str, np.ndarray]) -> None:
    arrays = {}
    for name, X in vectors.items():
        arrays |= quantize_vectors(name, X)
    with replace_atomically(EMBEDDED_DIRECTORY / "emoji-clip.npz") as path, path.open("wb") as file:
        np.savez_compressed(file, **arrays)


def main(package: Path) -> None:
    words = get_known_words(load("emoji").extractors["text"])
    write_vectors(compute_vectors(package, read_entries(package), words))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
