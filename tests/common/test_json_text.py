import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from workspace.common import json_text

NUMBERS = st.from_regex(
    r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,30})?([eE][+-]?[0-9]{1,3})?", fullmatch=True
)
STRINGS = st.builds(json.dumps, st.text(st.characters(exclude_categories=())))
DOCUMENTS = st.lists(NUMBERS | STRINGS).map(lambda items: f"[{','.join(items)}]".encode())


def parse_or_describe_error(parse, source):
    try:
        return repr(parse(source))
    except ValueError as error:
        return str(error)


@given(DOCUMENTS | st.binary())
@example(b'["\\ud83d", "\\ude00", "\\u0000"]')
@example(b'["\xff"]')
@example(b"[-0, -0.0, 18446744073709551616, -9223372036854775809]")
@example(b'{"b": 1, "a": 2, "b": 3}')
@example(b"[1e999]")
@example(b"[NaN]")
@example(b'["\n"]')
def test_load_bytes_equals_loads(data):
    expected = parse_or_describe_error(json_text.loads, data.decode(errors="replace"))
    assert parse_or_describe_error(json_text.load_bytes, data) == expected


def test_load_bytes_rejects_deep_nesting():
    with pytest.raises(ValueError, match="nested too deeply"):
        json_text.load_bytes(b"[" * 100_000 + b"]" * 100_000)
