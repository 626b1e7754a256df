import asyncio
import sys

import psutil
import pytest

from workspace.executors.environments.errors import EnvironmentFailure, StateLost
from workspace.executors.environments.slots import FairSemaphore

SOURCE = """
    import os, pathlib, re, subprocess, threading, time

    class Shop:
        def get_pid(self):
            return os.getpid()

        def start_thread(self):
            threading.Thread(target=time.sleep, args=[600]).start()

        def start_daemon(self):
            command = "sleep 600 >/dev/null & echo $!"
            return int(subprocess.check_output(command, shell=True, start_new_session=True))

        def hang(self):
            pathlib.Path("started").touch()
            re.match("(a+)+b", "a" * 99)
"""
COUNTER_SOURCE = """
    import os
    {import_statement}
    CALLS = []

    class Shop:
        def count(self):
            CALLS.append(1)
            database.ROWS.append(1)
            os.environ["COUNT"] = os.environ.get("COUNT", "") + "1"
            counts = [len(CALLS), len(database.ROWS), len(os.environ["COUNT"]), os.getcwd()]
            os.chdir("/")
            return [os.getpid(), counts]
"""


async def get_pid(instance):
    return (await instance.call("get_pid", {})).content


async def wait_until(predicate):
    async with asyncio.timeout(30):
        while not predicate():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


def has_exited(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("target", "import_statement"),
    [
        ("shop.py:Shop", "from data.tables import database"),
        ("agent/shop.py:Shop", "from . import database"),
        ("agent/shop.py:Shop", "import database"),
        ("agent.shop:Shop", "from agent import database"),
        ("json.py:Shop", "from agent import database"),
    ],
)
async def test_reused_process_carries_over_no_global(
    create_pool, define, tmp_path, target, import_statement
):
    source = COUNTER_SOURCE.format(import_statement=import_statement)
    files = dict.fromkeys(["data/tables/database.py", "agent/database.py"], "ROWS = []")
    files |= {"agent/__init__.py": "", "agent/shop.py": source}
    if target.startswith("json.py"):  # the name of a module that the host has imported
        files["json.py"] = source
    pool, definition = create_pool(1), define(source, files=files, target=target)
    results = []
    for _ in range(3):
        instance = pool.create_instance(definition)
        results.append((await instance.call("count", {})).content)
        instance.close()
    assert results == [[results[0][0], [1, 1, 1, str(tmp_path)]]] * 3


async def test_library_that_rejects_second_import_gets_new_process(create_pool, define):
    source = "    import json\n    assert not hasattr(json, 'flag')\n    json.flag = 1" + SOURCE
    pool, definition = create_pool(1), define(source)
    first = pool.create_instance(definition)
    first_pid = await get_pid(first)
    first.close()
    assert await get_pid(pool.create_instance(definition)) != first_pid


@pytest.mark.parametrize(
    ("tool", "reuse_processes"),
    [("start_thread", True), ("start_daemon", True), ("get_pid", False)],
)
async def test_process_is_replaced_if_not_reusable(create_pool, define, tool, reuse_processes):
    pool, definition = create_pool(1), define(SOURCE, reuse_processes=reuse_processes)
    first = pool.create_instance(definition)
    pids = [await get_pid(first), (await first.call(tool, {})).content]
    first.close()
    await pool.create_instance(definition).start()
    assert all(map(has_exited, filter(None, pids)))


async def test_lanes_share_bounded_processes_and_pinned_instances_survive(create_pool, define):
    pool, definition = create_pool(2, min_idle_seconds=0), define(SOURCE)

    async def run_lane():
        instance = pool.create_instance(definition)
        with instance.pin():
            pid = await get_pid(instance)
            await asyncio.sleep(0.005)
            assert await get_pid(instance) == pid
        return pid

    assert len(set(await asyncio.gather(*(run_lane() for _ in range(20))))) == 2


async def test_full_pool_replaces_spare_process_of_other_environment(create_pool, define):
    pool = create_pool(1)
    first = pool.create_instance(define(SOURCE))
    first_pid = await get_pid(first)
    first.close()
    await pool.create_instance(define(SOURCE, env={"MODE": "other"})).start()
    assert has_exited(first_pid)


async def test_waiter_evicts_only_longest_idle_instance(create_pool, define):
    pool, definition = create_pool(2, min_idle_seconds=0.05), define(SOURCE)
    first, second, third = (pool.create_instance(definition) for _ in range(3))
    for instance in (second, first, second, third):
        await get_pid(instance)
    with pytest.raises(StateLost, match="idle while other lanes waited"):
        await get_pid(first)
    assert await get_pid(second) != await get_pid(third)


