from workspace.cli.printing import escape_unprintable


def test_escape_unprintable_escapes_control_characters():
    text = "a\x1b[2J\r\x9b\u202e\ud800\nb"
    assert escape_unprintable(text) == "a\\x1b[2J\\r\\x9b\\u202e\\ud800\nb"


def test_escape_unprintable_preserves_non_latin_text():
    text = "می\u200cخواهم 天气\u3000晴 12\xa0°C 👩\u200d💻"
    assert escape_unprintable(text) == text
