"""Caches and restores a provider's reasoning state, which OpenAI clients do not send back."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from uuid import UUID, uuid4

from django.contrib.auth.models import User

from workspace.common import json_text
from workspace.common.memoization import memoize
from workspace.executors.tool_results import compute_call_key
from workspace.gateway.models import CachedReply
from workspace.llm.types import AssistantMessage, Message, Reply, ToolMessage
from workspace.providers import encryption
from workspace.runs import turns
from workspace.runtime.owner_cache import CachePartition, content_cache


@memoize
def _encode_calls(message: AssistantMessage) -> bytes:
    return json_text.dump_bytes([[call.id, compute_call_key(call)] for call in message.tool_calls])


@memoize
def _hash_calls(message: AssistantMessage) -> str:
    return hashlib.sha256(_encode_calls(message)).hexdigest()


@memoize
def _encode_for_key(message: Message) -> bytes:
    if isinstance(message, AssistantMessage):
        return _encode_calls(message) + json_text.dump_bytes(message.text.strip())
    fields = turns.to_json(message)
    for result in fields.get("results", ()):
        del result["redactions"]  # not sent by clients, and not part of stored keys
    return json_text.dump_bytes(fields)


def _compute_cache_keys(history: Sequence[Message], start: int = 0) -> dict[int, str]:
    """Return the key of each assistant message from `start` on, by index.

    A key is a hash of the message's calls, or of the history up to it if it has none.
    """
    keys, prefix_hash, hashed_count = {}, hashlib.sha256(), 0
    for index, message in enumerate(history[start:], start):
        if not isinstance(message, AssistantMessage):
            continue
        if message.tool_calls:
            keys[index] = _hash_calls(message)
        else:
            prefix_hash.update(b"".join(map(_encode_for_key, history[hashed_count : index + 1])))
            keys[index], hashed_count = prefix_hash.hexdigest(), index + 1
    return keys


def build_cached_reply(
    owner: User,
    conversation: UUID,
    history: Sequence[Message],
    client_reply: Reply,
    original: Reply,
) -> CachedReply:
    """Return an unsaved row with `original` encrypted, keyed by `history` and `client_reply`."""
    ciphertext = encryption.encrypt_secrets(
        {"messages": json_text.dumps([turns.to_json(original.as_message())])}
    )
    key = _compute_cache_keys([*history, client_reply.as_message()], len(history))[len(history)]
    return CachedReply(owner=owner, key=key, conversation=conversation, ciphertext=ciphertext)


def restore_history(owner: User, history: Sequence[Message]) -> tuple[tuple[Message, ...], UUID]:
    """Return `history` with cached turns in their native format, and its conversation id."""
    keys = _compute_cache_keys(history)
    # Always queried, so that a turn that any server has deleted is never restored from memory.
    rows = CachedReply.objects.fetch_latest(owner.pk, keys.values())
    cache = content_cache.get_partition(owner.pk)
    restored: list[Message] = []
    conversation = None
    changed_ids: list[tuple[str, str]] = []
    for index, message in enumerate(history):
        if isinstance(message, AssistantMessage):
            changed_ids = []
            if (row := rows.get(keys[index])) and (original := _decrypt_message(row[0], cache)):
                pairs = zip(message.tool_calls, original.tool_calls, strict=True)
                changed_ids = [(sent.id, call.id) for sent, call in pairs if sent.id != call.id]
                message, conversation = original, row[1]
        elif changed_ids and isinstance(message, ToolMessage):
            message = _replace_call_ids(message, *changed_ids)
        restored.append(message)
    return tuple(restored), UUID(str(conversation)) if conversation else uuid4()


def _decrypt_message(ciphertext: str, cache: CachePartition) -> AssistantMessage | None:
    message: Message | None = cache.get(ciphertext)
    if message is None:
        if not (decrypted := encryption.decrypt_secrets(ciphertext)):
            return None
        [message] = turns.parse_messages(json_text.loads(decrypted["messages"]))
        cache.put(ciphertext, message, len(ciphertext))
    assert isinstance(message, AssistantMessage)
    return message


@memoize
def _replace_call_ids(message: ToolMessage, *changed_ids: tuple[str, str]) -> ToolMessage:
    original_ids = dict(changed_ids)
    results = (
        replace(result, call_id=original_ids.get(result.call_id, result.call_id))
        for result in message.results
    )
    return ToolMessage(tuple(results))
