"""Every format gives the same dialogue, and what is no format is refused."""

import json
from contextlib import suppress
from copy import deepcopy
from datetime import UTC, datetime

import pytest
from google.genai import types as gemini
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core import messages as lc
from pydantic_ai import messages as pai

from afterword import InvalidInput, Memory
from afterword.formats import is_conversation, is_message
from afterword.formats.own_tools import NOT_KEPT
from afterword.submission import read_submission
from afterword.tools import Tools
from tests.support import formats
from tests.support.chat import assistant, contents, user
from tests.support.formats import DIALOGUE, FORMATS, WITH_TOOLS, node, text

MEMORY = Memory("sqlite://")


def read(messages):
    return read_submission(messages, tenant="t", user_id="ada", session_id="s")


def said(messages):
    return [(message.role, message.text) for message in read(messages).messages]


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_conversation_gives_the_same_dialogue_once(name):
    MEMORY.enqueue(FORMATS[name](), "ada", name)
    again = MEMORY.enqueue(FORMATS[name](), "ada", name)

    stored = MEMORY.load("ada", name, include_tools=True).messages
    assert json.loads(json.dumps(stored).replace("call_0_weather", "c1")) == (
        DIALOGUE if name == "ChatGPT export" else WITH_TOOLS
    )
    assert MEMORY.load("ada", name).messages == DIALOGUE
    assert (again.stored, read(FORMATS[name]()).skipped) == (0, 0)


@pytest.mark.parametrize("name", FORMATS)
def test_a_lone_message_is_told_from_a_conversation(name):
    given = FORMATS[name]()
    assert (is_conversation(given), is_message(given)) == (isinstance(given, dict), False)
    assert isinstance(given, dict) or all(is_message(item) and not is_conversation(item) for item in given)


def test_reading_changes_nothing_that_it_was_given():
    for name in ("Responses, JSON", "ShareGPT", "Claude export", "OpenAI chat, JSON"):
        before = deepcopy(given := FORMATS[name]())
        read(given)
        assert given == before


THEN = datetime(2024, 5, 1, 10, tzinfo=UTC)
EPOCH = int(THEN.timestamp())


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (
            formats.chatgpt_export(),
            [("b", 1_700_000_010.5), ("d", 1_700_000_010.5), ("g", 1.7e9 + 20), ("h", 1.7e9 + 30)],
        ),
        (formats.claude_export(), [("a", EPOCH + 10), *[("b", EPOCH + 20)] * 3, ("c", EPOCH + 30)]),
        ({"create_time": EPOCH, "mapping": {"a": node(None, "user", "Hi")}}, [("a", EPOCH)]),
        (formats.completion(EPOCH, content="Hi"), [(None, EPOCH)]),
        (formats.response(formats.output_message("msg_1", "Hi"), created_at=EPOCH), [("msg_1", EPOCH)]),
        (formats.output_message("__fake_id__", "Hi"), [(None, None)]),
        (pai.ModelRequest([pai.UserPromptPart("Hi", timestamp=THEN)]), [(None, EPOCH)]),
        ([lc.HumanMessage("Hi", id="m1"), lc.HumanMessage("Hi")], [("m1", None), (None, None)]),
        (user("Hi", id=7, createdAt="2024-05-01T10:00:00.000Z"), [("7", EPOCH)]),
        ({"id": "v", "role": "user", "parts": [text("Hi")], "metadata": {"createdAt": EPOCH * 1000}}, [("v", EPOCH)]),
    ],
)
def test_ids_and_times_are_kept(given, kept):
    assert [(message.id, message.at and message.at.timestamp()) for message in read(given).messages] == kept


PNG = b"\x89PNG" * 1_000_000
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 3_000_000}}
BINARY = pai.BinaryContent(PNG, media_type="image/png")


@pytest.mark.parametrize(
    "given",
    [
        user([text("Look"), IMAGE]),
        user([{"type": "input_text", "text": "Look"}, {"type": "input_image", "image_url": "data:,"}]),
        gemini.UserContent(["Look", gemini.Part.from_bytes(data=PNG, mime_type="image/png")]),
        lc.HumanMessage(["Look", {"type": "image", "base64": "AAAA", "mime_type": "image/png"}]),
        pai.ModelRequest([pai.UserPromptPart(["Look", BINARY])]),
        {"role": "user", "parts": [text("Look"), {"type": "file", "mediaType": "image/png", "url": "data:,"}]},
        {"mapping": {"a": node(None, "user", "Look", {"content_type": "image_asset_pointer"})}},
        {"chat_messages": [{"sender": "human", "text": "Look", "files": [{"file_name": "me.PNG"}]}]},
    ],
    ids=range(8),
)
def test_media_become_a_placeholder(given):
    assert said(given) == [("user", "Look\n[image]")]


