"""The lanes of a large run share their work, and do not block the event loop."""

import asyncio
from collections import Counter
from uuid import uuid4

from tests.support.fake_provider import HANG, stream_calls, stream_text
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until
from workspace.llm import translate
from workspace.runs.execution.sibling_lanes import SiblingLanes
from workspace.runs.models import Lane


def test_lanes_of_column_share_first_request_only(api, lab, monkeypatch):
    message_counts, prepare_request = [], translate.prepare_request

    def record_request(request, profile):
        message_counts.append(len(request.messages))
        return prepare_request(request, profile)

    monkeypatch.setattr(translate, "prepare_request", record_request)
    lab.set_replies(stream_calls(OSLO))
    columns = ("lab/a", {"model": "lab/a", "temperature": 0.5})
    results = {"get_weather": {"result": "Rain"}}
    api.finish_run(build_spec(*columns, repeats=6, results=results, max_turns=2))
    assert Counter(message_counts) == {1: 2, 3: 12}
    sent = Counter(
        (len(body["messages"]), body.get("temperature")) for body in lab.list_bodies("a")
    )
    assert sent == {(1, None): 6, (1, 0.5): 6, (3, None): 6, (3, 0.5): 6}


def test_cancel_stops_every_lane_of_large_run(api, lab):
    lab.set_replies(stream_text("So far", HANG))
    run = api.start_run(build_spec("lab/a", repeats=30))
    wait_until(lambda: lab.list_bodies("a"))
    api.post(f"/api/runs/{run['id']}/cancel")
    assert [lane["status"] for lane in api.wait_for_run(run)["lanes"]] == ["cancelled"] * 30


def test_yield_to_event_loop_limits_lanes_per_iteration():
    async def count_lanes_by_iteration():
        siblings = SiblingLanes(uuid4(), [Lane() for _ in range(100)])
        iteration, lane_counts = 0, Counter()

        async def resume_lane():
            await siblings.yield_to_event_loop()
            lane_counts[iteration] += 1

        all_done = asyncio.gather(*(resume_lane() for _ in range(100)))
        while not all_done.done():
            iteration += 1
            await asyncio.sleep(0)
        return lane_counts

    lane_counts = asyncio.run(count_lanes_by_iteration())
    assert lane_counts.total() == 100
    assert max(lane_counts.values()) <= 4
