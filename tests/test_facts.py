"""Facts, entities and relations that the model proposes."""

import re
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterword import InvalidInput, NotFound, tokens
from afterword.knowledge.fold import fold
from afterword.knowledge.statements import Statements
from afterword.knowledge.vocabulary import content
from afterword.profile.evidence import Evidence, Line, Unsupported
from afterword_worker import Worker
from afterword_worker.testing import ScriptedMemory
from tests.conftest import only_sqlite
from tests.support.chat import assistant, everything_stored, turn, user
from tests.support.provider import claim, fact, link, meanings, reply


def texts(memory, who="ada", **options):
    return sorted(item.text for item in memory.memories(who, **options).items)


def test_a_fact_keeps_its_source_topics_and_dates_and_takes_no_second_call(app):
    said = [user("Hi. I adopted a cat yesterday.", id="m1"), assistant("Lovely.")]
    options = {"at": "2024-03-01T00:30+09:00", "agent_id": "bot", "metadata": {"app": "ios"}}
    app.say(said, options=options, facts=[fact("Adopted a cat on 2024-02-29", topics="Pets, home", date="2024-02-29")])

    (item,) = app.memory.memories("ada").items
    assert (item.text, item.quote) == ("Adopted a cat on 2024-02-29", "I adopted a cat yesterday.")
    assert (item.topics, item.date, item.message_ids, item.by) == (["pets", "home"], "2024-02-29", ["m1"], None)
    assert (item.agent_id, item.session_id, item.metadata, item.stale) == ("bot", "s1", {"app": "ios"}, True)
    assert "- 2024-02-29: Adopted a cat" in app.memory.load("ada").text
    assert app.memory.get(item.id, "ada") == item
    assert app.provider.count == 1


def test_an_addition_stands_beside_a_fact_even_if_the_model_replaces_it(app):
    app.say("I teach at the college.", facts=[fact("Teaches at the college")])
    app.say("I also run its chess club.", "s2", facts=[fact("Runs the college chess club", replaces="f1")])

    assert "f1: Teaches at the college" in app.provider.calls[1].user
    assert texts(app.memory) == ["Runs the college chess club", "Teaches at the college"]


def test_a_correction_supersedes_and_forgetting_it_brings_the_old_fact_back(app):
    app.say("I enjoy jogging.", facts=[fact("Enjoys jogging")], relations=[link("user", "enjoys", "jogging")])
    app.say([user("I can't stand jogging now.", id="m2")], "s2", facts=[fact("Dislikes jogging", replaces="f1")])

    assert texts(app.memory) == ["Dislikes jogging"] == [h.text for h in app.memory.search("jog", "ada", kinds="fact")]
    assert "njoys" not in app.memory.load("ada", query="jogging").text
    (old,) = (item for item in app.memory.memories("ada", past=True).items if not item.current)
    assert [(e.op, e.quote) for e in app.memory.history("ada", id=old.id)] == [
        ("add", "I enjoy jogging."),
        ("remove", "I can't stand jogging now."),
    ]
    app.memory.forget("ada", message_id="m2")
    assert texts(app.memory, kinds=["fact", "relation"]) == ["Enjoys jogging", "user enjoys jogging"]


@only_sqlite
def test_an_import_of_older_chats_does_not_supersede_what_was_said_since(app):
    app.say("I can't stand jogging now.", facts=[fact("Dislikes jogging")])
    app.say("I enjoy jogging.", "old", options={"at": "2020-01-01"}, facts=[fact("Enjoys jogging", replaces="f1")])
    assert (texts(app.memory), len(texts(app.memory, past=True))) == (["Dislikes jogging"], 2)


def test_a_repeat_confirms_and_forgetting_one_mention_keeps_the_fact(app):
    for number, text in enumerate(["Likes rye bread", "The user likes rye bread.", "I like rye bread"]):
        app.say([user("I like rye bread", id=f"m{number}")], f"s{number}", facts=[fact(text)])
    app.say("Thanks!", facts=[fact("Likes rye bread")])  # copied from the prompt

    (item,) = app.memory.memories("ada").items
    assert (item.text, item.confirmations, app.dropped()) == ("Likes rye bread", 3, [])
    assert texts(app.memory, session_id="s1") == [item.text]
    app.memory.forget("ada", session_id="s1")
    assert app.memory.get(item.id, "ada").message_ids == ["m0", "m2"]


