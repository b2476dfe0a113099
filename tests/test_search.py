"""Search, its filters, and embedders."""

import os
import subprocess
import sys
from base64 import b64encode
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from afterword import InvalidInput, Memory
from afterword.config import load_settings
from afterword.search.embedding import Embedder
from afterword_worker import Worker
from afterword_worker.testing import ScriptedMemory
from tests.conftest import only_sqlite, started, unavailable
from tests.support import servers
from tests.support.chat import assistant, sql, tool_use, turn, user
from tests.support.provider import fact, meanings


def found(memory, query, who="ada", **options):
    return [hit.text for hit in memory.search(query, who, **options)]


def test_every_kind_is_found_with_its_source_and_messages_before_they_are_digested(app):
    said = [user("I sail on Lake Garda.", id="m1"), *tool_use("c", "sail forecast"), assistant("Sailing!", id="m2")]
    app.say(
        said, summary="About sailing.", facts=[fact("Sails")], entities=[{"name": "Lake Garda", "description": "sails"}]
    )
    app.memory.remember("Sailing days are Fridays")
    app.memory.enqueue(user("More sails", id="m3"), "ada", "s2", agent_id="bot")

    hits = app.memory.search("sailing", "ada")

    assert sorted((hit.kind, hit.session_id, *hit.message_ids) for hit in hits) == [
        ("entity", "s1", "m1"),
        ("fact", "s1", "m1"),
        ("message", "s1", "m1"),
        ("message", "s1", "m2"),
        ("message", "s2", "m3"),
        ("shared", None),
        ("summary", "s1"),
    ]
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    app.memory.flush("ada")
    assert len(app.memory.search("sailing", "ada", kinds="message")) == 3


def test_text_without_spaces_is_found_with_no_embedder(memory):
    for text in ("我每周六去游泳", "我喜欢旅游", "Müller's café", "Works in IT", "C++ 3.5"):
        memory.remember(text, "ada")
    assert found(memory, "游泳")[0] == "我每周六去游泳"
    assert [found(memory, query) for query in ("MULLER cafes", "IT", "c++")] == [
        ["Müller's café"],
        ["Works in IT"],
        ["C++ 3.5"],
    ]


def test_any_query_is_safe(memory):
    memory.remember("tea AND cake", "ada")

    @given(st.text() | st.text("\"'()*:&|!^-<>\\%_\0 \ud800NEAR2024-13-99 may"))
    def search(query):
        assert found(memory, f"{query} cake") == ["tea AND cake"] and len(found(memory, query)) <= 1

    search()
    assert (found(memory, "cake " * 100_000), found(memory, " ")) == (["tea AND cake"], [])
    with pytest.raises(InvalidInput, match="did you mean 'fact'"):
        memory.search("x", "ada", kinds="facts")


@pytest.fixture(params=["all scored", "through the indexes"])
def size(request, monkeypatch):
    if request.param != "all scored":
        monkeypatch.setattr("afterword.store.candidates.SCAN", 8)
        monkeypatch.setattr("afterword.store.candidates._PROPOSED", 6)
    return request.param


def test_a_filter_never_costs_a_match(app, size):
    memory = Memory(embedder=meanings)
    options = {"at": "2020-05-05T12:00Z", "agent_id": "vet", "metadata": {"tags": ["a", "b"], "n": 2, "o": {"k": None}}}
    app.start(embedder=meanings)
    needle = "Long ago and far away there was a cat"
    app.say([user(needle)], "rare", options=options, facts=[fact(needle, topics="Pets")])
    app.say([user(f"cat {number}") for number in range(40)], "common", options={"metadata": {"n": "2"}})

    filters = [{"session_id": "rare"}, {"agent_id": "vet"}, {"until": "2020-05-05"}, {"metadata": {"n": 2.0}}]
    filters += [{"metadata": {"tags": "b", "o": {"k": None}}}, {"topics": "pets"}, {"kinds": "fact"}]
    for query in ("cat", "kitten"):
        assert needle not in found(memory, query, limit=1, since="2020-05-06")
        assert [found(memory, query, limit=1, **each) for each in filters] == [[needle]] * len(filters)
    assert found(memory, "cat", agent_id="vet", metadata={"n": 3}) == []
    assert found(memory, "cat 17", limit=1) == ["cat 17"]


