"""The time of `search`, apart from embedding the query: one user among a million entries, and much shared memory."""

import argparse
import os
import random
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from itertools import accumulate
from zlib import crc32

import numpy as np

from afterword import Memory
from afterword.knowledge.fold import Entry
from afterword.search import vectors
from afterword.search.terms import label
from afterword.store import embeddings, entries, owners
from afterword.store.owners import Space
from benchmarks.timing import spread, timed
from tests.support.chat import sql
from tests.support.servers import Postgres, PostgresWithVectors

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aiou"]
WORDS = random.Random(1).sample([a + b + c for a in SYLLABLES for b in SYLLABLES for c in SYLLABLES], 20_000)
ZIPF = list(accumulate(1 / (rank + 10) for rank in range(len(WORDS))))
DIRECTIONS = np.random.default_rng(1).standard_normal((4096, 384), np.float32)


def sentence(chance, size):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=size))


def embed(texts):
    """Next to free, and of the default embedder's size. Texts that share words lie close."""
    return [DIRECTIONS[[crc32(word.encode()) % 4096 for word in text.split()]].sum(axis=0) for text in texts]


def index(connection, space, count, chance):
    """Entries alone, without the changes behind them, which search does not read."""
    owner = owners.lock_space(connection, space, create=True)
    kind = "shared" if space.user_id is None else "fact"
    made = [
        Entry(f"k{chance.random()}", kind, sentence(chance, 12), time.time(), {}, [label("topic", f"t{number % 50}")])
        for number in range(count)
    ]
    entries.replace(connection, owner, "", 0, [], made)
    texts = embeddings.texts(connection, embeddings.lacking(connection, 0, count))
    matrix = np.array(embed(texts.values()))
    embeddings.store(connection, vectors.stored(list(texts), matrix, "python:embed"))


def multiply(url, copies):
    """Other users, as copies in SQL of those that were indexed. Their terms differ by the owner's prefix."""
    postgresql = url.startswith("postgresql")
    ((owners_step, step),) = sql(url, "SELECT max(owner), max(id) FROM afterword_entries")
    numbers = f"({' UNION ALL '.join(f'SELECT {n + 1} AS n' for n in range(copies))}) c"
    same = ", ".join(column.name for column in entries.t.entries.c if column.name not in ("id", "owner"))
    terms = "CAST(replace(CAST(terms AS text), 'x', 'y' || n || 'x') AS {})".format(
        "tsvector" if postgresql else "text"
    )
    for statement in (
        f"""INSERT INTO afterword_users (id, tenant, user_id, secret, lease_until, version)
            SELECT id + n * {owners_step}, tenant, user_id || '-' || n, secret, 0, 0 FROM afterword_users, {numbers}""",
        f"""INSERT INTO afterword_entries (id, owner, {same})
            SELECT id + n * {step}, owner + n * {owners_step}, {same} FROM {numbers}, afterword_entries""",
        f"""INSERT INTO afterword_terms (rowid, terms)
            SELECT t.rowid + n * {step}, {terms} FROM {numbers}, afterword_terms t""",
        f"""INSERT INTO afterword_signatures SELECT entry + n * {step}, owner + n * {owners_step}, embedder, shared,
            signature FROM {numbers}, afterword_signatures"""
        if postgresql
        else "SELECT 1",
        *(f"SELECT setval('afterword_{name}_id_seq', 1e8::int)" for name in ("users", "entries") if postgresql),
    ):
        sql(url, statement)


def report(title, search, chance):
    queries = (sentence(chance, chance.randint(2, 8)) for _ in range(320))
    times = [timed(partial(search, query)) for query in queries]
    print(f"{title}: {spread(times[20:])}", flush=True)


def measure(name, url, total, shared):
    chance, memory = random.Random(2), Memory(url, embedder=embed)
    write = memory._database.write
    if total:
        for user in range(5):
            write(index, Space("default", f"other{user}", None), 2000, chance)
        multiply(url, max(total // 10_000 - 1, 1))
        for _ in range(200):  # a little at a time, as memory grows
            write(index, Space("default", "ada", None), 10, chance)
            write(index, Space("default", "bo", None), 100, chance)
        sql(url, "ANALYZE")
        report(f"{name}, a user with 2,000 items among {total:,}", lambda query: memory.search(query, "ada"), chance)
        report(f"{name}, load with a query for that user", lambda query: memory.load("ada", query=query), chance)
        report(f"{name}, a user with 20,000 items", lambda query: memory.search(query, "bo"), chance)
    if shared:
        for _ in range(shared // 500):
            write(index, Space("default", None, "Engineering"), 500, chance)
        sql(url, "ANALYZE")
        for title, options in (("", {}), (", one topic in 50", {"topics": "t7"})):
            search = partial(memory.search, namespace="Engineering", **options)
            report(f"{name}, {shared:,} shared entries{title}", search, chance)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--total", type=int, default=1_000_000)
    parser.add_argument("--shared", type=int, default=100_000)
    parser.add_argument(
        "--on", nargs="+", default=["sqlite", "postgresql", "pgvector"][: 2 + ("PGVECTOR_BIN" in os.environ)]
    )
    arguments = parser.parse_args()
    for name in arguments.on:
        with ExitStack() as stack:
            if name == "sqlite":
                url = f"sqlite:///{stack.enter_context(tempfile.TemporaryDirectory())}/search.db"
            else:
                url = stack.enter_context(Postgres() if name == "postgresql" else PostgresWithVectors()).url()
            measure(name, url, 0 if name == "pgvector" else arguments.total, arguments.shared)


if __name__ == "__main__":
    main()
