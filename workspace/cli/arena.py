from pathlib import Path
from typing import BinaryIO

import click

from workspace.cli.startup import open_workspace


@click.group("arena")
def arena_group() -> None:
    """Import, export and remove the leaderboard's votes."""


@arena_group.command("import")
@click.argument("file", type=click.File("rb"))
@click.option("--name", help="Name of the import. Default: the file name.")
def import_votes(file: BinaryIO, name: str | None) -> None:
    """Load votes from CSV or JSON Lines, with the columns model_a, model_b and winner."""
    owner = open_workspace()

    from workspace.arena import imports, vote_files

    content = file.read(vote_files.MAX_FILE_BYTES + 1)
    click.echo(imports.import_votes(owner, name or Path(file.name).name, content).summary)


@arena_group.command("export")
@click.argument("file", type=click.File("wb", atomic=True), default="-")
@click.option(
    "--format",
    "file_format",
    type=click.Choice(["csv", "jsonl"]),
    help="Default: jsonl if FILE ends in .jsonl, otherwise csv.",
)
def export_votes(file: BinaryIO, file_format: str | None) -> None:
    """Write every vote to FILE, or to standard output."""
    owner = open_workspace()

    from workspace.arena import sources, vote_files

    file_format = file_format or ("jsonl" if str(file.name).lower().endswith(".jsonl") else "csv")
    for chunk in vote_files.WRITERS[file_format](sources.export_votes(owner)):
        file.write(chunk.encode())


@arena_group.command("remove")
@click.argument("name")
def remove_import(name: str) -> None:
    """Remove an import and its votes."""
    open_workspace()

    from workspace.arena import imports, sources

    source = imports.get_import_by_name(name)
    sources.delete_import(source)
    click.echo(f'Removed "{name}".')
