"""Reading a notebook's parameters cell."""

import ast
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from xmhash._core import config
from xmhash._core.parameters import coerce_to_default_type, parse_value
from xmhash.data import DATASETS


def get_notebook_directory() -> Path:
    """Return the directory of the shipped notebooks: in an installed package, or at the top of a clone."""
    package = Path(__file__).parents[1]
    return package / "notebooks" if (package / "notebooks").is_dir() else package.parents[1] / "notebooks"


def resolve_source(name_or_path: str, base_directory: Path) -> str:
    """Return a named set's name, or the absolute path of a user's data set.

    A single word that is neither is returned unchanged, so that `load` lists the known names.
    """
    path = base_directory / Path(name_or_path).expanduser()
    is_single_word = name_or_path == path.stem
    if name_or_path in DATASETS or not name_or_path or (is_single_word and not path.exists()):
        return name_or_path
    return str(path.parent.resolve() / path.name if path.is_symlink() else path.resolve())


def read_default_parameters(path: Path) -> dict[str, Any]:
    """Return the assignments in a notebook's parameters cell. A value that is not a literal becomes None."""
    cells = json.loads(path.read_text("utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", ())]
    return {
        target.id: _evaluate_literal(statement.value)
        for statement in ast.parse("\n".join(sources)).body
        if isinstance(statement, ast.Assign)
        for target in statement.targets
        if isinstance(target, ast.Name)
    }


def _evaluate_literal(node: ast.expr) -> Any:
    try:
        return ast.literal_eval(node)
    except ValueError:
        return None


def collect_parameters(notebook: str, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """Return a running notebook's parameters, each converted to the type of its default.

    The names are those in the parameters cell of the shipped notebook and of the user's copy.
    """
    directories = config.get_project_root() / "notebooks", Path.cwd(), get_notebook_directory()
    paths = [directory / f"{notebook}.ipynb" for directory in directories]
    if not any(path.is_file() for path in paths):
        searched = ", ".join(dict.fromkeys(map(str, directories)))
        raise FileNotFoundError(f"{notebook}.ipynb is not in {searched}; pass the notebook's own file name")
    defaults: dict[str, Any] = {}
    for path in filter(Path.is_file, paths):  # the shipped notebook comes last, so its types apply
        defaults |= read_default_parameters(path)
    return {
        name: _convert_value(name, namespace[name], default)
        for name, default in defaults.items()
        if name in namespace
    }


def _convert_value(name: str, value: Any, default: Any) -> Any:
    if isinstance(value, str) and not isinstance(default, str | None):
        value = parse_value(value)  # papermill's -p passes lists and "false" as strings
    elif isinstance(value, tuple | range):
        value = list(value)
    elif hasattr(value, "tolist"):  # a NumPy array or scalar
        value = value.tolist()
    return coerce_to_default_type(name, value, default)
