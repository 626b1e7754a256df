"""Parses image and file content blocks in any dialect's format."""

import base64

from workspace.llm import media_types
from workspace.llm.importers.fields import FieldReader, build_input_error
from workspace.llm.schema.error_messages import preview_json
from workspace.llm.types import File, Image

# Base64 prefixes of image signatures. Ollama's images have no media type.
_IMAGE_SIGNATURES = {"/9j/": "jpeg", "R0lG": "gif", "UklG": "webp"}


def parse_base64_image(data: str) -> Image:
    return Image(_build_data_url(f"image/{_IMAGE_SIGNATURES.get(data[:4], 'png')}", data))


def parse_attachment(block: FieldReader) -> Image | File | None:
    """Return the image or file in `block`, or None if it is another type of block."""
    kind = block.get_text("type")
    if kind in ("file", "input_file"):
        return _parse_openai_file(block.get_object("file") if block.find_key("file") else block)
    if kind == "document_url":
        return _build_file(
            block, block.require_text("document_url"), block.get_text("document_name")
        )
    if block.find_key("document"):
        return _parse_document(block.get_object("document"))
    if kind == "document":
        return _parse_document(block)
    if isinstance(block.get_value("image_url"), str):
        return Image(block.require_text("image_url"))
    if key := block.find_key("image_url", "inline_data", "file_data", "image"):
        return _parse_media(block.get_object(key))
    return _parse_media(block) if kind == "image" else None


def _build_data_url(media_type: str, data: str) -> str:
    return f"data:{media_type};base64,{data}"


def _get_source(parent: FieldReader) -> FieldReader:
    return parent.get_object("source") if parent.find_key("source") else parent


def _parse_media(parent: FieldReader) -> Image | File:
    source = _get_source(parent)
    media_type = (
        source.get_text("media_type", "mime_type") or f"image/{parent.get_text('format') or 'png'}"
    )
    if not media_type.startswith("image/"):
        return _parse_document(parent)
    if source.find_key("data", "bytes"):
        return Image(_build_data_url(media_type, source.require_text("data", "bytes")))
    return Image(source.require_text("url", "uri", "file_uri"))


def _parse_openai_file(entry: FieldReader) -> File:
    _reject_unsupported_fields(entry, "file_id")
    name, url = entry.get_text("filename"), entry.require_text("file_data", "file_url")
    if entry.find_key("file_data") and ":" not in url:  # base64 without a data: URL header
        url = _build_data_url(media_types.guess_media_type(name), url)
    return _build_file(entry, url, name)


def _parse_document(parent: FieldReader) -> File:
    """Parse an Anthropic, Bedrock or Gemini document."""
    source = _get_source(parent)
    _reject_unsupported_fields(source, "file_id", "s3_location", "content")
    _reject_unsupported_fields(parent, "context")
    if parent.get_object("citations").get_value("enabled"):
        _reject_unsupported_fields(parent, "citations")
    name = parent.get_text("title", "name", "display_name")
    media_type = source.get_text("media_type", "mime_type") or media_types.guess_media_type(
        parent.get_text("format")
    )
    if source.get_text("type") == "text" or source.find_key("text"):
        encoded = source.require_text("data", "text").encode(errors="replace")
        text_type = media_type if media_type.startswith("text/") else "text/plain"
        url = _build_data_url(text_type, base64.b64encode(encoded).decode())
    elif source.find_key("url", "uri", "file_uri"):
        if media_type != media_types.PDF:
            message = f"A file URL must refer to a PDF, got {preview_json(media_type)}."
            raise build_input_error(parent.pointer, f"{message} Send the file as base64 data.")
        url = source.require_text("url", "uri", "file_uri")
    else:
        url = _build_data_url(media_type, source.require_text("data", "bytes"))
    return _build_file(parent, url, name)


def _reject_unsupported_fields(entry: FieldReader, *names: str) -> None:
    if key := entry.find_key(*names):
        raise build_input_error(
            entry.get_pointer(*names),
            f"A file's “{key}” is specific to one provider and cannot be translated. "
            "A file has base64 data or a URL, and an optional name.",
        )


def _build_file(entry: FieldReader, url: str, name: str) -> File:
    if media_types.is_data_url(url):
        is_valid = 0 < url.find(",") < len(url) - 1
    else:
        is_valid = url.partition("://")[0].lower() in ("http", "https", "gs")
    if not is_valid:
        raise build_input_error(
            entry.pointer,
            f"Expected a data: URL with content, or an HTTP URL, got {preview_json(url[:80])}.",
        )
    return File(url, name)
