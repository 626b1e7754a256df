"""A real MCP server: over stdio, or over HTTP on the port in its first argument."""

import asyncio
import os
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Image
from pydantic import BaseModel

server = MCPServer("weather", log_level="ERROR")


class Weather(BaseModel):
    celsius: int


@server.tool()
def get_weather(city: str) -> Weather:
    """The weather in a city."""
    print("Asked about", city, file=sys.stderr, flush=True)
    with Path(os.environ["CALLS_FILE"]).open("a") as calls:
        calls.write(f"{city}\n")
    if city == "Atlantis":
        raise ValueError("no such city")
    return Weather(celsius=4)


@server.tool()
def draw() -> Image:
    return Image(data=b"picture", format="png")


@server.tool()
async def hang() -> str:
    await asyncio.sleep(60)
    return "too late"


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
