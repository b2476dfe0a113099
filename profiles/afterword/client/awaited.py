"""The same client, awaited. Each call runs on a thread, so a transaction never waits on a busy event loop."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from copy import copy
from functools import partial, wraps
from typing import Any, Concatenate, Generic, ParamSpec, Self, Unpack, overload

from typing_extensions import TypeVar

from afterword.client.memory import Memory, ModelT, Options, P
from afterword.context import Context
from afterword.errors import StoreUnavailable

A = ParamSpec("A")
R = TypeVar("R")


def _awaited(
    method: Callable[Concatenate[Memory[Any], A], R],
) -> Callable[Concatenate["AsyncMemory[Any]", A], Coroutine[Any, Any, R]]:
    @wraps(method)
    async def call(self: "AsyncMemory[Any]", /, *args: A.args, **kwargs: A.kwargs) -> R:
        return await self._run(partial(method, self._memory, *args, **kwargs))

    return call


def _awaited_with_profile(
    method: Callable[Concatenate[Memory[Any], A], Context[Any]],
) -> Callable[Concatenate["AsyncMemory[R]", A], Coroutine[Any, Any, Context[R]]]:
    """`_awaited`, telling type checkers that the context's profile is of the client's type."""
    return _awaited(method)


class AsyncMemory(Generic[P]):
    @overload
    def __init__(
        self: "AsyncMemory[ModelT]",
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "default",
        *,
        schema: type[ModelT],
        **options: Unpack[Options],
    ) -> None: ...

    @overload
    def __init__(
        self: "AsyncMemory[dict[str, Any]]",
        database_url: str | None = None,
        redis_url: str | None = None,
        tenant: str = "default",
        *,
        schema: None = None,
        **options: Unpack[Options],
    ) -> None: ...

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._memory: Memory[Any] = Memory(*args, **kwargs)
        # Its own threads, so that a database outage cannot use up the application's.
        self._threads = ThreadPoolExecutor(256, thread_name_prefix="afterword")

    @property
    def tenant(self) -> str:
        return self._memory.tenant

    def for_tenant(self, tenant: str) -> Self:
        view = copy(self)
        view._memory = self._memory.for_tenant(tenant)
        return view

    enqueue = _awaited(Memory.enqueue)
    load = _awaited_with_profile(Memory.load)
    search = _awaited(Memory.search)
    get = _awaited(Memory.get)
    memories = _awaited(Memory.memories)
    entity = _awaited(Memory.entity)
    neighbours = _awaited(Memory.neighbours)
    remember = _awaited(Memory.remember)
    edit = _awaited(Memory.edit)
    delete = _awaited(Memory.delete)
    add_entity = _awaited(Memory.add_entity)
    relate = _awaited(Memory.relate)
    merge_entities = _awaited(Memory.merge_entities)
    users = _awaited(Memory.users)
    namespaces = _awaited(Memory.namespaces)
    sessions = _awaited(Memory.sessions)
    transcript = _awaited(Memory.transcript)
    timeline = _awaited(Memory.timeline)
    specs = _awaited(Memory.specs)
    activity = _awaited(Memory.activity)
    explain = _awaited(Memory.explain)
    history = _awaited(Memory.history)
    profile = _awaited(Memory.profile)
    set = _awaited(Memory.set)
    clear = _awaited(Memory.clear)
    pin = _awaited(Memory.pin)
    unpin = _awaited(Memory.unpin)
    rollback = _awaited(Memory.rollback)
    forget = _awaited(Memory.forget)
    erase = _awaited(Memory.erase)
    erase_tenant = _awaited(Memory.erase_tenant)
    erase_namespace = _awaited(Memory.erase_namespace)
    rebuild = _awaited(Memory.rebuild)
    export = _awaited(Memory.export)
    import_file = _awaited(Memory.import_file)
    status = _awaited(Memory.status)
    retry = _awaited(Memory.retry)
    close = _awaited(Memory.close)

    async def flush(
        self,
        user_id: str | None = None,
        session_id: str | None = None,
        *,
        spec: str | None = None,
        timeout: float | None = 60,
    ) -> bool:
        """As `Memory.flush`. It holds no thread while it waits, and can be cancelled."""
        steps = self._memory._flushing(user_id, session_id, spec, timeout)
        try:
            while (pause := await self._run(lambda: next(steps, None))) is not None:
                await asyncio.sleep(pause)
        except StoreUnavailable as error:
            self._memory._tolerate(error)
            return False
        return True

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, call: Callable[[], R]) -> R:
        return await asyncio.get_running_loop().run_in_executor(self._threads, copy_context().run, call)
