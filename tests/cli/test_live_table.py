from workspace.cli.live_table import build_table


def test_table_does_not_round_small_cost_to_zero():
    content = {"input": [], "text": "Hi", "refusal": "", "tool_calls": []}
    turn = content | {"duration": 0.25, "usage": {"input": 90, "output": 10}, "cost": 0.000013}
    verdict = {"status": "done", "passed": None, "failures": [], "error": None, "notices": []}
    lane = verdict | {"label": "a", "repeat": 0, "simulated": False, "turns": [turn]}
    assert list(build_table([lane]).columns[-1].cells) == ["250 ms\n90 in, 10 out\n$0.000013"]
