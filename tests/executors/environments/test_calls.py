import asyncio

import pytest

from workspace.executors.environments.errors import EnvironmentFailure, StateLost

SOURCE = """
    import asyncio, dataclasses, datetime, decimal, os, re, signal, sqlite3, subprocess, sys

    @dataclasses.dataclass
    class Refund:
        amount: decimal.Decimal
        day: datetime.date

    class Shop:
        def __init__(self, balance: int = 0, database: sqlite3.Connection = None):
            assert balance >= 0, "negative balance"
            self.state = {"balance": balance}
            self.loops = set()

        def deposit(self, amount: int):
            self.state["balance"] += amount
            if amount < 0:
                raise ValueError("negative amount")
            return self.state["balance"]

        async def count_loops(self):
            await asyncio.sleep(0)
            self.loops.add(asyncio.get_running_loop())
            return len(self.loops)

        def evaluate(self, expression: str):
            return eval(expression)

        def get_state(self):
            return self.state
"""


async def evaluate(instance, expression):
    return await instance.call("evaluate", {"expression": expression})


async def test_calls_return_results_and_latest_state_in_order(pool, define):
    instance = pool.create_instance(define(SOURCE), {"balance": 10})
    await instance.start()
    assert instance.state == {"balance": 10}
    results = await asyncio.gather(*(instance.call("deposit", {"amount": n}) for n in (1, 0, -2)))
    assert [(result.content, result.is_error, result.state) for result in results] == [
        (11, False, {"balance": 11}),
        (11, False, {"balance": 11}),
        ("ValueError: negative amount", True, {"balance": 9}),
    ]
    assert 'raise ValueError("negative amount")' in results[2].traceback
    assert "host" not in results[2].traceback
    for _ in range(2):
        assert (await instance.call("count_loops", {})).content == 1
        assert (await evaluate(instance, "asyncio.run(asyncio.sleep(0, 5))")).content == 5


async def test_standard_streams_do_not_corrupt_protocol(pool, define):
    instance = pool.create_instance(define("    print('importing')" + SOURCE))
    for expression, expected in [
        ("print('{}' * 100_000, '\\ud800')", None),
        ("os.write(1, b'{}\\n')", 3),
        ("subprocess.call('echo {}; cat', shell=True)", 0),
        ("sys.stdin.read()", ""),
        ("input()", "EOFError: EOF when reading a line"),
        ("os.fork() > 0", True),
        ("sys.stdout.close()", None),
        ("'\\0\\ud800é\\n'", "\0\ud800é\n"),
    ]:
        assert (await evaluate(instance, expression)).content == expected


async def test_return_values_are_serialized_or_fail_only_that_call(pool, define):
    instance = pool.create_instance(define(SOURCE))
    value = "{1: Refund(decimal.Decimal('1.10'), datetime.date(2026, 1, 2)), 'a': {10, 9}, 'b': ()}"
    assert (await evaluate(instance, value)).content == {
        "1": {"amount": "1.10", "day": "2026-01-02"},
        "a": [9, 10],
        "b": [],
    }
    for expression, message in [
        ("{'a': [object()]}", "not JSON-serializable at /a/0: the type object is not supported"),
        ("[float('nan')]", "at /0: nan is not a finite number"),
        ("{1: 'a', '1': 'b'}", "two keys have the same JSON form"),
        ("(items := []).append(items) or items", "circular"),
        ("'x' * 9_000_000", "evaluate ran, but its return value exceeds 8 MB"),
        ("sys.exit(3)", "SystemExit: 3"),
    ]:
        result = await evaluate(instance, expression)
        assert result.is_error
        assert message in result.content
    assert (await instance.call("deposit", {"amount": 1})).content == 1