@only_sqlite
def test_a_fact_can_be_taken_back_and_a_temporary_one_ends(app):
    until = [fact("Is in Rome until 5 March", until="2020-03-05"), fact("Plays the oboe", until="2020-02-01")]
    app.say([user("I'm in Rome until 5 March."), user("I play the oboe.")], options={"at": "2020-02-01"}, facts=until)
    assert texts(app.memory) == ["Plays the oboe"] and not app.memory.search("Rome", "ada", kinds="fact")
    assert {item.expires_at for item in app.memory.memories("ada", past=True).items} == {
        None,
        datetime(2020, 3, 6, tzinfo=UTC),
    }
    app.say("Forget the oboe, please.", retracted=[claim("f1", "", "Forget the oboe")])
    assert texts(app.memory) == []


SAID = [
    (["What is the weather in Paris?"], "Lives in Paris", "only asked"),
    (["If I had diabetes, what should I eat?"], "Has diabetes", "only asked or supposed"),
    (["I'm vegan, what should I cook?"], "Is vegan", "=Is vegan"),
    (["I was born 3 weeks early."], "Was born on 4 July 1976", "did not write it"),
    (["I love cats and hate dogs."], "Hates cats", "=I love cats"),
    (["I love cats and hate dogs."], "Hates dogs", "=Hates dogs"),
    (["I don't like cats and big black dogs."], "Likes big black dogs", "=I don't like cats and big black dogs."),
    (["I'm a nurse at Mercy.", "A demanding job!"], "Has a job as a nurse at Mercy", "=I'm a nurse at Mercy."),
    (["Ich bin Lehrerin und wohne in Köln."], "Wohnt in Köln", "=Wohnt in Köln"),
    (["Ich bin Lehrerin und wohne in Köln."], "Ist von Beruf Lehrerin", "=Ich bin Lehrerin"),
    (["Vivo en Sevilla y trabajo de enfermera."], "Vive en Sevilla", "=Vive en Sevilla"),
    (["Я живу в Москве."], "Пользователь живёт в Москве", "=Пользователь живёт в Москве"),
    (["Name a hobby.", "I adore pottery.", "Hm."], "Their hobby is pottery", "only in the assistant's text"),
    (["Hello there, my friend."], "Owns a yacht", "did not write it"),
    (["I have a dog."], "Has a dog named Rex", "=I have a dog."),
    (["I have 2 kids."], "Has 3 kids", "=I have 2 kids."),
    (["Hi", "Do you smoke?", "No."], "Smokes", "only in the assistant's text"),
    (["Hi", "Do you like jazz?", "I need a train ticket."], "Likes jazz", "only in the assistant's text"),
    (["Hi", "Do you smoke?", "No."], "Does not smoke", "=Does not smoke"),
    (["Hi", "Do you keep bees?", "Yes."], "Keeps bees", "=Keeps bees"),
    (["Hi", "Which city do you study in?", "Porto"], "Studies in Porto", "=Studies in Porto"),
    (["I don't like olives."], "Likes olives", "=I don't like olives."),
    (["I like olives, but not figs."], "Likes olives", "=Likes olives"),
    (["I bake rye bread."], "Bakes rye bread and caviar", "=I bake rye bread."),
    (["Ich spiele sonntags Cello."], "Der Nutzer spielt sonntags Cello", "=Der Nutzer spielt sonntags Cello"),
    (["Ich spiele sonntags Cello."], "Spielt sonntags Cello", "=Spielt sonntags Cello"),
    (["我每周六去游泳"], "用户每周六去游泳", "=用户每周六去游泳"),
]


@pytest.mark.parametrize(("said", "proposed", "outcome"), SAID)
def test_only_the_users_words_support_a_fact(said, proposed, outcome):
    lines = [Line(("user", "assistant")[number % 2], text) for number, text in enumerate(said)]
    try:
        result = "=" + Statements(Evidence(lines), []).check(proposed).text
    except Unsupported as reason:
        result = str(reason)
    assert result == outcome if outcome[0] == "=" else outcome in result


WORDS = st.lists(st.sampled_from("I my not bake rye Oslo cat 7 yacht pottery likes and".split()), max_size=6)


@given(WORDS, WORDS, WORDS)
def test_no_word_of_a_kept_fact_is_foreign_to_the_user(said, answer, proposed):
    lines = [Line("user", " ".join(said)), Line("assistant", " ".join(answer))]
    try:
        kept = Statements(Evidence(lines), []).check(" ".join(proposed)).text
    except Unsupported:
        return
    assert set(content(kept)) <= set(content(lines[0].text))


