"""An application that sends only its user's latest messages, without the answers, repeats them in each turn."""

from dataclasses import replace
from itertools import takewhile

from sqlalchemy import Connection

from afterword.adapters.turns import Turn
from afterword.masking import mask
from afterword.messages import Message
from afterword.rewriting import in_body
from afterword.store import session_end
from afterword.store.intake import fingerprint


def window(turn: Turn) -> list[Message]:
    """Empty unless the history opens with several of the user's messages, and all are in its last turn."""
    asked = list(takewhile(lambda message: message.role == "user", turn.messages))
    return asked if len(asked) > 1 and not turn.earlier and not turn.anchor else []


def slid(connection: Connection, names: dict[str, str], turn: Turn) -> tuple[Turn, str | None]:
    """The turn without the questions that end the stored session. If all do, it is that turn, and gets its id."""
    asked = window(turn)
    rows = session_end.questions(connection, names, len(asked))[::-1]
    if not rows:
        return turn, None
    marks = [{fingerprint(form, rows[0].secret) for form in (m, Message(in_body(m.body, mask)))} for m in asked]
    for size in range(len(rows), 0, -1):
        if all(rows[index - size].fingerprint in marks[index] for index in range(size)):
            if size == len(asked):
                return turn, rows[-1].turn_id
            return replace(turn, earlier=asked[:size], messages=turn.messages[size:]), None
    return turn, None
