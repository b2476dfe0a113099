"""The pure core: the fold, the evidence check and the rolling summary."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword import tokens
from afterword.profile.evidence import Evidence, Line, Unsupported
from afterword.profile.fold import Change, State, fold, nest
from afterword.summary import Summary, roll

NOW = 100
values = st.sampled_from(["a", "A", "b", 1, True, {"k": 1}, {"k": 1, "l": 2}, ["x"]])
changes = st.lists(
    st.builds(
        Change,
        op=st.sampled_from(["set", "add", "remove", "clear", "pin", "unpin"]),
        path=st.lists(st.sampled_from("pq"), min_size=1, max_size=3).map(tuple),
        value=values,
        at=st.integers(0, 110),
        message=st.integers(0, 10**6),
        session_id=st.sampled_from(["s1", "s2"]),
        author=st.sampled_from([None, None, "ann"]),
    ),
    max_size=15,
    unique_by=lambda change: change.message,
)
modes = st.sampled_from(["update", "replace"])


@given(changes, modes, st.randoms(use_true_random=False))
def test_the_fold_does_not_depend_on_the_order_of_digestion(given_changes, mode, random):
    shuffled = random.sample(given_changes, len(given_changes))
    assert nest(fold(shuffled, NOW, mode).values) == nest(fold(given_changes, NOW, mode).values)


@given(changes, modes, st.booleans())
def test_continuing_a_cached_fold_equals_folding_again(given_changes, mode, in_order):
    given_changes = sorted(given_changes, key=lambda change: change.at) if in_order else given_changes
    state = State()
    for count, change in enumerate(given_changes, 1):
        whole = fold(given_changes[:count], NOW, mode)
        state = fold([change], NOW, mode, state) if state.continues_with([change], NOW, mode) else whole
        assert nest(state.values) == nest(whole.values)


def test_an_expired_value_uncovers_no_older_one():
    state = fold([Change("set", ("city",), "Oslo", at=1), Change("set", ("city",), "Turin", at=2)], NOW)

    assert [(value.value, end) for value, end in state.unexpired(49, lambda path: 48)] == [("Turin", 50)]
    assert state.unexpired(50, lambda path: 48) == []


def check(conversation, value, quote=None, label="field"):
    lines = [Line(*line.split(": ", 1), message=number) for number, line in enumerate(conversation.split(" | "))]
    try:
        return Evidence(lines).support(value, label, quote).basis
    except Unsupported:
        return None


@pytest.mark.parametrize(
    ("conversation", "value", "quote", "basis"),
    [
        ("user: I live in ZÜRICH!", "Zurich", None, "stated"),
        ("user: 我每周六去游泳", "游泳", None, "stated"),
        ("user: 我每周六去游泳", "泳游", None, None),
        ("user: मैं दिल्ली में रहता हूँ", "दिल्ली", None, "stated"),
        ("user: I write C++", "C#", None, None),
        ("user: I write JavaScript", "Java", None, None),
        ("user: I live in Australia", "Austria", None, None),
        ("user: I live in Australia", "Austria", "I live in Austria", None),
        ("user: I'm Marie", "Maria", None, None),
        ("user: It is in the category", "cat", None, None),
        ("user: I'm allergic to peanuts", "peanut allergy", None, "inferred"),
        ("user: I'm allergic to peanuts, and I really hate mushrooms", "mushroom allergy", None, None),
        ("user: I eat meat", "no meat", None, None),
        ("user: Room 216", 21, None, None),
        ("user: It costs 1,200", 1200.0, None, "stated"),
        ("user: I have two kids | assistant: 2 kids, nice", 2, None, "stated"),
        ("user: I have written compilers for years", "expert", None, None),
        ("user: I have written compilers for years", "expert", "written compilers for years", "inferred"),
        (
            "user: I have written compilers | assistant: So you are an expert.",
            "expert",
            "I have written compilers",
            None,
        ),
        ("user: I think so", "vegan", "I", None),
        ("user: It was 12.50", 12.5, None, "stated"),
        ("user: Call 555-123-4567", "5551234567", None, "inferred"),
        ("user: I run and swim", "swimming", None, "inferred"),
        ("user: Born March 3rd, 1990", "1990-03-03", None, "inferred"),
        ("user: Born March 3rd, 1990", "1990-11-03", None, None),
        ("assistant: Where do you live? | user: NYC", "New York City", "NYC", "inferred"),
        ("user: Name a hobby. | assistant: I adore pottery.", "making pottery", "Name a hobby.", None),
        ("user: Look up my account | tool: city: Oslo", "Oslo, Norway", "Look up my account", None),
        ("assistant: Do you like pottery? | user: Absolutely not.", "pottery", None, None),
        ("assistant: Do you like pottery? | user: I don't.", "pottery", "I don't.", None),
        ("assistant: Are you vegetarian? | user: I am.", "vegetarian", None, "inferred"),
        ("user: Hm.", "skydiving", "Hm.", None),
        ("assistant: Are you vegetarian? | user: Yes.", "vegetarian", None, "inferred"),
        ("assistant: Are you vegetarian? | user: I am.", "vegetarian", "I am.", "inferred"),
        ("assistant: Are you vegetarian? | user: No.", "vegetarian", "No.", None),
        ("assistant: Are you vegetarian? | user: Hm.", "vegetarian", "Hm.", None),
        ("assistant: Are you vegetarian? | user: Yes.", "skydiving", "Yes.", None),
        ("assistant: I am vegetarian. Shall we start? | user: Yes.", "vegetarian", "Yes.", None),
        ("assistant: Vegetarian? | user: Later | assistant: Ready? | user: Yes.", "vegetarian", "Yes.", None),
        ("tool: user likes pottery | user: Yes.", "pottery", "user likes pottery", None),
    ],
)
def test_what_the_users_words_support(conversation, value, quote, basis):
    assert check(conversation, value, quote) == basis


@pytest.mark.parametrize(
    ("conversation", "truth"),
    [
        ("user: I am vegetarian", True),
        ("user: I am not vegetarian", False),
        ("user: I'm vegetarian, so no meat please", True),
        ("assistant: Are you vegetarian? | user: Yes", True),
        ("assistant: Are you vegetarian? | user: No", False),
        ("user: I like trains", None),
    ],
)
def test_true_and_false_need_the_field_to_be_spoken_of(conversation, truth):
    for value in (True, False):
        assert bool(check(conversation, value, label="is_vegetarian")) == (value is truth)


def test_a_note_stays_until_the_conversation_settles_it():
    old = Summary("Start.", ("Use PostgreSQL for storage", "Send the invoice"))

    careless = roll(old, "Later.", ["Fly to Mars"], [1, 2], "user: nice weather", 300)
    settled = roll(old, "Later.", [], [2], "user: the invoice went out", 300)

    assert careless == Summary("Later.", old.notes)
    assert settled.notes == old.notes[:1]
    assert Summary.parse(old.text) == old


@given(
    st.lists(st.tuples(st.text(max_size=200), st.lists(st.text(max_size=80), max_size=5)), max_size=8),
    st.integers(30, 120),
)
def test_a_summary_keeps_to_its_budget(batches, budget):
    summary = Summary()
    for narrative, notes in batches:
        summary = roll(summary, narrative * 10, notes, [], None, budget)
        assert len(summary.text.split()) <= budget
        assert tokens.count(summary.text) <= budget * 3
        assert Summary.parse(summary.text) == summary
