"""litellm with memory. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_litellm.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_litellm.py "Who am I?"
"""

import sys
from uuid import uuid4

import litellm

from afterword import Memory
from afterword.adapters.litellm import with_memory
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    llm = with_memory(litellm, memory, user_id="ada", session_id=session_id)
    answer = llm.completion(model="openai/gpt-4o-mini", messages=[{"role": "user", "content": question}])
    print(answer.choices[0].message.content)
    memory.flush("ada")  # a long-running application would leave this to the worker
