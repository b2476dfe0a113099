"""Provider faults, and the limits that keep a fleet from causing them."""

import time
from email.utils import formatdate

import pytest

from afterword import DigestFailed, FlushTimeout
from afterword_worker import Worker
from tests.conftest import only_sqlite
from tests.support.chat import sql, turn, user
from tests.support.provider import MODEL, Error, Provider, Raw, reply
from tests.support.servers import free_port, wait_for

pytestmark = pytest.mark.usefixtures("impatient")


def paused(app):
    return [pause["cause"] for worker in app.memory.status().workers for pause in worker["paused"]]


def hang(call):
    time.sleep(10)
    return reply()


@pytest.mark.parametrize("fault", [Error(429), Error(500), Error(503), hang, Raw("garbage")])
def test_two_failures_and_then_success_are_three_requests(app, fault):
    app.start(f'[models."{MODEL}"]\ntimeout_seconds = {3 if fault is hang else 60}')
    app.provider.replies += [fault, fault]

    assert app.say([user("I'm Ada.")], profile={"name": "Ada"}) == {"name": "Ada"}
    assert len(app.provider.calls) == 3  # no library retries beneath ours


@only_sqlite
@pytest.mark.parametrize("spelling", [lambda: 2, lambda: formatdate(time.time() + 3, usegmt=True)])
def test_retry_after_is_honoured(app, spelling):
    app.provider.replies.append(lambda call: Error(429, headers={"Retry-After": spelling()}))

    app.say("Hi")

    first, second = app.provider.calls
    assert second.at - first.at >= 2


@pytest.mark.parametrize("fault", [Error(400, "bad: poison"), Error(500), Raw("loop loop", "length")])
def test_a_message_that_always_fails_is_set_aside_and_replayed_without_overwriting(app, fault):
    def script(call):
        if "poison" in call.user and poisonous:
            return fault
        return reply(profile={"location": ["Oslo", "Turin"], "name": "Ada", "interests": ["tea"]})

    poisonous, app.provider.script = True, script
    app.start()
    said = turn("I'm Ada.") + turn("poison: I live in Oslo and like tea.") + turn("I moved to Turin.")
    ids = app.memory.enqueue(said, "ada", "s1").message_ids

    with pytest.raises(DigestFailed, match="1 message could not be digested: openai/scripted: the "):
        app.memory.flush("ada")
    state = app.memory.status()
    assert (state.pending, state.failed, state.failures[0]["message_id"]) == (0, 1, ids[2])
    assert "poison" not in str(state)
    assert "like tea" in app.memory.load("ada").text
    assert app.say("A later turn.") == {"name": "Ada", "location": "Turin"}

    poisonous = False
    assert app.memory.retry() == 1
    app.memory.flush("ada")

    assert app.memory.load("ada").profile == {"name": "Ada", "location": "Turin", "interests": ["tea"]}
    assert app.memory.status().failed == 0


@pytest.mark.parametrize(
    "fault",
    [Error(400, "This model's maximum context length is 9 tokens", "context_length_exceeded"), Raw("{", "length")],
)
def test_a_truncated_or_too_long_batch_is_split(app, fault):
    served = []
    app.provider.script = lambda call: fault if len(call.said) > 3 else served.extend(call.said) or reply()
    said = [f"m{number}" for number in range(12)]

    app.start().memory.enqueue([message for text in said for message in turn(text)], "ada", "s1")
    app.memory.flush("ada")

    assert served == said


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (Error(401, "Incorrect API key"), "the API key is missing or wrong"),
        (Error(429, "You exceeded your current quota", "insufficient_quota"), "the quota is exhausted"),
        (Error(400, "Your credit balance is too low"), "credit balance is too low"),
        (Error(404), "not found"),
        (Error(503), "HTTP 503"),
    ],
)
def test_an_outage_pauses_the_model_costs_no_attempts_and_ends_by_itself(app, monkeypatch, fault, cause):
    monkeypatch.setattr("afterword_worker.routes.LONGEST_PAUSE", 0.02)  # a day's worth of tries in seconds
    app.provider.script = lambda call: fault
    app.start()
    for who in ("ada", "bo"):
        app.memory.enqueue(user("Hi"), who, "s1", final=True)

    wait_for(lambda: len(app.provider.calls) > 25 and paused(app))
    assert cause in paused(app)[0]
    assert (app.memory.status().pending, app.memory.status().failed) == (2, 0)
    assert sql(app.database, "SELECT max(attempts) FROM afterword_queue") == [(0,)]

    app.provider.script = lambda call: reply()
    wait_for(lambda: not app.memory.status().pending and not paused(app))
    assert app.memory.status().failed == 0


@only_sqlite
def test_refused_connections_back_off(app):
    app.start(api_base=f"http://127.0.0.1:{free_port()}/v1").memory.enqueue(turn("Hi"), "ada", "s1", final=True)

    assert "cannot be reached" in wait_for(lambda: paused(app))[0]
    with pytest.raises(FlushTimeout, match="cannot be reached"):
        app.memory.flush("ada", timeout=0.1)


