"""The side-by-side benchmark, without the peers: its script, its counting and its run of Afterword."""

import json
from xml.etree import ElementTree

import pytest

from afterword import tokens
from benchmarks import chart
from benchmarks.peers import tables, workloads
from benchmarks.peers.libraries import AFTERWORD, environment
from benchmarks.peers.measuring import Failed, check, started
from benchmarks.peers.provider import input_tokens, output_tokens
from benchmarks.peers.script import Script, filled

HOBBIES = ["alpine skiing", "baroque painting", "competitive fencing", "documentary filming"]
TURNS = [
    [{"role": "user", "content": f"I love {hobby}."}, {"role": "assistant", "content": "Nice."}] for hobby in HOBBIES
]
STEPS = workloads.every_turn([TURNS])


def request(*turns):
    return {"messages": [message for turn in turns for message in turn]}


def test_every_second_message_teaches_once_and_only_when_it_is_shown():
    script = Script("mem0", STEPS)
    asked = [TURNS[1:2], TURNS[:2], TURNS[:2], TURNS]
    told = [[item["text"] for item in json.loads(script(request(*turns))["content"])["memory"]] for turns in asked]
    assert [len(facts) for facts in told] == [0, 1, 0, 1]
    assert "competitive fencing" in told[3][0] and len(told[3][0].split()) == 14
    assert [lesson.profile for lesson in script.lessons] == HOBBIES[::2]
    assert {len(lesson.summary.split()) for lesson in script.lessons} == {80}


def test_a_reply_has_every_required_key_and_no_unknown_one():
    def record(**parts):
        return {"type": "object", "properties": parts, "required": list(parts)}

    text = {"type": "string"}
    schema = record(
        name={"type": ["string", "null"]},
        city={"anyOf": [text, {"type": "null"}]},
        facts={"type": "array", "items": {"$ref": "#/$defs/fact"}},
        notes={"type": "array", "items": text},
    ) | {"$defs": {"fact": record(text=text, date=text)}}
    given = {"city": "Oslo", "facts": [{"text": "Skis"}], "unknown": 1}
    expected = {"name": None, "city": "Oslo", "facts": [{"text": "Skis", "date": ""}], "notes": []}
    assert filled(schema, given) == expected


def test_text_tool_calls_and_schemas_are_counted():
    called = {"content": None, "tool_calls": [{"function": {"name": "add", "arguments": "one two"}}]}
    messages = [{"content": "one two three"}, {"content": [{"type": "text", "text": "four"}]}, called]
    body = {"model": "not counted", "messages": messages, "tools": [{"a": 1}], "response_format": {"b": 2}}
    assert output_tokens(called) == 3
    assert input_tokens(body) == 7 + tokens.count('[{"a":1}]') + tokens.count('{"b":2}')


@pytest.mark.parametrize("lost", ["facts", "profile", "summary"])
def test_a_library_that_loses_something_fails(lost):
    script = Script("upsonic", STEPS)
    with pytest.raises(Failed, match="never showed"):
        check(AFTERWORD, script, {}, 1)
    stored = {"summary": script(request(*TURNS))["content"]}
    stored |= {kind: [getattr(lesson, kind) for lesson in script.lessons] for kind in ("facts", "profile")}
    assert check(AFTERWORD, script, stored, 1) == {"told": 4, "kept": 4}
    with pytest.raises(Failed, match=lost):
        check(AFTERWORD, script, stored | {lost: stored[lost][1:]}, 1)


def test_a_library_inherits_no_key_or_setting(monkeypatch, tmp_path):
    monkeypatch.setenv("OPENROUTER_API_KEY", "a key")
    monkeypatch.setenv("MEM0_TELEMETRY", "true")
    given = environment("mem0", tmp_path)
    assert "OPENROUTER_API_KEY" not in given and given["MEM0_TELEMETRY"] == "false"


def test_afterword_is_run_counted_and_drawn():
    warm_up = workloads.once_a_session([TURNS[1:2]])
    with started("afterword") as library:
        run = library.measure(AFTERWORD, workloads.batched([TURNS[:3], TURNS[3:]]), warm_up)
        # Nothing flushes, and the test would time out if the worker waited for the real clock.
        paced = library.measure(AFTERWORD, workloads.paced([TURNS[:3], TURNS[3:]]), warm_up)
    for figures in (run, paced):
        assert [call["turn"] for call in figures["each"]] == [3, 4]
        assert figures["kept"] == figures["told"] == 4
    assert run["input_tokens"] * 4 == sum(call["input"] for call in run["each"])
    assert min(run["output_tokens"], run["embedded_tokens"], run["cpu_ms"]) > 0

    row = {"system": "Afterword", "keeps": AFTERWORD.keeps, "workload": "chat", "mode": "once a session"}
    rows, figure = [row | run, row | {"system": "Slow", "stopped_after": 5}], f"{run['input_tokens']:,.0f}"
    assert f"| 2 | {figure} |" in tables.markdown(rows) and "stopped after 5 s" in tables.markdown(rows)
    assert figure in ElementTree.fromstring(chart.draw(rows)).itertext()
