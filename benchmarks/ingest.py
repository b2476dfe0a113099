"""`afterword ingest --no-digest` on a generated export: messages a second, peak memory, and a second run's time."""

import argparse
import csv
import io
import json
import os
import random
import subprocess
import tempfile
import time
import uuid
import zipfile
from contextlib import ExitStack
from itertools import accumulate, count
from pathlib import Path
from pydoc_data.topics import topics

from afterword import Memory
from tests.support.chat import turn
from tests.support.processes import COMMAND
from tests.support.servers import Postgres

# Technical English with code in it, which is on every machine that has Python.
PROSE = " ".join(" ".join(topics.values()).split())
START = 1_700_000_000


def conversations(characters):
    """Of 6 to 20 messages. An answer is four times as long as a question, and one question in 200 holds a key."""
    chance = random.Random(1)

    def text(mean):
        size, start = int(chance.expovariate(1 / mean)) + 2, chance.randrange(len(PROSE))
        return "So " + PROSE[start : start + size].strip()

    def name():
        return str(uuid.UUID(int=chance.getrandbits(128)))

    for number in count():
        said = []
        for _ in range(chance.randint(3, 10)):
            key = f" My key is sk-{name().upper()}" if chance.random() < 0.005 else ""
            said += [("user", text(characters * 0.4) + key), ("assistant", text(characters * 1.6))]
        times = accumulate((chance.random() * 60 for _ in said), initial=START + number * 600)
        yield name(), [(name(), *message, at) for message, at in zip(said, times, strict=False)]


def chatgpt(session, messages):
    mapping, parent = {"root": {"id": "root", "message": None, "parent": None, "children": []}}, "root"
    for key, role, text, at in messages:
        message = {
            "id": key,
            "author": {"role": role, "name": None, "metadata": {}},
            "create_time": at,
            "update_time": None,
            "content": {"content_type": "text", "parts": [text]},
            "status": "finished_successfully",
            "end_turn": role == "assistant",
            "weight": 1.0,
            "metadata": {"model_slug": "gpt-4o", "request_id": key, "timestamp_": "absolute"},
            "recipient": "all",
        }
        mapping[parent]["children"].append(key)
        mapping[key], parent = {"id": key, "message": message, "parent": parent, "children": []}, key
    return {"title": "A chat", "create_time": at, "mapping": mapping, "current_node": parent, "id": session}


def claude(session, messages):
    listed = [
        {
            "uuid": key,
            "text": text,
            "content": [{"type": "text", "text": text, "citations": []}],
            "sender": "human" if role == "user" else role,
            "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(at)),
            "attachments": [],
            "files": [],
        }
        for key, role, text, at in messages
    ]
    return {"uuid": session, "name": "A chat", "created_at": listed[0]["created_at"], "chat_messages": listed}


def sharegpt(session, messages):
    listed = [{"from": "human" if role == "user" else "gpt", "value": text} for _, role, text, _ in messages]
    return {"id": session, "conversations": listed}


def write(folder, kind, size, characters):
    """`size` is that of the unpacked file. The table has a new user for each session, and interleaves fifty."""
    source, written = conversations(characters), 0
    if kind == "csv":
        with (path := folder / "log.csv").open("w", newline="", encoding="utf-8") as file:
            (table := csv.writer(file)).writerow(["user", "session", "role", "text", "time"])
            while file.tell() < size:
                some = [next(source) for _ in range(50)]
                rows = [(n, [key[:13], key, *m[1:]]) for key, messages in some for n, m in enumerate(messages)]
                table.writerows(row for _, row in sorted(rows, key=lambda row: row[0]))
        return path
    shape = {"chatgpt": chatgpt, "claude": claude, "sharegpt": sharegpt}[kind]
    with (
        zipfile.ZipFile(path := folder / "export.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        io.TextIOWrapper(archive.open("conversations.json", "w", force_zip64=True)) as file,
    ):
        while written < size:
            written += file.write((", " if written else "[") + json.dumps(shape(*next(source))))
        file.write("]")
    return path


def ingest(path, url, live):
    """With `live`, another process's turns are timed meanwhile."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("AFTERWORD_")}
    command = [*COMMAND, "ingest", str(path), "--user", "ada", "--no-digest", "--json"]
    with Memory(url) as memory:
        memory.enqueue(turn("Hello"), "ada", "live")
        started, waits = time.perf_counter(), [0]
        process = subprocess.Popen(
            command,
            env=environment | {"AFTERWORD_DATABASE_URL": url},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG if live else 0))[0]:
            before = time.perf_counter()
            memory.enqueue(turn(f"Hello at {before}"), "ada", "live")
            waits.append(time.perf_counter() - before)
            time.sleep(0.2)
    seconds, (_, process.returncode, usage) = time.perf_counter() - started, ended
    assert process.returncode == 0
    result = json.load(process.stdout)
    messages, cpu = result["stored"] + result["duplicates"], usage.ru_utime + usage.ru_stime
    return (
        f"{result['stored']:,} of {messages:,} messages stored in {seconds:.1f} s ({cpu:.1f} s of CPU): "
        f"{messages / seconds:,.0f} a second, peak {usage.ru_maxrss * 1024 / 1e6:.0f} MB"
    ) + (f"; a live turn took at most {max(waits) * 1000:.0f} ms" if live else "")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=500)
    parser.add_argument("--format", choices=["chatgpt", "claude", "sharegpt", "csv"], default="chatgpt")
    parser.add_argument("--characters", type=int, default=500, help="of a message, on average")
    parser.add_argument("--database", choices=["sqlite", "postgresql"], action="append")
    parser.add_argument("--live", action="store_true", help="time a turn of the same user five times a second")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path = write(Path(folder), options.format, options.megabytes * 1e6, options.characters)
        for name in options.database or ["sqlite", "postgresql"]:
            url = f"sqlite:///{folder}/memory.db"
            if name == "postgresql":
                url = stack.enter_context(Postgres(durable=True)).new_database()
            for run in ("first", "again"):
                print(f"{name:<11}{run:<6}{ingest(path, url, options.live)}", flush=True)


if __name__ == "__main__":
    main()
