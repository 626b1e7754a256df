import base64
import json
from random import Random
from uuid import uuid4

import pytest
from django.db.models import Sum
from django.db.models.functions import Length
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace.common import json_text
from workspace.common.json_fragments import freeze
from workspace.content import collection, store
from workspace.content.models import Content, Reference

pytestmark = pytest.mark.django_db

CHARACTERS = '\0\x01\x02"\\\n{[1é\ud800😀 a'
STRINGS = st.builds(
    lambda prefix, text, count: prefix + text * count,
    st.sampled_from(["", "", "\x011\x01", "data:image/png;base64,", "["]),
    st.lists(st.sampled_from(CHARACTERS), max_size=5).map("".join),
    st.sampled_from([1, 40, 200]),
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | STRINGS,
    lambda children: (
        st.lists(children, max_size=8)
        | st.dictionaries(STRINGS, children, max_size=5)
        | children.map(freeze)
    ),
    max_leaves=30,
)


def create_referrer(owner_id=1):
    return store.Referrer(owner_id, uuid4())


def generate_text(seed, length):
    return base64.b64encode(Random(seed).randbytes(length * 3 // 4)).decode()


def generate_messages(count):
    return [
        {"role": "tool", "content": generate_text(index, 2000 if index % 2 else 60)}
        for index in range(count)
    ]


def count_stored_bytes():
    return Content.objects.aggregate(total=Sum(Length("data")))["total"] or 0


def store_and_verify(value, referrer):
    stored_text = store.store_value(value, referrer)
    assert list(store.load_texts([stored_text])) == [json_text.dumps(value)]
    return stored_text


def delete_referrer(referrer):
    collection.release_referrers([referrer.id])
    collection.collect_garbage()


@settings(max_examples=150)
@given(VALUES)
def test_load_texts_returns_exact_json_and_release_deletes_all_rows(value):
    referrer = create_referrer()
    store_and_verify({"z": value, "a": [value, value]}, referrer)
    store_and_verify(value, referrer)
    delete_referrer(referrer)
    assert not Content.objects.exists() and not Reference.objects.exists()


@pytest.mark.parametrize(
    "value",
    [
        json.loads("[" * 99 + json.dumps("x" * 500) + ",1]" * 99),
        [{"same": "x" * 50}] * 2000,
        list(range(50_000)),
        {str(index): index for index in range(5000)},
        json_text.dumps(list(range(5000))),
        json_text.dumps({"nested": json_text.dumps({"text": '"\\\0\ud800' * 9000})}),
        json.dumps({"spaced": [2**70] * 900}),
        "[" * 20_000,
    ],
    ids=["deep", "identical", "numbers", "keys", "unescaped", "embedded", "spaced", "malformed"],
)
def test_store_value_uses_few_rows_for_extreme_shapes(value):
    store_and_verify({"value": value}, create_referrer())
    assert 0 < Content.objects.count() < 30


def test_plain_json_is_loaded_unchanged_without_a_query(django_assert_num_queries):
    text = json_text.dumps({"text": "\x011\x01", "$ref": 1, "long": "x" * 5000})
    with django_assert_num_queries(0):
        assert list(store.load_texts([text])) == [text]


@pytest.mark.parametrize(
    "window", [slice(0, 1002), slice(2, 1000), slice(2, 1002)], ids=["append", "drop", "slide"]
)
def test_changed_history_costs_only_its_changes(window, django_assert_max_num_queries):
    messages = generate_messages(1002)
    store.store_value({"messages": messages[:1000]}, create_referrer())
    row_count, byte_count = Content.objects.count(), count_stored_bytes()
    with django_assert_max_num_queries(30):
        stored_text = store.store_value({"messages": messages[window]}, create_referrer())
    assert Content.objects.count() - row_count < 16
    assert count_stored_bytes() - byte_count < 4000 and len(stored_text) < 30
    with django_assert_max_num_queries(1):
        [text] = store.load_texts([stored_text])
    assert json_text.loads(text) == {"messages": messages[window]}


def test_stored_fragment_is_not_encoded_again(monkeypatch):
    tools = freeze(generate_messages(40))
    stored_text = store.store_value({"tools": tools}, create_referrer())
    encoded_values = []
    dump_bytes = json_text.dump_bytes
    monkeypatch.setattr(
        json_text, "dump_bytes", lambda value: encoded_values.append(value) or dump_bytes(value)
    )
    assert store.store_value({"tools": tools}, create_referrer()) == stored_text
    assert encoded_values == [{"tools": 0}]


def test_owners_share_no_content():
    first, second, value = (
        create_referrer(1),
        create_referrer(2),
        {"messages": generate_messages(20)},
    )
    store.store_value(value, first)
    row_count = Content.objects.count()
    stored_text = store.store_value(value, second)
    assert Content.objects.count() == 2 * row_count
    delete_referrer(first)
    assert list(Content.objects.values_list("owner_id", flat=True)) == [2] * row_count
    assert list(store.load_texts([stored_text])) == [json_text.dumps(value)]


def test_collect_garbage_retains_exactly_the_referenced_content():
    messages, short, long = generate_messages(400), create_referrer(), create_referrer()
    short_text = store.store_value({"messages": messages[:30]}, short)
    expected_ids = set(Content.objects.values_list("id"))
    long_text = store.store_value({"messages": messages}, long)
    delete_referrer(long)
    assert set(Content.objects.values_list("id")) == expected_ids
    assert list(store.load_texts([short_text])) == [json_text.dumps({"messages": messages[:30]})]
    with pytest.raises(store.ContentDeleted):
        list(store.load_texts([long_text]))


def test_released_content_that_is_reused_before_collection_is_retained():
    referrer, value = create_referrer(), {"messages": generate_messages(60)}
    store.store_value(value, referrer)
    collection.release_referrers([referrer.id])
    collection.collect_batch()
    stored_text = store.store_value(value, create_referrer())
    collection.collect_garbage()
    assert list(store.load_texts([stored_text])) == [json_text.dumps(value)]
