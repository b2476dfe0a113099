"""Forgetting a value reads all of a user's texts. Most cannot mention it, which shows without splitting them."""

from collections.abc import Iterable, Sequence
from typing import Any

from afterword.profile.evidence import parts
from afterword.profile.fold import Change
from afterword.profile.mentions import Mentions
from afterword.profile.words import words
from afterword.rewriting import Rewrite


class SiftedMentions(Mentions):
    """Outside the turns that taught it only the very phrase is masked, and an ASCII text that holds the phrase holds
    the letters of each of its words. Digits can be spelt out, so they prove nothing.
    """

    def __init__(self, values: Iterable[Any], kept: Iterable[Any] = ()) -> None:
        super().__init__(values := list(values), set(parts(list(kept))))
        self._clues = {max(filter(str.isalpha, words(part)), key=len, default="") for part in parts(values)}
        self._hide = super().masker(None)

    def masker(self, taught: Sequence[Change] | None) -> Rewrite:
        return super().masker(taught) if taught else self._sifted

    def _sifted(self, text: str) -> str:
        return self._hide(text) if not text.isascii() or any(map(text.lower().__contains__, self._clues)) else text
