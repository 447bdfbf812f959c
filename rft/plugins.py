"""Loads a user's own reward function or method from `file.py:name`."""

import ast
import hashlib
import importlib.util
import itertools
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rft.errors import UserError


def is_plugin(spec: str) -> bool:
    return spec.rpartition(":")[0].endswith(".py")


def plugin_digests(specs: Iterable[str]) -> dict[str, str]:
    """A digest of each plugin's file, under its spec, and of each local module that it imports, under `path.py:`."""
    files = {}
    for spec in filter(is_plugin, specs):
        files[spec] = _file_of(spec)
        _add_local_imports(files[spec], files[spec].parent, files)
    return {key: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for key, path in files.items()}


def _add_local_imports(file: Path, home: Path, found: dict[str, Path]) -> None:
    """Follows `import` statements without running them. Installed packages and rft itself are not local."""
    installed = {*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")}
    roots = [Path(entry).resolve() for entry in sys.path if entry not in installed] + [home]
    for level, module in _imports(file):
        parts = module.split(".")
        if not level and parts[0] == "rft":
            continue
        # `import a.b` runs both a and b.
        stems = ["/".join(parts[:end]) for end in range(1, len(parts) + 1)]
        names = [stem + ending for stem in stems for ending in (".py", "/__init__.py")]
        for root, name in itertools.product([file.parents[level - 1]] if level else roots, names):
            path = root / name
            if path.is_file() and path.resolve() not in found.values():
                # Named as it is imported, so that the key does not depend on where the project lies.
                root = next((root for root in roots if path.is_relative_to(root)), root)
                found[f"{path.relative_to(root)}:"] = path.resolve()
                _add_local_imports(path, home, found)


def _imports(file: Path) -> Iterator[tuple[int, str]]:
    """What may be a module, with its number of leading dots."""
    with suppress(SyntaxError, ValueError):  # importing it will say so
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from ((node.level, f"{node.module or ''}.{alias.name}".strip(".")) for alias in node.names)


def _file_of(spec: str) -> Path:
    file = spec.rpartition(":")[0]
    path = Path(file).expanduser().resolve()
    if not path.is_file():
        raise UserError(f"{spec}: there is no file {file}")
    return path


def load_plugin(spec: str) -> Any:
    file, _, name = spec.rpartition(":")
    path = _file_of(spec)
    module_name = "rft_plugin_" + hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]
    if module_name not in sys.modules:
        _import_file(path, module_name)
    try:
        return getattr(sys.modules[module_name], name)
    except AttributeError:
        raise UserError(f"{spec}: {file} defines no `{name}`") from None


def _import_file(path: Path, module_name: str) -> None:
    spec = importlib.util.spec_from_file_location(module_name, path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
    # As when Python runs a script, the file can import the modules beside it.
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[module_name]
        raise UserError(f"{path} failed to import: {type(error).__name__}:\n{error}") from error
