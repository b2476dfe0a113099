"""What can go wrong with a call, sorted by what to do about it."""

import os
import random
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from enum import Enum, auto

from afterword.text import clean, one_line

FIRST_BACKOFF = 0.5
_LONGEST_RETRY_AFTER = 3600


class Kind(Enum):
    BARRED = auto()  # a bad key, no quota, no such model: nothing will work until someone acts
    BUSY = auto()  # a rate limit
    SLOW = auto()  # a timeout
    FLAKY = auto()  # a 5xx or no connection: most likely the provider
    REFUSED = auto()  # another 4xx: this batch, or every request of this form
    TOO_LONG = auto()
    GARBLED = auto()  # an empty, cut-off or unreadable reply


class Fault(Exception):
    """Its message is safe to log. `detail` is the provider's own, which may quote the user."""

    def __init__(self, kind: Kind, cause: str, detail: str = "", retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.kind, self.detail, self.retry_after = kind, detail, retry_after


def backoff(failures: int, longest: float = 60) -> float:
    """Seconds to wait, with jitter so that workers do not return together."""
    return min(FIRST_BACKOFF * 2.0 ** min(failures, 20), longest) * random.uniform(0.5, 1)


def classify(error: BaseException, api_key: str | None) -> Fault:
    """For what litellm raises."""
    import litellm.exceptions as errors

    status = _status(error)
    detail = _without_secrets(one_line(clean(str(error))), api_key)[:500]

    def fault(kind: Kind, cause: str) -> Fault:
        return Fault(kind, cause, detail, _retry_after(error))

    if isinstance(error, errors.ContextWindowExceededError) or status == 413 or "Request too large" in str(error):
        return fault(Kind.TOO_LONG, "the batch is too long for the model")
    if isinstance(error, errors.AuthenticationError) or status == 401:
        return fault(Kind.BARRED, "the API key is missing or wrong (HTTP 401)")
    if status == 402 or (status == 429 and _is_out_of_quota(error)):
        return fault(Kind.BARRED, f"the quota is exhausted (HTTP {status})")
    if status == 404:
        return fault(Kind.BARRED, "the model or its address was not found (HTTP 404)")
    if status == 429:
        return fault(Kind.BUSY, "the provider's rate limit was reached (HTTP 429)")
    if isinstance(error, errors.Timeout | TimeoutError):
        return fault(Kind.SLOW, "the call timed out")
    if isinstance(status, int) and 400 <= status < 500 and status not in (408, 409):
        return fault(Kind.REFUSED, f"the provider refused the request (HTTP {status})")
    if isinstance(error, errors.APIConnectionError) or "Connection error" in detail:
        return fault(Kind.FLAKY, "the provider cannot be reached")
    return fault(Kind.FLAKY, f"the provider failed ({f'HTTP {status}' if status else type(error).__name__})")


def _status(error: BaseException) -> int | None:
    """The provider's own. litellm makes a 429 of any error that has the words "rate limit", even in a quote."""
    status, inner = getattr(error, "status_code", None), error.__cause__ or error.__context__
    return _status(inner) or status if inner and status == 429 else status


def _is_out_of_quota(error: BaseException) -> bool:
    """Gemini speaks of a quota for its limits a minute too, but then says when to come back."""
    return bool(re.search("insufficient_quota|exceeded your current quota", str(error))) and _retry_after(error) is None


def _retry_after(error: BaseException) -> float | None:
    headers = getattr(error, "litellm_response_headers", None) or {}
    value = next((str(value) for name, value in headers.items() if name.lower() == "retry-after"), "")
    if not value and (hint := re.search(r"(?:retry|try again) in (\d+(?:\.\d+)?)s\b", str(error))):
        value = hint[1]
    with suppress(ValueError):
        seconds = float(value) if value[:1].isdigit() else parsedate_to_datetime(value).timestamp() - time.time()
        return min(max(seconds, 0), _LONGEST_RETRY_AFTER)
    return None


def _without_secrets(text: str, api_key: str | None) -> str:
    secrets = [value for name, value in os.environ.items() if re.search("KEY|TOKEN|SECRET|PASSWORD", name)]
    for secret in [api_key or "", *secrets]:
        if len(secret) >= 8:
            text = text.replace(secret, "[secret]")
    return re.sub(r"(?<=://)[^/\s@]+@", "[secret]@", text)
