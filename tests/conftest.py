import json
import os
import shutil

import pytest
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

from tests.support.fake_provider import FakeProvider
from tests.support.servers import RunApiMixin, Server, run_sidecall

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
)
hypothesis_settings.load_profile("seeded")

pytest_plugins = ["tests.support.browsers", "tests.support.booking_server"]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("django_db") or {"db", "transactional_db"} & {
            *item.fixturenames
        }:
            item.add_marker("database")


@pytest.fixture(scope="session")
def _shared_provider():
    provider = FakeProvider()
    yield provider
    provider.close()


@pytest.fixture
def provider(_shared_provider):
    _shared_provider.reset()
    return _shared_provider


@pytest.fixture
def owner(db):
    from workspace.accounts.services import get_or_create_owner

    return get_or_create_owner()


@pytest.fixture
def configure(settings):
    """Return a function that writes this process's providers.toml."""
    yield settings.PROVIDERS_FILE.write_text
    settings.PROVIDERS_FILE.unlink(missing_ok=True)


@pytest.fixture
def lab(provider, configure):
    """The fake provider, as the openai-chat connection `lab`."""
    configure(provider.to_toml())
    return provider


@pytest.fixture
def background(transactional_db):
    """Allow background tasks in this process, and cancel them before the database is flushed."""
    from workspace.client import http_client
    from workspace.runtime import db_executor, tasks
    from workspace.runtime.runtime import get_runtime

    async def shutdown_runtime():
        await get_runtime().tasks.cancel_all()
        await db_executor.run_write(lambda: None)
        await http_client.close_transports()

    yield
    tasks.submit_coroutine(shutdown_runtime()).result(30)


class Api(RunApiMixin):
    def __init__(self, client, user):
        from workspace.accounts import tokens

        self.client = client
        self.headers = {"authorization": f"Bearer {tokens.create_token(user, 'tests')}"}

    def send_request(self, method, path, body=None):
        from tests.support.response_validation import validate_response

        content = "" if body is None else body if isinstance(body, bytes) else json.dumps(body)
        response = self.client.generic(
            method, path, content, "application/json", headers=self.headers
        )
        validate_response(response)
        return response

    def get(self, path):
        return self.send_request("GET", path)

    def post(self, path, body=None):
        return self.send_request("POST", path, body)

    def delete(self, path):
        return self.send_request("DELETE", path)


@pytest.fixture
def api(background, owner, client):
    """The API in this process, as the owner. `api.finish_run(spec)` returns the finished run."""
    return Api(client, owner)


@pytest.fixture(scope="session")
def _migrated(tmp_path_factory):
    """A migrated data directory and its token. Copying it is faster than migrating again."""
    directory = tmp_path_factory.mktemp("migrated")
    process = run_sidecall(directory, "token")
    assert process.returncode == 0, process.stderr
    return directory, process.stdout.strip()


@pytest.fixture
def data_dir(_migrated, tmp_path):
    return shutil.copytree(_migrated[0], tmp_path / "data")


@pytest.fixture
def start_server(_migrated, tmp_path_factory):
    """Starts a server that only this test uses."""
    started = []

    def start_test_server(providers_toml="", env=None):
        directory = shutil.copytree(_migrated[0], tmp_path_factory.mktemp("server") / "data")
        started.append(Server(directory, _migrated[1], env))
        started[-1].write_config(providers_toml)
        return started[-1]

    yield start_test_server
    for server in started:
        server.stop_process()


@pytest.fixture(scope="session")
def _shared_server(_migrated, tmp_path_factory):
    directory = shutil.copytree(_migrated[0], tmp_path_factory.mktemp("server") / "data")
    server = Server(directory, _migrated[1])
    yield server
    server.stop_process()


@pytest.fixture
def server(_shared_server, provider):
    """A real server that tests share, with the fake provider as `lab`. It must log no error."""
    _shared_server.write_config(provider.to_toml())
    log_offset = len(_shared_server.log)
    yield _shared_server
    assert "Traceback" not in _shared_server.log[log_offset:]


@pytest.fixture(scope="session")
def granite_url():
    return os.environ.get("SIDECALL_GRANITE_URL") or pytest.skip(
        "the real model is not running: `make test-real` starts it where it can be downloaded"
    )