@pytest.mark.parametrize("server", [None, "postgres", servers.PostgresWithVectors], ids=["sqlite", "plain", "pgvector"])
def test_many_shared_entries_are_found_by_meaning_and_by_words(request, server, monkeypatch):
    monkeypatch.setattr("afterword.store.candidates.SCAN", 8)
    monkeypatch.setattr("afterword.store.candidates._PROPOSED", 6)
    url = None
    if server == "postgres":
        url = request.getfixturevalue("postgres").new_database()
    elif server:
        running = started(server).start()
        request.addfinalizer(running.__exit__)
        url = running.url()
    with Memory(url, embedder=meanings) as memory:
        for text in ["We deploy on Fridays", "Item zebra", *(f"Item {number} of piano" for number in range(40))]:
            memory.remember(text, namespace="Engineering")
        for number in range(40):
            memory.remember(f"Release {number}", namespace="Sales")
        Worker(url, embedder=meanings, summary=False, profile=False).run(burst=True)

        best = partial(found, memory, who=None, namespace="Engineering", limit=1)
        assert [best("release"), best("item zebra"), best("piano item 7")] == [
            ["We deploy on Fridays"],
            ["Item zebra"],
            ["Item 7 of piano"],
        ]
        assert best("release", namespace="Sales")[0].startswith("Release")
    if server is servers.PostgresWithVectors:
        used = "SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'afterword_signatures_nearest'"
        servers.wait_for(lambda: sql(url, used)[0][0])


@only_sqlite
def test_stale_facts_rank_lower_and_a_date_in_the_query_counts(app):
    app.say("I drink green tea.", options={"at": "2020-05-03"}, facts=[fact("Drinks tea")])
    app.say("I drink black tea daily.", "s2", facts=[fact("Drinks black tea daily")])
    assert found(app.memory, "tea", kinds="fact") == ["Drinks black tea daily", "Drinks tea"]
    for query in ("tea in May 2020", "tea on 2 May, 2020", "tea 2020-05"):
        assert found(app.memory, query, kinds="message")[0] == "I drink green tea."


def test_an_answer_is_found_by_the_words_around_it():
    with ScriptedMemory() as memory:
        memory.enqueue([assistant("Which city is your sister in?"), user("She is a nurse over in Graz")], "ada", "s1")
        memory.enqueue([assistant("And your uncle?"), user("He is a nurse over in Linz")], "ada", "s2")
        assert found(memory, "sister nurse")[-1] == "He is a nurse over in Linz"


def test_a_change_of_embedder_or_a_failing_item_loses_nothing(app, impatient):
    def embed(texts):
        if any("poison" in text for text in texts):
            raise ValueError(texts)
        return meanings(texts, dimensions)

    dimensions = 8
    app.start(embedder=embed)
    app.say([user("I have a cat"), user("poison pool"), user("I play piano")])
    memory = Memory(embedder=embed)
    assert [found(memory, query) for query in ("kitten", "pool", "swim")] == [["I have a cat"], ["poison pool"], []]

    app.stop()
    dimensions = 12
    assert (found(memory, "cat"), found(memory, "kitten")) == (["I have a cat"], [])
    app.start(embedder=embed)
    servers.wait_for(lambda: found(memory, "kitten") == ["I have a cat"])
    assert found(memory, "music poison") == ["poison pool"]  # a query that cannot be embedded
    assert found(memory, "music") == ["I play piano"]


@only_sqlite
def test_an_embedder_that_is_down_delays_nothing_and_is_named(app, impatient, caplog):
    def embed(texts):
        return meanings(texts) if is_up else 1 / 0

    is_up = False
    app.start(embedder=embed)
    app.say("I have a cat")
    assert app.memory.status().workers[0]["embedder"] == {"name": "python:embed", "error": "ZeroDivisionError"}
    assert found(Memory(embedder=embed), "cat") == ["I have a cat"] and "have a cat" not in caplog.text
    is_up = True
    servers.wait_for(lambda: found(Memory(embedder=embed), "kitten"))


