"""Replies to a conversation from a script, without state, so that lanes can run in parallel."""

from tests.support.fake_provider import stream_calls, stream_text


def play_script(request, steps):
    """Return the next reply to a Chat Completions request.

    `steps` has a list of replies for each user message. A reply is a text, or a list of
    (name, arguments) calls.
    """
    roles = [message["role"] for message in request.body["messages"]]
    reply_count = roles[::-1][: roles[::-1].index("user")].count("assistant")
    reply = steps[roles.count("user") - 1][reply_count]
    return stream_text(reply) if isinstance(reply, str) else stream_calls(*reply)
