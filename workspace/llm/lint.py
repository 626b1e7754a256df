"""Prepare a request without sending it, to report what a provider would change or reject."""

from dataclasses import dataclass, replace
from typing import Literal

from typing_extensions import TypedDict

from workspace.llm import catalog, translate
from workspace.llm.profile import Profile
from workspace.llm.types import Notice, Request, Text, UserMessage

_PLACEHOLDER_MESSAGES = (UserMessage((Text("Hello."),)),)


class LintNotice(TypedDict):
    code: str
    pointer: str
    message: str
    level: Literal["change", "advice", "refusal"]


class LintColumn(TypedDict):
    model: str
    refused: bool
    notices: list[LintNotice]


@dataclass(frozen=True, slots=True)
class ProviderLintResult:
    model: str
    notices: tuple[Notice, ...]

    @property
    def is_rejected(self) -> bool:
        return any(notice.level == "refusal" for notice in self.notices)

    def as_json(self) -> LintColumn:
        notices: list[LintNotice] = [
            {"code": n.code, "pointer": n.pointer, "message": n.message, "level": n.level}
            for n in self.notices
        ]
        return {"model": self.model, "refused": self.is_rejected, "notices": notices}


def lint_request(request: Request, profile: Profile) -> ProviderLintResult:
    request = replace(
        request, model=profile.model, messages=request.messages or _PLACEHOLDER_MESSAGES
    )
    model = f"{profile.provider}/{profile.model}".removesuffix("/")
    return ProviderLintResult(model, translate.prepare_request(request, profile).notices)


def get_preset_profile(name: str, model: str = "") -> Profile:
    """Return the profile of `model` on preset `name`, defaulting to the preset's first model.

    Local presets list no models, so their default is an empty model id.
    """
    return catalog.get_profile(
        name, model or next(iter(catalog.load_presets()[name].models), ""), preset=name
    )


def lint_presets(request: Request) -> list[ProviderLintResult]:
    return [lint_request(request, get_preset_profile(name)) for name in catalog.load_presets()]
