"""The OpenAI Agents SDK with memory as its session. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_openai_agents.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_openai_agents.py "Who am I?"
"""

import sys
from uuid import uuid4

from agents import Agent, Runner

from afterword import Memory
from afterword.adapters.openai_agents import AfterwordSession
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    agent = Agent(name="Assistant", model="gpt-4o-mini")
    session = AfterwordSession(memory, user_id="ada", session_id=session_id)
    print(Runner.run_sync(agent, question, session=session).final_output)
    memory.flush("ada")  # a long-running application would leave this to the worker
