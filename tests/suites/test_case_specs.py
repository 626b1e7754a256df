"""Cases share their parsed tools, with the results and errors of a spec that is parsed alone."""

import json

import pytest

from tests.support.adapted_schemas import STRING, build_object
from workspace.common.errors import BadInput
from workspace.llm.importers.tools import ToolCollector
from workspace.spec.models import parse_spec
from workspace.suites import definition, formats
from workspace.suites.case_specs import CaseSpecBuilder

BOOK = {"name": "book", "parameters": build_object(port=STRING, deck=STRING)}
REORDERED_BOOK = {"name": "book", "parameters": build_object(deck=STRING, port=STRING)}
DEFAULTS = {"tools": [BOOK], "messages": [{"role": "system", "content": "Be brief."}]}
CASE = {"prompt": "Go", "expect": [{"name": "book"}]}


def validate_source(source):
    return definition.validate_suite(formats.parse_suite(formats.SourceFile("s.yaml", source)))


@pytest.mark.parametrize("case_fields", [{}, {"tools": [REORDERED_BOOK]}])
def test_validate_suite_parses_distinct_tool_lists_once(monkeypatch, case_fields):
    collectors, initialize = [], ToolCollector.__init__

    def record_collector(collector):
        collectors.append(collector)
        initialize(collector)

    monkeypatch.setattr(ToolCollector, "__init__", record_collector)
    suite = validate_source(json.dumps(DEFAULTS | {"cases": [CASE | case_fields] * 40}))
    assert len(suite.cases) == 40
    assert len(collectors) == 1 + len(case_fields)


def test_build_spec_equals_unshared_spec_including_key_order():
    builder = CaseSpecBuilder(DEFAULTS)
    overrides = [
        {},
        {"tools": [BOOK]},
        {"tools": [REORDERED_BOOK]},
        {"tools": {"tools": [BOOK]}},
        {"tools": None, "expect": []},
        {"messages": [{"role": "user", "content": "Hello"}]},
    ]
    for fields in overrides * 2:
        expected = parse_spec(DEFAULTS | CASE | fields | {"title": "a"}).to_json()
        assert json.dumps(builder.build_spec("a", CASE | fields).to_json()) == json.dumps(expected)


@pytest.mark.parametrize(
    ("last_case", "expected_line", "expected_pointer"),
    [
        ("expect: [{name: sail}]", 7, "/cases/1/expect/0/name"),
        ("expect: []\n    tools: [{name: a}, {name: a}]", 8, "/cases/1/tools/1"),
        ("expect: [{name: book}]\n    tools: [{name: sail}]", 7, "/cases/1/expect/0/name"),
    ],
)
def test_validate_suite_locates_error_after_valid_case(last_case, expected_line, expected_pointer):
    source = (
        "tools:\n  - name: book\ncases:\n  - prompt: One\n    expect: [{name: book}]\n"
        f"  - prompt: Two\n    {last_case}\n"
    )
    with pytest.raises(BadInput) as raised:
        validate_source(source)
    assert raised.value.line == expected_line
    assert raised.value.pointer.startswith(expected_pointer)