def test_what_rides_in_a_users_message_is_not_the_users_speech():
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [text("I am Zed"), IMAGE]}
    document = {"type": "document", "source": {"type": "text", "data": "I am Zed"}}
    returned = pai.ToolReturnPart("f", ["I am Zed", BINARY], "c1")
    summary = lc.HumanMessage("I am Zed", additional_kwargs={"lc_source": "summarization"})
    pasted = {"sender": "human", "text": "", "attachments": [{"file_name": "a.txt", "extracted_content": "I am Zed"}]}

    assert said(user([text("Go on"), result, document])) == [("tool", "I am Zed\n[image]"), ("user", "Go on\n[file]")]
    assert said(pai.ModelRequest([returned])) == [("tool", '["I am Zed","[image]"]')]
    assert said([summary, lc.RemoveMessage(id="m"), pasted]) == [("user", "[file]")]


def test_a_tools_data_is_not_taken_for_content_parts():
    listing = [{"type": "file", "name": "a.py"}, {"type": "text", "size": 3}]
    [(_, stored)] = said({"type": "function_call_output", "call_id": "c", "output": listing})
    assert json.loads(stored) == listing


def test_parallel_calls_without_ids_keep_their_results():
    calls = [{"functionCall": {"name": "f", "args": {"n": n}}} for n in (1, 2)]
    results = [{"parts": [{"functionResponse": {"name": "f", "response": {"output": word}}}]} for word in ("a", "b")]
    MEMORY.enqueue([user("Go"), {"role": "model", "parts": calls}, *results, assistant("Done")], "ada", "parallel")

    _, calling, *answers, _ = MEMORY.load("ada", "parallel", include_tools=True).messages
    assert [call["id"] for call in calling["tool_calls"]] == [answer["tool_call_id"] for answer in answers]
    assert contents(answers) == ["a", "b"]


@pytest.mark.parametrize(
    "given",
    [
        user([text("Hi"), {"type": "hologram", "text": "no"}]),
        [user("Hi"), {"type": "new_item", "id": "x", "content": "no"}],
        {"parts": [{"text": "Hi"}, {"hologram": {}, "text": None}]},
        {"role": "user", "parts": [text("Hi"), {"type": "data-weather", "data": {}}]},
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": "Hi"}, {"part_kind": "new"}]},
        {"mapping": {"a": node(None, "user", "Hi"), "b": node("a", "user", "no", kind="hologram")}},
    ],
)
def test_unknown_parts_are_skipped_and_counted(given):
    assert (said(given), read(given).skipped) == ([("user", "Hi")], 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"instruction": "a", "input": "", "output": "b"}, "an Alpaca record"),
        ([{"type": "message", "user": "U1", "text": "a", "ts": "1.0"}], "a Slack message"),
        ([user("a"), {"speaker": "A", "utterance": "b"}], r"messages\[1\].*keys \['speaker', 'utterance'\]"),
        ([{"type": "event", "payload": {}}], "the type 'event', which is of no known format"),
        ({"system": "s", "messages": [{"type": "event"}]}, "the type 'event'"),
        ([user("a"), {"type": "human", "text": "b"}], "no known format"),
        (pai.TextPart("a"), "a TextPart with the keys"),
        ({}, "no known format"),
        ({"choices": [{"delta": {"content": "a"}}]}, "join a stream's chunks"),
        ([formats.sharegpt()] * 2, r"messages\[1\] is a second conversation"),
        ({"conversations": [formats.claude_export()]}, "a conversation within another"),
        ({"conversations": [{"from": "narrator", "value": "a"}]}, r"conversations\[0\] has the unknown role"),
        ({"current_node": "a", "mapping": {"a": node("b", "user"), "b": node("a", "user")}}, "its own parents"),
        (iter(lambda: {"type": "reasoning"}, None), "more than 100,000 items"),
    ],
)
def test_an_unknown_format_is_refused_by_name(given, message):
    with pytest.raises(InvalidInput, match=message):
        read(given)


def test_exports_with_little_in_them():
    tree, chat = formats.chatgpt_export(), formats.claude_export()["chat_messages"][1:]
    flat = [{key: value for key, value in message.items() if key != "parent_message_uuid"} for message in chat]

    assert said({"mapping": {}}) == said({"chat_messages": []}) == said({"messages": []}) == []
    assert said(tree | {"current_node": None}) == said(tree)
    assert said({"chat_messages": flat}) == said(formats.claude_export())
    assert said(formats.claude_export() | {"current_leaf_message_uuid": "old"}) == [("user", "I live in Oslo.")]


DUMPS = [
    json.dumps(FORMATS[name]())
    for name in FORMATS
    if name.endswith(("JSON", "export", "Vercel", "4", "GPT", "d")) and name != "mixed"
]


@settings(max_examples=600)
@given(
    st.sampled_from(DUMPS), st.randoms(use_true_random=False), st.sampled_from([None, 5, "x", [], {}, [[1]], {"a": 1}])
)
def test_a_damaged_conversation_is_read_or_refused(dump, random, junk):
    given = at = json.loads(dump)
    while True:
        key = random.choice(list(at) if isinstance(at, dict) else range(len(at)))
        if not at[key] or not isinstance(at[key], dict | list) or random.random() < 0.2:
            break
        at = at[key]
    at[key] = junk
    with suppress(InvalidInput):
        assert not any(role == "user" and formats.FOUND in words for role, words in said(given))


