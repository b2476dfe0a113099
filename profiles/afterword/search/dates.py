"""The times that a query names, as in "in May 2023" or "2024-02-29". Months are read in English."""

import re

import numpy as np
from numpy.typing import NDArray

from afterword.profile.words import MONTHS

_DAY, _YEAR = r"(\d\d?)(?:st|nd|rd|th)?\b", r"((?:19|20)\d\d)\b"
_WORDED = re.compile(rf"\b(?:{_DAY} (?:of )?|(in|of|last|this) )?({'|'.join(MONTHS)})\b(?: {_DAY})?(?:,? {_YEAR})?")
_ISO = re.compile(rf"\b{_YEAR}(?:-(0[1-9]|1[0-2])(?:-(\d\d))?)?\b")
_TOLD_WITHIN = 7  # days; people tell of a thing soon after it


def closeness(query: str, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """From 0 to 1 for each time."""
    named = [
        (year, MONTHS.index(month) + 1, before or after)
        for before, lead, month, after, year in _WORDED.findall(query.lower())
        if before or lead or after or year or month not in ("may", "march")
    ] or _ISO.findall(query)
    result = np.zeros(len(times))
    days = (times // 86400).astype("int64").astype("datetime64[D]")
    for year, month, day in named[:4]:
        years = np.full(len(days), year, "datetime64[Y]") if year else days.astype("datetime64[Y]")
        start = years.astype("datetime64[M]") + (int(month or 1) - 1)
        weight = 1.0 * (days.astype("datetime64[M]") == start) if month else 0.5 * (days.astype(years.dtype) == years)
        if day:
            since = (days - start.astype("datetime64[D]")).astype("int64") - (int(day) - 1)
            weight = np.maximum(weight / 2, (since >= -1) & (since <= _TOLD_WITHIN))
        result = np.maximum(result, weight)
    return result
