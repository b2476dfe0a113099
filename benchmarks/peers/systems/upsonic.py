"""What an Upsonic agent does for memory after a run, on SQLite, without the run's own call to the model."""

import asyncio
from uuid import uuid4

import upsonic.agent.agent  # noqa: F401  (the slow import, made once for all runs)
from upsonic.messages import ModelRequest, ModelResponse, TextPart, UserPromptPart
from upsonic.models.openai import OpenAIChatModel
from upsonic.providers.openai import OpenAIProvider
from upsonic.run.agent.output import AgentRunOutput
from upsonic.run.base import RunStatus
from upsonic.storage.memory import Memory
from upsonic.storage.sqlite import SqliteStorage

from benchmarks.peers.systems import MODEL, Base, default_profile


class System(Base):
    def __init__(self, url, folder):
        self.run = asyncio.Runner().run
        self.storage = SqliteStorage(db_file=f"{folder}/upsonic.db")
        self.options = {
            "model": OpenAIChatModel(MODEL, provider=OpenAIProvider(base_url=url)),
            "user_profile_schema": default_profile(),
            "full_session_memory": True,
            "summary_memory": True,
            "user_analysis_memory": True,
        }

    def add(self, user, session, messages):
        messages = [
            ModelRequest(parts=[UserPromptPart(message["content"])])
            if message["role"] == "user"
            else ModelResponse(parts=[TextPart(message["content"])])
            for message in messages
        ]
        ids = {"run_id": str(uuid4()), "session_id": session, "user_id": user, "agent_id": "agent"}
        output = AgentRunOutput(**ids, messages=messages, status=RunStatus.completed)
        self.run(self._memory(user, session).save_session_async(output))

    def read(self, user, session):
        return self.run(self._memory(user, session).prepare_inputs_for_task())

    def stored(self, user, session):
        assert self.read(user, session)["system_prompt_injection"], "the read gives no profile"
        profile = self.storage.get_user_memory(user_id=user).user_memory
        return {"profile": profile["interests"], "summary": self._memory(user, session).get_session().summary}

    def _memory(self, user, session):
        return Memory(self.storage, session, user, **self.options)
