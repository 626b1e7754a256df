from typing import BinaryIO
from uuid import UUID

import click

from workspace.cli.startup import open_workspace
from workspace.common.text import format_count

_EMPTY_EXPORT_HINTS = {
    "turns": "A conversation passes when its spec or suite has `expect` and it is met.",
    "pairs": "A pair requires a vote that has a winner.",
}


@click.command("export")
@click.argument("kind", type=click.Choice(["turns", "pairs"]))
@click.option("--run", type=click.UUID, help="Export only the run with this ID.")
@click.option("--model", default="", help="Export only this provider/model.")
@click.option(
    "-o", "--output", type=click.File("wb"), default="-", help="Output file. Default: stdout."
)
def export_training_data(kind: str, run: UUID | None, model: str, output: BinaryIO) -> None:
    """Write training data as JSON Lines: passing turns, or votes as chosen and rejected pairs."""
    owner = open_workspace()

    from workspace.training import export

    example_count = 0
    for line in export.EXPORTERS[kind](owner, run, model):
        output.write(line)
        example_count += 1
    if not example_count:
        raise click.ClickException(
            f"There is nothing to export. {_EMPTY_EXPORT_HINTS[kind]} Simulated models are "
            "excluded unless --model names one."
        )
    click.echo(f"Wrote {format_count(example_count, 'example')}.", err=True)
