"""Parse, write and edit suite files in YAML or JSON."""

import textwrap
from collections.abc import Sequence
from contextlib import suppress
from itertools import takewhile

from workspace.common import documents, json_pointer, yaml_text
from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject, dumps
from workspace.comparison import to_canonical_json
from workspace.suites.definition import LocatedValue, SuiteDraft


def parse_suite_file(name: str, source: bytes | str) -> SuiteDraft:
    """Parse a suite file. A spec with `expect` or `steps`, and no `cases`, is a single case."""

    def find_line(pointer: str) -> int:
        return documents.locate_pointer(source, pointer)[0]

    with LocatedValue(None, name).locate_errors():
        document = documents.load_document(source)
    if document is None:
        raise BadInput(f"{name}: the file is empty.")
    with LocatedValue(document, name, find_line).locate_errors():
        if not isinstance(document, dict):
            raise BadInput("a suite must be an object with `tools`, `models` and `cases`.")
        if "cases" not in document and document.keys() & {"expect", "steps"}:
            single_case = {
                key: document.pop(key) for key in ("prompt", "steps", "expect") if key in document
            }
            return SuiteDraft(
                LocatedValue(document, name, find_line),
                [LocatedValue(single_case, name, find_line)],
            )
        cases = document.pop("cases", None)
        if not isinstance(cases, list | None):
            raise BadInput("`cases` must be a list. Start each with a dash.", pointer="/cases")
    return SuiteDraft(
        LocatedValue(document, name, find_line),
        [
            LocatedValue(case, name, find_line, f"/cases/{index}")
            for index, case in enumerate(cases or ())
        ],
    )


def dump_suite_file(draft: SuiteDraft) -> str:
    return documents.dump_yaml(draft.head.value | {"cases": [case.value for case in draft.cases]})


def append_cases(source: str, new_cases: Sequence[JsonObject]) -> str:
    """Return `source` with `new_cases` appended, preserving comments and layout if possible."""
    draft = parse_suite_file("", source)
    document = documents.load_document(source)
    document = document if "cases" in document else draft.head.value
    document["cases"] = [*(case.value for case in draft.cases), *new_cases]
    with suppress(BadInput):
        spliced = _insert_cases(
            source, list(document), documents.dump_yaml(list(new_cases)), bool(draft.cases)
        )
        if dumps(documents.load_document(spliced)) == dumps(document):
            return spliced
    return documents.dump_yaml(document)


def replace_tools(source: str, document: JsonObject) -> str:
    """Serialize `document`, preserving the rest of `source` if only `tools` differs."""
    if "tools" in document:
        lines, start, end = _find_top_level_block(source, list(document), "tools")
        while end > start + 1 and lines[end - 1].strip()[:1] in ("#", ""):
            end -= 1
        tools = documents.dump_yaml({"tools": document["tools"]}).rstrip("\n")
        spliced = "\n".join([*lines[:start], tools, *lines[end:], ""])
        with suppress(BadInput):
            if dumps(documents.load_document(spliced)) == dumps(document):
                return spliced
    return documents.dump_yaml(document)


def set_field(source: str, pointer: str, key: str, value: Json) -> str:
    """Set `key` in the object at `pointer`. Raise BadInput if that would remove a comment."""
    document = documents.load_document(source)
    _, parent = json_pointer.resolve_prefix(document, pointer)
    # A new key follows the last one that precedes `cases`.
    preceding_keys = list(takewhile(lambda name: name != "cases", parent)) or list(parent)
    anchor_key = key if key in parent else preceding_keys[-1]
    lines = source.rstrip("\r\n").split("\n")
    start, end, indent = _find_field_lines(
        source, lines, json_pointer.append_key(pointer, anchor_key)
    )
    field = textwrap.indent(documents.dump_yaml({key: value}), " " * indent).removesuffix("\n")
    if key in parent:
        lines[start:end] = [lines[start][:indent] + field[indent:]]
    else:
        lines.insert(end, field)
    parent[key] = value
    updated = "\n".join(lines) + "\n"
    try:
        is_equivalent = to_canonical_json(documents.load_document(updated)) == to_canonical_json(
            document
        )
    except BadInput:  # The object is in flow style.
        is_equivalent = False
    if not is_equivalent:
        updated = documents.dump_yaml(document)
    if yaml_text.count_comment_hashes(updated) < yaml_text.count_comment_hashes(source):
        raise BadInput(f"Setting `{key}` would remove comments. Set it on the suite's page.")
    return updated


def _find_field_lines(source: str, lines: list[str], pointer: str) -> tuple[int, int, int]:
    """Return the range of `lines` that a block-style field occupies, and its key's indent."""
    start, indent = (number - 1 for number in documents.locate_pointer(source, pointer))
    end = start + 1
    for index in range(start + 1, len(lines)):
        content = lines[index].lstrip()
        if content and not content.startswith("#"):
            if len(lines[index]) - len(content) + content.startswith("- ") <= indent:
                break
            end = index + 1
    return start, end, indent


def _find_top_level_block(source: str, keys: list[str], key: str) -> tuple[list[str], int, int]:
    """Return the lines of `source`, and the range that the top-level `key` occupies."""
    lines = source.rstrip("\r\n").split("\n")
    start = documents.locate_pointer(source, f"/{key}")[0] - 1
    following = keys[keys.index(key) + 1 :]
    end = documents.locate_pointer(source, f"/{following[0]}")[0] - 1 if following else len(lines)
    while following and end > start + 1 and lines[end - 1][:1] in ("#", "", "\r"):
        end -= 1
    return lines, start, end


def _insert_cases(source: str, keys: list[str], cases: str, has_cases: bool) -> str:
    lines, start, end = _find_top_level_block(source, keys, "cases")
    if not lines[start].startswith("cases"):
        lines.append("cases:")
        start, end = len(lines) - 1, len(lines)
    if not has_cases:
        lines[start] = lines[start].replace(" []", "", 1)
    dashes = (line for line in lines[start:end] if line.lstrip().startswith("-"))
    indent = next(dashes, "-").partition("-")[0]
    lines[end:end] = [textwrap.indent(cases, indent).removesuffix("\n")]
    return "\n".join(lines) + "\n"