@given(st.lists(st.tuples(st.sampled_from(["add", "remove"]), st.sampled_from("ab")), min_size=1), st.randoms())
def test_an_item_does_not_depend_on_the_order_of_digestion(steps, random):
    blank = dict.fromkeys(("session_id", "agent_id", "author", "quote", "metadata")) | {"item": "k", "path": ["fact"]}
    rows = [
        SimpleNamespace(op=op, value={"text": text}, at=n, message=n, message_id=f"m{n}", id=random.random(), **blank)
        for n, (op, text) in enumerate(steps)
    ]
    entry = fold(random.sample(rows, len(rows)))
    assert entry == fold(rows)
    assert entry is None or entry.columns["current"] == (steps[-1][0] == "add")


def test_two_lockers_are_two_entities(app):
    lockers = [
        {"name": "Locker 41", "type": "place", "description": "mine", "aliases": "locker 42"},
        {"name": "locker 42", "type": "thing", "description": "broken", "attributes": "colour: red"},
        {"name": "Locker 43"},
    ]
    app.say("Locker 41 is mine, locker 42 is broken.", entities=lockers)
    assert texts(app.memory, kinds="entity") == ["Locker 41 (place)", "locker 42: broken"]
    assert app.dropped() == [("entity", {"text": "Locker 43"}, "the user did not write it")]


def test_entities_merge_across_batches_and_come_with_their_relations(app):
    mara = {"name": "Mara Silva", "type": "person", "aliases": "Mara", "attributes": "city: Porto; age: 41"}
    app.say("Mara Silva, or just Mara, is 41 and from Porto.", entities=[mara])
    links = [link("Mara", "leads", "Lantern"), link("Mara", "despises", "Lantern"), link("I", "work on", "Lantern")]
    app.say("Mara leads Lantern, and I work on Lantern.", relations=links, facts=[fact("Mara leads Lantern")])

    (hit,) = app.memory.search("Silva", "ada", kinds="entity")
    assert (hit.name, hit.aliases, hit.attributes) == ("Mara Silva", ["Mara"], {"city": "Porto", "age": "41"})
    assert [(r.source, r.relation, r.target) for r in hit.relations] == [("Mara Silva", "leads", "Lantern")]
    assert [item.name for item in app.memory.neighbours("user", "ada", depth=2)] == ["Lantern", "Mara Silva"]
    assert texts(app.memory, entity="mara silva") == ["Mara leads Lantern"]
    assert "Mara Silva leads Lantern" in app.memory.load("ada", query="Who is Silva?").text


def test_nothing_crosses_between_two_users_with_the_same_names(app):
    for who, place in (("ada", "Oslo"), ("bo", "Quito")):
        entities = [{"name": "Lantern", "description": f"in {place}"}]
        app.say(f"Lantern is in {place}.", who=who, entities=entities, facts=[fact(f"Lantern is in {place}")])
    (theirs,) = app.memory.memories("bo").items
    taken = [claim(name, theirs.id, "Lantern has moved now") for name in (theirs.id, "f2", "fact")]
    app.say("Lantern has moved now.", facts=[fact("Lantern has moved", replaces=theirs.id)], retracted=taken)

    assert app.memory.memories("bo").items == [theirs] and app.memory.get(theirs.id, "ada") is None
    assert "Quito" not in str([app.memory.search("Lantern Quito", "ada"), app.provider.calls[-1].body])
    assert app.memory.for_tenant("acme").search("Lantern", "bo") == []
    with pytest.raises(NotFound):
        app.memory.delete(theirs.id, "ada")


def test_the_prompt_stays_within_its_budget_with_5000_facts_and_shows_the_related_ones(app):
    app.start(embedder=meanings)
    app.say("I'm a hiker who lives in Porto.", facts=[fact("Lives in Porto"), fact("Is a hiker")])
    for start in range(0, 5000, 500):
        stamps = [f"stamp {number}" for number in range(start, start + 500)]
        app.say(f"I own {'. '.join(stamps)}.", f"s{start}", facts=[fact(f"Owns {stamp}") for stamp in stamps])
    assert len(app.memory.memories("ada", limit=1000, since="2000-01-01").items) == 1000

    app.say("I moved, and I'm no hiker.", "last")

    call = app.provider.calls[-1]
    assert "Lives in Porto" in call.user and "Is a hiker" in call.user and tokens.count(call.user) < 200


