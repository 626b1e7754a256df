"""Generate the provider reference. Each cell is the result of translating a probe request."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache

from workspace.llm import catalog, lint, names, translate
from workspace.llm.catalog import Fact, Preset
from workspace.llm.negotiate.features import FEATURE_TITLES
from workspace.llm.profile import Profile
from workspace.llm.types import (
    AssistantMessage,
    File,
    Request,
    Text,
    Tool,
    ToolCall,
    ToolChoice,
    ToolMessage,
    ToolResult,
    UserMessage,
)

_CITY_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string"}},
    "required": ["city"],
    "additionalProperties": False,
}
_USER_MESSAGE = UserMessage((Text("Weather in Oslo?"),))
_PDF = File("data:application/pdf;base64,JVBERi0xLjQK")
_PROBE = Request(
    "", (_USER_MESSAGE,), tools=(Tool("weather", "", _CITY_SCHEMA), Tool("time", "", _CITY_SCHEMA))
)
# Heading -> the probe request that uses the control, and the JSON pointer of its notices.
_CONTROLS = {
    "Required": (replace(_PROBE, tool_choice=ToolChoice("required")), "/tool_choice"),
    "One tool": (replace(_PROBE, tool_choice=ToolChoice("required", "time")), "/tool_choice"),
    "None": (replace(_PROBE, tool_choice=ToolChoice("none")), "/tool_choice"),
    "Subset": (replace(_PROBE, tool_choice=ToolChoice(allowed=("time",))), "/tool_choice"),
    "Parallel off": (replace(_PROBE, parallel=False), "/parallel"),
    "Strict": (replace(_PROBE, strict=True), "/strict"),
    "Effort": (replace(_PROBE, reasoning_effort="low"), "/reasoning_effort"),
    "Max tokens": (replace(_PROBE, max_tokens=1000), "/max_tokens"),
    "Temperature": (replace(_PROBE, temperature=0.5), "/temperature"),
    "PDF": (replace(_PROBE, messages=(UserMessage((_PDF, *_USER_MESSAGE.parts)),)), "/messages/0"),
}
_SECOND_TURN = Request(
    "MODEL",
    (
        _USER_MESSAGE,
        AssistantMessage(tool_calls=(ToolCall("call_1", "weather", {"city": "Oslo"}),)),
        ToolMessage((ToolResult("call_1", "weather", {"celsius": 4}),)),
    ),
    system="Be brief.",
    tools=(Tool("weather", "The weather now.", _CITY_SCHEMA),),
    tool_choice=ToolChoice("required", "weather"),
)
_REF_HANDLING_LABELS = {"yes": "kept", "acyclic": "inlined if recursive", "no": "inlined"}


@dataclass(frozen=True, slots=True)
class ReferenceCell:
    text: str
    reason: str = ""


@dataclass(frozen=True, slots=True)
class ReferenceRow:
    provider: str
    model: str
    cells: tuple[ReferenceCell, ...]


@dataclass(frozen=True, slots=True)
class ReferenceTable:
    title: str
    caption: str
    headings: tuple[str, ...]
    rows: tuple[ReferenceRow, ...]


@dataclass(frozen=True, slots=True)
class RequestExample:
    dialect: str
    path: str
    body: str


@dataclass(frozen=True, slots=True)
class PresetSources:
    preset: Preset
    facts: tuple[Fact, ...]


@cache
def build_tables() -> tuple[ReferenceTable, ...]:
    return (
        ReferenceTable(
            "Controls",
            "A control is native, emulated with a notice, or unavailable. Auto is native "
            "everywhere. Where a host documents nothing, its dialect's own field is sent, and "
            "counts as native. Further models have a row where they differ.",
            tuple(_CONTROLS),
            tuple(
                row
                for preset in catalog.load_presets().values()
                for row in _iter_control_rows(preset)
            ),
        ),
        ReferenceTable(
            "Names, limits and features",
            "Invalid names get an alias, which is mapped back. Unverified limits are advisory.",
            ("Dialect", "Tool names", "Max tools", "References", "Vendor features"),
            tuple(
                _build_limits_row(lint.get_preset_profile(name)) for name in catalog.load_presets()
            ),
        ),
    )


def _iter_control_rows(preset: Preset) -> Iterator[ReferenceRow]:
    seen = set()
    for model in preset.models or ("",):
        profile = lint.get_preset_profile(preset.name, model)
        cells = tuple(_probe_control(profile, *probe) for probe in _CONTROLS.values())
        if (texts := tuple(cell.text for cell in cells)) not in seen:
            seen.add(texts)
            yield ReferenceRow(preset.name, model, cells)


def _probe_control(profile: Profile, probe: Request, pointer: str) -> ReferenceCell:
    notices = lint.lint_request(probe, profile).notices
    control_notices = [notice for notice in notices if notice.pointer == pointer]
    if rejections := [notice for notice in notices if notice.level == "refusal"]:
        return ReferenceCell("rejected", rejections[0].message)
    if not control_notices:
        return ReferenceCell("native")
    is_omitted = control_notices[0].code in ("unavailable", "file-dropped")
    text = "unavailable" if is_omitted else "emulated"
    return ReferenceCell(text, " ".join(notice.message for notice in control_notices))


def _build_limits_row(profile: Profile) -> ReferenceRow:
    capabilities = profile.capabilities
    tool_limits = []
    if capabilities.max_tools:
        tool_limits.append(
            f"{capabilities.max_tools}{' (unverified)' * ('max_tools' in capabilities.unverified)}"
        )
    if capabilities.recommended_tools:
        tool_limits.append(f"{capabilities.recommended_tools} recommended")
    texts = (
        profile.dialect,
        names.compile_pattern(capabilities.tool_names).pattern
        if capabilities.tool_names
        else "any",
        "; ".join(tool_limits) or "no known limit",
        _REF_HANDLING_LABELS[capabilities.schema.references],
        ", ".join(title for name, title in FEATURE_TITLES.items() if name in capabilities.features),
    )
    return ReferenceRow(
        profile.provider, profile.model, tuple(ReferenceCell(text or "none") for text in texts)
    )


@cache
def build_request_examples() -> tuple[RequestExample, ...]:
    """Encode a request with a tool, a forced choice, a call and its result in every dialect."""
    prepared = (
        translate.prepare_request(_SECOND_TURN, catalog.get_profile("", "MODEL", dialect=dialect))
        for dialect in catalog.load_dialect_facts()
    )
    return tuple(
        RequestExample(request.profile.dialect, request.path, json.dumps(request.body, indent=2))
        for request in prepared
    )


def list_sources() -> list[PresetSources]:
    return [
        PresetSources(preset, (*catalog.load_dialect_facts()[preset.dialect], *preset.facts))
        for preset in catalog.load_presets().values()
    ]


def render_markdown() -> str:
    lines = [
        "# Provider reference",
        "",
        "`python scripts/provider_reference.py` writes this page from the presets and encoders.",
        "The app's Reference page has the same tables, the reason for each cell and every fact's",
        "source. The facts come from vendors' SDKs and documents, not from live requests.",
    ]
    for table in build_tables():
        headings = ("Provider", "Model", *table.headings)
        lines += ["", f"## {table.title}", "", table.caption, ""]
        lines += [_format_markdown_row(headings), "|" + "---|" * len(headings)]
        for row in table.rows:
            texts = (f"`{c.text}`" if c.text.startswith("[") else c.text for c in row.cells)
            lines.append(_format_markdown_row((f"`{row.provider}`", row.model or "any", *texts)))
    lines += ["", "## Wire shapes", "", "One tool, a forced choice, a call and its result."]
    for example in build_request_examples():
        summary = f"<summary><code>{example.dialect}</code>: POST {example.path}</summary>"
        lines += ["", f"<details>{summary}", "", "```json", example.body, "```", "", "</details>"]
    return "\n".join(lines) + "\n"


def _format_markdown_row(texts: tuple[str, ...]) -> str:
    return f"| {' | '.join(texts)} |"
