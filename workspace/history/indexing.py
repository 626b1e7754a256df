"""Maintains each run's search entry, with one SQL statement at its start and two at its end."""

from uuid import UUID

from workspace.common.memoization import memoize
from workspace.history.follow_ups import USER_MESSAGE_JSON, add_follow_up_terms
from workspace.history.models import Entry
from workspace.history.terms import MAX_TEXT_LENGTH, build_tag, tokenize_identifier, tokenize_text
from workspace.llm.types import Text, Tool, UserMessage
from workspace.runs.models import Run, Turn
from workspace.spec.models import Spec

MAX_STORED_MODELS = 12
MAX_STORED_TOOLS = 4  # fewer, because every capture and suite case repeats them


def build_scope_tag(owner_id: int, kind: str) -> str:
    """Return the tag that restricts a search to one owner and kind.

    Stored entries contain the field name "shelf", so it must not change.
    """
    return build_tag("shelf", f"{owner_id} {kind}")


def build_state_terms(run: Run) -> str:
    return " ".join([*tokenize_text(run.title), *[build_tag("pinned", True)] * run.pinned])


@memoize
def _build_tool_terms(tools: tuple[Tool, ...]) -> list[str]:
    names = [tool.name for tool in tools]
    return [*(build_tag("tool", name) for name in names), *tokenize_identifier(" ".join(names))]


def build_entry(run: Run, spec: Spec) -> Entry:
    models = list(dict.fromkeys(column.model for column in spec.models))
    tools = spec.neutral_tools
    user_texts = [
        part.text[:MAX_TEXT_LENGTH]
        for message in reversed(spec.initial_messages)
        if isinstance(message, UserMessage)
        for part in message.parts
        if isinstance(part, Text)
    ]
    user_texts += (step.prompt[:MAX_TEXT_LENGTH] for step in spec.steps[1:])
    terms = [
        build_scope_tag(run.owner_id, run.kind),
        *([build_tag("conversation", run.conversation)] if run.conversation else []),
        *(build_tag("model", model) for model in models),
        *tokenize_text(" ".join(models)),
        *_build_tool_terms(tools),
        *tokenize_text(" ".join(user_texts)),
    ]
    names = {
        "models": models[:MAX_STORED_MODELS],
        "model_count": len(models),
        "tools": [tool.name for tool in tools[:MAX_STORED_TOOLS]],
        "tool_count": len(tools),
        "message_count": len(spec.initial_messages),
    }
    return Entry(
        run_id=run.id,
        names=names,
        terms=" ".join(dict.fromkeys(terms)),
        state=build_state_terms(run),
        outcome=build_tag("outcome", run.outcome),
    )


def index_run(run: Run, spec: Spec, **_: object) -> None:
    Entry.objects.insert_rows(build_entry(run, spec))


def index_outcome(run_id: UUID, outcome: str, **_: object) -> None:
    Entry.objects.set_outcome_tag(run_id, build_tag("outcome", outcome))


def index_follow_ups(run_id: UUID, **_: object) -> None:
    """Index the run's follow-up messages, including inherited and pending ones."""
    stored_inputs = Turn.objects.list_inputs(run_id, USER_MESSAGE_JSON)
    if stored_inputs and (entry := Entry.objects.filter(run_id=run_id).only("terms").first()):
        entry.terms = add_follow_up_terms(entry.terms, stored_inputs)
        entry.save(update_fields=["terms"])
