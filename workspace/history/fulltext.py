"""The index of entries' terms: FTS5 on SQLite, and GIN on PostgreSQL.

Filters are terms too, so any mix of words and filters is one look-up in one index.
"""

from collections.abc import Sequence

from django.db import connection, transaction

from workspace.history.terms import TAG_PREFIX

# A shorter prefix would match too many terms, so it is matched as a complete word.
MIN_PREFIX_LENGTH = 3
# On PostgreSQL, this many recent entries are scanned before the GIN index is used.
RECENT_SCAN_COUNT = 3000


def _mark_prefixes(terms: Sequence[str]) -> list[tuple[str, bool]]:
    """Return `(term, is_prefix)` pairs, with few prefixes: a prefix query scans all its matches."""

    def is_prefix(term: str) -> bool:
        is_last_term = term == terms[-1] and len(term) >= MIN_PREFIX_LENGTH
        is_partial_bigram = len(term) == 1 and not term.isascii()
        return (is_last_term or is_partial_bigram) and not term.startswith(TAG_PREFIX)

    return [(term, is_prefix(term)) for term in terms]


def _query_ids(sql: str, *values: str | int) -> list[int]:
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return [entry_id for (entry_id,) in cursor.fetchall()]


def _search_sqlite(terms: Sequence[str], before: int, limit: int) -> list[int]:
    query = " ".join(
        f'"{term}"*' if is_prefix else f'"{term}"' for term, is_prefix in _mark_prefixes(terms)
    )
    sql = """SELECT rowid FROM history_search WHERE history_search MATCH %s AND rowid < %s
             ORDER BY rowid DESC LIMIT %s"""
    return _query_ids(sql, query, before, limit)


def _search_postgresql(terms: Sequence[str], before: int, limit: int) -> list[int]:
    # GIN returns matches unordered, and the planner cannot estimate which plan is cheaper.
    query = " & ".join(
        f"'{term}':*" if is_prefix else f"'{term}'" for term, is_prefix in _mark_prefixes(terms)
    )
    recent = """SELECT id FROM (
                    SELECT id, search FROM history_entry WHERE id < %s ORDER BY id DESC LIMIT %s
                ) newest WHERE search @@ %s::tsquery ORDER BY id DESC LIMIT %s"""
    entry_ids = _query_ids(recent, before, RECENT_SCAN_COUNT, query, limit)
    if len(entry_ids) == limit:
        return entry_ids
    indexed = """SELECT id FROM (
                     SELECT id FROM history_entry WHERE search @@ %s::tsquery OFFSET 0
                 ) matches WHERE id < %s ORDER BY id DESC LIMIT %s"""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_seqscan = off")
        return _query_ids(indexed, query, before, limit)


def search_entry_ids(terms: Sequence[str], before: int, limit: int) -> list[int]:
    """Return the newest entry ids below `before` that match all `terms` (see `terms.py`)."""
    return (_search_sqlite if connection.vendor == "sqlite" else _search_postgresql)(
        terms, before, limit
    )
