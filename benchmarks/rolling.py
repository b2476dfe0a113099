"""Whether a real model's summary still holds the first turns' decisions and tasks after 200 turns of other talk."""

import argparse
import itertools

from afterword import Memory
from afterword_worker import Worker
from tests.support.chat import turn

OPENING = [
    *turn("We have decided to hold the conference in Lisbon.", "Lisbon it is."),
    *turn("Let's cap the tickets at 400.", "Agreed, 400 tickets."),
    *turn("We still have to send the contract to the caterer.", "That stays on the list."),
]
SOUGHT = ("Lisbon", "400", "caterer")
TOPICS = "badges lanyards coffee signs slides chairs music lighting posters stickers".split()
ASPECTS = "colour size price weight supplier style material number placing timing".split()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="local/HuggingFaceTB/SmolLM2-1.7B-Instruct")
    parser.add_argument("--batches", type=int, default=5)
    arguments = parser.parse_args()
    asked = itertools.cycle(itertools.product(TOPICS, ASPECTS))
    with Memory("sqlite://") as memory, Worker("sqlite://", model=arguments.model):
        for batch in range(arguments.batches + 1):
            questions = itertools.islice(asked, 200 // arguments.batches if batch else 0)
            later = [
                message
                for topic, aspect in questions
                for message in turn(f"And the {aspect} of {topic}?", "It varies.")
            ]
            memory.enqueue(later or OPENING, "ada", "s1")
            memory.flush("ada", timeout=None)
            summary = memory.load("ada", "s1").summary
            kept = [word for word in SOUGHT if word in summary]
            print(f"batch {batch}: {len(summary.split())} words, keeps {len(kept)} of {len(SOUGHT)}", flush=True)
    print(summary)


if __name__ == "__main__":
    main()
