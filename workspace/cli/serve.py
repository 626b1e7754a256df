from collections.abc import Callable

import click

from workspace.cli.startup import open_workspace

DEFAULT_PORT = 8000
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


@click.command("serve")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option("--port", default=DEFAULT_PORT, show_default=True, type=click.IntRange(0, 65535))
@click.option("--no-browser", is_flag=True, help="Print the sign-in link without opening it.")
def start_server(host: str, port: int, no_browser: bool) -> None:
    """Start the workspace, and print the owner's sign-in link."""
    serve_workspace(host, port, open_browser=not no_browser)


def serve_workspace(
    host: str, port: int, *, open_browser: bool, get_start_path: Callable[[], str] | None = None
) -> None:
    """Run the server. Once it is ready, `get_start_path` returns the path to open after sign-in."""
    import threading
    import webbrowser
    from urllib.parse import urlencode

    owner = open_workspace()

    from workspace.accounts import hosts, services
    from workspace.providers.services import get_config_error
    from workspace.server import daphne

    if config_error := get_config_error(owner):
        click.echo(f"Warning: {config_error}", err=True)

    def print_sign_in_link(url: str) -> None:
        link = url + services.create_sign_in_path()
        if get_start_path:
            link += "&" + urlencode({"next": get_start_path()})
        click.echo(f"Sidecall is running. Sign in at:\n\n    {link}\n\nCtrl+C stops it.")
        if open_browser:
            webbrowser.open(link)

    def on_ready(port: int) -> None:
        threading.Thread(
            target=print_sign_in_link, args=[hosts.allow_host(host, port)], daemon=True
        ).start()

    daphne.run_server(host, port, on_ready)
