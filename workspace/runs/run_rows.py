"""Builds and inserts the rows of a run and its lanes. Nothing is executed."""

from django.contrib.auth.models import User
from django.db import transaction

from workspace.common import json_text
from workspace.common.text import truncate_text
from workspace.connections.endpoint import Endpoint
from workspace.llm.types import Text, UserMessage
from workspace.runs import signals
from workspace.runs.models import Lane, Run
from workspace.spec.labels import build_column_labels
from workspace.spec.models import Spec

_MAX_TITLE_LENGTH = 100


def _build_title(spec: Spec) -> str:
    user_messages = [
        message for message in spec.initial_messages if isinstance(message, UserMessage)
    ]
    texts = [
        part.text
        for message in user_messages[-1:]
        for part in message.parts
        if isinstance(part, Text)
    ]
    prompt_text = " ".join(" ".join(texts)[: 4 * _MAX_TITLE_LENGTH].split())
    return json_text.sanitize_for_database(
        spec.title or truncate_text(prompt_text, _MAX_TITLE_LENGTH) or "Untitled"
    )


def build_rows(owner: User, spec: Spec, endpoints: list[Endpoint]) -> tuple[Run, list[Lane]]:
    """Build the unsaved run and lanes. `endpoints` has one entry per column of `spec`."""
    run = Run(owner=owner, title=_build_title(spec), spec=spec.to_json())
    lanes = [
        Lane(
            run=run,
            column=column_index,
            repeat=repeat,
            model=spec.models[column_index].model,
            label=label,
            simulated=endpoints[column_index].simulated,
            local=endpoints[column_index].local,
        )
        for column_index, label in enumerate(build_column_labels(spec.models, omit_provider=True))
        for repeat in range(spec.repeats)
    ]
    return run, lanes


def insert_rows(run: Run, spec: Spec, lanes: list[Lane]) -> None:
    with transaction.atomic(savepoint=False):
        Run.objects.insert_rows(run)
        Lane.objects.insert_rows(*lanes)
        signals.run_created.send(Run, run=run, spec=spec, lanes=lanes)
