"""Converts a run to and from version 2 of the export format, and enforces that format's limits."""

from collections.abc import Iterator

from workspace.common.errors import BadInput
from workspace.common.json_text import Json, JsonObject
from workspace.common.limits import MAX_NESTING, MAX_RUN_BYTES
from workspace.sharing import packing
from workspace.sharing.types import ExportedRun

FORMAT = "sidecall-run"
UNPACKED_VERSION = 1
PACKED_VERSION = 2

# Arguments and schemas may reach the limit themselves, and an export wraps them.
MAX_EXPORT_NESTING = MAX_NESTING + 20
MAX_RUN_VALUES = 10_000_000
# Each request repeats the tools and the history, and an import stores one request at a time.
MAX_TOTAL_REQUEST_BYTES = 8 * MAX_RUN_BYTES
MAX_TOTAL_REQUEST_VALUES = 10 * MAX_RUN_VALUES
_MAX_ENTRIES = 1_000_000


def pack_run(run: ExportedRun) -> JsonObject:
    """Lanes and turns stay inline, so that a program can iterate over them without unpacking."""
    inline_values: list[Json] = [run["spec"], run["lanes"]]
    for lane in run["lanes"]:
        inline_values += (lane, lane["turns"], *lane["turns"])
    return packing.pack_document({**run, "version": PACKED_VERSION}, inline_values)


def _list_objects(parent: JsonObject, key: str) -> list[JsonObject]:
    """Skip values of another type, which schema validation rejects after unpacking."""
    items = parent.get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _iter_requests(document: JsonObject) -> Iterator[Json]:
    for lane in _list_objects(document, "lanes"):
        yield from (turn["request"] for turn in _list_objects(lane, "turns") if "request" in turn)


def _check_size(
    subject: str,
    byte_count: int,
    value_count: int,
    max_bytes: int = MAX_RUN_BYTES,
    max_values: int = MAX_RUN_VALUES,
) -> None:
    if byte_count > max_bytes:
        raise BadInput(f"With references expanded, {subject} exceeds {max_bytes >> 20:,} MB.")
    if value_count > max_values:
        raise BadInput(f"With references expanded, {subject} exceeds {max_values:,} JSON values.")


def _check_unpacked_size(document: JsonObject, calculator: packing.SizeCalculator) -> None:
    total_size = calculator.compute_size(packing.omit_content(document))
    request_bytes = request_values = 0
    for request in _iter_requests(document):
        size = calculator.compute_size(request)
        _check_size("a `request`", size.byte_count, size.value_count)
        request_bytes += size.byte_count
        request_values += size.value_count
    _check_size(
        "the total of all `request` bodies",
        request_bytes,
        request_values,
        MAX_TOTAL_REQUEST_BYTES,
        MAX_TOTAL_REQUEST_VALUES,
    )
    _check_size(
        "the run without its `request` bodies",
        total_size.byte_count - request_bytes,
        total_size.value_count - request_values,
    )


def unpack_run(document: Json) -> JsonObject:
    """Return an untrusted export of either version with its references resolved."""
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise BadInput("This is not a run that Sidecall exported. Use Export JSON on the run.")
    if document.get("version") == UNPACKED_VERSION:
        return document
    if document.get("version") != PACKED_VERSION:
        raise BadInput(
            "This run was exported by another version of Sidecall: "
            f"`version` must be {UNPACKED_VERSION} or {PACKED_VERSION}.",
            pointer="/version",
        )
    content = document.get(packing.CONTENT_KEY)
    if not isinstance(content, list) or len(content) > _MAX_ENTRIES:
        message = f"Expected an array of at most {_MAX_ENTRIES:,} entries at `content`."
        raise BadInput(message, pointer="/content")
    calculator = packing.SizeCalculator(content, MAX_EXPORT_NESTING)
    _check_unpacked_size(document, calculator)
    return packing.unpack_document(document) | {"version": UNPACKED_VERSION}
