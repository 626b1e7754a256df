"""Moves the votes that a link's owner cast through the link to the built-in source."""

import json
import struct
from collections import Counter
from collections.abc import Iterable
from itertools import product
from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F

_CODE_AND_COUNT = struct.Struct("<II")


def _update_counts(packed: bytes, codes: Iterable[int], delta: int) -> bytes:
    code_counts: Counter[int] = Counter(dict(_CODE_AND_COUNT.iter_unpack(packed)))
    for code in codes:
        code_counts[code] += delta
    return b"".join(_CODE_AND_COUNT.pack(*entry) for entry in (+code_counts).items())


def _update_tallies(source: Any, vote: Any, delta: int) -> None:
    """Add `vote` to the tallies of `source` if `delta` is 1, or subtract it if `delta` is -1."""
    from workspace.arena import counts

    roster = list(dict.fromkeys([*json.loads(source.roster), vote.model_a, vote.model_b]))
    index_a, index_b = roster.index(vote.model_a), roster.index(vote.model_b)
    outcome_codes = [counts.encode_outcome(index_a, index_b, vote.winner)]
    # The measurements of a deleted battle are unknown, so they remain with the link.
    sides = json.loads(vote.battle.contenders) if vote.battle else []
    measure_codes = [
        code
        for index, side in zip((index_a, index_b), sides, strict=False)
        for code in counts.encode_measurements(index, side["valid"], side["duration"], side["cost"])
    ]
    for toolset, kind in product((vote.toolset, "*"), (vote.kind, "*")):
        tally, _ = source.tallies.get_or_create(toolset=toolset, kind=kind, day=vote.created.date())
        tally.outcomes = _update_counts(tally.outcomes, outcome_codes, delta)
        tally.measures = _update_counts(tally.measures, measure_codes, delta)
        tally.save()
    source.roster = json.dumps(roster)
    source.votes += delta
    source.save()


def move_owner_votes(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    sources = apps.get_model("arena", "Source").objects.using(schema_editor.connection.alias)
    votes = apps.get_model("arena", "Vote").objects.using(schema_editor.connection.alias)
    for vote in votes.filter(source__kind="links", voter_user=F("source__owner")):
        is_drawn = vote.battle and vote.battle.drawn
        kind, name = ("battles", "Battles") if is_drawn else ("runs", "Blind runs")
        target, _ = sources.get_or_create(kind=kind, defaults={"name": name})
        if not (vote.unrated or vote.held):
            _update_tallies(sources.get(pk=vote.source_id), vote, -1)
            _update_tallies(target, vote, 1)
        votes.filter(pk=vote.pk).update(source=target)


class Migration(migrations.Migration):
    dependencies = [("arena", "0002_import_record")]

    operations = [migrations.RunPython(move_owner_votes, migrations.RunPython.noop)]
