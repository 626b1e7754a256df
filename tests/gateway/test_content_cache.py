import json
from copy import deepcopy
from datetime import timedelta
from itertools import count
from random import Random
from uuid import uuid4

import pytest
from django.contrib.auth.models import User
from django.utils import timezone

from tests.support.samples import WEATHER
from workspace.common import documents, json_fragments, json_text
from workspace.common.errors import BadInput
from workspace.connections.endpoint import Endpoint
from workspace.gateway import proxy, reasoning_cache, request_body, retention
from workspace.gateway.models import CachedReply
from workspace.llm import catalog, importers, translate
from workspace.llm.types import Native, Reply
from workspace.runs import member_removal, services
from workspace.runs.models import Run
from workspace.runtime.owner_cache import CachePartition, OwnerCache, content_cache

PRESETS = {
    "anthropic": "claude-sonnet-4-5",
    "bedrock": "amazon.nova-pro-v1:0",
    "cohere": "command-a-03-2025",
    "gemini": "gemini-2.5-flash",
    "gemini-interactions": "gemini-2.5-flash",
    "mistral": "mistral-large-latest",
    "ollama": "qwen3",
    "openai": "gpt-5",
    "openai-chat": "gpt-4o",
}
QUIRKS = [
    {},
    {"binds_reasoning": True},
    {"strict": "validated", "result_images": False},
    {"tool_names": {"characters": "a-z0-9_", "length": 9}, "replay_reasoning": False},
]
TOOLS = [
    WEATHER,
    {"name": "a.b", "parameters": {"properties": {"x y": {"const": 1}}}, "namespace": "n"},
    {"name": "a.b", "parameters": {"properties": {"x y": {"const": True}}}, "defer_loading": True},
    {"type": "custom", "name": "shell"},
    {"type": "web_search"},
    {"type": "tool_search"},
    {"type": "programmatic"},
    {"name": "marked", "cache_control": {"type": "ephemeral"}},
]
SETTINGS = {
    "strict": [None, True],
    "system": [None, "A", "B"],
    "reasoning_effort": [None, "none", "low"],
    "tool_choice": [None, None, "none", "required", {"name": WEATHER["name"]}],
}
ARGUMENTS = ['{"a":1,"b":2}', '{"b":2,"a":1}', '{"a":1.0}', '{"x y":true}', "{", '{"input":"ls"}']
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA==", "detail": "low"}}
CONTENTS = ["", "é\0", "4", [IMAGE], [{"type": "text", "text": "t", "cache_control": {"a": 1}}]]
SINGLE_MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": []},
    {"role": "assistant", "content": "Done.", "reasoning": "Hm."},
    {"type": "reasoning", "summary": "Hm."},
    *({"role": "user", "content": content, "name": "n"} for content in CONTENTS),
]
USER_MESSAGE = {"role": "user", "content": "A private question"}


def generate_turn(rng):
    if rng.random() < 0.4:
        return [rng.choice(SINGLE_MESSAGES)]
    calls = [
        {
            "id": call_id,
            "function": {
                "name": rng.choice([WEATHER["name"], "a.b", "shell"]),
                "arguments": rng.choice(ARGUMENTS),
            },
        }
        for call_id in rng.sample([None, "abcdefghi", "call 1", "c2", "c3"], rng.randint(1, 2))
    ]
    results = [
        {
            "role": "tool",
            "tool_call_id": call["id"],
            "content": rng.choice(CONTENTS),
            "is_error": rng.random() < 0.2,
        }
        for call in reversed(calls)
    ]
    results.sort(key=lambda result: result["tool_call_id"] is None)
    return [{"role": "assistant", "tool_calls": calls}, *results]


def mutate_conversation(rng, conversation):
    turns = conversation["turns"]
    index = rng.randrange(len(turns))
    match rng.randrange(10):
        case 0:
            turns[index] = generate_turn(rng)
        case 1:
            turns.insert(index, deepcopy(rng.choice(turns)))
        case 2:
            turns[:] = rng.choice([turns[: index + 1], turns[index:]])
        case 3:
            turns[index][-1] = turns[index][-1] | {"content": rng.choice(CONTENTS)}
        case 4:
            conversation["tools"] = [WEATHER, *rng.sample(TOOLS[1:], rng.randint(0, 3))]
        case 5 | 6:
            name = rng.choice(list(SETTINGS))
            conversation["settings"][name] = rng.choice(SETTINGS[name])
        case _:
            turns.append(generate_turn(rng))


