"""Helpers for the schema adaptation and negotiation tests."""

import json

from tests.support.dialects.translation import make_request
from workspace.llm import catalog
from workspace.llm.negotiate import adapt_request
from workspace.llm.types import Tool, ToolCall

STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def build_object(required=(), **properties):
    schema = {"type": "object", "properties": properties}
    return schema | ({"required": list(required)} if required else {})


def build_profile(model, quirks=None):
    preset, _, name = model.partition("/")
    return catalog.get_profile(preset, name or "m", preset=preset, quirks=quirks)


def negotiate_request(model, quirks=None, **settings):
    """Negotiate with `preset/model`. `max_tokens` is set, so that no default is added."""
    return adapt_request(
        make_request(**{"max_tokens": 100} | settings), build_profile(model, quirks)
    )


def negotiate_schema(model, schema, **settings):
    return negotiate_request(model, tools=(Tool("f", parameters=schema),), **settings)


def get_wire_schema(negotiated):
    return negotiated.request.tools[0].parameters


def get_notice_keys(negotiated):
    return {
        (notice.code, notice.pointer.removeprefix("/tools/0/parameters"))
        for notice in negotiated.notices
    }


def build_call(name="f", arguments=None, call_id="c1"):
    arguments = {} if arguments is None else arguments
    return ToolCall(call_id, name, arguments, json.dumps(arguments))


def restore_arguments(negotiated, arguments):
    return negotiated.restore_call(build_call(arguments=arguments))[0]
