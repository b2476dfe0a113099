"""Where forgotten values are mentioned, and those places masked.

A text is masked wherever it stands. A number or a very short word could mean anything elsewhere, so it is masked only
in the turns that taught it. Where a value was inferred, it is the quoted words that are masked.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from afterword.masking import FORGOTTEN, replace_spans
from afterword.profile.evidence import parts
from afterword.profile.fold import Change
from afterword.profile.words import Text


class Mentions:
    def __init__(self, values: Iterable[Any]) -> None:
        self._phrases = {part for value in values for part in parts(value) if _is_distinctive(part)}

    def occur_in(self, text: str) -> bool:
        words = Text(text)
        return any(words.find(phrase) for phrase in self._phrases)

    def cover(self, value: Any, taught: Sequence[Change] | None) -> bool:
        """Whether masking takes words out of `value`."""
        hide = self.masker([Change(change.op, (), change.value) for change in taught or ()])
        return any(hide(part) != part for part in parts(value))

    def masker(self, taught: Sequence[Change] | None) -> Callable[[str], str]:
        """`taught` are the forgotten changes that the text's own turn gave rise to."""
        here = {part for change in taught or () for part in parts(change.value)}
        quotes = [change for change in taught or () if change.quote and change.basis != "stated"]

        def hide(text: str) -> str:
            words = Text(text)
            spans = [span[:2] for phrase in self._phrases | here for span in words.find_all(phrase)]
            spans += [
                span[:2] for phrase in self._phrases if not words.find_all(phrase) and (span := words.find(phrase))
            ]
            for change in quotes:
                if not any(words.find(part) for part in parts(change.value)):
                    spans += [span[:2] for span in words.find_all(change.quote or "")]
            masks = [(start, end, FORGOTTEN) for start, end in spans if text[start - 1 : end + 1] != FORGOTTEN]
            return replace_spans(text, masks)

        return hide


def _is_distinctive(phrase: str) -> bool:
    return len(phrase) >= (3 if any(map(str.isalpha, phrase)) else 5) or (len(phrase) > 1 and not phrase.isascii())
