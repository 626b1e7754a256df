"""Imports vote files as named sources, without counting any vote twice."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import count
from typing import Literal, TypeAlias

from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction

from workspace.arena import toolsets, vote_files
from workspace.arena.model_names import NameIndex, load_model_names
from workspace.arena.models import ImportRecord, Source, Tally
from workspace.arena.outcomes import Ballot
from workspace.arena.vote_files import VoteGroup
from workspace.common.errors import BadInput
from workspace.common.text import format_count
from workspace.runtime.batches import iterate_in_batches

# How the votes of a file relate to those of an earlier import.
_Overlap: TypeAlias = Literal["subset", "superset"]


@dataclass(frozen=True, slots=True)
class ImportOutcome:
    source: Source | None  # None when nothing was added
    summary: str


def get_import_by_name(name: str) -> Source:
    imports = Source.objects.filter(kind=Source.Kind.IMPORT)
    if name.isprintable() and (source := imports.filter(name=name).first()):
        return source
    names = ", ".join(f'"{existing.name}"' for existing in imports) or "none"
    raise BadInput(f'Import "{name}" was not found. Existing imports: {names}.')


def import_votes(owner: User, name: str, content: bytes) -> ImportOutcome:
    if not owner.is_superuser:
        raise PermissionDenied(
            "Only the owner may import votes, because the leaderboard is shared."
        )
    name = " ".join(name.split())
    if not (0 < len(name) <= 200 and name.isprintable()):
        raise BadInput("An import's `name` must have 1 to 200 printable characters.")
    source_names = _get_source_names_by_key()
    vote_file = vote_files.parse_vote_file(content, source_names)
    notes = [
        f"Skipped {format_count(vote_count, 'vote')} {reason}."
        for reason, vote_count in vote_file.skipped.items()
    ]
    if not vote_file.groups:
        return ImportOutcome(None, " ".join(["Nothing was added.", *notes]))

    key = vote_file.compute_digest()
    if key in source_names:
        return _report_duplicate(source_names[key])
    tool_names = toolsets.get_visible_toolsets(owner)
    superseded, has_name_conflict = [], False
    for earlier in Source.objects.filter(kind=Source.Kind.IMPORT).order_by("-votes"):
        overlap = _compare_row_order(earlier, vote_file, tool_names)
        if overlap is None and earlier.name == name:
            overlap = _compare_vote_counts(earlier, vote_file, tool_names)
            has_name_conflict = overlap is None
        if overlap == "subset":
            return _report_duplicate(earlier.name)
        if overlap == "superset":
            superseded.append(earlier)
            notes.append(
                f'They include the {format_count(earlier.votes, "vote")} of "{earlier.name}", '
                "which this import replaces."
            )
    if has_name_conflict:
        notes.append(f'"{name}" has other votes, and still counts: remove it if this replaces it.')
    source = _store_import(owner, name, key, vote_file, superseded)
    if source is None:
        return _report_duplicate(Source.objects.get(key=key).name)
    votes, models = format_count(source.votes, "vote"), len(source.roster)
    added = f'Imported {votes} on {models:,} models as "{source.name}".'
    return ImportOutcome(source, " ".join([added, *notes]))


def _report_duplicate(source_name: str) -> ImportOutcome:
    return ImportOutcome(
        None, f'Nothing was added. These votes were already imported as "{source_name}".'
    )


def _get_source_names_by_key() -> dict[str, str]:
    """Map each source's key, and the keys of the imports that it replaced, to its name."""
    rows = Source.objects.values_list("name", "key", "import_record__replaced_keys")
    return {alias: name for name, key, aliases in rows for alias in [key, *(aliases or ())]}


def _compare_row_order(
    source: Source, vote_file: vote_files.VoteFile, tool_names: dict[str, str]
) -> _Overlap | None:
    """Return the overlap if the rows of `source` or of `vote_file` are a prefix of the other's."""
    if record := ImportRecord.objects.filter(source=source).first():
        if bytes(record.row_checksums).startswith(vote_file.row_checksums):
            return "subset"
        return "superset" if vote_file.row_checksums.startswith(record.row_checksums) else None
    if source.votes > vote_file.votes:
        return None
    # The row order of `source` is unknown, so the file's first rows may match in any order.
    unmatched_counts: Counter[bytes] = Counter()
    for group, ballot, vote_count in iter_stored_votes(source, tool_names):
        unmatched_counts[vote_files.compute_row_checksum(group, ballot)] += vote_count
    size, checksums = vote_files.CHECKSUM_BYTES, bytes(vote_file.row_checksums)
    offsets = range(0, source.votes * size, size)
    unmatched_counts.subtract(checksums[offset : offset + size] for offset in offsets)
    return None if any(unmatched_counts.values()) else "superset"


