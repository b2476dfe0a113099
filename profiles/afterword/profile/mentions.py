"""Where forgotten values are mentioned, and those places masked.

In the turns that taught a value, every form of its words goes; where it was inferred, the quoted words do. Elsewhere
only the very phrase goes, and only where it can hardly mean something else.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from afterword import tokens
from afterword.masking import FORGOTTEN
from afterword.profile.evidence import parts
from afterword.profile.fold import Change
from afterword.profile.words import Span, Text, words
from afterword.rewriting import Rewrite, replace_spans


class Mentions:
    def __init__(self, values: Iterable[Any], kept: Iterable[Any] = ()) -> None:
        """A longer value that is `kept` shelters the words in it: York goes, and New York stays."""
        self._all = {part for value in values for part in parts(value)}
        self._phrases = {phrase: _is_also_a_word(phrase) for phrase in self._all if _is_distinctive(phrase)}
        exact = [words(phrase) for phrase in self._all]
        self._kept = {
            part for value in kept for part in parts(value) if words(part) not in exact and self.occur_in(part)
        }

    def occur_in(self, text: str) -> bool:
        said = Text(text)
        return any(said.find(phrase) for phrase in self._all if len(phrase) > 1)

    def cover(self, value: Any, taught: Sequence[Change] | None) -> bool:
        """Whether masking takes words out of `value`."""
        hide = self.masker([Change(change.op, (), change.value) for change in taught or ()])
        return any(hide(part) != part for part in parts(value))

    def masker(self, taught: Sequence[Change] | None) -> Rewrite:
        """`taught` are the forgotten changes that the text's own turn gave rise to."""

        def hide(text: str) -> str:
            said = Text(text)
            spans = [
                span
                for phrase, is_also_a_word in self._phrases.items()
                for span in said.find_all(phrase)
                if span.exact and not (is_also_a_word and text[span.start].islower())
            ]
            spans += [span for change in taught or () for span in _taught(said, change)]
            sheltered = [span for phrase in self._kept for span in said.find_all(phrase)] if spans else []
            masks = [
                (start, end, FORGOTTEN)
                for start, end, _ in spans
                if text[start - 1 : end + 1] != FORGOTTEN and not any(a <= start and end <= b for a, b, _ in sheltered)
            ]
            return replace_spans(text, masks)

        return hide


def _taught(said: Text, change: Change) -> list[Span]:
    spans = [span for part in parts(change.value) for span in said.find_all(part) or filter(None, [said.find(part)])]
    return spans or said.find_all(change.quote or "")


def _is_distinctive(phrase: str) -> bool:
    return len(phrase) >= (3 if any(map(str.isalpha, phrase)) else 5) or (len(phrase) > 1 and not phrase.isascii())


def _is_also_a_word(phrase: str) -> bool:
    """A name such as Will or Rose. The tokenizer's vocabulary serves as the list of everyday words."""
    return phrase.istitle() and tokens.count(f" {phrase.lower()}") == 1
