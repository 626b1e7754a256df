"""Escapes control characters, so that untrusted text cannot inject terminal escape sequences."""

from workspace.common.text import UNPRINTABLE


def escape_unprintable(text: str) -> str:
    return UNPRINTABLE.sub(lambda match: ascii(match[0]).strip("'"), text)
