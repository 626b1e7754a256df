"""The front end's JSON parsing code, tested in the browser."""

import json

import pytest

pytestmark = pytest.mark.browser

PARSE_IN_CHUNKS = """async ([text, step]) => {
  const { ArgumentReader, pointerOf } = await import("/static/js/lane/ArgumentReader.js");
  const reader = new ArgumentReader();
  for (let end = step; end < text.length + step; end += step) {
    reader.read(text.slice(0, end), 100).rows.forEach((row) => reader.show(row, 50));
  }
  const leaves = reader.rows.filter((row) => !["object", "array"].includes(row.kind));
  const shown = leaves.map((row) => [pointerOf(row.path), reader.show(row, 50).text]);
  return { whole: reader.whole, broken: reader.broken, more: reader.more, shown };
}"""


@pytest.fixture
def blank_page(page):
    page.goto("/static/vendor/LICENSES.txt")
    return page


def test_argument_reader_is_independent_of_chunking(blank_page):
    text = r"""{"a/b": [1.50, -2E+3, 18446744073709551615, {}, [], [null]], "": true,
        "q\"": "\ud83d\ude00 \\ \"中\"\n", "__proto__": {"x": false}}"""
    expected_rows = [
        ["/a~1b/0", "1.50"],
        ["/a~1b/1", "-2E+3"],
        ["/a~1b/2", "18446744073709551615"],
        ["/a~1b/5/0", "null"],
        ["/", "true"],
        ['/q"', '😀 \\ "中"\n'],
        ["/__proto__/x", "false"],
    ]
    for step in (1, 2, 3, 7, len(text)):
        result = blank_page.evaluate(PARSE_IN_CHUNKS, [text, step])
        assert result == {"whole": True, "broken": False, "more": False, "shown": expected_rows}

    for malformed in (
        "{'a': 1}",
        '{"a": 1,}',
        '{"a": [1,]}',
        '{"a" 1}',
        '{"a": 01}',
        "{}{}",
        '{"a":}',
    ):
        assert blank_page.evaluate(PARSE_IN_CHUNKS, [malformed, 1])["broken"], malformed

    long_result = blank_page.evaluate(PARSE_IN_CHUNKS, [json.dumps({"a": list(range(5000))}), 999])
    assert long_result["more"] and len(long_result["shown"]) == 99


def test_json_keeps_long_integers_and_key_order(blank_page):
    text = '{"b":-9223372036854775807,"404":{"2":0.5,"1":["a,","7"]},"200":"12345678901234567890"}'
    round_tripped, formatted = blank_page.evaluate(
        """async (text) => {
          const { parse, pretty, stringify } = await import("/static/js/json.js");
          return [stringify(parse(text)), pretty(parse(text))];
        }""",
        text,
    )
    assert round_tripped == text
    assert "".join(formatted.split()) == text
