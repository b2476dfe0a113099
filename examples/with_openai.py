"""The OpenAI client, with memory and a streamed answer. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_openai.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_openai.py "Who am I?"
"""

import sys
from uuid import uuid4

from openai import OpenAI

from afterword import Memory
from afterword.adapters.openai import with_memory
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    client = with_memory(OpenAI(), memory, user_id="ada", session_id=session_id)
    messages = [{"role": "user", "content": question}]
    for chunk in client.chat.completions.create(model="gpt-4o-mini", messages=messages, stream=True):
        print(chunk.choices[0].delta.content or "", end="", flush=True)
    print()
    memory.flush("ada")  # a long-running application would leave this to the worker
