"""Evidence recall@10 on LoCoMo through `search`, over messages alone, beside BM25 alone on the same questions."""

import argparse
import re
import sqlite3
import tempfile
from pathlib import Path
from statistics import mean, stdev

from afterword import Memory
from afterword_worker import Worker
from benchmarks.datasets import locomo_samples, locomo_sessions
from tests.support.servers import Postgres


def questions(sample, ids):
    """Those of categories 1 to 4 whose evidence ids are all valid."""
    asked = (item for item in sample["qa"] if item["category"] < 5 and item["evidence"])
    return [(item["question"], set(item["evidence"])) for item in asked if ids.issuperset(item["evidence"])]


def bm25(messages):
    index = sqlite3.connect(":memory:")
    index.execute("CREATE VIRTUAL TABLE said USING fts5(id UNINDEXED, text, tokenize=porter)")
    index.executemany("INSERT INTO said VALUES (:id, :content)", messages)

    def search(question):
        query = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        return [row[0] for row in index.execute("SELECT id FROM said(?) ORDER BY rank LIMIT 10", [query])]

    return search


def through(url, sessions, **options):
    memory = Memory(url, **options)
    for user, listed in sessions.items():
        for number, (at, messages) in enumerate(listed):
            memory.enqueue(messages, user, f"s{number}", at=at)
    Worker(url, summary=False, profile=False, **options).run(burst=True)
    return lambda user: lambda question: [hit.id for hit in memory.search(question, user, kinds=["message"])]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds locomo/locomo*.json")
    data = parser.parse_args().data
    samples = locomo_samples(data)
    sessions = {name: list(locomo_sessions(data, name, 99, named=True)) for name in samples}
    messages = {name: [message for _, some in listed for message in some] for name, listed in sessions.items()}
    asked = {name: questions(samples[name], {message["id"] for message in messages[name]}) for name in samples}
    print(f"{sum(map(len, asked.values()))} questions;", ", ".join(f"{name}: {len(asked[name])}" for name in asked))

    def report(title, searcher):
        shares = {}
        for name in samples:
            search = searcher(name)
            shares[name] = [100 * len(wanted & set(search(text))) / len(wanted) for text, wanted in asked[name]]
        every = [share for some in shares.values() for share in some]
        each = " ".join(f"{mean(some):.1f}" for some in shares.values())
        print(f"{title:30} {mean(every):.1f} ± {1.96 * stdev(every) / len(every) ** 0.5:.1f}   ({each})", flush=True)

    with tempfile.TemporaryDirectory() as folder, Postgres() as postgres:
        report("BM25 alone (FTS5, porter)", lambda name: bm25(messages[name]))
        report("Afterword, no embedder", through(f"sqlite:///{folder}/words.db", sessions, embedder="none"))
        report("Afterword, SQLite", through(f"sqlite:///{folder}/both.db", sessions))
        report("Afterword, PostgreSQL", through(postgres.url(), sessions))


if __name__ == "__main__":
    main()
