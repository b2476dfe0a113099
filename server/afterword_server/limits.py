"""Limits on rate and on bodies."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import accumulate
from math import inf
from time import monotonic

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect
from starlette.types import Receive

from afterword_server.errors import Refused

MAX_DEPTH = 64
MAX_IN_FLIGHT = 1000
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
        return max(self._busy_until.get(name, -inf) - self._slack - monotonic(), 0)

    def take(self, name: Hashable) -> None:
        if wait := self.wait(name):
            raise Refused(429, retry_after=wait)
        now = monotonic()
        if len(self._busy_until) >= _REMEMBERED:
            self._busy_until = dict(list(self._busy_until.items())[_REMEMBERED // 2 :])
        self._busy_until[name] = max(self._busy_until.pop(name, now), now) + self._step


class InFlight:
    """While the database is silent, requests that keep coming would pile up in memory."""

    def __init__(self) -> None:
        self._counts = Counter[str]()

    @contextmanager
    def one_of(self, name: str) -> Iterator[None]:
        if name and self._counts[name] >= MAX_IN_FLIGHT:
            raise Refused(429, f"this key or token has {MAX_IN_FLIGHT} requests in flight", retry_after=1)
        self._counts[name] += 1
        try:
            yield
        finally:
            self._counts[name] -= 1
            if not self._counts[name]:
                del self._counts[name]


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
