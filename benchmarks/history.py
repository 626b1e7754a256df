"""Benchmark History with 100,000 runs: `python -m benchmarks.history`.

It uses a temporary SQLite file, or a temporary database on the server in SIDECALL_DATABASE_URL.
"""

import argparse
import os
import random
import statistics
import tempfile
from functools import partial
from itertools import accumulate
from typing import Any

from benchmarks.reporting import measure_median_ms

BATCH_SIZE = 2000
VOCABULARY_SIZE = 30_000
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
KIND_WEIGHTS = {"compare": 70, "capture": 25, "suite": 5}
OUTCOME_WEIGHTS = {"ok": 900, "invalid": 80, "error": 19, "cancelled": 1}
CLOSE_OTHER_SESSIONS_SQL = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
                          WHERE datname = 'sidecall_benchmark' AND pid <> pg_backend_pid()"""

SEARCHES: dict[str, dict[str, Any]] = {
    "newest": {},
    "a word in every run": {"q": "please"},
    "a word in the oldest run": {"q": "needle"},
    "a word in no run": {"q": "absent"},
    "a prefix of many words": {"q": "bab"},
    "six common words": {"q": "please find the weather for today"},
    "common words never in one run": {"q": "north south"},
    "a word in the older half": {"q": "bygone"},
    "a common word, a rare outcome": {"q": "please", "outcome": "cancelled"},
    "model, tool and outcome": {"model": "lab/m3", "tool": "tool_7", "outcome": "error"},
    "pinned": {"pinned": True},
    "a kind with no runs": {"kind": "battle"},
    "a deep page": {"before": 5000},
}


def create_runs(owner: Any, run_count: int) -> None:
    """Insert indexed runs whose word frequencies follow Zipf's law, as in real prompts."""
    from workspace.history.indexing import build_entry
    from workspace.history.models import Entry
    from workspace.runs.models import Run
    from workspace.spec.models import parse_spec

    rng = random.Random(0)
    words = ["".join(rng.choices(SYLLABLES, k=rng.randint(2, 4))) for _ in range(VOCABULARY_SIZE)]
    weights = list(accumulate(1 / rank for rank in range(1, VOCABULARY_SIZE + 1)))
    for start in range(0, run_count, BATCH_SIZE):
        runs, entries = [], []
        for number in range(start, min(start + BATCH_SIZE, run_count)):
            phrases = ["please find the weather for today", ("north", "south")[number % 2]]
            phrases += ["needle"] * (number == 0) + ["bygone"] * (number < run_count / 2)
            prompt = " ".join(phrases + rng.choices(words, cum_weights=weights, k=25))
            spec = {
                "models": [f"lab/m{index}" for index in rng.sample(range(12), 3)],
                "tools": [{"name": f"tool_{index}"} for index in rng.sample(range(200), 2)],
                "prompt": prompt,
            }
            [kind] = (
                rng.choices(list(KIND_WEIGHTS), list(KIND_WEIGHTS.values()))
                if number
                else ["compare"]
            )
            run = Run(
                owner=owner,
                kind=kind,
                outcome=rng.choices(list(OUTCOME_WEIGHTS), list(OUTCOME_WEIGHTS.values()))[0],
                pinned=number % 20_000 == 0,
                title=prompt[:100],
                spec=spec,
            )
            runs.append(run)
            entries.append(build_entry(run, parse_spec(spec)))
        Run.objects.bulk_create(runs)
        Entry.objects.bulk_create(entries)


def measure_history(run_count: int) -> None:
    from django.db import connection

    from workspace.accounts import services
    from workspace.history import indexing, search
    from workspace.runs.services import create_run
    from workspace.runs.signals import run_created
    from workspace.spec.models import parse_spec

    owner = services.get_or_create_owner()
    create_runs(owner, run_count)
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # Autovacuum would have run by now.
    print(f"{run_count:,} runs on {connection.display_name}; medians")
    for name, filter_values in SEARCHES.items():
        filters = search.HistoryFilters(**filter_values)
        median_ms = measure_median_ms(partial(search.search_runs, owner, filters), 9)
        print(f"{name:32}{median_ms:7.1f} ms {len(search.search_runs(owner, filters).runs):4} runs")

    prompt = "Please find the weather for today in the north of Norway, and say what I should wear."
    spec = parse_spec({"models": ["demo/plain"], "prompt": prompt, "tools": [{"name": "weather"}]})
    duration_pairs = []
    for _ in range(30):  # Alternate, so that other load affects both measurements equally.
        run_created.connect(indexing.index_run)
        with_history_ms = measure_median_ms(lambda: create_run(owner, spec), 10)
        run_created.disconnect(indexing.index_run)
        duration_pairs.append(
            (with_history_ms, measure_median_ms(lambda: create_run(owner, spec), 10))
        )
    indexed_ms, unindexed_ms = map(statistics.median, zip(*duration_pairs, strict=True))
    print(
        f"creating a run: {indexed_ms:.2f} ms, of which History {indexed_ms - unindexed_ms:.2f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    run_count = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as data_directory:
        os.environ |= {
            "SIDECALL_DATA_DIR": data_directory,
            "DJANGO_SETTINGS_MODULE": "workspace.settings",
        }
        import django
        from django.db import connection

        django.setup()
        database = connection.settings_dict
        original_name = database["NAME"]
        is_sqlite = connection.vendor == "sqlite"
        database["TEST"]["NAME"] = (
            f"{data_directory}/bench.sqlite3" if is_sqlite else "sidecall_benchmark"
        )
        connection.creation.create_test_db(verbosity=0, autoclobber=True, serialize=False)
        try:
            measure_history(run_count)
        finally:
            if not is_sqlite:  # The lease renewal thread is still connected.
                connection.cursor().execute(CLOSE_OTHER_SESSIONS_SQL)
            connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main()
