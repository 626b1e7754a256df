from tests.support.fake_provider import build_json_response, stream_calls, stream_text
from tests.support.samples import OSLO
from tests.support.servers import run_sidecall


def test_doctor_sends_nothing_without_live_flag(data_dir, provider):
    (data_dir / "providers.toml").write_text(provider.to_toml(models=["m"]))
    process = run_sidecall(data_dir, "doctor")
    assert (process.returncode, provider.requests) == (0, [])
    assert "Connection lab (file): ready" in process.stdout


def test_doctor_live_distinguishes_rejection_from_missing_call(data_dir, provider):
    (data_dir / "providers.toml").write_text(provider.to_toml())
    provider.set_replies(build_json_response({"data": [{"id": "picky"}, {"id": "weak"}]}))
    rejection = build_json_response({"error": {"message": "No strict here."}}, 400)
    provider.set_replies(stream_calls(OSLO), stream_text("Cold."), rejection, model="picky")
    provider.set_replies(stream_text("Sunny?"), model="weak")
    process = run_sidecall(data_dir, "doctor", "--live", "-m", "lab/picky", "-m", "lab/weak")
    assert process.returncode == 1
    assert "ok     lab/picky: a streamed call and its result." in process.stdout
    assert "FAILED lab/picky: a forced strict call, not streamed. No strict here." in process.stdout
    assert (
        "note   lab/weak: a streamed call and its result. The model made no call." in process.stdout
    )
