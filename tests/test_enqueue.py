"""What `enqueue` takes, refuses, and recognises as sent before."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openai.types.chat import ChatCompletionMessage
from sqlalchemy import event

from afterword import ConfigError, InvalidInput, Memory
from tests.conftest import only_sqlite
from tests.support.chat import assistant, contents, sql, tool_use, turn, user


def history(memory, session="s1", **options):
    return memory.load("ada", session, max_tokens=None, **options).messages


def test_openai_messages_in_all_their_forms(memory):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{not json"}}
    custom = {"id": "c2", "type": "custom", "custom": {"name": "g", "input": "x"}}
    parts = [
        {"type": "text", "text": "Look"},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 3_000_000}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
        {"type": "file", "file": {"file_id": "f1"}},
    ]
    audio = {"id": "a", "data": "AAAA", "expires_at": 1, "transcript": "Spoken."}
    memory.enqueue(
        [
            {"role": "developer", "content": [{"type": "text", "text": "Be kind."}]},
            {"role": "User", "content": parts, "name": "ada"},
            ChatCompletionMessage(role="assistant", content=None, tool_calls=[call, custom]),
            {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": "one"}]},
            {"role": "tool", "tool_call_id": "c2", "content": ""},
            {"role": "assistant", "function_call": {"name": "old", "arguments": "{}"}, "tool_calls": None},
            {"role": "function", "name": "old", "content": "two"},
            ChatCompletionMessage(role="assistant", content=None, refusal="I cannot."),
            ChatCompletionMessage(role="assistant", audio=audio),
            {"role": "assistant", "content": None},
        ],
        "ada",
        "s1",
    )

    assert history(memory, include_tools=True) == [
        user("Look\n[image]\n[audio]\n[file]", name="ada"),
        assistant(None, tool_calls=[call, custom]),
        {"role": "tool", "tool_call_id": "c1", "content": "one"},
        {"role": "tool", "tool_call_id": "c2", "content": ""},
        assistant(None, function_call={"name": "old", "arguments": "{}"}),
        {"role": "function", "name": "old", "content": "two"},
        assistant("I cannot."),
        assistant("Spoken."),
    ]
    assert contents(history(memory)) == ["Look\n[image]\n[audio]\n[file]", "I cannot.", "Spoken."]


def nested(depth):
    return {"a": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            {"messages": [user("a"), {"role": "usr", "content": "b"}]},
            r"messages\[1\] has the unknown role 'usr'; did you",
        ),
        ({"messages": [user("a"), {"content": "b"}]}, r"messages\[1\] has no role"),
        ({"messages": [user("a"), "b"]}, r"messages\[1\] must be a message"),
        ({"messages": [{"role": "user", "text": "b"}]}, "has 'text' but no 'content'"),
        ({"messages": [user(5)]}, r"messages\[0\].content must be a string"),
        ({"messages": [user([{"type": "text"}])]}, r"content\[0\] is a text part without text"),
        ({"messages": [assistant(None, tool_calls=[{"id": "c"}])]}, r"tool_calls\[0\].function must be"),
        ({"messages": "hello"}, "must be a chat message or a list"),
        ({"messages": turn("a" * 1_500_000, "b" * 600_000)}, r"messages\[1\] brings its turn to 2,100,000 characters"),
        ({"user_id": " "}, "user_id is empty"),
        ({"user_id": None}, "user_id must be a string"),
        ({"session_id": "s" * 256}, "session_id has 256 characters"),
        ({"turn_id": "a\0"}, "turn_id contains a NUL"),
        ({"at": "01/02/2024"}, "at is not a time"),
        ({"at": "20240301"}, "could be a date or an epoch time"),
        ({"metadata": {"a": object()}}, "metadata cannot be stored"),
        ({"metadata": {"a": "b" * 20_000}}, "the limit is 16,000"),
        ({"metadata": nested(40)}, "nested more than 32"),
    ],
)
@only_sqlite
def test_bad_input_names_its_place_and_stores_nothing(memory, change, message):
    with pytest.raises(InvalidInput, match=message):
        memory.enqueue(**{"messages": turn("Hi"), "user_id": "ada", "session_id": "s1"} | change)
    assert memory.status().pending == 0


def test_an_unknown_spec_stores_nothing(memory, database):
    with pytest.raises(ConfigError, match=r"unknown spec 'defualt'.*did you mean 'default'"):
        memory.enqueue(turn("Hi"), "ada", "s1", spec=["default", "defualt"])
    assert sql(database, "SELECT count(*) FROM afterword_users") == [(0,)]


def test_the_receipt_reports_ids_and_when_the_batch_is_due(memory):
    first = memory.enqueue([user("Hi", id="m1"), assistant("Hello")], "ada", "s1", turn_id="t1")
    again = memory.enqueue([user("Hi", id="m1"), assistant("Hello")], "ada", "s1", turn_id="t1", final=True)

    assert (first.stored, first.duplicates, first.message_ids[0], round(first.due_in)) == (2, 0, "m1", 120)
    assert (again.stored, again.duplicates, again.message_ids, again.due_in) == (0, 2, first.message_ids, 0)
    assert first
    assert again


A, B, C = turn("a", "A"), turn("b", "B"), turn("c", "C")
YES = turn("yes", "ok")


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        pytest.param([YES, YES, YES], YES * 3, id="the same turn again is kept"),
        pytest.param([YES[:1], YES[:1]], YES[:1] * 2, id="the same message again is kept"),
        pytest.param([A[:1], A, A + B[:1], A + B], A + B, id="history resent after each message"),
        pytest.param([A + B, A + B], A + B, id="the same history twice"),
        pytest.param([A + B + C, A + B], A + B + C, id="a late retry"),
        pytest.param([YES, YES * 2, YES * 3], YES * 3, id="a history of one repeated turn"),
        pytest.param([A + YES, YES * 2, YES * 2], A + YES * 3, id="a window full of one repeated turn"),
        pytest.param(
            [A + B, [*A, B[0], C[1]], [*A, B[0], C[1], *YES]], [*A, *B, C[1], *YES], id="a regenerated answer"
        ),
        pytest.param([A + B, A + C], A + B + C, id="an edited question"),
        pytest.param([A + B + C, A + C + YES], A + B + C + YES, id="a window that keeps the first turn"),
        pytest.param([[A[0], *tool_use("c", "r"), A[1]], A + B], A + B, id="resent without tool calls"),
        pytest.param([C + A + B + YES, A + B + turn("d")], C + A + B + YES + turn("d"), id="a window, edited"),
        pytest.param(
            [[A[0], *(m for n in range(60) for m in tool_use(f"c{n}", "r")), A[1]], A + B], A + B, id="many tool calls"
        ),
        pytest.param([C, A, B, YES, A + B], C + A + B + YES + A + B, id="two old turns said again"),
    ],
)
def test_resends_without_ids(memory, sent, stored):
    for messages in sent:
        memory.enqueue(messages, "ada", "s1")
    assert history(memory) == stored


@pytest.mark.parametrize(
    ("sent", "stored"),
    [
        pytest.param([(A, 1), (B, 2), (A, 1)], A + B, id="a late retry"),
        pytest.param([(YES, 1), (YES, 2), (YES, 2)], YES * 2, id="the same words in a new turn"),
        pytest.param([(A[:1], 1), (A[1:], 1), (A, 1)], A, id="one message at a time"),
        pytest.param([(A, 1), (A + B, 2), (B + C, 3), (C + A, 4), (B + C, 3)], A + B + C + A, id="windows"),
        pytest.param([(YES, 1), (YES * 2, 2), (YES * 2, 2)], YES * 2, id="a history of one repeated turn"),
    ],
)
def test_resends_with_turn_ids(memory, sent, stored):
    for messages, turn_id in sent:
        memory.enqueue(messages, "ada", "s1", turn_id=turn_id)
    assert history(memory) == stored


def test_message_ids_decide_where_there_are_any(memory):
    for message in (user("yes", id="1"), user("yes", id="2"), user("no", id="3"), user("yes", id="1")):
        memory.enqueue(message, "ada", "s1")
    memory.enqueue([user("new", id="4"), user("new", id="4"), user("edited", id="3")], "ada", "s1")

    assert contents(history(memory)) == ["yes", "yes", "no", "new", "edited"]


@given(
    st.lists(st.tuples(st.sampled_from("xy"), st.sampled_from("XY")), min_size=1, max_size=12),
    st.sampled_from(["turn", "whole", "window"]),
    st.randoms(use_true_random=False),
)
def test_a_repetitive_conversation_is_stored_exactly(turns, style, random):
    """Retries come under their turn id. A window without ids can be truly ambiguous, so it gets message ids."""
    session, said, sent = str(uuid4()), [], []
    for number, (question, answer) in enumerate(turns):
        said += turn(question, answer)
        numbered = [message | {"id": index} for index, message in enumerate(said)]
        sent.append(({"turn": said[-2:], "whole": said[:], "window": numbered[-6:]}[style], number))
        for messages, turn_id in [sent[-1], *random.sample(sent, random.randint(0, 1))]:
            SHARED.enqueue(messages, "ada", session, turn_id=turn_id)
    assert history(SHARED, session) == said


SHARED = Memory("sqlite://")


def test_concurrent_retries_store_a_turn_once(database):
    def send(number):
        with Memory() as memory:
            return memory.enqueue(turn(f"m{number % 4}"), "ada", "s1", turn_id=number % 4).stored

    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(send, range(24))) == 8
    assert sql(database, "SELECT seq FROM afterword_messages ORDER BY seq") == [(seq,) for seq in range(1, 9)]


def test_times_metadata_and_ids_are_kept(memory, database):
    run = uuid4()
    messages = [user("old", at="2020-01-01T09:00:00+09:00"), user("ms", at=1_600_000_000_000), user("future")]
    memory.enqueue(messages, 7, "s1", at=datetime(2999, 1, 1), metadata={"run": run}, agent_id="bot")

    rows = sql(database, "SELECT at, utc_offset, CAST(metadata AS TEXT), agent_id FROM afterword_messages ORDER BY seq")
    assert [row[:2] for row in rows[:2]] == [(1_577_836_800, 32_400), (1_600_000_000, 0)]
    assert rows[2][0] == pytest.approx(datetime.now().timestamp(), abs=30)
    assert (json.loads(rows[0][2]), rows[0][3]) == ({"run": str(run)}, "bot")
    assert memory.load("7").pending == 3


@only_sqlite
@pytest.mark.parametrize("earlier", [[], turn("Before", "Let me check.")])
def test_a_grown_turn_that_repeats_an_answer_keeps_its_order(memory, earlier):
    said = [
        user("Weather?"),
        assistant("Let me check."),
        assistant("Hm."),
        assistant("Let me check."),
        assistant("Sun"),
    ]
    for size in (2, 4, 4, 5):
        memory.enqueue([*earlier, *said[:size]], "ada", "s1", turn_id="t1")
    assert history(memory) == [*earlier, *said]


@only_sqlite
@pytest.mark.parametrize("said", [turn("Again"), [user("Again")], [assistant("Noted.")]])
def test_a_new_turn_id_spares_reading_the_sessions_end(memory, said):
    memory.enqueue(turn("Again"), "ada", "s1", turn_id="1")
    statements = []
    event.listen(memory._database.engine, "before_cursor_execute", lambda *given: statements.append(given[2]))

    assert memory.enqueue(said, "ada", "s1", turn_id="2").stored == len(said)
    assert sum("FROM afterword_messages" in statement for statement in statements) == 1
