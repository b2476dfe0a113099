"""The session and the turn id of a file's conversation. They are the same in every run, so none is stored twice."""

import re
from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from typing import Any

from afterword.masking import mask
from afterword.store.bulk import DIGEST
from afterword.submission import Submission
from afterword_worker.files import names

_SERIAL = re.compile(r"\D*\d{1,12}")


def serial(record: dict[str, Any]) -> str | None:
    """The id of a data set's record, if it is one such as 0 or identity_0, which the next file will use again."""
    said, own = names.stated(record), names.own_id(record)
    is_data_set = "conversations" in record or ("user_id" not in said and not names.is_export(record))
    return own if is_data_set and "session_id" not in said and isinstance(own, str) and _SERIAL.fullmatch(own) else None


class Identities:
    """One for a file. `occurrence` counts how often it has been given the same key."""

    def __init__(self, stem: str, occurrence: Callable[[bytes], int]) -> None:
        self._stem, self._occurrence = stem, occurrence

    def session(self, given: Submission, serial: str | None) -> str:
        """Named by how it opens: the same wherever the file lies and however it grows, and unlike a namesake's.

        A serial or times tell it from others that open alike, so with them it is also the same under any file name.
        """
        opening = [f"{m.role} {mask(m.text.strip())}" for m in given.messages[:2]]
        times = [str(m.at.timestamp()) for m in given.messages[:2] if m.at]
        stem, times = ("chat", times) if len(times) == len(opening) else (self._stem, [])
        key = self._unique([given.user_id, *opening, *times, *([serial] if serial else [])])
        return f"{(serial or stem)[:200]}-{key[:12]}"

    def placed(self, given: Submission, session: str) -> Submission:
        """A repeat of a record within the file gets another turn id."""
        texts = [f"{m.id} {m.at and m.at.timestamp()} {m.identity}" for m in given.messages]
        whole = [given.user_id, session, str(given.at and given.at.timestamp()), *texts]
        return replace(given, session_id=session, turn_id=given.turn_id or DIGEST + self._unique(whole))

    def _unique(self, parts: list[str]) -> str:
        digest = sha256("\0".join(parts).encode())
        digest.update(str(self._occurrence(digest.digest()[:16])).encode())
        return digest.hexdigest()
