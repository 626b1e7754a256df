"""Looks up built-in and plugin text formats by name."""

import logging
from functools import cache
from importlib.metadata import entry_points

from workspace.common.errors import BadInput
from workspace.llm.textformats.description import TextFormat
from workspace.llm.textformats.formats import FORMATS, VARIANTS

ENTRY_POINT_GROUP = "sidecall.text_formats"

logger = logging.getLogger(__name__)
_BUILT_IN = {text_format.name: text_format for text_format in FORMATS + VARIANTS}


@cache
def load_plugins() -> dict[str, TextFormat]:
    formats: dict[str, TextFormat] = {}
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            text_format = entry.load()
        except Exception:  # a failing plugin must not disable the other formats
            logger.exception("The text format plugin %s could not be loaded.", entry.value)
            continue
        if not isinstance(text_format, TextFormat):
            logger.error("The text format plugin %s is not a TextFormat.", entry.value)
        elif text_format.name in _BUILT_IN:
            logger.error(
                "The text format plugin %s uses the name of a built-in format.", entry.value
            )
        else:
            formats[text_format.name] = text_format
    return formats


def names() -> tuple[str, ...]:
    return (*_BUILT_IN, *load_plugins())


def get(name: str) -> TextFormat:
    if text_format := _BUILT_IN.get(name) or load_plugins().get(name):
        return text_format
    raise BadInput(
        f"Unknown text format {name!r}. Choose from: {', '.join(names())}.",
        pointer="/text_format",
    )
