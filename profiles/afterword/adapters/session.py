"""What every adapter does: load before the model is called, and store the turn after. Written once, blocking."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Generic, ParamSpec

from typing_extensions import TypeVar

from afterword.adapters import turns, windows
from afterword.adapters.turns import Turn
from afterword.client.awaited import AsyncMemory
from afterword.client.memory import Memory, P
from afterword.context import Context
from afterword.errors import StoreUnavailable
from afterword.messages import read_id
from afterword.store import session_end
from afterword.tools import Tools

A = ParamSpec("A")
R = TypeVar("R")
AnyMemory = Memory[Any] | AsyncMemory[Any]
_LOOP_MESSAGES = 32  # how far back the start of a tool loop is sought


class SessionMemory(Generic[P]):
    """One user's memory in one session. It holds no state, so make one for each request or keep it.

    `options` go to `Memory.load`; `spec` and `agent_id` among them also to `enqueue`, as does `metadata`.
    `search` passes the user's latest text as the query.
    """

    def __init__(
        self,
        memory: Memory[P] | AsyncMemory[P],
        user_id: str,
        session_id: str,
        *,
        search: bool = False,
        metadata: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self.memory: Memory[P] = memory._memory if isinstance(memory, AsyncMemory) else memory
        self.user_id, self.session_id = read_id(user_id, "user_id"), read_id(session_id, "session_id")
        self.search, self._options, self._given = search, options, memory
        self._thread = memory._run if isinstance(memory, AsyncMemory) else asyncio.to_thread
        self._stored_as: dict[str, Any] = {
            "spec": options.get("spec"),
            "agent_id": options.get("agent_id"),
            "metadata": metadata,
        }
        self._names = {"tenant": memory.tenant, "user_id": self.user_id, "session_id": self.session_id}

    def load(self, question: str = "", **defaults: Any) -> Context[P]:
        query: dict[str, Any] = {"query": question} if self.search and question.strip() else {}
        return self.memory.load(self.user_id, self.session_id, **defaults | self._options | query)

    async def aload(self, question: str = "", **defaults: Any) -> Context[P]:
        return await self.awaited(self.load, question, **defaults)

    async def awaited(self, function: Callable[A, R], *args: A.args, **kwargs: A.kwargs) -> R:
        """A blocking call, off the event loop."""
        return await self._thread(partial(function, *args, **kwargs))

    def tools(self, **options: Any) -> Tools:
        """For this user and session, with the namespaces, spec and agent that `load` gets."""
        bound: dict[str, Any] = {name: self._options.get(name) for name in ("namespace", "spec", "agent_id")}
        return Tools(self._given, self.user_id, self.session_id, **bound | options)

    def background(self, turn: Turn) -> Context[P]:
        """For a caller with its own history: the text repeats none of the turns that the model sees anyway."""
        return self.load(turn.question, last_turns=None if turn.anchor else turn.turns_shown)

    def record(
        self, turn: Turn, reply: Sequence[object] = (), *, resumes: bool = False, id: str | None = None
    ) -> str | None:
        """Store what is new of the turn. Returns its id, with which more of it can be stored without a look-up."""
        if not turn.messages and not reply:
            return id
        try:
            if not id and windows.window(turn):
                turn, id = self.memory._database.read(windows.slid, self._names, turn)
            id = id or self._id(turn, resumes)
        except StoreUnavailable as error:
            self.memory._tolerate(error)
            return None
        answer = turns.said(reply) if reply else []
        given = [m.body | {"id": m.id, "at": m.at} for m in (*turn.messages, *answer)]
        self.memory.enqueue(given, self.user_id, self.session_id, turn_id=id, **self._stored_as)
        return id

    def _id(self, turn: Turn, resumes: bool) -> str:
        stored = self.memory._database.read(session_end.recent, self._names, _LOOP_MESSAGES if resumes else 1)
        secret = stored[0].secret if stored else self.memory._database.write(session_end.secret, self._names)
        return turn.id_after(stored, secret, resumes=resumes)
