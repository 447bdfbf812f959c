"""Loads a user's own reward function or method from `file.py:name`."""

import ast
import hashlib
import importlib.util
import itertools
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
    files = {spec: _file_of(spec) for spec in specs if is_plugin(spec)}
    for file in list(files.values()):
        files |= {f"{name}:": path for name, path in _local_modules(file).items() if path != file}
    return {key: hashlib.sha256(path.read_bytes()).hexdigest()[:16] for key, path in files.items()}


def _local_modules(plugin: Path) -> dict[Path, Path]:
    """Follows `import` statements without running them. Keys are paths as imported, wherever the project lies."""
    outside = [entry for entry in sys.path if not entry.endswith(("-packages", sysconfig.get_path("stdlib")))]
    roots = [*(Path(entry).resolve() for entry in outside), plugin.parent]
    found: dict[Path, Path] = {}
    pending = [(Path(plugin.name), plugin)]
    while pending:
        importer, file = pending.pop()
        for level, module in _imports(file):
            parts = [*(importer.parts[:-level] if level else ()), *module.split(".")]
            # `import a.b` runs both a and b.
            packages = ["/".join(parts[:end]) for end in range(1, len(parts) + 1) if parts[0] != "rft"]
            names = [Path(package + ending) for package in packages for ending in (".py", "/__init__.py")]
            for name, root in itertools.product(names, roots):
                if name not in found and (root / name).is_file():
                    found[name] = root / name
                    pending.append((name, root / name))
    return found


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
