"""Attachments in exports."""

import base64
import random

from tests.support.samples import build_spec
from workspace.sharing.export_format import unpack_run


def test_export_preserves_file_data(api):
    data = base64.b64encode(random.Random(1).randbytes(1_000_000)).decode()
    file = {"filename": "ticket.pdf", "file_data": f"data:application/pdf;base64,{data}"}
    messages = [{"role": "user", "content": [{"type": "file", "file": file}]}]
    run = api.finish_run(build_spec("demo/careful", messages=messages))
    export = unpack_run(api.get(f"/api/runs/{run['id']}/export").json())
    is_preserved = export["spec"]["messages"] == messages  # avoids a 1 MB assertion diff
    assert is_preserved
