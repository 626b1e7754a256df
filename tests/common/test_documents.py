import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workspace.common.documents import dump_yaml, load_document, locate_pointer
from workspace.common.errors import BadInput

VALUE = {"name": "Tromsø", "lines": "a\nb\n", "n": [1, 2**70]}
YAML = f"name: Tromsø\nlines: |\n  a\n  b\nn:\n  - 1\n  - {2**70}\n"
JSON = json.dumps(VALUE, indent="\t", ensure_ascii=False)


@pytest.mark.parametrize("text", [YAML, JSON, f"---\n{YAML}...\n", f"\n\n{JSON}\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_load_document_accepts_encodings_and_newlines(text, encoding, newline):
    assert load_document(text.replace("\n", newline).encode(encoding)) == VALUE


def test_yaml_ambiguous_scalars_stay_strings():
    loaded = load_document(
        "- NO\n- on\n- 2027-01-04\n- 12:30\n- 01234\n- 1_000\n- 1e3\n- '1'\n- true\n- ~\n- !!str 2"
    )
    assert loaded == [
        "NO",
        "on",
        "2027-01-04",
        "12:30",
        "01234",
        "1_000",
        1000.0,
        "1",
        True,
        None,
        "2",
    ]
    assert load_document("1: a\nnull: b") == {"1": "a", "null": "b"}


def test_yaml_aliases_and_merges_produce_copies():
    loaded = load_document("a: &a {x: 1, y: [2]}\nb:\n  x: 3\n  <<: *a")
    assert loaded["b"] == {"x": 3, "y": [2]}
    assert loaded["b"]["y"] is not loaded["a"]["y"]


ALIAS_BOMB = "a0: &a0 [x]\n" + "".join(
    f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(12)
)


@pytest.mark.parametrize(
    ("source", "message", "line", "column"),
    [
        ('{\n "a": 1\n "b": 2}', "Invalid JSON.*','", 3, 2),
        ("{'a': 1}", "double quotes", 1, 2),
        ('{"a": True}', "Python's True", 1, 7),
        ('{"a": [1', "unexpected end of input", 1, 9),
        ('{"a": {"b": 1,\n "b": 2}}', 'key "b" appears twice', 2, 2),
        ("[NaN]", "NaN is not a valid JSON number", 1, 2),
        ("[1, 1e999]", "not a valid JSON number", 1, 5),
        pytest.param("[" * 101 + "]" * 101, "nested more than 100", 1, 101, id="deep"),
        pytest.param("[" * 200_000, "nested more than 100", 1, 101, id="deeper"),
        ("a: 1\na: 2", 'key "a" appears twice', 2, 1),
        ("a:\n\tb: 1", "not tabs", 2, 1),
        ("a:\n\xa0\xa0b: 1", "no-break spaces", 2, 1),
        ('// tools\n{"a": 1}', "JSON has no comments", 1, 1),
        ("a: .inf", "not a valid JSON number", 1, 4),
        ("a: !!python/name:os.system", "no JSON equivalent", 1, 4),
        ("a: &a [*a]", "undefined or recursive", 1, 8),
        ("a: 1\n---\nb: 2", "second document", 3, 1),
        ("a: 1\nb: \x00", "escape", 2, 4),
        pytest.param("a: " + "[" * 200 + "]" * 200, "nested more than 100", 1, 103, id="deep-yaml"),
        pytest.param(ALIAS_BOMB, "aliases expand", 7, 10, id="bomb"),
        ("a: 1\nb: é".encode("cp1252"), "Save it as UTF-8", 2, None),
    ],
)
def test_load_document_error_has_cause_and_position(source, message, line, column):
    with pytest.raises(BadInput, match=message) as caught:
        load_document(source)
    assert (caught.value.line, caught.value.column) == (line, column)


def test_load_document_accepts_max_depth_and_rejects_oversized_input():
    assert load_document("[" * 100 + "]" * 100)
    with pytest.raises(BadInput, match="8 MB"):
        load_document(" " * (8 * 2**20 + 1))


@pytest.mark.parametrize(
    ("text", "pointer", "expected"),
    [
        (YAML, "/n/1", (7, 5)),
        (YAML, "/n/5/x", (5, 1)),
        (JSON, "/n/1", (6, 3)),
        (JSON, "/missing", (1, 1)),
        ('{"a": "{,", "b/c": [{}, {"d": 1}]}', "/b~1c/1/d", (1, 26)),
    ],
)
def test_locate_pointer_returns_line_and_column(text, pointer, expected):
    assert locate_pointer(text, pointer) == expected


TEXTS = st.text() | st.sampled_from(
    ["NO", "1e3", "007", "<<", "0o7", "~", "a\n b\n", "\ud800", "{"]
)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)


@settings(max_examples=60)
@given(st.dictionaries(TEXTS, st.recursive(SCALARS | TEXTS, st.lists, max_leaves=4), max_size=4))
def test_dump_yaml_round_trips(value):
    assert json.dumps(load_document(dump_yaml(value).encode())) == json.dumps(value)


def test_dump_yaml_uses_block_style():
    assert dump_yaml({"a": ["NO", "1e3"], "b": "x\ny\n"}) == "a:\n- 'NO'\n- '1e3'\nb: |\n  x\n  y\n"


def test_load_document_rejects_code_fence():
    with pytest.raises(BadInput, match="Line 1 is a Markdown code fence"):
        load_document('```json\n{"a": 1}\n```\n')
