"""Produce the result of a tool call, from a mock or an MCP server."""
