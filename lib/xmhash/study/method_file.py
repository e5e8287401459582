"""A method in a user's own file, named as FILE.py:CLASS, in a form that any worker can import."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType

from xmhash.methods import METHODS, Hasher, register
from xmhash.study.source_import import ModuleSource, SourceFinder, use_sources

REQUIRED_PARAMETERS = "n_bits", "random_state"


@dataclass(frozen=True, eq=False)
class MethodFile:
    """A class, with the source of its module and helper modules at the time of `read_method_file`."""

    module_name: str
    class_name: str
    sources: dict[str, ModuleSource]
    directories: list[str]  # searched for the modules that `sources` lacks

    @property
    def name(self) -> str:
        """FILE.py:CLASS, without the directory."""
        return f"{Path(self.sources[self.module_name].path).name}:{self.class_name}"

    def compute_digest(self) -> str:
        """Return a digest of the source of all modules."""
        texts = sorted((name, source.text) for name, source in self.sources.items())
        return hashlib.sha256(repr(texts).encode()).hexdigest()[:16]

    @contextmanager
    def register_class(self, action: str) -> Iterator[type[Hasher]]:
        """Import the class anew, and register it as `name` within the block.

        Raises
        ------
        ValueError
            For any error of the import or the block. The message names `action` and the user's source line.
        """
        with use_sources(self.sources, self.directories) as finder, _convert_errors(action, finder):
            method_class = getattr(import_module(self.module_name), self.class_name)
            register(self.name, method_class)
            try:
                yield method_class
            finally:
                del METHODS[self.name.lower()]


def split_file_reference(reference: str) -> tuple[Path, str]:
    """Split FILE.py:CLASS into the path and the class name, which is empty for FILE.py alone."""
    path, _, class_name = (f"{reference}:" if reference.lower().endswith(".py") else reference).rpartition(
        ":"
    )
    return Path(path).expanduser(), class_name


def read_method_file(reference: str, base_directory: Path) -> MethodFile:
    """Import FILE.py:CLASS, check the class, and record the source of the user's modules that it imports.

    CLASS may be omitted if the file defines one method. A relative path starts at `base_directory`.
    """
    path, class_name = split_file_reference(reference)
    path = (base_directory / path).resolve()
    if not path.is_file():
        raise FileNotFoundError(f"the method file {path} does not exist; write a method as FILE.py:CLASS")
    if path.suffix.lower() != ".py":
        raise ValueError(f"a method file must be Python source, as in FILE.py:CLASS, not {path.name!r}")
    module_name, directories = _locate_module(path)
    sources = {module_name: ModuleSource(str(path), path.read_bytes())}
    with use_sources(sources, directories) as finder:
        with _convert_errors(f"importing {path.name}", finder):
            module = import_module(module_name)
        class_name = _select_class_name(module, class_name, path.name)
        _check_constructor(getattr(module, class_name))
        finder.read_deferred_imports()
    return MethodFile(module_name, class_name, finder.sources, directories)


def _locate_module(path: Path) -> tuple[str, list[str]]:
    """Return a file's module name, and the directories to import from: its own and its package's parent."""
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file() and root.name.isidentifier():
        parts, root = [root.name, *parts], root.parent
    is_reserved = parts[0] in (*sys.stdlib_module_names, "xmhash", "__main__")
    if is_reserved or not path.stem.isidentifier():
        return "xmhash_method_file", [str(path.parent)]
    return ".".join(parts), list(dict.fromkeys([str(root), str(path.parent)]))


def _select_class_name(module: ModuleType, class_name: str, file_name: str) -> str:
    classes = {
        name: value
        for name, value in vars(module).items()
        if inspect.isclass(value) and issubclass(value, Hasher) and value is not Hasher
    }
    defined_names = [name for name, value in classes.items() if value.__module__ == module.__name__]
    if class_name in classes:
        return class_name
    if not class_name and len(defined_names) == 1:
        return defined_names[0]
    if hasattr(module, class_name):
        raise ValueError(f"{class_name} in {file_name} must be a subclass of xmhash.Hasher")
    problem = f"has no class {class_name!r}" if class_name else "needs a class name, as in FILE.py:CLASS"
    raise ValueError(
        f"{file_name} {problem}; its subclasses of xmhash.Hasher are: {', '.join(defined_names) or 'none'}"
    )


def _check_constructor(method_class: type[Hasher]) -> None:
    parameters = inspect.signature(method_class.__init__).parameters
    if missing := [name for name in REQUIRED_PARAMETERS if name not in parameters]:
        raise ValueError(
            f"{method_class.__name__}.__init__ has no parameter {' or '.join(missing)}; it must take n_bits "
            "and random_state, and store each argument in an attribute of the same name"
        )


@contextmanager
def _convert_errors(action: str, finder: SourceFinder) -> Iterator[None]:
    """Raise any error as a ValueError, which a process without the user's modules can unpickle."""
    try:
        yield
    except (Exception, SystemExit) as error:
        paths = {source.path for source in finder.sources.values()}
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in paths]
        location = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise ValueError(f"{action} failed{location}: {type(error).__name__}: {error}") from None
