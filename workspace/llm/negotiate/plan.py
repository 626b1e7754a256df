"""Mutable negotiation state: the partially adapted request and the accumulated notices."""

from dataclasses import replace
from typing import Any

from workspace.common.memoization import get_or_compute
from workspace.llm import names
from workspace.llm.profile import Profile
from workspace.llm.types import Notice, Request


class NegotiationPlan:
    def __init__(self, request: Request, profile: Profile) -> None:
        self.original_request = self.request = request
        self.profile, self.origin, self.capabilities = profile, profile.origin, profile.capabilities
        self.notices: list[Notice] = []

    @property
    def is_reasoning(self) -> bool:
        effort = self.request.reasoning_effort
        return self.capabilities.reasons_by_default if effort is None else effort != "none"

    @property
    def disables_tool_controls(self) -> bool:
        """True if programmatic calling disables strict mode, forced calls and `parallel=False`."""
        return (
            self.request.features.programmatic and self.capabilities.programmatic_excludes_controls
        )

    def compute_binding(self) -> str:
        """Return a digest of the adapted request's fields that reasoning signatures are bound to.

        Return "" if the model does not bind its signatures.
        """
        if not self.capabilities.binds_reasoning:
            return ""
        request = self.request
        other_fields = names.compute_digest(f"{request.features!r} {request.system}", 64)
        return get_or_compute(
            request.tools,
            ("binding", other_fields),
            lambda: names.compute_digest(
                repr((request.system, request.tools, request.features)), 16
            ),
        )

    def record_change(self, code: str, pointer: str, message: str, **fields: Any) -> None:
        self.notices.append(Notice(code, pointer, message))
        if fields:
            self.request = replace(self.request, **fields)

    def add_instruction(
        self, code: str, pointer: str, reason: str, instruction: str, **fields: Any
    ) -> None:
        """Append `instruction` to the system prompt to emulate a control, and add a notice."""
        system = "\n\n".join(filter(None, (self.request.system, instruction)))
        first_line = instruction.partition("\n")[0]
        message = f'{reason}, so the system prompt requests it: "{first_line}"'
        self.record_change(code, pointer, message, system=system, **fields)

    def add_advice(self, code: str, pointer: str, message: str) -> None:
        self.notices.append(Notice(code, pointer, message, "advice"))

    def add_rejection_notice(
        self, capability_name: str, code: str, pointer: str, message: str
    ) -> None:
        """Add a "refusal" notice, or advice if `capability_name` is unverified.

        The request is still sent, because only the provider's response is authoritative.
        """
        if capability_name in self.capabilities.unverified:
            self.add_advice(code, pointer, f"{message} This limit is unverified.")
        else:
            self.notices.append(Notice(code, pointer, message, "refusal"))