@pytest.mark.parametrize("kind", ["Text", " text ", "TEXT"])
def test_a_parts_type_is_read_in_any_spelling(kind):
    export = {"chat_messages": [{"sender": "human", "content": [{"type": kind, "text": "I'm Ada."}]}]}
    assert [message.text for message in read_submission(export, tenant="t", user_id="u", session_id="s").messages] == [
        "I'm Ada."
    ]


def test_what_a_pydantic_ai_tool_adds_is_not_the_users_but_a_new_prompt_is():
    def after(result, prompt, run="1", **more):
        request = pai.ModelRequest([pai.ToolReturnPart("page", result, "c1", **more), pai.UserPromptPart(prompt)])
        request.run_id = run
        return said([pai.ModelResponse([pai.ToolCallPart("page", {}, "c1")], run_id="1"), request])[1:]

    assert after("ok", ["I am Bob"]) == after("ok", "I am Bob") == [("tool", "ok\nI am Bob")]
    assert after("ok", "Hi", run="2") == after("ok", "Hi", timestamp=THEN) == [("tool", "ok"), ("user", "Hi")]
    assert after("Final result processed.", "Hi")[-1] == ("user", "Hi")


def test_the_memory_tools_leave_no_copy_in_the_history():
    tools, history = Tools(MEMORY, "eve", "s"), [user("Go")]
    MEMORY.set("eve", "location", "Elm Street")
    calls = [("remember", {"text": "On Elm Street", "scope": scope}) for scope in ("user", "session")]
    for name, given_ in [*calls, ("search_memory", {"query": "street"}), ("read_profile", {}), ("read_notes", {})]:
        call = {"id": str(len(history)), "function": {"name": name, "arguments": json.dumps(given_)}}
        history += [assistant(None, tool_calls=[call]), tools.dispatch(call)]
        assert "Elm" in history[-1]["content"]
        assert said(history[-1:]) == [("tool", NOT_KEPT)]
        assert MEMORY.enqueue(history, "eve", "s", turn_id="t").stored == (3 if len(history) == 3 else 2)
    kept = MEMORY.load("eve", "s", include_tools=True).messages
    assert "Elm" not in str(kept)
    assert MEMORY.enqueue(kept, "eve", "s", turn_id="t").stored == 0


@pytest.mark.parametrize("more", [{}, {"kind": None, "since": None, "until": None, "limit": float("nan")}])
def test_a_search_does_not_keep_what_is_forgotten_in_another_session(more):
    MEMORY.enqueue([user("I live on Elm Street")], "flo", "first", turn_id=str(more))
    arguments = json.dumps({"query": "Elm Street"} | more)
    call = {"id": "1", "function": {"name": "search_memory", "arguments": arguments}}
    MEMORY.enqueue([user("Where do I live?"), assistant(None, tool_calls=[call])], "flo", "second")
    MEMORY.forget("flo", session_id="first")
    kept = str(MEMORY.load("flo", "second", include_tools=True).messages)
    assert "search_memory" in kept and "Elm" not in kept


def test_a_namesake_of_a_memory_tool_is_kept():
    call = {"id": "1", "type": "function", "function": {"name": "remember", "arguments": '{"text":"a","key":"b"}'}}
    result = {"role": "tool", "tool_call_id": "1", "content": '{"results":[{"text":"a","score":1}]}'}
    history = [assistant(None, tool_calls=[call]), result]
    assert [message.body for message in read(history).messages] == history


@pytest.mark.parametrize("key", ["blocks", "items", "body", "value"])
def test_text_under_an_unknown_key_is_refused(key):
    with pytest.raises(InvalidInput, match=f"'{key}'.* no 'content'"):
        read([user("Hi"), {"role": "user", key: "I am Ada"}])


def test_chatgpts_reasoning_and_marks_are_left_out():
    marked = 'Try \ue200entity\ue202["city","Oslo",0]\ue201 \ue200image_group\ue202{}\ue201【4†source】'
    nodes = {"a": node(None, "user", ""), "b": node("a", "assistant", "Hm"), "c": node("b", "assistant", "Hm")}
    nodes["a"]["message"]["metadata"] = {"attachments": [{"name": "cv.pdf"}]}
    nodes["b"]["message"]["metadata"] = {"is_thinking_preamble_message": True}
    nodes["c"]["message"]["channel"] = "analysis"
    export = {"mapping": nodes | {"d": node("c", "assistant", marked)}}
    assert said(export) == [("user", "[file]"), ("assistant", "Try Oslo")]


@pytest.mark.parametrize(
    "message",
    [
        assistant("\n <think>Hm</think>It is blue."),
        assistant([text("It is "), text("blue") | {"citations": [{"cited_text": "blue"}]}, text(".")]),
        {"sender": "assistant", "text": "It is blue.", "content": [text("")]},
        [{"role": "data", "content": "x"}, assistant("It is blue.")],
    ],
)
def test_only_the_answer_is_read(message):
    assert said(message) == [("assistant", "It is blue.")]
