"""The operator's definition of an environment: a Python class that executes tool calls."""

import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from workspace.common.errors import BadInput
from workspace.connections.connection_settings import NAME_PATTERN, Seconds
from workspace.spec.models import StrictModel

DEFAULT_TIMEOUT_SECONDS = 60.0


class EnvironmentTable(StrictModel):
    target: str
    python: str = ""
    env: dict[str, str] = {}
    auto_approve: bool = False
    timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    start_timeout: Seconds = DEFAULT_TIMEOUT_SECONDS
    reuse_processes: bool = True


@dataclass(frozen=True, slots=True)
class EnvironmentDefinition:
    """Names code to execute, so it must come from the operator. Never store it: `env` is secret."""

    name: str
    source: Path | str  # an absolute file path, or a module name
    class_name: str
    directory: Path  # the working directory, and the first entry of `sys.path`
    python: str = sys.executable
    env: dict[str, str] = field(default_factory=dict, repr=False, hash=False)
    auto_approve: bool = False
    timeout: float = DEFAULT_TIMEOUT_SECONDS  # for one call
    start_timeout: float = DEFAULT_TIMEOUT_SECONDS  # for the import, and for the constructor
    reuse_processes: bool = True  # if false, installed packages are also imported for each lane


def build_definition(
    name: str, table: EnvironmentTable, base_directory: Path
) -> EnvironmentDefinition:
    """Validate `table`, and resolve its relative paths against `base_directory`.

    The paths need not exist yet, so that a missing file does not invalidate providers.toml.
    """
    if not NAME_PATTERN.fullmatch(name):
        raise BadInput(
            "An environment name must have 1 to 60 letters, digits, dots, hyphens or "
            "underscores, and start with a letter or digit."
        )
    for key, text in {"target": table.target, "python": table.python}.items():
        if "\0" in text:
            raise BadInput(f"{key} must not contain NUL.")
    if any(not key or "=" in key or "\0" in key + value for key, value in table.env.items()):
        raise BadInput('env: a name must not be empty or contain "=", and no text may contain NUL.')
    location, _, class_name = table.target.rpartition(":")
    is_file = location.endswith(".py")
    if not (_is_dotted_name(class_name) and (is_file or _is_dotted_name(location))):
        raise BadInput(
            "target: expected a .py file or a module, a colon and a class, such as "
            f'"shop.py:Shop" or "agent.shop:Shop", got "{table.target}".'
        )
    source = _resolve_path(location, base_directory) if is_file else location
    python = table.python or sys.executable
    return EnvironmentDefinition(
        name,
        source,
        class_name,
        _find_import_root(source) if isinstance(source, Path) else base_directory.absolute(),
        # A name without a directory, such as "python3.12", is looked up in PATH.
        python if Path(python).name == python else str(_resolve_path(python, base_directory)),
        table.env,
        table.auto_approve,
        table.timeout,
        table.start_timeout,
        table.reuse_processes,
    )


def parse_environment_options(
    options: Iterable[str], base_directory: Path
) -> dict[str, EnvironmentDefinition]:
    """Parse the `NAME=TARGET` values of `--environment`, and return the definitions by name."""
    definitions = {}
    for option in options:
        name, separator, target = option.partition("=")
        try:
            if not separator:
                raise BadInput("Expected NAME=TARGET, such as shop=shop.py:Shop.")
            if name in definitions:
                raise BadInput(f'The environment "{name}" is defined twice.')
            table = EnvironmentTable(target=target)
            definitions[name] = build_definition(name, table, base_directory)
        except BadInput as error:
            raise BadInput(f"--environment {option}: {error}") from None
    return definitions


def _is_dotted_name(text: str) -> bool:
    return all(part.isidentifier() for part in text.split("."))


def _resolve_path(text: str, base_directory: Path) -> Path:
    # Symbolic links are preserved: a virtual environment's interpreter is one.
    return Path(os.path.abspath(base_directory / os.path.expanduser(text)))  # noqa: PTH100, PTH111


def _find_import_root(path: Path) -> Path:
    """Return the nearest ancestor of `path` that is not a package."""
    # Unlike Path.is_file, os.path.isfile never raises for an unreadable directory.
    roots = (parent for parent in path.parents if not os.path.isfile(parent / "__init__.py"))  # noqa: PTH113
    return next(roots, path.parent)
