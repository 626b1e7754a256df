from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO
from workspace.gateway import proxy, reasoning_cache, retention
from workspace.gateway.models import CachedReply
from workspace.llm import importers
from workspace.llm.types import AssistantMessage, ToolMessage, ToolResult
from workspace.runs import services
from workspace.runs.models import Run
from workspace.runtime import tasks

MESSAGES = [{"role": "user", "content": "A private question"}]


def build_history(arguments='{ "city" : "Oslo" }'):
    call = {"id": "call_0", "function": {"name": OSLO[0], "arguments": arguments}}
    result = {"role": "tool", "tool_call_id": "call_0", "content": "4"}
    return [*MESSAGES, {"role": "assistant", "tool_calls": [call]}, result]


@pytest.fixture
def send_completion(background, owner, lab):
    async def relay_request(resolved):
        relay = await proxy.CompletionRelay.start_request(resolved)
        await relay.wait_for_output()

    def send_messages(messages, capture=True):
        body = {"model": "lab/m", "messages": messages}
        tasks.submit_coroutine(
            relay_request(proxy.resolve_request(owner, body, capture=capture))
        ).result(20)

    return send_messages


def list_restored_flags(user, messages):
    restored, _ = reasoning_cache.restore_history(user, importers.parse_messages(messages)[1])
    return [
        message.native is not None for message in restored if isinstance(message, AssistantMessage)
    ]


def test_requests_are_grouped_by_conversation(send_completion, lab):
    lab.set_replies(
        stream_calls(OSLO), stream_text("Cold."), stream_text("Yes."), stream_text("Other.")
    )
    send_completion(MESSAGES)
    send_completion(build_history())
    send_completion(
        [
            *build_history(),
            {"role": "assistant", "content": "Cold."},
            {"role": "user", "content": "So?"},
        ]
    )
    send_completion(MESSAGES)
    *same, other = Run.objects.order_by("created").values_list("conversation", flat=True)
    assert len(set(same)) == 1 and other not in same


def test_restore_history_requires_same_user_and_unedited_turn(send_completion, lab, owner):
    lab.set_replies(stream_calls(OSLO))
    send_completion(MESSAGES)
    assert list_restored_flags(owner, build_history()) == [True]
    assert list_restored_flags(owner, build_history('{"city": "Rome"}')) == [False]
    assert list_restored_flags(User.objects.create(username="member"), build_history()) == [False]


def test_disabled_capture_stores_no_plaintext(send_completion, lab, owner):
    lab.set_replies(stream_text("Hello."), stream_calls(OSLO))
    send_completion(MESSAGES, capture=False)
    assert not CachedReply.objects.exists()
    send_completion(MESSAGES, capture=False)
    assert not Run.objects.exists() and "Oslo" not in CachedReply.objects.get().ciphertext
    assert list_restored_flags(owner, build_history()) == [True]


def test_purge_deletes_only_expired_unpinned_captures(send_completion, lab, settings):
    lab.set_replies(stream_calls(OSLO))
    for _ in range(4):
        send_completion(MESSAGES)
    old, pinned, compared, recent = Run.objects.values_list("id", flat=True)
    expired_time = timezone.now() - timedelta(days=31)
    Run.objects.exclude(id=recent).update(created=expired_time)
    Run.objects.filter(id=pinned).update(pinned=True)
    Run.objects.filter(id=compared).update(kind=Run.Kind.COMPARE)
    CachedReply.objects.update(created=expired_time)
    settings.CAPTURE_DAYS = 0
    retention.purge_batch()
    assert Run.objects.count() == 4
    settings.CAPTURE_DAYS = 30
    retention.purge_batch()
    assert old not in (remaining_ids := set(Run.objects.values_list("id", flat=True)))
    assert (remaining_ids, CachedReply.objects.exists()) == ({pinned, compared, recent}, False)


def test_deleting_a_capture_deletes_only_its_cached_turn(send_completion, lab, owner):
    lab.set_replies(stream_calls(OSLO), stream_text("Cold."))
    send_completion(MESSAGES)
    send_completion(build_history())
    services.delete_run(Run.objects.earliest("created"))
    assert list_restored_flags(
        owner, [*build_history(), {"role": "assistant", "content": "Cold."}]
    ) == [False, True]
    assert CachedReply.objects.count() == 1


def test_deleting_an_account_deletes_its_cached_turns(send_completion, lab, owner):
    lab.set_replies(stream_calls(OSLO))
    send_completion(MESSAGES)
    send_completion(MESSAGES, capture=False)
    assert CachedReply.objects.count() == 2
    owner.delete()
    assert not CachedReply.objects.exists()


def test_key_of_a_turn_after_a_tool_result_matches_stored_keys():
    messages = [ToolMessage((ToolResult("call_0", "f", "4"),)), AssistantMessage("Done.")]
    released_key = "85dbd1d09b294eb9731530eaae1ebc7b9acc451f74f0c6528079ae8f875840f6"
    assert reasoning_cache._compute_cache_keys(messages) == {1: released_key}