def test_deleting_a_fact_masks_its_words_so_that_a_rebuild_cannot_learn_it(app):
    said, learned = "I'm Ada and I keep bees.", {"facts": [fact("Keeps bees")], "summary": "Ada keeps bees."}
    app.say(said, profile={"name": "Ada", "interests": ["bees"]}, **learned)
    app.stop()
    app.memory.delete(app.memory.memories("ada").items[0].id, "ada")

    assert "bees" not in everything_stored(app.database) and app.memory.search("bees", "ada") == []
    assert [hit.text for hit in app.memory.search("Ada", "ada")] == ["I'm Ada and I [forgotten] [forgotten]."]
    app.provider.script = lambda call: reply(profile={"name": "Ada"}, facts=learned["facts"])
    app.memory.rebuild("ada")
    Worker().run(burst=True)
    assert (texts(app.memory), app.memory.load("ada").profile) == ([], {"name": "Ada"})


def test_forgetting_a_value_or_an_entity_takes_along_all_that_names_it(app):
    app.say("I live in Oslo.", profile={"location": "Oslo"})
    links = [link("Mara", "visits", "Oslo"), link("Mara", "leads", "Lantern")]
    app.say("Mara visits Oslo. Mara leads Lantern.", "s2", relations=links, facts=[fact("Mara visits Oslo")])
    app.memory.remember("Send the parcel to Oslo", "ada", entities="Oslo")
    app.stop()

    app.memory.forget("ada", "location")
    assert "Oslo" not in everything_stored(app.database) and app.memory.search("Oslo", "ada") == []
    assert texts(app.memory, kinds=["fact", "relation"]) == ["Mara leads Lantern", "Send the parcel to [forgotten]"]
    app.memory.delete(app.memory.entity("Mara", "ada").id, "ada")
    assert "Mara" not in everything_stored(app.database) and texts(app.memory, kinds="entity") == ["Lantern"]


def test_a_rebuild_replaces_what_was_learned_and_keeps_edits_and_merges(app):
    said = "I keep bees. I row. Bob leads Lantern."
    app.say(said, facts=[fact("Keeps bees"), fact("Rows")], relations=[link("Bob", "leads", "Lantern")])
    app.stop()
    app.memory.edit(app.memory.search("rows", "ada", kinds="fact")[0].id, "Rows on Sundays", user_id="ada")
    app.memory.add_entity("Robert", "ada")
    app.memory.merge_entities("Robert", "Bob", "ada")
    app.provider.script = lambda call: reply(
        facts=[fact("Bob leads Lantern")], relations=[link("Bob", "leads", "Lantern")]
    )

    app.memory.rebuild("ada")
    Worker().run(burst=True)

    assert "Known facts" not in app.provider.calls[-1].user
    assert texts(app.memory) == ["Bob leads Lantern", "Rows on Sundays"]
    assert texts(app.memory, kinds=["entity", "relation"]) == [
        "Lantern",
        "Robert (also called Bob)",
        "Robert leads Lantern",
    ]


def test_the_policy_and_the_time_to_live_cover_facts_and_entities():
    with ScriptedMemory(policy={"never": ["health"]}, ttl_days=30) as memory:
        memory.reply(facts=[fact("Has asthma"), fact("Rows")], entities=[{"name": "asthma"}])
        memory.enqueue(turn("I row and I have asthma."), "ada", "s1")
        memory.flush()
        memory.reply(facts=[fact("Skis")], entities=[{"name": "Davos"}])
        memory.enqueue(turn("I ski in Davos."), "ada", "s2", at="2020-01-01")
        memory.flush()
        assert texts(memory, kinds=["fact", "entity"]) == ["Rows"]
        assert "asthma" not in str([memory.history("ada"), memory.memories("ada", past=True)])


def test_facts_belong_to_their_spec_and_can_be_turned_off(app):
    app.start("[specs.default]\nfacts = false\n[specs.coach]\n")
    app.say("I row.", options={"spec": "coach"}, facts=[fact("Rows")])
    app.say("I ski.", "s2", facts=[fact("Skis")], entities=[{"name": "ski"}])

    assert not {"facts", "entities"} & set(app.provider.calls[1].schema["properties"])
    assert (texts(app.memory, kinds=["fact", "entity"]), texts(app.memory, spec="coach")) == ([], ["Rows"])
    assert app.memory.search("row", "ada") == []


