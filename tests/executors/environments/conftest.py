import textwrap

import pytest

from workspace.connections.environment_definitions import EnvironmentTable, build_definition
from workspace.executors.environments.pool import EnvironmentPool


@pytest.fixture
def define(tmp_path):
    """Return a function that writes `source` to shop.py, and returns the definition of Shop."""

    def define_environment(source, *, files=None, target="shop.py:Shop", **settings):
        for name, text in {"shop.py": source, **(files or {})}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        return build_definition("shop", EnvironmentTable(target=target, **settings), tmp_path)

    return define_environment


@pytest.fixture
async def create_pool():
    pools = []

    def create(*arguments, **options):
        pools.append(EnvironmentPool(*arguments, **options))
        return pools[-1]

    yield create
    for pool in pools:
        await pool.close()


@pytest.fixture
def pool(create_pool):
    return create_pool(2)
