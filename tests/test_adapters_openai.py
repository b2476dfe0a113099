"""The view of OpenAI's client: chat and responses, streamed and awaited."""

import asyncio

import openai
import pytest

from afterword import AsyncMemory, Memory, StoreUnavailable
from afterword.adapters.openai import with_memory
from tests.conftest import only_sqlite
from tests.support.adapters import HELLO, LOOP, chat, has_a_word, looping, told
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat import sql, turn, user
from tests.support.chat_provider import Say
from tests.support.provider import Error

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


@pytest.fixture
def client(known, model):
    with with_memory(openai.OpenAI(max_retries=0), known, "ada", "s1") as view:
        yield view


def test_a_resent_history_with_repeats_examples_and_a_regenerated_answer(client, model, stored):
    history = [{"role": "system", "content": "Be brief."}, *turn("I'm Zed.", "An example.")]
    for said in ("yes", "yes", "no"):
        history.append(user(said))
        history.append(chat(client, iter(history)).choices[0].message)
    model.says.append(Say("Again."))
    chat(client.with_options(timeout=9), history[:-1])

    assert stored() == ["yes", HELLO, "yes", HELLO, "no", HELLO, "Again."]
    assert (told(model), len(history)) == ([1] * 4, 9)
    assert model.calls[1].body["messages"][1] == model.calls[2].body["messages"][1]  # so a provider can cache it


@only_sqlite
def test_an_application_without_a_history_of_its_own(client, model, stored):
    for said in ("I am vegan.", "I eat meat.", "I am vegan."):
        chat(client, [user(said)])
    assert stored()[::2] == ["I am vegan.", "I eat meat.", "I am vegan."]
    assert "I eat meat." in model.prompts[-1]


@only_sqlite
def test_a_failed_call_stores_nothing_and_its_retry_once(client, model, stored):
    model.says.append(Error(500))
    with pytest.raises(openai.InternalServerError):
        chat(client, [user("Hi")])
    assert stored() == []
    chat(client, [user("Hi")])
    client.chat.completions.parse(model="m", messages=[user("Hi")])
    assert stored() == ["Hi", HELLO]


@only_sqlite
@pytest.mark.parametrize("streams", [False, True])
def test_a_tool_loop_over_new_views_with_a_history_that_is_trimmed(known, model, stored, streams):
    looping(model)
    plain, history = openai.OpenAI(), [*turn("Earlier"), user("Weather?")]
    while True:
        client = with_memory(plain, known, "ada", "s1")
        if streams:
            with client.chat.completions.stream(model="m", messages=history) as stream:
                message = stream.get_final_completion().choices[0].message
        else:
            message = chat(client, history).choices[0].message
        if not message.tool_calls:
            break
        history = history[history.index(user("Weather?")) :]
        history += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "Sunny"}]

    assert stored() == LOOP
    assert len(known.load("ada", "s1", include_tools=True).messages) == len(LOOP)


@only_sqlite
@pytest.mark.parametrize("chained", [False, True])
def test_a_tool_loop_on_responses(client, model, stored, chained):
    looping(model)
    items, more = [user("Weather?")], {}
    while (result := client.responses.create(model="m", input=items, instructions="Be brief.", **more)).output[1:]:
        output = {"type": "function_call_output", "call_id": result.output[1].call_id, "output": "Sunny"}
        items, more = (
            ([output], {"previous_response_id": result.id}) if chained else ([*items, *result.output, output], {})
        )

    assert (stored(), told(model)) == (LOOP, [1, 1, 1])
    assert model.calls[0].body["instructions"].startswith("Be brief.\n\n<afterword-memory>")


def stream_of(client, api):
    if api == "chat":
        return chat(client, [user("Hi")], stream=True)
    return client.responses.create(model="m", input="Hi", stream=True)


@only_sqlite
@pytest.mark.parametrize("api", ["chat", "responses"])
class TestStreams:
    def test_read_to_the_end(self, client, model, stored, api):
        assert any([has_a_word(event) for event in stream_of(client, api)])  # noqa: C419
        assert (stored(), told(model)) == (["Hi", HELLO], [1])

    def test_closed_early(self, client, stored, api):
        with stream_of(client, api) as stream:
            next(filter(has_a_word, stream))
        stream.close()
        assert (stored(), stream.response.is_closed) == (["Hi", "Hello"], True)

    def test_dropped_or_broken_and_asked_again(self, client, model, stored, api):
        model.says += [Say(HELLO), Say(HELLO, breaks=True)]
        next(filter(has_a_word, stream_of(client, api)))
        with pytest.raises(openai.APIError), stream_of(client, api) as stream:
            list(stream)
        assert stored() == ["Hi"]
        list(stream_of(client, api))
        assert stored() == ["Hi", HELLO]

    def test_awaited(self, known, model, stored, api):
        async def talk():
            async with AsyncMemory() as memory, openai.AsyncOpenAI() as plain:
                first, second, third, fourth = (with_memory(plain, memory, "ada", name) for name in "1234")
                _ = [event async for event in await stream_of(first, api)]
                stream = await stream_of(second, api)
                await anext(event async for event in stream if has_a_word(event))
                await stream.close()
                if api == "chat":
                    await chat(third, [user("Hi")])
                    async with fourth.chat.completions.stream(model="m", messages=[user("Hi")]) as helper:
                        return (await helper.get_final_completion()).choices[0].message.content
                await third.responses.create(model="m", input="Hi")
                async with fourth.responses.stream(model="m", input="Hi") as helper:
                    return (await helper.get_final_response()).output_text

        assert asyncio.run(talk()) == HELLO
        assert (stored(), told(model)) == (["Hi", HELLO, "Hi", "Hello", "Hi", HELLO, "Hi", HELLO], [1] * 4)


@only_sqlite
def test_a_turns_id_gives_nothing_away(known, model, database):
    for name in ("ada", "bob"):
        chat(with_memory(openai.OpenAI(), known, name, "s1"), [user("Hi")])
    one, other = (key.split(":") for (key,) in sql(database, "SELECT DISTINCT turn_id FROM afterword_messages"))
    assert set(one) & set(other) == {"ask"}
    assert told(model) == [1, 0]


def test_an_outage_raises_before_the_model_is_paid_unless_memory_is_best_effort(model, tmp_path):
    (tmp_path / "folder.db").mkdir()
    url = f"sqlite:///{tmp_path}/folder.db"
    with pytest.raises(StoreUnavailable):
        chat(with_memory(openai.OpenAI(), Memory(url), "ada", "s1"), [user("Hi")])
    assert model.calls == []
    answer = chat(with_memory(openai.OpenAI(), Memory(url, best_effort=True), "ada", "s1"), [user("Hi")])
    assert answer.choices[0].message.content == HELLO


@pytest.mark.parametrize("size", [2, 3, 9])
def test_a_window_of_the_users_messages_stores_each_once(client, stored, size):
    asked = ["one", "two", "three", "two", "five"]
    for end in range(1, 6):
        window = [user(text) for text in asked[:end][-size:]]
        list(chat(client, window, stream=True))
        chat(client, window)  # a retry
    assert stored() == [text for question in asked for text in (question, HELLO)]
