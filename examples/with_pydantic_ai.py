"""A PydanticAI agent with memory as its dependency. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_pydantic_ai.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_pydantic_ai.py "Who am I?"
"""

import sys
from uuid import uuid4

from pydantic_ai import Agent

from afterword import Memory
from afterword.adapters.pydantic_ai import Afterword, SessionMemory
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    agent = Agent("openai:gpt-4o-mini", deps_type=SessionMemory, capabilities=[Afterword()])
    print(agent.run_sync(question, deps=SessionMemory(memory, user_id="ada", session_id=session_id)).output)
    memory.flush("ada")  # a long-running application would leave this to the worker