def _compare_vote_counts(
    source: Source, vote_file: vote_files.VoteFile, tool_names: dict[str, str]
) -> _Overlap | None:
    """Return the overlap if `source` or `vote_file` has all votes of the other, in any order."""
    stored_counts = _count_normalized_votes(iter_stored_votes(source, tool_names))
    file_counts = _count_normalized_votes(
        (group, *entry) for group, ballots in vote_file.groups.items() for entry in ballots.items()
    )
    if file_counts <= stored_counts:
        return "subset"
    return "superset" if stored_counts <= file_counts else None


def _store_import(
    owner: User, name: str, key: str, vote_file: vote_files.VoteFile, superseded: Sequence[Source]
) -> Source | None:
    """Store `vote_file` and delete `superseded`. Return None if `key` was imported concurrently."""
    from workspace.arena import tallies

    if any(group.kind == Tally.ANY for group in vote_file.groups):
        raise BadInput(f'"{Tally.ANY}" is reserved and cannot be a `kind`. Nothing was imported.')
    names = {group.toolset for group in vote_file.groups}
    toolset_names = NameIndex(toolsets.get_visible_toolsets(owner).values())
    keys = {
        toolset: toolsets.register_toolset(owner, toolset_names.resolve_name(toolset))
        for toolset in names
    }
    roster, packed = tallies.build_tallies(
        (tallies.TallyKey(keys[group.toolset], group.kind, group.day), ballots)
        for group, ballots in vote_file.groups.items()
    )
    used_names = set(Source.objects.filter(kind=Source.Kind.IMPORT).values_list("name", flat=True))
    used_names -= {earlier.name for earlier in superseded}
    replaced_keys = [earlier.key for earlier in superseded]
    for record in ImportRecord.objects.filter(source__in=superseded).only("replaced_keys"):
        replaced_keys += record.replaced_keys
    candidates = (f"{name} ({number})" if number > 1 else name for number in count(1))
    source = Source(
        kind=Source.Kind.IMPORT,
        name=next(candidate for candidate in candidates if candidate not in used_names),
        counted=superseded[0].counted if superseded else True,
        key=key,
        owner=owner,
        votes=vote_file.votes,
        roster=list(map(load_model_names().resolve_name, roster)),
    )
    try:
        with transaction.atomic():
            for earlier in superseded:
                earlier.delete()
            source.save()
            ImportRecord.objects.create(
                source=source,
                row_checksums=bytes(vote_file.row_checksums),
                replaced_keys=replaced_keys,
            )
            tallies.insert_tallies(source, packed)
    except IntegrityError:
        return None
    return source


def iter_stored_votes(
    source: Source, tool_names: dict[str, str]
) -> Iterator[tuple[VoteGroup, Ballot, int]]:
    """Yield `(group, ballot, vote_count)` for each distinct vote in the import `source`."""
    from workspace.arena import counts

    roster = source.roster
    exact = source.tallies.exclude(toolset=Tally.ANY).exclude(kind=Tally.ANY).order_by("pk")
    for tally in iterate_in_batches(exact):
        group = VoteGroup(tally.day, tally.kind, tool_names.get(tally.toolset, ""))
        for a, b, winner, votes in counts.iter_outcomes(bytes(tally.outcomes)):
            yield group, (roster[a], roster[b], winner), votes


def _count_normalized_votes(
    votes: Iterator[tuple[VoteGroup, Ballot, int]],
) -> Counter[tuple[date | None, str]]:
    vote_counts: Counter[tuple[date | None, str]] = Counter()
    for (day, *rest), ballot, vote_count in votes:
        vote_counts[day, "\n".join([*rest, *ballot]).casefold()] += vote_count
    return vote_counts
