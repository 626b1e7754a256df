"""A stateful MCP server with a list of notes: over stdio, or as a handler for the fake provider."""

import json
import os
import sys
import time
from uuid import uuid4

NOTE_TOOLS = [
    {"name": name, "parameters": {"type": "object"}}
    for name in ("add", "read", "exit", "hang", "pid")
]


def handle_message(notes, message):
    response = {"jsonrpc": "2.0", "id": message["id"]}
    if message["method"] == "initialize":
        server_info = {"capabilities": {}, "serverInfo": {"name": "notes", "version": "1"}}
        return response | {"result": server_info | {"protocolVersion": "2025-06-18"}}
    if message["method"] == "tools/list":
        return response | {"result": {"tools": []}}
    if message["method"] != "tools/call":
        return response | {"error": {"code": -32601, "message": "Method not found."}}
    name = message["params"]["name"]
    if name == "add":
        notes.append(message["params"]["arguments"]["text"])
    elif name == "exit":
        os._exit(1)
    elif name == "hang":
        time.sleep(60)
    text = str(os.getpid()) if name == "pid" else ",".join(notes)
    return response | {"result": {"content": [{"type": "text", "text": text}]}}


class NotesHttpServer:
    def __init__(self):
        self.is_stateful = True
        self.sessions = {}
        self.call_count = self.max_session_count = 0

    def handle_request(self, received):
        from tests.support.fake_provider import MockResponse, build_json_response

        message = received.body if received.content else {}
        session_id = received.headers.get("mcp-session-id")
        if session_id and session_id not in self.sessions:
            return MockResponse([], 404)
        if received.method == "DELETE":
            del self.sessions[session_id]
            return MockResponse([], 200)
        if "id" not in message:
            return MockResponse([], 202 if message else 405)
        self.call_count += message["method"] == "tools/call"
        response = build_json_response(handle_message(self.sessions.get(session_id, []), message))
        if message["method"] == "initialize" and self.is_stateful:
            session_id = response.headers["mcp-session-id"] = uuid4().hex
            self.sessions[session_id] = []
            self.max_session_count = max(self.max_session_count, len(self.sessions))
        return response


if __name__ == "__main__":
    stored_notes = []
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            print(json.dumps(handle_message(stored_notes, request)), flush=True)
    if sys.argv[1:] == ["--ignore-eof"]:
        time.sleep(60)
