"""What a spec may remember. The model is told all of it; code enforces what words and patterns can."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from afterword.config import PolicySettings, Settings
from afterword.errors import ConfigError, InvalidInput
from afterword.masking import CARD, FORGOTTEN, SECRET
from afterword.profile.evidence import parts
from afterword.profile.fold import Change, Dropped, Verdict
from afterword.profile.loading import imported
from afterword.profile.words import sentences
from afterword.spec import Published
from afterword.summary import Summary

Check = Callable[[str, Any], str | None]

_TOPICS = {
    "health": r"health|medic(?:al|ine|ation)s?|diagnos\w+|diseases?|illness\w*|sick\w*|symptoms?|disorders?|syndrome"
    r"|allerg\w+|intoleran\w+|diabet\w+|insulin|asthma\w*|cancer|tumou?rs?|chemo\w*|epilep\w+|migraines?|arthritis"
    r"|hiv|covid|c(?:o)?eliac|hypertension|blood (?:pressure|sugar|type)|cholesterol|heart (?:attack|condition)"
    r"|depress(?:ed|ion)|anxiety|adhd|autis\w+|bipolar|ptsd|ocd|insomnia|dementia|alzheimer\w*|addict\w*|rehab"
    r"|therap(?:y|ist)|psychiatr\w+|surgery|prescri\w+|antidepressants?|antibiotics?|pills?|\d+ ?mg"
    r"|pregnan\w+|miscarriage|abortion|ivf|disab(?:ility|ilities)|wheelchair|injur\w+|chronic",
    "finances": r"financ(?:es|ial)|salar(?:y|ies)|income|wages?|earn(?:s|ed|ing|ings)?|paycheck|net worth|savings"
    r"|debts?|owes?|loans?|mortgages?|bankrupt\w*|overdraft|credit (?:score|rating|card)|bank (?:account|balance)"
    r"|iban|invest(?:s|ed|ing|ments?)|pension|401k|inheritance|tax(?:es| return)"
    r"|[$€£]?\d[\d.,]{0,12}k? (?:a|per) (?:year|annum)",
}


def policy_of(spec: Published, settings: Settings) -> "Policy":
    """The published rules, with the `check` function from this process's settings."""
    check = settings.specs[spec.name].policy.check if spec.name in settings.specs else None
    check = imported(check, settings.folder, "policy check") if isinstance(check, str) else check
    if check is not None and not callable(check):
        raise ConfigError(f"policy.check of the spec {spec.name!r} must be a function, as in package.module:function")
    if spec.policy["check"] and not check:
        raise ConfigError(f"the spec {spec.name!r} has a policy check; name it in this process's afterword.toml too")
    return Policy(PolicySettings(**spec.policy), check)


class Policy:
    def __init__(self, settings: PolicySettings, check: Check | None = None) -> None:
        self._check = check
        topics = [topic for rule in settings.never if (topic := rule.strip().lower()) in _TOPICS]
        self._rules = {topic: re.compile(rf"(?<![^\W_])(?:{_TOPICS[topic]})(?![^\W_])", re.I) for topic in topics}
        self._rules |= {f"pattern {n}": re.compile(text, re.I) for n, text in enumerate(settings.never_matching, 1)}

    def objection(self, field: str, value: Any) -> str | None:
        """Why `value` may not be kept in `field`, which is "summary" or "quote" for those texts."""
        for text in _texts(field, value):
            if rule := next((name for name, rule in self._rules.items() if rule.search(text)), None):
                return f"the policy forbids it ({rule})"
        if self._check and value is not None and (reason := self._check(field, value)):
            return f"the policy forbids it ({reason})"
        return None

    def require(self, field: str, value: Any) -> None:
        if objection := self.objection(field, value):
            raise InvalidInput(f"it was not remembered: {objection}")

    def enforced(self, verdict: Verdict) -> Verdict:
        """What is forbidden is kept nowhere: not as a dropped proposal, and not in another value's quote."""
        changes, dropped = [], []
        for change, why in [*((change, "") for change in verdict.changes), *verdict.dropped]:
            name = ".".join(change.path)
            gives = change.op in ("set", "add")
            if change.op == "clear" or not (objection := self.objection(name, change.value)):
                if gives and any(
                    marker in part for part in parts(change.value) for marker in (SECRET, CARD, FORGOTTEN)
                ):
                    why = why or "it holds masked text"
                change = self._with_safe_quote(change)
                if why:
                    dropped.append(Dropped(change, why))
                else:
                    changes.append(change)
            elif gives or why:
                path = ("(withheld)",) if self.objection(name, None) else change.path
                dropped.append(
                    Dropped(Change(change.op, path, session_id=change.session_id, item=change.item and ""), objection)
                )
            elif change.op == "remove":  # of a value from before the policy, which is stored already
                changes.append(replace(change, quote=None))
        in_use = {change.path for change in changes if change.op != "define"}
        return Verdict([change for change in changes if change.path in in_use], dropped)

    def censored(self, summary: Summary) -> Summary:
        said = sentences(summary.narrative)
        kept = [sentence for sentence in said if not self.objection("summary", sentence)]
        notes = tuple(note for note in summary.notes if not self.objection("summary", note))
        return Summary(summary.narrative if kept == said else " ".join(kept), notes)

    def _with_safe_quote(self, change: Change) -> Change:
        if not change.quote or not self.objection("quote", change.quote):
            return change
        stated = change.basis == "stated" and change.op != "define" and change.item is None
        return replace(change, quote="… " + " … ".join(parts(change.value)) + " …" if stated else None)


def _texts(field: str, value: Any) -> Iterator[str]:
    """An attribute's name says as much as its value. The times that are kept beside an item say nothing."""
    names = [field]
    if field in ("fact", "entity", "relation") and isinstance(value, dict):
        names += value.get("attributes", ())
        value = {key: part for key, part in value.items() if key not in ("day", "until", "ttl")}
    for name in names:
        yield from (name, name.replace("_", " "))
    yield from parts(value)
