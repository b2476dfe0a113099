"""Health, metrics and traces."""

import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from prometheus_client.parser import text_string_to_metric_families

from afterword_worker import Worker
from tests.conftest import only_sqlite
from tests.support.chat import turn
from tests.support.provider import MODEL, Error, reply
from tests.support.servers import free_port, wait_for


def get(port, path):
    try:
        with urlopen(f"http://127.0.0.1:{port}{path}") as response:
            return response.status, response.read().decode()
    except HTTPError as error:
        with error:
            return error.code, error.read().decode()


def metrics(port):
    families = text_string_to_metric_families(get(port, "/metrics")[1])
    return {(sample.name, *sample.labels.values()): sample.value for family in families for sample in family.samples}


def test_a_wrong_key_shows_in_health_and_metrics_until_it_is_right(app, impatient):
    port, app.provider.script = free_port(), lambda call: Error(401)
    app.start(health_port=port)
    assert get(port, "/health")[0] == 200
    for who in ("ada", "bo"):
        app.memory.enqueue(turn("Hi"), who, "s1", final=True)

    wait_for(lambda: get(port, "/health")[0] == 503)
    assert "API key" in json.loads(get(port, "/health")[1])["paused"][0]["cause"]
    assert get(port, "/ready")[0] == get(port, "/live")[0] == 200
    stuck = metrics(port)
    assert (stuck["afterword_ready_users",], stuck["afterword_pending_messages",]) == (2, 4)
    assert stuck["afterword_model_paused", "openai/scripted"] == 1

    app.provider.script = lambda call: reply()
    wait_for(lambda: metrics(port).get(("afterword_digested_messages_total", "default")) == 4)
    assert (get(port, "/health")[0], metrics(port)["afterword_ready_users",]) == (200, 0)


@only_sqlite
@pytest.mark.parametrize("price", [None, 0, 2])
def test_only_a_model_with_a_known_price_has_a_cost(app, price):
    prices = "" if price is None else f"input_price = {price}\noutput_price = 0"
    app.start(f'[models."{MODEL}"]\n{prices}', health_port=(port := free_port())).say("Hi")
    found = metrics(port)
    tokens = next(value for key, value in found.items() if {"afterword_llm_tokens_total", "input"} <= set(key))
    assert found.get(("afterword_llm_cost_dollars_total", MODEL)) == (price and pytest.approx(tokens * price / 1e6))


def test_a_worker_without_its_database_is_alive_and_not_ready(own_postgres, provider):
    port = free_port()
    with Worker(own_postgres.url(), health_port=port):
        own_postgres.stop()
        wait_for(lambda: get(port, "/ready")[0] == 503)
        assert (get(port, "/live")[0], get(port, "/health")[0], get(port, "/metrics")[0]) == (200, 503, 200)
        own_postgres.start()
        wait_for(lambda: get(port, "/health")[0] == 200)


def test_spans_link_enqueue_call_commit_and_load(app, monkeypatch):
    tracers, exporter = TracerProvider(), InMemorySpanExporter()
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer", tracers.get_tracer)

    app.say("I love zanzibar", profile={"interests": ["zanzibar"]})
    app.stop()
    (hit,) = app.memory.search("zanzibar", "ada")

    spans = {span.name.removeprefix("afterword."): span for span in exporter.get_finished_spans()}
    ids = {name: span.context.span_id for name, span in spans.items()}
    assert [link.context.span_id for link in spans["digest"].links] == [ids["enqueue"]]
    assert spans["llm"].parent.span_id == spans["commit"].parent.span_id == ids["digest"]
    assert [link.context.span_id for link in spans["load"].links] == [ids["commit"]]
    found = spans["search"].attributes
    assert (found["afterword.hit_ids"], found["afterword.hit_scores"]) == ((hit.id,), (hit.score,))
    assert spans["llm"].attributes["gen_ai.usage.input_tokens"] > 0
    assert "zanzibar" not in "".join(span.to_json() for span in spans.values())
