"""Finding a phrase in a text, in any script, whatever its case, accents and punctuation."""

import re
import unicodedata
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import NamedTuple

# Scripts without spaces between words, and Hangul, whose words take particles: each character counts as a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff"
_MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"  # \w leaves out combining marks
_WORD = re.compile(
    rf"[{_UNSPACED}]|(?:(?<!\w)-)?\d+(?:[.,]\d+)*|(?:[^\W\d_{_UNSPACED}]|[{_MARKS}])+(?:['’]t\b|[+#]+)?"
    r"|[\u2600-\u27bf\U0001f300-\U0001faff]"
)
_SENTENCE_END = re.compile(r"[.!?؟]+[\"'”’)*_]*(?=\s|$)|[。！？\n]+")
_CHECKING = re.compile(
    r"\b(?P<before>(please|(can|could) you) (confirm|verify))\b"
    r"|\b(is|are|did I get) (that|this|these|it|everything) (all )?(right|correct)\?\s*$",
    re.I,
)
_OWN = re.compile(
    r"\b(I(['’]m| am| was)(?! (so |very )?(sorry|afraid|glad|happy|not|un|\w+ing\b))|my (name|favou?rite)"
    r"|I (?!would)(\w+ )?(live|work|like|love|enjoy|play|grew|used))\b[^.!?,;\n]*",
    re.I,
)
_ENDINGS = ("s", "es", "ed", "ing", "ly")
_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen twenty"
)
_NUMBERS = {word: str(n) for n, word in enumerate(_SMALL_NUMBERS.split())}
_SLACK = 3  # other words that may stand between the words of a reworded phrase

# These lists only sharpen the checks. In a language that they lack, the model's quote decides.
YES = frozenset(
    "yes yeah yep yup sure correct exactly indeed absolutely definitely "
    "ja jawohl genau oui si sim claro tak да evet 是 对 對 네 예 نعم हाँ 👍".split()
)
NO = frozenset(
    "no not nope nah never without don't doesn't didn't isn't aren't wasn't can't cannot won't haven't "
    "nein nicht kein keine non pas nao nunca nee niet nie нет не hayır 不 没 沒 لا नहीं".split()
)
GREETINGS = frozenset("hi hello hey thanks goodbye bye".split())
FILLERS = GREETINGS | frozenset("the and you that this okay thank please think good fine well just".split())
MONTHS = "january february march april may june july august september october november december".split()
HESITANT = frozenset("hm hmm uh um er maybe perhaps why what huh".split())


class Span(NamedTuple):
    start: int
    end: int
    exact: bool


@lru_cache(maxsize=20_000)
def _normal(word: str) -> str:
    word = unicodedata.normalize("NFKC", word).casefold().replace("’", "'")
    if word[-1].isdigit():
        number = re.sub(r",(?=\d{3}(?!\d))", "", word).replace(",", ".")
        return re.sub(r"^(-?\d+\.\d)0$", r"\1", number).removesuffix(".0")  # 12.50 is 12.5
    bare = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", word))
    return _NUMBERS.get(word) or unicodedata.normalize("NFC", bare)


def words(text: str) -> list[str]:
    return [_normal(word) for word in _WORD.findall(text)]


FIRST_PERSON = frozenset(
    words("i me my mine we our us ich mein meine meinen wir je j mon ma mes yo mi mis eu meu minha ik я мой")
)


def is_unspaced(word: str) -> bool:
    return re.fullmatch(f"[{_UNSPACED}]", word) is not None


def alike(one: str, other: str) -> bool:
    """Whether two words are forms of one word."""
    if one == other:
        return True
    if one[:3] != other[:3] or not (one + other).isalpha():
        return False
    shared = len(commonprefix([one, other]))  # noqa: RUF071
    short, long = sorted((one[shared:], other[shared:]), key=len)
    long = long[1:] if long[1:] in ("ing", "ed") and long[0] == one[shared - 1] else long  # run, running
    # Short words differ by little from other words, so they may differ only by a common ending.
    return len(long) <= 3 if shared >= 5 else shared >= 3 and short in ("", "e") and long in _ENDINGS


