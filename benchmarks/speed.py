"""`load` and `enqueue` on PostgreSQL with 100,000 users, a million messages and a million facts."""

import argparse
import random
from itertools import count

from afterword import Memory
from benchmarks.filling import SIZES, add_user, fill, talk
from benchmarks.timing import repeated
from tests.support.servers import Postgres


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--times", type=int, default=2000, help="calls for each figure")
    options = parser.parse_args()
    chance, serial = random.Random(1), count()

    def anyone():
        return f"filler{chance.randint(1, options.users)}"

    with Postgres(durable=True) as postgres, Memory(url := postgres.url(), embedder="none") as memory:
        for size, scale in SIZES.items():
            add_user(memory, url, size, scale)
        fill(url, options.users, messages_each=10, facts_each=10)
        assert len(memory.load(anyone(), "s1").memories) == 10
        calls = {
            "load, a random user, with history": lambda: memory.load(anyone(), "s1"),
            "load, the usual user, a new session": lambda: memory.load("usual", "new"),
            "load, the usual user, with history": lambda: memory.load("usual", "s4"),
            "load, the tenfold user, a new session": lambda: memory.load("tenfold", "new"),
            "load, the tenfold user, with history": lambda: memory.load("tenfold", "s4"),
            "enqueue, a random user, one turn": lambda: memory.enqueue(talk([next(serial)]), anyone(), "s1"),
        }
        for title, call in calls.items():
            print(f"{title:<40}{repeated(call, options.times)}")


if __name__ == "__main__":
    main()
