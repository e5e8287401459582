"""The manual's examples run, its links resolve, and docs/api.md matches the docstrings."""

import glob
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.io import savemat

import xmhash as xm
from xmhash.cli import main
from xmhash.cli.parser import build_parser
from xmhash.methods import METHODS

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
CODE_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
HERE_DOCUMENT = re.compile(r"^cat > (\S+) <<'END'\n(.*?)^END$", re.MULTILINE | re.DOTALL)
# These need an official archive, a download or many minutes, so only their arguments are checked here.
PARSE_ONLY = re.compile(r"xmhash (reproduce|bench|lab|data build (mirflickr|nuswide))\b|.*--features clip")
# These install packages, start servers or run this suite; tests/pipeline and tests/study cover the servers.
EXTERNAL_PROGRAMS = {"pip", "conda", "dask", "git", "cd", ".ci/run", ".ci/pin", ".ci/test-lowest"}
REQUIRED_MODULES = {"deep.md": "torch", "commands.md": "faiss"}


def write_feature_files(views, labels):
    Path("my directory").mkdir()
    for name, X in views.items():
        np.savetxt(f"my directory/{name}.csv", X, delimiter=",")
    np.savetxt("my directory/labels.csv", labels, "%d", ",")
    variables = {"A": views["image"], "B": views["text"], "C": labels}
    for name, array in dict(variables).items():
        variables |= {f"{name}1": array[:200], f"{name}2": array[200:]}
    savemat("mine.mat", variables)


def write_captioned_images(directory, count=30):
    """Write striped images in three orientations, and return each one's file name and caption."""
    Path(directory).mkdir()
    y, x = np.mgrid[:48, :48]
    patterns = {"boat on the sea": x, "red car on the road": y, "tree in the forest": x + y}
    rows = []
    for index in range(count):
        caption, phase = list(patterns.items())[index % 3]
        pixels = 127 + 120 * np.sin(phase / (2 + index / count))
        Image.fromarray(pixels.astype(np.uint8)).save(f"{directory}/{index:03}.jpg")
        rows.append({"file": f"{index:03}.jpg", "text": caption})
    return rows


@pytest.fixture
def namespace(tmp_path, monkeypatch, toy):
    """Create the files and variables that the examples take as given."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XMHASH_CACHE", str(tmp_path / "cache"))
    views, labels = toy()
    write_feature_files(views, labels)
    items = pd.DataFrame(write_captioned_images("photos"))
    items.to_csv("captions.csv", index=False)
    items.assign(labels=items.text.str.split().str[-1]).to_csv("items.csv", index=False)
    Path("new").mkdir()
    shutil.copy("photos/000.jpg", "new/harbor.jpg")
    registered = dict(METHODS)
    mask = np.arange(len(labels)) >= 200
    yield {"xm": xm, "np": np, "X": views["image"], "T": views["text"], "labels": labels, "mask": mask}
    METHODS.clear()
    METHODS.update(registered)


def run_command(line):
    words = shlex.split(line, comments=True)
    if not words or words[0] in EXTERNAL_PROGRAMS:
        return
    if words[0] == "./run_all.sh":
        if words[1:2] in (["test"], ["python"]):
            return
        words = ["xmhash", *([] if words[1:2] in (["bench"], ["lab"]) else ["reproduce"]), *words[1:]]
    if words[0] == "papermill":
        arguments = [str(ROOT / word) if word.startswith("notebooks/") else word for word in words[1:]]
        subprocess.run([sys.executable, "-m", "papermill", *arguments], check=True)
        return
    assert words[0] == "xmhash", f"no rule to run {line!r}"
    if PARSE_ONLY.match(" ".join(words)):
        build_parser().parse_args(words[1:])
    else:
        arguments = [match for word in words[1:] for match in sorted(glob.glob(word)) or [word]]
        assert main(arguments) == 0, line


@pytest.mark.parametrize(
    "page", [page for page in PAGES if CODE_BLOCK.search(page.read_text("utf-8"))], ids=lambda page: page.name
)
def test_examples_run(page, namespace):
    module = REQUIRED_MODULES.get(page.name)
    if module and not find_spec(module):
        pytest.skip(f"{page.name} needs {module}")
    for language, source in CODE_BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(source, page.name, "exec"), namespace)
            continue
        for file_name, content in HERE_DOCUMENT.findall(source):
            Path(file_name).write_text(content, encoding="utf-8")
        for line in HERE_DOCUMENT.sub("", source).replace("\\\n", " ").splitlines():
            run_command(line)


def list_anchors(page):
    text = CODE_BLOCK.sub("", page.read_text("utf-8"))
    headings = re.findall(r"^#+ (.*)$", text, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken.append(link)
    assert not broken


def test_api_page_matches_the_docstrings():
    generator = runpy.run_path(str(ROOT / "docs" / "generate_api.py"))
    actual = generator["OUTPUT_PATH"].read_text("utf-8")
    assert actual == generator["render_api_page"](), "run docs/generate_api.py"
