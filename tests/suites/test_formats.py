import pytest

from tests.support.suite_samples import SUITE
from workspace.common import documents
from workspace.common.errors import BadInput
from workspace.suites import definition, formats
from workspace.suites.case_specs import CaseSpecBuilder
from workspace.suites.formats import SourceFile, suite_file


def load_suite(source, *case_files):
    draft = formats.parse_suite(SourceFile("s.yaml", source))
    for file in case_files:
        draft = formats.add_file_cases(draft, file)
    return definition.validate_suite(draft)


@pytest.mark.parametrize(
    ("old", "new", "expected_prefix"),
    [
        ("prompt: Lima", "promt: Lima", "s.yaml, line 21, /cases/1/promt: unknown field"),
        (
            "weather, arguments: {city: Lima",
            "wether, arguments: {city: Lima",
            "s.yaml, line 23, /cases/1/expect/0/name",
        ),
        ("name: lima", "name: oslo", "s.yaml, line 20, /cases/1/name: duplicate case"),
        ("retries: 0", "pass_rate: 90", "s.yaml, line 4, /pass_rate"),
        (
            "{type: integer}",
            "{type: whole}",
            "s.yaml, line 12, /tools/0/parameters/properties/days",
        ),
        ("prompt: Lima", "prompt: [Lima", "s.yaml: Invalid YAML at line 22"),
    ],
)
def test_suite_error_names_file_line_and_field(old, new, expected_prefix):
    with pytest.raises(BadInput) as error:
        load_suite(SUITE.replace(old, new))
    assert str(error.value).startswith(expected_prefix)


def test_ambiguous_yaml_scalars_round_trip():
    source = SUITE.replace("required: [city]", "required: []")
    suite = load_suite(
        source.replace("{city: Lima}", "{a: NO, b: 2027-01-04, c: 1e3, d: '1e3', e: 012}")
    )
    expected_arguments = {"a": "NO", "b": "2027-01-04", "c": 1000.0, "d": "1e3", "e": "012"}
    assert suite.cases[1].fields["expect"][0]["arguments"] == expected_arguments
    assert load_suite(suite_file.dump_suite_file(suite.draft).encode("utf-16")).cases == suite.cases


@pytest.mark.parametrize(
    "source", [SUITE, SUITE + "# Threshold\npass_rate: 0.5\n", "# a\ncases: []\n"]
)
def test_append_cases_preserves_comments(source):
    case = {"name": "NO", "prompt": "two\n\nlines", "expect": []}
    updated_source = suite_file.append_cases(source, [case])
    assert documents.load_document(updated_source)["cases"] == [
        *documents.load_document(source)["cases"],
        case,
    ]
    assert updated_source.count("#") == source.count("#")


CSV_SOURCE = (
    "name,prompt,tool,arguments.city,arguments.days,arguments.exact\n"
    'a,"Hi, ""you""",weather,123,3,TRUE\n'
    "b,Thanks,,,,\n"
)


@pytest.mark.parametrize(
    "content",
    [
        CSV_SOURCE.encode(),
        CSV_SOURCE.replace("\n", "\r\n").encode("utf-8-sig"),
        ("My cases\n\n" + CSV_SOURCE.replace(",", ";").replace("Hi;", "Hi,") + ";;;;;\n").encode(
            "utf-16"
        ),
        CSV_SOURCE.replace(",", "\t").replace("Hi\t", "Hi,").replace("city", "City").encode(),
    ],
)
def test_csv_argument_types_follow_schema(content):
    first, second = load_suite(SUITE, SourceFile("c.csv", content)).cases[2:]
    call = {"name": "weather", "arguments": {"city": "123", "days": 3, "exact": True}}
    assert first.fields == {"prompt": 'Hi, "you"', "expect": [call]}
    assert second.fields == {"prompt": "Thanks", "expect": []}


@pytest.mark.parametrize(
    ("file", "expected_prefix"),
    [
        (
            SourceFile("c.csv", CSV_SOURCE.replace(",3,", ",3.000,")),
            'c.csv, line 2, /arguments.days: "3.000"',
        ),
        (
            SourceFile("c.csv", CSV_SOURCE.replace(",3,", ",three,")),
            "c.csv, line 2, /arguments.days",
        ),
        (
            SourceFile("c.csv", CSV_SOURCE.replace("Thanks,", "Thanks, all,")),
            "c.csv, line 3, /tool",
        ),
        (
            SourceFile("c.csv", CSV_SOURCE.replace("tool", "tol")),
            'c.csv, line 1: unknown column "tol"',
        ),
        (
            SourceFile("c.jsonl", '{"prompt": "a", "expect": []}\n\n{"prompt": "b"}'),
            "c.jsonl, line 3, /expect",
        ),
        (SourceFile("c.jsonl", '\n{"prompt": "a",}'), "c.jsonl, line 2: Invalid JSON"),
    ],
)
def test_imported_case_error_names_its_file(file, expected_prefix):
    with pytest.raises(BadInput) as error:
        load_suite(SUITE, file)
    assert str(error.value).startswith(expected_prefix)


def test_cases_imported_from_suite_retain_their_defaults():
    other = SourceFile("o.yaml", "temperature: 0\ncases: [{name: x, prompt: Hi, expect: []}]")
    suite = load_suite("system: Be brief.\n" + SUITE, other)
    spec = CaseSpecBuilder(suite.defaults).build_spec("x", suite.cases[2].fields)
    assert (spec.system, spec.tools, spec.temperature, spec.retries) == (None, [], 0, 2)


def test_overrides_take_precedence_and_retain_other_column_settings():
    source = SUITE.replace("lab/good", "{model: lab/good, strict: true, temperature: 1}")
    draft = formats.parse_suite(SourceFile("s.yaml", source)).apply_overrides(
        ["lab/good", "lab/new"], temperature=0
    )
    suite = definition.validate_suite(draft)
    assert suite.defaults["models"] == [{"model": "lab/good", "strict": True}, "lab/new"]
    assert suite.defaults["temperature"] == 0
