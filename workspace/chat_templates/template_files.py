"""Loads a chat template from inline text, a file or a model directory."""

import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path

from workspace.chat_templates import template_sandbox
from workspace.common import documents, json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json
from workspace.common.limits import MAX_TEMPLATE_CHARACTERS, MAX_TOKENIZER_CONFIG_BYTES
from workspace.llm.chat_template import ChatTemplate
from workspace.llm.templates import TEMPLATE_POINTER

HUB_ID = re.compile(r"\w[\w.\-]{0,95}/\w[\w.\-]{0,95}", re.ASCII)

_JINJA_FILE, _CONFIG_FILE, _TOKENS_FILE = (
    "chat_template.jinja",
    "tokenizer_config.json",
    "special_tokens_map.json",
)
_TOOL_JINJA_FILE, _PROCESSOR_FILE = "additional_chat_templates/tool_use.jinja", "chat_template.json"
FILE_NAMES = (_JINJA_FILE, _CONFIG_FILE, _TOKENS_FILE, _TOOL_JINJA_FILE, _PROCESSOR_FILE)


def parse_template_setting(text: str, *, relative_to: Path | None = None) -> str | Path:
    """Validate and normalize a `chat_template` setting. Paths require `relative_to`."""
    text = documents.decode_text(text)
    if is_inline_template(text):
        template = parse_inline_template(text)
        if template.source == text:
            return text
        # Most of a tokenizer_config.json is vocabulary, which every request would parse again.
        sources = {"default": template.source, "tool_use": template.tool_source}
        named = [{"name": name, "template": source} for name, source in sources.items() if source]
        return json_text.dumps({**dict(template.special_tokens), "chat_template": named})
    text = text.strip()
    if text and relative_to and (path := relative_to / Path(text).expanduser()).exists():
        return path
    text = text.removeprefix("https://huggingface.co/").rstrip("/")
    if not text or HUB_ID.fullmatch(text):
        return text
    path_option = "an existing directory or file, " if relative_to else ""
    raise BadInput(
        f"The chat template {text[:80]!r} is not a hub id such as ibm-granite/granite-4.0-350m, "
        f"{path_option}or Jinja text.",
        pointer=TEMPLATE_POINTER,
    )


def load_from_path(path: Path) -> ChatTemplate:
    """Load a template from a model directory, or from a Jinja or tokenizer config file."""
    try:
        if path.is_file():
            return parse_inline_template(_decode_file(path.name, path.read_bytes()))
        files = {name: path / name for name in FILE_NAMES}
        contents = {name: file.read_bytes() for name, file in files.items() if file.exists()}
    except OSError as error:
        message = f"The chat template in {path.name} cannot be read: {error}"
        raise BadInput(message, pointer=TEMPLATE_POINTER) from None
    return load_from_files(contents, f"The directory {path.name}")


def load_from_files(contents: Mapping[str, bytes], source_label: str) -> ChatTemplate:
    """Load a template from `contents`, which maps a subset of `FILE_NAMES` to file contents."""
    return _build_template(
        {name: _decode_file(name, content) for name, content in contents.items()}, source_label
    )


def _decode_file(name: str, content: bytes) -> str:
    try:
        return documents.decode_text(content, MAX_TOKENIZER_CONFIG_BYTES)
    except BadInput as error:
        raise BadInput(f"{name}: {error}", pointer=TEMPLATE_POINTER) from None


def is_inline_template(text: str) -> bool:
    return "{" in text


def parse_inline_template(text: str) -> ChatTemplate:
    start = text.lstrip()
    if start.startswith("```"):
        raise BadInput("Remove the ``` lines around the chat template.", pointer=TEMPLATE_POINTER)
    if start.startswith('"{'):  # the value of "chat_template", copied with its quotes and escapes
        text = f'{{"chat_template": {start.rstrip().removesuffix(",")}}}'
    if re.match(r'\s*\{\s*"', text) or '"chat_template":' in text:
        return _build_template({_CONFIG_FILE: text}, "This tokenizer_config.json")
    if "{{" not in text and "{%" not in text:
        raise BadInput(
            "The chat template contains no Jinja syntax ({{ or {%).", pointer=TEMPLATE_POINTER
        )
    return _build_template({_JINJA_FILE: text}, "")


def _build_template(texts: dict[str, str], source_label: str) -> ChatTemplate:
    config = _parse_json_file(texts, _CONFIG_FILE)
    declared = config.get("chat_template") or _parse_json_file(texts, _PROCESSOR_FILE).get(
        "chat_template"
    )
    named = {"default": declared}
    if isinstance(declared, list):
        named = {
            str(entry.get("name")): entry.get("template")
            for entry in declared
            if isinstance(entry, dict)
        }
    source = texts.get(_JINJA_FILE) or named.get("default")
    tool_source = texts.get(_TOOL_JINJA_FILE) or named.get("tool_use") or ""
    if not (source and isinstance(source, str) and isinstance(tool_source, str)):
        raise BadInput(f"{source_label} has no chat template.", pointer=TEMPLATE_POINTER)
    tokens = {
        name: value.get("content") if isinstance(value, dict) else value
        for name, value in (_parse_json_file(texts, _TOKENS_FILE) | config).items()
        if name.endswith("_token")
    }
    special_tokens = tuple(
        (name, token) for name, token in tokens.items() if isinstance(token, str)
    )
    if (
        len(source) + len(tool_source) + sum(map(len, chain(*special_tokens)))
        > MAX_TEMPLATE_CHARACTERS
    ):
        message = f"The chat template is longer than {MAX_TEMPLATE_CHARACTERS:,} characters."
        raise BadInput(message, pointer=TEMPLATE_POINTER)
    return ChatTemplate(source, template_sandbox.render_template, special_tokens, tool_source)


def _parse_json_file(texts: dict[str, str], name: str) -> dict[str, Json]:
    try:
        settings = json_text.loads(texts.get(name) or "{}")
    except ValueError as error:
        raise BadInput(f"{name} is not valid JSON: {error}.", pointer=TEMPLATE_POINTER) from None
    return settings if isinstance(settings, dict) else {}
