"""What words do in a statement. The lists only sharpen the checks: what they cannot read stays in the user's words."""

import re

from afterword.profile.words import FIRST_PERSON, GREETINGS, MONTHS, NO, telling, words
from afterword.search.terms import STOP, stems


def _listed(*texts: str) -> frozenset[str]:
    return frozenset(words(" ".join(texts)))


_AGAINST = NO | _listed("dislike dislikes disliked hate hates hated avoid avoids stopped quit former")
_FOR = _listed("like likes love loves enjoy enjoys prefer prefers want wants")
_GRAMMAR = STOP | FIRST_PERSON | GREETINGS
_GRAMMAR |= _listed(
    "der die das den dem ein eine einen einer ist bin sind hat habe haben und mit von bei für seit als sein seine ihr",
    "ihre les une des est suis sont avec dans pour son ses una los las del está estoy soy tiene tengo con para por sus",
    "uma tem tenho com sono het een heeft heb его есть",
    "用 户 他 她 的 是 有 ユ ー ザ は が を に で す ま 사 용 자 는 은",
)
_LINKING = frozenset(
    stems(
        words(
            "user like love enjoy prefer favourite favorite want wish need plan intend hope go went get got make made "
            "use own name call live work interested look feel felt think say said mention currently recently now also "
            "still longer anymore will can new one person people themselves himself herself old year nutzer nutzerin "
            "benutzer benutzerin utilisateur utilisatrice usuario usuaria utente gebruiker пользователь"
        )
    )
)
_RELATIVE = _listed(
    "today tonight tomorrow yesterday ago last next this spring summer autumn fall winter christmas weekend monday",
    "tuesday wednesday thursday friday saturday sunday",
    *MONTHS,
)
_TIMES = _RELATIVE | _listed("until till since through day days week weeks fortnight month months year years")
_MONTH = "|".join(MONTHS)
WRITTEN_DATE = re.compile(
    rf"\b\d{{4}}-\d\d(-\d\d)?\b|\b(\d\d?(th)? )?({_MONTH})\b( \d\d?(th)?\b)?(,? \d{{4}})?|\b(19|20)\d\d\b", re.I
)
_JOINT = re.compile(r"[,;，、]\s*|\s(?=(?:but|and|aber|und|mais|et|pero|y|но|и)\s)")


def content(text: str) -> list[str]:
    """The words of a statement that someone must have said."""
    found = [word for word in telling(words(text)) if word not in _GRAMMAR and word not in _AGAINST]
    found = [word for word, stem in zip(found, stems(found), strict=True) if stem not in _LINKING]
    return list(dict.fromkeys(found + words(" ".join(re.findall(r"(?<=\s)(?!I\b)[A-Z]{1,3}\b", text)))))


def gist(text: str) -> str:
    """Equal for "I like rye" and "The user likes rye", and not for "liked"."""
    plain = re.sub(r"['’](s|m|ve)\b|\b(?:[Tt]he|[Aa]n|a|^A)\s", " ", text)
    idle = ("user", "i", "my", "their", "his", "her", "is", "am", "are", "has", "have")
    return " ".join(re.sub(r"(?<=...)e?s$|(?<=...)e$", "", word) for word in words(plain) if word not in idle) or text


def is_negative(text: str) -> bool:
    return not _AGAINST.isdisjoint(words(text))


def is_english(said: list[str]) -> bool:
    return not {"i", "my", "the", "is", "it", "its", "and", "to", "you", "yes", "what", "of"}.isdisjoint(said)


def speaks_of_time(said: list[str]) -> bool:
    return not is_english(said) or any(word in _TIMES or word[-1].isdigit() for word in said)


def points_to_a_date(said: list[str]) -> bool:
    return not is_english(said) or not _RELATIVE.isdisjoint(said)


def clauses(sentence: str) -> list[tuple[int, int]]:
    """Where each begins and ends. An item of a list stays with its verb, and so with any "not" before that."""
    found: list[tuple[int, int]] = []
    starts = [0, *(match.end() for match in _JOINT.finditer(sentence))]
    for start, end in zip(starts, [*starts[1:], len(sentence)], strict=True):
        said = words(sentence[start:end])
        has_verb = not (FIRST_PERSON | _FOR | _AGAINST | {"but"}).isdisjoint(said)
        if found and not has_verb and (len(said) < 4 or is_negative(sentence[slice(*found[-1])])):
            start = found.pop()[0]
        found.append((start, end))
    return found