def learn(memory, said, session="s1", at=None, **parts):
    memory.reply(**parts)
    memory.enqueue([user(text, id=text.split()[-1].strip(".")) for text in said.split("|")], "ada", session, at=at)
    memory.flush()


@pytest.fixture
def scripted():
    with ScriptedMemory() as memory:
        yield memory


@pytest.mark.parametrize(
    ("old", "said", "new"),
    [
        ("Shirt size is S", "My shirt size is M now.", "Shirt size is M"),
        ("Lives in Berlin", "I lived in Berlin.", "Lived in Berlin"),
        ("Is single", "I got married!", "Got married"),
    ],
)
def test_a_correction_that_reads_alike_or_shares_no_word_supersedes(scripted, old, said, new):
    learn(scripted, old, facts=[fact(old)])
    learn(scripted, said, "s2", facts=[fact(new, replaces="f1")])
    assert texts(scripted) == [new]


def test_a_relation_ends_with_its_own_fact_alone(scripted):
    links = [link("user", "lives in", "Berlin"), link("user", "works at", "Acme"), link("user", "visits", "Rome")]
    facts = [fact("Lives in Berlin"), fact("Visits Rome", until="2020-02-05")]
    learn(
        scripted,
        "I live in Berlin and work at Acme.|I visit Rome until Friday.",
        at="2020-02-01",
        facts=facts,
        relations=links,
    )
    learn(scripted, "I moved to Munich.", facts=[fact("Moved to Munich", replaces="f1")])
    assert texts(scripted, kinds="relation") == ["user works at Acme"]


def test_two_names_of_one_entity_make_no_relation(scripted):
    entities = [{"name": "Robert", "aliases": ["Bob"]}]
    learn(scripted, "Robert is called Bob.", entities=entities, relations=[link("Robert", "is called", "Bob")])
    assert scripted.entity("Bob", "ada").relations == []
    with pytest.raises(InvalidInput, match="same entity"):
        scripted.relate("Bob", "knows", "Robert", "ada")


def test_deleting_a_fact_takes_its_own_words_and_no_others(scripted):
    facts = [fact("Plays tennis"), fact("Plays piano"), fact("Takes sertraline")]
    learn(
        scripted, "I play tennis and I play piano.|I take sertraline.", facts=facts, entities=[{"name": "sertraline"}]
    )
    for word in ("tennis", "sertraline"):
        scripted.delete(scripted.search(word, "ada", kinds="fact")[0].id, "ada")
        assert word not in everything_stored(scripted.database_url).replace(f"'{word}'", "")  # but as a message's id
    assert texts(scripted, kinds=["fact", "entity"]) == ["Plays piano"]


def test_nothing_of_a_forgotten_message_lives_on_in_what_was_made_of_it(scripted):
    entities = [{"name": "Zebulon Quax", "aliases": ["Zeb"], "description": "has lupus"}]
    learn(
        scripted,
        "I have epilepsy. Zebulon Quax, or Zeb, has lupus now.",
        facts=[fact("Has epilepsy")],
        entities=entities,
    )
    scripted.edit(scripted.memories("ada").items[0].id, user_id="ada", topics="private")
    later = {"facts": [fact("Takes pills for epilepsy")], "relations": [link("Zeb", "plays", "chess")]}
    learn(scripted, "I take pills. Zeb plays chess.", "s2", summary="She suffers from epilepsy.", **later)
    scripted.add_entity("Neighbour", "ada")
    scripted.merge_entities("Neighbour", "chess", "ada")

    scripted.forget("ada", session_id="s1")

    assert not re.search("epilepsy|lupus|Zebulon|Quax", everything_stored(scripted.database_url), re.I)
    assert (texts(scripted), scripted.entity("Zeb", "ada").name) == (["I take pills."], "Zeb")


def test_a_repeat_keeps_the_date_and_an_edit(scripted):
    learn(scripted, "I got married in 2015.", facts=[fact("Got married", date="2015", until="2015")])
    scripted.edit(scripted.memories("ada").items[0].id, "Married Kim", user_id="ada")
    learn(scripted, "Well, I got married.", facts=[fact("Got married")])
    assert [(item.text, item.date, item.confirmations) for item in scripted.memories("ada").items] == [
        ("Married Kim", "2015", 2)
    ]
