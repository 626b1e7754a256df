"""Tool calls in a model's raw text: incremental parsing, rendering and format detection."""

from collections.abc import Iterable

from workspace.llm.dialects.base import Decoder
from workspace.llm.textformats.description import Results, Shape, TextFormat, spaced_json
from workspace.llm.textformats.detection import detect, leaked
from workspace.llm.textformats.headed_calls import HeadedCalls
from workspace.llm.textformats.json_calls import JsonCalls
from workspace.llm.textformats.python_calls import PythonCalls
from workspace.llm.textformats.reader import TextCallDecoder, TextReader
from workspace.llm.textformats.registry import get, names
from workspace.llm.textformats.tagged_calls import TaggedCalls
from workspace.llm.types import Tool

__all__ = [
    "HeadedCalls",
    "JsonCalls",
    "PythonCalls",
    "Results",
    "Shape",
    "TaggedCalls",
    "TextFormat",
    "TextReader",
    "detect",
    "get",
    "leaked",
    "names",
    "reading",
    "spaced_json",
]


def reading(decoder: Decoder, format_name: str, tools: Iterable[Tool], prompt: str = "") -> Decoder:
    """Wrap `decoder` so that calls written in the format `format_name` become call events."""
    return TextCallDecoder(decoder, TextReader(get(format_name), tools, prompt))
