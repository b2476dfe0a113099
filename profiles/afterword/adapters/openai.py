"""The OpenAI client, with memory."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from openai import AsyncOpenAI, OpenAI

from afterword.adapters import calls
from afterword.adapters.calls import Call, ChatCall, ResponsesCall
from afterword.adapters.session import AnyMemory, SessionMemory
from afterword.adapters.streams import Proxy, Stream

C = TypeVar("C", bound=OpenAI | AsyncOpenAI)


def with_memory(client: C, memory: AnyMemory, user_id: str, session_id: str, **options: Any) -> C:
    """A view of `client` for one session, whose chat completions and responses load memory and store their turn."""
    return cast(C, _view(client, SessionMemory(memory, user_id, session_id, **options)))


def _view(client: OpenAI | AsyncOpenAI, session: SessionMemory[Any]) -> Proxy:
    wrap: Callable[..., Any] = calls.awaited if isinstance(client, AsyncOpenAI) else calls.blocking

    def resource(inner: Any, kind: type[Call]) -> Proxy:
        def begin(**arguments: Any) -> Call:
            return kind(session, arguments)

        stream = partial(_Helper, inner.stream, begin)
        return Proxy(inner, create=wrap(inner.create, begin), parse=wrap(inner.parse, begin), stream=stream)

    def copy(**options: Any) -> Proxy:
        return _view(client.copy(**options), session)

    chat = Proxy(client.chat, completions=resource(client.chat.completions, ChatCall))
    return Proxy(client, chat=chat, responses=resource(client.responses, ResponsesCall), copy=copy, with_options=copy)


class _Helper:
    """`with client.chat.completions.stream(...)`, and the same of responses."""

    def __init__(self, open: Callable[..., Any], begin: Callable[..., Call], /, **arguments: Any) -> None:
        self._open, self._call = open, begin(**arguments)
        self._is_replay = bool(arguments.get("response_id"))  # of a response that was made before

    def __enter__(self) -> Any:
        call = self._call
        self._stream = _Events(self._open(**call.arguments if self._is_replay else call.prepared()).__enter__(), call)
        call.opened()
        return self._stream

    def __exit__(self, *_: object) -> None:
        self._stream.close()

    async def __aenter__(self) -> Any:
        call, awaited = self._call, self._call.session.awaited
        arguments = call.arguments if self._is_replay else await awaited(call.prepared)
        self._stream = _AwaitedEvents(await self._open(**arguments).__aenter__(), call)
        await awaited(call.opened)
        return self._stream

    async def __aexit__(self, *_: object) -> None:
        await self._stream.aclose()


class _Events(Stream):
    """The SDK's own versions of these would read the rest of the stream unseen."""

    def until_done(self) -> Any:
        deque(self, maxlen=0)
        return self

    def get_final_completion(self) -> Any:
        return self.until_done()._inner.get_final_completion()

    def get_final_response(self) -> Any:
        return self.until_done()._inner.get_final_response()


class _AwaitedEvents(_Events):
    async def until_done(self) -> Any:
        async for _ in self:
            pass
        return self

    async def get_final_completion(self) -> Any:
        return await (await self.until_done())._inner.get_final_completion()

    async def get_final_response(self) -> Any:
        return await (await self.until_done())._inner.get_final_response()
