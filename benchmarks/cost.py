"""Calls and input tokens a turn with the default spec, on five sessions of LoCoMo and a scripted provider."""

import argparse
import re
import tempfile
from pathlib import Path

from afterword import Memory, tokens
from afterword.profile.words import sentences
from afterword.text import to_json
from afterword_worker import Worker
from benchmarks.datasets import locomo_sessions
from tests.support.provider import MODEL, Provider, fact, reply


class Script:
    """Makes memory grow as the peers' did: on every second turn a 14-word fact and a two-word profile item, and an
    80-word summary.
    """

    def __init__(self):
        self.turns = 0

    def __call__(self, call):
        items, facts = [], []
        for said in call.said:
            self.turns += 1
            pairs = re.findall(r"(?=\b([A-Za-z]+ [A-Za-z]+)\b)", said)
            if self.turns % 2 and pairs:
                items.append(max(pairs, key=len))
                facts.append(fact(" ".join((max(sentences(said), key=len).split() * 14)[:14])))
        words = re.findall(r"[A-Za-z]+", call.user)
        return reply(" ".join((words * 5)[-80:]), profile={"interests": items}, facts=facts)


def input_tokens(call):
    """All message text, plus the compact JSON of `tools` and `response_format`."""
    texts = [message["content"] for message in call.body["messages"]]
    return sum(
        map(tokens.count, texts + [to_json(call.body[key]) for key in ("tools", "response_format") if key in call.body])
    )


def measure(sessions, every_turn):
    with tempfile.TemporaryDirectory() as folder, Provider(Script()) as provider:
        url, turns = f"sqlite:///{folder}/cost.db", 0
        with Memory(url) as memory, Worker(url, model=MODEL, api_base=provider.url, embedder="none"):
            for number, (at, messages) in enumerate(sessions):
                for start in range(0, len(messages), 2):
                    memory.enqueue(messages[start : start + 2], "user", f"s{number}", at=at)
                    turns += 1
                    if every_turn:
                        memory.flush("user")
                memory.flush("user")
            items = len(memory.load("user").profile["interests"]) + len(memory.memories("user").items)
    return turns, len(provider.calls), sum(map(input_tokens, provider.calls)) / turns, items


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder that holds locomo/locomo*.json")
    parser.add_argument("--sample", default="conv-26")
    arguments = parser.parse_args()
    sessions = list(locomo_sessions(arguments.data, arguments.sample))
    for name, every_turn in (("batched", False), ("a call after every turn", True)):
        turns, calls, each, items = measure(sessions, every_turn)
        print(f"{name}: {turns} turns, {calls} calls, {each:.1f} input tokens a turn, {items} items and facts kept")


if __name__ == "__main__":
    main()
