"""The `sidecall` command. Subcommands import their dependencies lazily, for a fast start."""

import sys
from typing import Any

import click
from typing_extensions import override

from workspace.cli import (
    arena,
    backup,
    cluster,
    doctor,
    example,
    export,
    link,
    lint,
    local,
    restore,
    run,
    serve,
    test,
    token,
)
from workspace.cli.printing import escape_unprintable
from workspace.cli.startup import set_settings_module
from workspace.common.errors import BadInput

# Django's own commands that an operator or contributor needs.
DJANGO_COMMANDS = ("check", "migrate", "makemigrations", "shell")


class CommandError(click.ClickException):
    exit_code = 2  # 1 is for a test or a lint that ran and failed


class ErrorHandlingGroup(click.Group):
    @override
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BadInput as error:
            # The command line is the owner's, so it shows the traceback of an `ExecutionFailure`.
            for line in getattr(error, "traceback", "").splitlines():
                click.echo(escape_unprintable(line), err=True)
            raise CommandError(escape_unprintable(str(error))) from None
        except BrokenPipeError:
            raise  # click exits silently when a reader such as `head` closes the pipe
        except OSError as error:
            raise CommandError(escape_unprintable(f"System error: {error}.")) from None
        except Exception as error:
            from django.db import DatabaseError, OperationalError

            # The database is locked, full, unreachable or corrupt. Other subclasses are bugs.
            if type(error) not in (DatabaseError, OperationalError):
                raise
            # SQLite reports this error if a full disk prevents it from opening the database.
            hint = " Check that the disk has free space." if str(error) == "disk I/O error" else ""
            raise CommandError(escape_unprintable(f"Database error: {error}.{hint}")) from None


@click.group(cls=ErrorHandlingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="sidecall")
def sidecall() -> None:
    """Send one tool schema and prompt to several LLM providers, and compare their calls."""


for command in (
    arena.arena_group,
    backup.create_backup,
    cluster.start_worker,
    cluster.move_to_postgres,
    doctor.run_diagnostics,
    example.copy_example,
    export.export_training_data,
    link.print_sign_in_link,
    lint.lint_tools,
    local.serve_local_models,
    restore.restore_backup,
    run.run_spec,
    serve.start_server,
    test.command,
    token.create_token,
):
    sidecall.add_command(command)


def main() -> None:
    if sys.argv[1:2] and sys.argv[1] in DJANGO_COMMANDS:
        from django.core.management import execute_from_command_line

        set_settings_module()
        try:
            execute_from_command_line()
        except BadInput as error:
            sys.exit(f"Error: {error}")
    else:
        sidecall(prog_name="sidecall")