def telling(phrase: list[str]) -> list[str]:
    """The words of a phrase that carry its meaning, as far as their length shows it."""
    return [word for word in phrase if len(word) > 2 or not (word.isascii() and word.isalpha()) or word in NO] or phrase


class Text:
    def __init__(self, text: str) -> None:
        self.text = text

    @cached_property
    def _matches(self) -> list[re.Match[str]]:
        return list(_WORD.finditer(self.text))

    @cached_property
    def words(self) -> list[str]:
        return [_normal(match.group()) for match in self._matches]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for index, word in enumerate(self.words):
            places.setdefault(word[:3], []).append(index)
        return places

    def has(self, word: str) -> bool:
        return any(alike(word, self.words[index]) for index in self._places.get(word[:3], ()))

    def find(self, phrase: str, *, exact: bool = False) -> Span | None:
        """The last place of `phrase`: word for word, or else its words close together in some form and order."""
        if not (wanted := words(phrase)):
            return None
        for first in reversed(self._places.get(wanted[0][:3], ())):
            if self.words[first : first + len(wanted)] == wanted:
                return self._span(first, first + len(wanted) - 1, exact=True)
        if exact or any(len(word) == 1 and not word.isascii() for word in wanted):  # single characters keep order
            return None
        places = [
            [index for index in self._places.get(word[:3], ()) if alike(word, self.words[index])]
            for word in telling(wanted)
        ]
        for anchor in reversed(min(places, key=len)[-200:]):
            nearest = [min(indexes, key=lambda index: abs(index - anchor)) for indexes in places]
            span = self._span(min(nearest), max(nearest), exact=False)
            close = max(nearest) - min(nearest) < len(wanted) + _SLACK
            if close and not _SENTENCE_END.search(self.text[span.start : span.end]):
                return span
        return None

    def find_all(self, phrase: str) -> list[Span]:
        """Every place where `phrase` stands in order, in any form of its words."""
        wanted = words(phrase)
        firsts = self._places.get(wanted[0][:3], []) if wanted else []
        fitting = (first for first in firsts if first + len(wanted) <= len(self.words))
        found = (first for first in fitting if all(map(alike, wanted, self.words[first : first + len(wanted)])))
        last = len(wanted) - 1
        return [
            self._span(first, first + last, exact=self.words[first : first + last + 1] == wanted) for first in found
        ]

    def sentence(self, span: Span, reach: int = 120) -> str:
        """The sentence around `span`, as it was typed, without going further than `reach` on either side."""
        start, end = max(span.start - reach, 0), span.end + reach
        before = [match.end() for match in _SENTENCE_END.finditer(self.text, start, span.start + 1)]
        after = _SENTENCE_END.search(self.text, span.end, end)
        return self.text[before[-1] if before else start : after.end() if after else end].strip()

    def _span(self, first: int, last: int, *, exact: bool) -> Span:
        return Span(self._matches[first].start(), self._matches[last].end(), exact)


def sentences(text: str) -> list[str]:
    ends = [match.end() for match in _SENTENCE_END.finditer(text)]
    found = (text[start:end].strip() for start, end in zip([0, *ends], [*ends, len(text)], strict=True))
    return [sentence for sentence in found if sentence]


def questions(text: str) -> str:
    """The last few sentences of `text` that ask something, or what it asks the reader to confirm."""
    if checking := _CHECKING.search(last := text[-400:]):
        return last[checking.start() :] if checking["before"] else " ".join(sentences(last)[-3:])
    asked = [sentence for sentence in sentences(text[-4000:]) if re.search(r"[?？؟]\W*$", sentence[-8:])]
    return " ".join(sentence[-300:] for sentence in asked[-3:])


def self_descriptions(text: str) -> str:
    """The clauses in which the writer tells who they are, as an assistant with a persona does."""
    return ". ".join(match[0] for match in _OWN.finditer(text))


def is_to_the_reader(sentence: str) -> bool:
    """Whether it asks or addresses someone, and has nothing of its writer."""
    said = words(sentence)
    return FIRST_PERSON.isdisjoint(said) and bool(questions(sentence) or {"you", "your"}.intersection(said))