async def test_idle_timeout_evicts_instance_and_then_stops_process(create_pool, define):
    instance = create_pool(idle_timeout=0.05, spare_timeout=0.05).create_instance(define(SOURCE))
    with instance.pin():
        pid = await get_pid(instance)
        await asyncio.sleep(0.1)
        assert await get_pid(instance) == pid
    await wait_until(lambda: has_exited(pid))
    with pytest.raises(StateLost, match=r"idle for 0\.05 seconds"):
        await get_pid(instance)


async def test_process_exit_between_calls_is_reported_as_lost_state(pool, define):
    instance = pool.create_instance(define(SOURCE))
    worker = psutil.Process(await get_pid(instance))
    supervisor_pid = worker.ppid()
    worker.kill()
    await wait_until(lambda: has_exited(supervisor_pid))
    with pytest.raises(StateLost, match="exited between calls"):
        await get_pid(instance)


async def test_describe_does_not_wait_for_full_pool(create_pool, define):
    pool, definition = create_pool(1), define(SOURCE)
    instance = pool.create_instance(definition)
    with instance.pin():
        await instance.start()
        assert (await pool.describe(definition)).tools[0].name == "get_pid"


async def test_cancellation_at_any_await_leaks_no_slot(create_pool, define, tmp_path):
    pool, definition = create_pool(1), define(SOURCE)
    for iteration_count in range(8):
        tasks = [asyncio.create_task(pool.create_instance(definition).start()) for _ in range(2)]
        for _ in range(iteration_count):
            await asyncio.sleep(0)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    instance = pool.create_instance(definition)
    pid = await get_pid(instance)
    call = asyncio.create_task(instance.call("hang", {}))
    await wait_until((tmp_path / "started").exists)
    call.cancel()
    assert await get_pid(pool.create_instance(definition)) != pid
    assert has_exited(pid)
    with pytest.raises(StateLost, match="cancelled"):
        await get_pid(instance)


async def test_close_ends_running_call_and_waiters(create_pool, define, tmp_path):
    pool, definition = create_pool(1), define(SOURCE)
    instance = pool.create_instance(definition)
    pid = await get_pid(instance)
    call = asyncio.create_task(instance.call("hang", {}))
    waiter = asyncio.create_task(pool.create_instance(definition).start())
    await wait_until((tmp_path / "started").exists)
    await pool.close()
    assert has_exited(pid)
    with pytest.raises(EnvironmentFailure, match="did not finish"):
        await call
    with pytest.raises(StateLost, match="Sidecall was stopped"):
        await waiter


async def test_semaphore_rotates_between_groups_and_skips_cancelled_waiters():
    semaphore, order = FairSemaphore(1, on_wait=lambda: None), []

    async def record_turn(name):
        await semaphore.acquire(name[0])
        order.append(name)
        semaphore.release()

    await semaphore.acquire(None)
    tasks = [
        asyncio.create_task(record_turn(name)) for name in ("a1", "a2", "a3", "a4", "b1", "b2")
    ]
    await asyncio.sleep(0)
    tasks[2].cancel()
    semaphore.release()
    tasks[0].cancel()  # after it was granted the slot
    await asyncio.wait(tasks)
    assert order == ["b1", "a2", "b2", "a4"]
    assert (semaphore.free_count, semaphore.waiter_count) == (1, 0)


PARENT_SOURCE = """
import asyncio, pathlib, sys
from workspace.connections.environment_definitions import parse_environment_options
from workspace.executors.environments.pool import EnvironmentPool

async def main():
    definitions = parse_environment_options(["shop=shop.py:Shop"], pathlib.Path(sys.argv[1]))
    instance = EnvironmentPool().create_instance(definitions["shop"])
    await instance.call("start_daemon", {})
    await instance.call("hang", {})

asyncio.run(main())
"""


async def test_no_descendant_outlives_killed_parent(define, tmp_path):
    define(SOURCE)
    parent = await asyncio.create_subprocess_exec(sys.executable, "-c", PARENT_SOURCE, tmp_path)
    try:
        await wait_until((tmp_path / "started").exists)
        descendants = psutil.Process(parent.pid).children(recursive=True)
    finally:
        parent.kill()
        await parent.wait()
    assert len(descendants) == 3  # the supervisor, the worker and the daemon
    await wait_until(lambda: all(has_exited(process.pid) for process in descendants))
