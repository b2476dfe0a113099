"""litellm, with memory."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from afterword.adapters import calls
from afterword.adapters.calls import Call, ChatCall, ResponsesCall
from afterword.adapters.session import AnyMemory, SessionMemory
from afterword.adapters.streams import Proxy

L = TypeVar("L")


def with_memory(litellm: L, memory: AnyMemory, user_id: str, session_id: str, **options: Any) -> L:
    """A view of the module `litellm` or of a `Router` for one session. Other users of litellm are not affected."""
    session = SessionMemory(memory, user_id, session_id, **options)

    def both(name: str, kind: type[Call], *positions: str) -> dict[str, Callable[..., Any]]:
        def begin(*args: Any, **arguments: Any) -> Call:
            if len(args) > len(positions):
                raise TypeError(f"give {name} all but {' and '.join(positions)} by keyword")
            return kind(session, dict(zip(positions, args, strict=False), **arguments))

        return {
            name: calls.blocking(getattr(litellm, name), begin),
            f"a{name}": calls.awaited(getattr(litellm, f"a{name}"), begin),
        }

    replaced = both("completion", ChatCall, "model", "messages") | both("responses", ResponsesCall, "input", "model")
    return cast(L, Proxy(litellm, **replaced))
