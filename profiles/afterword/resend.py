"""Which incoming messages are stored already.

Clients resend: a retry, their whole history, a sliding window. People also repeat themselves. Ids settle it where
there are any. Otherwise only a run of messages that lines up with the stored session is a resend: in doubt, keep.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple


class Mark(NamedTuple):
    """What is compared of a message. `id` is the client's own, and `seq` its place once it is stored."""

    fingerprint: str
    role: str
    id: str | None = None
    seq: int = 0


def recognise(
    incoming: Sequence[Mark],
    *,
    tail: Sequence[Mark],
    whole: bool,
    anywhere: Sequence[Mark] = (),
    turn: Sequence[Mark] | None = None,
) -> dict[int, int | None]:
    """Map the index of each message that is not new to the `seq` of its stored twin, where that is known.

    `tail` is the end of the session without system messages, and `whole` says that it is all of it. `anywhere` has
    the stored messages that share an id with an incoming one, and the system messages. `turn` has those stored under
    the caller's turn id, and is None without one.
    """
    known: dict[int, int | None] = {}
    seen: dict[tuple[str | None, str], int | None] = {_key(mark): mark.seq for mark in anywhere}
    for index, mark in enumerate(incoming):
        if mark.id or mark.role == "system":  # a system prompt comes with every turn, and is stored once
            if _key(mark) in seen:
                known[index] = seen[_key(mark)]
            seen.setdefault(_key(mark), None)

    places = [index for index, mark in enumerate(incoming) if mark.role != "system"]
    dialogue = [incoming[index] for index in places]
    users = [index for index, mark in enumerate(dialogue) if mark.role == "user"]
    if pairs := _retried(dialogue, turn or ()):
        # What leads up to a retried turn came with it the first time.
        pairs = dict.fromkeys(range(min(pairs))) | _lined_up(dialogue, tail, whole, len(users), min(pairs)) | pairs
    elif turn is not None and len(users) < 2:  # a new turn id vouches that this turn is new
        pairs = _lined_up(dialogue, tail, whole, len(users), min(users, default=0))
    else:
        pairs = _lined_up(dialogue, tail, whole, len(users))
    return {places[index]: seq for index, seq in pairs.items()} | known


def is_lone_turn(incoming: Sequence[Mark]) -> bool:
    """Whether no history comes with it. Under a new turn id, `recognise` then needs no `tail`."""
    return "user" not in [mark.role for mark in incoming if mark.role != "system"][1:]


def _key(mark: Mark) -> tuple[str | None, str]:
    return None if mark.role == "system" else mark.id, mark.fingerprint


def _same(one: Mark, other: Mark) -> bool:
    return one.fingerprint == other.fingerprint and (one.id == other.id or not one.id or not other.id)


def _retried(incoming: Sequence[Mark], turn: Sequence[Mark]) -> dict[int, int | None]:
    """A history may come before the turn, so its questions are sought from the end. The turn may have grown, so of
    equal answers to one question the first are the stored ones.
    """
    questions: dict[str, list[int]] = {}
    answers: dict[str, dict[int, deque[int]]] = {}  # by fingerprint, then by the place of their question
    question = -1
    for index, mark in enumerate(incoming):
        if mark.role == "user":
            questions.setdefault(mark.fingerprint, []).append(question := index)
        else:
            answers.setdefault(mark.fingerprint, {}).setdefault(question, deque()).append(index)
    asked = {mark.seq: questions[mark.fingerprint].pop() for mark in reversed(turn) if questions.get(mark.fingerprint)}

    pairs: dict[int, int | None] = {index: seq for seq, index in asked.items()}
    for mark in turn:
        question = asked.get(mark.seq, question)
        if places := answers.get(mark.fingerprint):
            to = question if question in places else next(reversed(places))
            pairs[places[to].popleft()] = mark.seq
            if not places[to]:
                del places[to]
    return pairs


def _lined_up(
    incoming: Sequence[Mark], tail: Sequence[Mark], whole: bool, users: int, limit: int | None = None
) -> dict[int, int | None]:
    head = incoming[:limit]
    for size in _overlaps(head, tail):
        # All of it was just stored. That is a retry, unless it could be the same turn said once more.
        if size == len(incoming) and (users < 2 or _one_turn_over_and_over(incoming)):
            continue
        if all(map(_same, head[:size], tail[-size:])):
            return {index: mark.seq for index, mark in enumerate(tail[-size:])}
    if users < 2 or _one_turn_over_and_over(incoming):
        return {}

    # A history with gaps: tool calls left out, an answer regenerated, a question edited, or a late retry.
    pairs: dict[int, int | None] = {}
    for mark in tail:
        if len(pairs) < len(head) and _same(head[len(pairs)], mark):
            pairs[len(pairs)] = mark.seq
    if len(pairs) < 2:
        return {}
    # It must reach the last turn; or the one before, if it goes on differently from there.
    asked = [mark.seq for mark in tail if mark.role == "user"][-2 if 4 <= len(pairs) < len(incoming) else -1 :]
    from_the_start = whole and pairs[0] == tail[0].seq
    return pairs if from_the_start or (pairs[len(pairs) - 1] or 0) >= min(asked, default=0) else {}


def _overlaps(head: Sequence[Mark], tail: Sequence[Mark]) -> list[int]:
    """Each size at which `tail` ends as `head` begins, longest first, in linear time (Knuth, Morris, Pratt)."""
    chain = [mark.fingerprint for mark in head] + [""] + [mark.fingerprint for mark in tail]
    border = [0] * len(chain)
    for index in range(1, len(chain)):
        size = border[index - 1]
        while size and chain[index] != chain[size]:
            size = border[size - 1]
        border[index] = size + (chain[index] == chain[size])
    sizes = [border[-1]]
    while sizes[-1]:
        sizes.append(border[sizes[-1] - 1])
    return sizes[:-1]


def _one_turn_over_and_over(marks: Sequence[Mark]) -> bool:
    return len({mark.fingerprint for mark in marks}) == len({mark.role for mark in marks})
