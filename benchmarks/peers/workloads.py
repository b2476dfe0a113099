"""The conversations, and the ways in which they are handed over. A conversation is sessions of turns of messages."""

import random
from itertools import chain

from benchmarks.datasets import locomo_samples, locomo_sessions

LONG, WINDOW, CATCH_UP = 1000, 10, 35
PAUSE, BETWEEN_SESSIONS = 90, 86400
_LINK = "https://example.com/documentation/0123456789abcdef"  # Afterword loads its detectors of secrets for such text
_NAMES = "order user batch cache token price queue record config report stream window total index".split()
_VERBS = "load parse merge check build fetch render update split count".split()


def chat(data, sample, sessions=5):
    """Two consecutive messages are a turn."""
    return [
        [messages[start : start + 2] for start in range(0, len(messages), 2)]
        for _, messages in locomo_sessions(data, sample, sessions)
    ]


def with_code(sessions):
    """The same, with about 900 tokens of code and comment after each of the assistant's messages."""
    rng = random.Random(0)

    def longer(message):
        blocks = [_block(rng) for _ in range(rng.randint(4, 12))] if message["role"] == "assistant" else []
        return message | {"content": "\n\n".join([message["content"], *blocks])}

    return [[list(map(longer, turn)) for turn in session] for session in sessions]


def _block(rng):
    (a, b, c), (verb, other) = rng.sample(_NAMES, 3), rng.sample(_VERBS, 2)
    return f"""To {verb} each {a}, first {other} its {b}. This keeps the {c} small:

```python
def {verb}_{a}({a}s: list[dict], {c}_limit: int = {rng.randint(2, 999)}) -> dict[str, int]:
    result = {{}}
    for {a} in {a}s[:{c}_limit]:
        if ({b} := {other}_{b}({a}["{b}_id"])) is None:
            raise ValueError(f"no {b} for {{{a}!r}}")
        result[{b}.name] = result.get({b}.name, 0) + {b}.{c}
    return result
```"""


def long_session(data, sample):
    """Whole conversations end to end, from `sample` on."""
    sessions = chain.from_iterable(chat(data, name, 99) for name in _starting_at(data, sample))
    return [list(chain.from_iterable(sessions))[:LONG]]


def warm_up(data, sample):
    """Another conversation: one large batch, then two single turns, the last with a link and code."""
    *turns, second, third = chain.from_iterable(chat(data, _starting_at(data, sample)[-1], 3))
    ((third,),) = with_code([[[message | {"content": f"{message['content']} {_LINK}"} for message in third]]])
    return [_step(0, turns), _step(1, [second]), _step(1, [third])]


def _starting_at(data, sample):
    names = list(locomo_samples(data))
    return names[names.index(sample) :] + names[: names.index(sample)]


def _step(session, turns, settle=True, wait=0):
    """One `add`. With `settle` its work is finished before the next; `wait` is simulated seconds."""
    messages = list(chain.from_iterable(turns))
    return {"session": session, "turns": len(turns), "messages": messages, "settle": settle, "wait": wait}


def _each(sessions):
    for number, turns in enumerate(sessions):
        for place, turn in enumerate(turns, 1):
            yield number, turn, place == len(turns)


def every_turn(sessions):
    return [_step(number, [turn]) for number, turn, _ in _each(sessions)]


def once_a_session(sessions):
    return [_step(number, turns) for number, turns in enumerate(sessions)]


def batched(sessions):
    return [_step(number, [turn], settle=is_last) for number, turn, is_last in _each(sessions)]


def paced(sessions):
    return [_step(n, [turn], False, BETWEEN_SESSIONS if is_last else PAUSE) for n, turn, is_last in _each(sessions)]


def sampled(sessions):
    """Turn by turn only where it is measured: before the middle and the end. The state is the same, and soon there."""
    (turns,), steps = sessions, []
    for half in (turns[: len(turns) // 2], turns[len(turns) // 2 :]):
        early = half[:-WINDOW]
        steps += [_step(0, early[start : start + CATCH_UP]) for start in range(0, len(early), CATCH_UP)]
        steps += every_turn([half[-WINDOW:]])
    return steps
