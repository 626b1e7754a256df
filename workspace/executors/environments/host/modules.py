"""Imports the target, and unloads the user's modules so that the next import executes them again.

Installed packages stay loaded, because importing them can take seconds.
"""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import sysconfig
from functools import lru_cache
from importlib import machinery
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from .errors import HostError

_PACKAGE_DIRECTORY_NAMES = {"site-packages", "dist-packages"}


@lru_cache(maxsize=1024)
def _compile_source(source: bytes, path: str) -> CodeType:
    return compile(source, path, "exec", dont_inherit=True)


@lru_cache(maxsize=1024)
def _has_installed_packages(directory: Path) -> bool:
    return directory.name in _PACKAGE_DIRECTORY_NAMES or any(directory.glob("*.dist-info"))


class TargetImporter:
    """Imports `source`, a file path or a module name, relative to the working directory."""

    def __init__(self, source: str, is_file: bool) -> None:
        self._root = Path.cwd()
        self._path = Path(source) if is_file else None
        self._module_name = self._build_module_name(self._path) if self._path else source
        self._own_packages = {self._module_name.partition(".")[0]}
        self._standard_directories = [
            Path(sysconfig.get_path("stdlib")),
            *(Path(entry) for entry in sys.path if entry.endswith(("lib-dynload", "DLLs"))),
        ]
        self._library_modules = set(sys.modules)
        # The modification time and size of each source file of the user, when it was read.
        self.file_versions: dict[str, tuple[int, int]] = {}
        self._loader_type = self._install_loader()
        sys.path.insert(0, str(self._root))
        if self._path and "." in self._module_name:
            sys.path.append(str(self._path.parent))  # for `import sibling`, as in a script

    def _build_module_name(self, path: Path) -> str:
        names = [path.stem]
        for directory in path.parents:
            if not (directory / "__init__.py").is_file():
                break
            names.insert(0, directory.name)
        is_importable = names[0] not in sys.modules and not any("." in name for name in names)
        return ".".join(names).removesuffix(".__init__") if is_importable else "_sidecall_target"

    def _install_loader(self) -> type[machinery.SourceFileLoader]:
        importer = self

        class SourceLoader(machinery.SourceFileLoader):
            def get_code(self, fullname: str) -> CodeType | None:
                if not importer._is_user_file(fullname, self.path):
                    return super().get_code(fullname)
                # A .pyc file misses an edit that keeps the size and is made in the same second.
                status = Path(self.path).stat()
                importer.file_versions[self.path] = status.st_mtime_ns, status.st_size
                return _compile_source(self.get_data(self.path), self.path)

        hook = machinery.FileFinder.path_hook(
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (SourceLoader, machinery.SOURCE_SUFFIXES),
            (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
        )
        sys.path_hooks.insert(0, hook)
        sys.path_importer_cache.clear()
        return SourceLoader

    def import_class(self, class_name: str) -> type:
        importlib.invalidate_caches()
        target: Any = self._import_module()
        for name in class_name.split("."):
            target = getattr(target, name, None)
        if not isinstance(target, type):
            raise HostError(f"The target's module has no class {class_name}.")
        return target

    def _import_module(self) -> ModuleType:
        name = self._module_name
        if self._path is None or "." in name:
            return importlib.import_module(name)
        loader = self._loader_type(name, str(self._path))
        spec = importlib.util.spec_from_file_location(name, self._path, loader=loader)
        assert spec
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        loader.exec_module(module)
        return module

    def is_user_module(self, name: str) -> bool:
        """Return whether the module is in the target's package, or is not an installed package."""
        if name in self._library_modules or name not in sys.modules:
            return False
        location = _get_location(sys.modules[name])
        return location is not None and self._is_user_file(name, location)

    def _is_user_file(self, module_name: str, path: str) -> bool:
        if module_name.partition(".")[0] in self._own_packages:
            return True
        for directory in Path(path).parents:
            # The user may have installed packages beside the target, with `pip install --target`.
            if directory == self._root and directory.name not in _PACKAGE_DIRECTORY_NAMES:
                break
            if directory in self._standard_directories or _has_installed_packages(directory):
                return False
        return True

    def unload_user_modules(self) -> bool:
        """Return False if one of the modules is a C extension, which cannot be imported twice."""
        names = sys.modules.keys() - self._library_modules
        user_names = set(filter(self.is_user_module, names))
        self._library_modules |= names - user_names
        # A namespace package computes its location from its parent, which must still be loaded.
        locations = [_get_location(sys.modules[name]) or "" for name in user_names]
        for name in user_names:
            del sys.modules[name]
        return not any(path.endswith(tuple(machinery.EXTENSION_SUFFIXES)) for path in locations)


def _get_location(module: object) -> str | None:
    """Return the file of `module`, or the directory of a namespace package."""
    attributes = getattr(module, "__dict__", {})  # getattr would trigger a lazy module's import
    location = attributes.get("__file__") or next(iter(attributes.get("__path__") or ()), None)
    return location if isinstance(location, str) and os.sep in location else None