@pytest.mark.parametrize(
    ("expression", "message", "traceback"),
    [
        ("print('goodbye') or os._exit(7)", "the process exited with code 7", "goodbye"),
        ("os.kill(os.getpid(), signal.SIGSEGV)", "was killed by SIGSEGV", "in evaluate"),
        ("re.match('(a+)+b', 'a' * 99)", "`timeout` of 0.5 seconds", "in evaluate"),
        ("self.state.update(a=float('inf'))", "get_state is not JSON-serializable at /a", ""),
        ("delattr(self, 'state')", "get_state raised AttributeError", "in get_state"),
    ],
)
async def test_failure_loses_instance_and_frees_its_slot(
    create_pool, define, expression, message, traceback
):
    pool = create_pool(1)
    definition = define(SOURCE, timeout=0.5 if "timeout" in message else 60)
    instance = pool.create_instance(definition)
    with instance.pin():
        with pytest.raises(EnvironmentFailure, match=message) as failure:
            await evaluate(instance, expression)
        assert traceback in failure.value.traceback
        with pytest.raises(StateLost, match="the environment failed"):
            await instance.call("deposit", {"amount": 1})
        assert (await pool.create_instance(definition).call("deposit", {"amount": 1})).content == 1


@pytest.mark.parametrize(
    ("source", "settings", "message"),
    [
        ("import missing", {}, "The import failed. ModuleNotFoundError: No module named 'missing'"),
        ("from json import missing", {}, "cannot import name 'missing' from 'json'$"),
        ("def (", {}, r"SyntaxError: .*\(shop.py, line 1\)"),
        ("raise SystemExit(2)", {}, "The import failed. SystemExit: 2"),
        ("while True: pass", {"start_timeout": 0.3}, "The import exceeded .*`start_timeout`"),
        ("Shop = 1", {}, "has no class Shop"),
        ("", {"target": "other.py:Shop"}, "No such file or directory: other.py"),
        ("", {"python": "bin/python9"}, "No such file or directory: python9"),
        ("", {"python": "false"}, "exited with code 1"),
    ],
)
async def test_start_reports_cause_without_path(pool, define, tmp_path, source, settings, message):
    with pytest.raises(EnvironmentFailure, match=message) as failure:
        await pool.create_instance(define(source, **settings)).start()
    assert str(tmp_path) not in str(failure.value)


async def test_start_rejects_config_that_does_not_match_constructor(pool, define):
    definition = define(SOURCE)
    for config, message in [
        ({"balance": "1"}, 'At /balance: Expected integer, got "1"'),
        ({"balanse": 1}, 'Unknown key "balanse"'),
        ({"database": {}}, "JSON cannot represent the type Connection"),
        ({"balance": -1}, r"Shop\(\) raised AssertionError: negative balance"),
    ]:
        with pytest.raises(EnvironmentFailure, match=message):
            await pool.create_instance(definition, config).start()


async def test_process_receives_only_allowed_variables(pool, define, monkeypatch):
    for name in ("OPENAI_API_KEY", "SIDECALL_DATA_DIR", "LAB_CREDENTIAL"):
        monkeypatch.setenv(name, "private")
    instance = pool.create_instance(define(SOURCE, env={"SHOP_MODE": "test"}))
    variables = (await evaluate(instance, "os.environ")).content
    assert variables["SHOP_MODE"] == "test"
    assert "PATH" in variables
    assert "private" not in variables.values()
    modules = (await evaluate(instance, "list(sys.modules)")).content
    assert not {"workspace", "pydantic"} & set(modules)


async def test_credentials_in_env_are_redacted(pool, define):
    token = "correct-horse-battery-staple"
    instance = pool.create_instance(define(SOURCE, env={"SHOP_TOKEN": token}))
    for expression in (
        "self.state.setdefault('a', os.environ['SHOP_TOKEN'])",
        "int(os.environ['SHOP_TOKEN'])",
    ):
        result = await evaluate(instance, expression)
        assert token not in repr(result)
        assert result.redactions == ("the variable SHOP_TOKEN",)
    with pytest.raises(EnvironmentFailure) as failure:
        await evaluate(instance, "print('token', os.environ['SHOP_TOKEN']) or os._exit(1)")
    assert "token" in failure.value.traceback
    assert token not in failure.value.traceback
