"""Registry of dialects (wire formats). Each is imported on first use."""

from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING

from workspace.common.errors import BadInput

if TYPE_CHECKING:
    from workspace.llm.dialects.base import Dialect

NAMES = (
    "openai-chat",
    "openai-responses",
    "anthropic",
    "gemini",
    "gemini-interactions",
    "cohere",
    "bedrock",
    "ollama",
    "completions",
)


@cache
def get_dialect(name: str) -> "Dialect":
    if name not in NAMES:
        raise BadInput(f"Unknown dialect {name!r}. Available: {', '.join(NAMES)}.")
    dialect: Dialect = import_module(f"{__name__}.{name.replace('-', '_')}").DIALECT
    return dialect
