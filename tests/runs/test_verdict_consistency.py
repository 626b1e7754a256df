"""The finding, badges, matrix, History, shared page and re-imported export state one result."""

import html
import random
import re
from urllib.parse import urlsplit

import pytest

from tests.support.fake_provider import (
    HANG,
    MockResponse,
    build_json_response,
    encode_call_chunk,
    stream_calls,
    stream_text,
)
from tests.support.samples import OSLO, build_spec
from tests.support.servers import wait_until
from workspace.cli import live_table
from workspace.history.diff import compute_run_diff
from workspace.runs.models import Run

BERGEN = ("get_weather", {"city": "Bergen"})
INVALID = ("get_weather", {"city": 7})
PROVIDER_ERROR = build_json_response({"error": {"message": "Invalid key."}}, 401)
REJECTION = build_json_response(
    {"error": {"message": "The maximum context length is 8 tokens."}}, 400
)
MALFORMED_CALL = build_json_response({"error": {"message": "Failed to call a function."}}, 400)
LABEL_BY_ERROR_KIND = {"auth": "error", "bad_request": "rejected", "bad_call": "malformed call"}
# History's outcome is the first that has the badge of any lane.
LABELS_BY_OUTCOME = {
    "error": {"error", "rejected", "malformed call"},
    "invalid": {"invalid", "fixed"},
    "ok": {"valid", "no call"},
}
REPLIES = [
    *[stream_calls(OSLO)] * 4,
    *[stream_calls(INVALID)] * 2,
    stream_calls(BERGEN),
    stream_calls(("get_weather", {"city": "Oslo", "day": "2027-01-08"})),
    stream_calls(BERGEN, OSLO),
    stream_text("No idea."),
    PROVIDER_ERROR,
    REJECTION,
]
LABELS = ["alpha", "bravo", "charlie", "delta"]
SHARED_BADGE = re.compile(r'class="badge verdict [^>]*><i[^>]*></i>([^<]*)<')


def post_and_wait(api, run, action, body):
    response = api.post(f"/api/runs/{run['id']}/{action}", body)
    assert response.status_code < 300, response.content
    return api.wait_for_run(response.json() if action == "fork" else run)


def fork_after_first_turn(api, run, models):
    body = {"turn": run["lanes"][0]["turns"][0]["id"], "models": models, "prompt": "Again."}
    return post_and_wait(api, run, "fork", body)


def get_comparison(api, run):
    return api.get(f"/api/runs/{run['id']}/comparison").json()


def get_shared_page(api, run):
    url = api.post(f"/api/runs/{run['id']}/share").json()["url"]
    return html.unescape(api.get(urlsplit(url).path).content.decode())


def reimport_run(api, run):
    exported = api.get(f"/api/runs/{run['id']}/export").content
    return api.get_run(api.post("/api/imports", exported).json())


def get_verdict_labels(run):
    return [lane["verdict"]["label"] for lane in run["lanes"]]


def list_run_ids(api, outcome):
    return [run["id"] for run in api.get(f"/api/history?outcome={outcome}").json()["runs"]]


def test_fork_is_not_judged_on_inherited_turns(api, lab):
    lab.set_replies(stream_calls(INVALID), stream_calls(OSLO))
    fork = fork_after_first_turn(api, api.finish_run(build_spec()), ["lab/a", "lab/b"])
    assert get_comparison(api, fork)["finding"] == "Both agree: they call get_weather."
    assert (fork["outcome"], list_run_ids(api, "ok")) == ("ok", [fork["id"]])
    page = get_shared_page(api, fork)
    assert SHARED_BADGE.findall(page) == get_verdict_labels(fork) == ["valid", "valid"]
    assert "Go to the failure" not in page
    assert reimport_run(api, fork)["outcome"] == "ok"


@pytest.mark.filterwarnings("ignore:StreamingHttpResponse")
@pytest.mark.parametrize(
    ("inherited_call", "fork_reply", "expected_passed"),
    [
        (INVALID, stream_calls(OSLO), True),
        (BERGEN, stream_calls(OSLO), True),
        (OSLO, stream_text("Cold."), True),
        (OSLO, stream_calls(BERGEN), False),
        (INVALID, stream_text("Cold."), False),
    ],
)
def test_inherited_calls_can_meet_but_not_fail_an_expectation(
    api, lab, inherited_call, fork_reply, expected_passed
):
    lab.set_replies(stream_calls(inherited_call), fork_reply)
    source = api.finish_run(build_spec(expect=[{"name": OSLO[0], "arguments": OSLO[1]}]))
    [lane] = fork_after_first_turn(api, source, ["lab/a"])["lanes"]
    assert lane["passed"] is expected_passed
    assert "invalid" not in " ".join(lane["failures"])
    # The training export contains the inherited turns too, so they must also be right.
    is_exported = b"Again." in b"".join(api.get("/api/training/turns.jsonl"))
    assert is_exported is (expected_passed and inherited_call == OSLO)


