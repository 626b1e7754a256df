"""Writers and collectors on separate database connections, as in separate processes or nodes."""

import threading
from concurrent.futures import ThreadPoolExecutor
from random import Random

import pytest
from django.db import connection, transaction

from tests.content.test_store import generate_messages
from tests.support.servers import wait_until
from workspace.content import collection
from workspace.content.models import Content, Reference
from workspace.runs.models import Run
from workspace.runtime import sql

pytestmark = pytest.mark.django_db(transaction=True)
requires_postgres = pytest.mark.skipif(
    connection.vendor != "postgresql", reason="SQLite has one write transaction at a time"
)

MESSAGES = generate_messages(24)
SPEC = {"messages": MESSAGES}


@pytest.fixture
def submit():
    """Return a function that runs a callable on a new thread with its own connection."""

    def run_and_disconnect(function, *args):
        try:
            return function(*args)
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as executor:
        yield lambda function, *args: executor.submit(run_and_disconnect, function, *args)


def create_run(owner, spec=SPEC):
    return Run.objects.create(owner=owner, spec=spec)


def load_spec(run):
    return Run.objects.get(id=run.id).spec


def test_concurrent_writes_and_deletions_lose_and_leak_nothing(owner, submit, caplog):
    def create_and_delete_runs(seed):
        random = Random(seed)
        for _ in range(12):
            specs = [{"messages": MESSAGES[: random.randrange(2, 24)]} for _ in range(2)]
            with transaction.atomic():
                runs = [create_run(owner, spec) for spec in specs]
            for run, spec in zip(runs, specs, strict=True):
                assert load_spec(run) == spec
                run.delete()

    for future in [submit(create_and_delete_runs, seed) for seed in range(4)]:
        future.result(120)
    assert not Content.objects.exists() and not Reference.objects.exists()
    assert not caplog.records


@requires_postgres
@pytest.mark.parametrize("is_committed", [True, False])
def test_collector_waits_for_writer_that_reuses_content(owner, submit, is_committed):
    old_run = create_run(owner)
    with transaction.atomic():
        new_run = create_run(owner)
        deletion = submit(old_run.delete)
        wait_until(lambda: sql.fetch_rows("SELECT 1 FROM pg_locks WHERE NOT granted"))
        transaction.set_rollback(not is_committed)
    deletion.result(30)
    assert load_spec(new_run) == SPEC if is_committed else not Content.objects.exists()


@requires_postgres
def test_writer_does_not_wait_for_or_reuse_content_being_collected(owner, submit):
    old_run = create_run(owner)
    with transaction.atomic():
        old_run.delete()
        while collection.collect_batch():
            pass
        new_run = submit(create_run, owner).result(30)
    assert load_spec(new_run) == SPEC


@requires_postgres
def test_writers_that_insert_in_opposite_order_do_not_deadlock(owner, submit):
    barrier, specs = threading.Barrier(2, timeout=30), [{"a": "a" * 500}, {"b": "b" * 500}]

    @transaction.atomic
    def create_runs(first_spec, second_spec):
        create_run(owner, first_spec)
        barrier.wait()
        return create_run(owner, second_spec)

    futures = [submit(create_runs, *specs[::-1]), submit(create_runs, *specs)]
    assert [load_spec(future.result(30)) for future in futures] == specs