@only_sqlite
def test_a_litellm_embedder_is_called_by_the_worker_and_by_no_client_that_was_not_told_of_it(app, monkeypatch):
    monkeypatch.setenv("AFTERWORD_EMBEDDER", "openai/embedder")
    memory = Memory()
    memory.enqueue(turn("I have a cat"), "ada", "s1")
    memory.remember("Prefers CSV", "ada")
    memory.load("ada")
    assert app.provider.embedded == []
    assert found(memory, "spreadsheet") == ["Prefers CSV"]
    Worker().run(burst=True)
    assert found(memory, "kitten") == ["I have a cat"]

    monkeypatch.delenv("AFTERWORD_EMBEDDER")
    assert found(Memory(), "kitten pool") == [] and "kitten pool" not in app.provider.embedded


@only_sqlite
def test_vectors_are_asked_for_in_base64_and_read_without_a_warning(app, monkeypatch):
    def embeddings(handler, body):
        assert body["encoding_format"] == "base64"
        packed = [b64encode(np.array(vector, "<f4").tobytes()).decode() for vector in meanings(body["input"])]
        data = [{"object": "embedding", "index": number, "embedding": each} for number, each in enumerate(packed)]
        handler._send(200, {"data": data, "model": "embedder", "usage": {"prompt_tokens": 1, "total_tokens": 1}}, {})

    monkeypatch.setattr("tests.support.provider._Handler._embeddings", embeddings)
    monkeypatch.setenv("AFTERWORD_EMBEDDER", "openai/embedder")
    app.say("I have a cat")
    assert found(Memory(), "kitten") == ["I have a cat"]


@only_sqlite
def test_a_message_that_was_embedded_to_find_related_facts_is_not_embedded_again(app):
    def embed(texts):
        seen.extend(texts)
        return meanings(texts)

    seen, stamps = [], [f"stamp {number}" for number in range(40)]
    app.start(embedder=embed)
    app.say(f"I own {'. '.join(stamps)}.", facts=[fact(f"Owns {stamp}") for stamp in stamps])
    app.say("I have a cat", "s2")
    assert (seen.count("I have a cat"), found(Memory(embedder=embed), "kitten")) == (1, ["I have a cat"])


@only_sqlite
def test_messages_that_are_deleted_leave_the_index(app):
    app.start("[specs.default]\nretention_days = 1\n[specs.brief]\nhistory = false\n")
    app.say("old secret", options={"at": "2020-01-01"})
    app.say("brief secret", "s2", options={"spec": "brief"})
    Worker().run(burst=True)
    assert sql(app.database, "SELECT kind FROM afterword_entries") == [("summary",)] * 2


@only_sqlite
def test_load_without_a_query_imports_no_embedder(memory):
    memory.remember("Prefers CSV", "ada")
    code = "import sys, afterword; assert 'CSV' in afterword.Memory().load('ada').text; print(*sys.modules)"
    environment = {key: value for key, value in os.environ.items() if key != "AFTERWORD_EMBEDDER"}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment, check=True)
    assert not {"numpy", "onnxruntime", "tokenizers"} & set(done.stdout.split())


@only_sqlite
def test_the_default_embedder_finds_by_meaning(database, monkeypatch):
    if not os.environ.get("CI"):
        unavailable("it downloads a model; set CI=true")
    monkeypatch.delenv("AFTERWORD_EMBEDDER")
    with Memory() as memory:
        for text in ("Has a golden retriever", "Prefers CSV exports", "Plays the cello"):
            memory.remember(text, "ada")
        assert [found(memory, query)[0] for query in ("dog", "music")] == ["Has a golden retriever", "Plays the cello"]


@pytest.mark.parametrize("weights", ["model.onnx", "onnx/model.onnx"])
def test_a_local_embedder_pools_as_its_folder_says(tmp_path, monkeypatch, weights):
    for name, text in {weights: "", "1_Pooling/config.json": '{"pooling_mode_cls_token": true}'}.items():
        (path := tmp_path / "model" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    Tokenizer(WordLevel({"?": 0}, "?")).save("model/tokenizer.json")
    two_tokens = SimpleNamespace(get_inputs=list, run=lambda *_: [np.eye(2)[None]])
    monkeypatch.setattr("onnxruntime.InferenceSession", lambda *_, **__: two_tokens)

    assert Embedder("local/model", load_settings())(["Hi"]).tolist() == [[1, 0]]
