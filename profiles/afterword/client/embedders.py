"""Which embedder a client uses for queries: its own setting, or else the workers' if that runs locally."""

import logging
import time
from typing import TYPE_CHECKING

from afterword.config import DEFAULT_EMBEDDER, NO_EMBEDDER, Settings
from afterword.store import embeddings
from afterword.store.database import Database

if TYPE_CHECKING:
    from afterword.search.embedding import Embedder

log = logging.getLogger("afterword")
_TRUSTED_SECONDS = 5


class Embedders:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._embedder: Embedder | None = None
        self._workers: str | None = ""
        self._until = 0.0
        self.rests_until = [0.0, 0.0]  # after a failure: for queries, and for entries that a worker will see to

    @property
    def name(self) -> str:
        return self._embedder.name if self._embedder else NO_EMBEDDER

    def current(self) -> "Embedder | None":
        if time.monotonic() >= self._until:
            if (workers := self._database.read(embeddings.published)) != self._workers:
                self._choose(workers)
            self._workers, self._until = workers, time.monotonic() + _TRUSTED_SECONDS * (workers is not None)
        return self._embedder

    def _choose(self, workers: str | None) -> None:
        from afterword.search.embedding import embedder_for

        # Queries go to no server, and to no code, that this process was not told of.
        followed = workers if workers and workers.startswith("local/") else NO_EMBEDDER if workers else DEFAULT_EMBEDDER
        self._embedder = embedder_for(self._settings.embedder or followed, self._settings)
        if workers not in (None, self.name) and self._settings.embedder != NO_EMBEDDER:
            log.warning(
                "the workers embed with %s and this client with %s; give both the same embedder", workers, self.name
            )
