"""Benchmark each page and its API calls, with 100,000 runs and a million votes."""

import os
import tempfile
from functools import partial
from pathlib import Path

from benchmarks import arena, history
from benchmarks.reporting import measure_median_ms
from tests.released.create_data_directory import populate_workspace
from tests.support.fake_provider import FakeProvider
from tests.support.servers import Server, run_sidecall

PAGE_PATHS = [
    "/",
    "/arena",
    "/leaderboard",
    "/suites",
    "/history",
    "/providers",
    "/reference",
    "/account",
    "/team",
]
API_RESOURCES = [
    "models",
    "arena",
    "leaderboard",
    "suites",
    "history",
    "providers",
    "toolsets",
    "links",
    "team",
]
COPY_LANES_SQL = """
    INSERT INTO runs_lane (id, run_id, {columns})
    SELECT lower(hex(randomblob(16))), runs_run.id, {columns} FROM runs_run, runs_lane AS sample
    WHERE sample.run_id = %s AND runs_run.title LIKE 'please%%'"""


def fill_workspace(data_directory: Path, sample_run_id: str) -> None:
    os.environ["SIDECALL_DATA_DIR"] = str(data_directory)
    from workspace.cli.startup import open_workspace

    history.create_runs(open_workspace(), 100_000)

    from django.db import connection

    from workspace.runs.models import Lane

    columns = ", ".join(f'"{field.column}"' for field in Lane._meta.concrete_fields[2:])
    connection.cursor().execute(
        COPY_LANES_SQL.format(columns=columns), [sample_run_id.replace("-", "")]
    )
    arena.write_votes(data_directory / "votes.csv", 1_000_000)
    run_sidecall(data_directory, "arena", "import", data_directory / "votes.csv", check=True)


def fetch_path(server: Server, path: str) -> None:
    server.get(path).raise_for_status()


def main() -> None:
    provider = FakeProvider()
    with tempfile.TemporaryDirectory() as data_directory:
        server = Server(data_directory)
        try:
            stored_paths = populate_workspace(server, provider)
            run_path = stored_paths[0].removeprefix("/api")
            fill_workspace(Path(data_directory), run_path.rpartition("/")[2])
            server.http.get(server.sign_in_url)
            paths = [
                *PAGE_PATHS,
                run_path,
                stored_paths[2].removesuffix("/run.json"),
                *stored_paths,
            ]
            for path in dict.fromkeys(
                [*paths, *(f"/api/{resource}" for resource in API_RESOURCES)]
            ):
                median_ms = measure_median_ms(partial(fetch_path, server, path), 9)
                print(f"{path[:44]:46}{median_ms:7.1f} ms")
        finally:
            server.stop_process()
            provider.close()


if __name__ == "__main__":
    main()
