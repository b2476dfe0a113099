"""Limits on rate and on bodies."""

import re
from collections.abc import Hashable
from itertools import accumulate
from time import monotonic

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from afterword_server.errors import Refused

MAX_DEPTH = 64
SMALL_BODY = 2**20  # for a token, and for a caller who has not signed in
_REMEMBERED = 50_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")


class Rate:
    """So many a second for each name, of which `burst` may come at once. For the event loop's thread alone."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._step, self._slack = 1 / per_second, (max(burst, 1) - 1) / per_second
        self._busy_until: dict[Hashable, float] = {}

    def wait(self, name: Hashable) -> float:
        return max(self._busy_until.get(name, 0) - self._slack - monotonic(), 0) if name in self._busy_until else 0

    def take(self, name: Hashable) -> None:
        if wait := self.wait(name):
            raise Refused(429, retry_after=wait)
        now = monotonic()
        if len(self._busy_until) >= _REMEMBERED:
            self._busy_until = dict(list(self._busy_until.items())[_REMEMBERED // 2 :])
        self._busy_until[name] = max(self._busy_until.pop(name, now), now) + self._step


async def read_body(receive: Receive, declared: str, most: int) -> bytes:
    """A chunked body declares no length, so it is counted as it comes."""
    body, more = bytearray(), not (declared.isdecimal() and int(declared) > most)
    while more and len(body) <= most:
        if (message := await receive())["type"] == "http.disconnect":
            raise ClientDisconnect
        body += message.get("body", b"")
        if not message.get("more_body") and len(body) <= most:
            whole = bytes(body)
            if (depth(whole) if len(whole) < 2**16 else await run_in_threadpool(depth, whole)) > MAX_DEPTH:
                raise Refused(413, f"the body is nested more than {MAX_DEPTH} levels deep")
            return whole
    raise Refused(413, f"the body is longer than {most:,} bytes; send it in parts")


def depth(text: bytes) -> int:
    """Of JSON, without parsing it."""
    marks = text.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE).replace(b'""', b"")
    steps = re.sub(rb'"[^"]*"?', b"", marks).translate(_STEPS)
    return max(accumulate(memoryview(steps).cast("b")), default=0)
