import json
from contextlib import suppress

import psutil

from tests.runs.environments.conftest import ShopClient, pay, script_turns
from tests.support.servers import wait_until
from tests.support.shop_environment import build_shop_toml


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def test_server_killed_during_a_call_repeats_nothing_unasked(start_server, provider, tmp_path):
    wait_call = ("wait_for_file", json.dumps({"path": str(tmp_path / "release")}))
    provider.set_replies(script_turns([pay(10)], [wait_call], "Done."))
    server = start_server(provider.to_toml() + build_shop_toml(auto_approve=True))
    shop = ShopClient(server, tmp_path / "payments.log")
    run = server.start_run(shop.build_spec())
    wait_until((tmp_path / "release.started").exists)
    children = psutil.Process(server.process.pid).children(recursive=True)
    assert children
    server.stop_process()
    wait_until(lambda: not any(map(is_running, children)))

    server.start_process()
    [lane] = server.get_run(run)["lanes"]
    [call_id] = lane["waiting"]
    assert (lane["status"], lane["state"]) == ("interrupted", None)
    assert "has stopped" in lane["session"]["lost_reason"]
    assert "may or may not have run" in lane["call_states"][call_id]["error"]
    assert shop.list_payments() == [10]

    assert shop.finish_action(run, "replay")["lanes"][0]["waiting"] == [call_id]
    (tmp_path / "release").touch()
    [lane] = shop.finish_action(run, "approve", call=call_id)["lanes"]
    assert (lane["turns"][-1]["text"], lane["state"]) == ("Done.", {"balance": 90})
