"""What `afterword eval` does not mark: whose persona an item comes from, and how near a summary is to a person's."""

import math
import statistics

from rouge_score.rouge_scorer import RougeScorer

from afterword.search.terms import keywords

_COMMON = set(keywords("user like love enjoy favorite want go get lot really time thing people work live also not"))
_ROUGE = RougeScorer(["rougeL"], use_stemmer=True)


def telling(text):
    return set(keywords(text)) - _COMMON


def attribution(items, own, other, said):
    """`own` and `other` are the personas' lines, and `said` is all that the user wrote.

    An item is the other's when it shares more telling words with a line of theirs than with any of the user's own.
    A line can be recalled when the user wrote half of its telling words, and is when one item holds half of them.
    """

    def shared(item, lines):
        return max(len(telling(item) & telling(line)) for line in lines)

    def holds(text, line):
        return 2 * len(telling(text) & telling(line)) >= len(telling(line)) > 0

    told = [line for line in own if holds(said, line)]
    return {
        "items": len(items),
        "foreign": [item for item in items if shared(item, other) > shared(item, own)],
        "told": len(told),
        "recalled": sum(any(holds(item, line) for item in items) for line in told),
    }


def rouge_l(summary, reference):
    return _ROUGE.score(reference, summary or "")["rougeL"].fmeasure


def ratio(these, those):
    """Of the means of paired scores, and half its 95% interval by the delta method."""
    found = statistics.mean(these) / statistics.mean(those)
    spread = statistics.stdev(one - found * other for one, other in zip(these, those, strict=True))
    return found, 1.96 * spread / math.sqrt(len(these)) / statistics.mean(those)
