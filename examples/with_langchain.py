"""A LangChain agent with memory. It also needs langchain-openai. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_langchain.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_langchain.py "Who am I?"
"""

import sys
from uuid import uuid4

from langchain.agents import create_agent

from afterword import Memory
from afterword.adapters.langchain import AfterwordMiddleware
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    agent = create_agent("openai:gpt-4o-mini", middleware=[AfterwordMiddleware(memory)])
    config = {"configurable": {"user_id": "ada", "thread_id": session_id}}
    print(agent.invoke({"messages": [("user", question)]}, config)["messages"][-1].text)
    memory.flush("ada")  # a long-running application would leave this to the worker
