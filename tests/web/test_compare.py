import pytest
from django.contrib.auth.models import User

from tests.support.samples import build_spec
from workspace.history import toolsets
from workspace.runs import services
from workspace.spec.models import parse_spec
from workspace.web.compare import EXAMPLES

DEMO = [f"demo/{name}" for name in ("careful", "plain", "eager", "hasty")]


@pytest.fixture
def signed_in(client, owner):
    client.force_login(owner)
    return client


def test_compare_page_opens_run_or_its_spec_as_draft(signed_in, owner):
    assert signed_in.get("/").context["page"]["first_visit"]
    run = services.create_run(owner, parse_spec(build_spec("demo/plain"))).run
    assert not signed_in.get("/").context["page"]["first_visit"]
    assert signed_in.get(f"/runs/{run.id}").context["page"]["run"]["id"] == str(run.id)
    assert signed_in.get(f"/?from={run.id}").context["page"]["spec"]["prompt"] == "Oslo?"


def test_compare_page_opens_toolset_as_draft(signed_in, owner):
    saved = toolsets.save_toolset(owner, "Weather", build_spec()["tools"])
    assert (
        signed_in.get(f"/?toolset={saved['id']}").context["page"]["tools"] == build_spec()["tools"]
    )


def test_compare_page_hides_blind_and_foreign_runs(signed_in, owner):
    parsed_spec = parse_spec(build_spec("demo/plain"))
    blind = services.create_run(owner, parsed_spec, blind=True).run
    foreign = services.create_run(User.objects.create_user("member"), parsed_spec).run
    for run in (blind, foreign):
        assert signed_in.get(f"/runs/{run.id}").status_code == 404
        assert signed_in.get(f"/?from={run.id}").status_code == 404


@pytest.mark.parametrize("query", ["from=nonsense", "toolset=x", f"toolset={10**30}", "toolset=0"])
def test_compare_page_returns_404_for_invalid_query(signed_in, query):
    assert signed_in.get(f"/?{query}").status_code == 404


def test_demo_models_differ_on_every_example(api):
    runs = [api.start_run(example["spec"] | {"models": DEMO}) for example in EXAMPLES]
    for run in map(api.wait_for_run, runs):
        assert [lane["status"] for lane in run["lanes"]] == ["done"] * 4
        argument_texts = {
            "".join("".join(call["arguments_text"].split()) for call in turn["tool_calls"])
            for lane in run["lanes"]
            for turn in lane["turns"]
        }
        assert len(argument_texts) > 1, run["title"]
