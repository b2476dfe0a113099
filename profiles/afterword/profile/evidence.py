"""Whether the user's own words support a value. Assistant, system and tool text is never evidence."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from afterword.profile.fold import Change
from afterword.profile.words import (
    FILLERS,
    HESITANT,
    MONTHS,
    NO,
    YES,
    Span,
    Text,
    is_to_the_reader,
    questions,
    self_descriptions,
    sentences,
    telling,
    words,
)
from afterword.text import to_json

_ALSO_YES = (
    "i am",
    "i do",
    "i have",
    "of course",
    "that s right",
    "that is right",
    "that s correct",
    "that is correct",
)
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

    def behind(self, change: Change, session_id: str) -> Change:
        """`change`, resting on these words."""
        change = replace(change, at=self.line.at, message=self.line.message, message_id=self.line.message_id)
        return replace(change, session_id=session_id, quote=self.quote, basis=self.basis)


class Unsupported(Exception):
    """The message is the reason that is recorded."""


class Turn(NamedTuple):
    line: Line
    text: Text
    question: Text  # what the assistant asked just before

    def support(self, span: Span | None, basis: str) -> Support:
        span = span or Span(0, 0, False)
        return Support(self.line, self.text.sentence(span)[:_LONGEST_QUOTE], basis)

    @property
    def answer(self) -> str:
        """How the message opens: "yes", "no", "unsure", or "" for anything else."""
        opening = words(re.split(r"[,.;:!?\n，。]", self.text.text.lstrip()[:200])[0])[:4]
        if not NO.isdisjoint(opening):
            return "no"
        if opening and opening[0] in HESITANT:
            return "unsure"
        return "yes" if opening and (opening[0] in YES or " ".join(opening) in _ALSO_YES) else ""

    def says_little(self, span: Span) -> bool:
        """Whether the quoted words could imply anything only as the answer to a question."""
        said = words(self.text.text[span.start : span.end])
        empty = YES | NO | HESITANT | FILLERS
        return len(said) < 3 and all(
            word in empty or (len(word) < 3 and word.isascii() and word.isalpha()) for word in said
        )


class Evidence:
    def __init__(self, lines: Sequence[Line], asked: str = "", prompt: str = "") -> None:
        """`asked` is what the assistant said just before the batch, and `prompt` the prompt's own wording."""
        self.turns: list[Turn] = []
        self.others = [(_SOURCES[line.role], Text(line.text)) for line in lines if line.role != "user"]
        self.others.append((_SOURCES["assistant"], Text(asked)))
        self._prompt = Text(prompt)
        self._persona = Text(self_descriptions("\n".join(line.text for line in lines if line.role == "assistant")))
        asked = questions(asked)
        for line in lines:
            if line.role == "user":
                self.turns.insert(0, Turn(line, Text(line.text), Text(asked)))  # the latest word counts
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
            self.refuse_if_borrowed(part, closed=closed)
        raise Unsupported("the quote is not the user's" if quote else "the user did not write it")

    def retraction(self, quote: str | None, value: Any) -> Support:
        if not quote or not (found := self._quoted(quote)):
            raise Unsupported("the quote is not the user's")
        turn, span = found
        named = any(turn.text.find(part) for part in parts(value))
        is_reaction = len(turn.text.words) < 2 or turn.answer in ("yes", "unsure")
        if turn.says_little(span) and is_reaction and not turn.question.words and not named:
            raise Unsupported("the quoted words are too few to take it back")
        return turn.support(span, "stated" if named else "inferred")

    def repeats(self, quote: str, before: int) -> list[Support]:
        """The earlier messages in which the user wrote the very same sentence."""
        turns = [turn for turn in self.turns if turn.line.message < before and quote in turn.line.text]
        return [Support(turn.line, quote, "stated") for turn in turns if quote in sentences(turn.line.text)]

    def is_the_assistants(self, phrase: str, sentence: str) -> bool:
        """Whether the user's `sentence` only takes up what the assistant said of itself: "Nice to meet you, Max"."""
        return bool(self._persona.find(phrase)) and is_to_the_reader(sentence)

    def _quoted(self, quote: str) -> tuple[Turn, Span] | None:
        quote = max(re.split(r"\.\.\.|…", quote.removeprefix("user:")), key=len)
        found = [(turn, span) for turn in self.turns if (span := turn.text.find(quote))]
        return max(found, key=lambda pair: pair[1].exact, default=None)

    def _stated(self, phrase: str, label: str) -> Support | None:
        found = [(turn, span) for turn in self.turns if (span := _find(turn.text, phrase))]
        if found and all(self.is_the_assistants(phrase, turn.text.sentence(span)) for turn, span in found):
            raise Unsupported("the user said it of the assistant")
        if found and not any(map(str.isalpha, phrase)):  # a bare number belongs where its field is talked about
            found = [pair for pair in found if any(map(pair[0].text.has, words(label)))] or found
        if found:
            turn, span = found[0]
            return turn.support(span, "stated" if span.exact else "inferred")
        if phrase.endswith("?"):  # to answer a question is not to have asked it
            return None
        agreeing = (turn for turn in self.turns if turn.answer == "yes" and _find(turn.question, phrase))
        return next((turn.support(None, "inferred") for turn in agreeing), None)

    def _affirmed(self, value: bool, label: str) -> Support | None:
        """A true or false is never written out, so the field's name is looked for instead."""
        label = re.sub(r"^(is|has|wants|uses|likes|prefers|needs)_", "", label)
        for turn in self.turns:
            if span := turn.text.find(label):
                clause = re.split(r"[,;.!?]", turn.text.text[max(span.start - 100, 0) : span.start])[-1]
                return turn.support(span, "inferred") if NO.isdisjoint(words(clause)) == value else None
            if turn.question.find(label) and turn.answer == ("yes" if value else "no"):
                return turn.support(None, "inferred")
        return None

    def _rests_on(self, turn: Turn, span: Span, value: Any, label: str, closed: bool) -> Support:
        spans = {part: _find(turn.text, part) for part in parts(value)}
        if spans and all(spans.values()):
            return turn.support(span, "stated" if all(span and span.exact for span in spans.values()) else "inferred")
        little = turn.says_little(span)
        for part in (part for part, place in spans.items() if not place):
            if _find(turn.question, part):
                if turn.answer in ("no", "unsure"):
                    raise Unsupported("the user did not agree to it")
                continue
            self.refuse_if_borrowed(part, closed=closed)
            if little and not (closed and turn.question.words and turn.answer != "unsure"):
                raise Unsupported("the quoted words are too few to imply it")
        if isinstance(value, bool) and little:
            if not turn.question.words or turn.answer == "unsure":
                raise Unsupported("the quoted words are too few to imply it")
            if turn.question.find(label) and turn.answer == ("no" if value else "yes"):
                raise Unsupported("the user answered otherwise")
        return turn.support(span, "inferred")

    def refuse_if_borrowed(self, phrase: str, *, closed: bool = False, asked: bool = False) -> None:
        """With `asked`, it is enough that the assistant asked the user about it."""
        if any(_find(turn.text, phrase) or (asked and turn.question.find(phrase)) for turn in self.turns):
            return
        wanted = telling(words(phrase))
        foreign = [
            word for word in wanted if not any(turn.text.has(word) or turn.question.has(word) for turn in self.turns)
        ]
        for source, text in self.others:
            if text.find(phrase) or 2 * sum(len(word) > 3 and text.has(word) for word in foreign) >= len(wanted) > 0:
                raise Unsupported(f"it appears only in {source}")
        if not closed and not asked and any(map(str.isalpha, phrase)) and self._prompt.find(phrase, exact=True):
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
    """Also as people write a date, a long number or an address."""
    if date := re.fullmatch(r"(\d{4})-(0[1-9]|1[0-2])-0?(\d\d?)", phrase):
        month = MONTHS[int(date[2]) - 1]
        others = (text.find(f"{date[3]} {name} {date[1]}") for name in (month, month[:3]))
    elif re.fullmatch(r"\+?\d{7,20}", phrase):
        spaced = re.finditer(r"(?<!\d)" + r"[ ().-]{0,2}".join(phrase.lstrip("+")) + r"(?!\d)", text.text)
        others = (Span(*match.span(), False) for match in spaced)
    else:
        others = (text.find(rest) for rest in re.findall(r"^https?://(.+)", phrase))
    return text.find(phrase, exact=bool(date)) or next((span._replace(exact=False) for span in others if span), None)
