"""Export training examples as JSON Lines, in the input format of `apply_chat_template`."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import takewhile
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Prefetch, Q

from workspace.arena.models import Vote
from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.common.json_text import JsonObject
from workspace.content.fields import load_content
from workspace.llm import templates
from workspace.llm.assembler import generate_call_ids
from workspace.llm.types import Message, Notice, UserMessage
from workspace.runs import turns
from workspace.runs.models import Lane, Run, Turn
from workspace.runs.services import get_spec
from workspace.runtime.batches import iterate_in_batches
from workspace.spec.judging import Conversation, find_step_ranges, judge_conversation
from workspace.spec.models import Spec


def export_passing_turns(user: User, run: UUID | None = None, model: str = "") -> Iterator[bytes]:
    """The conversations that met their expectations, as `messages` and `tools`."""
    runs = _filter_runs(user, run)
    lanes = Lane.objects.filter(run__in=runs, passed=True, status=Lane.Status.DONE)
    model = json_text.sanitize_for_database(model)
    lanes = lanes.filter(model=model) if model else lanes.filter(simulated=False)
    lanes = lanes.order_by("run__created", "run", "column", "repeat")
    load_spec = _create_spec_loader()

    def iter_examples() -> Iterator[JsonObject]:
        # A model must not learn from an invalid call, even one that was fixed later.
        for lane in iterate_in_batches(
            lanes.exclude(valid=False).prefetch_related(_prefetch_turns("turns"))
        ):
            if not _are_inherited_turns_correct(load_spec(lane.run_id), lane):
                continue
            example = _build_example(load_spec(lane.run_id), lane, lane.head)
            if example:
                yield example

    return _encode_unique_lines(iter_examples())


def _are_inherited_turns_correct(spec: Spec, lane: Lane) -> bool:
    """A fork's verdict ignores errors in its inherited turns, but its example contains them."""
    path = turns.find_path(lane.head, lane.turns.all())
    if not any(turn.inherited for turn in path):
        return True
    replies = [turns.get_reply(turn) for turn in path]
    all_valid = all(call.valid for reply in replies for call in reply.tool_calls)
    step_ranges = find_step_ranges(spec, map(turns.get_input, path))
    return all_valid and bool(
        judge_conversation(spec, Conversation(replies, 0, step_ranges)).passed
    )


def export_preference_pairs(
    user: User, run: UUID | None = None, model: str = ""
) -> Iterator[bytes]:
    """Each vote that had a winner, as `prompt`, `chosen`, `rejected` and `tools`."""
    votes = Vote.objects.filter_revealed(user).filter(winner__in=("a", "b"), source__counted=True)
    if run:
        votes = votes.filter(battle__run__in=_filter_runs(user, run))
    model = json_text.sanitize_for_database(model)
    model_filter = Q(model_a=model) | Q(model_b=model)
    votes = votes.filter(model_filter if model else Q(battle__simulated=False))
    votes = votes.select_related("battle__lane_a", "battle__lane_b").order_by("created", "pk")
    votes = votes.defer("battle__answers", "battle__contenders")
    votes = votes.prefetch_related(
        _prefetch_turns("battle__lane_a__turns"), _prefetch_turns("battle__lane_b__turns")
    )
    load_spec = _create_spec_loader()

    def iter_pairs() -> Iterator[JsonObject]:
        for vote in iterate_in_batches(votes):
            battle = vote.battle
            assert battle
            a = _build_example(
                load_spec(battle.run_id), battle.lane_a, battle.turn_a, require_complete=False
            )
            b = _build_example(
                load_spec(battle.run_id), battle.lane_b, battle.turn_b, require_complete=False
            )
            if (
                a
                and b
                and (
                    pair := _build_preference_pair(a, b)
                    if vote.winner == "a"
                    else _build_preference_pair(b, a)
                )
            ):
                yield pair

    return _encode_unique_lines(iter_pairs())


EXPORTERS = {"turns": export_passing_turns, "pairs": export_preference_pairs}


def _filter_runs(user: User, run: UUID | None) -> Iterable[Run]:
    runs = Run.objects.visible_to(user)
    if run and not (runs := runs.filter(pk=run)).exists():
        raise BadInput(f"Run {run} was not found.", pointer="/run")
    return runs


def _prefetch_turns(lookup: str) -> "Prefetch[str]":
    return Prefetch(lookup, Turn.objects.defer(*turns.RAW_EXCHANGE_FIELDS))


def _create_spec_loader() -> Callable[[UUID], Spec]:
    return lru_cache(16)(lambda run_id: get_spec(Run.objects.get(pk=run_id)))


def _build_example(
    spec: Spec, lane: Lane, head: UUID | None, *, require_complete: bool = True
) -> JsonObject | None:
    """Return the conversation up to `head`, or None if it has an attachment or a malformed call.

    With `require_complete`, also return None if a reply was truncated or failed.
    """
    request = spec.build_request(spec.models[lane.column])
    messages = list(request.messages)
    for turn in load_content(turns.find_path(head, lane.turns.all())):
        reply = turns.get_reply(turn)
        if require_complete and reply.stop in ("length", "error"):
            return None
        if not all(isinstance(call.arguments, dict) for call in reply.tool_calls):
            return None
        assistant_message = replace(reply.as_message(), text=reply.text or reply.refusal)
        messages += [*turns.get_input(turn), assistant_message]
    notices: list[Notice] = []
    chat = templates.build_chat_messages(replace(request, messages=tuple(messages)), notices)
    if any(notice.code == "image-dropped" for notice in notices):
        return None
    _renumber_calls(chat)
    _label_simulated_messages(chat, messages)
    return {"messages": chat, "tools": templates.encode_tools(request)}


def _label_simulated_messages(chat: list[JsonObject], messages: Iterable[Message]) -> None:
    encoded_messages = (encoded for encoded in chat if encoded["role"] == "user")
    user_messages = (message for message in messages if isinstance(message, UserMessage))
    for encoded, message in zip(encoded_messages, user_messages, strict=True):
        if message.simulated:
            encoded["simulated"] = True


def _renumber_calls(chat: list[JsonObject]) -> None:
    """Replace call ids: providers' ids defeat deduplication, and some templates reject them."""
    new_ids = generate_call_ids()
    ids: dict[str, str] = {}
    for message in chat:
        for call in message.get("tool_calls", ()):
            ids[call["id"]] = next(new_ids)
            call["id"] = ids[call["id"]]
        if message["role"] == "tool":
            message["tool_call_id"] = ids.get(message["tool_call_id"], message["tool_call_id"])


def _build_preference_pair(chosen: JsonObject, rejected: JsonObject) -> JsonObject | None:
    """Return a pair, or None unless the sides first differ at an assistant message."""
    sides = chosen["messages"], rejected["messages"]
    prefix_length = sum(
        1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(*sides, strict=False))
    )
    answers = [side[prefix_length:] for side in sides]
    if not all(answer and answer[0]["role"] == "assistant" for answer in answers):
        return None
    prompt, tools = sides[0][:prefix_length], chosen["tools"]
    return {"prompt": prompt, "chosen": answers[0], "rejected": answers[1], "tools": tools}


def _encode_unique_lines(examples: Iterable[JsonObject]) -> Iterator[bytes]:
    """Yield each distinct example as a JSON line. Repeats often produce duplicates."""
    seen: set[bytes] = set()
    for example in examples:
        line = json_text.dump_bytes(example) + b"\n"
        if (digest := hashlib.sha256(line).digest()) not in seen:
            seen.add(digest)
            yield line