def test_fork_does_not_inherit_notices(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_text("Cold."))
    source = api.finish_run(build_spec(tool_choice="none"))
    assert "disobeyed" in [notice["code"] for notice in source["lanes"][0]["notices"]]
    [lane] = fork_after_first_turn(api, source, ["lab/a"])["lanes"]
    assert "disobeyed" not in [notice["code"] for notice in lane["notices"]]


def test_diff_against_the_source_run_marks_the_fork(api, lab):
    lab.set_replies(stream_calls(OSLO), stream_calls(BERGEN))
    source = api.finish_run(build_spec())
    fork = fork_after_first_turn(api, source, ["lab/m"])
    [column] = compute_run_diff(*(Run.objects.get(id=run["id"]) for run in (source, fork)))[
        "columns"
    ]
    assert column["comparison"]["finding"] == (
        "The two disagree. After calls get_weather in reply to message 2."
    )
    assert column["after"]["duration"] > 0


def test_terminal_shows_the_lane_verdict(api, lab):
    lab.set_replies(stream_calls(INVALID), stream_calls(OSLO))
    run = api.finish_run(build_spec())
    run = post_and_wait(api, run, "mend", {"lane": run["lanes"][0]["id"]})
    [result_cell] = live_table.build_table(run["lanes"]).columns[1].cells
    assert result_cell.plain == "✓ fixed"


def test_rejected_request_counts_in_the_score(api, lab):
    lab.set_replies(stream_calls(OSLO), model="a")
    lab.set_replies(REJECTION, model="b")
    lab.set_replies(PROVIDER_ERROR, model="c")
    run = api.finish_run(build_spec("lab/a", "lab/b", "lab/c", expect=[{"name": OSLO[0]}]))
    assert get_comparison(api, run)["finding"] == (
        "1 of 2 passed. a calls get_weather. b had its request rejected. c failed."
    )
    assert get_verdict_labels(run) == ["passed", "rejected", "error"]


def test_lane_stopped_during_a_call_is_not_invalid(api, lab):
    lab.set_replies(MockResponse([encode_call_chunk("get_weather", '{"city": "Os'), HANG]))
    run = api.start_run(build_spec())
    wait_until(lambda: any(turn["tool_calls"] for turn in api.get_run(run)["lanes"][0]["turns"]))
    run = post_and_wait(api, run, "cancel", None)
    assert (run["outcome"], get_verdict_labels(run)) == ("cancelled", ["stopped"])
    assert "Go to the failure" not in get_shared_page(api, run)


def test_shared_page_separates_attempts_with_different_verdicts(api, lab):
    lab.set_replies(stream_text("Cold."), stream_text("Warm."))
    run = api.finish_run(build_spec(repeats=2, expect={"text": "Cold."}))
    assert sorted(SHARED_BADGE.findall(get_shared_page(api, run))) == ["failed", "passed"]


def test_follow_up_is_aligned_after_one_column_got_a_result(api, lab):
    lab.set_replies(stream_calls(BERGEN), stream_text("Rain."), stream_calls(OSLO), model="a")
    lab.set_replies(stream_calls(("get_weather", {"city": "Rome"})), stream_calls(OSLO), model="b")
    run = api.finish_run(build_spec("lab/a", "lab/b"))
    answer = {"lane": run["lanes"][0]["id"], "call": "call_0", "result": "wet"}
    post_and_wait(api, run, "results", answer)
    post_and_wait(api, run, "messages", {"prompt": "And Oslo?"})
    rows = get_comparison(api, run)["matrix"]["rows"]
    assert [(row["pointer"], row["agree"]) for row in rows] == [("/city", False), ("/city", True)]


