"""Tool set keys for leaderboard filters. A key identifies a user and a set of tool names."""

import hashlib
from collections.abc import Iterable

from django.contrib.auth.models import User

from workspace.arena.models import ToolsetName
from workspace.common import json_text
from workspace.llm.types import Tool

BUILT_IN = "built-in"
BUILT_IN_NAME = "Built-in tasks"


def build_toolset_name(tools: Iterable[Tool]) -> str:
    return ", ".join(sorted(tool.name for tool in tools))


def register_toolset(owner: User, name: str) -> str:
    """Store `name`, and return the key that votes use instead of it. Keys are unique per user."""
    if not name:
        return ""
    if name == BUILT_IN_NAME:
        return BUILT_IN
    key = hashlib.sha256(json_text.dump_bytes([owner.pk, name])).hexdigest()[:32]
    fields = {"owner": owner, "name": json_text.sanitize_for_database(name)[:300]}
    ToolsetName.objects.get_or_create(key=key, defaults=fields)
    return key


def get_visible_toolsets(user: User) -> dict[str, str]:
    """Return the tool set names of `user` by key. Other members' names are private."""
    user_toolsets = (
        ToolsetName.objects.filter(owner=user).order_by("name").values_list("key", "name")
    )
    return {BUILT_IN: BUILT_IN_NAME, **dict(user_toolsets)}
