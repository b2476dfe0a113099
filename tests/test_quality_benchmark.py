"""The measures of benchmarks.quality."""

import pytest

from benchmarks.quality.measures import attribution, ratio


def test_an_item_is_the_others_only_if_it_is_nearer_to_their_persona():
    own, other = ["I bake cookies.", "I own a parrot.", "I surf."], ["I play the violin.", "I sell cookies."]
    found = attribution(["bakes cookies", "violin", "tea"], own, other, "I bake cookies, and own a parrot.")
    assert found == {"items": 3, "foreign": ["violin"], "told": 2, "recalled": 1}


def test_the_interval_of_a_ratio_grows_with_the_disagreement_of_pairs():
    assert ratio([1, 2, 3], [2, 4, 6]) == (0.5, 0)
    assert ratio([3, 2, 1], [2, 4, 6]) == (0.5, pytest.approx(0.566, abs=0.001))
