"""When batches fall due, what a call holds, and how the worker starts and stops."""

import asyncio
import json
import logging
import threading
import time

import pytest
from arq.jobs import deserialize_job

from afterword import ConfigError, FlushTimeout, Memory, tokens
from afterword_worker import Worker
from tests.conftest import only_sqlite
from tests.support.chat import assistant, sql, tool_use, turn, user
from tests.support.provider import MODEL, Error, Raw, reply
from tests.support.servers import wait_for


def test_a_batch_waits_for_silence(app):
    app.start(quiet_seconds=3)
    for number in range(4):
        last = time.monotonic()
        app.memory.enqueue(turn(f"m{number}"), "ada", "s1")
        time.sleep(0.4)

    wait_for(lambda: not app.memory.status().pending)
    assert [call.said for call in app.provider.calls] == [["m0", "m1", "m2", "m3"]]
    assert app.provider.calls[0].at - last >= 2.99


def test_steady_talk_is_digested_at_the_maximum_wait(app):
    app.start(quiet_seconds=60, max_wait_seconds=0.5)
    wait_for(lambda: app.memory.enqueue(turn("more"), "ada", "s1") and app.provider.calls, 10)
    assert app.memory.status().pending < 200


def test_size_and_final_make_a_batch_due(app):
    app.start(batch_tokens=100)
    assert app.memory.enqueue(turn("small"), "ada", "waits").due_in > 100
    assert app.memory.enqueue(turn("word " * 120), "ada", "large").due_in == 0
    app.memory.enqueue(turn("bye"), "ada", "ended")
    assert app.memory.enqueue([], "ada", "ended", final=True).due_in == 0

    wait_for(lambda: app.memory.status().pending == 2)
    assert sorted(call.said[0][:4] for call in app.provider.calls) == ["bye", "word"]


def test_flush_hurries_only_what_it_names(app):
    app.start()
    for who, session in (("ada", "s1"), ("ada", "s2"), ("bo", "s1")):
        app.memory.enqueue(turn(f"{who} {session}"), who, session)

    app.memory.flush("ada", "s1")
    assert [call.said for call in app.provider.calls] == [["ada s1"]]
    app.memory.flush("ada", timeout=0)
    wait_for(lambda: app.memory.status().pending == 2)
    app.memory.flush()
    assert len(app.provider.calls) == 3


def test_flush_says_when_no_worker_is_alive(memory):
    memory.enqueue(turn("Hi"), "ada", "s1")
    with pytest.raises(FlushTimeout, match=r"2 messages still pending after 0.2 s: no worker is alive"):
        memory.flush("ada", timeout=0.2)


def test_a_batch_too_large_for_the_window_is_split_in_order(app):
    app.start(f'[models."{MODEL}"]\ncontext_tokens = 2400')
    said = [f"Message {number}: " + "words " * 40 for number in range(60)]

    app.say([message for text in said for message in turn(text)])

    assert len(app.provider.calls) > 3
    assert [text for call in app.provider.calls for text in call.said] == said
    assert all("Summary so far" in call.user for call in app.provider.calls[1:])


def test_a_call_holds_new_messages_and_bounded_memory_after_an_unchanging_start(app):
    likes = [f"hobby{number}" for number in range(900)]
    app.say(" ".join(likes), profile={"interests": likes})
    app.say([user("I gave up hobby3."), *tool_use("c", "data " * 9000), assistant("code " * 9000)])

    first, second = app.provider.calls
    assert (first.system, first.schema) == (second.system, second.schema)
    assert second.said == ["I gave up hobby3."]
    assert tokens.count(second.user) < 1300
    assert "; hobby3\n" in second.user


def test_early_decisions_and_open_tasks_survive_200_turns(app):
    """The scripted model forgets everything at each call, and adds more notes than there is room for."""
    app.start(summary_words=150)
    app.say("We will use PostgreSQL. Remind me to renew the domain.", notes=["Use PostgreSQL", "Renew the domain"])
    for batch in range(20):
        said = [
            message for n in range(10) for message in turn(f"Chat about subject{batch} and its many long details {n}")
        ]
        app.say(said, summary="Recent chatter. " * 90, notes=[f"Chat about subject{batch} and its many long details"])
        assert len(app.memory.load("ada", "s1").summary.split()) <= 150

    summary = app.memory.load("ada", "s1").summary
    assert all(part in summary for part in ("- Use PostgreSQL\n- Renew the domain", "subject19"))
    assert "nearly full" in app.provider.calls[-1].user
    assert tokens.count(app.provider.calls[-1].user) <= tokens.count(app.provider.calls[-5].user) * 1.1