def translate_body(user, parse_body, encode_json):
    try:
        resolved = proxy.resolve_request(user, parse_body(), capture=True)
        prepared = translate.prepare_request(resolved.request, resolved.endpoint.profile)
    except BadInput as error:
        return str(error), error.pointer
    return (
        encode_json(prepared.body),
        encode_json(resolved.spec.to_json()),
        (prepared.path, prepared.headers, prepared.negotiated.compute_binding()),
        (*prepared.notices, *resolved.notices),
    )


def store_native_reply(user, messages, profile, label):
    """Store a native form of the last assistant message, as the gateway does after a reply."""
    history = importers.parse_messages(messages)[1]
    indexes = [index for index, message in enumerate(history) if message.role == "assistant"]
    if not indexes:
        return
    message, blocks = history[indexes[-1]], [{"type": "text", "text": label}]
    fields = {"role": "assistant", "content": blocks, "parts": blocks, "items": blocks}
    reply = Reply("end", message.text, tool_calls=message.tool_calls)
    original = Reply("end", tool_calls=reply.tool_calls, native=Native(profile.origin, fields))
    reasoning_cache.build_cached_reply(
        user, uuid4(), history[: indexes[-1]], reply, original
    ).save()


@pytest.fixture(autouse=True)
def _clear_cache():
    content_cache.clear()


@pytest.mark.parametrize("preset", PRESETS)
def test_cached_and_uncached_translations_are_identical(preset, owner, monkeypatch):
    rng, labels = Random(preset), count()
    users = [owner, User.objects.create_user("member")]
    conversations = [{"turns": [[USER_MESSAGE]], "tools": [WEATHER], "settings": {}}]
    uncached, translated_count = OwnerCache(0, 0), 0
    for _ in range(120):
        if rng.random() < 0.1:
            conversations = [*conversations[-1:], deepcopy(conversations[-1])]
        conversation, user = rng.choice(conversations), rng.choices(users, [4, 1])[0]
        mutate_conversation(rng, conversation)
        request_preset = preset if rng.random() < 0.8 else rng.choice(list(PRESETS))
        model = PRESETS[request_preset] if rng.random() < 0.9 else "other"
        quirks = rng.choices(QUIRKS, [3, 3, 1, 1])[0]
        profile = catalog.get_profile("lab", model, preset=request_preset, quirks=quirks)
        endpoint = Endpoint(profile=profile, base_url="http://127.0.0.1", connection="lab")
        monkeypatch.setattr(proxy.providers, "resolve_endpoint", lambda *_, e=endpoint: e)
        messages = [message for turn in conversation["turns"] for message in turn]
        if rng.random() < 0.1:
            del messages[rng.randrange(len(messages))]
        body = {"model": f"lab/{model}", "messages": messages, "tools": conversation["tools"]}
        source = json.dumps(body | conversation["settings"]).encode()

        actual = translate_body(
            user,
            lambda s=source, u=user: request_body.parse_body(s, content_cache.get_partition(u.pk)),
            json_fragments.encode_json,
        )
        with monkeypatch.context() as patch:
            patch.setattr(reasoning_cache, "content_cache", uncached)
            expected = translate_body(
                user, lambda s=source: documents.load_document(s), json_text.dump_bytes
            )
        assert actual == expected, source

        if isinstance(actual[0], bytes):
            translated_count += 1
            if rng.random() < 0.3:
                store_native_reply(user, messages, profile, f"native {next(labels)}")
        if rng.random() < 0.03:
            CachedReply.objects.all().delete()
    assert 40 < translated_count < 120


def nest_lists(depth):
    return b"[" * depth + b"]" * depth


