"""Filling the store from logs, many records to a transaction."""

import time
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from afterword import tokens
from afterword.client.base import Base
from afterword.store import bulk
from afterword.store.intake import Receipt
from afterword.store.rebuilding import Estimate
from afterword.submission import Submission

_MESSAGES, _CHARS = 2000, 2_000_000  # in a batch, which is what a live writer may have to wait for
_LONGEST_REST = 0.11  # SQLite's waiting writers look again at least ten times a second


class Loader:
    """Works on a client's connections, in its tenant."""

    def __init__(self, client: Base) -> None:
        self._client, self._rests_until = client, 0.0

    def store(self, records: Iterable[Submission]) -> Iterator[Receipt]:
        """Yields the totals of each transaction once it is committed. The work goes behind live conversations."""
        before: Iterable[Receipt] = ()
        with ThreadPoolExecutor(1) as counting, ThreadPoolExecutor(1) as writing:  # each while the next batch is read
            for batch in _batches(records):
                known, fresh = self._sifted(batch)
                sizes = counting.submit(tokens.count_each, [m.text for given in fresh for m in given.messages])
                yield known
                yield from before
                before = self._commit(fresh, sizes)
                if not self._client._database.is_sqlite:  # which would wait for Python's lock at each row
                    before = chain.from_iterable(writing.map(list, [before]))
            yield from before

    def check(self, spec: str) -> None:
        """Raises if nobody declares the spec."""
        self._client._published(spec)

    def estimate(self, spec: str, pricing: dict[str, Any] | None = None, *, all_tenants: bool = False) -> Estimate:
        """What digesting the pending work will take. Without `pricing`, at what the workers have published."""
        client = self._client
        scope = client._scope(None, None, None, all_tenants)
        return client._database.read(bulk.pending, scope, client._published(spec), pricing)

    def _sifted(self, batch: list[Submission]) -> tuple[Receipt, list[Submission]]:
        """The totals of the records that an earlier run has stored, and the others, ready to be stored."""
        known, masks = self._client._database.read(bulk.stored_before, batch), self._client._settings.mask_secrets
        ends = set({(given.user_id, given.session_id, *given.specs): i for i, given in enumerate(batch)}.values())
        fresh = [
            replace(given.masked() if masks else given, final=index in ends, bulk=True)
            for index, given in enumerate(batch)
            if index not in known
        ]
        return _total(Receipt(0, len(batch[i].messages), skipped=batch[i].skipped) for i in known), fresh

    def _commit(self, batch: list[Submission], counted: Future[list[int]]) -> Iterator[Receipt]:
        sizes = iter(counted.result())
        items = [bulk.Item(given, list(islice(sizes, len(given.messages)))) for given in batch]
        while items:
            receipts = self._write(items)
            items = [item for index, item in enumerate(items) if index not in receipts]
            self._client._wake()
            yield _total(receipts.values())

    def _write(self, items: list[bulk.Item]) -> dict[int, Receipt]:
        database = self._client._database
        time.sleep(max(self._rests_until - time.monotonic(), 0))
        started = time.monotonic()
        receipts = database.write(bulk.enqueue, items, self._client._assumed)
        if database.is_sqlite:  # its lock has no queue: other processes get it only if it is free when they look
            self._rests_until = (ended := time.monotonic()) + min((ended - started) / 2, _LONGEST_REST)
        return receipts


def _batches(records: Iterable[Submission]) -> Iterator[list[Submission]]:
    batch, messages, chars = [], 0, 0
    for given in records:
        batch.append(given)
        messages += len(given.messages)
        chars += sum(
            len(message.text) + (len(str(message.calls)) if message.calls else 0) for message in given.messages
        )
        if messages >= _MESSAGES or chars >= _CHARS:
            yield batch
            batch, messages, chars = [], 0, 0
    if batch:
        yield batch


def _total(receipts: Iterable[Receipt]) -> Receipt:
    some = list(receipts)
    stored, duplicates, skipped = (sum(getattr(r, name) for r in some) for name in ("stored", "duplicates", "skipped"))
    return Receipt(stored, duplicates, skipped=skipped)
