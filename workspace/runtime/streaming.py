"""Adapts a synchronous iterator of bytes for `StreamingHttpResponse`."""

from collections.abc import AsyncIterator, Iterator

from asgiref.sync import sync_to_async

_BATCH_BYTES = 1 << 18


async def iter_batches(chunks: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would buffer a synchronous iterator completely before sending it."""

    def read_batch() -> bytes:
        batch = bytearray()
        while len(batch) < _BATCH_BYTES and (chunk := next(chunks, None)) is not None:
            batch += chunk
        return bytes(batch)

    while batch := await sync_to_async(read_batch)():
        yield batch