@pytest.mark.parametrize(
    "source",
    [
        b' {"messages" : [ {"b":1,"a":100000000000000000000001} , "x", null ], "tools":{} } ',
        b'{"messages":[{"content":"\\ud800"}]}',
        b'{"messages":[{"content":"\xff"}]}',
        b'{"messages":[{"content":"a\nb"}]}',
        b'{"messages":[{"a":1,"a":2}]}',
        b'{"messages":[],"m\\u0065ssages":[]}',
        b'{"messages":[1e999]}',
        b'{"messages":[NaN]}',
        b'{"messages":[1,]}',
        b'{"messages":"text","input":{}}',
        b'{"messages":[]} x',
        b'\xef\xbb\xbf{"messages":[]}',
        b"messages: [a]",
        b"[]",
        b"",
        *(b'{"messages":[%b]}' % nest_lists(depth) for depth in (98, 99, 101, 5000)),
        *(b'{"tools":%b}' % nest_lists(depth) for depth in (99, 100)),
    ],
    ids=lambda source: repr(source[:30]),
)
def test_parse_body_matches_load_document(source):
    def get_outcome(parse, *arguments):
        try:
            return json_text.dump_bytes(parse(source, *arguments))
        except BadInput as error:
            return str(error)

    cache, expected = CachePartition(), get_outcome(documents.load_document)
    assert [get_outcome(request_body.parse_body, cache) for _ in range(2)] == [expected] * 2


def test_parse_body_does_not_cache_excessive_message_count():
    cache, body = CachePartition(), {"messages": list(range(20_001))}
    assert request_body.parse_body(json.dumps(body).encode(), cache) == body
    assert cache.size_bytes == 0


def parse_messages_for(user, *messages):
    source = json.dumps({"model": "lab/m", "messages": messages, "tools": [WEATHER]}).encode()
    return request_body.parse_body(source, content_cache.get_partition(user.pk))


@pytest.mark.parametrize("preset", PRESETS)
def test_longer_history_reuses_encoded_tools_and_messages(preset, owner):
    def encode_history(*messages):
        request = importers.parse_request(parse_messages_for(owner, *messages))
        body = translate.prepare_request(
            request, catalog.get_profile("lab", "m", preset=preset)
        ).body
        history = next(body[key] for key in importers.requests.HISTORY_KEYS if key in body)
        return [body.get("toolConfig", body).get("tools") or body["tools"], *history]

    turns = [
        message
        for call_id in "ab"
        for message in (
            {"role": "assistant", "tool_calls": [{"id": call_id, "name": WEATHER["name"]}]},
            {"role": "tool", "tool_call_id": call_id, "content": "4"},
        )
    ]
    first, second = encode_history(USER_MESSAGE, *turns[:2]), encode_history(USER_MESSAGE, *turns)
    assert [old is new for old, new in zip(first, second, strict=False)] == [True] * 4


def create_capture(user, age_days=0):
    created = timezone.now() - timedelta(days=age_days)
    return Run.objects.create(owner=user, kind=Run.Kind.CAPTURE, spec={}, created=created)


def purge_expired_capture(user):
    create_capture(user, age_days=10_000)
    retention.purge_batch()


@pytest.mark.parametrize(
    "delete_content",
    [
        lambda user: services.delete_run(create_capture(user)),
        purge_expired_capture,
        member_removal.remove_member,
    ],
    ids=["run", "retention", "member"],
)
def test_deletion_evicts_only_its_owners_entries(delete_content, owner, background):
    member = User.objects.create_user("member")

    def parse_for_both():
        return [parse_messages_for(user, USER_MESSAGE)["messages"][0] for user in (owner, member)]

    before = parse_for_both()
    assert before[0] is not before[1]
    delete_content(User.objects.get(pk=member.pk))
    assert [old is new for old, new in zip(before, parse_for_both(), strict=True)] == [True, False]


def test_owner_cache_evicts_largest_partition_over_limit():
    cache = OwnerCache(max_bytes=10_000, max_age_seconds=60)
    cache.get_partition(1).put("key", "small", 3000)
    cache.get_partition(2).put("key", "large", 8000)
    assert [cache.get_partition(owner_id).get("key") for owner_id in (1, 2)] == ["small", None]


def test_owner_cache_evicts_expired_partition():
    cache = OwnerCache(max_bytes=10_000, max_age_seconds=60)
    cache.get_partition(1).put("key", "value", 1)
    cache.get_partition(1).created_at -= 61
    assert cache.get_partition(1).get("key") is None
