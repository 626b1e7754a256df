"""Load provider presets and build the `Profile` of a model on a connection.

The dialect's facts apply first, then the preset's, then the connection's quirks. Later values win.
"""

import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.llm import names
from workspace.llm.capabilities import ModelCapabilities, NameRule, SchemaRules
from workspace.llm.dialects.wire import WireOptions
from workspace.llm.profile import Profile

_PRESETS_DIRECTORY = Path(__file__).with_name("presets")
_WIRE_FIELDS = frozenset(quirk_field.name for quirk_field in fields(WireOptions))
_CAPABILITY_FIELDS = frozenset(quirk_field.name for quirk_field in fields(ModelCapabilities)) - {
    "unverified"
}
_RULE_TABLES = ("schema", "strict_schema")
_NAME_RULES = ("tool_names", "call_ids", "property_names")
_UNSET = "unset"  # TOML has no null


@dataclass(frozen=True, slots=True)
class Fact:
    source: str
    checked: str  # an ISO date
    quirks: JsonObject
    models: tuple[str, ...] = ()  # glob patterns; empty matches every model
    verified: bool = True

    def matches_model(self, model: str) -> bool:
        return not self.models or any(
            fnmatchcase(model.lower(), pattern) for pattern in self.models
        )


@dataclass(frozen=True, slots=True)
class UrlVariable:
    """A user-supplied `{name}` variable in a preset's base URL."""

    name: str
    title: str
    default: str = ""
    choices: tuple[str, ...] = ()  # suggestions
    envs: tuple[str, ...] = ()
    help: str = ""


@dataclass(frozen=True, slots=True)
class Preset:
    name: str
    title: str
    dialect: str
    base_url: str
    source: str  # the reference for `base_url`, `key_envs` and `models`
    checked: str
    key_envs: tuple[str, ...] = ()  # the first that is set wins
    needs_key: bool = True
    key_page: str = ""
    models: tuple[str, ...] = ()
    local: bool = False
    price_provider: str | None = None  # its id in genai-prices
    blanks: tuple[UrlVariable, ...] = ()
    facts: tuple[Fact, ...] = field(default=(), repr=False)

    def format_base_url(self, values: Mapping[str, str] | None = None) -> str:
        """Substitute `values` into `base_url`. Raise BadInput if one is not a valid DNS name."""
        substitutions = {}
        for variable in self.blanks:
            value = (values or {}).get(variable.name, "").strip() or variable.default
            if not re.fullmatch(r"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63}){0,2}", value):
                title = variable.title.lower()
                raise BadInput(f"{self.title} requires a {title} of letters, digits and hyphens.")
            substitutions[variable.name] = value
        return self.base_url.format_map(substitutions)


@cache
def load_presets() -> Mapping[str, Preset]:
    """Return all presets by name, hosted providers before local ones."""
    loaded = (_load_preset(path.stem) for path in sorted(_PRESETS_DIRECTORY.glob("*.toml")))
    return {
        preset.name: preset
        for preset in sorted(loaded, key=lambda preset: (preset.local, preset.name))
    }


@cache
def load_dialect_facts() -> Mapping[str, tuple[Fact, ...]]:
    """Return the default facts of each dialect, by dialect name."""
    paths = sorted(_PRESETS_DIRECTORY.glob("dialects/*.toml"))
    return {path.stem: tuple(_iter_facts(_load_toml(f"dialects/{path.stem}"))) for path in paths}


def get_profile(
    provider: str,
    model: str,
    *,
    preset: str | None = None,
    dialect: str | None = None,
    quirks: Mapping[str, Json] | None = None,
) -> Profile:
    """Return the profile of `model`. One of `preset` and `dialect` is required.

    The preset's facts are ignored if `dialect` differs from the preset's dialect.
    """
    try:
        serialized = json_text.dumps(dict(quirks)) if quirks else ""
    except (TypeError, ValueError):
        raise BadInput("`quirks` has a value that is not valid JSON.", pointer="/quirks") from None
    return _build_profile(provider, model, preset, dialect, serialized)


