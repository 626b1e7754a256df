"""Tokenizes text for search in Python, so that SQLite and PostgreSQL match the same runs."""

import hashlib
import re
import unicodedata

MAX_TEXT_LENGTH = 20_000
MAX_WORD_LENGTH = 40
# No word can start with this character, and both databases index it as part of a term.
TAG_PREFIX = "§"

_WORD = re.compile(r"[^\W_]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ACCENT = re.compile("[\u0300-\u036f]")
# Thai, kana and Chinese characters are written without spaces.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]+")


def _split_bigrams(match: re.Match[str]) -> str:
    return "".join(f" {match[0][index : index + 2]} " for index in range(len(match[0])))


def tokenize_text(text: str) -> list[str]:
    """Return the distinct words of `text`, casefolded, without accents or a trailing "s"."""
    text = text[:MAX_TEXT_LENGTH].casefold()
    if not text.isascii():
        text = _UNSPACED.sub(_split_bigrams, _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    stems = (word.removesuffix("s") if len(word) > 3 else word for word in _WORD.findall(text))
    return list(dict.fromkeys(word[:MAX_WORD_LENGTH] for word in stems))


def tokenize_identifier(name: str) -> list[str]:
    """Tokenize `name` and its camelCase parts, so that `weather` matches `getWeather`."""
    return tokenize_text(f"{name} {_CAMEL_CASE_BOUNDARY.sub(' ', name)}")


def build_tag(field: str, value: object) -> str:
    """Return the search term for the filter `field=value`."""
    text = f"{field}={value}".encode(errors="surrogatepass")
    return TAG_PREFIX + hashlib.blake2b(text, digest_size=8).hexdigest()