@only_sqlite
def test_a_fallback_model_stands_in_until_the_first_is_back(app, monkeypatch):
    monkeypatch.setenv("SPARE_KEY", "spare-key")
    app.provider.script = lambda call: Error(503)
    with Provider(lambda call: reply("From the spare.")) as spare:
        app.start(
            '[specs.default]\nfallback_models = ["openai/spare"]\n'
            f'[models."openai/spare"]\napi_base = "{spare.url}"\napi_key_env = "SPARE_KEY"'
        )

        def summary_after_a_turn():
            app.memory.enqueue(turn("Hi"), "ada", "s1")
            app.memory.flush("ada")
            return app.memory.load("ada", "s1").summary

        assert summary_after_a_turn() == "From the spare."
        app.provider.script = lambda call: reply("From the first.")
        wait_for(lambda: summary_after_a_turn() == "From the first.")

    assert spare.calls[0].headers["authorization"] == "Bearer spare-key"
    assert [row["model"] for row in app.memory.status().usage] == [MODEL, "openai/spare"]


@pytest.mark.parametrize(
    ("limit", "cause"),
    [
        ("requests_per_minute = 3", "3 requests a minute"),
        ("tokens_per_minute = 4000\noutput_tokens = 100", "4,000 tokens a minute"),
    ],
)
def test_rate_limits_hold_across_workers_and_work_waits(app, limit, cause):
    app.start(f'[models."{MODEL}"]\n{limit}')
    with Worker():
        for number in range(12):
            app.memory.enqueue(turn("Hi"), f"u{number}", "s1", final=True)
        wait_for(lambda: cause in str(app.memory.status().delays))
        time.sleep(2.5)
        wait_for(lambda: sum(row["calls"] for row in app.memory.status().usage) == len(app.provider.calls) >= 3)

        (used,) = app.memory.status().usage
        assert (
            used["calls"] == 3 if "requests" in limit else 2500 < used["input_tokens"] + used["output_tokens"] <= 4000
        )
        wait_for(
            lambda: sql(app.database, "UPDATE afterword_calls SET at = at - 63") or not app.memory.status().pending
        )

    assert len(app.provider.calls) == 12


def test_the_daily_spending_limit_holds_across_workers(app):
    app.start(
        f'daily_spend_limit = 3\n[models."{MODEL}"]\ninput_price = 1000\noutput_price = 1000\noutput_tokens = 100'
    )
    with Worker():
        for number in range(12):
            app.memory.enqueue(turn("Hi"), f"u{number}", "s1", final=True)
        assert "daily spending limit of $3" in wait_for(lambda: paused(app))[0]
        wait_for(lambda: not any(worker["in_flight"] for worker in app.memory.status().workers))

    state = app.memory.status()
    assert 1.5 < state.usage[0]["cost"] <= 3
    assert (state.pending, state.failed) == (24 - 2 * len(app.provider.calls), 0)

    sql(app.database, "UPDATE afterword_usage SET day = day - 1")
    app.start()
    wait_for(lambda: app.memory.status().pending < state.pending)


@only_sqlite
def test_a_known_models_cost_is_recorded(app):
    app.start(model="openai/gpt-4o-mini").say("Hi")

    (used,) = app.memory.status().usage
    assert used["cost"] == pytest.approx((used["input_tokens"] * 0.15 + used["output_tokens"] * 0.6) / 1e6)


@only_sqlite
@pytest.mark.parametrize(
    "fault",
    [Error(429), Error(429, "Request too large for tokens per min"), Error(400, "you wrote: my rate limit"), hang],
)
def test_one_message_that_always_fails_blocks_no_other_user(app, fault):
    app.provider.script = lambda call: (fault(call) if callable(fault) else fault) if "poison" in call.user else reply()
    app.start(f'concurrency = 1\n[models."{MODEL}"]\ntimeout_seconds = 1')
    app.memory.enqueue(user("poison"), "ada", "s1", final=True)
    wait_for(lambda: len(app.provider.calls) >= 3)

    app.memory.enqueue(user("Hi"), "bo", "s1")
    app.memory.flush("bo", timeout=20)

    assert app.memory.load("bo", "s1").summary


@only_sqlite
def test_a_provider_that_is_too_slow_for_real_batches_costs_no_attempts(app):
    app.provider.script = lambda call: reply() if call.is_control else hang(call)
    app.start(f'[models."{MODEL}"]\ntimeout_seconds = 0.2').memory.enqueue(user("Hi"), "ada", "s1", final=True)

    wait_for(lambda: len(app.provider.calls) >= 8)

    assert (app.memory.status().failed, paused(app)) == (0, ["the call timed out"])
    assert app.memory.status().usage[0]["input_tokens"] > 0  # a call that timed out is billed all the same


@only_sqlite
def test_a_bad_message_is_set_aside_under_a_tight_token_limit(app):
    app.provider.script = lambda call: reply() if call.is_control else Error(400)
    app.start(f'[models."{MODEL}"]\ntokens_per_minute = 7500').memory.enqueue(user("word " * 150), "ada", "s1")

    with pytest.raises(DigestFailed):
        app.memory.flush("ada", timeout=30)


@only_sqlite
def test_a_pause_that_no_work_tests_is_no_longer_reported(app, monkeypatch):
    monkeypatch.setattr("afterword_worker.routes.FORGOTTEN_AFTER", 1.5)
    app.provider.script = lambda call: Error(401)
    app.start().memory.enqueue(user("Hi"), "ada", "s1", final=True)
    wait_for(lambda: paused(app))

    app.memory.erase("ada")

    wait_for(lambda: not paused(app))