@lru_cache(maxsize=1024)
def _build_profile(
    provider: str, model: str, preset: str | None, dialect: str | None, quirks_json: str
) -> Profile:
    if preset and preset not in load_presets():
        raise BadInput(
            f'Unknown preset "{preset}". Available presets: {", ".join(load_presets())}.'
        )
    host_preset = load_presets()[preset] if preset else None
    dialect = dialect or (host_preset.dialect if host_preset else "")
    if dialect not in load_dialect_facts():
        raise BadInput(
            f'Unknown dialect "{dialect}". Available: {", ".join(load_dialect_facts())}.'
        )
    facts = [
        *load_dialect_facts()[dialect],
        *(host_preset.facts if host_preset and host_preset.dialect == dialect else ()),
    ]
    if quirks_json:
        facts.append(Fact("this connection", "", validate_quirks(json_text.loads(quirks_json))))
    wire, capabilities = _merge_facts([fact for fact in facts if fact.matches_model(model)])
    return Profile(provider, dialect, model, wire, capabilities=capabilities)


def _merge_facts(facts: list[Fact]) -> tuple[WireOptions, ModelCapabilities]:
    values: dict[str, Any] = {table: {} for table in _RULE_TABLES}
    verified: dict[str, bool] = {}
    for fact in facts:
        for name, value in fact.quirks.items():
            if name in _RULE_TABLES:
                values[name] |= {
                    key: _convert_quirk_value(key, inner) for key, inner in value.items()
                }
                verified |= {f"{name}.{key}": fact.verified for key in value}
            else:
                values[name] = _convert_quirk_value(name, value)
                verified[name] = fact.verified
    wire = WireOptions(**{n: v for n, v in values.items() if n in _WIRE_FIELDS})
    schema_rules = SchemaRules(**values["schema"])
    values |= {
        "schema": schema_rules,
        "strict_schema": replace(schema_rules, **values["strict_schema"]),
    }
    unverified = frozenset(name for name, is_verified in verified.items() if not is_verified)
    return wire, ModelCapabilities(
        **{n: v for n, v in values.items() if n in _CAPABILITY_FIELDS}, unverified=unverified
    )


def _convert_quirk_value(name: str, value: Json) -> Any:
    if value in (None, _UNSET):
        return None
    if name in _NAME_RULES:
        return NameRule(**value)
    return frozenset(value) if isinstance(value, list) else value


def validate_quirks(quirks: JsonObject) -> JsonObject:
    """Return `quirks`. Raise BadInput if a key is unknown or a value is invalid."""
    from pydantic import TypeAdapter, ValidationError  # slow to import, and seldom needed

    for name, value in quirks.items():
        pointer = f"/quirks/{name}"
        if name not in _WIRE_FIELDS | _CAPABILITY_FIELDS:
            quirk_names = ", ".join(sorted(_WIRE_FIELDS | _CAPABILITY_FIELDS))
            raise BadInput(
                f'Unknown quirk "{name}". Available quirks: {quirk_names}.', pointer=pointer
            )
        serialized = json_text.dumps({name: value}).replace(f'"{_UNSET}"', "null")
        adapter: TypeAdapter[Any] = TypeAdapter(
            WireOptions if name in _WIRE_FIELDS else ModelCapabilities
        )
        try:
            parsed = getattr(adapter.validate_json(serialized, strict=True, extra="forbid"), name)
            rule = getattr(parsed, "property_names", parsed)
            if isinstance(rule, NameRule):
                names.validate_rule(rule, is_id=name == "call_ids")
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            raise BadInput(
                f"Invalid quirk {location}: {first_error['msg']}.", pointer=pointer
            ) from None
        except ValueError as error:
            raise BadInput(f"Invalid quirk {name}: {error}.", pointer=pointer) from None
    return quirks


@cache
def _load_toml(name: str) -> JsonObject:
    return tomllib.loads((_PRESETS_DIRECTORY / f"{name}.toml").read_text("utf-8"))


def _iter_facts(table: JsonObject) -> Iterator[Fact]:
    for entry in table.get("facts", ()):
        if "include" in entry:
            yield from _iter_facts(_load_toml(entry["include"]))
            continue
        quirks = dict(entry)
        yield Fact(
            source=quirks.pop("source"),
            checked=quirks.pop("checked").isoformat(),
            models=tuple(quirks.pop("models", ())),
            verified=quirks.pop("verified", True),
            quirks=quirks,
        )


def _load_preset(name: str) -> Preset:
    def freeze_lists(table: JsonObject) -> JsonObject:
        return {
            key: tuple(value) if isinstance(value, list) else value for key, value in table.items()
        }

    table = _load_toml(name)
    derived = {
        "name": name,
        "checked": table["checked"].isoformat(),
        "blanks": tuple(
            UrlVariable(**freeze_lists(variable)) for variable in table.get("blanks", ())
        ),
        "facts": tuple(_iter_facts(table)),
    }
    return Preset(**freeze_lists(table) | derived)
