"""A store manager for a profile or for facts, on LangGraph's in-memory store, as in LangMem's guides."""

from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from langgraph.store.memory import InMemoryStore
from langmem import create_memory_store_manager

from benchmarks.peers.systems import DIMENSIONS, EMBEDDER, MODEL, Base, default_profile


class System(Base):
    def __init__(self, url, folder, profile=False):
        # Checking the length would download a vocabulary.
        embed = OpenAIEmbeddings(model=EMBEDDER, base_url=url, check_embedding_ctx_length=False)
        self.profile = profile
        self.store = InMemoryStore(index=None if profile else {"dims": DIMENSIONS, "embed": embed})
        options = {"schemas": [default_profile()], "enable_inserts": False} if profile else {}
        self.manager = create_memory_store_manager(ChatOpenAI(model=MODEL, base_url=url), store=self.store, **options)

    def add(self, user, session, messages):
        self.manager.invoke({"messages": messages}, {"configurable": {"langgraph_user_id": user}})

    def read(self, user, session):
        return self.store.search(("memories", user), limit=1000)

    def stored(self, user, session):
        contents = [item.value["content"] for item in self.read(user, session)]
        if self.profile:
            return {"profile": [item for content in contents for item in content["interests"]]}
        return {"facts": [content["content"] for content in contents]}
