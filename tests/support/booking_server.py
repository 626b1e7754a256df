"""An MCP server over HTTP whose `book` tool blocks until the test releases it."""

import asyncio
import socket
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

BOOK_TOOL = {"name": "book", "parameters": {"properties": {"seat": {"type": "string"}}}}
BOOKING_FIELDS = {"tools": [BOOK_TOOL], "mcp": [{"server": "booking", "tools": ["book"]}]}


@dataclass
class BookingServer:
    url: str
    directory: Path

    def get_toml(self, name="booking", timeout=30):
        return f'[mcp.{name}]\nurl = "{self.url}"\ntimeout = {timeout}\n'

    def list_calls(self):
        return (self.directory / "calls").read_text().split()

    def release_calls(self):
        (self.directory / "released").touch()


@pytest.fixture(scope="session")
def _shared_booking_server(tmp_path_factory, unused_tcp_port_factory):
    from tests.support.servers import wait_until

    port, directory = unused_tcp_port_factory(), tmp_path_factory.mktemp("booking")
    process = subprocess.Popen([sys.executable, "-P", __file__, str(port), str(directory)])

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_listening, 60)
        yield BookingServer(f"http://127.0.0.1:{port}/mcp", directory)
    finally:
        process.kill()
        process.wait()


@pytest.fixture
def booking(_shared_booking_server):
    (_shared_booking_server.directory / "calls").write_text("")
    (_shared_booking_server.directory / "released").unlink(missing_ok=True)
    yield _shared_booking_server
    _shared_booking_server.release_calls()


def run_server(port, directory):
    from mcp.server import MCPServer

    server = MCPServer("booking", log_level="CRITICAL")

    @server.tool(structured_output=False)
    async def book(seat: str) -> str:
        with (directory / "calls").open("a") as calls:
            calls.write(f"{seat}\n")
        while not (directory / "released").exists():  # noqa: ASYNC110 (another process)
            await asyncio.sleep(0.02)
        return f"Booked {seat}."

    server.run("streamable-http", port=port)


if __name__ == "__main__":
    run_server(int(sys.argv[1]), Path(sys.argv[2]))
