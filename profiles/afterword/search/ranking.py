"""Scoring entries against a query, by keywords and meaning together.

A message is read in its place: people name a subject once and go on about it, and an answer rarely repeats its
question. So words count for the messages around them, and a question's meaning counts for the answer.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from afterword.search import dates

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_NEAR = {1: 0.7, -1: 0.5, 2: 0.5, -2: 0.3}  # what a word is worth this many messages later
_UNRELATED = 0.18  # a cosine below this is no reason to be found
_USUAL_SPREAD, _PRIOR_WEIGHT = 0.1, 5  # of cosines; it steadies the scale where there are few entries


@dataclass(frozen=True)
class Candidates:
    """Arrays of one length, in the order of session and `seq`. Both are 0 for what is no message."""

    session: Floats
    seq: Floats
    size: Floats  # in keywords
    asks: Flags
    about: Floats
    stale: Flags
    cosine: Floats  # NaN without a vector
    typical: Flags  # not chosen for being like the query, and so fit to set the scale


def rarity(holders: int, among: int) -> float:
    """BM25's weight of a keyword."""
    return float(np.log(1 + (max(among - holders, 0) + 0.5) / (holders + 0.5)))


def scores(found: Candidates, holds: Flags, weights: Floats, query: str) -> Floats:
    """From 0 to 1, and 0 for what does not match. `holds` has a row for each keyword, and `weights` their rarity."""
    is_message = found.session > 0
    share = weights / (weights.sum() or 1)
    near = itself = holds.astype(np.float64)
    for step, worth in _NEAR.items():
        near = np.maximum(near, worth * _beside(found, itself, step))
    _, starts, session = np.unique(found.session, return_index=True, return_inverse=True)
    anywhere = np.logical_or.reduceat(holds, starts, axis=1)[:, session]
    own, around, in_session = ((share[:, None] * rows).sum(axis=0) for rows in (holds, near, anywhere))
    # A long text holds many words by chance.
    by_words = (own + 5 * around + 2 * np.where(is_message, in_session, own)) / np.maximum(found.size / 80, 1) ** 0.3

    meaning = _standard(found)
    in_context = 0.5 * _beside(found, meaning * found.asks, 1) + 0.2 * _beside(found, meaning, -1)
    by_meaning = 0.9 * meaning + np.where(is_message, in_context, 0.4 * meaning)

    # A message of few words seldom tells anything; of two facts that match alike, the shorter is more to the point.
    substance = 1.2 * np.log(np.clip(found.size, 3, 25) / 25) - 0.5 * found.asks
    prior = np.where(is_message, substance, -0.2 * np.log1p(found.size)) - 2 * found.stale
    total = by_words + by_meaning + prior + 3.5 * dates.closeness(query, found.about)
    matches = holds.any(axis=0) | (found.cosine >= _UNRELATED)
    return np.where(matches, 1 / (1 + np.exp(np.clip((5 - total) / 3, -30, 30))), 0)


def _standard(found: Candidates) -> Floats:
    """Embedders differ in the range of their cosines, so each is measured against the others of this search."""
    known = found.cosine[found.typical & ~np.isnan(found.cosine)]
    if not len(known):
        return np.zeros(len(found.cosine))
    spread = np.sqrt((known.var() * len(known) + _USUAL_SPREAD**2 * _PRIOR_WEIGHT) / (len(known) + _PRIOR_WEIGHT))
    return np.asarray(np.nan_to_num((found.cosine - known.mean()) / spread))


def _beside(found: Candidates, values: Floats, step: int) -> Floats:
    """For each message, the value of the one `step` before it. Tool traffic may lie between them."""
    gap = (found.seq - np.roll(found.seq, step)) / step
    adjacent = (found.session > 0) & (np.roll(found.session, step) == found.session) & (gap >= 1) & (gap <= 5)
    return np.where(adjacent, np.roll(values, step, axis=-1), 0)
