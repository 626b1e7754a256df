"""A `RunCursor` delivers every change once, whichever messages the channel layer loses."""

import json
import random

import pytest
from channels.layers import get_channel_layer

from tests.support.fake_provider import stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.web.test_sockets import WORDS, replay_frames
from workspace.runs import serializers, services
from workspace.runs.execution import run_executor
from workspace.runs.streaming import publisher
from workspace.runs.streaming.cursor import RunCursor
from workspace.runtime import tasks
from workspace.runtime.runtime import get_runtime
from workspace.spec.models import parse_spec


@pytest.mark.parametrize("seed", range(3))
def test_cursor_handles_lost_and_duplicate_messages(background, owner, lab, seed):
    lab.set_replies(
        stream_calls(OSLO), stream_text(*[fragment for word in WORDS for fragment in (word, 0.004)])
    )
    run = services.create_run(
        owner, parse_spec(build_spec(results={"get_weather": {"result": 4}}))
    ).run
    generator, received = random.Random(seed), []

    async def record_frame(frame):
        received.append(json.loads(frame))

    async def stream_run():
        layer, cursor = get_channel_layer(), RunCursor(run.id, record_frame)
        channel = await layer.new_channel()
        await layer.group_add(publisher.get_group_name(run.id), channel)
        await cursor.sync_changes()
        tasks.spawn_task(run_executor.execute_run(run.id))
        while not cursor.has_ended:
            message = await layer.receive(channel)
            for _ in range(1 if message["ended_at"] else generator.choice([0, 1, 2])):
                await cursor.handle_message(message)
        await layer.group_discard(publisher.get_group_name(run.id), channel)

    tasks.submit_coroutine(stream_run()).result(30)
    assert replay_frames(received) == serializers.serialize_lanes(run)
    assert replay_frames(received)[0]["turns"][1]["text"] == "".join(WORDS)


def test_publisher_delivers_after_unstarted_delivery_task_is_cancelled(background):
    async def publish_twice():
        layer, run_publisher = get_channel_layer(), publisher.Publisher()
        channel = await layer.new_channel()
        await layer.group_add("run.cancelled", channel)
        run_publisher.post_message("run.cancelled", {"type": "run.stored"})
        await get_runtime().tasks.cancel_all()
        run_publisher.post_message("run.cancelled", {"type": "run.stored"})
        return await layer.receive(channel)

    assert tasks.submit_coroutine(publish_twice()).result(10) == {"type": "run.stored"}
