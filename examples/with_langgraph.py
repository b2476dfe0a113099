"""A LangGraph graph with memory. It also needs langchain-openai. Run it twice: each run is a new session.

OPENAI_API_KEY=... python examples/with_langgraph.py "I'm Ada."
OPENAI_API_KEY=... python examples/with_langgraph.py "Who am I?"
"""

import sys
from uuid import uuid4

from langchain.chat_models import init_chat_model
from langgraph.graph import START, MessagesState, StateGraph

from afterword import Memory
from afterword.adapters.langchain import recall, remember
from afterword_worker import Worker

question, session_id = sys.argv[1], str(uuid4())

with Memory() as memory, Worker(model="openai/gpt-4o-mini"):
    model = recall(memory) | init_chat_model("openai:gpt-4o-mini")
    graph = StateGraph(MessagesState)
    graph.add_node("answer", lambda state: {"messages": [model.invoke(state)]})
    graph.add_node("remember", remember(memory))
    graph.add_edge(START, "answer").add_edge("answer", "remember")
    config = {"configurable": {"user_id": "ada", "thread_id": session_id}}
    print(graph.compile().invoke({"messages": [("user", question)]}, config)["messages"][-1].text)
    memory.flush("ada")  # a long-running application would leave this to the worker
