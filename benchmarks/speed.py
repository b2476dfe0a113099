"""Start-up times, and each operation through each interface at a usual size and at ten times that."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import count
from pathlib import Path

from afterword import AsyncMemory, Memory
from afterword_worker import Worker
from benchmarks.filling import fill
from tests.support.chat import turn
from tests.support.processes import COMMAND
from tests.support.provider import MODEL, Provider, reply
from tests.support.servers import Postgres

SIZES = {"usual": 1, "tenfold": 10}
serial = count()


def talk(turns):
    said = (f"I enjoy pastime{next(serial)} on weekends, mostly with friends from work. " * 2 for _ in range(turns))
    return [message for text in said for message in turn(text, "That sounds like fun. " * 6)]


def milliseconds(action, times):
    samples = []
    for _ in range(times + 1):
        started = time.perf_counter()
        action()
        samples.append((time.perf_counter() - started) * 1000)
    ordered = sorted(samples[1:])
    return f"{statistics.median(ordered):.2f} / {ordered[int(times * 0.99)]:.2f}"


def operations(url, provider):
    """A usual user has 5 sessions of 10 turns and 25 profile items."""
    with Memory(url) as memory, asyncio.Runner() as loop:
        with Worker(url, model=MODEL, api_base=provider.url):
            for name, scale in SIZES.items():
                for session in range(5):
                    memory.enqueue(talk(10 * scale), name, f"s{session}")
            memory.flush()
        if url.startswith("postgresql"):
            fill(url, users=100_000, messages_each=10)
        awaited = AsyncMemory(url)
        for name, scale in SIZES.items():
            history = talk(10 * scale)
            calls = {
                "load, new session": lambda client, name=name: client.load(name, "new"),
                "load, with history": lambda client, name=name: client.load(name, "s4"),
                "enqueue, one turn": lambda client, name=name, scale=scale: client.enqueue(
                    turn(f"Message {next(serial)}. " + "Some words of a chat. " * 5 * scale), f"{name}-w", "s1"
                ),
                "enqueue, resent history": lambda client, name=name, history=history: client.enqueue(
                    history, name, "r"
                ),
            }
            for title, call in calls.items():
                plain = milliseconds(lambda call=call: call(memory), 300)
                waited = milliseconds(lambda call=call: loop.get_loop().run_until_complete(call(awaited)), 300)
                print(f"  {title:<24}{name:<9} sync {plain:<16} async {waited}")


def commands(url, provider, folder):
    environment = os.environ | {
        "AFTERWORD_DATABASE_URL": url,
        "AFTERWORD_MODEL": MODEL,
        "AFTERWORD_API_BASE": provider.url,
    }

    def run(*arguments):
        subprocess.run([*COMMAND, *arguments], env=environment, check=True, capture_output=True)

    for name, scale in SIZES.items():
        print(f"  {'afterword show':<24}{name:<9} {milliseconds(lambda name=name: run('show', name), 7)}")
        records = [{"user_id": f"{name}{n}", "session_id": "s", "messages": talk(10)} for n in range(100 * scale)]
        (path := Path(folder, "records.json")).write_text(json.dumps(records))
        started = time.perf_counter()
        run("ingest", str(path))
        print(f"  {'afterword ingest':<24}{name:<9} {2000 * scale:,} messages in {time.perf_counter() - started:.1f} s")
    print(f"  {'afterword status':<33} {milliseconds(lambda: run('status'), 7)}")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("Times are p50 / p99 in ms.")
    print(
        "from afterword import Memory:",
        milliseconds(lambda: subprocess.run([sys.executable, "-c", "from afterword import Memory"], check=True), 9),
    )

    def script(call):
        return reply(
            "They talked about pastimes. " * 20,
            profile={"interests": [s.split()[2] for s in call.said[::2] if "enjoy" in s]},
        )

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(durable=True) as postgres,
        Provider(script, False) as provider,
    ):
        stores = {
            "SQLite": f"sqlite:///{folder}/speed.db",
            "PostgreSQL, 100,000 users and a million messages": postgres.url(),
        }
        for title, url in stores.items():
            print(title)
            operations(url, provider)
            commands(url, provider, folder)


if __name__ == "__main__":
    main()
