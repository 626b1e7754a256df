"""Parses and writes vote files in CSV and JSON Lines. No I/O."""

import csv
import hashlib
import io
import json
import re
import unicodedata
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cache, lru_cache
from itertools import chain, count, islice
from typing import NamedTuple, TypeAlias

from workspace.arena.date_parsing import DateColumnParser
from workspace.arena.outcomes import Ballot, Winner
from workspace.common import csv_text, documents, json_text
from workspace.common.csv_text import CsvRows
from workspace.common.errors import BadInput

MAX_FILE_BYTES = 256 * 1024 * 1024
MAX_MODELS = 1000
MAX_GROUPS = 200_000
CHECKSUM_BYTES = 4

# The labels of Sidecall, LMArena and FastChat's logs, after `_normalize_label`.
WINNER_BY_LABEL: dict[str, Winner] = {
    **dict.fromkeys(("a", "modela", "leftvote"), "a"),
    **dict.fromkeys(("b", "modelb", "rightvote"), "b"),
    **dict.fromkeys(("tie", "tievote"), "tie"),
    **dict.fromkeys(("bothbad", "tiebothbad", "bothbadvote"), "both_bad"),
}
EXPORT_LABELS = {"a": "model_a", "b": "model_b", "tie": "tie", "both_bad": "both_bad"}
# Some of LMArena's files have these three columns of 0 and 1 in place of `winner`.
FLAG_COLUMNS = {"winnermodela": "a", "winnermodelb": "b", "winnertie": "tie"}
DATE_COLUMNS = ("date", "timestamp", "tstamp")
BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

_FORMULA = re.compile(r"'*[\s=+\-@＝＋－＠]")
_JSON_START = re.compile(r"[^\s,\[\]]")

# The result of `parse_date`, the kind, the tool set, and the ballot's three fields.
_ParsedVote: TypeAlias = tuple[date | str | None, str, str, str, str, Winner]


class VoteGroup(NamedTuple):
    day: date | None
    kind: str
    toolset: str


class VoteRecord(NamedTuple):
    """One exported vote. The fields are the file's columns."""

    model_a: str
    model_b: str
    winner: str
    date: str
    kind: str
    toolset: str
    source: str
    rated: bool
    source_key: str


@dataclass
class VoteFile:
    groups: dict[VoteGroup, Counter[Ballot]] = field(default_factory=lambda: defaultdict(Counter))
    skipped: Counter[str] = field(default_factory=Counter)  # by reason
    # The concatenated `compute_row_checksum` of each vote in `groups`, in file order.
    row_checksums: bytearray = field(default_factory=bytearray)

    @property
    def votes(self) -> int:
        return sum(ballots.total() for ballots in self.groups.values())

    def compute_digest(self) -> str:
        """Return a digest of the votes that is independent of file format and row order."""
        total = 0
        for group, ballots in self.groups.items():
            lines = sorted(f"{a}\n{b}\n{winner}\n{n}" for (a, b, winner), n in ballots.items())
            text = "\n".join([*map(str, group), *lines]).casefold()
            total += int.from_bytes(hashlib.sha256(text.encode()).digest())
        return f"{total % 2**128:032x}"


def compute_row_checksum(group: VoteGroup, ballot: Ballot) -> bytes:
    """Return a checksum of one vote that is independent of file format and letter case."""
    text = "\n".join([*map(str, group), *ballot]).casefold()
    return zlib.crc32(text.encode()).to_bytes(CHECKSUM_BYTES)


def parse_vote_file(content: bytes, source_keys: Container[str] = ()) -> VoteFile:
    """Parse `content`, or raise `BadInput`. Skip rows whose `source_key` is in `source_keys`."""
    try:
        text = documents.decode_text(content, MAX_FILE_BYTES)
        rows = _iter_json_rows(text) if re.match(r"[\s\[]*\{", text) else _iter_csv_rows(text)
        votes = _collect_votes(rows, source_keys)
    except BadInput as error:
        raise BadInput(f"{error} Nothing was imported.", line=error.line) from None
    if not (votes.groups or votes.skipped):
        raise BadInput("The file has a header but no votes.")
    return votes


