import click

from workspace.cli.startup import open_workspace
from workspace.common.errors import BadInput


def _open_cluster() -> None:
    open_workspace()

    from django.conf import settings

    if not settings.CLUSTER:
        raise BadInput(
            "This command requires cluster mode. Set SIDECALL_DATABASE_URL and SIDECALL_REDIS_URL."
        )


@click.command("worker")
@click.option(
    "--runs",
    default=500,
    show_default=True,
    type=click.IntRange(1),
    help="Maximum concurrent runs.",
)
def start_worker(runs: int) -> None:
    """Start a worker that executes queued runs in cluster mode."""
    _open_cluster()

    import uvloop

    from workspace.cluster.worker import run_worker

    uvloop.run(run_worker(runs, lambda: click.echo("The worker is running. Ctrl+C stops it.")))


@click.command("move-to-postgres")
def move_to_postgres() -> None:
    """Copy all data from the SQLite database into SIDECALL_DATABASE_URL."""
    _open_cluster()

    from workspace.cluster.sqlite_to_postgres import copy_database

    for table, row_count in copy_database():
        click.echo(f"{row_count:>10,}  {table}")
    click.echo("Moved. The SQLite file is unchanged. Give every node the same providers.toml.")
