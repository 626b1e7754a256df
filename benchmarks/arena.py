"""Benchmark the leaderboard with a million votes: `python -m benchmarks.arena`.

A real server stores the votes in SQLite. Each row has the median latency over loopback, and the
server's mean CPU time, which other load on the machine affects less.
"""

import argparse
import random
import resource
import tempfile
import time
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import psutil

from benchmarks.reporting import measure_median_ms
from tests.support import arena
from tests.support.fake_provider import FakeProvider
from tests.support.servers import Server, run_sidecall

MODELS = [*arena.POOL, *(f"vendor/model-{number}" for number in range(98))]
DAYS = [str(date(2026, 1, 1) + timedelta(day)) for day in range(365)]
KIND_COUNT, TOOLSET_COUNT = 8, 20
REPEAT_COUNT = 9


def write_votes(path: Path, vote_count: int) -> None:
    """Distribute votes uniformly over pairs, days, kinds and tool sets: the worst case."""
    rng = random.Random(0)
    ratings = {model: rng.gauss(0, 100) for model in MODELS}
    with path.open("w") as file:
        file.write("model_a,model_b,winner,date,kind,toolset\n")
        for _ in range(vote_count):
            model_a, model_b = rng.sample(MODELS, 2)
            a_wins = rng.random() < 1 / (1 + 10 ** ((ratings[model_b] - ratings[model_a]) / 400))
            winner = "tie" if rng.random() < 0.2 else "model_a" if a_wins else "model_b"
            attributes = (
                f"{rng.choice(DAYS)},k{rng.randrange(KIND_COUNT)},t{rng.randrange(TOOLSET_COUNT)}"
            )
            file.write(f"{model_a},{model_b},{winner},{attributes}\n")


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_command(label: str, data_directory: Path, *arguments: object) -> None:
    initial_cpu_seconds, start_time = get_child_cpu_seconds(), time.perf_counter()
    run_sidecall(data_directory, "arena", *arguments, check=True)
    wall_seconds = time.perf_counter() - start_time
    cpu_seconds = get_child_cpu_seconds() - initial_cpu_seconds
    print(f"{label:34} {wall_seconds:7.1f} s  {cpu_seconds:7.1f} s CPU")


def measure_request(label: str, server: Server, action: Callable[[], object]) -> None:
    process = psutil.Process(server.process.pid)
    initial_cpu_seconds = sum(process.cpu_times()[:2])
    median_ms = measure_median_ms(action, REPEAT_COUNT)
    cpu_ms = 1000 * (sum(process.cpu_times()[:2]) - initial_cpu_seconds) / REPEAT_COUNT
    print(f"{label:34} {median_ms:7.0f} ms {cpu_ms:7.0f} ms CPU")


def measure_server(server: Server, vote_count: int) -> None:
    toolset = list(arena.get_leaderboard(server)["filters"]["toolset"])[-1]
    filters = {
        "no filter": "",
        "a kind": "?kind=k3",
        "a tool set": f"?toolset={toolset}",
        "300 days": "?since=2026-02-01&until=2026-11-27",
        "every filter": f"?kind=k3&toolset={toolset}&since=2026-02-01&source=imports",
    }
    measure_request("an empty request (baseline)", server, lambda: server.get("/api/arena/pool"))
    for label, query in filters.items():
        measure_request(
            f"leaderboard, {label}", server, partial(arena.get_leaderboard, server, query)
        )
    battles = [arena.run_battle(server) for _ in range(REPEAT_COUNT)]
    measure_request(
        "a vote", server, lambda: arena.cast_vote(server, battles.pop(), "a").raise_for_status()
    )
    new_vote_count = arena.get_leaderboard(server)["votes"] - vote_count
    print(f"new votes on the next leaderboard: {new_vote_count} of {REPEAT_COUNT}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--votes", type=int, default=1_000_000)
    vote_count = parser.parse_args().votes
    provider = FakeProvider()
    arena.mock_differing_replies(provider)
    with tempfile.TemporaryDirectory() as directory_name:
        data_directory = Path(directory_name)
        write_votes(data_directory / "votes.csv", vote_count)
        server = Server(data_directory)
        try:
            server.write_config(f"{provider.to_toml()}[arena]\nmodels = {arena.POOL}\n")
            measure_command(
                f"import {vote_count:,} votes",
                data_directory,
                "import",
                data_directory / "votes.csv",
            )
            measure_command("export them", data_directory, "export", data_directory / "export.csv")
            measure_server(server, vote_count)
        finally:
            server.stop_process()
            provider.close()


if __name__ == "__main__":
    main()
