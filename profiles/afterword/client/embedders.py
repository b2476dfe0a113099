"""Which embedder a client uses for queries: its own setting, or else the workers' if that runs locally."""

import logging
import time
from typing import TYPE_CHECKING

from afterword.config import DEFAULT_EMBEDDER, NO_EMBEDDER, Settings
from afterword.store import embeddings
from afterword.store.database import Database

if TYPE_CHECKING:
    from afterword.search.embedding import Embedder
    from afterword.search.vectors import Vectors

log = logging.getLogger("afterword")
_TRUSTED_SECONDS, _REST_SECONDS = 5, 30


class Embedders:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._embedder: Embedder | None = None
        self._workers: str | None = ""
        self._until = 0.0
        self._failures: dict[str, tuple[int, float]] = {}  # how many in a row, and when the last was

    @property
    def name(self) -> str:
        return self._embedder.name if self._embedder else NO_EMBEDDER

    def embed(self, texts: list[str], purpose: str = "query") -> "Vectors | None":
        """None where there is no embedder or it fails, which leaves the keywords. One that is down gets a rest."""
        from afterword.search.embedding import EmbeddingFailed

        failures, last = self._failures.get(purpose, (0, 0))
        if (failures > 1 and time.monotonic() < last + _REST_SECONDS) or not (embedder := self.current()):
            return None
        try:
            vectors = embedder(texts)
        except EmbeddingFailed as error:
            self._failures[purpose] = failures + 1, time.monotonic()
            log.warning("the embedder %s failed, so search goes by keywords: %s", embedder.name, error)
            return None
        self._failures.pop(purpose, None)
        return vectors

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
