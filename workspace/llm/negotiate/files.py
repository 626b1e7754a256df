"""Remove the files, and the filenames, that a model does not accept, with notices."""

from dataclasses import replace
from fnmatch import fnmatchcase
from functools import partial

from workspace.common.memoization import get_or_compute, get_token
from workspace.llm import media_types
from workspace.llm.capabilities import ModelCapabilities
from workspace.llm.negotiate.plan import NegotiationPlan
from workspace.llm.schema.error_messages import preview_json
from workspace.llm.types import File, Part, Text, UserMessage

# Replaces the content of a message that had only files, because APIs reject an empty message.
_PLACEHOLDER_TEXT = "[file omitted]"


def adapt_files(plan: NegotiationPlan) -> None:
    adapted_messages = {}
    for index, message in enumerate(plan.request.messages):
        if isinstance(message, UserMessage) and File in map(type, message.parts):
            adapted, changes = get_or_compute(
                message,
                (_adapt_message, get_token(plan.capabilities)),
                partial(_adapt_message, message, plan.capabilities),
            )
            for code, reason in changes:
                plan.record_change(code, f"/messages/{index}", reason)
            if adapted:
                adapted_messages[index] = adapted
    if adapted_messages:
        messages = (adapted_messages.get(*item) for item in enumerate(plan.request.messages))
        plan.request = replace(plan.request, messages=tuple(messages))


def _adapt_message(
    message: UserMessage, capabilities: ModelCapabilities
) -> tuple[UserMessage | None, list[tuple[str, str]]]:
    """Return the adapted message, or None if it is unchanged, and each change's code and reason."""
    parts: list[Part] = []
    changes = []
    for part in message.parts:
        if isinstance(part, File):
            name = preview_json(media_types.get_filename(part))
            if cause := _find_omission_cause(part, capabilities):
                changes.append(("file-dropped", f"{cause}, so the file {name} was omitted."))
                continue
            if part.name and not capabilities.file_names:
                reason = f"This API has no filename field, so {name} was sent without its name."
                changes.append(("file-renamed", reason))
                part = File(part.url)
        parts.append(part)
    if all(part == Text("") for part in parts):
        parts = [Text(_PLACEHOLDER_TEXT)]
        reason = f"The message had no other content, so it was sent as “{_PLACEHOLDER_TEXT}”."
        changes.append(("text-added", reason))
    return (UserMessage(tuple(parts)) if changes else None), changes


def _find_omission_cause(file: File, capabilities: ModelCapabilities) -> str | None:
    media_type = media_types.get_media_type(file)
    if not any(fnmatchcase(media_type, pattern) for pattern in capabilities.file_types):
        return f"This API does not accept files of type {preview_json(media_type)}"
    if not (capabilities.file_urls or media_types.is_data_url(file.url)):
        return "This API cannot fetch file URLs"
    return None
