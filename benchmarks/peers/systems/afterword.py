"""The default spec on SQLite, with the worker in the same process."""

import time
from importlib import import_module

from sqlalchemy import Engine, event

from afterword import Memory, tokens
from afterword_worker import Worker
from benchmarks.peers.systems import EMBEDDER, MODEL, Base

# What is slow to load is loaded once for all runs.
for slow in ("afterword_worker.llm", "afterword_worker.engine", "alembic.command"):
    import_module(slow)
tokens.count("the vocabulary")


class System(Base):
    def __init__(self, url, folder, embedder=f"openai/{EMBEDDER}", simulated_clock=False):
        self.skipped = 0
        if simulated_clock:
            event.listen(Engine, "connect", self._replace_clock)
        database = f"sqlite:///{folder}/afterword.db"
        self.memory = Memory(database, embedder=embedder)
        self.worker = Worker(database, model=f"openai/{MODEL}", api_base=url, embedder=embedder)
        self.worker.start()

    def add(self, user, session, messages):
        self.receipt = self.memory.enqueue(messages, user, session)

    def settle(self, user):
        self.memory.flush(user)  # which waits for the vectors too

    def wait(self, user, seconds):
        """Let simulated time pass. The worker finishes what is due before the jump, and what the jump makes due."""
        may_fall_due = self.receipt.due_in <= seconds + 5
        for jump in (seconds, 0):
            while may_fall_due and self.memory.status(user).due:
                time.sleep(0.02)
            self.skipped += jump

    def read(self, user, session):
        return self.memory.load(user, session)

    def stored(self, user, session):
        context = self.memory.load(user, session, max_tokens=None)
        assert not context.pending, f"{context.pending} messages are not digested"
        facts = [item.text for item in self.memory.memories(user, kinds="fact", limit=1000).items]
        return {"facts": facts, "profile": context.profile["interests"], "summary": context.summary}

    def close(self):
        self.worker.stop()
        self.memory.close()

    def _replace_clock(self, connection, _):
        """The store takes its time from the database, which on SQLite is julianday('now')."""
        connection.create_function("julianday", 1, lambda _: (time.time() + self.skipped) / 86400 + 2440587.5)
