"""Reads the opening prompt of a spec that is still JSON, and may be invalid."""

from workspace.common.json_text import Json, JsonObject


def get_opening_prompt(fields: JsonObject) -> Json:
    """Return the first step's prompt, or else `prompt`, as `Spec.opening_prompt` does."""
    match fields.get("steps"):
        case [{"prompt": prompt}, *_]:
            return prompt
    return fields.get("prompt")
