"""Everything that Afterword raises.

AfterwordError
    InvalidInput        a message, id or file that cannot be taken; nothing was stored
        NotFound        no such user, memory or entity
    ConfigError         a setting, spec or schema that cannot be used
        SchemaMismatch  the client's model is not the one that its spec publishes
    StoreUnavailable    the database did not answer
    StoreVersionError   the database belongs to another release
    FlushError
        FlushTimeout    work was still pending when the time ran out
        DigestFailed    messages were set aside after failing
"""

from collections.abc import Iterable
from difflib import get_close_matches


class AfterwordError(Exception):
    pass


class InvalidInput(AfterwordError, ValueError):
    pass


class NotFound(InvalidInput):
    pass


class ConfigError(AfterwordError):
    pass


class SchemaMismatch(ConfigError):
    pass


class StoreUnavailable(AfterwordError):
    pass


class StoreVersionError(AfterwordError):
    pass


class FlushError(AfterwordError):
    pass


class FlushTimeout(FlushError, TimeoutError):
    pass


class DigestFailed(FlushError):
    pass


def choices(wrong: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name."""
    names = sorted(known)
    close = get_close_matches(wrong, names, n=2, cutoff=0.75)
    return f"did you mean {' or '.join(map(repr, close))}?" if close else f"use one of: {', '.join(names)}"
