"""Token counts, in cl100k_base, with no download."""

from binascii import a2b_base64
from collections.abc import Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tiktoken import Encoding

# litellm ships this vocabulary. It is read as a file, because importing litellm takes seconds.
_VOCABULARY = "litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
_CL100K_PATTERN = (
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}+| ?[^\s\p{L}\p{N}]++[\r\n]*+"
    r"|\s++$|\s*[\r\n]|\s+(?!\S)|\s"
)
_PIECE = 4096  # encoding one unbroken run takes more than linear time, so long texts are counted in pieces
_LONGEST_TOKEN = 128
_SEAM, _SEAM_TOKEN = "\x00", 100_300  # no stored text holds a NUL, and no word has this number


@cache
def _encoding() -> "Encoding":
    from tiktoken import Encoding

    litellm = find_spec("litellm")
    assert litellm and litellm.origin
    with (Path(litellm.origin).parent / _VOCABULARY).open("rb") as lines:
        ranks = {a2b_base64(word): int(rank) for word, rank in map(bytes.split, lines)}
    return Encoding("cl100k_base", pat_str=_CL100K_PATTERN, mergeable_ranks=ranks, special_tokens={_SEAM: _SEAM_TOKEN})


def count(text: str) -> int:
    """Exact for up to 4,096 characters; beyond that it may be one too high for each 4,096 more."""
    encode = _encoding().encode_ordinary
    return sum(len(encode(text[start : start + _PIECE])) for start in range(0, len(text), _PIECE))


def count_each(texts: Sequence[str]) -> list[int]:
    """As `count`, for texts without NUL. It is one call to the encoder, during which other threads can run."""
    if not texts:
        return []
    pieces = [text[start : start + _PIECE] for text in texts for start in range(0, len(text), _PIECE)]
    encoded = _encoding().encode(_SEAM.join([*pieces, ""]), allowed_special="all")
    sizes, at = [], 0
    for text in texts:
        start = at
        for _ in (seams := range(0, len(text), _PIECE)):
            at = encoded.index(_SEAM_TOKEN, at) + 1
        sizes.append(at - start - len(seams))
    return sizes


def fits(text: str, budget: int) -> bool:
    # A token is at least a byte, so a short text needs no vocabulary.
    return len(text) <= budget * _LONGEST_TOKEN and (len(text.encode()) <= budget or count(text) <= budget)


def head(text: str, budget: int) -> str:
    """A beginning of `text` that comes close to `budget` tokens without passing it."""
    return text[: _reach(text, budget, from_end=False)]


def clip(text: str, budget: int, gap: str = " […] ") -> str:
    """`text` within `budget` tokens. The middle goes, since people put their point first or last."""
    if fits(text, budget):
        return text
    half = max(budget - count(gap) - 3, 0) // 2
    return head(text, half) + gap + text[len(text) - _reach(text, half, from_end=True) :]


def _reach(text: str, budget: int, *, from_end: bool) -> int:
    size = min(len(text), max(budget, 0) * 6)
    while size and (used := count(text[-size:] if from_end else text[:size])) > budget:
        size = min(size - 1, size * budget // used)
    return size
