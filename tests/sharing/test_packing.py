import json
from random import Random

import pytest

from workspace.common import json_text
from workspace.common.errors import BadInput
from workspace.sharing.export_format import FORMAT, unpack_run
from workspace.sharing.packing import pack_document, unpack_document

LONG_TEXT = "x" * 200
KEYS = ("a", "b", "content", "$content", "$$content", "$contents", "$ref", "\0\ud800")
SCALARS = (0, 1, 1.0, True, -0.0, 0.0, None, 2**70, "$content", LONG_TEXT, LONG_TEXT + "\udfff")


def create_reference(index):
    return {"$content": index}


def generate_value(rng, previous_values, depth):
    choice = rng.randrange(5 if depth else 2)
    if choice == 0:
        return rng.choice(SCALARS)
    if choice == 1:
        return rng.choice(previous_values)
    children = [generate_value(rng, previous_values, depth - 1) for _ in range(rng.randrange(4))]
    value = children if choice == 2 else {rng.choice(KEYS): child for child in children}
    previous_values.append(value)
    return value


def test_unpack_restores_the_json_text_of_random_documents():
    rng, entry_count = Random(0), 0
    for _ in range(300):
        document = {"data": generate_value(rng, [create_reference(0)], 5), "text": LONG_TEXT}
        text = json_text.dumps(document)
        packed_text = json_text.dumps(pack_document(document))
        assert json_text.dumps(unpack_document(json.loads(packed_text))) == text
        # A link's digest must not depend on which equal values are one object.
        assert json_text.dumps(pack_document(json.loads(text))) == packed_text
        entry_count += len(json.loads(packed_text)["content"])
    assert entry_count > 50


def test_pack_replaces_only_long_repeated_values():
    message = {"role": "tool", "text": LONG_TEXT}
    document = {"a": [message, dict(message), LONG_TEXT, "y" * 200, "z", "z", {"$content": 0}]}
    references = map(create_reference, (1, 1, 0))
    assert pack_document(document) == {
        "a": [*references, "y" * 200, "z", "z", {"$$content": 0}],
        "content": [LONG_TEXT, {"role": "tool", "text": create_reference(0)}],
    }


def test_pack_distinguishes_values_that_python_compares_as_equal():
    values = [{"a": number, "b": LONG_TEXT} for number in (1, 1.0, True)]
    document = {"values": [*values, {"b": LONG_TEXT, "a": 1}]}
    assert json.dumps(unpack_document(pack_document(document))) == json.dumps(document)


def build_chain(first_entry, fan_out, length):
    return [first_entry, *([create_reference(index)] * fan_out for index in range(length))]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ([[create_reference(0)]], "/content/0: Missing or cyclic reference"),
        ([[create_reference(1)], [create_reference(0)]], "/content/0: Missing or cyclic"),
        ([], "`\\$content` is -1, but 0 entries"),
        (["a", create_reference(7)], "`\\$content` is 7, but 1 entries"),
        (["a", create_reference(False)], "Invalid reference"),
        (["a", create_reference("0")], "Invalid reference"),
        (["a", {"$content": 0, "b": 1}], "Invalid reference"),
        (build_chain("a", 2, 100), "exceeds 256 MB"),
        (build_chain("a" * 1000, 1000, 2), "exceeds 256 MB"),
        (build_chain([0] * 4000, 4000, 1), "exceeds 10,000,000 JSON values"),
        (build_chain("a", 1, 5000), "/content/121: .* more than 120 levels"),
    ],
)
@pytest.mark.parametrize("field", ["input", "request"])
def test_unpack_run_rejects_invalid_or_excessive_references(content, cause, field):
    lanes = [{"turns": [{field: create_reference(len(content) - 1)}]}]
    with pytest.raises(BadInput, match=cause):
        unpack_run({"format": FORMAT, "version": 2, "lanes": lanes, "content": content})


def test_unpack_run_limits_the_total_size_of_requests():
    def unpack_requests(request_count):
        lanes = [{"turns": [{"request": create_reference(0)}] * request_count}]
        content = [{"prompt": "x" * 2**20}]
        return unpack_run({"format": FORMAT, "version": 2, "lanes": lanes, "content": content})

    assert len(unpack_requests(2000)["lanes"][0]["turns"]) == 2000
    with pytest.raises(BadInput, match="total of all `request` bodies exceeds 2,048 MB"):
        unpack_requests(2100)
