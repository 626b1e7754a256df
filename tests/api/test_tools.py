from workspace.llm import catalog

TOOLS = [
    {"name": "cal.list", "description": "", "parameters": {"type": "object", "properties": {}}}
]


def test_parse_tools_returns_spec_of_pasted_request(api):
    text = "system: Be brief.\nmessages: [{role: user, content: Hi}]\ntools: [{name: cal.list}]"
    assert api.post("/api/tools/read", {"text": text}).json() == {
        "recognised": "A request with 1 tool, 1 message and a system prompt.",
        "tools": TOOLS,
        "spec": {"system": "Be brief.", "prompt": "Hi"},
    }


def test_parse_tools_error_has_location(api):
    response = api.post("/api/tools/read", {"text": "name: f\nparameters:\n  type: thing"})
    assert response.status_code == 400
    location = [response.json()[key] for key in ("pointer", "line", "column")]
    assert location == ["/parameters/type", 3, 3]


def test_lint_without_models_covers_every_preset(api):
    columns = api.post("/api/lint", {"tools": TOOLS}).json()["columns"]
    assert [column["model"].partition("/")[0] for column in columns] == list(catalog.load_presets())


def test_lint_matches_run_notices_without_sending_requests(api, lab):
    spec = {"models": ["lab/m", "nobody/m"], "tools": TOOLS, "strict": True}
    configured, unknown = api.post("/api/lint", spec).json()["columns"]
    assert lab.requests == []
    assert (configured["refused"], unknown["refused"]) == (False, True)
    (lane,) = api.finish_run(spec | {"models": ["lab/m"], "prompt": "Hi", "retries": 0})["lanes"]
    messages = [notice["message"] for notice in configured["notices"]]
    assert len(messages) == 3
    assert [notice["message"] for notice in lane["notices"]][:3] == messages
