"""The litellm adapter, on the module and on a router."""

import asyncio

import pytest

import afterword_worker.llm  # noqa: F401  (it keeps litellm from fetching its price list)
from afterword.adapters import litellm as litellm_adapter
from tests.conftest import only_sqlite
from tests.support.adapters import HELLO, has_a_word, told
from tests.support.adapters import known as known
from tests.support.adapters import model as model
from tests.support.adapters import stored as stored
from tests.support.chat import user

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pydantic")  # about the libraries' own types


@only_sqlite
@pytest.mark.parametrize("routed", [False, True])
def test_litellm(known, model, stored, routed):
    import litellm

    name = "openai/gpt-4o-mini"
    inner = litellm.Router([{"model_name": name, "litellm_params": {"model": name}}]) if routed else litellm
    llm = litellm_adapter.with_memory(inner, known, "ada", "s1")

    async def awaited():
        await llm.acompletion(model=name, messages=[user("e")])
        _ = [chunk async for chunk in await llm.acompletion(model=name, messages=[user("f")], stream=True)]
        _ = [event async for event in await llm.aresponses(model=name, input="g", stream=True)]
        async with await llm.acompletion(model=name, messages=[user("h")], stream=True) as stream:
            await anext(chunk async for chunk in stream if has_a_word(chunk))

    llm.completion(name, [user("a")])
    list(llm.completion(model=name, messages=[user("b")], stream=True))
    llm.responses(model=name, input="c")
    list(llm.responses(model=name, input="d", stream=True))
    asyncio.run(awaited())

    assert stored() == [*(text for said in "abcdefg" for text in (said, HELLO)), "h", "Hello"]
    assert told(model) == [1] * 8