def generate_run(api, provider, seed, column_order):
    """The replies and user actions depend on `seed` only, not on `column_order`."""
    generator = random.Random(seed)
    labels = LABELS[: generator.randint(2, 4)]
    models = [f"lab/{label}" for label in column_order if label in labels]

    def script_replies():
        common_reply = generator.choice(REPLIES)
        for label in labels:
            is_common = generator.random() < 0.5
            provider.set_replies(
                common_reply if is_common else generator.choice(REPLIES), model=label
            )

    script_replies()
    run = api.finish_run(build_spec(*models))
    for action in generator.choices(["results", "messages", "fork"], k=3):
        script_replies()
        lane_by_label = {lane["label"]: lane for lane in run["lanes"]}
        lane = lane_by_label[generator.choice(labels)]
        if action == "results" and lane["waiting"]:
            body = {"lane": lane["id"], "call": lane["waiting"][0], "result": "cold"}
        elif action == "fork" and lane["status"] == "done":
            body = {"turn": lane["turns"][-1]["id"], "models": models, "prompt": "Again."}
        else:
            action, body = "messages", {"prompt": "And now?"}
        run = post_and_wait(api, run, action, body)
    return run


def list_own_calls(lane):
    """`(message_index, call)` for each call in the turns that `lane` did not inherit."""
    message_index, own_calls = 0, []
    for turn in lane["turns"]:
        message_index += sum(message["role"] == "user" for message in turn["input"])
        own_calls += [(message_index, call) for call in turn["tool_calls"] if not turn["inherited"]]
    return own_calls


def get_expected_label(lane):
    if lane["status"] == "failed":
        return LABEL_BY_ERROR_KIND[lane["error"]["kind"]]
    validity = [
        all(call["valid"] for call in turn["tool_calls"])
        for turn in lane["turns"]
        if turn["tool_calls"] and not turn["inherited"]
    ]
    if not validity:
        return "no call"
    return "valid" if all(validity) else "fixed" if validity[-1] else "invalid"


def get_expected_outcome(labels):
    return next(outcome for outcome, badges in LABELS_BY_OUTCOME.items() if badges & set(labels))


def test_malformed_call_is_a_failed_request_in_history(api, lab):
    lab.set_replies(MALFORMED_CALL, model="a")
    lab.set_replies(stream_calls(INVALID), model="b")
    run = api.finish_run(build_spec("lab/a", "lab/b"))
    labels = get_verdict_labels(run)
    assert (
        labels == SHARED_BADGE.findall(get_shared_page(api, run)) == ["malformed call", "invalid"]
    )
    assert run["outcome"] == reimport_run(api, run)["outcome"] == get_expected_outcome(labels)


def get_marked_labels(comparison, mark):
    return {
        column["label"]
        for row in comparison["matrix"]["rows"]
        for column, cell in zip(comparison["columns"], row["cells"], strict=True)
        if any(value[mark] for value in cell["values"])
    }


def get_finding_labels(comparison):
    sentences = comparison["finding"].split(". ")
    outlier_sentences = [
        text for text in sentences if not re.search("agree|failed|rejected|no reply", text)
    ]
    return set(re.findall("|".join(LABELS), " ".join(outlier_sentences)))


def assert_matrix_has_calls_once(run, comparison):
    for index, lane in enumerate(run["lanes"]):
        cities = sorted(
            (row["message"], value["text"].strip('"'))
            for row in comparison["matrix"]["rows"]
            for value in row["cells"][index]["values"]
            if row["pointer"] == "/city" and value["state"] == "value"
        )
        own_calls = list_own_calls(lane) if lane["status"] == "done" else []
        assert cities == sorted(
            (message_index, str(call["arguments"]["city"])) for message_index, call in own_calls
        )


def assert_missing_calls_are_real(run, comparison):
    """A message has as many call rows as the most calls that one lane made in reply to it."""
    completed_lanes = [lane for lane in run["lanes"] if lane["status"] == "done"]
    for row in comparison["matrix"]["rows"]:
        assert row["call"] < max(
            sum(message_index == row["message"] for message_index, _ in list_own_calls(lane))
            for lane in completed_lanes
        )


