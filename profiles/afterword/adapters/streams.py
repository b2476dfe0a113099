"""Stand-ins for a library's own objects. What they do not define goes to the object behind them."""

from inspect import isawaitable, iscoroutinefunction
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from afterword.adapters.calls import Call


class Proxy:
    def __init__(self, inner: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _inner=inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    def __enter__(self) -> Self:
        self._inner.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._inner.__exit__(*error)

    async def __aenter__(self) -> Self:
        await self._inner.__aenter__()
        return self

    async def __aexit__(self, *error: Any) -> None:
        await self._inner.__aexit__(*error)


class Stream(Proxy):
    """The reply is stored before its last event is handed on, since many readers stop there.

    If the provider breaks off, the fragment is not stored: the application will ask again.
    """

    _call: "Call"

    def __init__(self, inner: Any, call: "Call") -> None:
        super().__init__(inner, _call=call)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        try:
            event = next(self._inner)
        except StopIteration:
            self._call.ended()
            raise
        except Exception:
            self._call.is_done = True
            raise
        if reply := self._call.take(event):
            self._call.ended(reply)
        return event

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            event = await anext(self._inner)
        except StopAsyncIteration:
            await self._aend()
            raise
        except Exception:
            self._call.is_done = True
            raise
        if reply := self._call.take(event):
            await self._aend(reply)
        return event

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: Any) -> None:
        await self.aclose()

    def close(self) -> Any:
        """To be awaited where the library's own is."""
        if iscoroutinefunction(close := getattr(self._inner, "close", None)):
            return self.aclose()
        if close:
            close()
        return self._call.ended()

    async def aclose(self) -> None:
        close = getattr(self._inner, "aclose", None) or getattr(self._inner, "close", None)
        if close and isawaitable(closing := close()):
            await closing
        await self._aend()

    async def _aend(self, reply: list[Any] | None = None) -> None:
        if not self._call.is_done:
            await self._call.session.awaited(self._call.ended, reply)
