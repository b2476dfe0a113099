"""Sending an export while it is written. It passes through a nameless file, so a slow reader holds no connection."""

import asyncio
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from typing import Any

from anyio import CapacityLimiter, to_thread
from starlette.concurrency import run_in_threadpool
from starlette.responses import Response, StreamingResponse

_CHUNK = 2**18


class _Spool:
    """One thread writes at its end while another reads on. Once it is closed, the writer's next line raises."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.SpooledTemporaryFile(_CHUNK * 4), threading.Lock()  # noqa: SIM115
        self.written = self.sent = 0

    def write(self, text: str) -> None:
        with self._lock:
            self.written += self._file.write(text.encode())

    def read(self) -> bytes:
        with self._lock:
            self._file.seek(self.sent)
            self.sent += len(chunk := self._file.read(_CHUNK))
            self._file.seek(self.written)
        return chunk

    def close(self) -> None:
        with self._lock:
            self._file.close()


async def streamed(write: Callable[[Any], object], turns: CapacityLimiter) -> Response:
    """A failure before the first chunk is an ordinary error, and a later one breaks the connection."""
    spool = _Spool()
    writing = asyncio.ensure_future(to_thread.run_sync(write, spool, limiter=turns))
    writing.add_done_callback(lambda task: task.cancelled() or task.exception())

    async def chunks() -> AsyncIterator[bytes]:
        try:
            while not writing.done() or spool.sent < spool.written:
                if writing.done():
                    writing.result()
                if writing.done() or spool.written - spool.sent >= _CHUNK:
                    yield await run_in_threadpool(spool.read)
                else:
                    await asyncio.wait([writing], timeout=0.02)
            writing.result()
        finally:
            spool.close()

    async def whole(first: bytes) -> AsyncIterator[bytes]:
        yield first
        async for chunk in rest:
            yield chunk

    rest = chunks()
    headers = {"Content-Disposition": 'attachment; filename="afterword.jsonl"'}
    return StreamingResponse(whole(await anext(rest)), media_type="application/x-ndjson", headers=headers)
