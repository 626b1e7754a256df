"""Incrementally gzipped response bytes. A stream's framing is about 50 times its text."""

import zlib

_BLOCK_BYTES = 16 * 1024
# The gzip format, with a window of one block. Larger tables take longer to allocate than to use.
_WINDOW_BITS, _MEMORY_LEVEL = 16 + 14, 5


class ResponseBuffer:
    def __init__(self) -> None:
        self._gzip_members: list[bytes] = []
        self._pending = bytearray()

    def append_chunk(self, chunk: bytes) -> None:
        self._pending += chunk
        # Compress in separate blocks, because an open compressor uses 80 KB.
        if len(self._pending) >= _BLOCK_BYTES:
            self._compress_pending()

    def to_gzip(self) -> bytes:
        self._compress_pending()
        return b"".join(self._gzip_members)

    def _compress_pending(self) -> None:
        if self._pending:
            compressor = zlib.compressobj(1, wbits=_WINDOW_BITS, memLevel=_MEMORY_LEVEL)
            self._gzip_members.append(compressor.compress(self._pending) + compressor.flush())
            self._pending.clear()
