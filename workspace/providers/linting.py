"""Lint a spec against the user's configured connections."""

from dataclasses import replace

from django.contrib.auth.models import User

from workspace.common.errors import BadInput
from workspace.llm import lint
from workspace.llm.lint import ProviderLintResult
from workspace.llm.types import Notice, RemoteMcp
from workspace.providers import services
from workspace.spec.models import Column, Spec


def lint_spec(user: User, spec: Spec) -> list[ProviderLintResult]:
    if not spec.models:
        return lint.lint_presets(spec.build_request(Column(model="any/model")))
    return [_lint_column(user, spec, index) for index in range(len(spec.models))]


def _lint_column(user: User, spec: Spec, index: int) -> ProviderLintResult:
    column = spec.models[index]
    controls = spec.resolve_controls(column)
    # Nothing is sent, so the server's URL is not needed.
    servers = tuple(
        RemoteMcp(entry.server, "", require_approval=entry.require_approval)
        for entry in controls.features.remote_mcp
    )
    try:
        profile = services.resolve_endpoint(user, column.model).profile
        profile = replace(profile, text_format=controls.text_format or profile.text_format)
        return replace(
            lint.lint_request(spec.build_request(column, servers), profile), model=column.model
        )
    except BadInput as error:  # one column's error must not hide the others' notices
        return ProviderLintResult(
            column.model, (Notice("not-sent", f"/models/{index}", str(error), "refusal"),)
        )