def write_csv(records: Iterable[VoteRecord]) -> Iterator[str]:
    buffer = io.StringIO()
    writer = csv.writer(buffer)
    yield ",".join(VoteRecord._fields) + "\r\n"
    escape = lru_cache(10_000)(_escape_formula)
    remaining = iter(records)
    while batch := list(islice(remaining, 5000)):
        writer.writerows(map(escape, record) for record in batch)
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def write_json_lines(records: Iterable[VoteRecord]) -> Iterator[str]:
    remaining = iter(records)
    while batch := list(islice(remaining, 5000)):
        yield "".join(json_text.dumps(record._asdict()) + "\n" for record in batch)


WRITERS = {"csv": write_csv, "jsonl": write_json_lines}


def _escape_formula(value: str | bool) -> str:
    """Prefix an apostrophe if a spreadsheet would evaluate `value`. Parsing removes it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"'{value}" if _FORMULA.match(value) else value


def _unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def _build_line_error(line: int, cause: str) -> BadInput:
    return BadInput(f"Line {line}: {cause}.", line=line)


def _normalize_label(word: str) -> str:
    return re.sub(r"[\W_]", "", word.casefold())


def _is_header(cells: Iterable[str]) -> bool:
    return {"modela", "modelb"} <= set(map(_normalize_label, cells))


def _iter_csv_rows(text: str) -> CsvRows:
    """Return `(line, cells)` for the header and then for each row."""
    table = csv_text.parse_table(text, _is_header)
    if table is None:
        raise BadInput(
            "No header was found. One row must name the columns model_a, model_b, winner."
        )
    return chain([(table.header_line, table.header)], table.rows)


def _iter_json_rows(text: str) -> CsvRows:
    """Yield the header and rows of JSON Lines, or of a JSON array as LMArena publishes."""
    header = [*map(_normalize_label, VoteRecord._fields), *FLAG_COLUMNS]
    normalize = lru_cache(1000)(
        lambda key: "date" if _normalize_label(key) in DATE_COLUMNS else _normalize_label(key)
    )
    yield 1, header
    decoder, line, start, end = json.JSONDecoder(), 1, 0, 0
    while match := _JSON_START.search(text, end):
        line += text.count("\n", start, match.start())
        start = match.start()
        try:
            value, end = decoder.raw_decode(text, start)
            members = {normalize(key): item for key, item in value.items()}
        except (ValueError, AttributeError, RecursionError):
            raise _build_line_error(line, "each vote must be a complete JSON object") from None
        cells = ["" if members.get(key) is None else str(members[key]) for key in header]
        yield line, [_escape_formula(cell) if cell.startswith("'") else cell for cell in cells]


class _NameParser:
    """Validates the names in one field, and maps case variants to the first one."""

    def __init__(self, field_name: str, max_length: int, max_count: int) -> None:
        self.field_name, self.max_length, self.max_count = field_name, max_length, max_count
        self.canonical_names: dict[str, str] = {}

    def parse_name(self, cell: str) -> str:
        name = unicodedata.normalize("NFC", " ".join(_unescape_formula(cell.strip()).split()))
        if len(name) > self.max_length:
            raise ValueError(f"a {self.field_name} name exceeds {self.max_length} characters")
        if re.search(r"[\x00-\x1f\ud800-\udfff]", name):
            raise ValueError(f"a {self.field_name} name contains a control character")
        name = self.canonical_names.setdefault(name.casefold(), name)
        if len(self.canonical_names) > self.max_count:
            raise ValueError(f"the file exceeds {self.max_count:,} distinct {self.field_name}s")
        return name


def _collect_votes(rows: CsvRows, source_keys: Container[str]) -> VoteFile:
    header_line, header = next(rows)
    names = [_normalize_label(name) for name in header]
    width = len(names)

    def find_column(name: str) -> int:
        if names.count(name) > 1:
            raise _build_line_error(
                header_line, f'two columns are called "{header[names.index(name)]}"'
            )
        return names.index(name) if name in names else -1  # -1 is an appended empty cell

    a_index, b_index, winner_index = (
        find_column("modela"),
        find_column("modelb"),
        find_column("winner"),
    )
    kind_index, toolset_index, rated_index, key_index = map(
        find_column, ("kind", "toolset", "rated", "sourcekey")
    )
    date_index = next((find_column(name) for name in DATE_COLUMNS if name in names), -1)
    flags = {find_column(name): label for name, label in FLAG_COLUMNS.items() if name in names}
    if winner_index < 0 and not flags:
        raise _build_line_error(header_line, "the header has no column called winner")

    parse_model = cache(_NameParser("model", 300, MAX_MODELS).parse_name)
    kinds = _NameParser("kind", 60, 200)
    parse_kind = cache(lambda cell: kinds.parse_name(cell.lower()))
    parse_toolset = cache(_NameParser("toolset", 300, 5000).parse_name)
    parse_winner, parse_boolean, dates = (
        cache(_parse_winner),
        cache(_parse_boolean),
        DateColumnParser(),
    )
    votes = VoteFile()
    # Each distinct vote has an index, so that a row costs one list entry.
    vote_indexes: dict[_ParsedVote, int] = defaultdict(count().__next__)
    row_vote_indexes: list[int] = []
    for line, row in rows:
        if len(row) != width:
            if "".join(row[width:]).strip():
                raise _build_line_error(
                    line, f"the row has {len(row)} cells, and the header has {width}"
                )
            row += [""] * (width - len(row))
        row.append("")
        try:
            a, b = parse_model(row[a_index]), parse_model(row[b_index])
            if not (a and b):
                if not "".join(row).strip():
                    continue
                raise ValueError(f"{'model_b' if a else 'model_a'} is empty")
            if b == header[b_index] and [cell.strip() for cell in row[:width]] == header:
                continue  # a repeated header in concatenated files
            label = parse_winner(row[winner_index] or _read_winner_flags(row, flags, parse_boolean))
            day = dates.parse_date(row[date_index], line) if row[date_index] else None
            if row[key_index] and row[key_index].strip().lower() in source_keys:
                votes.skipped["already in this workspace"] += 1
            elif row[rated_index] and not parse_boolean(row[rated_index]):
                votes.skipped["marked as not rated"] += 1
            elif a == b:
                votes.skipped["between a model and itself"] += 1
            else:
                parsed_vote = (
                    day,
                    parse_kind(row[kind_index]),
                    parse_toolset(row[toolset_index]),
                    a,
                    b,
                    label,
                )
                row_vote_indexes.append(vote_indexes[parsed_vote])
        except ValueError as error:
            raise _build_line_error(line, str(error)) from None
    _add_votes(votes, vote_indexes, row_vote_indexes, dates)
    return votes


def _add_votes(
    votes: VoteFile,
    distinct_votes: Iterable[_ParsedVote],
    row_vote_indexes: list[int],
    dates: DateColumnParser,
) -> None:
    """Fill `votes` from `row_vote_indexes`, which has each row's index into `distinct_votes`."""
    row_counts, checksums = Counter(row_vote_indexes), []
    for index, (day, kind, toolset, model_a, model_b, winner) in enumerate(distinct_votes):
        group, ballot = (
            VoteGroup(dates.resolve_date(day), kind, toolset),
            (model_a, model_b, winner),
        )
        votes.groups[group][ballot] += row_counts[index]
        checksums.append(compute_row_checksum(group, ballot))
    if len(votes.groups) > MAX_GROUPS:
        raise BadInput(f"The file exceeds {MAX_GROUPS:,} combinations of day, kind and tool set.")
    for index in row_vote_indexes:
        votes.row_checksums += checksums[index]


def _parse_winner(label: str) -> Winner:
    if _normalize_label(label) in WINNER_BY_LABEL:
        return WINNER_BY_LABEL[_normalize_label(label)]
    problem = f'"{label.strip()[:40]}" is not a winner' if label.strip() else "winner is empty"
    raise ValueError(f"{problem}. Use model_a, model_b, tie or both_bad")


def _parse_boolean(cell: str) -> bool:
    word = cell.strip().casefold().removesuffix(".0") or "false"
    if word not in BOOLEANS:
        raise ValueError(f'"{cell[:40]}" is neither true nor false')
    return BOOLEANS[word]


def _read_winner_flags(
    row: Sequence[str], flags: dict[int, str], parse_boolean: Callable[[str], bool]
) -> str:
    return " and ".join(label for index, label in flags.items() if parse_boolean(row[index]))
