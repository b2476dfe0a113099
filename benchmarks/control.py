"""Erasing, forgetting, reading a long history, and exporting and importing a million messages."""

import argparse
import os
import subprocess
import tempfile
import time
from contextlib import suppress

import psutil

from afterword import Memory
from afterword_worker import Worker
from benchmarks.filling import fill
from benchmarks.timing import repeated, timed
from tests.support.chat import turn
from tests.support.processes import COMMAND
from tests.support.provider import MODEL, Provider, reply
from tests.support.servers import Postgres

CITIES = ("Oslo", "Turin", "Quito", "Lagos", "Hanoi")
FIELDS = ("name", "location", "occupation", "diet", "reply_style")


def long_history(url, provider, folder):
    """Two users with the same profile and summaries, of whom one has 10,000 changes and messages, and one 100."""
    provider.script = lambda call: reply(profile={field: list(CITIES) for field in FIELDS})
    with Memory(url) as memory:
        with Worker(url, model=MODEL, api_base=provider.url):
            for who, sessions in (("long", 400), ("short", 4)):
                for number in range(sessions):
                    said = [f"I live in {city} now, and it suits me well enough." for city in CITIES]
                    messages = [message for text in said + ["Thanks for the chat"] * 7 for message in turn(text)]
                    memory.enqueue([*messages, turn("Bye for now then")[0]], who, f"s{number}")
            memory.flush(timeout=600)
        for who in ("short", "long"):
            changes = len(memory.history(who))
            print(f"  load with {changes:,} changes: {repeated(lambda who=who: memory.load(who, 'new'), 1000)}")
        memory.export("long", to=(copy := f"{folder}/long.jsonl"))
        memory.for_tenant("copy").import_file(copy)
        steps = {
            "explain": lambda: memory.explain("long"),
            "set": lambda: memory.set("long", "name", "Ada"),
            "rollback": lambda: memory.rollback("long", 5),
            "forget a session": lambda: memory.forget("long", session_id="s7"),
            "forget a value that 2,000 changes hold": lambda: memory.forget("long", "location", "Oslo"),
            "erase 10,000 messages": lambda: memory.for_tenant("copy").erase("long", scrub=False),
            "scrub the file": lambda: memory.erase("nobody"),
        }
        print("  " + "; ".join(f"{name}: {timed(step) / 1000:.2f} s" for name, step in steps.items()))


def command(url, *arguments):
    started = time.perf_counter()
    environment = os.environ | {"AFTERWORD_DATABASE_URL": url}
    process = subprocess.Popen(
        [*COMMAND, *arguments], env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    peak = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, psutil.Process(process.pid).memory_info().rss)
        time.sleep(0.05)
    assert process.returncode == 0
    return f"{time.perf_counter() - started:.0f} s, {peak / 2**20:.0f} MB"


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres(durable=True) as postgres,
        Provider(keep_calls=False) as provider,
    ):
        for title, url in {"SQLite": f"sqlite:///{folder}/a.db", "PostgreSQL": postgres.url()}.items():
            print(title)
            long_history(url, provider, folder)
        fill(postgres.url(), users=10_000, messages_each=100)
        path, moved = f"{folder}/all.jsonl", f"sqlite:///{folder}/b.db"
        print("A million messages")
        print("  export from PostgreSQL:", command(postgres.url(), "export", "-o", path))
        print("  import into SQLite:", command(moved, "import", path))
        print("  export from SQLite:", command(moved, "export", "-o", path))
        print("  scrub that file:", command(moved, "erase", "nobody", "--yes"))


if __name__ == "__main__":
    main()
