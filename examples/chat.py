"""A chat loop that remembers its user. Say something about yourself, end with Ctrl-D, and start it again.

AFTERWORD_MODEL=ollama/llama3.2 python examples/chat.py ada
"""

import os
import sys
from uuid import uuid4

from afterword import Memory
from afterword_worker import Worker

model, api_base = os.environ.get("AFTERWORD_MODEL", ""), os.environ.get("AFTERWORD_API_BASE")
if not model or model.startswith("local/"):
    sys.exit("Set AFTERWORD_MODEL to a model that can chat, such as ollama/llama3.2 or openai/gpt-4o-mini.")
user_id, session_id = sys.argv[1] if sys.argv[1:] else "me", str(uuid4())

with Memory() as memory, Worker():
    from litellm import completion  # the worker has set litellm up by now

    print(memory.load(user_id, session_id).text or f"Nothing is known of {user_id} yet.")
    while True:
        try:
            question = {"role": "user", "content": input("you> ")}
        except (EOFError, KeyboardInterrupt):
            break
        context = memory.load(user_id, session_id)
        messages = context.inject([{"role": "system", "content": "Be brief."}, *context.messages, question])
        answer = completion(model=model, api_base=api_base, messages=messages).choices[0].message
        print("bot>", answer.content)
        memory.enqueue([question, answer], user_id=user_id, session_id=session_id)

    print("\nUpdating memory...")
    memory.flush(user_id, timeout=600)  # a long-running application would leave this to the worker
