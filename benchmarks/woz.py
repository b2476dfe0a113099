"""WOZ 2.0 dialogues through Redis, a separate worker, a real model and PostgreSQL: how many profiles are right."""

import argparse
import time
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, Field

from afterword import Memory
from benchmarks.datasets import woz_dialogues
from tests.support.processes import WorkerProcess
from tests.support.servers import Postgres, Redis


class Wishes(BaseModel):
    food: str | None = Field(None, description="the kind of food that the user wants")
    area: str | None = Field(None, description="the part of town that the user wants")
    price_range: str | None = Field(None, description="the price range that the user wants")


def is_right(value, label):
    """A value is right when it contains the label. Where the user does not care, it must be empty or say so."""
    if label == "dontcare":
        return not value or any(word in value.lower() for word in ("any", "care", "matter", "preference"))
    return not value if label is None else label.lower() in (value or "").lower()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds woz2/woz_*_en.json")
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--count", type=int, default=20)
    arguments = parser.parse_args()
    dialogues = list(islice(woz_dialogues(arguments.data), arguments.count))

    with Postgres() as postgres, Redis() as redis:
        settings = {"database_url": postgres.url(), "redis_url": redis.url}
        with (
            Memory(**settings) as memory,
            WorkerProcess(**settings, model=arguments.model, schema="benchmarks.woz:Wishes"),
        ):
            started = time.monotonic()
            for number, (messages, _) in enumerate(dialogues):
                memory.enqueue(messages, f"u{number}", "s1", final=True)
            memory.flush(timeout=600 + 120 * len(dialogues))
            profiles = [memory.load(f"u{number}").profile for number in range(len(dialogues))]
            calls = memory.status().usage[0]["calls"]

    exact = stored = right = wanted = found = 0
    for profile, (_, labels) in zip(profiles, dialogues, strict=True):
        marks = {field: is_right(profile.get(field), labels.get(field)) for field in Wishes.model_fields}
        definite = [field for field in marks if labels.get(field, "dontcare") != "dontcare"]
        exact += all(marks.values())
        stored, right = stored + len(profile), right + sum(marks[field] for field in profile)
        wanted, found = wanted + len(definite), found + sum(marks[field] for field in definite)
        if not all(marks.values()):
            print(f"miss: stored {profile}, labelled {labels}")
    print(
        f"{exact} of {len(dialogues)} profiles exactly right; precision {right / max(stored, 1):.2f}, "
        f"recall {found / wanted:.2f}; {calls} calls in {time.monotonic() - started:.0f} s"
    )


if __name__ == "__main__":
    main()
