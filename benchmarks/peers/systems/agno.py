"""What an Agno agent does for memory after a run, on SQLite, without the run's own call to the model."""

import time
from uuid import uuid4

from agno.db.base import SessionType
from agno.db.sqlite import SqliteDb
from agno.memory import MemoryManager
from agno.models.message import Message
from agno.models.openai import OpenAIChat
from agno.run.agent import RunOutput
from agno.run.base import RunStatus
from agno.session import AgentSession, SessionSummaryManager

from benchmarks.peers.systems import MODEL, Base


class System(Base):
    def __init__(self, url, folder):
        model = OpenAIChat(id=MODEL, base_url=url)
        self.db = SqliteDb(db_file=f"{folder}/agno.db")
        self.memories = MemoryManager(model=model, db=self.db)
        self.summaries = SessionSummaryManager(model=model)

    def add(self, user, session, messages):
        messages = [Message(**message) for message in messages]
        if said := [message for message in messages if message.role == "user"]:  # an agent passes no others
            self.memories.create_user_memories(messages=said, user_id=user)
        ids = {"session_id": session, "user_id": user, "agent_id": "agent"}
        record = self._session(user, session) or AgentSession(**ids, created_at=int(time.time()))
        run = RunOutput(run_id=str(uuid4()), **ids, messages=messages, status=RunStatus.completed)
        record.upsert_run(run)
        self.summaries.create_session_summary(record)
        self.db.upsert_session(record)
        self.db.upsert_run(run, session, user)

    def read(self, user, session):
        record = self._session(user, session)
        return self.memories.get_user_memories(user), record and record.summary, record and record.get_messages()

    def stored(self, user, session):
        memories, summary, messages = self.read(user, session)
        assert messages, "the session has no messages"
        return {"facts": [item.memory for item in memories], "summary": summary and summary.summary}

    def _session(self, user, session):
        return self.db.get_session(session, SessionType.AGENT, user)
