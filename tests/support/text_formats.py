"""Parses chunked text through `TextReader` and `ReplyAssembler`, as a lane does."""

from workspace.llm import textformats
from workspace.llm.assembler import ReplyAssembler
from workspace.llm.types import Origin, Tool


def build_tool(name="f", /, **properties):
    return Tool(name, parameters={"type": "object", "properties": properties})


TOOLS = (build_tool(), build_tool("g"))


def parse_chunks(format_name, chunks, tools=TOOLS, prompt=""):
    reader = textformats.TextReader(textformats.get(format_name), tools, prompt)
    assembler = ReplyAssembler(Origin("lab", "completions", "model"), (), expect_ids=False)
    for event in [event for chunk in chunks for event in reader.feed(chunk)] + reader.close():
        assembler.add_event(event)
    return assembler.build_reply()


def parse_reply_text(format_name, text, *args, **options):
    """Return the reply, asserting that it is equal for one chunk and for one-character chunks."""
    reply = parse_chunks(format_name, [text], *args, **options)
    assert parse_chunks(format_name, text, *args, **options) == reply
    return reply


def list_calls(reply):
    return [(call.name, call.arguments) for call in reply.tool_calls]
