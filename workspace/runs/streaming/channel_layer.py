"""An in-memory channel layer whose cost per message is independent of the total socket count."""

import asyncio
from typing import Any

from channels.layers import InMemoryChannelLayer
from typing_extensions import override

Message = dict[str, Any]


class LocalChannelLayer(InMemoryChannelLayer):
    """Avoids the base class's scan of all channels and groups, and its copy, for each message.

    A channel exists only while it is in a group, and receivers must not mutate a message.
    """

    @override
    async def group_add(self, group: str, channel: str) -> None:
        await super().group_add(group, channel)
        self.channels.setdefault(channel, asyncio.Queue())

    @override
    async def group_discard(self, group: str, channel: str) -> None:
        await super().group_discard(group, channel)
        self.channels.pop(channel, None)

    @override
    async def group_send(self, group: str, message: Message) -> None:
        for channel in self.groups.get(group, ()):
            if queue := self.channels.get(channel):
                queue.put_nowait(message)

    @override
    async def receive(self, channel: str) -> Message:
        message: Message = await self.channels[channel].get()
        return message
