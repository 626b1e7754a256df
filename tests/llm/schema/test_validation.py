import pytest

from tests.support.adapted_schemas import INTEGER, STRING, build_object
from workspace.common.errors import BadInput
from workspace.llm.schema.validation import check_schema, find_problems


def list_messages(schema, value):
    return [(problem.pointer, problem.message) for problem in find_problems(schema, value)]


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (INTEGER, "two", '"two" is not an integer.'),
        (
            {"format": "date"},
            "next tuesday",
            '"next tuesday" is not a valid date, such as 2027-01-31.',
        ),
        ({"enum": ["c", "f"]}, "k", '"k" is not one of "c" or "f".'),
        ({"maximum": 2**70}, 2**70 + 1, f"{2**70 + 1} is more than the maximum of {2**70}."),
        ({"const": 2**53}, 2**53 + 1, f"{2**53 + 1} must be {2**53}."),
        ({"anyOf": [STRING, {"type": "null"}]}, 1, "1 is not a string or null."),
        ({"anyOf": [INTEGER | {"minimum": 1}, STRING]}, 0, "0 is less than the minimum of 1."),
        ({"oneOf": [INTEGER, {}]}, 1, "1 fits several alternatives, and must fit exactly one."),
        ({"pattern": "^a$"}, "b", '"b" does not match the pattern "^a$".'),
        (INTEGER, "\ud800", '"\\ud800" is not an integer.'),
    ],
)
def test_problem_message_states_value_and_rule(schema, value, message):
    assert list_messages(build_object(a=schema), {"a": value}) == [("/a", message)]


def test_missing_and_unknown_keys_have_pointers():
    schema = build_object(["a/b"]) | {"additionalProperties": False}
    assert {pointer for pointer, _ in list_messages(schema, {"x": 1})} == {"/a~1b", "/x"}


def test_tagged_union_reports_problems_of_matching_branch():
    schema = {
        "oneOf": [
            build_object(k={"const": "a"}, n=INTEGER),
            build_object(k={"const": "b"}, n=STRING),
        ]
    }
    assert list_messages(schema, {"k": "b", "n": 1}) == [("/n", "1 is not a string.")]


def test_lone_surrogates_stay_distinct():
    schema = build_object(**{"\ud800": {"const": "\udc00", "maxLength": 1}})
    assert list_messages(schema, {"\ud800": "\udc00"}) == []
    assert [pointer for pointer, _ in list_messages(schema, {"\ud800": "\udc01"})] == ["/\ud800"]


@pytest.mark.parametrize("pattern", ["^(a+)+$", r"^(?=a)(a+)+\1$"])
def test_pattern_backtracking_is_bounded(pattern):
    schema = {"items": {"pattern": pattern}}
    assert find_problems(schema, ["a" * 5000 + "!"] * 5000)[0].rule == "pattern"


def test_recursive_union_validation_is_bounded():
    branch = build_object(a={"$ref": "#"}) | {"required": ["a"]}
    value = 1
    for _ in range(60):
        value = {"a": value}
    schema = {"anyOf": [branch, branch | {"title": "again"}]}
    assert [problem.rule for problem in find_problems(schema, value)] == ["anyOf"]
    assert find_problems({"anyOf": [*schema["anyOf"], INTEGER]}, value) == ()


def test_chained_union_validation_is_bounded():
    levels, value = {"L45": STRING}, 1
    for i in range(45):
        levels[f"L{i}"] = {"anyOf": [build_object(a={"$ref": f"#/$defs/L{i + 1}"})] * 2}
        value = {"a": value}
    (problem,) = find_problems({"$ref": "#/$defs/L0", "$defs": levels}, value)
    assert problem.rule == "too-intricate"


def test_long_array_with_references_reports_exact_problem():
    schema = {"items": {"$ref": "#/$defs/Row"}, "$defs": {"Row": build_object(n=INTEGER)}}
    rows = [{"n": n} for n in range(12_000)]
    assert list_messages(schema, [*rows, {"n": "x"}]) == [("/12000/n", '"x" is not an integer.')]


@pytest.mark.parametrize(
    ("schema", "pointer", "message"),
    [
        (build_object(a={"type": "str"}), "/properties/a/type", '"str" is not a type'),
        (build_object(a="string"), "/properties/a", "is not a schema"),
        (build_object(a={"required": True}), "/properties/a/required", "list of names"),
        (build_object(a={"pattern": "("}), "/properties/a/pattern", "regular expression"),
        (build_object(a={"$ref": "#/$defs/X"}), "/properties/a/$ref", "has no target"),
        (build_object(a={"$ref": "#/properties/a"}), "/properties/a/$ref", "circular"),
    ],
)
def test_check_schema_error_has_cause_and_pointer(schema, pointer, message):
    with pytest.raises(BadInput, match=message) as caught:
        check_schema(schema, "/s")
    assert caught.value.pointer == f"/s{pointer}"


def test_check_schema_never_fetches_references(provider, tmp_path):
    (tmp_path / "s.json").write_text("{}")
    for url in (f"{provider.url}/s.json", (tmp_path / "s.json").as_uri()):
        with pytest.raises(BadInput, match="never fetched"):
            check_schema(build_object(a={"$ref": url}))
    assert provider.requests == []


def test_check_schema_limits_reference_expansion():
    levels = {f"L{i}": {"anyOf": [{"$ref": f"#/$defs/L{i + 1}"}] * 2} for i in range(40)}
    with pytest.raises(BadInput, match="expand to more than"):
        check_schema({"$ref": "#/$defs/L0", "$defs": levels | {"L40": STRING}})


def test_older_draft_syntax_validates_without_declaration():
    assert list_messages({"items": [STRING]}, [1]) == [("/0", "1 is not a string.")]
    assert list_messages({"minimum": 0, "exclusiveMinimum": True}, 0) == [
        ("", "0 must be more than 0.")
    ]


@pytest.mark.parametrize("draft", ["draft-04", "draft-07"])
def test_formats_are_asserted_under_any_draft(draft):
    schema = {"$schema": f"http://json-schema.org/{draft}/schema#"}
    assert find_problems(schema | {"format": "uuid"}, "x")
    assert find_problems(schema | {"format": "date"}, "x")
