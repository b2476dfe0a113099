"""What each adapter adds to a call: the same call with and without it, in turns, against the scripted provider."""

import argparse
import asyncio
import inspect
import os
import statistics
import tempfile
import time
import warnings
from contextlib import ExitStack
from functools import cache
from itertools import count

import agents
import openai
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from afterword import Memory
from afterword.adapters import litellm as litellm_adapter
from afterword.adapters.langchain import AfterwordMiddleware
from afterword.adapters.openai import with_memory
from afterword.adapters.openai_agents import AfterwordSession
from afterword.adapters.pydantic_ai import Afterword, SessionMemory
from afterword_worker import Worker
from tests.support.chat import turn, user
from tests.support.chat_provider import ChatProvider
from tests.support.provider import MODEL, reply
from tests.support.servers import Postgres

TURNS = 5  # of each session
serial = count()


def calls(memory, folder):
    """Each takes a user, or None to go without memory, a session and the history."""
    import litellm  # the worker has set it up by now

    plain, awaited, chat = openai.OpenAI(), openai.AsyncOpenAI(), ChatOpenAI(model="m")
    graphs = create_agent(chat), create_agent(chat, middleware=[AfterwordMiddleware(memory)])
    typed = pydantic_ai.Agent("openai:m"), pydantic_ai.Agent("openai:m", capabilities=[Afterword()])
    agent = agents.Agent("A", model=agents.OpenAIResponsesModel("m", awaited))
    histories = {}
    own_session = cache(lambda session: agents.SQLiteSession(session, f"{folder}/own.db"))

    def view(client, who, session, wrap=with_memory):
        return wrap(client, memory, who, session) if who else client

    async def with_pydantic_ai(who, session, said):
        more = {"deps": who and SessionMemory(memory, who, session), "message_history": histories.get((who, session))}
        histories[who, session] = (await typed[bool(who)].run(said[-1]["content"], **more)).all_messages()

    return {
        "OpenAI chat": lambda *to, said: view(plain, *to).chat.completions.create(model="m", messages=said),
        "OpenAI chat, streamed": lambda *to, said: list(
            view(plain, *to).chat.completions.create(model="m", messages=said, stream=True)
        ),
        "OpenAI chat, awaited": lambda *to, said: view(awaited, *to).chat.completions.create(model="m", messages=said),
        "OpenAI responses": lambda *to, said: view(plain, *to).responses.create(model="m", input=said),
        "litellm": lambda *to, said: view(litellm, *to, litellm_adapter.with_memory).completion(MODEL, said),
        "LangChain": lambda who, session, said: graphs[bool(who)].invoke(
            {"messages": said}, {"configurable": {"user_id": who, "thread_id": session}}
        ),
        "PydanticAI": with_pydantic_ai,
        "Agents SDK": lambda who, session, said: agents.Runner.run(
            agent, said[-1:] if who else said, session=who and AfterwordSession(memory, who, session)
        ),
        "Agents SDK, over its own": lambda who, session, said: agents.Runner.run(
            agent, said[-1:], session=AfterwordSession(memory, who, session) if who else own_session(session)
        ),
    }


async def milliseconds(call, *to, said):
    started = time.perf_counter()
    if inspect.isawaitable(result := call(*to, said=said)):
        await result
    return (time.perf_counter() - started) * 1000


async def measure(url, provider, sessions, folder):
    """Each session has a user of its own, who has a profile and the summary of an earlier session."""
    with Memory(url) as memory:
        with Worker(url, model=MODEL, api_base=provider.url):
            every = calls(memory, folder)
            for number in range(len(every) * (sessions + 1)):
                memory.enqueue(turn("I'm Ada, from Turin, and I like chess."), f"u{number}", "old")
            memory.flush()
        names = (f"u{number}" for number in count())
        for title, call in every.items():
            pairs = []
            for _ in range(sessions + 1):
                who, session, said = next(names), f"s{next(serial)}", []
                for _ in range(TURNS):
                    said.append(user(f"Message {next(serial)}. " + "Some words of a chat. " * 5))
                    pairs.append([await milliseconds(call, name, session, said=said) for name in (None, who)])
                    said.append({"role": "assistant", "content": "Hello there."})
            alone = statistics.median(bare for bare, _ in pairs[TURNS:])
            added = sorted(full - bare for bare, full in pairs[TURNS:])
            high = added[int(len(added) * 0.9)]
            print(f"  {title:<26}alone {alone:6.2f}   added {statistics.median(added):5.2f} / {high:5.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sessions", type=int, default=30, help=f"of {TURNS} turns, for each adapter")
    parser.add_argument("--postgresql", action="store_true", help="instead of a SQLite file")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    agents.set_tracing_disabled(True)
    profile = {"name": "Ada", "location": "Turin", "interests": ["chess"]}
    with ExitStack() as stack:
        provider = stack.enter_context(ChatProvider(lambda call: reply(profile=profile), keep_calls=False))
        os.environ.update(OPENAI_API_KEY="none", OPENAI_BASE_URL=provider.url, OPENAI_API_BASE=provider.url)
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(Postgres()).new_database() if given.postgresql else f"sqlite:///{folder}/bench.db"
        print("Milliseconds for a call: the median, and for what is added also the 90th percentile")
        asyncio.run(measure(url, provider, given.sessions, folder))


if __name__ == "__main__":
    main()
