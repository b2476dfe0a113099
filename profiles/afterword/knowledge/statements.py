"""The evidence check for a whole statement, which unlike a value is seldom the user's very words.

It may differ from them in grammar and in plain linking words, and in nothing else. Where the model has reworded more,
or has dropped or added a "not", the user's own sentence is kept in its place.
"""

import re
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from afterword.profile.evidence import Evidence, Line, Support, Turn, Unsupported
from afterword.profile.words import MONTHS, NO, YES, Text, questions, sentences, telling, words
from afterword.search.terms import STOP, stems

MAX_CHARS = 400
_AGAINST = NO | set("dislikes dislike disliked hates hate hated avoids avoid stopped quit former".split())
_LINKING = set(
    stems(
        "user users like love enjoy prefer favourite favorite want wish need plan intend hope go went get got "
        "make made use own name call live work interested look feel felt think say said mention currently "
        "recently now also still longer anymore will can new one person people themselves himself herself "
        "nutzer nutzerin benutzer utilisateur usuario utente gebruiker пользователь 用 户 他 她".split()
    )
)
_IDLE = set("user i my their his her a an the s is am are m has have ve".split())
_TIMES = set(
    "today tonight tomorrow yesterday ago last next until till since through day days week weeks weekend month months "
    "year years spring summer autumn fall winter morning evening night christmas monday tuesday wednesday thursday "
    "friday saturday sunday".split()
) | set(MONTHS)
_WRITTEN_DATE = re.compile(
    rf"\b\d{{4}}-\d\d(-\d\d)?\b|\b(\d\d?(th)? )?({'|'.join(MONTHS)})\b( \d\d?(th)?\b)?(,? \d{{4}})?|\b(19|20)\d\d\b",
    re.I,
)


class Checked(NamedTuple):
    text: str
    support: Support


class Words(Text):
    """A text that also knows its words by their stems."""

    @cached_property
    def _stems(self) -> set[str]:
        return set(stems(self.words))

    def among(self, wanted: Sequence[str]) -> set[str]:
        return {
            word for word, stem in zip(wanted, stems([*wanted]), strict=True) if stem in self._stems or self.has(word)
        }


class _Message(Words):
    @cached_property
    def speaks_of_time(self) -> bool:
        return not is_english(self.text) or any(word in _TIMES or word[-1].isdigit() for word in self.words)

    @cached_property
    def _sentences(self) -> list[tuple[str, set[str]]]:
        return [(part, set(stems(words(part)))) for part in sentences(self.text)] or [("", set())]

    def sentence_with(self, wanted: set[str]) -> str:
        """The last of those that have the most; for an answer that has none, the first."""
        roots = set(stems([*wanted]))
        text, found = max(reversed(self._sentences), key=lambda pair: len(pair[1] & roots))
        span = None if found & roots else next(filter(None, map(self.find, wanted)), None)
        return text if found & roots else self.sentence(span) if span else self._sentences[0][0]


def content(text: str) -> list[str]:
    """The words of a statement that someone must have said."""
    found = [word for word in telling(words(text)) if word not in STOP and word not in _AGAINST]
    return list(dict.fromkeys(w for w, stem in zip(found, stems(found), strict=True) if stem not in _LINKING))


def gist(text: str) -> str:
    """Equal for two ways of writing one statement."""
    return " ".join(stems([word for word in words(text) if word not in _IDLE])) or text


def is_negative(text: str) -> bool:
    return not _AGAINST.isdisjoint(words(text))


def is_english(text: str) -> bool:
    """Word lists judge only what they can read."""
    return not {"i", "my", "the", "is", "we", "it", "and", "to", "you", "yes"}.isdisjoint(words(text))


class Statements:
    def __init__(self, evidence: Evidence, known: Sequence[str]) -> None:
        """`known` are the facts that the model was shown. A statement may name what they name."""
        self._evidence = evidence
        self._turns = {turn.line: (turn, _Message(turn.line.text)) for turn in evidence.turns}
        self._known = Words("\n".join(known))

    def is_timed(self, line: Line) -> bool:
        return self._turns[line][1].speaks_of_time

    def check(self, text: str, *, reword: bool = True) -> Checked:
        if len(text) > MAX_CHARS:
            raise Unsupported(f"it is longer than {MAX_CHARS} characters")
        if not (wanted := content(text)) or not self._turns:
            raise Unsupported("it says nothing about the user")
        turn, own, asked = max(
            ((turn, said.among(wanted), self._answered(turn, text, wanted)) for turn, said in self._turns.values()),
            key=lambda found: len(found[1]) + 0.9 * len(found[2] - found[1]),
        )
        if not own and turn.answer not in ("yes", "no"):
            asked = set()
        if self.is_timed(turn.line):  # "yesterday" may be written as its date
            wanted = [word for word in wanted if word in own or word in content(_WRITTEN_DATE.sub(" ", text))]
        missing = set(wanted) - asked - self._known.among(wanted)
        missing -= {word for _, said in self._turns.values() for word in said.among(wanted)}
        for source, other in self._evidence.others:
            if any(map(other.has, missing)):
                raise Unsupported(f"it appears only in {source}")
        names = set(words(" ".join(re.findall(r"(?<=\s)[A-Z]\w+|\d[\d.,]*", text))))
        if missing & names or 2 * len(missing) > len(wanted) or 3 * len(own | asked) < max(len(wanted), 1):
            raise Unsupported("the user did not write it")
        sentence = self._turns[turn.line][1].sentence_with(own)
        if not missing and (asked - own or is_negative(text) == is_negative(_clause(sentence, own))):
            return Checked(text, Support(turn.line, sentence[:MAX_CHARS], "inferred" if asked - own else "stated"))
        if not reword or len(sentence) > MAX_CHARS or questions(sentence) or asked - own:
            raise Unsupported("it is not in the user's words")
        return Checked(sentence, Support(turn.line, sentence, "stated"))

    @staticmethod
    def _answered(turn: Turn, text: str, wanted: Sequence[str]) -> set[str]:
        """The words that the statement may take from the question before it."""
        if turn.answer == "unsure" or (turn.answer == "no") != is_negative(text):
            return set()
        found = Words(turn.question.text).among(wanted) if turn.question.text else set()
        is_open = re.search(r"\b(what|which|where|when|who|how|or)\b", turn.question.text, re.I)
        return found if is_open or turn.answer or not YES.isdisjoint(turn.text.words) else set()


def _clause(sentence: str, wanted: set[str]) -> str:
    return " ".join(part for part in re.split(r"[,;，]|\bbut\b", sentence) if Words(part).among([*wanted]))
