"""The OpenAI client, with memory and with tools that let the model search, remember and forget. Run it twice.

OPENAI_API_KEY=... python examples/with_tools.py "I'm Ada. Remember that I want answers in Italian."
OPENAI_API_KEY=... python examples/with_tools.py "What did I ask you to remember?"
"""

import sys
from uuid import uuid4

from openai import OpenAI

from afterword import Memory
from afterword.adapters.openai import with_memory
from afterword.tools import Tools
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    client = with_memory(OpenAI(), memory, user_id="ada", session_id=session_id)
    tools = Tools(memory, user_id="ada", session_id=session_id, agent_id="assistant")
    messages = [{"role": "user", "content": question}]
    for _ in range(10):
        completion = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools.openai())
        if not (reply := completion.choices[0].message).tool_calls:
            break
        messages += [reply, *map(tools.dispatch, reply.tool_calls)]
    print(reply.content)
    memory.flush("ada")  # a long-running application would leave this to the worker
