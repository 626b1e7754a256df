"""Extract mentions (names, numbers, dates, URLs and other values) from a prompt."""

import calendar
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from workspace.common.json_text import Json

MAX_PROMPT_LENGTH = 2000
MAX_MENTIONS = 60

_NUMBERS = re.findall(r"\w+", "zero one two three four five six seven eight nine ten eleven twelve")
_MONTHS = [name.lower() for name in calendar.month_abbr]
_DAYS = [name.lower() for name in calendar.day_name]
_MONTH = "|".join([*calendar.month_name[1:], *calendar.month_abbr[1:]])
_STOP_WORDS = """a an the of in on at to for from by with and or is are was be it its this that
these what which who how me my i you your we our please can could would will do does get set use
given about like as if into than then there s returns return tool function"""

_MENTION = re.compile(
    rf"""(?P<url>https?://[^\s"<>]*[\w/])
    |(?P<email>\b[\w.+-]+@[\w-]+(?:\.[\w-]+)+)
    |(?<!\w)["“'`](?P<quote>[^"“”`\n]+?)["”'`](?!\w)
    |\b(?P<date>\d{{4}}-\d\d-\d\d|(?i:
        (?:\d\d?(?:st|nd|rd|th)?\ (?:of\ )?(?:{_MONTH})|(?:{_MONTH})\ \d\d?(?:st|nd|rd|th)?)
        (?:,?\ \d{{4}})?|today|tomorrow|yesterday|(?:(?:next|this)\ )?(?:{"|".join(_DAYS)})))\b
    |\b(?P<time>\d\d?:\d\d(?:\ ?[ap]m)?|\d\d?\ ?[ap]m|noon)\b
    |(?P<code>(?<![\w/])[\w.~-]*(?:/[\w.-]*\w)+|\b[A-Za-z][\w-]*(?:\d|\.[a-z]{{2,4}}\b)[\w-]*)
    |(?P<number>(?<![\w.])-?\d{{1,18}}(?:,\d{{3}}){{0,5}}(?:\.\d+)?|\b(?i:{"|".join(_NUMBERS)})\b)
    |(?P<name>\b[A-ZÀ-ÞĀ-Ž][^\W\d]+(?:[ -][A-ZÀ-ÞĀ-Ž][^\W\d]+(?![\w-]*\d))*)""",
    re.VERBOSE,
)


def extract_stems(text: str) -> list[str]:
    """Return word stems, so that `bookFlights`, `book_flight` and "booking flights" match."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text[:MAX_PROMPT_LENGTH]).lower()
    tokens = re.findall(r"[^\W_]+", spaced)
    return [re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word) for word in tokens]


def extract_keywords(text: str) -> set[str]:
    return set(extract_stems(text)) - _STOP_WORD_STEMS


_STOP_WORD_STEMS = frozenset(extract_stems(_STOP_WORDS))


@dataclass(eq=False, slots=True)
class Mention:
    kind: str
    text: str
    value: Json
    start: int
    before: list[str]  # the nearest words, nearest first
    after: list[str]
    # Every member of the enumeration that contains this mention, as in "Oslo, Rome and Lima".
    series: tuple["Mention", ...] = ()


def _parse_date(text: str, today: date) -> str:
    text = text.lower()
    if text in (relative_days := ("yesterday", "today", "tomorrow")):
        return str(today + timedelta(relative_days.index(text) - 1))
    if (weekday := text.split()[-1]) in _DAYS:
        return str(today + timedelta((_DAYS.index(weekday) - today.weekday() - 1) % 7 + 1))
    months = [_MONTHS.index(word[:3]) for word in text.split() if word[:3] in _MONTHS]
    day, *year = map(int, re.findall(r"\d+", text))
    with suppress(ValueError):
        if not months:
            return str(date.fromisoformat(text))
        parsed = date(year[0] if year else today.year, months[0], day)
        return str(parsed if year or parsed >= today else parsed.replace(year=today.year + 1))
    return str(today)


def _parse_time(text: str) -> str:
    hour, minute, *_ = [*map(int, re.findall(r"\d+", text) or [12]), 0]
    if text.endswith("m"):
        hour = hour % 12 + 12 * text.endswith("pm")
    return f"{hour % 24:02}:{minute % 60:02}"


def _parse_mention_value(kind: str, text: str, today: date) -> Json:
    if kind == "number":
        if text.lower() in _NUMBERS:
            return _NUMBERS.index(text.lower())
        return (float if "." in text else int)(text.replace(",", ""))
    return (
        _parse_date(text, today)
        if kind == "date"
        else _parse_time(text)
        if kind == "time"
        else text
    )


class ParsedPrompt:
    def __init__(self, text: str, today: date) -> None:
        self.text = unicodedata.normalize("NFC", text.strip()[-MAX_PROMPT_LENGTH:])
        self.today = today
        self.stems = extract_stems(self.text)
        self.keywords = extract_keywords(self.text)
        self.mentions: list[Mention] = []
        offset = 0
        while len(self.mentions) < MAX_MENTIONS and (match := _MENTION.search(self.text, offset)):
            offset = self._add_mention(match)
        self._link_series()

    def find_first_offset(self, stems: set[str]) -> int:
        """Return the offset of the first word whose stem is in `stems`, or 0 if there is none."""
        matches = re.finditer(r"\w+", self.text)
        return next((match.start() for match in matches if stems & set(extract_stems(match[0]))), 0)

    def _add_mention(self, match: re.Match[str]) -> int:
        """Record `match` as a mention, and return the offset at which to resume scanning."""
        kind = str(match.lastgroup)
        text, head = match[kind], self.text[: match.start()]
        first_word = text.replace("-", " ").split(" ")[0]
        if kind == "name" and head.rstrip(" ")[-1:] in ".!?\n" and not first_word.isupper():
            return match.start() + len(first_word)  # skip a sentence-initial capitalized word
        before = extract_stems(head[-60:])[:-4:-1]
        after = extract_stems(re.split(r"[,.;?!]", self.text[match.end() : match.end() + 40])[0])[
            :2
        ]
        value = _parse_mention_value(kind, text, self.today)
        self.mentions.append(Mention(kind, text, value, match.start(), before, after))
        return match.end()

    def _link_series(self) -> None:
        for _, same_kind in groupby(self.mentions, key=lambda mention: mention.kind):
            series: list[Mention] = []
            for mention in same_kind:
                gap = (
                    self.text[series[-1].start + len(series[-1].text) : mention.start]
                    if series
                    else ""
                )
                separator = re.fullmatch(r"""["”']?(,|,? (and|or|&)( in| for| to)?) ["“']?""", gap)
                series = [*series, mention] if separator else [mention]
                # Two items with only a comma, as in "Oslo, Norway", are not a series.
                if separator and (separator[2] or len(series) > 2):
                    for member in series:
                        member.series = tuple(series)
