"""Giving entries their vectors, in the background and at a lower priority than digesting."""

import asyncio
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from typing import Any

import numpy as np

from afterword.config import DEFAULT_EMBEDDER, NO_EMBEDDER
from afterword.errors import StoreUnavailable
from afterword.logs import trace_of
from afterword.search.embedding import EmbeddingFailed, embedder_for
from afterword.search.vectors import Vectors, stored, tag
from afterword.store import embeddings, fleet
from afterword.store.embeddings import Embedded
from afterword.store.tables import FAILED, UNEMBEDDED
from afterword_worker.faults import backoff
from afterword_worker.services import Services

log = logging.getLogger("afterword.worker")
_BATCH = 64
_KEPT = 1024
_PROBE = ["Hello."]


class Embedding:
    def __init__(self, services: Services) -> None:
        self.services = services
        self.embedder = embedder_for(services.settings.embedder or DEFAULT_EMBEDDER, services.settings)
        self.name = self.embedder.name if self.embedder else NO_EMBEDDER
        self.error: str | None = None
        self.tag = UNEMBEDDED  # until the embedder has shown its dimensions
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="afterword-embed", initializer=_step_back)
        self._early: dict[bytes, Vectors] = {}  # of messages that are about to be indexed, by their text's hash
        self._news = asyncio.Event()
        self._one_at_a_time = asyncio.Lock()

    def report(self) -> dict[str, Any] | None:
        return {"name": self.name, "error": self.error} if self.embedder else None

    def wake(self) -> None:
        self._news.set()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def keep_going(self) -> None:
        failures = 0
        while True:
            self._news.clear()
            try:
                await self.finish()
            except StoreUnavailable:
                pass  # the heartbeat reports it
            except Exception as error:  # digesting must go on
                self.error = trace_of(error)
                log.error("embedding failed", extra={"error": self.error})
            failures = failures + 1 if self.error else 0
            await asyncio.sleep(backoff(failures, 60) if failures else 0.05)  # lets entries gather
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), 0 if failures else 1)

    async def finish(self) -> None:
        """Until no entry lacks a vector, or the embedder is down."""
        async with self._one_at_a_time:
            try:
                while self.embedder and await self._step():
                    pass
            except EmbeddingFailed as failure:
                if not self.error:
                    log.warning("the embedder is down; search goes by keywords", extra={"cause": str(failure)})
                self.error = str(failure)

    async def quickly(self, texts: list[str]) -> Vectors | None:
        """For a batch that is waiting to be digested, and can do without."""
        if self.embedder and not self.error:
            with suppress(EmbeddingFailed, TimeoutError):
                vectors = await asyncio.wait_for(self._embed(texts), 2)
                if len(self._early) > _KEPT:
                    self._early.clear()
                self._early.update(zip(map(_hash, texts), vectors, strict=True))
                return vectors
        return None

    async def _step(self) -> bool:
        services = self.services
        if self.tag == UNEMBEDDED or self.error:  # the model loads only when there is something to embed
            if not await services.read(embeddings.has_any):
                return False
            await self._embed(_PROBE)
            self.error = None
        is_needed, latest = await services.read(embeddings.need, self.tag)
        if not is_needed or (latest != self.name and not await self._take_over(latest)):
            return False
        if texts := await services.write(embeddings.claim, self.tag, _BATCH):
            made: list[Embedded] = []
            try:
                early = {n: self._early.pop(key) for n, text in texts.items() if (key := _hash(text)) in self._early}
                rest = {number: text for number, text in texts.items() if number not in early}
                made = stored(list(early), np.array(list(early.values())), self.name) if early else []
                made += await self._vectors(rest) if rest else []
            finally:
                results = {number: Embedded(number, UNEMBEDDED) for number in texts} | {one.entry: one for one in made}
                await asyncio.shield(services.write(embeddings.store, list(results.values())))
                services.database.nearby.advance()
        return bool(texts)

    async def _vectors(self, texts: dict[int, str]) -> list[Embedded]:
        try:
            return stored(list(texts), await self._embed(list(texts.values())), self.name)
        except EmbeddingFailed as failure:
            await self._embed(_PROBE)  # if this fails too, no text is to blame
            if len(pairs := list(texts.items())) == 1:
                log.warning("an entry could not be embedded; it is tried again later", extra={"cause": str(failure)})
                return [Embedded(pairs[0][0], FAILED)]
        half = len(pairs) // 2
        return await self._vectors(dict(pairs[:half])) + await self._vectors(dict(pairs[half:]))

    async def _embed(self, texts: list[str]) -> Vectors:
        assert self.embedder
        vectors = await asyncio.wrap_future(self._thread.submit(self.embedder, texts))
        self.tag = tag(self.name, vectors.shape[1])
        return vectors

    async def _take_over(self, latest: str | None) -> bool:
        """While workers differ, as in a rolling change, the embedder of the one that started last counts."""
        reports = (worker["embedder"] for worker in await self.services.read(fleet.alive))
        if latest in (report["name"] if report else NO_EMBEDDER for report in reports):
            return False
        await self.services.write(embeddings.publish, self.name)
        return True


def _hash(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=16).digest()


def _step_back() -> None:
    if sys.platform == "linux":  # where a thread has a priority of its own
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), os.getpriority(os.PRIO_PROCESS, 0) + 5)
