"""The evidence check for a whole statement, which unlike a value is seldom the user's very words.

It may differ from them in grammar and in plain linking words, and in nothing else. Where the model has reworded more,
or has dropped or added a "not", the user's own clause is kept in its place.
"""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from os.path import commonprefix
from typing import NamedTuple

from afterword.knowledge import vocabulary
from afterword.knowledge.vocabulary import content, is_english, is_negative
from afterword.profile.evidence import Evidence, Line, Support, Turn, Unsupported
from afterword.profile.words import FIRST_PERSON, YES, Text, questions, sentences, words
from afterword.search.terms import stems

MAX_CHARS = 400
_REMARK = re.compile(r"(It|That|You)(['’](s|re)| (is|are|was|sounds))\b")
_SUPPOSED = re.compile(r"\W*(what if|if|suppose|imagine|pretend|wenn|falls|если)\b", re.I)


class Checked(NamedTuple):
    """`borrowed` are its words from the user's other messages. `refused` is why `text` is not the model's own."""

    text: str
    support: Support
    borrowed: Sequence[str] = ()
    refused: str | None = None


class Words(Text):
    """A text that knows its words in their other forms too."""

    @cached_property
    def _stems(self) -> set[str]:
        return set(stems(self.words))

    @cached_property
    def is_english(self) -> bool:
        return is_english(self.words)

    def among(self, wanted: Collection[str]) -> set[str]:
        pairs = zip(wanted, stems([*wanted]), strict=True)
        return {word for word, stem in pairs if stem in self._stems or self.has(word) or self._inflects(word)}

    def _inflects(self, word: str) -> bool:
        """Most languages change more of a word's end than English does."""
        if self.is_english or not word.isalpha():
            return False
        others = (self.words[place] for place in self._places.get(word[:3], ()))
        return any(len(commonprefix([word, other])) >= max(3, min(len(word), len(other)) - 2) for other in others)  # noqa: RUF071


class _Message(Words):
    @cached_property
    def speaks_of_time(self) -> bool:
        return vocabulary.speaks_of_time(self.words)

    @cached_property
    def _sentences(self) -> list[Words]:
        return [Words(part) for part in sentences(self.text)] or [Words("")]

    def sentence_with(self, wanted: set[str]) -> str:
        """The last of those that have the most; for an answer that has none, the first."""
        starts = {word[:3] for word in wanted}
        likely = [part for part in reversed(self._sentences) if not starts.isdisjoint(part._places)]
        likely.sort(key=lambda part: -len(wanted.intersection(part.words)))
        return max(likely[:5], key=lambda part: len(part.among(wanted)), default=self._sentences[0]).text


class Statements:
    def __init__(self, evidence: Evidence, known: Sequence[str]) -> None:
        """`known` are the facts that the model was shown. A statement may name what they name."""
        self._evidence = evidence
        self._turns = {turn.line: (turn, _Message(turn.line.text)) for turn in evidence.turns}
        self._questions = {turn.line: _answered(turn) for turn in evidence.turns}
        self._known = Words("\n".join(known))

    def is_timed(self, line: Line) -> bool:
        return self._turns[line][1].speaks_of_time

    def check(self, text: str, *, reword: bool = True) -> Checked:
        if len(text) > MAX_CHARS:
            raise Unsupported(f"it is longer than {MAX_CHARS} characters")
        if not (wanted := content(text)) or not self._turns or _is_small_talk(text, wanted):
            raise Unsupported("it says nothing about the user")
        denies = is_negative(text)
        turn, message, own, asked = max(
            (
                (turn, said, said.among(wanted), self._asked(turn, denies, wanted))
                for turn, said in self._turns.values()
            ),
            key=lambda found: len(found[2]) + 0.9 * len(found[3] - found[2]),
        )
        asked = asked - own if own or turn.answer in ("yes", "no") else set()
        sentence = message.sentence_with(own)
        if vocabulary.points_to_a_date(words(sentence)):  # "yesterday" may be written as its date
            undated = content(vocabulary.WRITTEN_DATE.sub(" ", text))
            wanted = [word for word in wanted if word in own or word in undated]
        others = set(wanted) - own - asked
        sources = [self._known, *(said for _, said in self._turns.values())] if others else []
        borrowed = set[str]().union(*(source.among(others) for source in sources))
        missing = others - borrowed
        foreign = next((source for source, other in self._evidence.others if any(map(other.has, missing))), None)
        why = f"it appears only in {foreign}" if foreign else "the user did not write it"
        if 3 * len(own | asked) < max(len(wanted), 1):
            raise Unsupported(why)

        clause = _clause(sentence, own)
        is_of_the_user = not FIRST_PERSON.isdisjoint(words(clause))
        if _SUPPOSED.match(clause) or (not asked and questions(clause) and not is_of_the_user):
            raise Unsupported("the user only asked or supposed it")
        if not asked and self._evidence.is_the_assistants(" ".join(wanted), sentence):
            raise Unsupported("the user said it of the assistant")
        support = Support(turn.line, sentence[:MAX_CHARS], "inferred" if asked else "stated")
        if not missing and (asked or denies == is_negative(clause)):
            return Checked(text, support, sorted(borrowed))
        stands_alone = not FIRST_PERSON.isdisjoint(words(sentence)) or not (foreign or message.is_english)
        if not reword or not stands_alone or len(clause) > MAX_CHARS or questions(clause) or asked:
            raise Unsupported(why if missing else "the user said the opposite")
        return Checked(clause, support, refused=foreign and why)

    def _asked(self, turn: Turn, denies: bool, wanted: Sequence[str]) -> set[str]:
        """The words that a statement may take from the question before the turn."""
        question = self._questions[turn.line]
        return question.among(wanted) if question and (turn.answer == "no") == denies else set()


def _is_small_talk(text: str, wanted: Sequence[str]) -> bool:
    """A question, or a remark that means nothing without the line before it: "That's amazing!"."""
    is_remark = _REMARK.match(text) and len(wanted) < 2 and (FIRST_PERSON | {"user"}).isdisjoint(words(text))
    return text.endswith("?") or bool(is_remark)


def _answered(turn: Turn) -> Words | None:
    """The question before the turn, if the turn answers it."""
    if not turn.question.text or turn.answer == "unsure":
        return None
    is_open = re.search(r"\b(what|which|where|when|who|how|or)\b", turn.question.text, re.I)
    return Words(turn.question.text) if is_open or turn.answer or not YES.isdisjoint(turn.text.words) else None


def _clause(sentence: str, wanted: set[str]) -> str:
    """The least of the sentence that holds the words."""
    spans = [(span, Words(sentence[slice(*span)]).among(wanted)) for span in vocabulary.clauses(sentence)]
    most = set[str]().union(*(found for _, found in spans))
    holding = [span for span, found in spans if found == most][-1:] or [span for span, found in spans if found]
    if not most:
        return sentence
    return re.sub(r"^(but|and|aber|und|mais|et|pero|y|но|и)\s", "", sentence[holding[0][0] : holding[-1][1]]).strip(
        " ,;"
    )
