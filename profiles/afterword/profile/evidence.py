"""Whether the user's own words support a value. Assistant, system and tool text is never evidence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from afterword.profile.words import HESITANT, NO, YES, Span, Text, questions, words
from afterword.text import to_json

_SHORTEST_STATEMENT = 3  # words; anything shorter implies something only as the answer to a question
_LONGEST_QUOTE = 400
_SOURCES = {"assistant": "the assistant's text", "tool": "a tool result", "system": "the system prompt"}


@dataclass(frozen=True, slots=True)
class Line:
    """A message, or the part of one, that a batch covers."""

    role: str
    text: str
    message: int = 0
    message_id: str = ""
    at: float = 0
    utc_offset: int = 0


class Support(NamedTuple):
    line: Line
    quote: str
    basis: str


class Unsupported(Exception):
    """The message is the reason that is recorded."""


class _Turn(NamedTuple):
    line: Line
    text: Text
    question: Text  # what the assistant asked just before

    def support(self, span: Span | None, basis: str) -> Support:
        span = span or Span(0, 0, False)
        return Support(self.line, self.text.sentence(span)[:_LONGEST_QUOTE], basis)

    def opens_with(self, kinds: frozenset[str]) -> bool:
        return bool(self.text.words) and self.text.words[0] in kinds


class Evidence:
    def __init__(self, lines: Sequence[Line], asked: str = "", prompt: str = "") -> None:
        """`asked` is the question that the previous batch ended on, and `prompt` the prompt's own wording."""
        self._turns: list[_Turn] = []
        self._others = [(_SOURCES[line.role], Text(line.text)) for line in lines if line.role != "user"]
        self._others.append((_SOURCES["assistant"], Text(asked)))
        self._prompt = Text(prompt)
        for line in lines:
            if line.role == "user":
                self._turns.insert(0, _Turn(line, Text(line.text), Text(asked)))  # the latest word counts
                asked = ""
            elif line.role == "assistant" and line.text.strip():
                asked = questions(line.text)

    def support(self, value: Any, label: str, quote: str | None = None, *, closed: bool = False) -> Support:
        """`label` is the field's name. `closed` says that the prompt itself lists the field's possible values."""
        if quote and (found := self._quoted(quote)):
            return self._rests_on(*found, value, label, closed)
        if isinstance(value, bool):
            support = self._affirmed(value, label)
        else:
            supports = [self._stated(part, label) for part in parts(value)]
            complete = [support for support in supports if support]
            support = max(complete, key=lambda s: s.line.message) if len(complete) == len(supports) > 0 else None
        if support:
            return support
        for part in parts(value):
            self._refuse_if_borrowed(part, closed)
        raise Unsupported("the quote is not the user's" if quote else "the user did not write it")

    def retraction(self, quote: str | None, value: Any) -> Support:
        if not quote or not (found := self._quoted(quote)):
            raise Unsupported("the quote is not the user's")
        turn, span = found
        named = any(turn.text.find(part) for part in parts(value))
        if len(turn.text.words) < _SHORTEST_STATEMENT and not turn.question.words and not named:
            raise Unsupported("the quoted words are too few to take it back")
        return turn.support(span, "stated" if named else "inferred")

    def _quoted(self, quote: str) -> tuple[_Turn, Span] | None:
        quote = max(re.split(r"\.\.\.|…", quote.removeprefix("user:")), key=len)
        found = [(turn, span) for turn in self._turns if (span := turn.text.find(quote))]
        return max(found, key=lambda pair: pair[1].exact, default=None)

    def _stated(self, phrase: str, label: str) -> Support | None:
        found = [(turn, span) for turn in self._turns if (span := _find(turn.text, phrase))]
        if found and not any(map(str.isalpha, phrase)):  # a bare number belongs where its field is talked about
            found = [pair for pair in found if any(map(pair[0].text.has, words(label)))] or found
        if found:
            turn, span = found[0]
            return turn.support(span, "stated" if span.exact else "inferred")
        agreeing = (turn for turn in self._turns if turn.opens_with(YES) and _find(turn.question, phrase))
        return next((turn.support(None, "inferred") for turn in agreeing), None)

    def _affirmed(self, value: bool, label: str) -> Support | None:
        """A true or false is never written out, so the field's name is looked for instead."""
        label = re.sub(r"^(is|has|wants|uses|likes|prefers|needs)_", "", label)
        for turn in self._turns:
            if span := turn.text.find(label):
                support = turn.support(span, "inferred")
                return support if NO.isdisjoint(words(support.quote)) == value else None
            if turn.question.find(label) and turn.opens_with(YES if value else NO):
                return turn.support(None, "inferred")
        return None

    def _rests_on(self, turn: _Turn, span: Span, value: Any, label: str, closed: bool) -> Support:
        spans = {part: _find(turn.text, part) for part in parts(value)}
        if spans and all(spans.values()):
            return turn.support(span, "stated" if all(span and span.exact for span in spans.values()) else "inferred")
        brief = len(turn.text.words) < _SHORTEST_STATEMENT
        for part in (part for part, place in spans.items() if not place):
            if _find(turn.question, part):
                if turn.opens_with(NO) or turn.opens_with(HESITANT):
                    raise Unsupported("the user did not agree to it")
                continue
            self._refuse_if_borrowed(part, closed)
            # A number or a date can be a new spelling of very few words, such as "yesterday".
            if brief and any(map(str.isalpha, part)) and not (closed and turn.question.words):
                raise Unsupported("the quoted words are too few to imply it")
        if isinstance(value, bool) and brief and not turn.text.find(label):
            if not turn.question.words or turn.opens_with(HESITANT):
                raise Unsupported("the quoted words are too few to imply it")
            if turn.question.find(label) and turn.opens_with(NO if value else YES):
                raise Unsupported("the user answered otherwise")
        return turn.support(span, "inferred")

    def _refuse_if_borrowed(self, phrase: str, closed: bool) -> None:
        if any(_find(turn.text, phrase) for turn in self._turns):
            return
        for source, text in self._others:
            if text.find(phrase):
                raise Unsupported(f"it appears only in {source}")
        if not closed and any(map(str.isalpha, phrase)) and self._prompt.find(phrase, exact=True):
            raise Unsupported("it appears only in the prompt")


def parts(value: Any) -> Iterator[str]:
    """The pieces of a value that someone could have written."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from parts(item)
    elif isinstance(value, str):
        yield value
    elif value is not None and not isinstance(value, bool):
        yield to_json(value).removesuffix(".0")


def _find(text: Text, phrase: str) -> Span | None:
    span = text.find(phrase)
    if not span and (date := re.fullmatch(r"(\d{4})-\d\d-0?(\d\d?)", phrase)):  # the month may be a word
        span = text.find(f"{date[2]} {date[1]}")
        return span and span._replace(exact=False)
    return span