def test_no_connection_is_held_during_a_call(app):
    in_call, go_on = threading.Event(), threading.Event()
    app.provider.script = lambda call: in_call.set() or (go_on.wait(20) and reply())
    app.start().memory.enqueue(turn("one"), "ada", "s1", final=True)
    assert in_call.wait(20)

    assert app.memory.enqueue(turn("two"), "ada", "s1").stored == 2
    if app.database.startswith("postgresql"):
        busy = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'"
        wait_for(lambda: sql(app.database, busy) == [(0,)], 2)
    go_on.set()

    wait_for(lambda: app.memory.status().pending == 2)
    assert app.memory.status().next_due_seconds > 100  # what came during the call waits for its own silence


@only_sqlite
@pytest.mark.parametrize(
    ("refused", "used"),
    [((), "response_format"), (("response_format",), "tools"), (("response_format", "tools"), None)],
)
def test_the_output_mode_is_found_without_the_user_choosing(app, refused, used):
    def script(call):
        if any(key in call.body for key in refused):
            return Error(400, "unsupported parameter")
        answer = reply(profile={"name": "Ada"})
        return answer if used else Raw(f"```json\n{json.dumps(answer)}\n```")

    app.provider.script = script
    app.start()
    for session in ("s1", "s2"):
        before = len(app.provider.calls)
        app.memory.enqueue(turn("I'm Ada."), "ada", session)
        app.memory.flush("ada")

    assert app.memory.load("ada").profile == {"name": "Ada"}
    assert [call.body.keys() & {"response_format", "tools"} for call in app.provider.calls[before:]] == [
        {used} - {None}
    ]


def test_redis_wakes_the_worker_with_a_deferred_json_job(redis_server, app, monkeypatch):
    async def never():
        await asyncio.Event().wait()

    monkeypatch.setattr("afterword_worker.engine.Engine._keep_sweeping", lambda self: never())
    redis = redis_server.client()
    with Memory() as memory:
        memory.enqueue(turn("later"), "bo", "s1")
        ((job_id, score),) = redis.zrange("afterword:queue", 0, -1, withscores=True)
        job = deserialize_job(redis.get(b"arq:job:" + job_id), deserializer=json.loads)
        assert (job.function, job.args, job.kwargs) == ("digest", [], {})
        assert score / 1000 - time.time() == pytest.approx(120, abs=10)
        assert not redis.exists("arq:queue")

        app.start(quiet_seconds=200)
        memory.enqueue(turn("now"), "ada", "s1", final=True)
        assert wait_for(lambda: memory.load("ada", "s1").summary, 10)


def test_flush_wakes_a_worker_in_the_same_process_without_a_sweep(app, monkeypatch):
    monkeypatch.setattr("afterword_worker.engine.Engine._keep_sweeping", lambda self: asyncio.Event().wait())
    assert app.say("I'm Ada.", profile={"name": "Ada"}) == {"name": "Ada"}


def test_an_in_memory_database_is_shared_with_the_worker(provider):
    with Memory("sqlite://") as memory, Worker("sqlite://"):
        memory.enqueue(turn("Hi"), "in-memory", "s1")
        memory.flush("in-memory")
        assert memory.load("in-memory", "s1").summary == "They talked."


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"(?s)no model is set.*openai/.*ollama/.*local/"),
        ({"model": "no-such-model"}, "no provider is known for the model 'no-such-model'"),
        ({"model": MODEL, "redis_url": "localhost"}, "must start with redis://"),
        ({"model": MODEL, "daily_spend_limit": 1}, "the price of openai/scripted is not known"),
    ],
)
def test_a_worker_that_cannot_run_says_why(options, message):
    with pytest.raises(ConfigError, match=message), Worker(**options):
        pass


@only_sqlite
def test_logs_hold_no_text_or_secrets(app, caplog, monkeypatch, impatient):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-very-secret-key")
    app.provider.replies += [
        Error(500, "choked on zanzibar with sk-very-secret-key"),
        Raw("zanzibar"),
        Raw('{"a": "zanzibar"}'),
    ]

    app.say([user("I love zanzibar")], profile={"interests": ["zanzibar"], "name": "zanzibar2"})

    logged = "\n".join(f"{record.getMessage()} {vars(record)}" for record in caplog.records)
    assert "digested" in logged
    assert "zanzibar" not in logged
    assert "very-secret" not in logged


@only_sqlite
def test_an_applications_own_logging_shows_causes(app, caplog, impatient):
    app.provider.replies.append(Error(401))
    app.say("Hi")
    for event in ("model paused", "batch put off"):
        assert any(line.startswith(event) and "API key" in line for line in caplog.messages)
