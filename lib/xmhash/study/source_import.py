"""Importing a user's modules from their source text, so that no process runs an outdated copy.

Python reuses `sys.modules`, and bytecode whose source has the same size and second of modification. Both
can be outdated after an edit, and a worker on another machine does not have the files at all.
"""

import ast
import importlib
import os
import sys
import sysconfig
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple


class ModuleSource(NamedTuple):
    """A module's source text and origin."""

    path: str
    text: bytes
    search_locations: list[str] | None = None  # a package's directories


class _TextLoader(SourceLoader):
    """Compiles a `ModuleSource`. Without `path_stats`, the base class neither reads nor writes bytecode."""

    def __init__(self, source: ModuleSource) -> None:
        self.source = source

    def get_filename(self, fullname: str) -> str:
        return self.source.path

    def get_data(self, path: str) -> bytes:
        return self.source.text if path == self.source.path else Path(path).read_bytes()


class SourceFinder(MetaPathFinder):
    """Finds modules in `sources`, and adds to it each further module that no distribution installed."""

    def __init__(self, sources: dict[str, ModuleSource], directories: Sequence[str]) -> None:
        self.sources, self.directories = sources, directories

    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        source = self._read_source(fullname)
        if source is None:
            return None
        spec = ModuleSpec(fullname, _TextLoader(source), origin=source.path)
        spec.submodule_search_locations, spec.has_location = source.search_locations, True
        return spec

    def _read_source(self, name: str) -> ModuleSource | None:
        if name in self.sources:
            return self.sources[name]
        parent_name, _, base_name = name.rpartition(".")
        if parent_name:
            parent = self._read_source(parent_name)
            search_path = parent and parent.search_locations
        else:
            search_path = None if name == "xmhash" or name in sys.stdlib_module_names else sys.path
        spec = PathFinder.find_spec(base_name, search_path) if search_path else None
        if spec is None or not isinstance(spec.loader, SourceFileLoader | None):
            return None
        locations = list(spec.submodule_search_locations or ())
        roots = [Path(location).parent for location in locations or [str(spec.origin)]]
        if not parent_name and any(map(self._is_installation_directory, roots)):
            return None
        if spec.origin:
            self.sources[name] = ModuleSource(spec.origin, Path(spec.origin).read_bytes(), locations or None)
        else:  # a namespace package
            self.sources[name] = ModuleSource(str(Path(locations[0], "__init__.py")), b"", locations)
        return self.sources[name]

    def _is_installation_directory(self, directory: Path) -> bool:
        if str(directory) in self.directories:
            return False
        return directory.is_relative_to(sysconfig.get_path("stdlib")) or any(directory.glob("*.dist-info"))

    def read_deferred_imports(self) -> None:
        """Add the modules that an import statement of any source names, even inside a function."""
        scanned_names: set[str] = set()
        while pending_names := self.sources.keys() - scanned_names:
            scanned_names |= pending_names
            for name in pending_names:
                source = self.sources[name]
                package = name if source.search_locations else name.rpartition(".")[0]
                with suppress(SyntaxError, ImportError):  # reported if the statement is ever executed
                    for imported_name in _list_imported_names(source.text, package):
                        self._read_source(imported_name)


def _list_imported_names(text: bytes, package: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module_name = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module_name}.{alias.name}" for alias in node.names)


@contextmanager
def use_sources(sources: dict[str, ModuleSource], directories: Sequence[str]) -> Iterator[SourceFinder]:
    """Within the block, import the user's modules from `sources`, or else from `directories`.

    Modules that were imported from there earlier are hidden. On exit, `sys.path` and the user's entries of
    `sys.modules` are restored.
    """
    finder = SourceFinder(dict(sources), directories)
    top_level_names = {name.partition(".")[0] for name in sources}
    top_level_names |= {name for name in list(sys.modules) if _is_imported_from(name, directories)}
    hidden_modules = {
        name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] in top_level_names
    }
    original_path = sys.path.copy()
    sys.path[:0] = directories
    sys.meta_path.insert(sys.meta_path.index(PathFinder), finder)
    importlib.invalidate_caches()
    try:
        yield finder
    finally:
        sys.meta_path.remove(finder)
        sys.path[:] = original_path
        for name in finder.sources:
            sys.modules.pop(name, None)
        sys.modules.update(hidden_modules)


def _is_imported_from(name: str, directories: Sequence[str]) -> bool:
    """Return whether `name` is a top-level module or package directly in one of `directories`."""
    if "." in name or name in ("__main__", "xmhash"):
        return False
    spec = getattr(sys.modules.get(name), "__spec__", None)
    locations = spec and (spec.submodule_search_locations or [spec.origin])
    return any(os.path.dirname(str(location)) in directories for location in locations or ())
