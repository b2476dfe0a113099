"""Marking one profile against its labels, and adding the marks up."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Literal, NamedTuple

from afterword.profile.fold import identity
from afterword.profile.lines import shown
from afterword_worker.evaluation.cases import Case, Label


class Stored(NamedTuple):
    """`position` is that of the last message that it rests on."""

    field: str
    value: Any
    quote: str | None = None
    position: float = math.inf


@dataclass(frozen=True)
class Mark:
    """`wanted` is False for a value that the labels allow but do not ask for."""

    field: str
    verdict: Literal["right", "wrong", "stale", "missing"]
    value: Any = None
    expected: Any = None
    quote: str | None = None
    wanted: bool = False


@dataclass(frozen=True)
class Result:
    id: str
    digest: str
    marks: list[Mark]
    summary: str | None = None
    facts: list[str] = field(default_factory=list)
    turns: int = 0
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0
    seconds: float = 0
    error: str | None = None

    @property
    def is_exact(self) -> bool:
        return self.error is None and all(mark.verdict == "right" for mark in self.marks)


def matches(value: Any, label: Any) -> bool:
    if isinstance(label, dict):
        return isinstance(value, dict) and all(matches(value.get(key), part) for key, part in label.items())
    if value is None or label is None:
        return False
    found, wanted = str(identity(shown(value))), str(identity(shown(label)))
    if isinstance(label, str) and not isinstance(value, int | float):
        return wanted in found
    return found.removesuffix(".0") == wanted.removesuffix(".0")


def mark(case: Case, stored: Sequence[Stored]) -> list[Mark]:
    """A value is stale when it is wrong and the user gave the right one after it."""
    unmet = {name: list(labels) for name, labels in case.labels.items()}
    marks, wrong = [], []
    for item in stored:
        fitting = [label for label in case.labels.get(item.field, ()) if any(matches(item.value, one) for one in label)]
        met = [label for label in fitting if label in unmet[item.field]]
        unmet[item.field] = [label for label in unmet.get(item.field, ()) if label not in met]
        if fitting:
            marks.append(
                Mark(item.field, "right", item.value, fitting[0][0], item.quote, any(None not in m for m in met))
            )
        else:
            wrong.append(item)
    for item in wrong:
        expected = next(iter(unmet[item.field]), [None])
        verdict: Any = "stale" if _last_said(case, expected) > item.position else "wrong"
        marks.append(Mark(item.field, verdict, item.value, expected[0], item.quote))
    missing = ((name, label) for name, labels in unmet.items() for label in labels if None not in label)
    return marks + [Mark(name, "missing", expected=label[0], wanted=True) for name, label in missing]


def _last_said(case: Case, label: Label) -> int:
    said = ((place, message.text) for place, message in enumerate(case.messages) if message.role == "user")
    return max((place for place, text in said if any(matches(text, one) for one in label)), default=-1)


def interval(right: int, of: int) -> tuple[float, float]:
    """Wilson's, at 95%."""
    if not of:
        return 0, 1
    middle, spread = right + 1.92, 1.96 * math.sqrt(right * (of - right) / of + 0.96)
    return round(max((middle - spread) / (of + 3.84), 0), 3), round(min((middle + spread) / (of + 3.84), 1), 3)


def total(amounts: Sequence[Any]) -> Any:
    """None if any is not known."""
    return None if None in amounts else sum(amounts)


def report(results: Sequence[Result]) -> dict[str, Any]:
    by_field = defaultdict[str, list[Mark]](list)
    for each in (each for result in results for each in result.marks):
        by_field[each.field].append(each)
    exact = sum(result.is_exact for result in results)
    totals = ("turns", "calls", "input_tokens", "output_tokens", "cost")
    return {
        "conversations": len(results),
        "exactly_right": exact,
        "interval": interval(exact, len(results)),
        **_rates([each for marks in by_field.values() for each in marks]),
        "fields": {name: _rates(marks) for name, marks in sorted(by_field.items())},
        **{name: total([getattr(result, name) for result in results]) for name in totals},
        "median_seconds": round(median([result.seconds for result in results] or [0]), 2),
        "longest_seconds": round(max((result.seconds for result in results), default=0), 2),
        "misses": [{"id": r.id, **vars(each)} for r in results for each in r.marks if each.verdict != "right"],
        "errors": [{"id": result.id, "error": result.error} for result in results if result.error],
    }


def _rates(marks: Sequence[Mark]) -> dict[str, Any]:
    counts = Counter(each.verdict for each in marks)
    stored, wanted = len(marks) - counts["missing"], sum(each.wanted for each in marks)
    return {
        "stored": stored,
        "wanted": wanted,
        "precision": round(counts["right"] / stored, 3) if stored else None,
        "recall": round(1 - counts["missing"] / wanted, 3) if wanted else None,
        "stale": counts["stale"],
    }


def compare(before: Sequence[Result], after: Sequence[Result]) -> dict[str, Any]:
    """On the conversations that both have. `chance` is McNemar's: how often luck alone would differ as much."""
    old = {result.digest: result for result in before}
    pairs = [(old[result.digest], result) for result in after if result.digest in old]
    fixed = [new.id for was, new in pairs if new.is_exact and not was.is_exact]
    broken = [new.id for was, new in pairs if was.is_exact and not new.is_exact]
    changed = len(fixed) + len(broken)
    tail = sum(math.comb(changed, count) for count in range(min(len(fixed), len(broken)) + 1))
    reports = {name: report([pair[side] for pair in pairs]) for side, name in enumerate(("before", "after"))}
    return reports | {"fixed": fixed, "broken": broken, "chance": round(min(2 * tail / 2**changed, 1), 4)}