def assert_rows_have_items_once(lane, cells):
    """The cells hold the lane's turns in order, and each call, result and message once."""
    turns = list(enumerate(lane["turns"]))
    assert [index for cell in cells for index in cell["turns"]] == [index for index, _ in turns]
    calls = [cell["call"] for cell in cells if cell["call"]]
    assert [index for index, _ in calls] == sorted(index for index, _ in calls)
    assert sorted(calls) == [[i, k] for i, turn in turns for k in range(len(turn["tool_calls"]))]
    inputs = [([i, k], item) for i, turn in turns for k, item in enumerate(turn["input"])]
    assert [cell["input"] for cell in cells if cell["input"]] == [
        location for location, item in inputs if item["role"] == "user"
    ]
    assert sorted(result for cell in cells for result in cell["results"]) == [
        [*location, k] for location, item in inputs for k in range(len(item.get("results", ())))
    ]


def assert_rows_agree_with_matrix(run, comparison):
    conversation = comparison["conversation"]
    rows, marked_labels, slots_by_row = conversation["rows"], set(), {}
    for lane in run["lanes"]:
        cells = conversation["lanes"][lane["id"]]["cells"]
        assert_rows_have_items_once(lane, cells)
        marked_labels |= {lane["label"] for cell in cells if cell["difference"]}
        for call in comparison["calls"].get(lane["id"], ()):
            [cell] = [cell for cell in cells if cell["call"] == [call["turn"], call["call"]]]
            assert slots_by_row.setdefault(cell["row"], call["slot"]) == call["slot"]
            assert cell["difference"] or not call["differs"]
    assert marked_labels == get_marked_labels(comparison, "odd")
    differing_messages = [row["message"] for row in rows if not row["agree"]]
    assert set(differing_messages) == {
        row["message"] for row in comparison["matrix"]["rows"] if not row["agree"]
    }
    for collapsed in conversation["collapsed"]:
        assert all(row["agree"] for row in rows[collapsed["start"] : collapsed["end"]])
    if differing_messages:
        assert rows[conversation["first_divergence"]]["message"] == min(differing_messages)
        first_departure = comparison["finding"].split(". ")[1]
        number = re.search(r"in reply to message (\d+)", first_departure)
        assert (int(number[1]) - 1 if number else 0) == min(differing_messages)
    else:
        assert conversation["first_divergence"] is None


@pytest.mark.parametrize("seed", range(16))
def test_all_views_of_a_generated_conversation_agree(api, lab, seed):
    run = generate_run(api, lab, seed, LABELS)
    comparison = get_comparison(api, run)
    finding, labels = comparison["finding"], get_verdict_labels(run)

    assert labels == [get_expected_label(lane) for lane in run["lanes"]]
    invalid_labels = {
        lane["label"] for lane in run["lanes"] if lane["verdict"]["label"] in ("invalid", "fixed")
    }
    assert run["outcome"] == get_expected_outcome(labels)
    assert run["id"] in list_run_ids(api, run["outcome"])

    assert get_marked_labels(comparison, "invalid") == invalid_labels
    all_invalid = set(labels) - LABELS_BY_OUTCOME["error"] == {"invalid"}
    assert ("not valid" in finding) is (comparison["agree"] is not False and all_invalid)
    if len(comparison["behaviours"]) > 1:
        assert get_finding_labels(comparison) == get_marked_labels(comparison, "odd")
    else:
        assert all(row["agree"] for row in comparison["matrix"]["rows"])
    assert_matrix_has_calls_once(run, comparison)
    assert_missing_calls_are_real(run, comparison)
    assert_rows_agree_with_matrix(run, comparison)

    page = get_shared_page(api, run)
    assert SHARED_BADGE.findall(page) == labels
    assert f">{finding}</h2>" in page
    conversation = comparison["conversation"]
    assert ("First divergence" in page) is (conversation["first_divergence"] is not None)

    imported = reimport_run(api, run)
    imported_comparison = get_comparison(api, imported)
    assert (imported["outcome"], get_verdict_labels(imported)) == (run["outcome"], labels)
    assert imported_comparison["finding"] == finding
    assert imported_comparison["matrix"] == comparison["matrix"]
    assert imported_comparison["conversation"]["rows"] == conversation["rows"]

    shuffled = generate_run(api, lab, seed, random.Random(seed).sample(LABELS, len(LABELS)))
    shuffled_comparison = get_comparison(api, shuffled)
    assert shuffled["outcome"] == run["outcome"]
    # A sentence lists its columns in column order, so only the order of words may differ.
    assert sorted(re.findall(r"\w+", shuffled_comparison["finding"])) == sorted(
        re.findall(r"\w+", finding)
    )
    assert get_marked_labels(shuffled_comparison, "odd") == get_marked_labels(comparison, "odd")
