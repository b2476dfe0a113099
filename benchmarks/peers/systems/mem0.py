"""The library's defaults: local Qdrant and SQLite. Its extras for language and BM25, which download models, are off."""

from mem0 import Memory

from benchmarks.peers.systems import EMBEDDER, MODEL, Base


class System(Base):
    def __init__(self, url, folder):
        self.memory = Memory.from_config(
            {
                "llm": {"provider": "openai", "config": {"model": MODEL, "openai_base_url": url}},
                "embedder": {"provider": "openai", "config": {"model": EMBEDDER, "openai_base_url": url}},
                "vector_store": {"provider": "qdrant", "config": {"path": f"{folder}/qdrant"}},
                "history_db_path": f"{folder}/history.db",
            }
        )

    def add(self, user, session, messages):
        self.memory.add(messages, user_id=user)

    def read(self, user, session):
        return self.memory.get_all(filters={"user_id": user}, top_k=1000)["results"]

    def stored(self, user, session):
        return {"facts": [item["memory"] for item in self.read(user, session)]}
