"""Serializes a run's export, and verifies that it can be imported."""

from workspace.common import json_text
from workspace.common.errors import BadInput, Conflict
from workspace.common.limits import MAX_IMPORT_BYTES
from workspace.sharing import export_format, importing
from workspace.sharing.types import ExportedRun


def serialize_export(run: ExportedRun) -> bytes:
    """Return the packed file. Raise `Conflict` with the cause if an import would reject it."""
    packed = export_format.pack_run(run)
    source = json_text.dump_bytes(packed) + b"\n"
    try:
        if len(source) > MAX_IMPORT_BYTES:
            raise BadInput(
                f"The file is {len(source) / 2**20:,.1f} MB, which exceeds the limit of "
                f"{MAX_IMPORT_BYTES >> 20} MB."
            )
        importing.validate_export(packed)
    except BadInput as error:
        raise Conflict(
            f"This run cannot be exported as JSON, because an import would reject it. {error} "
            "Export HTML or create a link instead."
        ) from None
    return source
